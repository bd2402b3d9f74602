"""Files that hold the same rows never add up, and others always do. tests/jobs/test_replicas.py has real ranks."""

import pickle

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import _kernels, fleet

from .cases import CASES, Case, every_case


def class_ids(rng, n):
    label = rng.integers(0, 10, n)
    return {"pred": np.where(rng.random(n) < 0.9, label, rng.integers(0, 10, n)), "label": label}


def pairs(rng, n):
    pred = rng.random(n)
    return {"pred": np.c_[1 - pred, pred], "label": rng.integers(0, 2, n)}


def sequences(rng, n):
    return {"pred": rng.normal(size=(n, 3, 40)).astype(np.float32), "label": rng.integers(0, 40, (n, 3))}


ALL = {
    **CASES,
    "ids": Case(fm.Accuracy, class_ids),
    "pairs": Case(fm.AUC, pairs),
    "sequences": Case(fm.Accuracy, sequences),
    "padded-sequences": Case(lambda: fm.Accuracy(ignore_index=0), sequences),
}
every_metric = pytest.mark.parametrize("case", ALL.values(), ids=ALL.keys())


def dumped(directory, *metrics):
    for rank, metric in enumerate(metrics):
        fleet.dump(metric, directory, rank=rank, world_size=len(metrics))
    return directory


def fed_marks(metric):
    """The marks that saving gives are random, and even."""
    found = [array for name, array in metric.state_dict().items() if name.endswith(":marks")]
    return {mark for array in found for mark in array.tolist() if mark & 1}


@every_metric
def test_files_of_the_same_rows_are_refused_with_the_cures(case, tmp_path):
    first, again, other = (case.fed(case.rows(seed, 400)) for seed in (1, 1, 2))
    with pytest.raises(
        fm.MismatchError, match=r"00000.npz and .*00002.npz share rows.*replicas=group.*replicas=False"
    ):
        fm.load(dumped(tmp_path / "repeated", first, other, again))
    fm.load(dumped(tmp_path / "honest", first, other))


@every_case
def test_files_of_one_saved_state_are_refused_however_few_its_rows(case, tmp_path):
    saved, loaded = case.fed(case.rows(1, 2, weighted=False)), case.make()
    loaded.load_state_dict(saved.state_dict())
    for index, twin in enumerate([loaded, pickle.loads(pickle.dumps(saved))]):
        twin.update(**case.rows(2, 2, weighted=False))
        with pytest.raises(fm.MismatchError, match="load it on one rank"):
            fm.load(dumped(tmp_path / str(index), saved, twin))
    loaded.reset()
    loaded.update(**case.rows(2, 2, weighted=False))
    fm.load(dumped(tmp_path / "reset", saved, loaded))


@every_metric
def test_a_mark_is_that_of_the_rows_and_not_of_their_form(case):
    rows = case.rows(1, 400)
    counted = {name: column[rows["weight"] > 0] for name, column in rows.items()}
    sliced = (
        fm.Sliced(case.make(), by="shard") if type(case.make()) in (fm.Accuracy, fm.AUC, fm.Mean) else None
    )
    if sliced is not None:  # Slices take the metric's terms, and not its kernel.
        sliced.update(**rows, shard=np.arange(400) % 2)
    expected = fed_marks(case.fed(rows))
    assert expected
    for other in (
        case.fed(counted),
        case.fed({name: column.tolist() for name, column in rows.items()}),
        sliced,
    ):
        assert other is None or fed_marks(other) == expected


def assert_only_repeats_share_a_mark(make, draw):
    """`draw` gives a batch from a generator that all ranks share, and one of the rank's own."""
    first, again, other = metrics = make(), make(), make()
    for metric, seed in zip(metrics, (1, 1, 2), strict=True):
        metric.update(**draw(np.random.default_rng(0), np.random.default_rng(seed)))
    assert fed_marks(first) & fed_marks(again)
    assert not fed_marks(first) & fed_marks(other)


class Holder(fm.Metric):
    def __init__(self):
        self.batches = self.counter("batches")

    def update(self, pred, label=None, setting=None):
        self.batches += 1

    def calculate(self):
        return {"batches": self.batches}


def prompted(shared, own):
    """A causal model gives the tokens of one prompt the same logits in every sequence."""
    pred, label = own.normal(size=(24, 128, 20)), own.integers(0, 20, (24, 128))
    pred[:, :80], label[:, :80] = shared.normal(size=(80, 20)), shared.integers(0, 20, 80)
    return pred, label


@pytest.mark.parametrize(
    ("make", "columns"),
    [
        (fm.Perplexity, lambda pred, label: {"pred": pred, "label": label}),
        (fm.Perplexity, lambda pred, label: {"pred": pred.reshape(-1, 20), "label": label.ravel()}),
        (fm.Accuracy, lambda pred, label: {"pred": pred, "label": label}),
        (fm.Accuracy, lambda pred, label: {"pred": pred.argmax(axis=2), "label": label}),
        (lambda: fm.ErrorBars(fm.Accuracy()), lambda pred, label: {"pred": pred, "label": label}),
        (fm.Mean, lambda pred, label: {"value": pred[..., 0]}),
        (fm.Mean, lambda pred, label: {"value": pred[..., 0].ravel()}),
        (fm.Accuracy, lambda pred, label: {"pred": pred.reshape(-1, 20), "label": label.ravel()}),
        (fm.Accuracy, lambda pred, label: {"pred": pred.argmax(axis=2).ravel(), "label": label.ravel()}),
        (Holder, lambda pred, label: {"pred": pred, "label": label}),
    ],
)
def test_sequences_that_start_with_one_prompt_are_no_repeats(make, columns):
    assert_only_repeats_share_a_mark(make, lambda shared, own: columns(*prompted(shared, own)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda shared, own: {**class_ids(own, 400), "setting": shared.random(50)},
        lambda shared, own: {"pred": own.random((64, 8)), "setting": shared.random((100, 8))},
        lambda shared, own: {"pred": class_ids(own, 400)},
        lambda shared, own: {name: list(map(str, each)) for name, each in class_ids(own, 400).items()},
    ],
    ids=["weights of classes", "a gallery", "a dict", "texts"],
)
def test_an_own_update_is_marked_by_its_rows_whatever_its_arguments(draw):
    assert_only_repeats_share_a_mark(Holder, draw)


@pytest.mark.parametrize("wrap", [fm.ErrorBars, lambda scope: fm.Windowed(scope, 3)])
def test_any_metric_of_a_wrapped_scope_can_mark_it(wrap):
    assert_only_repeats_share_a_mark(
        lambda: wrap(fm.Scope({"a": fm.Mean(), "b": fm.AUC(), "c": fm.Quantiles()})),
        lambda shared, own: {"value": np.ones(99), "pred": own.random(99), "label": own.random(99) < 0.5},
    )


@pytest.mark.parametrize(
    ("wrap", "view"),
    [
        (fm.ErrorBars, fm.ErrorBars.overall),
        (fm.Sliced, fm.Sliced.overall),
        (lambda metric: fm.Segments(metric, by="shop"), fm.Segments.overall),
        (lambda metric: fm.Windowed(metric, 2), fm.Windowed.recent),
    ],
)
def test_a_wrappers_copy_of_all_its_rows_keeps_their_mark(wrap, view):
    wrapper, rows = wrap(fm.Accuracy()), class_ids(np.random.default_rng(0), 400)
    wrapper.update(**rows, **({"by": rows["label"]} if isinstance(wrapper, (fm.Sliced, fm.Segments)) else {}))
    assert fed_marks(view(wrapper)) == fed_marks(wrapper) != set()


def test_an_own_update_may_take_objects_that_give_no_mark():
    metric = Holder()
    metric.update([{"boxes": [1, 2]}, {"boxes": []}], {"label": [object()]})
    assert metric.compute_local() == {"batches": 1}


STORED = {
    "auc": 6849075770370202865,
    "ctr-logits": -6756675227428192069,
    "ids": 6549402568270244873,
    "top-2": -8580018972367738405,
    "sequences": 3259967118880274645,
    "mean": -5286890324681582185,
    "r2": 3846996863368857181,
    "custom": -5286890324681582185,
}


@pytest.mark.parametrize("name", STORED)
def test_every_kernel_gives_the_mark_that_files_hold(name, kernel):
    """These are the numpy twin's. If one changed, files of two releases would no longer be seen to share rows."""
    assert fed_marks(ALL[name].fed(ALL[name].rows(1, 400))) == {STORED[name]}


def marks_of_odd_values(seed):
    rng, metric = np.random.default_rng(seed), fm.ExactAUC(nan_policy="omit")
    choices = np.r_[rng.normal(size=seed % 5), 0, -0.0, 0.5, 1e30, np.inf, np.nan]
    for rows in rng.integers(0, 40, 6):
        pred = rng.choice(choices, 2 * rows).astype(["f4", "f8"][seed % 2])[::2]
        metric.update(pred, rng.random(rows) < 0.1, rng.integers(0, 3, rows))
    return fed_marks(metric)


def test_the_kernel_equals_its_twin_on_odd_values(kernel):
    found = list(map(marks_of_odd_values, range(30)))
    _kernels.use("numpy")
    assert found == list(map(marks_of_odd_values, range(30)))
    assert sum(map(bool, found)) > 10


@pytest.mark.parametrize("make", [fm.AUC, fm.ExactAUC, lambda: fm.ErrorBars(fm.AUC(), folds=2)])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_window_shares_rows_only_until_they_have_left(make, is_loaded, tmp_path):
    case, windows = CASES["auc"], [fm.Windowed(make(), 3), fm.Windowed(make(), 3)]
    for window in windows:
        window.update(**case.rows(0))
    if is_loaded:
        windows[0].update(**case.rows(1))
        windows[1].load_state_dict(windows[0].state_dict())
    for step in range(7):
        directory = dumped(tmp_path / str(step), *windows)
        if step < 3:
            with pytest.raises(fm.MismatchError, match="share rows"):
                fm.aggregate(directory)
        else:
            assert fm.aggregate(directory)["count"] == 2 * 3 * 300
        for rank, window in enumerate(windows):
            window.update(**case.rows((step, rank, 1), weighted=False))


def test_expect_count():
    scope = fm.Scope({"loss": fm.Mean(), "by": fm.Sliced(fm.AUC())})
    scope.observe([0.1, 0.9, 0.5], [0, 1, 1], value=[1, 2, 3], by=["a", "a", "b"])
    scope.counter("steps").update(1)
    assert fleet.compute(scope, expect_count=3, only="loss/mean") == {"loss/mean": 2}
    scope["loss"].update(2)
    with pytest.raises(fm.MismatchError, match=r"^expect_count is 3, and loss has 4\. Look for rows"):
        fleet.compute(scope, expect_count=3, only="by/auc", reset=True)
    with pytest.raises(fm.MismatchError, match="and by has 3"):
        fleet.compute(scope, expect_count={"by": 4, "loss": 4})
    with pytest.raises(fm.InputError, match="names 'steps', and the metrics with a count are 'loss', 'by'"):
        fleet.compute(scope, expect_count={"steps": 1})
    for bad in (-1, 2.5, "3", {}, {1: 3}, {"by": None}):
        with pytest.raises(fm.InputError, match=r"^expect_count"):
            fleet.compute(scope, expect_count=bad)
    assert fleet.compute(scope, expect_count={"by": np.int64(3)}, reset=True)["loss/count"] == 4
    with pytest.raises(fm.MismatchError, match="no metric has a count"):
        fleet.compute(fm.Scope(), expect_count=0)
