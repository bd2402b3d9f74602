"""Reads from a data loader's settings which of its rows only pad this rank's share.

PyTorch's sampler and Accelerate's loaders put all their repeats at the end of a rank's last batch.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from .._base.errors import InputError
from .._base.types import Array
from .dealing import real_rows

if TYPE_CHECKING:
    from accelerate.data_loader import DataLoaderDispatcher, DataLoaderShard
    from torch.utils.data import BatchSampler, DataLoader, Dataset, Sampler

B = TypeVar("B")

#: The classes whose `__iter__` deals rows as DistributedSampler does, and those that repeat none to even out ranks.
_DEALING = {"DistributedSampler", "DistributedSamplerWrapper"}
_PLAIN = {"SequentialSampler", "RandomSampler", "SubsetRandomSampler", "WeightedRandomSampler"}
_PACKAGES = {"torch", "torchdata", "lightning", "lightning_fabric", "accelerate"}


class UnknownPadding(InputError):
    """The loader may repeat rows, and its settings do not say which."""


class BatchRows(NamedTuple):
    #: How many rows the batch has, if the loader's settings say.
    size: int | None = None
    #: How many of its first rows are real. None stands for all.
    real: int | None = None


class Padding(NamedTuple):
    #: Describes the batch that the loader has just given, from its number.
    of_batch: Callable[[int], BatchRows] = lambda index: BatchRows()
    #: Whether any rank may get a repeat.
    has_repeats: bool = False


def _iterates_as(thing: object) -> str:
    """Name the framework's class whose `__iter__` this has. A user's own gives ""."""
    owner = next((base for base in type(thing).__mro__ if "__iter__" in vars(base)), object)
    return owner.__name__ if owner.__module__.partition(".")[0] in _PACKAGES else ""


def _unknown(role: str, thing: object) -> UnknownPadding:
    return UnknownPadding(
        f"The {role} is a {type(thing).__name__}, and there is no telling which rows it repeats."
    )


def padding_of(loader: Any) -> Padding:
    if isinstance(loader, (list, tuple)):
        return Padding()
    kind = _iterates_as(loader)
    if kind == "DataLoaderDispatcher":
        return _of_dispatcher(loader)
    if kind == "DataLoaderShard":
        return _of_accelerate(loader)
    if kind not in ("DataLoader", "StatefulDataLoader"):
        raise _unknown("loader", loader)
    if isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset):
        return _of_stream(loader.dataset)
    batches = _batch_sampler(loader)
    if batches is None:  # Each item is a batch, and so a repeated one is padding as a whole.
        dealt = _of_sampler(loader.sampler, 1)
        return dealt._replace(
            of_batch=lambda index: BatchRows(None, 0 if dealt.of_batch(index).real == 0 else None)
        )
    if _iterates_as(batches) != "BatchSampler":
        raise _unknown("batch sampler", batches)
    padding = _of_sampler(batches.sampler, batches.batch_size)
    if loader.num_workers and not getattr(loader, "in_order", True):
        if padding.has_repeats:
            raise UnknownPadding("With in_order=False, there is no telling which batch holds the repeats.")
        return Padding()
    return padding


def _batch_sampler(loader: DataLoader[object]) -> BatchSampler | None:
    is_batched = isinstance(loader.sampler, sys.modules["torch.utils.data"].BatchSampler)
    return loader.sampler if is_batched else loader.batch_sampler


def _in_batches(rows: int, real: int, batch_size: int, has_repeats: bool) -> Padding:
    def of_batch(index: int) -> BatchRows:
        start = index * batch_size
        return BatchRows(min(batch_size, rows - start), max(real - start, 0))

    return Padding(of_batch, has_repeats)


def _of_sampler(sampler: Sampler[int], batch_size: int) -> Padding:
    kind = _iterates_as(sampler)
    if kind in _DEALING:
        rank, size, rows = sampler.rank, sampler.num_replicas, len(sampler.dataset)
        _refuse_a_share(getattr(sampler.dataset, "_sampler", None), rank, size)
        return _in_batches(len(sampler), len(range(rank, rows, size)), batch_size, sampler.total_size > rows)
    if kind in _PLAIN or isinstance(sampler, (range, list, tuple, np.ndarray)):
        return _in_batches(len(sampler), len(sampler), batch_size, False)
    raise _unknown("sampler", sampler)


def _refuse_a_share(sampler: object, rank: int, size: int) -> None:
    """Refuse a sampler that gives one rank's rows, where a framework deals out what it gives."""
    is_shard = isinstance(sampler, range) and (sampler.start, sampler.step) == (rank, size)
    if size > 1 and (is_shard or getattr(sampler, "num_replicas", 1) > 1):
        raise InputError(
            f"The sampler, {'fleet.shard' if is_shard else type(sampler).__name__}, gives one rank's share, and the "
            "trainer shares that out again, so rows are lost. Build the DataLoader with no such sampler."
        )


def _of_stream(dataset: Dataset[object]) -> Padding:
    if _iterates_as(dataset) == "IterableDatasetShard" and not dataset.drop_last:
        raise UnknownPadding(
            "Accelerate pads this IterableDataset and keeps no count of the repeats. Use dispatch_batches=True."
        )
    return Padding()


def _unskipped(loader: DataLoader[object]) -> BatchSampler:
    batches = _batch_sampler(loader)
    while batches is not None and _iterates_as(batches) == "SkipBatchSampler":
        batches = batches.batch_sampler
    return batches


def _of_accelerate(loader: DataLoaderShard) -> Padding:
    shard = _unskipped(loader)
    if _iterates_as(shard) != "BatchSamplerShard":
        return _of_stream(loader.dataset)
    whole, rank, size = shard.batch_sampler, shard.process_index, shard.num_processes
    _refuse_a_share(getattr(whole, "sampler", None), rank, size)
    if shard.drop_last or not shard.even_batches:
        return Padding()
    if _iterates_as(whole) != "BatchSampler":
        raise _unknown("batch sampler", whole)
    chunk = whole.batch_size // size if shard.split_batches else whole.batch_size
    rest = len(whole.sampler) % (chunk * size)
    last = BatchRows(chunk, int(real_rows(rest, chunk, rank, size).sum()) if rest else None)
    # The loader's own flag holds after a resume too, when batches are skipped.
    return Padding(lambda index: last if loader.end_of_dataloader else BatchRows(chunk), rest > 0)


def _of_dispatcher(loader: DataLoaderDispatcher) -> Padding:
    """Rank 0 reads a batch for all, and it is cut into equal parts."""
    rank, size = loader.state.process_index, loader.state.num_processes
    _refuse_a_share(getattr(_unskipped(loader), "sampler", None), rank, size)
    if loader.slice_fn is not sys.modules["accelerate.utils"].slice_tensors:
        raise UnknownPadding("With a slice_fn_for_dispatch, there is no telling which rank gets the repeats.")

    def of_batch(index: int) -> BatchRows:
        if not loader.end_of_dataloader or loader._drop_last:  # noqa: SLF001
            return BatchRows()
        part = -(-loader.remainder // size)
        return BatchRows(None, max(loader.remainder - rank * part, 0))

    return Padding(of_batch, size > 1)


def _leading_length(batch: Any) -> int | None:
    """The length of the first array within, or failing that, of the first list of plain values."""
    if getattr(batch, "shape", ()):
        return int(batch.shape[0])
    if not isinstance(batch, (Mapping, list, tuple)):
        return None
    items = sorted(
        batch.values() if isinstance(batch, Mapping) else batch, key=lambda x: not hasattr(x, "shape")
    )
    lengths = (length for length in map(_leading_length, items) if length is not None)
    return next(lengths, None if isinstance(batch, Mapping) else len(batch))


class Unpadded(Generic[B]):
    """A loader's batches, each with its mask. Like the loader, it can be read again, and may have a length."""

    def __init__(self, loader: Iterable[B]) -> None:
        self._loader: Any = loader
        try:
            padding = padding_of(loader)
            if _iterates_as(loader) == "StatefulDataLoader":
                if padding.has_repeats:
                    raise UnknownPadding(
                        "A StatefulDataLoader may start at any batch, and does not say which."
                    )
                padding = Padding()
        except UnknownPadding as error:
            raise InputError(
                f"fleet.unpadded cannot account for this loader. {error} If it repeats no row, read it directly."
            ) from None
        self._padding = padding

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[tuple[B, Array]]:
        for index, batch in enumerate(self._loader):
            size, real = self._padding.of_batch(index)
            size = _leading_length(batch) if size is None else size
            if size is None:  # One bool, as a weight, serves any number of rows.
                yield batch, np.array(real != 0)
            else:
                yield batch, np.arange(size) < (size if real is None else real)
