"""Says what was read, and refuses figures that may not be what the user meant until a flag settles it."""

from __future__ import annotations

import re
import shlex
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from unicodedata import normalize

import numpy as np

from .._base.errors import listed
from .._base.types import Array
from . import guessing
from .arrays import text_bytes
from .classes import are_places, in_order, is_same_class
from .findings import Findings
from .keys import as_strings
from .request import Columns, Request, Role, plain

_NAMED_FLAGS = ("score", "predicted", "label", "weight", "group", "by", "unit", "on")
#: With fewer rows, a pattern in the scores may well be chance.
_MANY_ROWS = 100


def _quoted(names: Iterable[str]) -> str:
    return listed(repr(name[:60]) for name in names)


def _topic(name: str, role: Role) -> str:
    return f"{name}/{role.flag}/{role.wanted or ''}"


def note_columns(columns: Columns, findings: Findings) -> None:
    used = {index for role, each in columns.chosen.items() if role.flag != "id" for index in each}
    findings.first.setdefault(f"others/{next(iter(columns.chosen)).flag}", [columns.names, sorted(used)])
    for role in columns.chosen:
        findings.seen[_topic("names", role)].add(columns.name_of(role))
        if role.flag in ("score", "label"):
            findings.seen[_topic("beside", role)].update(columns.unused()[:1000])


def note_scores(role: Role, scores: Array, label: Array, counted: Array | None, findings: Findings) -> None:
    """Count what shows the scores to be no hard predictions, no confidence, and not the labels' source."""
    counts, (soft, low, wrong) = findings.counts, (_topic(name, role) for name in ("soft", "low", "wrong"))
    if not (counts[soft] and counts[low] and counts[wrong]):
        scores, label = (scores, label) if counted is None else (scores[counted], label[counted])
        counts[soft] += bool(np.any((scores != 0) & (scores != 1)))
        counts[low] += int(np.count_nonzero(scores < 0.5))
        counts[wrong] += bool(np.any(((scores > 0.5) != label) & (scores != 0.5)))


def note_logits(role: Role, logits: Array, findings: Findings) -> None:
    """Count the blocks that show the logits to be no probabilities."""
    if not findings.counts[wide := _topic("wide", role)]:
        findings.counts[wide] += bool(np.any((logits < 0) | (logits > 1)))


class RowIds:
    """Notes a digest of each column of ids, which shows whether another file has the same rows in the same order."""

    def __init__(self) -> None:
        self._sums: defaultdict[Role, tuple[int, int]] = defaultdict(lambda: (0, 0))

    def add(self, columns: dict[Role, Any], findings: Findings) -> None:
        for role, column in columns.items():
            if role.flag == "id" and guessing.is_id(name := names_of(role, findings)[0]):
                ids = as_strings(column[0])
                data, starts = text_bytes(ids)
                of_data, of_lengths = self._sums[role]
                self._sums[role] = (
                    zlib.crc32(data.data, of_data),
                    zlib.crc32(np.diff(starts).data, of_lengths),
                )
                findings.first[f"ids/{role.wanted}"] = [name, *self._sums[role]]
                some = (each for each in ids.unique()[:2].to_pylist() if each and not each.startswith("["))
                findings.seen[f"some ids/{role.wanted}"].update(some)


def other_ids(old: Findings, new: Findings) -> list[str]:
    """Give the columns of ids in which two files differ.

    One that never varies, as `run_id`, names no row, and nor does one of lists, as `output_ids`.
    """
    return [
        own[0]
        for topic, own in old.first.items()
        if topic.startswith("ids/")
        and own[1:] != new.first.get(topic, own)[1:]
        and len(old.seen[f"some {topic}"]) > 1
    ]


class TotalRow:
    """Notices a spreadsheet's line of totals, which is a valid row unless the scores are probabilities."""

    def __init__(self) -> None:
        self._sums = self._last = np.zeros(1)
        self._terms = 0

    def add(self, columns: dict[Role, Any]) -> None:
        numbers = [column for role, column in columns.items() if role.flag in ("score", "label")]
        with np.errstate(all="ignore"):
            self._sums = self._sums + np.array([column.sum(dtype=np.float64) for column in numbers])
        self._last = np.array([column[-1] for column in numbers])
        self._terms += sum(int(np.count_nonzero(column[:100])) for column in numbers)

    def is_found(self) -> bool:
        """Among very few numbers, one is often the sum of the others."""
        is_sum = self._last.all() and np.allclose(self._sums / 2, self._last, rtol=1e-4, atol=0)
        return self._terms >= 6 and bool(is_sum)


def names_of(role: Role, findings: Findings) -> list[str]:
    """Give the column that served the role. Files may differ."""
    return sorted(findings.seen[_topic("names", role)])


def description(request: Request, findings: Findings) -> str:
    named = (role for role in request.roles if role.flag in _NAMED_FLAGS)
    roles = sorted(named, key=lambda role: _NAMED_FLAGS.index(role.flag))
    said = [f"{request.flag(role)} {_quoted(names)}" for role in roles if (names := names_of(role, findings))]
    if said and (request.task == "binary" or request.positive is not None):
        said.append(f"positive class {1 if request.positive is None else repr(request.positive)}")
    if request.classes:
        said.append(f"classes {_quoted(request.classes)}")
    for topic, what in (("titles", "line(s) above the table"), ("comments", "comment line(s)")):
        if count := findings.counts[topic]:
            said.append(f"{count:,} {what} skipped")
    return "; ".join(said)


def _negatives(request: Request, findings: Findings) -> list[str]:
    return in_order(
        {name for name in findings.seen["label"] if not is_same_class(name, request.positive or "1")}
    )


def _of_probabilities(role: Role, request: Request, findings: Findings) -> Iterator[str]:
    counts, names, label = findings.counts, names_of(role, findings), request.role("label")
    rows, low, beside = (
        counts["rows"],
        counts[_topic("low", role)],
        sorted(findings.seen[_topic("beside", role)]),
    )
    if not counts[_topic("soft", role)]:
        if role.wanted is None:
            yield (
                f"The scores in {_quoted(names)} are all 0 or 1. These are hard predictions, whose AUC is only the "
                "balanced accuracy. Give --score a column of probabilities, or for the figures of predicted classes, "
                f"pass --task multiclass --predicted {shlex.quote(names[0])}. To take them as they are, "
                f"pass --score {shlex.quote(names[0])}."
            )
        return
    if request.any_scale:  # The other doubts rest on a cut at 0.5.
        return
    call = next(filter(guessing.is_call, beside), None)
    is_suspect = call or rows >= _MANY_ROWS or "confidence" in guessing.words(names[0])
    if not low and is_suspect and "scores" not in request.as_is:
        yield (
            f"No score in {_quoted(names)} is under 0.5. If they are the confidence in the predicted class, "
            f"pass --predicted {shlex.quote(call or 'COL')}, with that class. If they are the chance of the positive "
            "class, pass --as-is scores."
        )
    others = sorted(name for name in findings.seen[_topic("beside", label)] if not guessing.is_id(name))
    is_own_call = rows >= _MANY_ROWS and min(low, rows - low) >= 10 and not counts[_topic("wrong", role)]
    if is_own_call and label.wanted is None and others:
        name = names_of(label, findings)[0]
        yield (
            f"{name!r} is positive just where the score is over 0.5, so it may be the model's own call. If the truth "
            f"is in another column, of {_quoted(others)}, give that to --label. "
            f"Otherwise pass --label {shlex.quote(name)}."
        )


def _of_logits(role: Role, findings: Findings) -> Iterator[str]:
    names = names_of(role, findings)
    if "rawPrediction" in names and "rawPrediction" in findings.seen["pairs"]:
        yield (
            "Spark's 'rawPrediction' holds margins or votes, whose softmax is not the model's probability. Use its "
            "column 'probability', with no --from-logits. If these are logits all the same, pass --as-is scores."
        )
    is_suspect = findings.counts["rows"] >= _MANY_ROWS or guessing.is_probability(names[0])
    if is_suspect and not findings.counts[_topic("wide", role)] and not findings.seen["pairs"]:
        yield (
            f"Every score in {_quoted(names)} is from 0 to 1, as probabilities are. Leave out --from-logits. "
            "If they are logits all the same, pass --as-is scores."
        )


def _of_confidences(role: Role, findings: Findings) -> Iterator[str]:
    if findings.counts[_topic("low", role)]:
        yield (
            f"Some scores in {_quoted(names_of(role, findings))} are under 0.5, so they may be the chance of the "
            "positive class. If so, leave out --predicted. If they are the confidence in it, pass --as-is scores."
        )


def _of_score_names(scores: list[Role], request: Request, findings: Findings) -> Iterator[str]:
    positive = request.positive or "1"
    negatives = _negatives(request, findings) if request.positive else ["0", "false", "no"]
    negatives += ["neg", "negative"] * (not positive.casefold().startswith("neg"))
    for name in (name for role in scores for name in names_of(role, findings)):
        is_after = (guessing.is_named_after(name, each, may_be_a_model=len(scores) > 1) for each in negatives)
        if (
            any(is_after)
            and not guessing.is_named_after(name, positive)
            and name not in findings.seen["pairs"]
        ):
            yield (
                f"The score column {name!r} is named after a negative class, and the positive class is {positive!r}. "
                "Give --score that class's column, or change --positive. If the name misleads, pass --as-is scores."
            )


def _of_positive(positive: str, scores: list[Role], request: Request, findings: Findings) -> Iterator[str]:
    labels, predicted, negatives = (
        findings.seen["label"],
        findings.seen["predicted"],
        _negatives(request, findings),
    )
    others = {name.casefold() for name in predicted if not is_same_class(name, positive)}
    if len(others) > 1 or (others and negatives and others.isdisjoint(map(str.casefold, negatives))):
        yield (
            f"--predicted holds {_quoted(in_order(predicted))}. A confidence gives the chance of {positive!r} only "
            "if there are two classes, named as the labels are. For more, pass --task multiclass, with no --score."
        )
    # A column that is named after the positive class shows that it is measured against all the rest.
    is_meant = all(
        guessing.is_named_after(name, positive) for role in scores for name in names_of(role, findings)
    )
    is_misspelt = _folded(positive) in map(_folded, negatives)
    has_several = len({name.casefold() for name in negatives}) > 1
    if (is_misspelt or (has_several and not is_meant)) and "labels" not in request.as_is:
        yield (
            f"Every label but {positive!r} would count as negative: {_quoted(negatives)}. Mend any that is misspelt "
            "or unknown. If all of them are negatives, pass --as-is labels."
        )
    are_digits = any(labels <= known for known in ({"0", "1", "true", "false"}, {"-1", "1"}))
    if findings.seen["pairs"] and not request.classes and not are_digits:
        yield (
            f"Each cell of {_quoted(findings.seen['pairs'])} holds two scores, and either could be that of "
            f"{positive!r}. Pass --classes A,B with the labels {_quoted(in_order(labels))} in their scores' order."
        )


def _of_classes(request: Request, findings: Findings) -> Iterator[str]:
    labels, predicted, classes = findings.seen["label"], findings.seen["predicted"], request.classes or ()
    if alike := _alike(classes):
        yield (
            f"Names that differ only in how they are written would be separate classes: {alike}. Write them one way. "
            "If they do differ, name every class with --classes."
        )
    if predicted and labels and labels.isdisjoint(predicted):
        yield (
            f"No predicted class, of {_quoted(in_order(predicted))}, is also a label, of "
            f"{_quoted(in_order(labels))}. Pass --classes with the names, in the order of any ids."
        )
    if not predicted and are_places(classes) and "0" not in labels and all(map(str.isdecimal, labels)):
        yield (
            f"No label is 0, so the labels may count the classes {_quoted(classes)} from 0 or from 1. "
            "Pass --classes with each class's label, in the order of the scores."
        )


def _of_keys(findings: Findings) -> Iterator[str]:
    cure = "If they are right as they stand, pass --as-is keys."
    for topic, example in findings.first.items():
        spelling, _, name = topic.partition("/")
        if spelling == "point" and (whole := findings.first.get(f"plain/{name}")):
            yield (
                f"The column {name!r} writes whole numbers in two ways, as {whole!r} and as {example!r}. Keys are "
                f"compared as text, so {example.partition('.')[0]!r} and {example!r} are two keys. "
                f"Write them one way. {cure}"
            )
        elif spelling == "rounded":
            yield (
                f"The column {name!r} holds {example!r}, which looks like an id that was rounded, so different "
                f"ids may have become one key. Write the ids again from their source, in full. {cure}"
            )
    for topic, found in findings.seen.items():
        if topic.startswith("slices/") and (alike := _alike(found)):
            yield (
                f"Keys of --by {topic.partition('/')[2]} that differ only in how they are written would be separate "
                f"slices: {alike}. Write them one way. {cure}"
            )


def _folded(name: str) -> str:
    """Leave out case, spacing, the width of letters, a dot at the end, and the .0 of a whole number."""
    name = " ".join(normalize("NFKC", name).casefold().split())
    return (re.sub(r"^(-?\d+)\.0+$", r"\1", name).rstrip(".") or name) if "." in name else name


def _alike(names: Iterable[str]) -> str:
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(_folded(name), []).append(name)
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
    """Yield each reason why the figures may be wrong, with its cure."""
    if not findings.counts["rows"]:
        return
    for role in request.roles:
        if role.wanted is None and len({plain(name) for name in names_of(role, findings)}) > 1:
            yield (
                f"The files name their {role.flag} column differently: {_quoted(names_of(role, findings))}. "
                f"If they are the same, rename them, or give --{role.flag} the column's number."
            )
    scores = [role for role in request.roles if role.flag == "score"]
    is_confidence, are_trusted = request.has("predicted"), "scores" in request.as_is
    if request.task == "binary" and not is_confidence and not are_trusted:
        yield from _of_score_names(scores, request, findings)
    for role in scores if request.task == "binary" else ():
        if request.any_scale or not (request.from_logits or is_confidence):
            yield from _of_probabilities(role, request, findings)
        elif not are_trusted:
            yield from (_of_logits if request.from_logits else _of_confidences)(role, findings)
    if request.positive is not None:
        yield from _of_positive(request.positive, scores, request, findings)
    if request.task == "multiclass" and not request.has_named_classes:
        yield from _of_classes(request, findings)
    if "keys" not in request.as_is:
        yield from _of_keys(findings)
    if (file := findings.first.get("total")) and "total" not in request.as_is:
        yield (
            f"{file}: the last row is the sum of those above. If it is a total, remove it. "
            "If it is a row like the others, pass --as-is total."
        )


def warnings(findings: Findings) -> Iterator[str]:
    """Yield what is worth knowing, though the figures are right."""
    yield from dict.fromkeys(findings.warnings)
    if omitted := findings.counts["omitted"]:
        yield (
            f"{omitted:,} of {findings.counts['read']:,} rows were skipped as invalid. "
            f"The first: {findings.first['reason']}."
        )
