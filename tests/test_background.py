"""Background gives what the wrapped metric gives, whenever its thread gets round to a batch."""

import contextlib
import copy
import itertools
import pickle
import sys
import threading
import time

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._core import intake

from .cases import CASES, Spread, assert_same, assert_same_state, every_case
from .launching import run, write_job
from .memory import bytes_of_arrays
from .test_all_or_nothing import assert_not_locked, interrupted, points

PRED, LABEL = np.array([0.25, 0.5, 0.75]), np.array([0, 1, 1])


THREAD = "fleetmetrics-background"


@pytest.fixture
def idle(monkeypatch):
    """The thread never gets round to any batch."""
    intake._wind_up()  # An earlier test's thread may still be looking for work, and would take this test's.
    monkeypatch.setattr(intake, "_wake_worker", lambda: True)


def noting(seen):
    """A metric that lists each batch's first value, with the thread that added it."""

    class Noting(Spread):
        def update(self, value):
            seen.append((value[0], threading.current_thread().name))

    return Noting()


def wait_for_thread():
    """It takes the batches of all metrics in order, so the earlier ones are done once it takes a new one."""
    last, deadline = fm.Background(noting(seen := [])), time.monotonic() + 30
    last.update([0])
    while not seen:
        assert time.monotonic() < deadline, "the thread takes no batch"
        time.sleep(0.001)
    last.state_dict()


def test_while_the_thread_is_idle_the_reader_adds_the_batches(idle):
    behind = fm.Background(noting(seen := []))
    behind.update([1]), behind.update([2])
    time.sleep(0.05)
    assert not seen
    behind.state_dict()
    assert seen == [(step, threading.current_thread().name) for step in (1, 2)]


@every_case
def test_figures_are_those_of_the_metric_though_the_job_overwrites_its_arrays(case, idle):
    direct, behind = case.make(), fm.Background(case.make())
    for seed in range(5):
        rows = case.rows(seed, 40)
        direct.update(**rows)
        behind.update(**rows)
        for column in rows.values():
            column[...] = column[::-1] if column.dtype.kind == "U" else 0
    assert_same(behind.compute_local(), direct.compute_local())


def test_the_thread_adds_batches_in_order_with_no_read():
    behind = fm.Background(noting(seen := []), max_pending=3)
    for step in range(30):
        behind.update([step])
        assert step + 1 - len(seen) <= 3
    wait_for_thread()
    assert seen == [(step, THREAD) for step in range(30)]


def test_threads_that_update_and_reset_lose_no_row():
    behind, counted = fm.Background(fm.Scope({"m": fm.Mean(), "own": Spread()}), max_pending=4), 0
    threads = [
        threading.Thread(target=lambda: [behind.observe(value=PRED) for _ in range(60)]) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        figures = fleet.compute(behind, reset=True)
        assert figures["m/count"] == figures["own/rows"]
        counted += figures["m/count"]
        time.sleep(0.001)  # A loop that never sleeps may starve the others.
    assert counted + behind.compute_local()["m/count"] == 540


def dumped(x, folder):
    fleet.dump(x, folder)
    return fm.aggregate(folder)["count"]


def checkpointed(x, folder):
    fleet.checkpoint(x, folder, step=1)
    fleet.resume(fresh := fm.Background(fm.CTR()), folder)
    return fresh.compute_local()["count"]


def recorded(x, folder):
    fleet.record(x, folder, step=1).result()
    return fm.history(folder)[0]["count"]


READS = {
    "compute_local": lambda x, _: x.compute_local()["count"],
    "str": lambda x, _: 6 if "count=6" in str(x) else str(x),
    "state_dict": lambda x, _: x.state_dict()["count"].item(),
    "compute": lambda x, _: fleet.compute(x)["count"],
    "compute and reset": lambda x, _: fleet.compute(x, reset=True)["count"],
    "compute_async": lambda x, _: fleet.compute_async(x, reset=True).result()["count"],
    "record": recorded,
    "merged": lambda x, _: fleet.merged(x).compute_local()["count"],
    "compare": lambda x, _: fleet.compare(x, x)["count/baseline"],
    "dump": dumped,
    "checkpoint": checkpointed,
    "counter": lambda x, _: int(x.counter("count")),
    "array": lambda x, _: fleet.sum(x.stat_pos).sum() + x.stat_neg[:].sum(),
    "curve": lambda x, _: x.calibration(1)[2].sum(),
    "pickle": lambda x, _: pickle.loads(pickle.dumps(x)).compute_local()["count"],
    "copy": lambda x, _: copy.copy(x).compute_local()["count"],
    "deepcopy": lambda x, _: copy.deepcopy(x).compute_local()["count"],
    "merge": lambda x, _: fm.CTR().merge(x).compute_local()["count"],
    "sum": lambda x, _: (x + fm.CTR()).compute_local()["count"],
    "scope": lambda x, _: fleet.compute(fm.Scope({"in": fm.Scope({"x": x})}))["in/x/count"],
    "scope in flight": lambda x, _: fleet.compute_async(fm.Scope({"x": x})).result()["x/count"],
    "copy of a scope": lambda x, _: copy.copy(fm.Scope({"x": x})).compute_local()["x/count"],
    "name": lambda x, _: fleet.sum("x/count", fm.Scope({"x": x})),
}


@pytest.mark.parametrize("through", ["the background", "the metric itself"])
@pytest.mark.parametrize("read", READS.values(), ids=READS.keys())
def test_every_read_takes_in_what_is_pending(read, through, idle, tmp_path):
    behind = fm.Background(metric := fm.CTR())
    behind.update(PRED, LABEL)
    behind.observe(PRED, LABEL)
    assert read(behind if through == "the background" else metric, tmp_path / "out") == 6


def test_a_dump_of_pending_rows_is_known_to_share_them_with_the_next(idle, tmp_path):
    behind = fm.Background(fm.CTR())
    behind.update(PRED, LABEL)
    fleet.dump(behind, tmp_path / "a"), fleet.dump(behind, tmp_path / "b")
    with pytest.raises(fm.StatFileError, match="twice"):
        fm.aggregate([tmp_path / "a", tmp_path / "b"])


def test_what_replaces_the_state_comes_after_the_pending_batches(idle):
    behind = fm.Background(scope := fm.Scope({"a": fm.Mean(), "b": fm.Mean()}))
    empty = behind.state_dict()
    for replace in (behind.reset, scope["a"].reset, lambda: behind.load_state_dict(empty)):
        behind.observe(value=PRED)
        replace()
        assert behind.compute_local()["a/count"] == 0
    behind.observe(value=PRED)
    old, scope["a"] = scope["a"], fm.Mean()
    assert (old.compute_local()["count"], behind.compute_local()["a/count"]) == (3, 0)
    behind.observe(value=PRED)
    del behind["b"]
    assert behind.compute_local()["a/count"] == 3


def test_a_direct_update_keeps_its_place_in_a_window(idle):
    behind = fm.Background(window := fm.Windowed(fm.Mean(), 1))
    for update in (window.update, lambda value: fm.Scope({"w": behind}).observe(value=value), behind):
        behind.update([1.0])
        update([2.0])
        assert behind.compute_local()["mean"] == 2


def test_entries_are_in_the_background_and_other_state_waits_for_nothing(idle):
    behind = fm.Background(fm.Scope({"loss": fm.Mean(), "own": noting(seen := [])}))
    other = fm.Windowed(fm.Mean(), 2)
    behind["loss"].update(2.0), behind["own"].update([2.0])
    behind.counter("steps").update(1)
    behind["steps"] += 1
    other.update(1.0), other.compute_local(), float(behind["steps"])
    assert not seen and list(behind) == ["loss", "own", "steps"] and "loss" in behind
    assert behind.compute_local(only=["*/mean", "steps"]) == {"loss/mean": 2, "steps": 2}


def test_plain_attributes_change_between_the_batches(idle):
    behind = fm.Background(Spread(1))
    behind.update([3.0])
    behind.power = 2
    behind.update([3.0])
    assert float(behind.sum) == 12


def test_containers_are_copied_too(idle):
    def make():
        return fm.Scope({"a": fm.Sliced(fm.Mean(), by="tags"), "b": fm.Mean()})

    direct, behind = make(), fm.Background(make())
    tags, masked = [["x", "y"], [], ["x"]], np.ma.masked_array([1.0, 2, 4], [0, 1, 0])
    value = {"a": [1.0, 2.0, 3.0], "b": masked}
    direct.observe(value=value, tags=tags), behind.observe(value=value, tags=tags)
    tags[0].clear(), value["a"].reverse(), value.clear()
    masked[1] = 9
    assert_same(behind.compute_local(), direct.compute_local())


def test_an_arrow_column_over_the_jobs_array_is_copied(idle):
    pyarrow, behind, values = pytest.importorskip("pyarrow"), fm.Background(fm.Mean()), np.ones(4)
    behind.update(pyarrow.array(values)[1:])
    values[:] = 5
    assert behind.compute_local()["mean"] == 1


@pytest.mark.parametrize("class_axis", [-1, 1])
def test_pending_class_scores_are_a_few_numbers_a_row(class_axis, idle, kernel):
    def make():
        axes = {"class_axis": class_axis, "ignore_index": -100, "nan_policy": "omit"}
        return fm.Scope({"p": fm.Sliced(fm.Perplexity(**axes)), "top": fm.Accuracy(k=3, **axes)})

    rng, direct, behind = np.random.default_rng(0), make(), fm.Background(make())
    scores, label = rng.normal(size=(4, 8, 500)), rng.integers(0, 500, (4, 8))
    label[0, :3], scores[1, 1, 7], scores[0, 0] = -100, np.nan, np.nan
    pred = np.moveaxis(scores, -1, class_axis)
    direct.observe(pred, label, by=list("abab"))
    assert 0 < bytes_of_arrays(lambda: behind.observe(pred, label, by=list("abab"))) < scores.nbytes / 40
    assert_same(behind.compute_local(), direct.compute_local())


def test_a_bad_batch_raises_at_the_next_update_which_keeps_its_own():
    behind = fm.Background(fm.AUC(), max_pending=1)  # So each update waits for the one before.
    behind.update(PRED, LABEL), behind.update(PRED, [0, 1, 7])
    with pytest.raises(fm.InputError, match=r"batch 1, counting from 0: label holds 7 at row 2.*2, is kept"):
        behind.update(PRED, LABEL)
    assert behind.compute_local()["count"] == 6


def test_a_read_names_every_bad_batch_once_and_resets_nothing(idle):
    behind = fm.Background(fm.Scope({"a": fm.Accuracy(), "b": fm.Perplexity()}))
    scores = np.eye(3)
    for label in ([0, 1], [0, 1, 2], [0, 1, 3], (each for each in "abc")):
        with contextlib.suppress(fm.InputError):
            behind.observe(scores, label)
    with pytest.raises(fm.InputError, match=r"batch 0, .*a: pred has 3 rows and label has 2.*refused: 2, 3"):
        fleet.compute(behind, reset=True)
    assert behind.compute_local(only="*/count") == {"a/count": 3, "b/count": 3}


def test_an_error_in_a_users_update_is_its_cause_and_is_undone(idle):
    behind = fm.Background(Spread())
    behind.update(["a"])
    with pytest.raises(fm.InputError, match=r"batch 0.*TypeError") as caught:
        str(behind)
    assert isinstance(caught.value.__cause__, TypeError) and int(behind.rows) == 0


def test_a_wrong_call_raises_at_once():
    with pytest.raises(TypeError, match="label"):
        fm.Background(fm.AUC()).update(PRED)
    with pytest.raises(fm.InputError, match="No metric takes the column lable"):
        fm.Background(fm.Scope({"a": fm.AUC()})).observe(PRED, lable=LABEL)
    with pytest.raises(fm.InputError, match="wraps a metric or a scope"):
        fm.Background(fm.AUC)
    with pytest.raises(fm.InputError, match="max_pending is 0"):
        fm.Background(fm.AUC(), max_pending=0)
    with pytest.raises(fm.InputError, match=r"write Background\(Sliced"):
        fm.Sliced(fm.Background(fm.AUC()))


def test_inside_a_users_update_it_is_undone_with_the_rest(idle):
    class Outer(fm.Metric):
        def __init__(self):
            self.inner = fm.Background(fm.Mean())

        def update(self, value):
            self.inner.update(value)
            raise KeyError

        def calculate(self):
            return self.inner.compute_local()

    outer = Outer()
    outer.inner.update([1.0])
    with pytest.raises(KeyError):
        outer.update([5.0])
    assert fleet.compute(outer)["mean"] == 1


@pytest.mark.parametrize("name", ["ctr", "windowed-sliced", "custom"])
@pytest.mark.parametrize("during", ["update", "read"])
@pytest.mark.parametrize("raises", [False, True])
def test_a_signal_handler_sees_whole_batches_and_none_counts_twice(name, during, raises, idle):
    case = CASES[name]
    batches = [case.rows(seed, 20) for seed in range(2)]
    before, after = case.fed(batches[0]), case.fed(batches[0])
    after.update(**batches[1])

    def job():
        behind = fm.Background(case.make())
        behind.update(**batches[0])
        if during == "update":
            return behind, lambda: behind.update(**batches[1])
        behind.update(**batches[1])
        return behind, behind.state_dict

    def require_whole(state):
        try:
            assert_same_state(state, after.state_dict())
        except AssertionError:
            assert during == "update"
            assert_same_state(state, before.state_dict())

    behind, work = job()
    lines = points(work, 12)
    behind.reset()
    for at in lines:
        behind, work = job()

        def handler(number, frame, behind=behind):
            if raises:
                raise KeyboardInterrupt
            try:
                require_whole(behind.state_dict())
            except fm.InputError as error:
                assert (name, during) == ("custom", "read") and "own update()" in str(error)

        with contextlib.suppress(KeyboardInterrupt):
            interrupted(work, handler, at)
        assert_not_locked(behind)
        require_whole(behind.state_dict())


def test_a_handler_that_reads_at_any_line_of_a_read_counts_the_batch_once(idle):
    behind = fm.Background(fm.AUC(num_thresholds=4))
    count, seen = behind.counter("count"), []
    for at in itertools.count():
        behind.update(PRED, LABEL)
        if not interrupted(lambda: int(count), lambda *_: seen.append(int(count)), at):
            break
    assert seen == [3 * (each + 1) for each in range(at)] and int(count) == 3 * (at + 1)


SLOW = """
import atexit, os, time, fleetmetrics as fm
class Slow(fm.Mean):
    def update(self, value):
        time.sleep(0.02)
        super().update(value)
        os.write(1, b".")
behind = fm.Background(Slow())
def count(): print(behind.compute_local()["count"], flush=True)
"""


def test_no_batch_is_lost_at_a_fork_or_at_exit_and_a_bad_last_one_is_printed(tmp_path):
    code = """
for _ in range(3): behind.update([1])
if not os.fork():
    behind.update([1]), count(), os._exit(0)
os.wait()
behind.update([1]), behind.update([1]), behind.update([float("nan")])
"""
    late = "import atexit\natexit.register(lambda: (behind.update([1]), count()))\n"
    outcome = run([sys.executable, "-W", "ignore", "-c", late + SLOW + code], tmp_path).ok()
    assert outcome.out == "....4\n...6\n"
    assert outcome.err.startswith(
        "fleetmetrics: Background refused batch 5, counting from 0: value holds nan"
    )
    assert outcome.err.count("\n") == 1


def test_on_two_ranks_a_bad_batch_is_told_to_both_and_no_good_one_is_lost(mpirun, tmp_path):
    source = """
    behind = fm.Background(fm.Mean(), max_pending=4)
    for step in range(20):
        behind.update(np.full(5, np.nan if (rank, step) == (1, 19) else rank))
    attempt(lambda: fleet.compute(behind, reset=True))
    say(fleet.compute_async(behind).result()["count"])
    """
    outcome = mpirun.python(2, write_job(tmp_path, source)).quiet()
    for rank in range(2):
        assert "refused batch 19" in outcome.said(rank)[0] and outcome.said(rank)[1] == "195"
