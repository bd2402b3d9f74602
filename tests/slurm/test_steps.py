"""Ranks that srun starts, without -K."""

import importlib.util
import sys

import pytest

from ..launching import Launcher, run, write_job
from .conftest import LIBRARIES

SUM = "attempt(lambda: fleet.sum(rank + 1))"
KILL = "os.kill(os.getpid(), 9)"
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
JOIN_TORCH = """
import os, torch.distributed as dist
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=int(os.environ["SLURM_PROCID"]), world_size=2)
"""


def test_a_correct_job_with_a_slow_rank_is_left_alone_and_told_of_kill_on_bad_exit(srun):
    outcome = srun(
        2,
        f"""
        time.sleep(3 * rank)
        fleet.init(warn_after=1)
        time.sleep(3 * rank)
        {SUM}
        time.sleep(3 * rank)
    """,
    ).ok()
    assert outcome.said(0) == outcome.said(1) == ["3"]
    for start in ("MPI has waited", "fleet.sum on rank 0 has waited 1 s"):
        assert "srun -K" in next(line for line in outcome.err.splitlines() if start in line)


FAULTS = {
    "raises-before-its-first-call": ("", "raise ValueError('bad batch')", SUM, "bad batch"),
    "raises-while-the-others-work": ("", "raise ValueError('bad batch')", "time.sleep(99)", "bad batch"),
    "exits-before-its-first-call": ("", "sys.exit(0)", SUM, "rank 1 ended"),
    "is-killed-before-its-first-call": ("", KILL, SUM, "rank 1 ended"),
    "raises-later": ("fleet.init()", "raise ValueError('bad batch')", SUM, "rank 1 raised"),
    "is-killed-later": ("fleet.init()", KILL, "fleet.sum(1)", ""),
    "is-killed-and-the-others-catch-it": ("fleet.init()", KILL, SUM, ""),
    "is-killed-after-the-last-call": ("fleet.init()", KILL, "", ""),
}


@pytest.mark.parametrize(("first", "fault", "then", "cause"), FAULTS.values(), ids=FAULTS.keys())
def test_a_rank_that_dies_ends_the_step(srun, first, fault, then, cause):
    outcome = srun(3, f"{first}\nif rank == 1: start_clock(); {fault}\n{then}", seconds=40)
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 10
    assert cause in outcome.out + outcome.err


def test_a_killed_rank_is_named_within_its_own_communicator(tmp_path):
    source = f"""
        from mpi4py import MPI
        fleet.init(MPI.COMM_WORLD.Split(rank // 2))
        if rank == 3:
            {KILL}
        time.sleep(3 * (rank == 1))
        {SUM}
        time.sleep(3 * (rank == 2))
    """
    outcome = Launcher("srun --mpi=pmi2", tmp_path)(4, source, seconds=40)
    assert outcome.status != 0
    assert outcome.said(0) == ["3"]
    assert "rank 1 exited or was killed" in outcome.said(2)[0]


@pytest.mark.parametrize(
    ("plugin", "env"), [("none", {}), ("pmi2", {"FLEETMETRICS_WORLD": "single"})], ids=["no-pmi", "single"]
)
def test_tasks_that_can_never_meet_outlive_one_that_raises(tmp_path, plugin, env):
    source = "rank = int(os.environ['SLURM_PROCID']); assert rank; time.sleep(2); say('finished')"
    outcome = Launcher(f"srun --mpi={plugin}", tmp_path)(2, source, env=env)
    assert outcome.said(1) == ["finished"]


def test_a_script_that_raises_in_an_interactive_step_leaves_the_shell_alive(tmp_path):
    shell = "python -c 'import fleetmetrics; 1 / 0'; sleep 1; echo the shell lives"
    on_a_terminal = ["python", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"]
    outcome = run([*on_a_terminal, "srun", "--mpi=pmix", "-n2", "--pty", "bash", "-c", shell], tmp_path)
    assert "ZeroDivisionError" in outcome.out and "the shell lives" in outcome.out


@pytest.mark.parametrize(
    ("plugin", "library"), [("pmix", "pmi2"), ("pmi2", "pmix"), ("none", "pmi2"), ("none", "pmix")]
)
def test_a_library_that_cannot_join_the_plugin(tmp_path, plugin, library):
    srun = Launcher(f"srun --mpi={plugin}", tmp_path)
    outcome = srun(2, SUM, env=LIBRARIES[library]).ok()
    assert all(
        outcome.said(r)[0].startswith("LaunchError") and "--mpi=" in outcome.said(r)[0] for r in (0, 1)
    )
    doctor = srun.python(2, "-m", "fleetmetrics", "doctor", env=LIBRARIES[library])
    assert (doctor.status, doctor.out.count("PROBLEM")) == (1, 1)


@needs_torch
@pytest.mark.parametrize(("plugin", "library"), [("pmix", "pmi2"), ("pmi2", "pmix")])
def test_torchs_ranks_serve_where_mpi_cannot_join(tmp_path, plugin, library):
    outcome = Launcher(f"srun --mpi={plugin}", tmp_path)(2, SUM, JOIN_TORCH, env=LIBRARIES[library])
    assert outcome.ok().said(0) == outcome.said(1) == ["3"]


@needs_torch
@pytest.mark.parametrize("fault", ["raise ValueError", KILL])
def test_a_torch_rank_that_dies_before_its_first_call_ends_the_step(tmp_path, fault):
    source = f"dist.barrier()\nif rank == 1: start_clock(); {fault}\nfleet.sum(1)"
    outcome = Launcher("srun --mpi=none", tmp_path)(2, source, JOIN_TORCH)
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 10


NESTINGS = {
    "pmix-in-pmi2": ("srun --mpi=pmi2 -n1 srun --overlap --mpi=pmix -n2", "pmix", ["3", "3"]),
    "pmi2-in-pmix": ("srun --mpi=pmix -n1 srun --overlap --mpi=pmi2 -n2", "pmi2", ["3", "3"]),
    "none-in-pmi2": ("srun --mpi=pmi2 -n1 srun --overlap --mpi=none -n2", "pmi2", ["LaunchError:"] * 2),
    "srun-in-mpichs-mpirun": ("mpirun -launcher fork -n 1 srun --mpi=pmix -n2", "pmix", ["3", "3"]),
    "srun-in-open-mpis-mpirun": (
        "mpirun.openmpi --mca oob_tcp_if_include lo -n 1 srun --mpi=pmi2 -n2",
        "pmi2",
        ["3", "3"],
    ),
    "open-mpi-in-itself": (
        "mpirun.openmpi --mca oob_tcp_if_include lo -n 1 srun --mpi=pmix -n2",
        "pmix",
        ["3", "3"],
    ),
    "mpichs-mpirun-in-pmix": ("srun --mpi=pmix -n1 mpirun -launcher fork -n 2", "pmi2", ["3", "3"]),
    "mpirun-of-one-in-srun": ("srun --mpi=none -n2 mpirun -launcher fork -n 1", "pmi2", ["1", "1"]),
    "mpirun-in-the-allocation": ("mpirun -n 2", "pmi2", ["3", "3"]),
}


@pytest.mark.parametrize(("launchers", "library", "answers"), NESTINGS.values(), ids=NESTINGS.keys())
def test_the_innermost_launcher_counts(tmp_path, launchers, library, answers):
    command = ["salloc", "-n2", *launchers.split(), sys.executable, write_job(tmp_path, SUM)]
    outcome = run(command, tmp_path, LIBRARIES[library]).ok()
    assert [line.split()[0] for line in outcome.said(0) + outcome.said(1)] == answers
