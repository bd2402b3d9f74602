"""How long a rank waits for the others."""

#: How often a waiting rank looks for ranks that have died unnoticed by the launcher.
LOOK_EVERY_SECONDS = 1.0


class Patience:
    timeout = 1800.0
    warn_after = 60.0


PATIENCE = Patience()
