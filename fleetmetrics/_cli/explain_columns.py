"""Reads the files once before `explain` does, to choose the columns, their ranges and the unit."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter, defaultdict
from pathlib import Path

from .. import InputError
from .._base.errors import listed
from .._readers.features import CellSample, Feature, as_read, feature
from .._readers.findings import Findings
from .._readers.request import Request, Role, number_of
from .._transport.single import ALONE
from .feeding import request_of
from .progress import progress_bar
from .share import Share


def _request(args: Namespace, scores: list[str | None], names: list[str]) -> Request:
    """A bad row is for the reading proper to report."""
    cutters = dict.fromkeys(names, as_read)
    return request_of(Namespace(**vars(args), cutters=cutters), scores, args.unit)._replace(skip_invalid=True)


def _other_columns(share: Share, request: Request) -> list[str]:
    """Give the columns that no flag takes, and that can be asked for by their names."""
    findings = Findings()
    next(share.rows(request, findings, lambda _: None), None)
    found, used = [], set[str]()
    for names, indices in (each for topic, each in findings.first.items() if topic.startswith("others/")):
        counts = Counter(names)
        used.update(names[index] for index in indices)
        found += [
            n for i, n in enumerate(names) if n.strip() and counts[n] == 1 and number_of(n) in (None, i)
        ]
    return [name for name in dict.fromkeys(found) if name not in used]


def _sample(share: Share, request: Request, names: list[str]) -> CellSample:
    sample, findings = CellSample(names), Findings()
    with progress_bar("choosing the columns", True) as progress:
        for rows in share.rows(request, findings, progress):
            sample.add(rows.size, {name: rows.columns[Role("feature", name)][0] for name in names})
    sample.classes = findings.seen["label"]
    return sample


def chosen(
    args: Namespace, sides: list[list[Path]], scores: list[str | None]
) -> tuple[list[Feature], str | None, str]:
    """Give the columns to use, the unit, and a line that says what was chosen. Each side is a list of files."""
    shares = [Share(args, paths, ALONE) for paths in sides]
    if any(share.has_streams for share in shares):
        raise InputError(
            "explain reads its rows twice, which a stream does not allow. Save them in a file first."
        )
    each = [_other_columns(share, _request(args, scores, [])) for share in shares]
    shared = [name for name in each[0] if name in each[-1]]
    asked = list(dict.fromkeys(args.features or shared))
    needs_unit = args.unit is None
    names = list(dict.fromkeys([*asked, *shared * needs_unit]))
    samples = [_sample(share, _request(args, scores, names), names) for share in shares]
    found = [feature(name, samples) for name in names]
    used = [own for own in found if own.name in asked and (args.features or not own.fault)]
    units = [own for own in found if own.as_unit and own not in used and needs_unit]
    unit = max(units, key=lambda own: own.as_unit).name if units else None
    left_out = defaultdict[str, list[str]](list)
    if not args.features:
        for own in found:
            left_out[own.fault] += [own.name] * (own.name != unit)
        left_out["on one side only"] = [name for side in each for name in side if name not in shared]
    why = [f"{listed(map(repr, own))} ({fault})" for fault, own in left_out.items() if fault and own]
    if not used:
        raise InputError(
            f"No column is left to make segments of{': ' * bool(why)}{', '.join(why)}. Name some with --features."
        )
    said = [listed((f"{own.name!r}{' in ranges' * bool(own.edges)}" for own in used), len(used))]
    said += [f"left out {', '.join(why)}"] * bool(why)
    said += [f"rows with the same {unit!r} count as dependent, unless --unit names another"] * bool(unit)
    return used, unit or args.unit, "; ".join(said)
