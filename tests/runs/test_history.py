"""`fm.history` and `fleetmetrics history`."""

import csv
import io
import json
import math
import time

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._runs.reader import Reader

from ..cases import ROOT
from ..files.conftest import cli  # noqa: F401
from .writing import timeless, write

# ruff: noqa: F811


def dump(folder, step, values, world_size=2, ranks=(0, 1)):
    for rank in ranks:
        scope = fm.Scope({name: fm.Mean() for name in values})
        for name, value in values.items():
            scope[name].update([value + rank])
        fleet.dump(scope, folder, step=step, rank=rank, world_size=world_size)


def test_only_takes_globs_and_refuses_one_that_matches_nothing(tmp_path):
    write(tmp_path, {1: {"a/auc": 0.5, "a/ne": 1.0}, 2: {"b/auc": 0.75}, 3: {"loss": 2.0}})
    assert timeless(fm.history(tmp_path, only="*/auc")) == [
        {"step": 1, "a/auc": 0.5},
        {"step": 2, "b/auc": 0.75},
    ]
    assert timeless(fm.history(tmp_path, only=["loss", "a/n?"])) == [
        {"step": 1, "a/ne": 1},
        {"step": 3, "loss": 2},
    ]
    with pytest.raises(fm.InputError, match=r"'acu' matches no figure.*a/auc"):
        fm.history(tmp_path, only=["loss", "acu"])
    with pytest.raises(fm.InputError, match="must be a glob"):
        fm.history(tmp_path, only=3)


def test_a_figure_named_step_or_time_hides_neither(tmp_path):
    write(tmp_path, {5: {"step": 99, "time": 0.5}})
    (row,) = fm.history(tmp_path)
    assert row == {
        "step": 5,
        "time": pytest.approx(time.time(), abs=60),
        "figures/step": 99,
        "figures/time": 0.5,
    }


def test_what_is_no_run_says_so(tmp_path):
    assert fm.history(tmp_path) == []
    with pytest.raises(fm.StatFileError, match="absent cannot be read as a run"):
        fm.history(tmp_path / "absent")
    with pytest.raises(fm.InputError, match="path of a folder"):
        fm.history(None)
    write(tmp_path / "inner", {0: {"x": 1}})
    with pytest.raises(fm.StatFileError, match=r"name one: .*inner"):
        fm.history(tmp_path)


def test_dumps_come_by_step_with_late_metrics_and_without_the_incomplete(tmp_path):
    before = time.time()
    dump(tmp_path / "a", 100, {"loss": 1, "late": 5})
    dump(tmp_path / "b", 20, {"loss": 3})
    dump(tmp_path / "c", 50, {"loss": 2}, ranks=[1])
    with pytest.warns(RuntimeWarning, match=r"c is left out.*lacks rank 0\.$"):
        rows = fm.history(tmp_path, only="*/mean")
    assert timeless(rows) == [
        {"step": 20, "loss/mean": 3.5},
        {"step": 100, "loss/mean": 1.5, "late/mean": 5.5},
    ]
    assert all(before <= row["time"] <= time.time() for row in rows)


def test_dumps_with_no_step_take_it_from_their_names(tmp_path):
    for number in (10, 9):
        dump(tmp_path / f"pass-{number}", None, {"loss": number})
    assert [(row["step"], row["loss/mean"]) for row in fm.history(tmp_path)] == [(9, 9.5), (10, 10.5)]
    dump(tmp_path / "other", 3, {"loss": 0})
    with pytest.warns(RuntimeWarning, match="has no step"):
        assert [row["step"] for row in fm.history(tmp_path)] == [3]


@pytest.fixture
def awkward(tmp_path):
    name = "=1+1\x1b[2J<script>"
    steps = {1: {"auc": 0.5, ("land", "de", "auc"): 0.25}, 20: {"auc": math.nan, name: 3}}
    write(tmp_path / "run", steps | {30: {"auc": 0.75, "auc_low": 0.5, "auc_high": 1.0}})
    return name


def test_json_and_csv_hold_every_figure(cli, awkward):
    rows = json.loads(cli("history", "run").out)
    assert timeless(rows[:2]) == [
        {"step": 1, "auc": 0.5, "land/de/auc": 0.25},
        {"step": 20, "auc": None, awkward: 3},
    ]
    head, *lines = csv.reader(io.StringIO(cli("history", "run", "--format", "csv").out))
    assert head == ["step", "time", "auc", "land/de/auc", "'=1+1\\x1b[2J<script>", "auc_low", "auc_high"]
    assert [line[2:5] for line in lines] == [["0.5", "0.25", ""], ["", "", "3"], ["0.75", "", ""]]


def test_the_table_shows_slices_only_when_asked(cli, awkward):
    table = cli("history", "run", "--format", "table").out
    assert [line.split()[0] for line in table.splitlines()[:4]] == ["step", "1", "20", "30"]
    assert "\x1b" not in table and "land/de" not in table and "not shown" in table
    assert cli("history", "run", "--format", "table", "--only", "land/*").out.split()[-1] == "0.25"


def test_the_page_has_a_chart_for_each_figure_and_keeps_names_as_text(cli, awkward, tmp_path):
    assert cli("history", "run", "--html", "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 2 and "&lt;script&gt;" in page and "<script" not in page
    assert "not a page" in cli("history", "run", "--html", next((tmp_path / "run").iterdir())).refusal


def test_checkpoints_are_a_history_too(tmp_path):
    metric = fm.Sliced(fm.Mean())
    for step in (9, 10, 11):
        metric.update([step], by=["de"])
        fleet.checkpoint(metric, tmp_path, step=step, keep=2)
    assert timeless(fm.history(tmp_path, only="de/mean")) == [
        {"step": 10, "de/mean": 9.5},
        {"step": 11, "de/mean": 10},
    ]


def test_a_run_keeps_its_settings_and_which_entries_were_reset(tmp_path):
    metric, settings = fm.Mean(), {"lr": np.float32(0.5), "data": tmp_path, "net": {"sizes": (1, math.inf)}}
    fleet.record(metric, tmp_path, step=1, config=settings, reset=True)
    settings["lr"] = 9
    fleet.record(metric, tmp_path, step=2, config={"seed": 3}).result()
    timeline = Reader(tmp_path).read()
    assert timeline.config == {"lr": 0.5, "data": str(tmp_path), "net": {"sizes": [1, "inf"]}, "seed": 3}
    assert timeline.resets.tolist() == [1, 0]
    with pytest.raises(fm.InputError, match="config is a list"):
        fleet.record(metric, tmp_path, step=3, config=["lr"]).result()
    old = Reader(ROOT / "tests/fixtures/run-1").read()
    assert (old.config, set(old.resets)) == ({}, {-1})
