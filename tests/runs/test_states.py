"""A run's state is true, and a job whose calls failed says so in its status."""

import os

import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._runs.reader import Reader
from fleetmetrics._service.status import status_of

from ..files.holding import another_job
from ..launching import run_alone
from .test_collisions import recording, scope_of

METRIC = "import fleetmetrics as fm; metric = fm.Mean(); metric.update([1.0])\n"


def status(run):
    return status_of(Reader(run).read(), None)


def steps(run):
    return [row["step"] for row in fm.history(run)]


def test_an_evaluator_does_not_speak_for_a_job_that_was_killed(tmp_path):
    with another_job(recording(tmp_path, scope_of("loss"), [1, 2])):
        fleet.record(scope_of("val")(), tmp_path, step=2)
        fleet.finish(tmp_path)
        assert status(tmp_path).state == "live"
    assert status(tmp_path).state == "stalled"
    recording(tmp_path, scope_of("loss"), [3])()
    assert status(tmp_path).state == "live"
    fleet.finish(tmp_path, error=ValueError("diverged"))
    assert (status(tmp_path).state, status(tmp_path).error) == ("failed", "raised ValueError: diverged")


def test_each_run_of_a_process_has_its_own_state(mpirun, tmp_path):
    source = """
        fleet.init()
        fleet.record(metric, "finished", step=0)
        fleet.finish("finished")
        fleet.record(beside := fm.Mean(), "beside", step=0)
        for name in "abc":
            scope = fm.Scope({"loss": fm.Mean()})
            fleet.record(scope, name, step=0)
        fleet.barrier_worker()
        if rank == 1:
            raise ValueError("after its last call")
    """
    assert mpirun(2, source, METRIC).status != 0
    states = {run: status(tmp_path / run).state for run in ("finished", "a", "b", "c", "beside")}
    assert states == {
        "finished": "finished",
        "a": "finished",
        "b": "finished",
        "c": "failed",
        "beside": "failed",
    }
    assert "rank 1 raised ValueError" in status(tmp_path / "c").error


@pytest.mark.heavy
def test_an_exit_status_fails_a_run_that_has_no_entry_yet(mpirun, tmp_path):
    source = """
        fleet.init()
        if rank == 0:
            fleet.record(metric, "run", step=0)
        sys.exit(3)
    """
    assert mpirun(2, source, METRIC).status != 0
    found = status(tmp_path / "run")
    assert (found.state, found.entries) == ("failed", 0) and "status 3" in found.error


@pytest.mark.parametrize("keep", ["id", pytest.param("[].append", marks=pytest.mark.heavy)])
def test_a_rank_that_skips_a_record_fails_the_job_at_once(mpirun, tmp_path, keep):
    source = f"""
        fleet.init()
        keep = {keep}
        for step in range(100):
            if (rank, step) != (1, 3):
                keep(fleet.record(metric, "run", step=step))
            time.sleep(0.02)
        say("reached the end")
    """
    outcome = mpirun(2, source, METRIC)
    assert outcome.status != 0 and "reached" not in outcome.out
    assert "MismatchError: An earlier fleet.record" in outcome.err
    assert steps(tmp_path / "run") == [0, 1, 2] and status(tmp_path / "run").state == "failed"


@pytest.mark.parametrize(
    "call",
    [
        'kept = fleet.record(metric, "run", step="bad")',
        pytest.param('fleet.record(metric, "run", step="bad")', marks=pytest.mark.heavy),
        'fleet.record(metric, "run", step="bad").add_done_callback(lambda future: future.result())',
    ],
    ids=["kept", "dropped", "raised in a callback"],
)
def test_an_error_of_the_last_call_fails_the_job(tmp_path, call):
    outcome = run_alone(tmp_path, call, METRIC)
    assert outcome.status == 1 and "nothing caught the error. InputError: step is 'bad'" in outcome.err
    assert "InputError" in status(tmp_path / "run").error


@pytest.mark.heavy
def test_a_job_that_catches_its_errors_goes_on_and_ends_well(mpirun, tmp_path):
    source = """
        fleet.record(metric, "run", step=rank).exception()
        fleet.record(metric, "run", step=rank)
        fleet.barrier_worker()
        attempt(lambda: fleet.record(metric, "run", step=5))  # It raises, and is recorded.
        attempt(lambda: fleet.record(metric, "run", step=5))
        fleet.record(metric, "run", step=6)
    """
    outcome = mpirun(2, source, METRIC).ok()
    for rank in (0, 1):
        earlier, repeated = outcome.said(rank)
        assert earlier.startswith("MismatchError: An earlier") and "at step 5 already" in repeated
    assert steps(tmp_path / "run") == [5, 6] and status(tmp_path / "run").state == "finished"


def test_two_stages_of_one_job_cannot_record_the_same_figures(mpirun, tmp_path):
    source = """
        from mpi4py import MPI
        stage = MPI.COMM_WORLD.Split(rank)
        for step in range(3):
            MPI.COMM_WORLD.Barrier()
            attempt(lambda: fleet.record(metric, f"run-{step}", step=0, comm=stage).result()["count"])
        MPI.COMM_WORLD.Barrier()
    """
    outcome = mpirun(2, source, METRIC).ok()
    for step, said in enumerate(zip(outcome.said(0), outcome.said(1), strict=True)):
        recorded, refused = sorted(said)
        assert recorded == "1" and "still running" in refused
        assert len(os.listdir(tmp_path / f"run-{step}")) == 1


def test_a_checkpoint_implies_its_records(mpirun, tmp_path):
    source = """
        fleet.init()
        for step in (1, 2):
            time.sleep(0.3 * rank)
            metric.update(1)
            fleet.record(metric, "run", step=step, reset=True)
        fleet.checkpoint(metric, "ckpt", step=2, **({} if rank else {"rank": 0, "world_size": 1}))
        if rank == 0:
            os.kill(os.getpid(), 9)
        time.sleep(30)
    """
    assert mpirun(2, source, METRIC).status != 0
    assert fleet.resume(fm.Mean(), tmp_path / "ckpt") == 2 and steps(tmp_path / "run") == [1, 2]


def test_a_checkpoint_syncs_the_run_and_refuses_to_follow_a_lost_entry(tmp_path, monkeypatch):
    synced, metric = [], fm.Mean()
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.readlink(f"/proc/self/fd/{handle}")))
    fleet.record(metric, tmp_path / "run", step=1)
    fleet.checkpoint(metric, tmp_path / "ckpt", step=1)
    ours = [name for name in synced if name.startswith(f"{tmp_path}/")]
    assert ours[0].endswith(".fmrun") and any(name.endswith(".tmp") for name in ours)
    unread = fleet.record(metric, tmp_path / "run", step=2, only="nonsense")
    with pytest.raises(fm.InputError, match=r"An earlier fleet\.record"):
        fleet.checkpoint(metric, tmp_path / "ckpt", step=2)
    assert unread.done() and fleet.resume(metric, tmp_path / "ckpt") == 1


@pytest.mark.heavy
def test_a_worker_that_is_ended_with_no_exit_hooks_loses_nothing_after_finish(mpirun, tmp_path):
    source = """
        fleet.init()
        time.sleep(0.2 * rank)
        for step in range(5):
            fleet.record(metric, "run", step=step)
        fleet.finish("run")
        os.kill(os.getpid(), 9)
    """
    assert mpirun(2, source, METRIC).status != 0
    assert steps(tmp_path / "run") == list(range(5)) and status(tmp_path / "run").state == "finished"
