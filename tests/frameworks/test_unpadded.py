"""fleet.unpadded, on every rank's loader in turn. Accelerate's dispatcher needs real ranks: see test_trainers.py."""

import itertools

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

pytestmark = pytest.mark.frameworks
data = pytest.importorskip("torch.utils.data")
SIZES = list(itertools.product([1, 2, 7, 12, 23, 60], [1, 2, 3, 5]))


def assert_each_row_once(loaders):
    """Every row that any rank is handed is real exactly once."""
    handed, real = [], []
    for loader in loaders:
        for rows, is_real in fleet.unpadded(loader):
            assert (is_real.dtype, is_real.shape) == (bool, tuple(rows.shape))
            handed += rows.tolist()
            real += rows.numpy()[is_real].tolist()
    assert sorted(real) == sorted(set(handed))
    return len(real)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("sampler_drops", [False, True])
@pytest.mark.parametrize("loader_drops", [False, True])
def test_a_distributed_sampler(shuffle, sampler_drops, loader_drops):
    for n, size in SIZES:
        samplers = [
            data.DistributedSampler(range(n), size, r, shuffle, 0, sampler_drops) for r in range(size)
        ]
        count = assert_each_row_once(
            data.DataLoader(range(n), 4, sampler=each, drop_last=loader_drops) for each in samplers
        )
        assert count == n or sampler_drops or loader_drops


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("options", [{}, {"even_batches": False}, {"drop_last": True}, {"skip": 1}])
def test_accelerates_loaders(split, options):
    accelerate = pytest.importorskip("accelerate.data_loader")
    for n, size in SIZES:
        whole = data.DataLoader(range(n), 4 * size if split else 4, drop_last="drop_last" in options)
        settings = {"split_batches": split, "even_batches": "even_batches" not in options}
        loaders = [
            accelerate.prepare_data_loader(whole, None, size, rank, **settings) for rank in range(size)
        ]
        if "skip" in options and n > 4 * size:
            rest = [accelerate.skip_first_batches(each, 1) for each in loaders]
            real = [rows.numpy()[is_real] for each in rest for rows, is_real in fleet.unpadded(each)]
            assert sorted(np.concatenate(real)) == list(range(4 * size, n))
        elif n >= 4 * size or not options:
            assert assert_each_row_once(loaders) == n or "drop_last" in options


class Stream(data.IterableDataset):
    def __iter__(self):
        return ({"name": f"row {row}", "id": row} for row in range(7))


def test_loaders_that_pad_nothing():
    for loader in (
        data.DataLoader(range(7), 3),
        data.DataLoader(range(7), 3, shuffle=True),
        data.DataLoader(range(7), 3, sampler=fleet.shard(7)),
        data.DataLoader(np.arange(7), None, sampler=data.BatchSampler(range(7), 3, False)),
        data.DataLoader(range(7), 3, collate_fn=lambda rows: np.zeros((50, len(rows)))),
        data.DataLoader(Stream(), 3),
    ):
        batches = fleet.unpadded(loader)
        for _ in range(2):
            assert [is_real.tolist() for _, is_real in batches] == [[True] * 3, [True] * 3, [True]]
    assert len(fleet.unpadded(data.DataLoader(range(7), 3))) == 3


def test_an_item_that_is_a_batch_is_padding_as_a_whole():
    batches = [np.zeros(2), np.zeros(3), np.zeros(4)]
    loader = data.DataLoader(batches, None, sampler=data.DistributedSampler(batches, 2, 1, shuffle=False))
    assert [is_real.tolist() for _, is_real in fleet.unpadded(loader)] == [[True] * 3, [False] * 2]


def test_what_cannot_be_accounted_for_is_refused_at_once():
    prepare = pytest.importorskip("accelerate.data_loader").prepare_data_loader

    class Twice(data.DistributedSampler):
        def __iter__(self):
            return iter([*super().__iter__()] * 2)

    sampler = data.DistributedSampler(range(7), 2, 0)
    for loader, words in (
        (iter([]), "loader is a list_iterator"),
        (data.DataLoader(range(7), 2, sampler=Twice(range(7), 2, 0)), "sampler is a Twice"),
        (data.DataLoader(range(7), batch_sampler=[[0], [1, 2]]), "batch sampler is a list"),
        (data.DataLoader(range(7), 2, sampler=sampler, num_workers=1, in_order=False), "in_order=False"),
        (prepare(data.DataLoader(Stream(), 2), None, 2, 0), "dispatch_batches=True"),
        (prepare(data.DataLoader(range(7), 2, sampler=sampler), None, 2, 0), "rows are lost"),
        (
            prepare(data.DataLoader(range(7), 2, sampler=range(1, 7, 2)), None, 2, 1),
            "fleet.shard.* rows are lost",
        ),
    ):
        with pytest.raises(fm.InputError, match=words):
            fleet.unpadded(loader)
