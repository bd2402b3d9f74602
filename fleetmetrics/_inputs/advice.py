"""What an error advises, by what the refused column looks like. tests/test_advice.py follows each piece."""

import numpy as np

from .._base.types import Array
from .shapes import Shape


def difference(name: str, shape: Shape) -> str:
    """The one logit that stands for the two of each row."""
    rows = ":" if len(shape) == 2 else "..."
    return f"{name}[{rows}, 1] - {name}[{rows}, 0]"


def for_scores(least: float, greatest: float, for_logits: str) -> str:
    if least >= -0.05 and greatest <= 1.05:
        return f"If it has only overshot, clip it to that range. {for_logits}"
    if greatest <= 0:
        return f"For log-probabilities, pass their exp. {for_logits}"
    return f"{for_logits}. For percentages, divide by 100" if least >= 0 and greatest <= 100 else for_logits


def for_numbering(name: str, ids: Array, classes: int | None) -> list[str]:
    cures = []
    if classes in (None, 2) and np.isin(ids, (-1, 1)).all():
        cures.append(f"If -1 is the negative class, pass {name} > 0")
    if classes and ids.min() >= 1 and ids.max() == classes:
        cures.append(f"If the classes are numbered from 1, pass {name} - 1")
    return cures


def for_labels(name: str, labels: Array, classes: int | None, has_weight: bool) -> str:
    """Give sentences to follow what the labels must be, or nothing."""
    seen = np.unique(labels)
    if not (np.isfinite(seen) & (seen == np.trunc(seen))).all():
        is_shares = name == "label" and classes == 2 and labels.ndim == 1 and seen[0] >= 0 and seen[-1] <= 1
        return ". For shares of positives, AUC and CTR take soft_labels=True" if is_shares else ""
    values, cures = list(map(int, seen.tolist())), for_numbering(name, seen, classes)
    if classes == 2 and name == "label" and values[:3] == [0, 1, 2]:
        cures.append("For more than two classes, use MulticlassAUC")
    bad = [value for value in values if value < 0 or (classes and value >= classes)]
    if len(bad) == labels.ndim == 1:  # A weight cannot leave out one of a row's labels.
        mask = f"weight * ({name} != {bad[0]})" if has_weight else f"({name} != {bad[0]})"
        cures.append(f"If {bad[0]} marks padding, pass weight={mask}")
    return "".join(f". {cure}" for cure in cures)
