"""Segments, and what `explain` says of rows whose causes are known."""

import copy
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import ROOT

BY = ("land", "device", "app")


def traffic(seed=0, n=12_000, games=0.2):
    """Errors are greater in games."""
    rng = np.random.default_rng(seed)
    rows = {
        "land": rng.choice(["br", "de", "jp", "us"], n),
        "device": rng.integers(3, size=n),
        "app": rng.choice(["games", "mail", "maps", "news"], n, p=[games, *[(1 - games) / 3] * 3]),
        "unit": rng.integers(n // 5, size=n),
    }
    return {**rows, "pred": rng.exponential(1, n) + (rows["app"] == "games"), "label": np.zeros(n)}


def in_cross(rows):
    return (rows["land"] == "br") & (rows["device"] == 2)


def broken(rows, by=3):
    return {**rows, "pred": rows["pred"] + by * in_cross(rows)}


def fed(rows, metric=None, where=slice(None), **options):
    segments = fm.Segments(fm.Regression() if metric is None else metric, **{"by": BY, **options})
    segments.observe(**{name: column[where] for name, column in rows.items()})
    return segments


def named(found):
    return [(each["kind"], each["segment"]) for each in found]


def assert_same_findings(found, expected):
    assert named(found) == named(expected) != []
    for a, b in zip(found, expected, strict=True):
        assert {**a, "segment": 0, "kind": 0} == pytest.approx({**b, "segment": 0, "kind": 0}, rel=1e-6)


CROSS, GAMES = {"land": "br", "device": 2}, {"app": "games"}


def test_a_level_has_the_rows_and_the_figure_of_its_segment(kernel):
    rows = broken(traffic())
    weight = np.random.default_rng(9).integers(3, size=12_000)
    found = fleet.explain(fed({**rows, "weight": weight}), figure="mae")
    assert named(found) == [("level", CROSS), ("level", GAMES)]
    inside = in_cross(rows) & (weight > 0)
    assert (found[0]["rows"], found[0]["share"]) == (inside.sum(), inside.sum() / (weight > 0).sum())
    for key, where in (("value", inside), ("rest", ~inside)):
        assert found[0][key] == pytest.approx(np.average(rows["pred"][where], weights=weight[where]))
    assert [each["effect"] for each in found] == pytest.approx([3 / 12, 0.2], rel=0.1)
    assert found.unexplained == pytest.approx(1, rel=0.05) and found[0]["p"] < 1e-9


def test_a_change_and_a_mix_add_up_to_the_whole_change():
    old, new = traffic(), broken(traffic(1, games=0.5))
    found = fleet.explain(fed(old), fed(new), figure="mae")
    assert named(found) == [("mix", GAMES), ("change", CROSS)]
    assert [each["effect"] for each in found] == pytest.approx([0.3, 3 / 12], rel=0.1)
    assert found[0]["baseline_share"] == (old["app"] == "games").mean()
    assert found[1]["baseline"] == pytest.approx(old["pred"][in_cross(old)].mean())
    change = new["pred"].mean() - old["pred"].mean()
    assert sum(each["effect"] for each in found) + found.unexplained == pytest.approx(change)
    first, _, mix, moved, left = str(found).split("\n")
    assert first.startswith("mae rose from 1.") and first.endswith("worse.") and left.endswith("unexplained")
    assert "app = games grew from" in mix and "land = br and device = 2 got worse" in moved
    back = fleet.explain(fed(new), fed(old), figure="mae")
    assert named(back) == named(found) and all(each["effect"] < 0 for each in back)


def test_the_same_rows_are_paired_so_that_a_small_change_shows():
    rows = traffic()
    assert fleet.explain(fed(rows), fed(rows, where=slice(None, None, -1))) == []
    found = fleet.explain(fed(rows), fed(broken(rows, 0.001)), figure="mae")
    assert named(found) == [("change", CROSS)]
    assert found[0]["effect"] == pytest.approx(0.001 * in_cross(rows).mean())


def test_one_cause_is_one_finding():
    old, new = traffic(), traffic(1)
    is_br, is_games = new["land"] == "br", new["app"] == "games"

    def changes(added, **more):
        sides = {**old, **more}, {**new, **more, "pred": new["pred"] + added}
        return fleet.explain(*(fed(each) for each in sides), figure="mae")

    assert named(changes(is_br * (2 + 2 * is_games))) == [("change", {"land": "br"})]  # Not its children.
    assert changes(1) == []
    two = changes(2 * (new["device"] == 0) + 3 * (new["device"] == 1))  # Not the third, which stayed.
    assert named(two) == [("change", {"device": 1}), ("change", {"device": 0})]
    assert [each["effect"] for each in two] == pytest.approx([1, 2 / 3], rel=0.1)
    for side in (old, new):  # Nor a column that says much the same.
        side["app"] = np.where((side["land"] == "br") & (side["unit"] % 4 > 0), "samba", side["app"])
    assert named(changes(2 * is_br)) == [("change", {"land": "br"})]


def test_one_easy_segment_does_not_make_the_others_findings():
    rows = traffic()
    rows["pred"] = rows["pred"] - (rows["app"] == "games")
    assert fleet.explain(fed({**rows, "pred": rows["pred"] * (rows["app"] != "mail")})) == []
    found = fleet.explain(fed({**rows, "pred": rows["pred"] * np.isin(rows["app"], ["games", "news"])}))
    assert sorted(each["segment"]["app"] for each in found) == [
        "games",
        "news",
    ]  # Two of four are no exception.


def test_a_key_that_is_new_is_a_mix_and_a_date_is_no_cause():
    old, new = traffic(games=0), traffic(1)
    sides = [
        fed({**rows, "day": rows["unit"] % 2 + first}, by=(*BY, "day"))
        for rows, first in ((old, 1), (new, 3))
    ]
    found = fleet.explain(*sides, figure="mae")
    assert named(found) == [("mix", GAMES)] and found[0]["effect"] == pytest.approx(0.2, rel=0.1)
    assert found[0]["baseline_share"] == 0 and "hardly any key of day" in str(found)


def test_traffic_that_moves_among_like_segments_is_no_finding():
    old, new = traffic(), traffic(1)
    assert fleet.explain(fed(old), fed({**new, "land": np.where(new["unit"] % 3, new["land"], "us")})) == []


@pytest.mark.parametrize("depth", [1, 3])
def test_other_depths(depth):
    rows = traffic()
    rows["pred"] += 7 * (in_cross(rows) & (rows["app"] == "mail"))
    found = [each["segment"] for each in fleet.explain(fed(rows, depth=depth), figure="mae")]
    assert found == [GAMES, {**CROSS, "app": "mail"}] if depth == 3 else {*map(len, found)} == {1}


def tasks(rng, is_bad):
    """Yield metrics, their columns, and scikit-learn's figures of some rows."""
    n = len(is_bad)
    p = rng.uniform(0.05, 0.6, n)
    y = (rng.random(n) < p).astype(int)
    p = np.where(is_bad, 1 - p / 3, p)
    yield (
        fm.CTR(),
        {"pred": p, "label": y},
        lambda i: {
            "logloss": sk.log_loss(y[i], p[i]),
            "ne": sk.log_loss(y[i], p[i]) / sk.log_loss(y[i], np.full(i.sum(), y[i].mean())),
            "copc": y[i].sum() / p[i].sum(),
            "mse": sk.brier_score_loss(y[i], p[i]),
            "rmse": sk.root_mean_squared_error(y[i], p[i]),
            "predicted_ctr": p[i].mean(),
        },
    )
    for metric in (fm.Accuracy(), fm.PrecisionRecall()):
        yield metric, {"pred": p, "label": y}, lambda i: {"acc": sk.accuracy_score(y[i], p[i] >= 0.5)}
    yield fm.Mean(), {"value": p}, lambda i: {"mean": p[i].mean()}
    label = rng.integers(3, size=n)
    logits = rng.normal(size=(n, 3)) + 2 * np.eye(3)[label] * ~is_bad[:, None]
    soft = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)

    def of_classes(*names):
        def figures(i):
            loss, acc = sk.log_loss(label[i], soft[i]), sk.accuracy_score(label[i], logits[i].argmax(axis=1))
            return {name: {"logloss": loss, "perplexity": np.exp(loss), "acc": acc}[name] for name in names}

        return figures

    yield fm.Perplexity(), {"pred": logits, "label": label}, of_classes("perplexity", "logloss", "acc")
    yield fm.Classification(3), {"pred": logits, "label": label}, of_classes("acc")
    yield fm.MulticlassAUC(3), {"pred": soft, "label": label}, of_classes("logloss")


def test_every_figure_that_comes_from_sums():
    land = np.random.default_rng(1).integers(5, size=4000)
    for metric, columns, figures in tasks(np.random.default_rng(0), land == 3):
        segments = fed({**columns, "land": land}, metric, by="land")
        metric.update(**columns)
        assert segments.compute_local() == pytest.approx(metric.compute_local(), nan_ok=True)
        for figure, value in figures(land == 3).items():
            (found,) = fleet.explain(segments, figure=figure)
            assert (found["segment"], found["value"]) == ({"land": 3}, pytest.approx(value))
            if figure != "ne":
                effect = figures(land >= 0)[figure] - figures(land != 3)[figure]
                assert found["effect"] == pytest.approx(effect)


def test_a_key_for_each_sequence_and_padding_that_holds_anything():
    rng = np.random.default_rng(0)
    source = rng.choice(["web", "code", "books"], 600).astype(object)
    loss, mask = rng.exponential(1, (600, 8)) + (source == "code")[:, None], rng.random((600, 8)) < 0.8
    mask[5], source[5] = False, 0.5
    metric = fm.Segments(fm.Perplexity(from_losses=True), by="source")
    metric.update(loss, weight=mask, source=source)
    (found,) = fleet.explain(metric)
    inside = mask & (source == "code")[:, None]
    assert (found["rows"], found["value"]) == (inside.sum(), pytest.approx(np.exp(loss[inside].mean())))


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_missing_key_is_a_key(gap):
    rows = traffic()
    is_games = rows["app"] == "games"
    rows["app"] = np.where(is_games, gap, rows["app"] if gap is None else rows["unit"] % 3)
    found = fleet.explain(fed(rows))
    assert named(found) == [("level", {"app": None})] and found[0]["rows"] == is_games.sum()
    assert "app is missing" in str(found)


def test_its_state_travels_like_any_other(tmp_path):
    rows = broken(traffic())
    whole = fed(rows)
    expected, loaded = fleet.explain(whole), fed(rows, where=slice(0))
    loaded.load_state_dict(whole.state_dict())
    halves = [fed(rows, where=rows["land"] == "de"), fed(rows, where=rows["land"] != "de")]
    background = fm.Background(fed(rows, where=slice(0)))
    background.update(**rows)
    for same in (loaded, pickle.loads(pickle.dumps(whole)), copy.deepcopy(whole), sum(halves), background):
        assert_same_findings(fleet.explain(same), expected)
    for rank, half in enumerate(halves):
        fleet.dump(fm.Scope({"error": half, "loss": fm.Mean()}), tmp_path, rank=rank, world_size=2)
    assert_same_findings(fm.explain(tmp_path), expected)
    assert fm.aggregate(tmp_path)["error/mae"] == pytest.approx(rows["pred"].mean())
    assert fleet.compute(whole, reset=True)["count"] == 12_000
    with pytest.raises(fm.InputError, match="no rows"):
        fleet.explain(whole)


def test_a_stored_file_still_opens():
    """It holds `fed(broken(traffic()), fm.Regression())`."""
    found = fm.explain(ROOT / "tests/fixtures/segments-1", figure="mae")
    assert named(found) == [("level", CROSS), ("level", GAMES)]
    assert [each["effect"] for each in found] == pytest.approx([3 / 12, 0.2], rel=0.1)


def test_within_and_around_other_wrappers():
    rows = broken(traffic())
    expected = fleet.explain(fed(rows))
    inner = fm.ErrorBars(fm.Sliced(fm.Regression(), by="land"))
    around = fed(rows, inner)
    inner.update(**{name: rows[name] for name in ("pred", "label", "land", "unit")})
    assert around.compute_local() == around.overall().compute_local() == pytest.approx(inner.compute_local())
    assert_same_findings(fleet.explain(around), expected)
    recent = fm.Windowed(fm.Segments(fm.Regression(), by=BY), 1)
    for each in (traffic(1), rows):
        recent.update(**each)
    assert_same_findings(fleet.explain(recent), expected)
    for wrap in (fm.ErrorBars, fm.Sliced):
        with pytest.raises(fm.InputError, match=rf"write Segments\({wrap.__name__}"):
            wrap(around)


def test_a_figure_is_chosen_by_its_name():
    rows = broken(traffic())
    scope = fm.Scope({"error": fm.Regression(), "gain": fm.Mean(), "p": fm.Quantiles()})
    both = fed({**rows, "value": rows["pred"]}, scope)
    with pytest.raises(fm.InputError, match="figure=: error/rmse, gain/mean"):
        fleet.explain(both)
    for figure, full in (("error", "error/rmse"), ("mae", "error/mae"), ("gain/mean", "gain/mean")):
        assert str(fleet.explain(both, figure=figure)).startswith(f"{full} is ")
    with pytest.raises(fm.InputError, match=r"'p/p50' cannot.*error/rmse, error/mse, error/mae, gain/mean"):
        fleet.explain(both, figure="p/p50")


def test_too_many_segments_are_refused_and_change_nothing():
    rows = traffic()
    metric = fed(rows, max_segments=200)
    before = metric.state_dict()
    for app in (np.arange(12_000), np.arange(12_000) % 25):  # Too many by themselves, and with those before.
        with pytest.raises(fm.InputError, match=r"limit is 200\. Drop 'app'"):
            metric.update(**{**rows, "app": app.astype(str)})
    assert all(np.array_equal(before[name], array) for name, array in metric.state_dict().items())


def test_what_cannot_be_explained_says_why():
    rows = traffic(n=500)
    with pytest.raises(fm.InputError, match=r"No figure of AUC.*ne, logloss, copc"):
        fm.Segments(fm.AUC(), by="land")
    with pytest.raises(fm.InputError, match="wrap it as in"):
        fleet.explain(fm.CTR())
    with pytest.raises(fm.InputError, match="column app, which was not given"):
        fed({name: column for name, column in rows.items() if name != "app"})
    with pytest.raises(fm.InputError, match="app has 499"):
        fed({**rows, "app": rows["app"][1:]})
    with pytest.raises(fm.MismatchError, match="depth 2, and the candidate"):
        fleet.explain(fed(rows), fed(rows, depth=1))
    with pytest.raises(fm.InputError, match="'device' mix integers"):
        fleet.explain(fed(rows), fed({**rows, "device": rows["device"].astype(str)}))
    with pytest.raises(fm.InputError, match="mean is inf"):
        fleet.explain(fed({"value": np.r_[np.inf, 1], "land": np.arange(2)}, fm.Mean(), by="land"))
    with pytest.warns(RuntimeWarning, match="too few"):
        assert fleet.explain(fed({**rows, "unit": rows["unit"] % 3})) == []
