"""An update is whole or absent, wherever a signal handler or an exception lands in it."""

import contextlib
import functools
import gc
import itertools
import linecache
import signal
import sys
import threading

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import _kernels, fleet

from .cases import CASES, assert_same, assert_same_state
from .launching import run_alone
from .test_observe import columns, make_scope

NAMES = [
    "ctr",
    "macro",
    "mean",
    "exact",
    "sliced",
    "sliced-declared",
    "windowed-sliced",
    "custom",
    "sliced-custom",
]


def at_each_line(work, call):
    """Run `work`, and `call` before each line at which a signal could arrive."""

    def trace(frame, event, argument):
        # A `with` line comes again where its block ends. Raising there skips `__exit__`, which no real signal can.
        if event == "line" and not is_with(frame.f_code.co_filename, frame.f_lineno):
            call()
        return trace if "numpy" not in frame.f_code.co_filename else None

    gc.disable()  # Or the signal might land in the finalizer of some other test's object.
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
        gc.enable()


@functools.cache
def is_with(file, line):
    return linecache.getline(file, line).lstrip().startswith("with ")


def interrupted(work, handler, at):
    """Run `work`, with a signal arriving before its line number `at`. Gives whether it had that many lines."""
    lines, usual = itertools.count(), signal.signal(signal.SIGUSR1, handler)
    try:
        at_each_line(work, lambda: next(lines) == at and signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, usual)
    return next(lines) > at


def points(work, most=16):
    """Lines of `work` to interrupt: a seeded sample, and the last few, where the state changes."""
    lines = itertools.count()
    at_each_line(work, lines.__next__)
    count = next(lines)
    return sorted(
        {*np.random.default_rng(0).integers(0, count, most).tolist(), *range(max(count - 8, 0), count)}
    )


def assert_not_locked(metric, seconds=20):
    """Only another thread can see a lock that this one has kept, since the lock is reentrant."""
    states = []
    reader = threading.Thread(target=lambda: states.append(metric.state_dict()), daemon=True)
    reader.start()
    reader.join(seconds)
    assert states, "another thread cannot read the metric"


def test_a_held_lock_is_seen():
    class Probing(fm.Mean):
        def update(self, value):
            assert_not_locked(self, 0.05)

    with pytest.raises(AssertionError, match="another thread cannot read"):
        (metric := Probing()).update([1])
    assert_not_locked(metric)


CALLS = {
    "update": lambda scope: scope["ctr"].update([0.5], [1]),
    "observe": lambda scope: scope.observe([0.5], [1], by=[1]),
    "counter": lambda scope: scope["steps"].update(1),
    "compute": lambda scope: fleet.compute(scope, reset=True),
    "state_dict": lambda scope: scope.load_state_dict(scope.state_dict()),
    "merge": lambda scope: scope["ctr"].merge(fm.CTR(num_thresholds=4)),
    "reset": lambda scope: scope.reset(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS.keys())
def test_no_interrupted_call_keeps_the_lock(call):
    scope = fm.Scope({"ctr": fm.CTR(num_thresholds=4), "slices": fm.Sliced(fm.Accuracy())})
    scope.counter("steps"), call(scope)
    for line in points(lambda: call(scope), 40):
        with contextlib.suppress(KeyboardInterrupt):
            interrupted(lambda: call(scope), signal.default_int_handler, line)
        assert_not_locked(scope)


def job(name):
    """Give a metric that holds one batch, a function that adds a second, and the figures before and after."""
    if name == "observe":
        metric = make_scope()
        metric.observe(**columns(0, 8))
        return metric, lambda: metric.observe(**{**columns(1, 8), "country": ["fr"] * 8})
    case = CASES[name]
    metric, rows = case.fed(case.rows(0, 2)), case.rows(1, 12)
    return metric, lambda: metric.update(**rows)


def outcomes(name):
    metric, update = job(name)
    before = metric.compute_local()
    at = points(update)
    return before, metric.compute_local(), at


def is_same(figures, expected):
    return figures == pytest.approx(expected, rel=1e-12, nan_ok=True)


@pytest.fixture(params=[_kernels.available[0], "numpy"])
def both_kernels(request):
    usual = _kernels.name
    _kernels.use(request.param)
    yield
    _kernels.use(usual)


@pytest.mark.parametrize("name", [*NAMES, "observe"])
def test_a_handler_that_reads_and_then_raises(name, both_kernels):
    before, after, at = outcomes(name)
    seen, left = [], []
    for line in at:
        metric, update = job(name)

        def handler(number, frame, metric=metric):
            seen.append(metric.compute_local())
            raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt):
            interrupted(update, handler, line)
        assert_not_locked(metric)
        left.append(metric.compute_local())
    assert all(is_same(each, before) or is_same(each, after) for each in seen + left)
    assert any(is_same(each, before) for each in left)


@pytest.mark.parametrize("name", ["ctr", "sliced-exact", "sliced-declared", "windowed-sliced"])
def test_a_handler_that_takes_the_rows_out(name):
    _, after, at = outcomes(name)
    for line in at:
        (metric, update), taken = job(name), []
        interrupted(update, lambda *_: taken.append(fleet.compute(metric, reset=True)), line)  # noqa: B023
        assert_not_locked(metric)
        taken.append(metric.compute_local())
        counts = [figure for figure in after if figure.endswith("count")]
        assert {n: sum(each.get(n, 0) for each in taken) for n in counts} == {n: after[n] for n in counts}


def test_a_handler_that_updates_while_the_state_is_copied():
    metric = fm.Sliced(fm.Mean())
    metric.update([1.0], by=[0])
    found, keys = [], itertools.count()

    def handler(*_):
        metric.update([1.0], by=[next(keys)])

    for line in points(metric.compute_local):
        interrupted(lambda: found.append(metric.compute_local()), handler, line)
    for each in found:
        assert (each["mean"], each["count"]) == (1, sum(v for n, v in each.items() if n.endswith("/count")))


def test_a_real_timer_that_dumps_and_raises(tmp_path):
    source = """
        import signal
        class Own(fm.Metric):
            def __init__(self):
                self.first, self.second = self.counter("first"), self.counter("second")
            def update(self, label):
                self.first += len(label)
                self.second += len(label)
            def calculate(self):
                return {"first": self.first, "second": self.second}

        scope = fm.Scope({"a": fm.Sliced(fm.AUC(num_thresholds=9), by="k"), "b": fm.PrecisionRecall(), "c": Own()})
        p, y, counts = np.full(40, 0.9), np.ones(40), set()
        def check(figures):
            in_slices = sum(v for n, v in figures.items() if n.count("/") == 2 and n.endswith("/count"))
            rows = {in_slices, *(figures[name] for name in ("a/count", "b/count", "c/first", "c/second"))}
            assert len(rows) == 1 and not figures["b/precision"] > 1, figures
            counts.update(rows)
        def handler(number, frame):
            fleet.dump(scope, "d", overwrite=True)
            raise TimeoutError
        signal.signal(signal.SIGALRM, handler)
        for trial in range(60):
            start = time.perf_counter()
            scope.observe(p, y, k=np.arange(40) % 7 + trial)
            try:  # By the machine's own pace, the signals spread over the next few updates.
                signal.setitimer(signal.ITIMER_REAL, (time.perf_counter() - start) * (trial + 1) / 30)
                while True:
                    scope.observe(p, y, k=np.arange(40) % 7 + trial)
            except TimeoutError:
                check(fm.aggregate("d")), check(scope.compute_local())
        say(len(counts))
    """
    assert run_alone(tmp_path, source, seconds=120).quiet().said(0) == ["60"]


def test_a_handler_cannot_reset_a_metric_inside_its_own_update():
    metric = CASES["custom"].make()

    class Signalling(list):
        def __array__(self, *args, **kwargs):
            signal.raise_signal(signal.SIGUSR1)

    usual = signal.signal(signal.SIGUSR1, lambda *_: metric.reset())
    try:
        with pytest.raises(fm.InputError, match="flag"):
            metric.update(Signalling())
    finally:
        signal.signal(signal.SIGUSR1, usual)


def test_running_out_of_memory(tmp_path):
    source = """
        import resource
        scope = fm.Scope({"a": fm.Mean(), "b": fm.Sliced(fm.CTR(), by="k"), "c": fm.ExactAUC()})
        p, outcomes, unlimited = np.full(200_000, 0.5), set(), resource.getrlimit(resource.RLIMIT_AS)
        rows = {"pred": p, "label": p > 0, "value": p, "k": np.arange(len(p)) % 5000}
        scope.observe(**{name: column[:9] for name, column in rows.items()}), scope.compute_local(), scope.reset()
        for megabytes in range(0, 60, 6):
            used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGESIZE")
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, unlimited[1]))
            try:
                scope.observe(**rows)
            except MemoryError:
                pass
            resource.setrlimit(resource.RLIMIT_AS, unlimited)
            figures = scope.compute_local(only=["?/count", "b/4999/count"])
            outcomes.add(tuple(figures.values()))
            scope.reset()
        say(sorted(outcomes))
    """
    assert run_alone(tmp_path, source).quiet().said(0) == ["[(0, 0, 0), (200000, 200000, 40, 200000)]"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["accuracy", "auc", "precision", "mean", "exact", "sliced", "windowed", "declared"]
)
def test_weights_whose_sum_passes_float64_are_refused(name, tmp_path):
    case = CASES[name]
    rows = case.rows(0, 5, weighted=False)
    if name == "mean":  # The weights must pass the range before the values do.
        rows["value"] /= 10
    metric = case.make()
    metric.update(**rows, weight=2e307 if name != "declared" else 1e307)
    before = metric.state_dict()
    with pytest.raises(fm.InputError, match="range of float64"):
        metric.update(**rows, weight=2e307 if name != "declared" else 1e307)
    assert_same_state(metric.state_dict(), before)
    with pytest.raises(fm.InputError, match="range of float64"):
        (metric + metric).compute_local()


def test_a_huge_weight_alone_is_fine():
    assert_same(fm.Accuracy()([0.9, 0.9], [1, 0], 2e307), {"acc": 0.5, "count": 2})
