"""A signal handler that makes or awaits a call in flight, wherever it lands, gets its figures or an error."""

import pytest

import fleetmetrics as fm

from ..cases import ROOT
from ..launching import run_alone

SLOW = f"""
import itertools, sys, time
sys.path.append({str(ROOT)!r})
import fleetmetrics as fm
from tests.campaign.countdown import Countdown

class Slow(fm.Mean):
    def figures(self, totals):
        time.sleep(0.002)
        return super().figures(totals)
"""


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("work", "answers"),
    [
        ("metric.update([])", "['figures', 'refused']"),
        ("fleet.compute_async(fm.Mean())", "['figures', 'refused']"),
        ("future.add_done_callback(id)", "['figures']"),
    ],
)
def test_a_handler_that_waits_never_hangs(tmp_path, work, answers):
    source = f"""
        def handle():
            try:
                futures.append(fleet.compute_async(metric, reset=True))
                wait()
                answers.add("figures")
            except fm.FleetMetricsError as error:
                assert "set a flag" in str(error)
                answers.add("refused")

        metric = Slow()
        for wait in (lambda: futures[-1].result(), fleet.barrier_worker):
            answers = set()
            for point in itertools.count(1):
                metric.update([1.0])
                futures = [future := fleet.compute_async(metric, reset=True)]
                with (countdown := Countdown(point, ("fleetmetrics", "concurrent"), handle)):
                    {work}
                assert sum(each.result()["count"] for each in futures) == 1
                if countdown.left:
                    break
            fleet.barrier_worker()
            say(sorted(answers))
    """
    assert run_alone(tmp_path, source, SLOW, seconds=150).quiet().said(0) == [answers] * 2


def test_a_handler_may_record_while_an_entry_is_written(mpirun, tmp_path):
    source = """
        def interrupted_write(*arguments):
            os.pwrite = write
            signal.raise_signal(signal.SIGUSR1)
            return write(*arguments)

        def handle(number, frame):
            fleet.record(metric, "run", step=next(steps))
            if is_last:
                sys.exit()

        signal.signal(signal.SIGUSR1, handle)
        metric, steps, write = fm.Mean(), itertools.count(), os.pwrite
        fleet.record(metric, "run", step=-1)  # The first call also starts the file.
        for is_last in (False, True):
            os.pwrite = interrupted_write
            fleet.record(metric, "run", step=next(steps))
            if rank:
                handle(None, None)
    """
    # Without threads, rank 0 writes in the call itself.
    before = "import itertools, signal, mpi4py; mpi4py.rc.thread_level = 'funneled'; from mpi4py import MPI"
    mpirun(2, source, before, seconds=40).ok()
    assert [row["step"] for row in fm.history(tmp_path / "run")] == [-1, 0, 1, 3]
