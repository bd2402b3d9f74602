"""Calls that come from several threads, or from a signal handler."""

import pytest

MEANS = """
import threading
from concurrent.futures import ThreadPoolExecutor

def reduce(value, delay=0, times=1, comm=None):
    mean = fm.Mean()
    mean.update(value)
    time.sleep(delay)
    for _ in range(times):
        attempt(lambda: (value, fleet.compute(mean, comm=comm)["mean"]))

def in_threads(*tasks):
    threads = [threading.Thread(target=reduce, args=task) for task in tasks]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]

def in_a_pool(*tasks):
    with ThreadPoolExecutor(2) as pool:
        [done.result() for done in [pool.submit(reduce, *task) for task in tasks]]

def beside_main(own, other):
    thread = threading.Thread(target=reduce, args=other)
    thread.start()
    reduce(*own)
    thread.join()

fleet.init()
"""
RIGHT = {"(1, 1.0)", "(100, 100.0)"}
#: In the first three, the ranks' threads come in opposite orders and never overlap.
OPPOSITE = "(1, 0.1 + 0.2 * rank), (100, 0.3 - 0.2 * rank)"
RACES = {
    "threads": f"in_threads({OPPOSITE})",
    "pool": f"in_a_pool({OPPOSITE})",
    "main-and-a-thread": f"beside_main({OPPOSITE})",
    "started-in-other-orders": "time.sleep(0.3 * rank); in_threads(*[(1,), (100,)][:: 1 - 2 * rank])",
    "loops": "in_threads((1, 0, 100), (100, 0, 100))",
}


@pytest.mark.parametrize("race", RACES.values(), ids=RACES.keys())
def test_two_threads_answers_are_never_crossed(mpirun, race):
    outcome = mpirun(2, f"{MEANS}{race}\nsay(fleet.sum(1))").quiet()
    for rank in (0, 1):
        *answers, afterwards = outcome.said(rank)
        assert len(answers) in (2, 200)
        assert all(line in RIGHT or line.startswith("MismatchError: Several threads") for line in answers)
        assert afterwards == "2"


def test_threads_may_take_turns_or_use_other_communicators(mpirun):
    source = """
from mpi4py import MPI
if rank:  # Its threads now have other numbers than rank 0's.
    threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
in_threads((1,))
in_threads((100,))
in_threads((1,)) if rank else reduce(1)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(time.sleep, [0.01] * (2 + rank)))
    for value in (1, 100) * 3:
        pool.submit(reduce, value).result()
comms = [MPI.COMM_WORLD.Dup() for _ in range(2)]
tasks = [(1, 0.1 * rank, 10, comms[0]), (100, 0, 10, comms[1])][:: 1 - 2 * rank]
in_a_pool(*tasks)
in_threads(*tasks)
"""
    outcome = mpirun(2, MEANS + source).quiet()
    for rank in (0, 1):
        assert (len(outcome.said(rank)), set(outcome.said(rank))) == (49, RIGHT)


HANDLER = """
import signal
from mpi4py import MPI
{first}
MPI.COMM_WORLD.Barrier()
signal.signal(signal.SIGALRM, lambda *_: (signal_that("interrupted"), {handler}))
if rank == 0:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
else:
    wait_for("interrupted")
    time.sleep(0.4)
attempt(lambda: fleet.sum(1))
attempt(lambda: fleet.sum(2))
"""


@pytest.mark.parametrize("first", ["fleet.init()", ""], ids=["in-a-call", "while-joining"])
def test_a_handlers_call_inside_a_call_is_refused_and_disturbs_nothing(mpirun, first):
    outcome = mpirun(2, HANDLER.format(first=first, handler="attempt(lambda: fleet.sum(100))"), seconds=20)
    refusal, *sums = outcome.quiet().said(0)
    assert "signal handler" in refusal
    assert sums == outcome.said(1) == ["2", "4"]


def test_a_handler_that_lets_the_refusal_escape_ends_the_call_on_every_rank(mpirun):
    outcome = mpirun(2, HANDLER.format(first="fleet.init()", handler="fleet.sum(100)"), seconds=20).ok()
    assert "signal handler" in outcome.said(0)[0]
    assert outcome.said(0)[1].startswith("RankError")
    assert outcome.said(1)[1].startswith("RankError") and "signal handler" in outcome.said(1)[1]


def test_a_rank_that_a_handler_ends_while_the_ranks_are_joining_ends_the_job(mpirun):
    assert mpirun(2, HANDLER.format(first="", handler="sys.exit(0)"), seconds=20).status != 0


def test_one_of_our_own_errors_from_a_handler_between_header_and_payload_ends_the_call(mpirun):
    outcome = mpirun(
        2,
        """
        import signal
        from fleetmetrics._transport import world
        signal.signal(signal.SIGUSR1, lambda *_: fleet.dump(fm.Mean(), "job.py/no-folder"))
        if rank:
            world.link().all_reduce = lambda *_: signal.raise_signal(signal.SIGUSR1)
        attempt(lambda: fleet.sum(np.ones(10)))
        attempt(lambda: fleet.sum(1))
    """,
        seconds=20,
    ).ok()
    assert [line.partition(":")[0] for line in outcome.said(0)] == ["RankError"] * 2
    assert [line.partition(":")[0] for line in outcome.said(1)] == ["StatFileError", "RankError"]


def test_calls_in_flight_have_the_same_check_of_threads(mpirun):
    source = """
        import threading
        futures = {}

        def send(value, *waits):
            mean = fm.Mean()
            mean.update(value + rank)
            [wait() for wait in waits]
            futures[value] = fleet.compute_async(mean)

        def run(*threads):
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
            for value in sorted(futures):
                attempt(lambda: futures.pop(value).result()["mean"])

        fleet.init()
        run(threading.Thread(target=send, args=[1], name=f"logger-{rank}"))
        # The ranks' threads come in opposite orders, and end without waiting for their calls.
        both, (first, second) = threading.Barrier(2), (100, 1) if rank else (1, 100)
        threads = {first: threading.Thread(target=send, args=[first, both.wait], name=str(first))}
        threads[second] = threading.Thread(target=send, args=[second, both.wait, threads[first].join], name=str(second))
        run(threads[1], threads[100])
    """
    outcome = mpirun(2, source).quiet()
    for rank in (0, 1):
        assert [line[:30] for line in outcome.said(rank)] == ["1.5", *["MismatchError: Several threads"] * 2]
