"""Chooses one whole checkpoint for all ranks, and restores each rank's share of it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from .._base.errors import LaunchError, StatFileError, StatFileMismatchError, listed, warn
from .._base.marks import new_mark
from .._base.types import INT64_MIN, Spec
from .._inputs.arrays import whole_number
from .._statfile import checkpoints, survey
from .._statfile import format as statfile
from .._statfile.checkpoints import Checkpoint
from .._statfile.manifest import Header
from .._statfile.paths import UnreadableError
from .._transport import wire, world
from .._transport.agreement import describe
from .._transport.link import Link
from .._transport.single import ALONE
from . import attempts, dumps, recorder
from .checking import checked
from .saving import load_into, saved

_CALL = "fleet.resume"
_ERRORS = {kind.__name__: kind for kind in (StatFileMismatchError, UnreadableError)}


def resume(
    x: object, directory: object, step: int | None, comm: object, rank: int | None, size: int | None
) -> int | None:
    link: Link = ALONE
    if rank is None and size is None:
        try:
            link = world.link(comm)
        except LaunchError:  # Ranks that cannot meet can still read files, as with rank=.
            if world.awaits_trainer():  # But Lightning's first process has taken itself for the only one.
                raise
    own = dumps.place(comm, rank, size)
    is_joined = link.size == own.size and not own.is_chosen

    def read_arguments() -> tuple[Spec, Path, int | None]:
        wanted = None if step is None else whole_number(step, "step", INT64_MIN)
        return saved(x, _CALL).spec, dumps.as_path(directory), wanted

    with link:
        spec, root, wanted = checked(link, _CALL, read_arguments)
        link.meet(describe(_CALL, {**spec, "step": wanted}))
        # One rank lists the folder, since hosts may see a new file at different times.
        names, mark = _by_all(link, lambda: (_candidates(root, wanted), new_mark()), only_first=True)
        whole = [Checkpoint(each[0], each[1], each[2], root / each[3]) for each in names]
        fitting = [each for each in whole if wanted in (None, each.step)]
        chosen, damage = _restore_first(x, fitting, own, link, is_joined)
    if damage and chosen is None:
        raise StatFileError(f"{root} holds no checkpoint that can be read. {damage[0]}")
    for problem in damage:
        warn(f"{_CALL} went back to an older checkpoint. {problem}")
    # Ranks that cannot meet name their attempt after what all of them see: the choice, and what it passed over.
    seed = mark if is_joined else names[: whole.index(chosen) + 1] if chosen else []
    name = blake2b(json.dumps(seed).encode(), digest_size=6).hexdigest()
    attempt = attempts.Attempt(
        name, chosen.step if chosen else None, frozenset(each.path.name for each in whole)
    )
    attempts.begin(x, root, own, attempt)
    recorder.note_resume()
    return attempt.base


def _by_all(link: Link, work: Callable[[], Any], only_first: bool = False) -> Any:
    """Give rank 0's result, which must be plain JSON. If any rank meets a bad file, all raise."""
    try:
        outcome = {"result": None if only_first and link.rank else work()}
    except StatFileError as error:
        if link.size == 1:
            raise
        outcome = {"error": str(error), "kind": type(error).__name__}
    outcomes = [wire.to_json(parcel) for parcel in link.all_gather(wire.from_json(outcome))]
    # An error that is no sign of damage comes first, or the ranks would go back past a sound checkpoint.
    for outcome in sorted(outcomes, key=lambda each: each.get("kind") not in _ERRORS):
        if "error" in outcome:
            raise _ERRORS.get(outcome["kind"], StatFileError)(outcome["error"])
    return outcomes[0]["result"]


def _written(checkpoint: Checkpoint) -> float:
    try:
        return statfile.read_header(checkpoint.path / dumps.file_name(0)).time or 0
    except UnreadableError:
        raise
    except StatFileError:
        return 0


def _candidates(root: Path, wanted: int | None) -> list[tuple[int, int, str, str]]:
    """The whole checkpoints, best first."""
    found = checkpoints.scan(root)
    if not found and (root / dumps.file_name(0)).exists():
        raise StatFileError(
            f"{root} is one dump, and no folder of checkpoints. Use fleet.restore, or name the folder that "
            "fleet.checkpoint was given."
        )
    whole = list(filter(Checkpoint.is_whole, found))
    at_step = Counter(each.step for each in whole)
    whole.sort(key=lambda each: (each.step, _written(each) if at_step[each.step] > 1 else 0))
    if wanted is not None and all(each.step != wanted for each in whole):
        steps = listed(dict.fromkeys(each.step for each in whole))
        others = f"Those that are whole have the steps {steps}." if whole else "It holds none at all."
        raise StatFileError(f"{root} holds no whole checkpoint of step {wanted}. {others}")
    if not whole and len({each.step for each in found}) > 2:
        warn(
            f"{root} holds checkpoints up to step {found[-1].step}, and each lacks some ranks, so the job "
            "starts anew. Every rank must call fleet.checkpoint at the same steps, on a shared file system."
        )
    return [(*each[:3], each.path.name) for each in reversed(whole)]


def _restore_first(
    x: object, fitting: list[Checkpoint], own: dumps.DumpPlace, link: Link, is_joined: bool
) -> tuple[Checkpoint | None, list[str]]:
    """Give the first checkpoint that every rank can read, and what is wrong with those before it."""
    damage, headers = [], list[Header]()

    def verify(checkpoint: Checkpoint) -> None:
        """Rank 0 checks the files against each other. Any other rank opens its share, and the first."""
        every = range(checkpoint.world_size)
        share = own.share(checkpoint.world_size)
        ranks = (0, *share) if own.rank else every
        read = {rank: statfile.read_header(checkpoint.path / dumps.file_name(rank)) for rank in ranks}
        survey.check(
            list(read.values()), allow_partial=own.rank > 0, counts_equal_rows=world.WORLD.counts_equal_rows
        )
        headers[:] = [read[0], *(read[rank] for rank in share)]
        for header in headers[1:]:
            statfile.read_arrays(header)

    for checkpoint in fitting:
        try:
            _by_all(link, partial(verify, checkpoint))
        except (StatFileMismatchError, UnreadableError):
            raise
        except StatFileError as error:
            if own.size > 1 and not is_joined:
                raise StatFileError(
                    f"{error} This rank cannot tell the others to go back, so pass an earlier step=."
                ) from error
            damage.append(str(error))
            continue
        _by_all(link, lambda: load_into(x, _CALL, headers[0], headers[1:]))
        return checkpoint, damage
    return None, damage
