"""The links over which ranks reach each other. mpi4py and torch are imported late, and only for a link."""
