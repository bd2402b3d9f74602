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
            while not os.path.exists("waiting"):
                time.sleep(0.05)
            time.sleep(0.5)
            os._exit(1)
        if rank and not {hosts_count_alike}:  # As on a host whose own workers did not fail.
            os.environ["TORCHELASTIC_RESTART_COUNT"] = "0"
        open("waiting", "w").close()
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
