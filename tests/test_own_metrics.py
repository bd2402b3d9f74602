"""Metrics that users write."""

import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import Spread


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
