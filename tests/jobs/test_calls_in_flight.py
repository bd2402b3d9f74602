"""How calls in flight start and end, in jobs of their own."""

import pytest

import fleetmetrics as fm
from fleetmetrics._runs.reader import Reader

from ..cases import ROOT
from ..launching import run_alone

METRIC = "import fleetmetrics as fm; metric = fm.Mean(); metric.update([1.0])\n"
#: Rank 1 makes no call until rank 0 has made all of its own.
LATE = """
        if rank == 1:
            wait_for("returned")
        for step in range(5):
            fleet.record(metric, "run", step=step, comm=comm)
        signal_that("returned")
"""


def counts(folder):
    return [row["count"] for row in fm.history(folder / "run")]


def ending(folder):
    return Reader(folder / "run").read().segments[-1].ending


@pytest.mark.parametrize(
    ("comm", "end"),
    [("None", "pass"), ("None", "MPI.Finalize()"), ("MPI.COMM_WORLD.Dup()", "comm.Free()")],
    ids=["exit", "finalize", "free"],
)
def test_even_the_first_call_waits_for_nobody_and_all_finish(mpirun, tmp_path, comm, end):
    before = f"""
from mpi4py import MPI
comm = {comm}
if MPI.get_vendor()[0] != "MPICH":  # There the first call on a communicator joins the ranks.
    fm.fleet.compute(metric, comm=comm)
"""
    mpirun(2, LATE + f"        {end}", METRIC + before).quiet()
    assert counts(tmp_path) == [2] * 5 and ending(tmp_path).error is None


def test_it_progresses_and_mixes_with_the_jobs_own_collectives(mpirun):
    source = """
        for turn in range(10):  # Each is the first call on its communicator.
            comm = MPI.COMM_WORLD.Dup()
            time.sleep(0.002 * ((rank + turn) % 3))
            future = fleet.compute_async(metric, comm=comm)
            comm.Iallreduce(MPI.IN_PLACE, own := np.full(1, 100, np.int32)).Wait()
            assert (own[0], comm.Split(rank % 2).size, future.result()["count"]) == (300, 2 - rank % 2, 3)
        futures = []
        for step in range(60):
            futures.append(fleet.compute_async(metric))
            assert MPI.COMM_WORLD.allreduce(step) == size * step
            if step % 30 == 29:
                assert fleet.sum(step) == size * step
        if rank == 0:  # The others are in the job's own collective, and this one computes.
            while not futures[-1].done():
                sum(range(1000))
        MPI.COMM_WORLD.Barrier()
        say({future.result()["count"] for future in futures})
    """
    outcome = mpirun(3, source, METRIC + "from mpi4py import MPI").quiet()
    assert [outcome.said(rank) for rank in range(3)] == [["{3}"]] * 3


@pytest.mark.heavy
def test_without_thread_support_it_completes_in_the_call_and_says_so_once(mpirun, tmp_path):
    source = """
        import threading
        say([fleet.record(metric, "run", step=step).done() for step in range(3)], threading.active_count())
        say(type(fleet.compute_async(metric if rank else 3).exception()).__name__)
    """
    before = METRIC + "import mpi4py; mpi4py.rc.thread_level = 'funneled'; from mpi4py import MPI"
    outcome = mpirun(2, source, before).ok()
    assert outcome.said(0) == ["[True, True, True] 1", "InputError"] and outcome.said(1)[1] == "RankError"
    assert outcome.err.count("\n") == outcome.err.count("MPI_THREAD_MULTIPLE") == 1
    assert counts(tmp_path) == [2] * 3


@pytest.mark.parametrize(("end", "cause"), [("sys.exit()", "exited"), ("1 / 0", "raised ZeroDivisionError")])
@pytest.mark.heavy
def test_a_job_that_ignores_its_futures_still_ends_when_a_rank_does(mpirun, tmp_path, end, cause):
    source = f"""
        fleet.init()
        for step in range(10**6):
            if rank == 1 and step == 3:
                fleet.compute_async(metric).result()
                start_clock()
                {end}
            fleet.record(metric, "run", step=step)
            if step == 2 and rank == 0:
                fleet.compute_async(metric)
            time.sleep(0.01)
    """
    outcome = mpirun(2, source, METRIC)
    assert outcome.status != 0 and outcome.seconds_since_clock < 5
    assert "RankError" in outcome.err and f"rank 1 {cause}" in outcome.err
    assert counts(tmp_path) == [2] * 3


@pytest.mark.heavy
def test_a_crash_does_not_wait_for_the_calls_in_flight(mpirun):
    source = """
        fleet.init()
        if rank == 1:
            time.sleep(60)
        fleet.compute_async(metric)
        start_clock()
        1 / 0
    """
    outcome = mpirun(2, source, METRIC)
    assert outcome.status != 0 and outcome.seconds_since_clock < 5


@pytest.mark.heavy
def test_an_exit_waits_no_longer_for_calls_on_many_communicators(mpirun):
    source = """
        from mpi4py import MPI
        comms = [MPI.COMM_WORLD.Dup() for _ in range(8)]
        for comm in comms:
            fleet.compute(metric, comm=comm)
        if rank == 1:
            time.sleep(60)
        futures = [fleet.compute_async(metric, comm=comm) for comm in comms]
        start_clock()
        sys.exit(3)
    """
    outcome = mpirun(2, source, METRIC)
    assert outcome.status != 0 and outcome.seconds_since_clock < 5


@pytest.mark.heavy
def test_a_stuck_rank_is_named_and_the_rows_come_back(mpirun):
    source = """
        fleet.init()
        fleet.init(timeout=3, warn_after=0.3)
        if rank == 1:
            wait_for("given up")
        else:
            futures = [fleet.compute_async(metric, reset=True) for _ in range(3)]
            spent = time.process_time()
            for future in futures:
                attempt(future.result)
            say(metric.compute_local()["count"], time.process_time() - spent < 0.3)
            signal_that("given up")
        attempt(lambda: fleet.compute_async(metric).result())
    """
    outcome = mpirun(2, source, METRIC)
    *failures, state, later = outcome.said(0)
    assert len(failures) == 3 and state == "1 True" and "waited" in outcome.err
    for line in (*failures, later, *outcome.said(1)):
        assert line.startswith("RankError") and "rank 1 did not come to fleet.compute_async" in line


def test_two_threads_calls_cannot_pair_wrongly(mpirun):
    source = """
        import threading
        fleet.init()
        first_has_called, both = threading.Event(), threading.Barrier(2)

        def call(is_first):
            both.wait()
            is_first or first_has_called.wait()
            future = fleet.compute_async(metric)
            first_has_called.set()
            both.wait()
            attempt(future.result)

        for number, name in enumerate(("train", "test")):
            threading.Thread(target=call, args=[number == rank], name=name).start()
    """
    outcome = mpirun(2, source, METRIC).ok()
    assert [line.partition(":")[0] for line in outcome.said(0) + outcome.said(1)] == ["MismatchError"] * 4


def test_a_full_disk_is_reported_and_the_job_goes_on(tmp_path):
    source = """
        import glob, resource
        for step in range(6):
            if step in (2, 5):
                room = os.path.getsize(glob.glob("run/*")[0]) + 10 if step == 2 else -1
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, -1))
            assert fleet.record(metric, "run", step=step).result()["count"] == 1
    """
    first, second = run_alone(tmp_path, source, METRIC).ok().err.splitlines()
    assert "could not write step 2" in first and "File too large" in first and "3 of the entries" in second
    assert [row["step"] for row in fm.history(tmp_path / "run")] == [0, 1, 5]


@pytest.mark.heavy
def test_a_crash_is_noted_and_a_restart_supersedes(tmp_path):
    source = """
        for step in range({}):
            fleet.record(metric, "run", step=step)
    """
    assert run_alone(tmp_path, source.format(5) + "    raise ValueError('bad batch')", METRIC).status == 1
    assert counts(tmp_path) == [1] * 5 and ending(tmp_path).error == "raised ValueError: bad batch"
    run_alone(tmp_path, source.format("2, 4"), METRIC * 2 + "metric.update([1.0])").quiet()
    assert counts(tmp_path) == [1, 1, 2, 2] and ending(tmp_path).error is None


@pytest.mark.heavy
def test_forked_children_and_exit_hooks_record_too(tmp_path):
    source = """
        import atexit, multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # On forking beside threads.

        def train(run):
            for step in range(20):
                fleet.record(metric, run, step=step)

        atexit.register(train, "late")
        train("parent")
        child = multiprocessing.get_context("fork").Process(target=train, args=["run"])
        child.start()
        child.join()
        say(len(fm.history("parent")))
    """
    assert run_alone(tmp_path, source, METRIC, env={"FLEETMETRICS_WORLD": "single"}).quiet().said(0) == ["20"]
    assert [len(fm.history(tmp_path / run)) for run in ("parent", "run", "late")] == [20] * 3
    assert len(list((tmp_path / "parent").iterdir())) == 1


@pytest.mark.heavy
def test_the_job_of_make_watch_records_its_broken_country(mpirun, tmp_path):
    mpirun.python(
        2, ROOT / "scripts/train_clicks.py", "--steps", 300, "--seconds", 0, "--learning-rate", 0.5
    ).quiet()
    last = fm.history(tmp_path / "runs/clicks")[-1]
    assert last["step"] == 300 and last["click/auc_low"] < last["click/auc"] < last["click/auc_high"]
    assert last["land/br/auc"] < 0.65 < last["land/de/auc"]
