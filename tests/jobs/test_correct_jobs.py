"""Correct jobs must not notice any of the safeguards."""

import pytest

JOBS = {
    "starts-mpi-by-import": ("from mpi4py import MPI", "say(fleet.sum(1)); MPI.COMM_WORLD.Barrier()"),
    "imports-mpi-later": ("", "say(fleet.sum(1)); from mpi4py import MPI; MPI.COMM_WORLD.Barrier()"),
    "starts-and-finalizes": (
        "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; MPI.Init()",
        "say(fleet.sum(1)); MPI.Finalize(); assert fleet.worker_num() == 3",
    ),
    "loads-mpi-but-never-starts-it": (
        "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI",
        "say(fleet.sum(1))",
    ),
    "some-ranks-finalize": ("from mpi4py import MPI", "say(fleet.sum(1))\nif rank: MPI.Finalize()"),
    "finalizes-in-an-exit-hook": (
        "from mpi4py import MPI; import atexit; atexit.register(MPI.Finalize)",
        "say(fleet.sum(1))",
    ),
    "reduces-in-an-exit-hook": (
        "",
        "import atexit; atexit.register(lambda: say(fleet.sum(1))); fleet.init()",
    ),
    "rank-0-works-on": (
        "",
        "fleet.init(); fleet.init(timeout=0.9, warn_after=0.5); n = fleet.sum(1); time.sleep(3 * (rank == 0)); say(n)",
    ),
    "all-exit-with-0": ("", "say(fleet.sum(1)); sys.exit(0)"),
    "messages-in-flight": (
        "from mpi4py import MPI",
        """
        world, box = MPI.COMM_WORLD, np.zeros(1)
        pending = [world.Irecv(box), world.Ibarrier()]
        time.sleep(0.1 * rank)
        total = fleet.sum(np.ones(9, int))[0]
        assert not pending[0].Test()
        world.Barrier()
        world.Send(np.full(1, 7.0), (rank + 1) % size)
        MPI.Request.Waitall(pending)
        assert box == 7
        say(total)
        """,
    ),
    "communicators-first-used-in-other-orders": (
        "from mpi4py import MPI",
        """
        pairs = [MPI.COMM_WORLD.Split(MPI.UNDEFINED if rank == left_out else 0) for left_out in range(3)]
        say(sum(fleet.sum(1, util=pair) for pair in pairs if pair) - 1)
        """,
    ),
    "only-some-ranks-use-fleet": (
        "from mpi4py import MPI",
        """
        comm = MPI.COMM_WORLD.Split(rank == 0)
        if rank:
            fleet.init(comm)
            assert (fleet.worker_index(), fleet.worker_num(), fleet.sum(1)) == (rank - 1, 2, 2)
        say(3)
        """,
    ),
    "frees-its-communicator": (
        "from mpi4py import MPI",
        "comm = MPI.COMM_WORLD.Dup(); say(fleet.sum(1, util=comm)); comm.Dup().Free(); comm.Free()",
    ),
    "reports-an-exception-that-it-caught": (
        "import sys; sys.excepthook = lambda *error: None",
        """
        fleet.init()
        try:
            1 / (rank - 1)
        except ZeroDivisionError:
            sys.excepthook(*sys.exc_info())
        say(fleet.sum(1))
        """,
    ),
    "one-rank-asks-its-place-alone": ("", "assert rank or fleet.is_first_worker(); say(size)"),
}


@pytest.mark.parametrize(("before", "source"), JOBS.values(), ids=JOBS.keys())
def test_a_correct_job(mpirun, before, source):
    outcome = mpirun(3, source, before).quiet()
    assert [outcome.said(rank) for rank in range(3)] == [["3"]] * 3


def test_rank_0_may_work_on_under_python_m_mpi4py(mpirun):
    outcome = mpirun(2, "fleet.init(); time.sleep(4 * (rank == 0)); say('saved')", python=["-m", "mpi4py"])
    assert outcome.quiet().said(0) == ["saved"]


def test_the_jobs_own_excepthook_still_runs(mpirun):
    before = "import sys; sys.excepthook = lambda kind, error, trace: print('own hook:', error)"
    outcome = mpirun(2, "fleet.init(); assert rank, 'oops'", before)
    assert outcome.status != 0
    assert outcome.out.count("own hook: oops") == 1


def test_init_again_takes_no_other_communicator_and_nothing_works_after_finalize(mpirun):
    outcome = mpirun(
        2,
        """
        fleet.sum(1)
        from mpi4py import MPI
        attempt(lambda: fleet.init(MPI.COMM_WORLD, timeout=50))
        attempt(lambda: fleet.init(MPI.COMM_SELF))
        MPI.Finalize()
        attempt(lambda: fleet.sum(1))
    """,
    ).quiet()
    assert [line.partition(":")[0] for line in outcome.said(1)] == ["None", "InputError", "LaunchError"]


@pytest.mark.parametrize("start", ["before", "after"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_data_loader(mpirun, method, start):
    outcome = mpirun(
        2,
        f"""
        import multiprocessing

        def load():
            say(fm.Mean()([rank, 10])["mean"])
            attempt(lambda: fleet.sum(1))

        if __name__ == "__main__":
            if "{start}" == "after":
                fleet.init()
            loader = multiprocessing.get_context("{method}").Process(target=load)
            loader.start()
            loader.join()
            say(loader.exitcode, fleet.sum(1))
    """,
    ).quiet()
    mean, refusal, end = outcome.said(1)
    assert (mean, end) == ("5.5", "0 2")
    assert refusal.startswith("LaunchError: This process is a helper")


@pytest.mark.parametrize(("ranks", "ending"), [(1, "rank-00000.npz"), (2, "FLEETMETRICS_WORLD=single.")])
def test_a_helper_may_dump_only_where_it_cannot_pass_for_one_of_several_ranks(mpirun, ranks, ending):
    outcome = mpirun(
        ranks,
        """
        fleet.init()
        if os.fork() == 0:
            attempt(lambda: fleet.dump(fm.Mean(), "stats"))
            os._exit(0)
        os.wait()
    """,
        # From Python 3.12, fork() warns of MPI's own threads.
        python=["-W", "ignore:This process:DeprecationWarning"],
    ).quiet()
    assert outcome.said(0)[0].endswith(ending)


@pytest.mark.parametrize(("ending", "status"), [("sys.exit()", 0), ("sys.exit(7)", 7), ("raise KeyError", 1)])
def test_a_forked_childs_exit_does_not_disturb_the_job(mpirun, ending, status):
    outcome = mpirun(
        2,
        f"""
        fleet.init()
        if rank:
            if os.fork() == 0:
                log = open("log", "w")
                log.write("kept")
                {ending}
            say(os.waitstatus_to_exitcode(os.wait()[1]), open("log").read())
        say(fleet.sum(1))
    """,
    ).ok()
    assert outcome.said(1) == [f"{status} kept", "2"]


def test_a_fork_while_a_thread_updates_does_not_deadlock(mpirun):
    outcome = mpirun(
        1,
        """
        import threading
        mean, values = fm.Sliced(fm.Mean()), np.arange(300)
        threading.Thread(target=lambda: [mean.update(values, by=values) for _ in range(10**9)], daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                os._exit(mean.compute_local()["count"] % 300)
            assert os.wait()[1] == 0
        say("done")
    """,
    )
    assert outcome.ok().said(0) == ["done"]


def test_a_rank_may_run_the_command_line(mpirun):
    outcome = mpirun(
        2,
        """
        import subprocess
        metric = fm.Mean()
        metric.update(rank)
        fleet.dump(metric, "stats")
        fleet.barrier_worker()
        if rank == 0:
            subprocess.run([sys.executable, "-m", "fleetmetrics", "aggregate", "stats", "--format", "csv"], check=True)
        fleet.barrier_worker()
    """,
    ).quiet()
    assert "mean,0.5" in outcome.out
