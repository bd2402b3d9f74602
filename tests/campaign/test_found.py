"""Faults of kinds that the campaign has found, tried at chosen points and not at random ones."""

import pytest

from ..cases import ROOT
from ..launching import run_alone


def test_an_interrupted_start_of_a_call_in_flight_neither_loses_rows_nor_repeats_the_call(tmp_path):
    source = f"""
        import itertools, threading
        sys.path.append({str(ROOT)!r})
        from tests.campaign.countdown import Countdown

        def interrupt():
            raise KeyboardInterrupt

        def record(step):
            metric.update(1)
            try:
                with (countdown := Countdown(step, "fleetmetrics", interrupt)):
                    fleet.record(metric, "run", step=step, reset=True)
            except KeyboardInterrupt:
                pass
            assert fleet.compute(metric)["count"] + sum(each["count"] for each in fm.history("run")) == step + 1
            return countdown.left

        metric, start = fm.Mean(), threading.Thread.start
        threading.Thread.start = lambda thread: (start(thread), interrupt())
        try:
            fleet.compute_async(metric)
        except KeyboardInterrupt:
            threading.Thread.start = start
        record(0)
        time.sleep(0.2)
        say(sum(thread.name == "fleetmetrics" for thread in threading.enumerate()))
        say(next(step for step in itertools.count(1) if record(step)))
    """
    threads, points = run_alone(tmp_path, source).ok().said(0)
    assert int(points) > 50 and int(threads) <= 1


def test_a_call_that_is_interrupted_at_its_lock_leaves_no_later_call_in_flight_waiting(mpirun):
    source = """
        from contextlib import suppress
        fleet.init()
        from fleetmetrics._transport import world
        for point in [("__enter__", "c_return"), ("__exit__", "call")]:
            def interrupt(frame, event, argument):
                if (frame.f_code.co_name, event) == point and frame.f_globals["__name__"].endswith("peers"):
                    raise KeyboardInterrupt

            with suppress(KeyboardInterrupt):
                sys.setprofile(interrupt)
                with world.link():
                    pass
                say("not interrupted")
            attempt(lambda: fleet.compute_async(fm.Mean()).result(timeout=15)["count"])
    """
    value, error = mpirun(2, source).said(0)
    assert value == "0" and "in progress in the same thread" in error


@pytest.mark.parametrize("reset", [False, True])
def test_an_exit_as_a_call_lets_go_of_its_link_stays_an_exit_and_the_others_hear(mpirun, reset):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor

        def interrupt(frame, event, argument):
            if (frame.f_code.co_name, event) == ("__exit__", "call") and frame.f_globals["__name__"].endswith("peers"):
                sys.exit(3)

        fleet.init(timeout=20)
        try:
            sys.setprofile(interrupt if rank == 0 else None)
            attempt(lambda: fleet.compute(fm.Mean(), reset={reset})["count"])
        except SystemExit as error:
            say("exit", error.code)
        attempt(lambda: fleet.sum(1))
        ThreadPoolExecutor().submit(attempt, lambda: fleet.sum(1)).result()
    """
    outcome = mpirun(2, source).ok()
    assert outcome.said(0)[0] == "exit 3"
    for rank in (0, 1):
        _, later, in_a_thread = outcome.said(rank)
        for line in (later, in_a_thread):
            assert line.startswith("RankError") and "rank 0 raised SystemExit(3) inside fleet.compute" in line


def test_an_interruption_at_a_backlogs_or_a_futures_lock_leaves_no_later_call_in_flight_waiting(tmp_path):
    source = f"""
        import itertools, threading
        sys.path.append({str(ROOT)!r})
        from tests.campaign.countdown import Countdown

        def interrupt():
            raise KeyboardInterrupt

        class Slow(fm.Mean):
            def figures(self, totals):
                time.sleep(0.01)
                return super().figures(totals)

        def is_past_the_end(work, point):
            future = fleet.compute_async(metric)
            try:
                with (countdown := Countdown(point, ("fleetmetrics._transport.backlog", "threading"), interrupt)):
                    work(future)
            except KeyboardInterrupt:
                pass
            assert fleet.compute_async(metric).result(timeout=10)["count"] == 0
            return countdown.left

        metric = Slow()
        for work in (lambda future: fleet.compute_async(metric), lambda future: future.running()):
            say(next(point for point in itertools.count(1) if is_past_the_end(work, point)))
        say(threading.main_thread().is_alive())
    """
    points, _, is_alive = run_alone(tmp_path, source).ok().said(0)
    assert int(points) > 10 and is_alive == "True"


def test_a_rank_that_is_interrupted_before_the_first_of_two_gathers_gives_no_mixed_list(mpirun):
    source = """
        def interrupt(frame, event, argument):
            if frame.f_code.co_name == "link":
                raise KeyboardInterrupt

        earlier = fleet.compute_async(fm.Mean())
        for value in (1, 2):
            try:
                sys.setprofile(interrupt if (rank, value) == (1, 1) else None)
                attempt(lambda: fleet.util.all_gather(value))
            except KeyboardInterrupt:
                pass
        say(earlier.result()["count"])
    """
    outcome = mpirun(2, source).ok()
    for rank in (0, 1):
        *errors, count = outcome.said(rank)
        assert (len(errors), count) == (2 - rank, "0")
        assert all("rank 1 raised KeyboardInterrupt() inside fleet.all_gather" in line for line in errors)
