"""fleet.checkpoint, resume and shard."""

import os
import warnings

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..files.test_checkpoints import flip_a_value


def saved_twice(directory, rank):
    metric = fm.Mean()
    assert fleet.resume(metric, directory) is None
    for step in (1, 2):
        metric.update([rank])
        path = fleet.checkpoint(metric, directory, step=step)
    fleet.barrier_worker()
    return path


@pytest.mark.parametrize("n", [0, 1, 10])
def test_shards_hold_each_index_once(n, size):
    shard = fleet.shard(n)
    assert fleet.sum(np.bincount(np.array(shard, int), minlength=n + 1)).tolist() == [1] * n + [0]
    assert len(shard) in (n // size, -(-n // size))


def test_a_group_shards_and_resumes_by_itself(same_parity, common_directory, rank, size):
    shard, metric, members = fleet.shard(7, comm=same_parity), fm.Mean(), len(range(rank % 2, size, 2))
    assert shard == range(rank // 2, 7, members)
    metric.update(list(shard))
    fleet.checkpoint(metric, common_directory / str(rank % 2), step=rank % 2, comm=same_parity)
    metric.reset()
    assert fleet.resume(metric, common_directory / str(rank % 2), comm=same_parity) == rank % 2
    assert fleet.compute(metric, comm=same_parity)["count"] == 7


def test_saves_of_two_attempts_never_make_a_whole(common_directory, rank, size, last):
    saved_twice(common_directory, rank)
    metric = fm.Mean()
    for saves in (last, not last, False):
        assert fleet.resume(metric, common_directory) == 2
        if saves:
            fleet.checkpoint(metric, common_directory, step=3)
    assert fleet.compute(metric)["count"] == 2 * size


def test_all_ranks_go_back_when_one_finds_damage(common_directory, rank, size):
    path = saved_twice(common_directory, rank)
    if rank == size - 1:
        flip_a_value(path)
    metric = fm.Mean()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert fleet.resume(metric, common_directory) == 1
    assert os.path.basename(path.parent) in str(caught[0].message)
    assert fleet.compute(metric)["count"] == size


def test_ranks_that_disagree_all_raise_and_the_next_call_works(common_directory, rank, last):
    saved_twice(common_directory, rank)
    with pytest.raises(fm.MismatchError, match="step"):
        fleet.resume(fm.Mean(), common_directory, step=1 if last else 2)
    metric = fm.AUC() if last else fm.Mean()
    with pytest.raises(fm.MismatchError, match="AUC"):
        fleet.resume(metric, common_directory)
    assert metric.compute_local()["count"] == 0
    with pytest.raises(fm.InputError if last else fm.RankError, match="directory is None"):
        fleet.resume(fm.Mean(), None if last else common_directory)
    with pytest.raises(fm.StatFileError, match="no whole checkpoint of step 7"):
        fleet.resume(fm.Mean(), common_directory, step=7)
    assert fleet.resume(fm.Mean(), common_directory) == 2


def test_a_dump_that_one_rank_missed_is_refused(common_directory, last):
    metric = fm.Mean()
    for turn in range(2):
        metric.reset()
        metric.update([turn])
        if not (last and turn):
            fleet.dump(metric, common_directory, overwrite=True)
    fleet.barrier_worker()
    with pytest.raises(fm.StatFileError, match=r"mixes dumps.*Every rank must dump each time"):
        fm.aggregate(common_directory)


def test_an_error_of_the_system_on_one_rank_sends_none_back(common_directory, rank, last, monkeypatch):
    path = saved_twice(common_directory, rank)

    def refusing(file, *arguments, real=open):
        if last and file == path:
            raise PermissionError(13, "Permission denied")
        return real(file, *arguments)

    with monkeypatch.context() as patch, pytest.raises(fm.StatFileError, match="Permission denied"):
        patch.setattr("builtins.open", refusing)
        fleet.resume(fm.Mean(), common_directory)
    assert fleet.resume(fm.Mean(), common_directory) == 2
