"""Chooses between the C kernels, for the best instruction set at hand, and their numpy twin."""

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING

from . import twin

VARIABLE = "FLEETMETRICS_KERNEL"

if TYPE_CHECKING:
    from . import native
else:
    try:
        native = import_module(".native", __name__)
    except ImportError:
        native = None

available: tuple[str, ...] = (*(native.instruction_sets() if native else ()), "numpy")
name = available[0]
active = native
#: Whether `active` takes unchecked rows.
tuned = True


def use(wanted: str) -> None:
    global name, active, tuned
    name, tuned = wanted, wanted != "numpy"
    active = native if tuned else twin
    if tuned:
        native.use(wanted)


def _choose() -> str:
    wanted = os.environ.get(VARIABLE)
    if wanted in available:
        return wanted
    if wanted:
        warnings.warn(f"{VARIABLE}={wanted} is ignored: this machine has {available}", stacklevel=2)
    elif not native:
        warnings.warn(
            "fleetmetrics has no C kernel here, so updates use numpy: the same figures, more slowly. "
            f"Install it again with a C compiler at hand, or set {VARIABLE}=numpy to hide this notice.",
            stacklevel=2,
        )
    return available[0]


use(_choose())
