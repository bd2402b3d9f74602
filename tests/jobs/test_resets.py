"""compute(reset=True), when a signal arrives in it."""

import pytest

import fleetmetrics as fm


def test_a_dump_from_a_handler_has_the_rows_of_a_call_that_waits(mpirun, tmp_path):
    source = """
        import signal
        fleet.init()
        scope = fm.Scope({"all": fm.Mean(), "recent": fm.Windowed(fm.Mean(), 2)})
        scope.observe(value=np.ones(1000))
        if rank == 0:
            signal.signal(signal.SIGALRM, lambda *_: fleet.dump(scope, "d"))
            signal.setitimer(signal.ITIMER_REAL, 0.3)
        else:
            fleet.dump(scope, "d")
            wait_for("d/rank-00000.npz")
        say(fleet.compute(scope, reset=True)["all/count"])
        scope.observe(value=1)
        fleet.dump(scope["all"], "next")
        say(fleet.compute(scope)["recent/count"])
    """
    assert mpirun(2, source).quiet().said(0) == ["2000", "2"]
    assert fm.aggregate(tmp_path / "d", only="*/count") == {"all/count": 2000, "recent/count": 2000}


@pytest.mark.parametrize("who", ["True", "rank == 1"])
def test_an_interrupted_reset_never_gives_a_wrong_count_later(mpirun, who):
    """The interruption comes at many lines of the call in turn, each time on a new communicator."""
    source = f"""
        import itertools
        from mpi4py import MPI
        fleet.init(timeout=20)
        def attempt_at(at, comm):
            metric, lines = fm.Mean(), itertools.count()
            metric.update(np.ones(10))
            def trace(frame, event, argument):
                if event == "line" and next(lines) == at and ({who}):
                    raise KeyboardInterrupt
                return trace if frame.f_code.co_filename.endswith(("compute.py", "snapshots.py", "dense.py")) else None
            outcomes = []
            for is_traced in (True, False):
                try:
                    sys.settrace(trace if is_traced else None)
                    outcomes.append(fleet.compute(metric, reset=True, comm=comm)["count"])
                except KeyboardInterrupt:
                    outcomes.append("interrupted")
                except fm.FleetMetricsError:
                    outcomes.append("error")
                finally:
                    sys.settrace(None)
                if is_traced and next(lines) <= at:
                    return None
                metric.update(np.ones(100))
            return outcomes
        for at in itertools.count(60, 7):
            comm = MPI.COMM_WORLD.Dup()
            fleet.sum(0, util=comm)
            comm.Barrier()  # Or a slow rank could hear of the interruption while it is still in that call.
            if (outcomes := attempt_at(at, comm)) is None:
                break
            say(outcomes[1])
    """
    outcome = mpirun(2, source, seconds=60).ok()
    # Both ranks have reset, or neither has. 210 would be one of them.
    assert set(outcome.said(0) + outcome.said(1)) <= {"200", "220", "error"}
    assert len(outcome.said(0)) > 5
