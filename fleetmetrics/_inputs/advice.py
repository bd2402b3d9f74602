"""What an error advises, by what the refused column looks like. tests/test_advice.py follows each piece."""

import numpy as np

from .._types import Array
from .shapes import Shape


def difference(name: str, shape: Shape) -> str:
    """The one logit that stands for the two of each row."""
    rows = ":" if len(shape) == 2 else "..."
    return f"{name}[{rows}, 1] - {name}[{rows}, 0]"


def for_scores(least: float, greatest: float, for_logits: str) -> str:
    if least >= -0.05 and greatest <= 1.05:
        return f"If it has only overshot, clip it to that range. {for_logits}"
    return f"{for_logits}. For percentages, divide by 100" if least >= 0 and greatest <= 100 else for_logits


def for_labels(name: str, labels: Array, classes: int | None, has_weight: bool) -> str:
    """Give sentences to follow what the labels must be, or nothing."""
    seen = np.unique(labels)
    if not (np.isfinite(seen) & (seen == np.trunc(seen))).all():
        is_shares = classes == 2 and labels.ndim == 1 and seen[0] >= 0 and seen[-1] <= 1
        return ". For shares of positives, AUC and CTR take soft_labels=True" if is_shares else ""
    values, cures = list(map(int, seen.tolist())), []
    if set(values) <= {-1, 1} and classes in (None, 2):
        cures.append(f"If -1 is the negative class, pass {name} > 0")
    if classes and values[0] >= 1 and values[-1] == classes:
        cures.append(f"If the classes are numbered from 1, pass {name} - 1")
    bad = [value for value in values if value < 0 or (classes and value >= classes)]
    if len(bad) == labels.ndim == 1:  # A weight cannot leave out one of a row's labels.
        mask = f"weight * ({name} != {bad[0]})" if has_weight else f"({name} != {bad[0]})"
        cures.append(f"If {bad[0]} marks padding, pass weight={mask}")
    return "".join(f". {cure}" for cure in cures)
