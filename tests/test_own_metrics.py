"""Metrics that users write."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import Spread, assert_same, binary
from .own_metrics import Everything


class Lift(fm.Metric):
    def __init__(self):
        super().__init__()
        self.model, self.baseline = fm.ExactAUC(), fm.AUC()
        self.calls = [self.counter("calls", dtype="int64")]

    def update(self, pred, baseline, label):
        self.calls[0] += 1
        self.model.update(pred, label)
        self.baseline.update(baseline, label)

    def calculate(self):
        return {
            "lift": self.model.calculate()["auc"] - self.baseline.calculate()["auc"],
            "calls": self.calls[0],
        }


def test_a_metric_may_be_made_of_metrics(tmp_path):
    lift = Lift()
    lift.update([1, 2], [0.5, 0.5], [0, 1])
    with pytest.raises(fm.InputError):
        lift.update([2, 1], [0.5, 7], [0, 1])
    assert (lift + lift).compute_local() == {"lift": 0.5, "calls": 2}
    fleet.dump(lift, tmp_path)
    assert fm.aggregate(tmp_path).items() >= {"calls": 1, "model/auc": 1, "baseline/auc": 0.5}.items()


def test_a_built_in_metric_may_be_extended():
    class Gini(fm.AUC):
        def calculate(self):
            return {"gini": 2 * super().calculate()["auc"] - 1}

    assert Gini(num_thresholds=9)([0.1, 0.6, 0.5, 0.9], [0, 0, 1, 1]) == {"gini": 0.5}
    with pytest.raises(fm.InputError, match="attribute"):
        type("Mine", (fm.ExactAUC,), {})


def test_state_cannot_be_replaced():
    metric = Spread()
    with pytest.raises(fm.InputError, match=r"Spread.sum is state"):
        metric.sum = metric.sum + 1


def test_state_that_no_rank_would_see_is_refused():
    metric = Spread()
    metric.hidden = [fm.Mean()]
    with pytest.raises(fm.InputError, match="inside another object"):
        fleet.compute(metric)


def test_the_constructors_arguments_must_agree():
    assert (Spread(1) + Spread(power=1.0) + Spread()).compute_local()["rows"] == 0
    with pytest.raises(fm.MismatchError, match="power: 1 in this one, 2 in the other"):
        Spread().merge(Spread(2))


def test_only_a_users_own_metric_may_set_its_nan_policy():
    class Own(Spread):
        def __init__(self, policy):
            super().__init__()
            self.nan_policy = policy

    assert Own("omit").nan_policy == "omit"
    with pytest.raises(fm.InputError, match="'raise' or 'omit'"):
        Own("skip")
    with pytest.raises(fm.InputError, match="Build a new one"):
        fm.AUC().nan_policy = "omit"


def test_a_figure_must_be_one_number():
    class Wide(fm.Metric):
        def calculate(self):
            return {"table": [1, 2]}

    with pytest.raises(fm.InputError, match="'table' has shape"):
        Wide().compute_local()


def test_a_declared_metric_against_numpy():
    rng = np.random.default_rng(0)
    (p, y), w, group = binary(rng, 300).values(), rng.choice([0, 0.5, 2], 300), rng.integers(0, 9, 300)
    given = np.where(np.arange(300) % 50, p, np.nan)
    figures = Everything(nan_policy="omit")(given, y, w, group=group)
    kept = (w > 0) & ~np.isnan(given)
    omitted, (p, y, w, group) = int(((w > 0) & ~kept).sum()), (each[kept] for each in (p, y, w, group))
    expected = {
        "power/0": np.average(p, weights=w),
        "power/1": np.average(p**2, weights=w),
        "positives": y.sum(),
        "top": p.max(),
        "0/bottom": p.min(),
        "1/bottom": -p.max(),
        "high_clicks": w[(y == 1) & (p >= 0.5)].sum(),
        "distinct": len(set(p)),
        "doubled": 2 * w.sum(),
        "covariance": np.cov(p, y, aweights=w, bias=True)[0, 1],
        "mean_best": np.mean([p[group == each].max() for each in range(9)]),
        "auc": roc_auc_score(y, p, sample_weight=w),
        "count": len(p),
        "omitted": omitted,
    }
    assert figures == pytest.approx(expected, rel=1e-12)


def declared(field, term, figure=lambda total: total, **options):
    class Made(fm.RowMetric):
        def terms(self, rows):
            return term(rows["value"]) if options else {"field": term(rows["value"])}

        def figures(self, totals):
            return {"figure": figure(totals["field"])}

    return Made(columns={"value": fm.Real()}, fields={"field": field})


def test_moments_are_accurate_far_from_zero():
    values = 1e8 + np.random.default_rng(0).normal(size=3000)
    metric = fm.Sliced(declared(fm.Moments(), lambda value: value, lambda total: total.variance))
    for part in np.split(values, 30):
        metric.update(part, by=np.arange(100) % 2)
    figures = (metric + metric).compute_local()
    assert [figures["figure"], figures["1/figure"]] == pytest.approx(
        [values.var(), values[1::2].var()], rel=1e-7
    )


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (declared(fm.Sum(), lambda v: v[:1]), r"'field' of Made.*shape \(1,\).*\(2,\)"),
        (declared(fm.Sum(3), lambda v: v), r"must have shape \(2, 3\)"),
        (declared(fm.Sum(), lambda v: {"other": v}, as_is=True), "gave other. It must give a dict of field"),
        (declared(fm.Sum(dtype=int, weighted=False), lambda v: v), "floats"),
        (declared(fm.Counts(2), lambda v: v.astype(int)), "from 0 to 1"),
        (declared(fm.Counts(9), lambda v: -v.astype(int)), "from 0 to 8"),
        (declared(fm.Counts(9), lambda v: v), "Give integers"),
        (declared(fm.Sum(), lambda v: v, lambda total: np.zeros(5)), "leading axis of slots"),
    ],
)
def test_a_mistake_in_a_declared_metric_is_named(metric, message):
    with pytest.raises(fm.InputError, match=message):
        metric([1, 2])


def test_a_figure_that_forgets_the_slots_is_refused():
    metric = fm.Sliced(declared(fm.Sum(2), lambda v: np.c_[v, v], lambda total: total.sum()))
    with pytest.raises(fm.InputError, match="leading axis of slots"):
        metric([1, 2], by=[7, 8])


class Binned(fm.Metric):
    def __init__(self, edges):
        self.edges, self.bins = edges, self.counter("bins", 3)

    def calculate(self):
        return {"first": self.bins[0]}


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        set,
        lambda v: {"edges": np.array(v)},
        lambda v: [np.array(v)],
        lambda v: range(*v),
        np.array(["a", "b", "c"]).take,
    ],
)
def test_arguments_that_are_arrays_or_containers_must_agree(form, tmp_path):
    assert (Binned(form([0, 1])) + Binned(form([0, 1]))).compute_local() == {"first": 0}
    with pytest.raises(fm.MismatchError, match="edges"):
        Binned(form([0, 1])).merge(Binned(form([0, 2])))
    for rank in (0, 1):
        fleet.dump(Binned(form([0, 1 + rank])), tmp_path, rank=rank, world_size=2)
    with pytest.raises(fm.MismatchError, match="edges"):
        fm.aggregate(tmp_path)


def test_arguments_may_differ_in_dtype_and_in_the_rank():
    Binned(np.float32([0, 1])).merge(Binned(np.array([-0.0, 1])))
    assert Binned({"rank": 0, "k": 1}).merge(Binned({"k": 1, "rank": 1})).compute_local() == {"first": 0}


@pytest.mark.parametrize(
    ("start", "change", "size"),
    [
        (list, lambda held, value: held.extend(value) or held, len),
        (dict, lambda held, value: {**held, "n": 1}, len),
        (int, lambda held, value: held + len(value), int),
        (lambda: np.zeros(2), lambda held, value: np.add(held, value, out=held), sum),
    ],
)
@pytest.mark.parametrize("wrap", [lambda metric: metric, lambda metric: fm.Windowed(metric, 2)])
def test_figures_that_depend_on_a_plain_attribute_are_refused(start, change, size, wrap):
    class Logger(fm.Metric):
        def __init__(self):
            self.held, self.rows, self.scale = start(), self.counter("rows"), 1

        def update(self, value):
            self.held = change(self.held, value)
            self.rows += len(value)

        def calculate(self):
            return {"rows": self.scale * self.rows}

    class Hoarder(Logger):
        def calculate(self):
            return {"share": self.rows / size(self.held)}

    logger, hoarder = wrap(Logger()), wrap(Hoarder())
    for metric in (logger, hoarder):
        metric.update([1.0, 2.0])
    assert logger.compute_local() == {"rows": 2}
    with pytest.raises(fm.InputError, match=r"Hoarder depend on held.*self\.counter\('held'\)"):
        fleet.compute(hoarder)
    logger.scale = 3  # A setting may still be changed from outside.
    assert logger.compute_local()["rows"] == (2 if isinstance(logger, fm.Windowed) else 6)


def test_an_update_from_a_mixin_is_undone():
    class Counting:
        def update(self, value):
            self.rows += 1
            self.counter("late").update(1)
            raise KeyError(value)

    metric = type("Mixed", (Counting, Spread), {})()
    with pytest.raises(KeyError):
        metric.update(1)
    assert (metric.rows, metric.counter("late")) == (0, 0)


def test_an_own_update_that_ignores_its_nan_policy_is_told(recwarn):
    class Careless(fm.Metric):
        def update(self, value):
            self.counter("high").update(np.sum(value > 1))

    class Careful(Careless):
        def update(self, value):
            super().update(value[~np.isnan(value)] if self.nan_policy == "omit" else value)

    Careful(nan_policy="omit").update(np.array([2, np.nan]))
    Careless(nan_policy="omit").update(np.array([2.0]))
    assert not recwarn
    with pytest.raises(fm.InputError, match=r"never read its nan_policy='omit'.*own update"):
        Careless(nan_policy="omit").update(np.array([2, np.nan]))


def test_calling_a_metric_moves_a_window_within_it_on():
    class Recent(fm.Metric):
        def __init__(self):
            self.window = fm.Windowed(fm.Mean(), 2)

        def update(self, value):
            self.window.update(value)

        def calculate(self):
            return self.window.compute_local()

    metric = Recent()
    assert [metric(value)["mean"] for value in (1, 2, 4)] == [1, 2, 4]
    assert metric.compute_local()["mean"] == 3


def test_summaries_of_rows_are_never_added_up():
    class Both(Lift):
        def calculate(self):
            return (self.model + self.model).compute_local()

    with pytest.raises(fm.InputError, match=r"fleet\.merged"):
        Both()([1, 2], [0.5, 0.5], [0, 1])


@pytest.mark.parametrize("base", [fm.AUC, fm.CTR])
def test_files_of_a_subclass_give_its_bases_figures(base, tmp_path):
    class Counted(base):
        def __init__(self):
            super().__init__(from_logits=True)
            self.calls = self.counter("calls")

    rows, sliced = ([-1, 2, 0.5], [0, 1, 0]), fm.Sliced(Counted())
    sliced.update(*rows, by=["a"] * 3)
    fleet.dump(sliced, tmp_path)
    figures, expected = fm.aggregate(tmp_path), fm.Sliced(base(from_logits=True))(*rows, by=["a"] * 3)
    assert_same({name: figures[name] for name in expected}, expected)
    assert "a/calls" in figures and len(figures) < 50


@pytest.mark.parametrize(
    "name",
    [
        "_state",
        "_updates",
        "_spec",
        "_add",
        "_kernel",
        "_layout",
        "_arguments",
        "_store",
        "_plan",
        "_version",
    ],
)
def test_common_private_names_are_left_to_the_user(name, tmp_path):
    class Own(fm.AUC):
        def __init__(self):
            super().__init__()
            setattr(self, name, "mine")

    metric = Own()
    metric.update([0.1, 0.9], [0, 1])
    fleet.dump(metric, tmp_path)
    assert (fleet.compute(metric)["auc"], getattr(metric, name)) == (1, "mine")
