"""fleet.compute, merged, dump and restore."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._transport import world

from ..calls import python_calls
from ..cases import CASES, assert_same, assert_same_state, every_case, grouped_by_sklearn, whole_scope
from ..test_figures import GROUPS
from .conftest import UNDER_TORCH


@every_case
def test_the_ranks_equal_the_whole(case, own):
    rows = case.rows(0)
    metric = case.fed(rows, own(300)) if own(300).any() else case.make()
    before, expected = metric.state_dict(), case.fed(rows).compute_local()
    figures = fleet.compute(metric)
    assert_same(figures, expected)
    assert_same(fleet.merged(metric).compute_local(), expected)
    assert_same_state(metric.state_dict(), before)
    assert_same(fleet.compute(metric, reset=True), figures, rel=0)
    assert_same(fleet.compute(metric), case.make().compute_local())
    everyones = fleet.util.all_gather([figures[name] for name in sorted(figures)])
    assert len({each.tobytes() for each in everyones}) == 1


def test_a_scope_of_everything_computes_dumps_and_restores(own, common_directory):
    scope, expected = whole_scope(own(60)), whole_scope().compute_local()
    assert_same(fleet.compute(scope), expected)
    fleet.dump(scope, common_directory, step=3)
    fleet.barrier_worker()
    assert_same(fm.aggregate(common_directory), expected)
    resumed = whole_scope(slice(0))
    assert fleet.restore(resumed, common_directory) == 3
    assert_same(fleet.compute(resumed), expected)


def test_a_merged_copy_is_not_counted_again(size, tmp_path):
    metric = fm.CTR()
    metric.update([0.25], [1])
    copy = fleet.merged(metric)
    assert copy.stat_pos.sum() == size
    for again in (
        lambda: fleet.compute(copy),
        lambda: fleet.merged(fm.Scope({"a": copy})),
        lambda: fleet.compute(copy + metric),
        lambda: fleet.auc(copy.stat_pos, copy.stat_neg),
        lambda: fleet.sum(fleet.merged(fm.Windowed(metric, 2)).recent().total),
        lambda: fleet.dump(copy, tmp_path),
    ):
        with pytest.raises(fm.InputError, match=r"fleet\.merged"):
            again()


def test_a_window_is_each_ranks_own(rank, size):
    window = fm.Windowed(fm.Mean(), 2)
    for value in range(rank + 1):
        window.update(value)
    expected = [value for each in range(size) for value in range(each + 1)[-2:]]
    assert fleet.compute(window)["mean"] == pytest.approx(np.mean(expected))


def collectives(x):
    link = world.link()
    before = link.step
    fleet.compute(x)
    return link.step - before


@pytest.mark.parametrize(
    ("name", "most"), [("ctr", 2), ("mean", 3), ("sliced", 7), ("exact", 7), ("grouped", 5)]
)
def test_the_collectives_do_not_grow_with_the_metrics(last, name, most):
    case = CASES[name]
    rows = case.rows(0, 10)
    many = fm.Scope({str(index): case.fed(rows) for index in range(200 if name != "sliced" else 10)})
    assert collectives(many) == collectives(case.fed(rows)) == most


def test_known_keys_are_not_exchanged_again(last, rank):
    metric = fm.Sliced(fm.CTR())
    metric.update([0.25, 0.5], [0, 1], by=[rank, 99])
    assert collectives(metric) > 5 >= collectives(metric)


@pytest.mark.skipif(UNDER_TORCH, reason="torch's collectives make calls of their own")
@pytest.mark.parametrize("only", [None, "*/auc"])
def test_a_compute_of_20_metrics_makes_few_calls_of_python(last, rank, only):
    rng, scope = np.random.default_rng(rank), fm.Scope()
    for index in range(5):
        scope.update({f"auc{index}": fm.AUC(num_thresholds=4095), f"acc{index}": fm.Accuracy()})
        scope.update({f"mse{index}": fm.Regression(), f"mean{index}": fm.Mean()})
    scope.observe(rng.random(100), rng.integers(0, 2, 100), value=rng.random(100))
    fleet.compute(scope, only=only)  # The first call compiles the query.
    assert 50 < python_calls(lambda: fleet.compute(scope, only=only)) <= 250


def test_the_collectives_do_not_grow_with_the_keys(last, rank):
    few, many = fm.Sliced(fm.ExactAUC()), fm.Sliced(fm.ExactAUC())
    few.update([0.5], [1], by=[0])
    many.update(np.zeros(300), np.ones(300), by=np.arange(300) + rank)
    assert collectives(many) == collectives(few)


N = 6000
SCORES = {
    "distinct": lambda rng, holder: rng.normal(size=N),
    "all-equal": lambda rng, holder: np.zeros(N),
    "nearly-all-equal": lambda rng, holder: np.where(rng.random(N) < 0.97, 0.5, rng.random(N)),
    "few-values": lambda rng, holder: rng.choice([-0.0, 0.0, 1.0, -1e300], N),
    "a-range-a-rank": lambda rng, holder: rng.random(N) - holder,
    "last-bits": lambda rng, holder: 1 + rng.integers(0, 900, N) * 2.0**-52,
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("draw", SCORES.values(), ids=SCORES.keys())
def test_exact_auc(own, rank, draw, weighted, monkeypatch):
    rng, mine = np.random.default_rng(0), own(N)
    holder = fleet.sum(mine * rank)
    scores, y = draw(rng, holder), rng.random(N) < 0.3
    weight = np.where(weighted & (holder == 0), rng.random(N), 1)  # Only some ranks have weights.
    metric, link, received = fm.ExactAUC(), world.link(), []
    metric.update(scores[mine], y[mine], weight[mine])
    exchange = link.all_to_all
    monkeypatch.setattr(link, "all_to_all", lambda parcels: received.extend(exchange(parcels)) or received)
    assert fleet.compute(metric)["auc"] == pytest.approx(
        roc_auc_score(y, scores, sample_weight=weight), abs=1e-12
    )
    rows = sum(len(v) for parcel in received for name, v in parcel.items() if name.endswith("score"))
    assert rows <= 1.1 * N / link.size


def test_exact_auc_of_ranks_with_different_precisions(rank, size):
    rng = np.random.default_rng(0)
    narrow = rng.random(40).astype(np.float32)
    shards = [rng.choice(narrow, 3000) for _ in range(size)]
    shards[0] = shards[0].astype(np.float64) + rng.choice([0, 1e-12, -1e-12], 3000)
    y, metric = rng.random((size, 3000)) < 0.5, fm.ExactAUC()
    metric.update(shards[rank], y[rank])
    assert fleet.compute(metric)["auc"] == pytest.approx(
        roc_auc_score(y.ravel(), np.concatenate(shards)), abs=1e-12
    )


@pytest.mark.parametrize("ids", GROUPS.values(), ids=GROUPS.keys())
def test_groups_span_ranks(own, ids):
    rng, mine = np.random.default_rng(0), own(900)
    p, y, weight = rng.random(900).round(1), rng.random(900) < 0.2, rng.random(900)
    group = ids[rng.integers(0, len(ids), 900) * (rng.random(900) < 0.5)]  # One user holds half the rows.
    metric = fm.GroupedAUC()
    metric.update(p[mine], y[mine], weight[mine], group=group[mine])
    assert_same(fleet.compute(metric), grouped_by_sklearn(p, y, group, weight))
