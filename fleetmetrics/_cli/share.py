"""The parts of the files of predictions that one rank reads."""

from __future__ import annotations

import hashlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._errors import InputError, listed
from .._jobs.together import together
from .._readers import parts, predictions
from .._readers.checking import Rows
from .._readers.classes import class_name, in_order
from .._readers.findings import Findings
from .._readers.parts import Part
from .._readers.request import Request
from .._readers.source import STDIN
from .._transport.link import Link
from .progress import progress_bar


class Share:
    def __init__(self, args: Namespace, paths: list[Path], link: Link) -> None:
        self._link = link
        self._files: list[Part] = []
        self._labels: list[Part] = []

        def find() -> str:
            self._files = parts.find(paths)
            self._labels = parts.find([args.labels]) if args.labels else []
            if sum(part.path == STDIN for part in self._files + self._labels) > 1:
                raise InputError("Standard input can give the predictions or the labels, and not both.")
            return hashlib.sha256(ascii([part[:2] for part in self._files]).encode()).hexdigest()

        if len(set(together(link, find))) > 1:
            raise InputError(
                "The ranks see different files, or files of different sizes. All must see the same."
            )
        self.has_streams = any(part.size is None for part in self._files + self._labels)
        if self._labels:  # Only a rank that sees every row can tell which are unmatched.
            self._own = [] if link.rank else self._files
        else:
            self._own = parts.own_share(self._files, link.rank, link.size, may_cut=args.encoding is None)

    def rows(self, request: Request, findings: Findings, progress: Callable[[float], None]) -> Iterator[Rows]:
        if self._labels and self._own:
            from .._readers import joining

            return joining.read(self._own, self._labels, request, findings, progress)
        return predictions.read(self._own, request, findings, progress)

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

        def look() -> dict[str, Any]:
            findings = Findings()
            with progress_bar("finding the classes", self._link.rank == 0) as progress:
                # A bad row is for the reading proper to report.
                for _ in self.rows(request._replace(skip_invalid=True), findings, progress):
                    if has_scores:
                        break
            return findings.to_json()

        found = Findings.from_json(*together(self._link, look))
        if has_scores:
            return found.first.get("classes", ["0", "1"])
        # With no valid row, any classes will do for saying so.
        return in_order(found.seen["label"] | found.seen["predicted"]) or ["0", "1"]
