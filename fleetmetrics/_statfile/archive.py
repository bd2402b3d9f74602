"""Reads and writes .npz files: atomically, with no pickle, and believing no size that a file claims."""

from __future__ import annotations

import errno
import io
import math
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from .._base.errors import StatFileError
from .._base.signals import is_interruption
from .._base.types import Array, Arrays
from .drafts import clear_drafts, new_draft
from .paths import NO_OBJECT_STORE, refuse_url, unreadable

T = TypeVar("T")

#: A file may expand to its own size and this much more.
EXPANSION_BYTES = 2 * 2**30
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)
_UNSUPPORTED = (*_NO_HARD_LINKS, errno.EINVAL, errno.ESPIPE)
#: Listing a folder for each new file in it would take quadratic time.
_last_cleared: list[Path] = []


@lru_cache(maxsize=1024)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    """Parsing is most of the cost of a small array, and the files of one job repeat the same few headers."""
    stream, npy = io.BytesIO(header), np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return read(stream)


class Archive:
    def __init__(self, path: Path, members: zipfile.ZipFile, size: int) -> None:
        self.path, self._zip = path, members
        self._members = {info.filename.removesuffix(".npy"): info for info in members.infolist()}
        self.limit = size + EXPANSION_BYTES
        self.require_within_limit(sum(info.file_size for info in members.infolist()))
        for info in members.infolist():
            if b"PK\x01\x02" in info.extra + info.comment:  # No checksum covers a zip file's directory.
                raise ValueError(f"the entry of {info.filename!r} runs over the next")
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{info.filename!r} is compressed in a way that numpy does not write")
            if info.compress_type == zipfile.ZIP_STORED and info.file_size > size:
                raise ValueError(f"{info.filename!r} claims {info.file_size:,} bytes, in a file of {size:,}")

    def require_within_limit(self, claimed: int) -> None:
        if claimed > self.limit:
            raise StatFileError(
                f"{self.path} claims {claimed:,} bytes of state, past the limit of its own size plus "
                f"{EXPANSION_BYTES // 2**30} GiB. It is corrupt, or no stat file."
            )

    @property
    def names(self) -> list[str]:
        return list(self._members)

    def check_name(self, name: str) -> None:
        """Opening a member compares the two copies of its name that a zip file keeps."""
        self._zip.open(self._members[name]).close()

    def array(self, name: str) -> Array:
        info = self._members[name]
        with self._zip.open(info) as member:
            data = member.read(info.file_size)  # Reading to the end checks the CRC.
        width = 2 if data[6] == 1 else 4
        start = 8 + width + int.from_bytes(data[8 : 8 + width], "little")
        shape, is_fortran, dtype = _parse_header(data[: min(start, 10_000)])
        if dtype.kind not in "biufS":
            raise ValueError(f"{name!r} has dtype {dtype}, and only numbers are read")
        if math.prod(shape) * dtype.itemsize != len(data) - start:
            raise ValueError(f"{name!r} claims the shape {shape}, and holds {len(data) - start:,} bytes")
        array = np.ndarray(shape, dtype, data, start, order="F" if is_fortran else "C")
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


class _NotingErrors:
    """zipfile turns some errors of the system into "not a zip file", which would pass for damage."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.tell, self.seekable = stream.tell, stream.seekable
        self.error: OSError | None = None

    def _noting(self, call: Callable[..., T], *arguments: int) -> T:
        try:
            return call(*arguments)
        except OSError as error:
            if error.errno != errno.EINVAL:  # That is a seek to before the start, as a damaged file asks for.
                self.error = error
            raise

    def read(self, size: int = -1) -> bytes:
        return self._noting(self._stream.read, size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._noting(self._stream.seek, offset, whence)


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    """Whatever goes wrong while the file is open is that file's fault, unless the system failed to read it."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "rb"))
            size = os.fstat(file.fileno()).st_size
        except OSError as error:
            raise unreadable(path, error) from error
        if not size:
            raise StatFileError(f"{path} is empty. Its writer probably died: dump that rank again.")
        stream = _NotingErrors(file)
        try:
            with zipfile.ZipFile(stream) as members:
                yield Archive(path, members, size)
        except StatFileError:
            raise
        except Exception as error:
            if stream.error is not None:
                raise unreadable(path, stream.error) from stream.error
            if is_interruption(error):  # Such as MemoryError.
                raise
            raise StatFileError(
                f"{path} is truncated, corrupt or no stat file ({type(error).__name__}: {error}). Copy it again, "
                "or move it away and aggregate the rest as a partial dump."
            ) from error


def save(
    path: Path, arrays: Arrays, overwrite: bool, on_draft: Callable[[Path], object] | None = None
) -> None:
    # Not np.savez: numpy 1.26's leaves its zip file open on a full disk, and prints a traceback later.
    def write(stream: IO[bytes]) -> None:
        with zipfile.ZipFile(stream, "w") as members:
            for name, array in arrays.items():
                with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)

    write_atomically(path, write, overwrite, on_draft)


def write_atomically(
    path: Path,
    write: Callable[[IO[bytes]], object],
    overwrite: bool,
    on_draft: Callable[[Path], object] | None = None,
) -> None:
    """After a kill, a full disk or a power cut, `path` is the old file or the new one, whole.

    `on_draft` is given the whole new file, just before it gets its name.
    """
    refuse_url(path)
    draft = new_draft(path)
    if overwrite or _last_cleared != [path.parent]:
        clear_drafts(path)  # First, since they may be what fills the disk.
        _last_cleared[:] = [path.parent]
    try:
        new_directories = [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
        if on_draft is not None:
            on_draft(draft)
        if not _publish(draft, path, overwrite):
            raise StatFileError(f"{path} exists already. Write to a new place, or pass overwrite=True.")
        for entry in (path, *new_directories):
            sync_directory(entry.parent)
    except OSError as error:
        hint = f" {NO_OBJECT_STORE}" if error.errno in _UNSUPPORTED else ""
        raise StatFileError(f"{path} could not be written: {error}.{hint}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _publish(draft: Path, path: Path, overwrite: bool) -> bool:
    if not overwrite:
        try:
            _give_name(os.link, draft, path)  # Unlike a check and a rename, this cannot race with a writer.
            return True
        except OSError as error:
            if error.errno != errno.EEXIST and error.errno not in _NO_HARD_LINKS:
                raise
        if os.path.lexists(path):
            return False
    _give_name(os.replace, draft, path)
    return True


def _give_name(call: Callable[[Path, Path], None], draft: Path, path: Path) -> None:
    """When its reply is lost, NFS repeats a link or a rename, and reports that the second try failed."""
    ours = draft.stat()
    try:
        call(draft, path)
    except OSError:
        with suppress(OSError):
            if os.path.samestat(ours, path.lstat()):
                return
        raise


def sync_directory(directory: Path) -> None:
    with suppress(OSError):  # Some network file systems cannot, and the file itself is safe by now.
        handle = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
