"""`fleetmetrics compare`."""

from __future__ import annotations

import shlex
import shutil
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from .. import ErrorBars, InputError, MismatchError
from .._base.errors import listed
from .._core.metric_or_scope import MetricOrScope
from .._figures.comparison import Comparison, RowsClaim
from .._jobs.aggregate import add_up
from .._jobs.compare import compared
from .._jobs.together import together
from .._readers.findings import Findings
from .._readers.harness import refuse_other_documents
from .._report import comparison_text, layout
from .._transport.link import Link
from . import bars_flags, eval_flags, outputs, requirements
from .measuring import Measured, measure
from .messages import say
from .progress import progress_bar
from .ranks import on_every_rank

EXAMPLES = """A difference is the candidate's figure minus the baseline's.

examples:
  fleetmetrics compare stats/old stats/new --require 'click/ne/high < 0'
  fleetmetrics compare old.csv new.csv --unit user_id --by country --html report.html
  fleetmetrics compare both.parquet --baseline p_old --candidate p_new --unit user_id"""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="PATH",
        help="the baseline and the candidate: two dumps, or two files of predictions. Or files that hold both",
    )
    add("--baseline", metavar="COL", help="the baseline's scores, in files that hold both")
    add("--candidate", metavar="COL", help="the candidate's scores, in files that hold both")
    add(
        "--different-rows",
        action="store_true",
        help="the two are separate samples of one traffic, as in an A/B test (default: rows that differ are an error)",
    )
    bars_flags.add_flags(parser, always_on=True)
    eval_flags.add_flags(parser)
    outputs.add_flags(parser, can_write_stat_file=False)


def run(args: Namespace) -> int:
    eval_flags.check(args)
    if (args.baseline is None) != (args.candidate is None):
        args.parser.error("--baseline and --candidate go together")
    if args.baseline is None and len(args.paths) != 2:
        args.parser.error("give a baseline and a candidate, or one file with --baseline COL --candidate COL")
    if args.baseline is not None and args.score:
        args.parser.error("--baseline and --candidate name the scores, so --score has no use")
    return on_every_rank(_compare, args)


def _is_dump(path: Path) -> bool:
    return path.suffix.lower() == ".npz" or any(path.glob("*.npz")) or any(path.glob("*/*.npz"))


def are_dumps(args: Namespace) -> bool:
    for path in args.paths:
        if str(path) != "-" and not path.exists():
            raise InputError(f"{path} does not exist.")
    dumps = [path for path in args.paths if _is_dump(path)]
    if dumps and len(dumps) < len(args.paths):
        raise InputError(
            f"Only {dumps[0]} holds stat files. Make one of the predictions too, with "
            "`fleetmetrics eval FILE --error-bars --output FILE.npz`."
        )
    if dumps and (flags := _flags_for_predictions(args)):
        raise InputError(
            f"{flags[0]} is for files of predictions. A dump holds the metrics that its job chose."
        )
    if list(map(str, args.paths)).count("-") > 1:
        raise InputError("Standard input can give the baseline or the candidate, and not both.")
    return bool(dumps)


def _flags_for_predictions(args: Namespace) -> list[str]:
    plain = ArgumentParser()
    eval_flags.add_flags(plain)
    defaults = {**vars(plain.parse_args([])), "baseline": None, "unit": None}
    return [f"--{name.replace('_', '-')}" for name, value in defaults.items() if getattr(args, name) != value]


def _measured(args: Namespace, path: Path, other: Path, link: Link) -> Measured:
    other_side = None if args.different_rows else other
    try:
        return measure(args, [path], link, unit=args.unit, wrap=ErrorBars, other_side=other_side)
    except InputError as error:
        if str(path) in str(error) or str(error).startswith(str(other)):
            raise
        raise InputError(f"{path}: {error}") from None


def _refuse_other_ids(old: Findings, new: Findings) -> None:
    from .._readers.doubts import other_ids

    if names := other_ids(old, new):
        raise MismatchError(
            f"The two differ in {listed(map(repr, names))}, so their rows cannot be paired in order. To pair them by "
            f"an id, pass --unit {shlex.quote(names[0])}. If they are the same rows in one order all the same, pass "
            "--as-is order. If they are separate samples of one traffic, as in an A/B test, pass --different-rows."
        )


def _models(args: Namespace, link: Link) -> tuple[list[MetricOrScope], list[Measured]]:
    """Give this rank's share of the baseline and the candidate, and what was read, if they are no dumps."""
    if together(link, lambda: are_dumps(args))[0]:
        with progress_bar("aggregating", link.rank == 0) as progress:
            return [add_up(path, False, link, progress=progress).state for path in args.paths], []
    if args.baseline is not None:
        scores = (args.baseline, args.candidate)
        both = measure(args, args.paths, link, scores=scores, unit=args.unit, wrap=ErrorBars)
        return both.metrics, [both]
    each = [_measured(args, path, other, link) for path, other in (args.paths, args.paths[::-1])]
    if each[0].findings and each[1].findings:
        _refuse_other_ids(each[0].findings, each[1].findings)
    if each[0].logs and each[1].logs and not args.different_rows:
        for warning in refuse_other_documents(each[0].logs, each[1].logs):
            if link.rank == 0:
                say("warning", warning)
    return [own.metrics[0] for own in each], each


def sources(args: Namespace) -> list[tuple[str, str]]:
    if args.baseline is None:
        return [("Baseline", str(args.paths[0])), ("Candidate", str(args.paths[1]))]
    columns = [("Baseline", f"column {args.baseline}"), ("Candidate", f"column {args.candidate}")]
    return [("From", listed(args.paths, 6)), *columns]


def _passed_over(whole: Comparison, read: list[Measured]) -> list[str]:
    """Say which rows are in no figure, and whose they are if the two sides differ in that."""
    sides = {}
    for place, role in enumerate(("Baseline", "Candidate")):
        figures: dict[str, dict[str, float]] = {}
        for each in (each for some in layout.overall(whole) for each in some):
            figures.setdefault(each.metric, {})[each.figure] = each.candidate if place else each.baseline
        sides[role] = [*layout.left_out(figures), *(read[-place].passed_over if read else ())]
    shared = [text for text in sides["Baseline"] if text in sides["Candidate"]]
    return shared + [f"{role}: {text}" for role, own in sides.items() for text in own if text not in shared]


def _lost_rows(args: Namespace, read: list[Measured]) -> list[str]:
    """In one file, a row that the candidate loses is skipped for both, so that their rows still agree."""
    findings = read[0].findings if args.baseline is not None else None
    lost = findings.counts[f"spoilt/{args.candidate}"] if findings else 0
    if not (lost and args.require) or args.different_rows:
        return []
    return [
        f"the candidate has no valid score in {lost:,} row(s) where the baseline has one, and could win by losing "
        "them. To judge just the rows that both have, pass --different-rows."
    ]


def _compare(args: Namespace, link: Link) -> int:
    together(link, lambda: outputs.check(args, [*args.paths, *filter(None, [args.labels])]))
    (old, new), read = _models(args, link)
    # A dump's units were chosen when it was written.
    rows = RowsClaim(args.different_rows, "--different-rows", "--unit COL" if read else "")
    shown, sides = compared(old, new, args.only, args.min_count, rows, link, "fleetmetrics")
    whole = shown
    is_read = args.html or args.format == "table"
    # Neither a verdict nor a requirement depends on what is shown.
    if args.only and (is_read or args.require):
        # A table may be asked of just the metrics that can be compared, and then has the verdict of those.
        with suppress(*[] if args.html or args.require else [MismatchError]):
            whole, sides = compared(old, new, None, args.min_count, rows, link, "fleetmetrics")
    kept = {(each.metric, each.slice) for each in whole.differences if each.slice is not None}
    left_out = [*_passed_over(whole, read), *outputs.left_out(args, new, kept, link)] if is_read else []
    if args.html:
        from .._report.comparison_page import as_page
        from .._report.tasks.choosing import gather

        residuals = tuple(each for own in read for each in own.residuals) or (None, None)
        models = [gather(*each, link) for each in zip((old, new), sides, residuals, strict=True)]
    if link.rank:
        return 0
    for caveat in shown.caveats:
        say("warning", caveat)
    failures = requirements.failures(args.require, whole.for_gates(), whole.lacking()) if args.require else []
    failures += _lost_rows(args, read)
    if args.html:
        columns = dict.fromkeys(own.description for own in read)
        heading = outputs.heading(
            args.title or "Candidate against baseline", sources(args), columns, failures
        )
        outputs.write_page(args, as_page(shown, whole, models, heading, left_out))
    if args.format == "table":
        outputs.write(
            comparison_text.as_table(shown, whole, left_out, shutil.get_terminal_size((120, 24)).columns)
        )
    else:
        outputs.write_figures(args, shown.flat())
    return outputs.status(failures)
