"""What needs attention: its targets in simulations, and each kind of trouble as a real job records it."""

import math

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._runs.writer import RunWriter

from .learning import detections, false_alarms, separation
from .test_service import client, gauges
from .writing import entry

both_ways = pytest.mark.parametrize("reset", [True, False])


@both_ways
@pytest.mark.parametrize(("seeds", "entries"), [(2, 40), pytest.param(40, 60, marks=pytest.mark.heavy)])
def test_healthy_runs_list_nothing_and_a_fall_is_listed_first(reset, seeds, entries):
    assert false_alarms(seeds, reset, fm.AUC, entries) <= 0.05
    assert detections(seeds, reset, fm.AUC) >= 0.9


def job(folder, trouble, metric=None, steps=36, after_each=lambda *_: None, **options):
    """Records 6 slices of 1,000 rows. `trouble(step, auc)` gives the AUC of "br", "unlabelled" or "gone"."""
    rng, scope = np.random.default_rng(0), fm.Scope({"land": metric or fm.Sliced(fm.CTR())})
    for step in range(steps):
        keys, label = np.repeat(["br", "de", "fr", "in", "jp", "us"], 1000), rng.random(6000) < 0.3
        healthy = 0.79 - 0.25 * math.exp(-step / 3)
        state = trouble(step, healthy)
        apart = np.where(
            keys == "br", separation(healthy if isinstance(state, str) else state), separation(healthy)
        )
        pred = 1 / (1 + np.exp(-apart * (rng.standard_normal(6000) + apart * (label - 0.5))) * 7 / 3)
        label &= (keys != "br") | (state != "unlabelled")
        pred /= np.where(keys == "br", 2.87 if state == "miscalibrated" else 1, 1)
        kept = (rng.random(6000) < 0.9 + 0.1 * rng.random()) & ((keys != "br") | (state != "gone"))
        scope["land"].update(pred[kept], label[kept], by=keys[kept])
        fleet.record(scope, folder, step=10 * step, **options).result()
        after_each(step, scope)
    return client(folder)


def listed(web, *fields):
    return [tuple(each[field] for field in fields) for each in web.get("/api/attention").json]


def falling(step, auc):
    return auc - 0.1 * (step >= 30)


@both_ways
def test_a_fall_reaches_the_routes_the_slices_and_prometheus(tmp_path, reset):
    web = job(tmp_path / "r", falling, reset=reset)
    first = web.get("/api/attention").json[0]
    assert [first[field] for field in ("run", "kind", "name", "since")] == ["r", "worse", "land/br/auc", 300]
    assert (first["was"], first["now"]) == pytest.approx((0.79, 0.69), abs=0.025)
    assert first["is_derived"] is not reset
    assert {"run": "r"} | web.get("/api/runs").json[0]["attention"][0] == first
    rows = web.get("/view/slices?run=r").json["rows"]
    assert rows[0]["slice"] == "br" and [bool(row["finding"]) for row in rows] == [True] + [False] * 5
    gauge, labels = (
        gauges(web),
        {"run": "r", "metric": "land", "slice": "br", "figure": "auc", "kind": "worse"},
    )
    assert (gauge("attention", **labels), gauge("attention_since_step", **labels)) == (1, 300)
    assert gauge("run_attention", run="r") == len(listed(web, "name"))


@both_ways
@pytest.mark.parametrize("state", ["gone", "unlabelled", "miscalibrated"])
def test_a_slice_that_loses_its_rows_its_labels_or_its_calibration_is_first(tmp_path, reset, state):
    web = job(tmp_path / "r", lambda step, auc: state if step >= 20 else auc, steps=23, reset=reset)
    kind = {"gone": "no_rows", "unlabelled": "nan" if reset else "worse", "miscalibrated": "worse"}[state]
    assert listed(web, "slice", "kind", "since")[0] == ("br", kind, 200)
    assert web.get("/view/slices?run=r").json["rows"][0]["finding"]["kind"] == kind


@both_ways
def test_what_has_recovered_is_not_listed(tmp_path, reset):
    def passing(step, auc):
        return {15: 0.6, 16: 0.6, 17: 0.6, 20: "gone", 21: "gone", 22: "unlabelled"}.get(step, auc)

    assert listed(job(tmp_path / "r", passing, steps=30, reset=reset), "name") == []


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"after_each": lambda _, scope: scope.reset()},
        lambda: {"after_each": lambda step, scope: step % 8 == 7 and scope.reset()},
        lambda: {"metric": fm.Windowed(fm.Sliced(fm.AUC()), 3)},
        lambda: {"only": "*/auc"},
        lambda: {"only": "*/auc", "reset": True},
        lambda: {"min_count": 905, "reset": True},
    ],
    ids=["reset by hand", "reset each epoch", "window", "no count", "no count, reset", "min_count"],
)
def test_however_a_job_records_only_the_fall_is_listed(tmp_path, options):
    web = job(tmp_path / "r", lambda step, auc: auc - 0.15 * (step >= 30), steps=38, **options())
    (key, since), *others = listed(web, "slice", "since")
    assert key == "br" and 300 <= since <= 320 and {key for key, _ in others} <= {None}


def test_a_loss_is_dated_in_a_long_run_and_a_figure_with_no_direction_is_only_watched_for_nan(tmp_path):
    rng, writer = np.random.default_rng(0), RunWriter(tmp_path / "r")
    for step in range(5000):
        value = 1 + math.exp(-step / 50) + rng.normal(0, 0.05) + 0.3 * (step >= 700)
        figures = {
            "train_loss/mean": value,
            "length/mean": value,
            "norm/mean": math.inf if step > 4990 else value,
        }
        writer.append(entry(step, figures, reset=True))
    lost, risen = listed(client(tmp_path), "name", "kind", "since")
    assert lost == ("norm/mean", "nan", 4991)
    assert risen[:2] == ("train_loss/mean", "worse") and 700 <= risen[2] <= 700 + 32


@both_ways
def test_a_metric_that_is_fed_now_and_then_has_not_lost_its_rows(tmp_path, reset):
    rng, scope = np.random.default_rng(0), fm.Scope({"val": fm.Sliced(fm.AUC())})
    for step in range(40):
        if step % 8 == 0:
            scope["val"].update(pred := rng.random(2000), rng.random(2000) < pred, by=np.arange(2000) % 2)
        fleet.record(scope, tmp_path / "r", step=step, reset=reset).result()
        assert step % 4 < 3 or listed(client(tmp_path), "name") == []
