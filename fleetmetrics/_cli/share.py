"""The parts of the files of predictions that one rank reads."""

from __future__ import annotations

import hashlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

from .. import InputError
from .._base.errors import listed
from .._jobs.together import together
from .._metrics.ranking import ListScorer
from .._readers import copies, parts, predictions, trec
from .._readers.checking import FileRows
from .._readers.classes import as_labelled, class_name, in_order
from .._readers.findings import Findings, FindingsParcel
from .._readers.parts import FilePart
from .._readers.request import Request
from .._readers.source import STDIN
from .._transport.link import Link
from .eval_flags import is_judged
from .eval_metrics import ranking_options
from .progress import progress_bar


def are_trec(args: Namespace, paths: list[Path]) -> bool:
    """Whether the files are a TREC run and its judgements. A stream is taken to fit the other file."""
    if args.labels is None or args.header:
        return False
    firsts = parts.find(paths)[0], parts.find([args.labels])[0]
    pairs = [
        (part, names) for part, names in zip(firsts, (trec.RUN, trec.JUDGEMENTS), strict=True) if part.size
    ]
    is_in_doubt = firsts[0].size is None and args.task != "ranking"  # Judgements look like any four columns.
    fits = [predictions.trec_columns(part, args.encoding) == names for part, names in pairs]
    return bool(fits) and all(fits) and not is_in_doubt


class Share:
    def __init__(self, args: Namespace, paths: list[Path], link: Link, is_by_place: bool = False) -> None:
        self._link, self._args = link, args
        self._files: list[FilePart] = []
        self._labels: list[FilePart] = []

        def find() -> str:
            outputs = [path for name in ("html", "output") if (path := getattr(args, name, None))]
            self._files = parts.find(paths, outputs)
            self._labels = parts.find([args.labels], outputs) if args.labels else []
            if sum(part.path == STDIN for part in self._files + self._labels) > 1:
                raise InputError("Standard input can give the predictions or the labels, and not both.")
            return hashlib.sha256(ascii([part[:2] for part in self._files]).encode()).hexdigest()

        if len(set(together(link, find))) > 1:
            raise InputError(
                "The ranks see different files, or files of different sizes. All must see the same."
            )
        self.has_streams = any(part.size is None for part in self._files + self._labels)
        # Only a rank that sees every row can tell which are unmatched, or the place of each.
        if self._labels or is_by_place:
            self._own = [] if link.rank else self._files
        else:
            self._own = parts.own_share(self._files, link.rank, link.size, may_cut=args.encoding is None)

    def rows(
        self, request: Request, findings: Findings, progress: Callable[[float], None]
    ) -> Iterator[FileRows]:
        if self._labels and self._own:
            from .._readers import joining, judging

            if is_judged(self._args):
                scorer = ListScorer(**ranking_options(self._args))
                return judging.read(self._own, self._labels, request, scorer, findings, progress)
            return joining.read(self._own, self._labels, request, findings, progress)
        return predictions.read(self._own, request, findings, progress)

    def copies(self, findings: Findings) -> list[str]:
        """Every rank gets what rank 0 finds."""
        return together(
            self._link, lambda: [] if self._link.rank else [*copies.doubts(self._files, findings)]
        )[0]

    def classes(self, request: Request, given: str | None) -> tuple[str, ...]:
        """Give the classes of a multiclass task, which every rank must know before it builds the metric."""
        names = self._classes_in_files(request) if given is None else [*map(class_name, given.split(","))]
        if len(set(names)) < max(len(names), 2):
            raise InputError(
                f"The classes would be {listed(map(repr, names)) or 'none'}. Pass --classes with two or more "
                "different names, as in --classes cat,dog,fox."
            )
        return tuple(names)

    def _classes_in_files(self, request: Request) -> list[str]:
        """Scores show them in the first block. Predicted classes take a pass over all the rows."""
        if self.has_streams:
            raise InputError(
                "A stream cannot be read twice, so name the classes, as in --classes cat,dog,fox."
            )
        has_scores = any(role.flag == "score" for role in request.roles)

        def look() -> FindingsParcel:
            findings = Findings()
            with progress_bar("finding the classes", self._link.rank == 0) as progress:
                # A bad row is for the reading proper to report.
                for _ in self.rows(request._replace(skip_invalid=True), findings, progress):
                    if has_scores:
                        break
            return findings.to_json()

        found = Findings.from_json(*together(self._link, look))
        if has_scores:
            return as_labelled(found.first.get("classes", ["0", "1"]), found.seen["label"])
        # With no valid row, any classes will do for saying so.
        return in_order(found.seen["label"] | found.seen["predicted"]) or ["0", "1"]
