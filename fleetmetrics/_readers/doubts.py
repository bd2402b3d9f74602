"""Says what was read, and warns of what suggests that it is not what the user meant."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._errors import listed
from .._types import Array
from .classes import in_order, is_same_class
from .findings import Findings
from .request import OBVIOUS, Columns, Request, Role, plain

_NAMED_FLAGS = ("score", "predicted", "label", "weight", "group", "by", "unit", "on")


def _quoted(names: Iterable[str]) -> str:
    return listed(repr(name[:60]) for name in names)


def _topic(name: str, role: Role) -> str:
    return f"{name}/{role.flag}/{role.wanted or ''}"


def note_columns(columns: Columns, findings: Findings) -> None:
    for role in columns.chosen:
        name = columns.name_of(role)
        findings.seen[_topic("names", role)].add(name)
        if role.flag not in OBVIOUS:
            continue
        rivals = columns.rivals(role.flag)
        findings.seen[_topic("rivals", role)].update(rivals)
        if role.wanted is None:
            findings.counts["guesses"] += plain(name) not in OBVIOUS[role.flag][0]


def note_scores(role: Role, scores: Array, counted: Array | None, findings: Findings) -> None:
    """Count the blocks that show the scores to be neither hard predictions nor a class's confidence."""
    soft, low = _topic("soft", role), _topic("low", role)
    if not (findings.counts[soft] and findings.counts[low]):
        scores = scores if counted is None else scores[counted]
        findings.counts[soft] += bool(np.any((scores != 0) & (scores != 1)))
        findings.counts[low] += bool(np.any(scores < 0.5))


class TotalRow:
    """Notices a spreadsheet's line of totals, which in a regression or a ranking is a valid row."""

    def __init__(self) -> None:
        self._sums = self._last = np.zeros(1)
        self._rows = 0

    def add(self, columns: dict[Role, Any]) -> None:
        numbers = [column for role, column in columns.items() if role.flag in OBVIOUS]
        with np.errstate(all="ignore"):
            self._sums = self._sums + np.array([column.sum(dtype=np.float64) for column in numbers])
        self._last, self._rows = np.array([column[-1] for column in numbers]), self._rows + len(numbers[0])

    def doubts(self, file: str) -> list[str]:
        if self._rows > 2 and self._last.all() and np.allclose(self._sums / 2, self._last, rtol=1e-4, atol=0):
            return [
                f"{file}: the last row is the sum of those above, and was counted. If it is a total, remove it."
            ]
        return []


def names_of(role: Role, findings: Findings) -> list[str]:
    """Give the column that served the role. Files may differ."""
    return sorted(findings.seen[_topic("names", role)])


def description(request: Request, findings: Findings) -> str:
    roles = sorted(request.roles, key=lambda role: _NAMED_FLAGS.index(role.flag))
    said = [f"{role.flag} {_quoted(names)}" for role in roles if (names := names_of(role, findings))]
    if said and (request.task == "binary" or request.positive is not None):
        said.append(f"positive class {1 if request.positive is None else repr(request.positive)}")
    if request.classes:
        said.append(f"classes {_quoted(request.classes)}")
    if comments := findings.counts["comments"]:
        said.append(f"{comments:,} comment line(s) skipped")
    return "; ".join(said)


def _of_columns(role: Role, request: Request, findings: Findings) -> Iterator[str]:
    names, rivals = names_of(role, findings), sorted(findings.seen[_topic("rivals", role)])
    if role.wanted is None and len({plain(name) for name in names}) > 1:
        yield f"The files name their {role.flag} column differently: {_quoted(names)}. Check that they are the same."
    is_probability = role.flag == "score" and request.task == "binary" and not request.from_logits
    if is_probability and findings.counts["rows"] and not findings.counts[_topic("soft", role)]:
        yield (
            f"The scores in {_quoted(names)} are all 0 or 1. These are hard predictions, whose AUC is only the "
            "balanced accuracy. Give --score a column of probabilities"
            + (f", such as {_quoted(rivals)}." if rivals else ".")
        )
        return
    is_confidence = is_probability and not findings.counts[_topic("low", role)]
    if is_confidence and not any(each.flag == "predicted" for each in request.roles):
        column = next((name for name in rivals if "pred" in name.casefold()), None)
        if column or findings.counts["rows"] >= 100:
            yield (
                f"No score in {_quoted(names)} is under 0.5. If they are the confidence of the predicted class, "
                f"the figures are wrong: pass --predicted {column or 'COL, with the column of predicted classes'}."
            )
            rivals = [name for name in rivals if name != column]
    if role.wanted is None and rivals:
        yield (
            f"The {role.flag} was read from {_quoted(names)}, but {_quoted(rivals)} could as well be the "
            f"{role.flag}. Pass --{role.flag} COL to say which."
        )


def _of_classes(request: Request, findings: Findings) -> Iterator[str]:
    labels, predicted, positive = findings.seen["label"], findings.seen["predicted"], request.positive
    if request.task == "multiclass":
        if alike := _alike(request.classes or ()):
            yield f"Names that differ only in case or spacing are separate classes: {alike}."
        if (
            labels
            and predicted
            and labels.isdisjoint(predicted)
            and {*labels, *predicted} <= {*(request.classes or ())}
        ):
            yield (
                f"No predicted class, of {_quoted(in_order(predicted))}, is also a label, of "
                f"{_quoted(in_order(labels))}. If one column holds ids, pass --classes with the names in order."
            )
        return
    if positive is None:
        return
    negatives = in_order({name for name in labels if not is_same_class(name, positive)})
    if len({name.casefold() for name in negatives}) > 1:
        yield f"Every label but {positive!r} counts as negative: {_quoted(negatives)}."
    others = {name.casefold() for name in predicted if not is_same_class(name, positive)}
    if len(others) > 1 or (others and negatives and others.isdisjoint(map(str.casefold, negatives))):
        yield (
            f"--predicted holds {_quoted(in_order(predicted))}. A confidence gives the chance of {positive!r} only "
            "if there are two classes, named as the labels are. For more, pass --task multiclass."
        )
    for role in request.roles:
        for name in names_of(role, findings) if role.flag == "score" else ():
            if name in negatives:
                yield f"The score column {name!r} is named after a negative class. Check --score and --positive."
    if findings.seen["pairs"] and not any(is_same_class(positive, digit) for digit in "01"):
        yield (
            f"Of the two scores in each cell of {_quoted(findings.seen['pairs'])}, the second was taken as that of "
            f"{positive!r}. If it is the first, pass the other class as --positive."
        )


def _of_keys(findings: Findings) -> Iterator[str]:
    for topic, example in findings.first.items():
        spelling, _, name = topic.partition("/")
        if spelling == "point" and (whole := findings.first.get(f"plain/{name}")):
            yield (
                f"The column {name!r} writes whole numbers in two ways, as {whole!r} and as {example!r}. Keys are "
                f"compared as text, so {example.partition('.')[0]!r} and {example!r} are two keys. Write them one way."
            )
        elif spelling == "rounded":
            yield (
                f"The column {name!r} holds {example!r}, which looks like an id that was rounded, so different "
                "ids may have become one key. Write the ids again from their source, in full."
            )
    for topic, found in findings.seen.items():
        if topic.startswith("slices/") and (alike := _alike(found)):
            name = topic.partition("/")[2]
            yield f"Keys of --by {name} that differ only in case or spacing are separate slices: {alike}."


def _alike(names: Iterable[str]) -> str:
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(" ".join(name.casefold().split()), []).append(name)
    return listed(
        sorted(" and ".join(map(repr, sorted(each))) for each in families.values() if len(each) > 1)
    )


def nothing_to_measure(request: Request, findings: Findings) -> str | None:
    if not findings.counts["rows"]:
        return f"There are no rows to count ({findings.counts['omitted']} were skipped as invalid)."
    if request.positive is not None and not findings.counts["has positives"]:
        labels = _quoted(in_order(findings.seen["label"]))
        return f"No label is {request.positive!r}. Check --positive against the labels: {labels}."
    return None


def doubts(request: Request, findings: Findings) -> Iterator[str]:
    yield from dict.fromkeys(findings.warnings)
    if omitted := findings.counts["omitted"]:
        yield (
            f"{omitted:,} of {findings.counts['read']:,} rows were skipped as invalid. "
            f"The first: {findings.first['reason']}."
        )
    if odd := findings.counts["odd pairs"]:
        yield (
            f"In {odd:,} row(s) the two scores of {_quoted(findings.seen['pairs'])} do not sum to 1, so they may "
            "not be the probabilities of two classes. For logits, pass --from-logits."
        )
    for role in request.roles:
        if role.flag in OBVIOUS:
            yield from _of_columns(role, request, findings)
    yield from _of_classes(request, findings)
    yield from _of_keys(findings)
