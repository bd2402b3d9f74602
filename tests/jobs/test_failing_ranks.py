"""Ranks that raise, exit or are stuck. Each test launches real ranks."""

import pytest

ENDINGS = {
    "raise ValueError('bad batch')": "raised ValueError: bad batch",
    "sys.exit(0)": "exited",
    "sys.exit(3)": "exited",
    "from mpi4py import MPI; MPI.Finalize(); sys.exit()": "finalized MPI",
}


@pytest.mark.parametrize("call", ["fleet.sum(1)", "fleet.compute(fm.ExactAUC())"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_rank_ends_while_others_wait_in_a_fleet_call(mpirun, ending, call):
    outcome = mpirun(
        3,
        f"""
        fleet.init()
        if rank == 1:
            start_clock()
            {ending}
        try:
            {call}
        except fm.RankError as error:
            say(error)
            raise
    """,
    )
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 5
    for rank in (0, 2):
        assert f"rank 1 {ENDINGS[ending]}" in outcome.said(rank)[0]


#: For each ending, a hook that runs after the package's own, on the way into MPI_Finalize, and prints "Arena".
PROBES = {
    "sys.exit()": "ctypes.pythonapi.Py_AtExit(probe)",
    "log.close(); MPI.Finalize()": "MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: probe()), 1)",
}


@pytest.mark.parametrize("ending", PROBES)
def test_a_rank_that_leaves_stays_out_of_finalize_while_another_aborts(mpirun, tmp_path, ending):
    """Open MPI 4.1's mpirun hangs on that only now and then, so this looks for the cause."""
    outcome = mpirun(
        2,
        f"""
        import ctypes
        from mpi4py import MPI
        probe = ctypes.CDLL(None).malloc_stats
        if rank == 1:
            {PROBES[ending]}
        fleet.init()
        if rank == 1:
            log = open("log", "w")
            log.write("kept")
            start_clock()
            {ending}
        fleet.sum(1)
    """,
    )
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 5
    assert "Arena" not in outcome.err
    assert (tmp_path / "log").read_text() == "kept"


def test_several_ranks_that_leave_are_all_named(mpirun):
    outcome = mpirun(4, "fleet.init()\nif rank == 0: time.sleep(0.3); attempt(fleet.barrier_worker)")
    assert "ranks 1-3 exited" in outcome.ok().said(0)[0]


def test_a_rank_that_left_is_named_while_another_is_busy(mpirun):
    outcome = mpirun(
        3,
        """
        fleet.init(warn_after=0.3)
        if rank == 2:
            time.sleep(3)
        if rank != 1:
            attempt(fleet.barrier_worker)
    """,
    )
    assert all(
        "RankError" in outcome.said(rank)[0] and "rank 1 exited" in outcome.said(rank)[0] for rank in (0, 2)
    )


SET_UPS = {
    "after-init": "fleet.init()",
    "before-any-fleet-call": "",
    "hook-replaced": "fleet.init(); sys.excepthook = lambda *error: sys.__excepthook__(*error)",
    "thread-never-ends": "fleet.init(); import threading; threading.Thread(target=time.sleep, args=(99,)).start()",
}


@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS.keys())
def test_a_rank_raises_while_others_sit_in_the_jobs_own_collective(mpirun, set_up):
    outcome = mpirun(
        3,
        f"""
        from mpi4py import MPI
        {set_up}
        if rank == 1:
            print("last words")
            start_clock()
            raise ValueError("bad batch")
        MPI.COMM_WORLD.Barrier()
    """,
    )
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 5
    assert "ValueError: bad batch" in outcome.err
    assert "last words" in outcome.out


def test_a_rank_raises_before_mpi_has_started(mpirun):
    outcome = mpirun(
        3,
        """
        if rank == 1:
            start_clock()
            raise ValueError("no such file")
        fleet.sum(1)
    """,
    )
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 5
    assert "no such file" in outcome.err


@pytest.mark.heavy
def test_a_rank_exits_with_a_status_before_mpi_has_started(mpirun):
    outcome = mpirun(2, "if rank: start_clock(); sys.exit(3)\nfleet.sum(1)", seconds=20)
    assert outcome.status == 3
    assert outcome.seconds_since_clock < 5


def test_an_exit_under_python_m_mpi4py_is_not_held_up(mpirun):
    source = """
        from mpi4py import MPI
        fleet.init()
        if rank == 1:
            start_clock()
            sys.exit(3)
        MPI.COMM_WORLD.Barrier()
    """
    outcome = mpirun(2, source, python=["-m", "mpi4py"])
    assert outcome.status != 0
    assert outcome.seconds_since_clock < 5


def test_a_killed_rank_ends_the_job(mpirun):
    outcome = mpirun(2, "fleet.init()\nif rank: start_clock(); os.kill(os.getpid(), 9)\nsay(fleet.sum(1))")
    assert outcome.status != 0
    assert outcome.said(0) == []


def test_a_slow_rank_is_named_once_and_waited_for_cheaply(mpirun):
    outcome = mpirun(
        3,
        """
        import warnings
        warnings.simplefilter("error")
        fleet.init(warn_after=2)
        time.sleep(3.5 * (rank == 1))
        wall, cpu = time.time(), time.process_time()
        say(fleet.sum(1))
        say((time.process_time() - cpu) / (time.time() - wall))
    """,
    ).ok()
    assert outcome.err.count("for rank 1.") == 1
    for rank in (0, 2):
        total, share_of_a_core = map(float, outcome.said(rank))
        assert total == 3
        assert share_of_a_core < 0.1


def test_ranks_that_ask_at_once_who_is_slow_warn_once(mpirun):
    """A throttled container wakes its ranks together, so that their questions cross."""
    outcome = mpirun(
        3,
        """
        import warnings
        from fleetmetrics._transport.mpi import MpiLink
        def send_together(link, note, *ranks, send=MpiLink._send):
            if note[0] == "who" and note[2] <= 2:
                warnings.simplefilter("always" if note[2] == 1 else "ignore")  # Only the first occasion counts.
                signal_that(f"{rank}-asks-{note[2]}")
                wait_for(f"0-asks-{note[2]}", f"2-asks-{note[2]}")
            send(link, note, *ranks)
        fleet.barrier_worker()
        MpiLink._send = send_together
        fleet.init(warn_after=0.1)
        if rank == 1:
            wait_for("0-asks-2", "2-asks-2")
        fleet.sum(1)
    """,
    ).ok()
    assert outcome.err.count("has waited") == 1


@pytest.mark.heavy
def test_the_warning_comes_after_60_seconds(mpirun):
    outcome = mpirun(2, "fleet.init(); time.sleep(63 * rank); fleet.barrier_worker()", seconds=100).ok()
    assert "RuntimeWarning: fleet.barrier_worker on rank 0 has waited 60 s for rank 1" in outcome.err


@pytest.mark.parametrize("value", ["1", "np.ones(5000, int)"])
def test_after_a_time_out_no_call_returns(mpirun, value):
    outcome = mpirun(
        4,
        f"""
        fleet.init()
        from fleetmetrics._transport import mpi
        mpi.ROLL_CALL_SECONDS = 1.5  # On a crowded machine, a rank that is there may be slow to say so.
        fleet.init(timeout=1)
        if rank == 2:
            wait_for("0-is-done", "1-is-done", "3-is-done")
        for _ in range(3):
            attempt(lambda: fleet.sum({value}))
        signal_that(f"{{rank}}-is-done")
    """,
    ).ok()
    for rank in range(4):
        assert len(outcome.said(rank)) == 3
        assert all(
            line.startswith("RankError") and "rank 2 did not come" in line for line in outcome.said(rank)
        )


@pytest.mark.parametrize("call", ["fleet.sum(1)", "attempt(lambda: fleet.sum(1))"])
def test_a_stuck_rank_does_not_keep_the_job_alive(mpirun, call):
    outcome = mpirun(2, f"fleet.init(); fleet.init(timeout=1); time.sleep(999 * rank); {call}", seconds=30)
    assert outcome.status != 0
    assert "rank 1 did not come" in outcome.out + outcome.err


@pytest.mark.parametrize("before", ["", "from mpi4py import MPI"])
def test_init_has_a_time_out(mpirun, before):
    outcome = mpirun(2, "time.sleep(999 * rank); fleet.init(timeout=1)", before, seconds=30)
    assert outcome.status != 0
    assert "RankError" in outcome.err


def test_a_rank_that_fails_inside_a_call_tells_the_others(mpirun):
    outcome = mpirun(
        2,
        """
        from fleetmetrics._kernels import twin
        def fail(*args):
            raise MemoryError("no room")
        if rank:
            twin.sort_in_place = fail
        metric = fm.ExactAUC()
        metric.update([1, 2], [0, 1])
        try:
            attempt(lambda: fleet.compute(metric, reset=True))
        except MemoryError:
            attempt(fleet.barrier_worker)
        say(metric.compute_local()["count"] if rank == 0 else 2)
    """,
    ).ok()
    for rank in (0, 1):
        assert "rank 1 raised MemoryError('no room')" in outcome.said(rank)[0]
    assert outcome.said(0)[1] == "2"


def test_a_rank_that_skips_its_exit_hooks_gives_the_others_no_figure(mpirun):
    """The job's status is the launcher's to choose, and may be 0."""
    outcome = mpirun(2, "fleet.init()\nif rank: start_clock(); os._exit(0)\nsay(fleet.sum(1))")
    assert outcome.said(0) == []
    assert outcome.seconds_since_clock < 10


EXITS = {
    "sys.exit('bad data')": 1,
    "raise SystemExit(3)": 3,
    "import argparse; argparse.ArgumentParser().error('bad data')": 2,
}


@pytest.mark.parametrize(
    ("set_up", "ending"),
    [
        ("fleet.init()", "sys.exit('bad data')"),
        pytest.param("", "raise SystemExit(3)", marks=pytest.mark.heavy),
        pytest.param(
            "fleet.init(); fleet.compute_async(fm.Mean()) if rank else 0",
            list(EXITS)[2],
            marks=pytest.mark.heavy,
        ),
    ],
)
def test_a_rank_exits_with_a_status_while_others_sit_in_the_jobs_own_collective(mpirun, set_up, ending):
    source = f"from mpi4py import MPI\n{set_up}\nif rank: start_clock(); {ending}\nMPI.COMM_WORLD.Barrier()"
    outcome = mpirun(2, source, seconds=20)
    assert outcome.status == EXITS[ending]
    assert outcome.seconds_since_clock < 5


@pytest.mark.heavy
def test_stuck_calls_on_two_communicators_do_not_delay_the_end_of_a_failing_rank(mpirun):
    source = """
        from mpi4py import MPI
        comms = [MPI.COMM_WORLD.Dup() for _ in range(2)]
        for comm in comms:
            fleet.sum(1, util=comm)
        if rank:
            futures = [fleet.compute_async(fm.Mean(), comm=comm) for comm in comms]
            start_clock()
            sys.exit(3)
        MPI.COMM_WORLD.Barrier()
    """
    outcome = mpirun(2, source, seconds=20)
    assert outcome.status == 3
    assert outcome.seconds_since_clock < 5
