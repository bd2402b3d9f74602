"""One contract for every world: alone, under `mpirun ... --with-mpi`, and under torchrun."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from fleetmetrics import fleet

UNDER_TORCH = "TORCHELASTIC_RUN_ID" in os.environ


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    if fleet.worker_num() > 1 and not UNDER_TORCH:
        for item in items:
            item.add_marker(pytest.mark.mpi)


@pytest.fixture(scope="package", autouse=True)
def _world():
    if not UNDER_TORCH:
        fleet.init(timeout=60)
        yield
        return
    import torch.distributed as dist

    dist.init_process_group("gloo")
    fleet.init(timeout=60)
    yield
    assert "mpi4py.MPI" not in sys.modules
    dist.destroy_process_group()


@pytest.fixture
def rank():
    return fleet.worker_index()


@pytest.fixture
def size():
    return fleet.worker_num()


@pytest.fixture
def last(rank, size):
    """Whether this is the last of several ranks."""
    if size == 1:
        pytest.skip("needs other ranks")
    return rank == size - 1


@pytest.fixture
def own(rank, size):
    """Gives this rank's rows of n. The shards are uneven, and from 3 ranks up rank 1's is empty."""

    def rows(n):
        shares = np.array([0 if each == 1 and size > 2 else 1 + 2 * each for each in range(size)])
        return np.random.default_rng(n).choice(size, n, p=shares / shares.sum()) == rank

    return rows


@pytest.fixture
def common_directory(rank):
    made = tempfile.mkdtemp() if rank == 0 else "?"
    path = Path(bytes(fleet.util.all_gather(list(made.encode()), ragged=True)[0].tolist()).decode())
    yield path
    fleet.barrier_worker()
    if rank == 0:
        shutil.rmtree(path)


@pytest.fixture
def same_parity(rank, size):
    """A communicator or a group of the even ranks, or of the odd ones."""
    if size == 1:
        pytest.skip("needs other ranks")
    if UNDER_TORCH:
        import torch.distributed as dist

        yield [dist.new_group(list(range(parity, size, 2))) for parity in (0, 1)][rank % 2]
    else:
        from mpi4py import MPI

        comm = MPI.COMM_WORLD.Split(rank % 2)
        yield comm
        comm.Free()
