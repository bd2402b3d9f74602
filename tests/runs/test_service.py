"""The service's routes. The page itself is in test_live.py."""

import math
import shutil
import socket
import subprocess
import sys
import urllib.error

import pytest
from prometheus_client.parser import text_string_to_metric_families

import fleetmetrics as fm
from benchmarks.serving import fetch, fetch_json, server
from fleetmetrics._runs.writer import Writer
from fleetmetrics._service.app import Settings, create_app

from ..launching import run
from .test_history import dump
from .writing import entry, write

TOKEN = "0123456789abcdef"


def client(*folders, **settings):
    return create_app(folders, Settings(**settings)).test_client()


def states(web):
    return {each["name"]: each["state"] for each in web.get("/api/runs").json}


def gauges(web):
    families = text_string_to_metric_families(web.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    found = {(s.name.removeprefix("fleetmetrics_"), *sorted(s.labels.items())): s.value for s in samples}
    assert len(found) == len(samples)
    return lambda name, **labels: found.get((name, *sorted(labels.items())))


def test_each_run_shows_its_own_state(tmp_path):
    steps = {1: {"x": 1}, 2: {"x": 2}}
    write(tmp_path / "live", steps)
    write(tmp_path / "stalled", steps, ago=100)
    write(tmp_path / "finished", steps, ago=100).end()
    write(tmp_path / "failed", steps).end("raised ValueError")
    write(tmp_path / "damaged", steps)
    next((tmp_path / "damaged").iterdir()).write_bytes(b"nonsense")
    (tmp_path / "file").write_text("")
    web = client(tmp_path, tmp_path / "waiting", tmp_path / "file")
    names = ["live", "stalled", "finished", "failed", "damaged", "waiting"]
    assert states(web) == {**dict(zip(names, names, strict=True)), "file": "damaged"}
    stalled = next(each for each in web.get("/api/runs").json if each["name"] == "stalled")
    assert (stalled["step"], stalled["entries"]) == (2, 2) and 100 <= stalled["age"] < 200
    gauge = gauges(web)
    assert [gauge("run_stalled", run=name) for name in names] == [0, 1, 0, 1, 0, 0]
    assert [gauge("run_damaged", run=name) for name in names] == [0, 0, 0, 0, 1, 0]
    assert [gauge("step", run=name) for name in names] == [2, 2, 2, 2, None, None]
    assert web.get("/api/runs/waiting/history").json == []
    assert "damaged" in web.get("/api/runs/damaged/history").json["error"]
    charts = web.get("/view/charts", query_string={"run": names}).json["charts"]
    assert [line["run"] for line in charts[0]["lines"]] == names[:4]
    for name in names:
        assert [web.get(f"/view/{view}?run={name}").status_code for view in ("slices", "ranks")] == [200, 200]
    write(tmp_path / "waiting", steps)
    write(tmp_path / "finished", {3: {"x": 3}})
    assert states(web)["waiting"] == states(web)["finished"] == "live"


def test_a_stall_is_judged_by_the_pace_of_the_run(tmp_path):
    for name, ages in {"slow": (2000, 1000), "fast": (1001, 1000), "new": (100,)}.items():
        writer = Writer(tmp_path / name)
        for step, ago in enumerate(ages):
            writer.append(entry(step, {"x": 1}, ago))
    assert states(client(tmp_path)) == {"slow": "live", "fast": "stalled", "new": "live"}
    assert set(states(client(tmp_path, stalled_after=50)).values()) == {"stalled"}


def test_history_is_that_of_python_and_runs_of_one_name_are_told_apart(tmp_path):
    write(tmp_path / "a/run", {1: {"x": 0.5, "y": 1}, 2: {"x": math.nan}})
    write(tmp_path / "b/run", {5: {"x": 7}})
    dump(tmp_path / "stats/pass-1", 1, {"loss": 1})
    web = client(tmp_path / "a/run", tmp_path / "b/run", tmp_path / "b/run/", tmp_path / "stats")
    assert list(states(web)) == ["a/run", "b/run", "stats"]
    for name in ("b/run", "stats"):
        assert web.get(f"/api/runs/{name}/history").json == fm.history(tmp_path / name)
    assert [row["x"] for row in web.get("/api/runs/a/run/history?only=x").json] == [0.5, None]
    assert web.get("/api/runs/a/run/history?only=z").status_code == 400


def test_it_reads_only_within_its_runs_and_writes_nothing(tmp_path):
    write(tmp_path / "other", {1: {"x": 1}})
    dump(tmp_path / "other-dump", 1, {"loss": 1})
    write(tmp_path / "runs/own", {2: {"x": 2}})
    (tmp_path / "runs/link").symlink_to(tmp_path / "other")
    (tmp_path / "runs/own/000002-ab.fmrun").symlink_to(next((tmp_path / "other").iterdir()))
    (tmp_path / "stats").mkdir()
    (tmp_path / "stats/pass-1").symlink_to(tmp_path / "other-dump")
    before = sorted(tmp_path.rglob("*"))
    web = client(tmp_path / "runs", tmp_path / "stats", tmp_path / "absent")
    assert states(web) == {"own": "live", "stats": "damaged", "absent": "waiting"}
    assert [row["x"] for row in web.get("/api/runs/own/history").json] == [2]
    for path in (
        "/api/runs/../other/history",
        "/api/runs/link/history",
        "/view/ranks?run=../other",
        "/static/../app.py",
    ):
        assert web.get(path).status_code == 404
    assert web.post("/api/runs").status_code == 405
    assert sorted(tmp_path.rglob("*")) == before


def test_loopback_refuses_a_foreign_host_and_a_token_guards_every_route(tmp_path):
    local = client(tmp_path)
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:8765", "[::1]:8765"):
        assert local.get("/api/runs", headers={"Host": host}).status_code == 200
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:8765", "a@localhost", ""):
        assert local.get("/api/runs", headers={"Host": host}).status_code == 403
    guarded = client(tmp_path, on_loopback=False, token=TOKEN)
    for path in ("/", "/metrics", "/api/runs", "/view/charts", "/static/page.js", "/plotly.js"):
        for header in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic !", f"Digest username={TOKEN}"):
            assert guarded.get(path, headers={"Authorization": header}).status_code == 401
        with guarded.get(
            path, headers={"Authorization": f"Bearer {TOKEN}", "Host": "example.test"}
        ) as answer:
            assert answer.status_code == 200
    assert guarded.get("/api/runs", auth=("anyone", TOKEN)).status_code == 200


def test_gauges_hold_the_newest_figures_and_keep_keys_as_text(tmp_path):
    keys = ["de", 'a"b\\c\nd} 1', "", "é"]
    figures = {
        "land/auc": 0.5,
        "land/count": 9,
        **{("land", key, "auc"): 0.25 * n for n, key in enumerate(keys)},
    }
    odd = dict.fromkeys(("step", "latency_ms", "Größe", "rows", "loss_sum", "myFigure", "wait_minutes"), 3)
    writer = write(tmp_path / "new", {1: {"val/acc": 0.75}, 2: {"land/auc": 0, ("land", "gone", "auc"): 0}})
    writer.append(entry(3, figures | odd))
    web = client(tmp_path / "new")
    gauge = gauges(web)
    assert [gauge("auc", run="new", metric="land", slice=key or '""') for key in keys] == [0, 0.25, 0.5, 0.75]
    assert gauge("auc", run="new", metric="land", slice="") == 0.5
    assert gauge("auc", run="new", metric="land", slice="gone") is None
    assert gauge("rows", run="new", metric="land", slice="") == 9
    assert gauge("acc", run="new", metric="val", slice="") == 0.75
    assert {gauge("figure", run="new", metric="", slice="", figure=name) for name in odd} == {3}
    assert gauge("last_record_timestamp_seconds", run="new") == fm.history(tmp_path / "new")[-1]["time"]
    if shutil.which("promtool"):  # test_live.py insists on it.
        subprocess.run(["promtool", "check", "metrics"], input=web.get("/metrics").data, check=True)


def test_the_cap_keeps_overall_figures_and_the_largest_slices_and_says_so(tmp_path):
    slices = {("m", str(size), name): size for size in range(100) for name in ("auc", "count")}
    write(tmp_path / "big", {1: {**slices, "m/auc": 0.5}})
    write(tmp_path / "small", {1: {"m/auc": 0.25}})
    web = client(tmp_path, max_series=6)
    gauge = gauges(web)
    assert [gauge("auc", run="big", metric="m", slice=key) for key in ("", "99", "98", "97")] == [
        0.5,
        99,
        98,
        None,
    ]
    assert gauge("auc", run="small", metric="m", slice="") == 0.25
    assert (gauge("series_dropped", run="big"), gauge("series_dropped", run="small")) == (196, 0)
    assert web.get("/metrics").text.startswith("# 196 series were left out")


def test_charts_keep_spikes_carry_bands_and_follow_the_run(tmp_path):
    values = [0.9 if step == 777 else 0.1 if step == 1234 else 0.5 for step in range(2000)]
    figures = [
        {"m/count": 1, "m/auc": v, "m/auc_low": v - 1, "m/auc_high": v + 1, "m/auc_stderr": 1} for v in values
    ]
    writer, web = write(tmp_path / "r", dict(enumerate(figures))), client(tmp_path / "r")

    def line(query=""):
        return web.get(f"/view/charts?run=r&filter=AUC{query}").json["charts"][0]["lines"][0]

    assert [chart["name"] for chart in web.get("/view/charts?run=r").json["charts"]] == ["m/auc", "m/count"]
    whole = line()
    assert len(whole["steps"]) < 500 and {0, 777, 1234, 1999} <= set(whole["steps"])
    assert whole["values"] == [values[step] for step in whole["steps"]]
    assert whole["high"] == [value + 1 for value in whole["values"]]
    assert line("&from=776&to=778")["values"] == [0.5, 0.9, 0.5]
    writer.append(entry(2000, {"m/auc": math.inf}))
    assert line("&from=1999")["values"] == [0.5, None]
    write(tmp_path / "r", {2: {"m/auc": 0.75}})
    assert line()["values"] == [0.5, 0.5, 0.75]


def test_slices_that_got_worst_come_first(tmp_path):
    trends = {"10": [0.5, 0.75, 1], "9": [1, 1, 0.25], "late": [None, 0.75, 0.5], "gone": [0.5, None, None]}
    steps = {
        step: {
            ("land", key, name): len(key) if name == "count" else trend[step]
            for key, trend in trends.items()
            for name in ("count", "auc", "logloss", "bucket_error")
            if trend[step] is not None
        }
        for step in range(3)
    }
    write(tmp_path / "r", steps)
    web = client(tmp_path / "r")

    def column(name, query=""):
        return [row[name] for row in web.get(f"/view/slices?run=r&{query}").json["rows"]]

    assert column("slice") == ["9", "late", "10", "gone"]
    assert column("change") == [-0.75, -0.25, 0.5, None]
    assert column("from_best") == [-0.75, -0.25, 0, None]
    assert column("trend") == [trends[key] for key in column("slice")]
    for lower_is_better in ("logloss", "bucket_error"):
        assert column("slice", f"figure=land/{lower_is_better}") == ["10", "late", "9", "gone"]
    assert column("slice", "sort=slice&most=2") == ["9", "10"]
    assert column("rows", "sort=-rows") == [4, 2, 1, None]
    assert column("change", "filter=10&from=1") == [0.25]
    assert column("slice", "filter=nothing") == []


def test_the_late_rank_is_named_among_many(tmp_path):
    rows, lateness = [10] * 1000, [0.001] * 1000
    rows[900], lateness[700] = 0, 0.5
    write(tmp_path / "r", {1: {"x": 1}, 2: {"x": 1}}, rows=rows, lateness=lateness)
    write(tmp_path / "even", {1: {"x": 1}}, rows=[1, 1], lateness=[0, 0.002])
    web = client(tmp_path)
    table = web.get("/view/ranks?run=r").json
    assert (table["total"], table["culprit"]) == (1000, 700)
    assert table["rows"][0] == {"rank": 700, "rows": 10, "lateness": 0.5, "came_last": 1}
    assert len(table["rows"]) <= 32 and 900 in [row["rank"] for row in table["rows"]]
    assert web.get("/view/ranks?run=even").json["culprit"] is None


def test_the_command_serves_on_loopback_and_says_why_it_cannot(tmp_path):
    with server(tmp_path / "new") as (_, address):
        assert address.startswith("http://127.0.0.1:")
        assert fetch_json(address + "api/runs")[0]["state"] == "waiting"
        with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
            fetch(address + "api/runs/other/history")
        refusal.value.close()
        port = address.rstrip("/").rpartition(":")[2]
        taken = run([sys.executable, "-m", "fleetmetrics", "serve", tmp_path, "--port", port])
        assert taken.status == 1 and "Choose another --host or --port" in taken.err


@pytest.mark.parametrize("token", ["", "short"])
def test_another_address_needs_a_token(tmp_path, monkeypatch, capsys, token):
    from fleetmetrics._cli.main import main

    monkeypatch.setenv("FLEETMETRICS_TOKEN", token)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It went on to listen."))
    monkeypatch.setattr("warnings.showwarning", None)  # main replaces it.
    assert main(["serve", str(tmp_path), "--host", "0.0.0.0"]) == 1
    assert "FLEETMETRICS_TOKEN" in capsys.readouterr().err
