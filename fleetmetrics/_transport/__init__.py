"""How ranks reach each other. Only `mpi*.py` import mpi4py, only `torch.py` imports torch, and both late."""
