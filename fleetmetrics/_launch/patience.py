"""How long a rank waits for the others."""


class Patience:
    timeout = 1800.0
    warn_after = 60.0


PATIENCE = Patience()
