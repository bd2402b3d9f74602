"""Names for the types that every layer uses."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    Array = np.ndarray

Arrays: TypeAlias = dict[str, Array]
Figures: TypeAlias = dict[str, int | float]
#: What a state is, apart from what it holds. It is plain JSON, and equal wherever states can merge.
Spec: TypeAlias = dict[str, Any]

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
