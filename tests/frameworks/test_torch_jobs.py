import importlib.util
import sys

import pytest

from ..cases import ROOT
from ..launching import isolated, run, write_job

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch"),
]
JOIN = "import torch, torch.distributed as dist; dist.init_process_group('gloo')"


def torchrun(ranks, *arguments, **options):
    # A long interval, so that the launcher does not end the ranks before they have spoken.
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--monitor-interval",
        "2",
        "--nproc-per-node",
        ranks,
    ]
    return run(isolated([sys.executable, *launcher, *arguments]), **{"seconds": 120, **options})


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_contract_holds_over_torch(ranks):
    outcome = torchrun(
        ranks, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "tests/ranks", cwd=ROOT, seconds=400
    )
    assert outcome.ok().out.count(" passed") == ranks
    assert "needs other ranks" not in outcome.out


def test_the_ddp_example():
    last = torchrun(2, ROOT / "scripts/train_digits_ddp.py").ok().out.splitlines()[-1].split()
    assert last[-1] == "517"
    assert float(last[last.index("acc") + 1]) > 0.8


def test_the_jobs_own_group_carries_nothing(tmp_path):
    """As with NCCL, no CPU tensor can pass through this group."""
    before = "import torch, torch.distributed as dist; dist.init_process_group('cuda:gloo')"
    source = """
        try:
            dist.all_reduce(torch.ones(1))
        except RuntimeError:
            metric = fm.ExactAUC()
            metric.update([rank], [rank])
            say(fleet.compute(metric), "mpi4py" in sys.modules)
    """
    assert torchrun(2, write_job(tmp_path, source, before)).ok().said(0) == ["{'auc': 1.0, 'count': 2} False"]


@pytest.mark.parametrize("ending", ["sys.exit(0)", "raise ValueError('bad batch')"])
def test_a_rank_that_ends_is_named(tmp_path, ending):
    source = f"fleet.init()\nif rank == 1: start_clock(); {ending}\nattempt(lambda: fleet.sum(1))"
    outcome = torchrun(3, write_job(tmp_path, source, JOIN))
    if "raise" in ending:
        assert outcome.status != 0 and "bad batch" in outcome.err
    else:
        assert all(
            "RankError" in outcome.said(r)[0] and "rank 1 exited" in outcome.said(r)[0] for r in (0, 2)
        )


@pytest.mark.parametrize("first", ["fleet.init()", ""])
def test_a_slow_rank_is_named_and_no_later_call_returns(tmp_path, first):
    source = f"""
        {first}
        dist.barrier()
        time.sleep(5 * (rank == 1))
        wall, cpu = time.time(), time.process_time()
        attempt(lambda: (fleet.init(timeout=2.5, warn_after=1.3), fleet.sum(1)))
        attempt(lambda: fleet.sum(1))
        say(rank == 1 or time.process_time() - cpu < 0.1 * (time.time() - wall))
        dist.barrier()  # In older releases of torch, the store goes with rank 0.
    """
    outcome = torchrun(3, write_job(tmp_path, source, JOIN)).ok()
    assert outcome.err.count("for rank 1.") == 1
    for rank in range(3):
        *errors, was_cheap = outcome.said(rank)
        assert [line.startswith("RankError") and "rank 1 did not come" in line for line in errors] == [
            True
        ] * 2
        assert was_cheap == "True"


def test_spawned_workers_a_restarted_group_and_a_data_loader(tmp_path):
    source = """
        import torch, torch.distributed as dist

        class Rows(torch.utils.data.IterableDataset):
            def __iter__(self):
                attempt(lambda: fleet.sum(1))
                yield 0

        def work(index):
            for round in range(2):
                dist.init_process_group("gloo", f"file://{os.getcwd()}/store{round}", rank=index, world_size=2)
                say(fleet.worker_num(), fleet.sum(1))
                if round:
                    list(torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context="fork"))
                dist.destroy_process_group()

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
    """
    said = run([sys.executable, write_job(tmp_path, source)], tmp_path, seconds=120).quiet().said(0)
    assert sorted(line[:11] for line in said) == ["2 2"] * 4 + ["LaunchError"] * 2


def test_no_figures_after_the_group_is_destroyed(tmp_path):
    source = """
        import torch, torch.distributed as dist

        def work(index):
            dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=index, world_size=2)
            if index:  # The other rank's first call comes too late to see the group.
                fleet.worker_num()
            dist.barrier()
            dist.destroy_process_group()
            fleet.init(timeout=5)
            attempt(lambda: fleet.compute(fm.Mean()))
            attempt(fleet.is_first_worker)

        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
            dist.init_process_group("gloo", f"file://{os.getcwd()}/alone", rank=0, world_size=1)
            fleet.init()
            dist.destroy_process_group()
            say("alone", fleet.sum(1))
    """
    said = run([sys.executable, write_job(tmp_path, source)], tmp_path, seconds=120).quiet().said(0)
    assert sorted(line[:11] for line in said) == ["False", *["LaunchError"] * 3, "alone 1"]
    assert sum("before destroy_process_group()" in line for line in said) == 3


#: Gloo itself may trip over the addresses that an earlier attempt left in the store. NCCL, too, connects late.
JOIN_LAZILY = """
import os, torch.distributed as dist
import torch.testing._internal.distributed.fake_pg
store, own, all = next(dist.rendezvous("env://"))
dist.init_process_group("fake", store=store, rank=own, world_size=all)
"""


@pytest.mark.parametrize(("dead", "hosts_count_alike"), [(0, True), (1, True), (1, False)])
def test_the_attempt_after_a_death_works(tmp_path, dead, hosts_count_alike):
    source = f"""
        is_first_attempt = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
        if is_first_attempt and rank == {dead}:
            wait_for("waiting")
            time.sleep(0.5)
            os._exit(1)
        if rank and not {hosts_count_alike}:  # As on a host whose own workers did not fail.
            os.environ["TORCHELASTIC_RESTART_COUNT"] = "0"
        signal_that("waiting")
        time.sleep(0.5 * (rank == 0 and not is_first_attempt))
        fleet.init(timeout=20)
        say(is_first_attempt, fleet.sum(rank + 1))
    """
    outcome = torchrun(2, "--max-restarts", 1, write_job(tmp_path, source, JOIN_LAZILY), cwd=tmp_path).ok()
    assert outcome.said(0) == outcome.said(1) == ["False 3"]


def test_sibling_groups_with_one_prefix_stay_apart(tmp_path):
    source = """
        pair = dist.new_group([rank % 2, rank % 2 + 2])  # Each is its ranks' first, so both get one name.
        dist.distributed_c10d._get_default_store().set(f"ready{rank}", "")
        dist.distributed_c10d._get_default_store().wait([f"ready{each}" for each in range(4)])
        time.sleep(rank in (1, 2))
        say(fleet.sum(10**rank, util=pair))
    """
    outcome = torchrun(4, write_job(tmp_path, source, JOIN_LAZILY)).ok()
    assert [outcome.said(rank) for rank in range(4)] == [["101"], ["1010"]] * 2


def test_gloo_waits_as_long_as_the_time_out_says(tmp_path):
    """Before torch 2.9, every operation gave up after the limit for connecting. Here that is 10 s and not 300."""
    source = """
        fleet.init(timeout=10)
        fleet.init(timeout=60)
        time.sleep(11 * (rank == 0))
        say(fleet.sum(1))
    """
    outcome = torchrun(2, write_job(tmp_path, source, JOIN)).ok()
    assert outcome.said(0) == outcome.said(1) == ["2"]


def test_a_call_in_flight_goes_on_while_the_job_waits_on_its_store_and_rank_0_hears_the_end(tmp_path):
    source = """
        from fleetmetrics._transport import world
        time.sleep(rank == 0)
        for _ in range(2):  # The first call joins the ranks too.
            future = fleet.compute_async(fm.Mean())
            if rank == 0:
                say(future.result(20)["count"])
                time.sleep(0.3)
            dist.new_group()
            time.sleep(0.5 * (rank == 0))
        world.link().watch_end()
        world.WORLD.hooks.on_end(say)
        dist.destroy_process_group()
        time.sleep(0.5 * rank)
        sys.exit(3 * rank)
    """
    outcome = torchrun(2, write_job(tmp_path, source, JOIN), seconds=60)
    assert outcome.status != 0
    assert outcome.said(0) == ["0", "0", "rank 1 exited with status 3"]


def test_a_mesh_is_a_communicator_and_the_default_world_does_not_change(tmp_path):
    source = """
        from torch.distributed.device_mesh import init_device_mesh
        mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("dp", "tp"))
        mean = fm.Mean()
        mean.update(rank + 1)
        for comm in (mesh["dp"], mesh["tp"], mesh):
            attempt(lambda: fleet.compute(mean, comm=comm)["mean"])
        attempt(lambda: fleet.sum(1, util=mesh["dp"]))
        fleet.init()
        for comm in (mesh["tp"], mesh["tp"].get_group(), dist.group.WORLD):
            attempt(lambda: fleet.init(comm))
        say(fleet.sum(1))
    """
    said = torchrun(2, write_job(tmp_path, source, JOIN)).ok().said(1)
    refused = "InputError: fleet already"
    assert [line[:25] for line in said] == [
        "1.5",
        "2.0",
        "InputError: comm is a Dev",
        "2",
        refused,
        refused,
        "None",
        "2",
    ]


def test_a_loaders_workers_outlive_a_sigterm_to_the_whole_group(tmp_path):
    source = """
        import signal
        told = []
        signal.signal(signal.SIGTERM, lambda *_: told.append(True))
        # Its workers are still there at exit, when Python ends them with a SIGTERM of its own.
        loader = torch.utils.data.DataLoader(np.arange(999.0), num_workers=1, multiprocessing_context="fork")
        mean, batches = fm.Mean(), iter(loader)
        for step, batch in enumerate(batches):
            mean.update(batch + rank)
            if step == 3:
                dist.barrier()
                if rank == 0:
                    os.kill(os.getppid(), signal.SIGTERM)  # torchrun passes it on to each rank's group.
                while not told:
                    time.sleep(0.05)
                time.sleep(0.5)
            if fleet.max(len(told)):
                say(fleet.checkpoint(mean, "ckpt", step=step).name, len(next(batches)))
                break
    """
    outcome = torchrun(2, write_job(tmp_path, source, JOIN), cwd=tmp_path, seconds=60)
    assert [outcome.said(rank) for rank in (0, 1)] == [[f"rank-0000{rank}.npz 1"] for rank in (0, 1)]
    assert "forcefully" not in outcome.err and "DataLoader worker" not in outcome.err


def test_a_group_under_an_mpi_launcher_starts_no_mpi(mpirun, tmp_path):
    source = """
        import torch.distributed as dist
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=size)
        say(fleet.sum(rank + 1), "mpi4py.MPI" in sys.modules)
    """
    assert mpirun(2, source).ok().said(1) == ["3 False"]


def test_a_plain_process_does_not_count_alone_after_a_group_that_no_call_saw(tmp_path):
    source = """
        import torch.distributed as dist
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=0, world_size=1)
        dist.destroy_process_group()
        attempt(lambda: fleet.sum(1))
        os.environ["FLEETMETRICS_WORLD"] = "single"
        say(fleet.sum(1))
    """
    refusal, total = run([sys.executable, write_job(tmp_path, source)], tmp_path).quiet().said(0)
    assert refusal.startswith("LaunchError") and "FLEETMETRICS_WORLD=single" in refusal and total == "1"
