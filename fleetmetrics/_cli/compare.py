"""`fleetmetrics compare`."""

from __future__ import annotations

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from .._engine.holder import holding
from .._errors import InputError, listed
from .._jobs.aggregate import add_up
from .._jobs.compare import compared
from .._jobs.together import together
from .._report import comparison_text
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


def _are_dumps(args: Namespace) -> bool:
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


def _measured(args: Namespace, path: Path, link: Link) -> Measured:
    try:
        return measure(args, [path], link, unit=args.unit, wrap=bars_flags.wrap)
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None


def _models(args: Namespace, link: Link) -> tuple[list[Any], list[str]]:
    """Give this rank's share of the baseline and the candidate, and what was read for each."""
    if together(link, lambda: _are_dumps(args))[0]:
        with progress_bar("aggregating", link.rank == 0) as progress:
            return [add_up(path, False, link, progress=progress).state for path in args.paths], []
    if args.baseline is not None:
        scores = (args.baseline, args.candidate)
        both = measure(args, args.paths, link, scores=scores, unit=args.unit, wrap=bars_flags.wrap)
        return both.metrics, [both.description]
    each = [_measured(args, path, link) for path in args.paths]
    return [own.metrics[0] for own in each], list(dict.fromkeys(own.description for own in each))


def _sources(args: Namespace) -> list[tuple[str, str]]:
    if args.baseline is None:
        return [("Baseline", str(args.paths[0])), ("Candidate", str(args.paths[1]))]
    columns = [("Baseline", f"column {args.baseline}"), ("Candidate", f"column {args.candidate}")]
    return [("From", listed(args.paths, 6)), *columns]


def _compare(args: Namespace, link: Link) -> int:
    together(link, lambda: outputs.check(args, [*args.paths, *filter(None, [args.labels])]))
    (old, new), columns = _models(args, link)
    shown, stores = compared(old, new, args.only, args.min_count, link, "fleetmetrics")
    whole = shown
    if args.only and (args.html or args.require):  # Curves and requirements may need what --only leaves out.
        whole, stores = compared(old, new, None, args.min_count, link, "fleetmetrics")
    if link.rank:
        return 0
    for caveat in shown.caveats:
        say("warning", caveat)
    failures = requirements.failures(args.require, whole.flat()) if args.require else []
    if args.html:
        from .._report.comparison_page import as_page

        heading = outputs.heading(
            args.title or "Candidate against baseline", _sources(args), columns, failures
        )
        outputs.write_page(args, as_page(shown, holding(old, stores[0]), holding(new, stores[1]), heading))
    if args.format == "table":
        outputs.write(comparison_text.as_table(shown, shutil.get_terminal_size((120, 24)).columns))
    else:
        outputs.write_figures(args, shown.flat())
    return outputs.status(failures)
