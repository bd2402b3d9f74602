"""Users' metrics, slices and saved states across ranks."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._transport import world

from ..cases import assert_same, binary, grouped_by_sklearn
from ..own_metrics import Panel, Wrappers
from ..test_own_metrics import Binned


def test_a_users_calculate_reads_global_figures_from_the_metrics_within(own):
    rng, mine = np.random.default_rng(0), own(200)
    (p, y), key = binary(rng, 200).values(), rng.integers(0, 4, 200)
    panel, wrappers = Panel(), Wrappers()
    panel.update(p[mine], y[mine], group=key[mine])
    wrappers.update(p[mine], y[mine], by=key[mine])
    figures = {**fleet.compute(panel), **fleet.compute(wrappers)}
    expected = dict.fromkeys(("auc", "again", "recent", "copy", "overall"), roc_auc_score(y, p))
    expected |= {
        "grouped/gauc": grouped_by_sklearn(p, y, key)["gauc"],
        "of_2": roc_auc_score(y[key == 2], p[key == 2]),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-12)


def test_arrays_that_a_metric_was_built_with_must_agree(last, size):
    with pytest.raises(fm.MismatchError, match=rf"edges: .*array of shape \(2,\).* in rank {size - 1}"):
        fleet.compute(Binned(np.array([0, 1 + last])))


@pytest.mark.parametrize("options", [{"only": "mean"}, {"min_count": 2}])
def test_the_choice_of_figures_must_agree(last, options):
    with pytest.raises(fm.MismatchError, match=next(iter(options))):
        fleet.compute(fm.Mean(), **(options if last else {}))


def test_min_count_is_over_all_ranks(rank, size):
    sliced = fm.Sliced(fm.Mean())
    sliced.update([1, 1], by=["everywhere", f"only on {rank}"])
    figures = fleet.compute(sliced, only="*/count", min_count=size)
    assert figures == {"everywhere/count": size, **({"only on 0/count": 1} if size == 1 else {})}


def test_crossed_keys_in_another_order_on_each_rank(rank, size):
    sliced, keys = fm.Sliced(fm.Mean()), {"land": ["de"], "device": ["tv"]}
    sliced.update([rank], by=dict(reversed(keys.items())) if rank else keys)
    assert fleet.compute(sliced, only="*/count") == {"de/tv/count": size}


def test_histograms_that_no_wanted_figure_reads_do_not_travel(last, own, monkeypatch):
    rows, key = binary(np.random.default_rng(0), 500), np.arange(500) % 3
    sliced, whole, link, sent = fm.Sliced(fm.CTR()), fm.Sliced(fm.CTR()), world.link(), []
    sliced.update(rows["pred"][own(500)], rows["label"][own(500)], by=key[own(500)])
    whole.update(**rows, by=key)
    all_reduce = link.all_reduce
    monkeypatch.setattr(
        link, "all_reduce", lambda values, rule: (sent.append(len(values)), all_reduce(values, rule))
    )
    monkeypatch.setattr(link, "all_to_all", None)
    assert_same(fleet.compute(sliced, only="*ne"), whole.compute_local(only="*ne"))
    assert 0 < sum(sent) < 100


def test_a_merged_state_is_counted_once_or_refused(last, rank, size, common_directory):
    metric = fm.Mean()
    metric.update(1)
    state = fleet.merged(fm.Scope({"loss": metric})).state_dict()
    scope = fm.Scope({"loss": fm.Mean()})
    scope.load_state_dict(state)
    fleet.dump(scope, common_directory)
    for again in (fleet.compute, fleet.merged):
        with pytest.raises(fm.MismatchError, match=r"same saved state in 'loss'.*Load it on one rank"):
            again(scope)
    with pytest.raises(fm.StatFileError, match="count twice"):
        fm.aggregate(common_directory)
    if rank:
        scope.reset()
    assert fleet.compute(scope)["loss/count"] == size


def test_loaded_files_are_counted_once_or_refused(last, size, common_directory):
    metric = fm.Mean()
    metric.update(1)
    fleet.dump(metric, common_directory)
    fleet.barrier_worker()
    loaded = fm.load(common_directory)
    assert loaded.compute_local()["count"] == size
    with pytest.raises(fm.MismatchError, match="same saved state"):
        fleet.compute(loaded)


def test_one_ranks_state_on_every_rank_is_refused(last, rank):
    metric, saved = fm.AUC(), fm.AUC()
    saved.update(**binary(np.random.default_rng(rank), 100))
    metric.load_state_dict(saved.state_dict())
    assert fleet.compute(metric)["count"] == 100 * fleet.worker_num()
    saved.reset()
    saved.update(**binary(np.random.default_rng(0), 100))
    metric.load_state_dict(saved.state_dict())
    with pytest.raises(fm.MismatchError, match="fed the same rows"):
        fleet.compute(metric)


def test_if_one_ranks_figures_fail_no_rank_resets(last, size):
    class Fragile(fm.Mean):
        fails = last

        def calculate(self):
            return {"count": super().calculate()["count"] // (not self.fails)}

    metric = Fragile()
    metric.update(1)
    with pytest.raises(ZeroDivisionError if last else fm.RankError):
        fleet.compute(metric, reset=True)
    Fragile.fails = False
    assert fleet.compute(metric) == {"count": size}


def test_a_result_in_a_plain_attribute_is_refused(last, rank):
    class Longest(fm.Metric):
        def __init__(self):
            self.longest, self.rows = 0, self.counter("rows")

        def update(self, value):
            self.rows += len(value)
            self.longest = max(self.longest, len(value))

        def calculate(self):
            return {"longest": self.longest}

    metric = Longest()
    metric.update([0.5] * (rank + 1))
    with pytest.raises(fm.FleetMetricsError, match=r"longest.*no state"):
        fleet.compute(metric)


def test_one_source_of_a_merged_state_on_another_rank_is_refused(last, rank):
    sources = [fm.Mean() for _ in range(40)]
    for seed, source in enumerate(sources):
        source.update(np.random.default_rng(seed).random(100))
    for source in sources[:5]:
        with pytest.raises(fm.MismatchError, match="ranks 0, 1"):
            fleet.compute([sum(sources), source, fm.Mean()][min(rank, 2)])
