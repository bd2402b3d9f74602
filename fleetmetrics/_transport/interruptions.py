"""Ends a link once a call on it has been interrupted, as by Ctrl-C, even before the call had reached the link.

The rank may have missed that call, and its next one would then pair with the others' last.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from .._base.errors import InputError
from .._base.signals import is_interruption
from .._launch import frameworks, launchers

if TYPE_CHECKING:
    from .peers import Peers

P = ParamSpec("P")
T = TypeVar("T")


def _mpi_world() -> object:
    return getattr(sys.modules.get("mpi4py.MPI"), "COMM_WORLD", None)


class Interruptions:
    def __init__(self, default_comm: Callable[[], object]) -> None:
        self._default_comm = default_comm
        #: What gives each communicator that had a call interrupted, and the cause.
        self.noted: list[tuple[Callable[[], object], str]] = []
        os.register_at_fork(after_in_child=self.noted.clear)

    def collective(self, call: Callable[P, T]) -> Callable[P, T]:
        """Mark a public call that every rank must make."""

        @functools.wraps(call)
        def guarded(*arguments: P.args, **options: P.kwargs) -> T:
            try:
                return call(*arguments, **options)
            except BaseException as error:
                if not isinstance(error, Exception) or is_interruption(error):
                    with suppress(TypeError, InputError):  # With bad arguments it was no call.
                        given = inspect.signature(call).bind(*arguments, **options).arguments
                        comm = frameworks.group_of(given.get("comm", given.get("util")))
                        self._note(comm, f"raised {error!r} inside fleet.{call.__name__}")
                raise

        return guarded

    def _note(self, comm: object, cause: str) -> None:
        if frameworks.is_torch(comm):  # It must be free to go when the job destroys it.
            self.noted.append((weakref.ref(comm), cause))
        elif comm is not None:
            self.noted.append((lambda: comm, cause))
        if frameworks.is_torch(comm) or frameworks.is_mpi(comm):
            return
        # Paddle's util may stand for the default world too.
        if (default := self._default_comm()) is not None:
            self._note(default, cause)
            return
        if (group := frameworks.torch_world()) is not None:
            self._note(group, cause)
        if frameworks.running_mpi() or launchers.detect():
            self.noted.append((_mpi_world, cause))

    def end_if_noted(self, comm: object, link: Peers) -> None:
        for noted, cause in self.noted:
            if link.failure is None and noted() == comm:
                link.connect()  # Or the others could not be told.
                link.end(f"rank {link.rank} {cause}, and so may be out of step")
