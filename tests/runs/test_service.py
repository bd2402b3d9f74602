"""The service's routes. The page itself is in test_live.py."""

import csv
import io
import math
import re
import shutil
import socket
import subprocess
import sys
import urllib.error
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

import fleetmetrics as fm
from benchmarks.serving import at, fetch, fetch_json, server
from fleetmetrics._runs.writer import RunWriter
from fleetmetrics._service.app import Settings, create_app

from ..launching import run
from .test_history import dump
from .writing import entry, write

TOKEN = "0123456789abcdef"


def client(*folders, token=None, **settings):
    return create_app(folders, Settings(token, **settings)).test_client()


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
    lines = web.get("/view/charts", query_string={"run": names}).json["lines"]
    assert [line["run"] for line in lines] == names[:4]
    assert len(web.get("/view/runs").json["runs"]) == 7
    for name in names:
        assert [web.get(f"/view/{view}?run={name}").status_code for view in ("slices", "ranks")] == [200, 200]
    write(tmp_path / "waiting", steps)
    write(tmp_path / "finished", {3: {"x": 3}})
    assert states(web)["waiting"] == states(web)["finished"] == "live"


def test_a_stall_is_judged_by_the_pace_of_the_run(tmp_path):
    for name, ages in {"slow": (2000, 1000), "fast": (1001, 1000), "new": (100,)}.items():
        writer = RunWriter(tmp_path / name)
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
    guarded = client(tmp_path, token=TOKEN)
    for path in ("/", "/metrics", "/api/runs", "/view/charts", "/api/runs/r/history", "/absent"):
        for header in ("", "Bearer", f"Bearer {TOKEN}x", "Bearer é", "Basic !", f"Digest username={TOKEN}"):
            assert guarded.get(path, headers={"Authorization": header}).status_code == 401
        assert guarded.get(path, query_string={"token": TOKEN[:-1]}).status_code == 401
    for path in ("/", "/metrics", "/api/runs"):  # As through a proxy that keeps Host.
        for proof in ({"auth": ("anyone", TOKEN)}, {"query_string": {"token": TOKEN}}):
            with guarded.get(path, base_url="http://example.test", **proof) as answer:
                assert answer.status_code == 200 and "Set-Cookie" not in answer.headers
    assert guarded.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert guarded.get("/").www_authenticate.type == "basic"
    assert guarded.get("/?token=old").www_authenticate.type == "bearer"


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
        return web.get(f"/view/charts?run=r&filter=AUC{query}").json["lines"][0]

    assert web.get("/view/charts?run=r").json["names"] == ["m/auc", "m/count"]
    whole = line()
    assert len(whole["step"]) < 500 and {0, 777, 1234, 1999} <= set(whole["step"])
    assert whole["y"] == [values[step] for step in whole["step"]]
    assert whole["high"] == [value + 1 for value in whole["y"]]
    assert line("&from=776&to=778")["y"] == [0.5, 0.9, 0.5]
    writer.append(entry(2000, {"m/auc": math.inf}))
    assert line("&from=1999")["y"] == [0.5, None]
    write(tmp_path / "r", {2: {"m/auc": 0.75}})
    assert line()["y"] == [0.5, 0.5, 0.75]


def test_smoothing_time_and_the_csv_agree_with_the_history(tmp_path):
    writer, name = RunWriter(tmp_path / "=run"), "m/=1,é/auc"
    for step, value in enumerate([1e300, 2.0, 4.0, math.nan, 9.0, 1.0]):
        writer.append(entry(10 * step, {("m", "=1,é", "auc"): value}, ago=100 - 7 * step))
    web, history = client(tmp_path), fm.history(tmp_path / "=run")
    query = {"run": "=run", "name": name, "smooth": 2, "x": "time", "from": 10}
    (line,) = web.get("/view/chart", query_string=query).json
    assert (line["step"], line["y"]) == ([20, 30, 40, 50], [3, None, 9, 5])
    assert line["x"] == [row["time"] - history[0]["time"] for row in history[2:]]
    rows = list(csv.DictReader(io.StringIO(web.get("/view/chart.csv", query_string=query).text)))
    assert [(row["value"], row["smoothed"]) for row in rows] == [
        ("4.0", "3.0"),
        ("", ""),
        ("9.0", "9.0"),
        ("1.0", "5.0"),
    ]
    assert [float(row["time"]) for row in rows] == [row["time"] for row in history[2:]]
    assert {(row["run"], row["figure"]) for row in rows} == {("'=run", name)}


def test_the_filter_finds_a_figure_by_its_name(tmp_path):
    overall = ["click/auc", "click/auc_error_bound", "click/auc_stderr", "click/pr_auc", "land/auc"]
    slices = [("land", key, "auc") for key in ("br", "de", "new york")]
    write(tmp_path / "r", {1: dict.fromkeys(overall + slices, 0.5)})
    web = client(tmp_path)
    for text, names in {
        "click/auc": ["click/auc"],
        "land/br/auc": ["land/br/auc"],
        "land/new york/auc": ["land/new york/auc"],
        "land/auc, land/de/auc": ["land/auc", "land/de/auc"],
        "*/auc": ["click/auc", "land/auc"],
        "land/*/auc": ["land/br/auc", "land/de/auc", "land/new york/auc"],
        "PR_ br": ["click/pr_auc", "land/br/auc"],
        "nothing": [],
    }.items():
        assert web.get("/view/charts", query_string={"run": "r", "filter": text}).json["names"] == names


def test_nested_runs_keep_their_names_and_show_settings_and_best_values(tmp_path):
    curves = {
        "auc": [0.5, 0.75, 0.625],
        "loss/mean": [3, 1, 2],
        "copc": [0.5, 1.25, 2],
        "x": [1, 2, math.nan],
    }
    writer = RunWriter(tmp_path / "exp1/seed0")
    writer.config = {"lr": 0.5, "adam": {"beta": 0.9}}
    for step in range(3):
        writer.append(entry(10 * step, {name: values[step] for name, values in curves.items()}))
    web = client(tmp_path)
    assert [(run["name"], run["config"]) for run in web.get("/api/runs").json] == [
        ("exp1/seed0", writer.config)
    ]
    for folder in ("exp2/seed0", "exp1/seed0/eval", "a/b/c/d"):
        write(tmp_path / folder, {1: {"y": 1}})
    assert list(states(web)) == ["a/b/c/d", "exp1/seed0", "exp1/seed0/eval", "exp2/seed0"]
    assert web.get("/api/runs/exp2/seed0/history").json == fm.history(tmp_path / "exp2/seed0")
    runs = web.get("/view/runs", query_string={"column": list(curves)}).json["runs"]
    assert runs[0]["figures"] == {}
    assert {name: tuple(each.values()) for name, each in runs[1]["figures"].items()} == {
        "auc": (0.625, 0.75, 10),
        "loss/mean": (2, 1, 10),
        "copc": (2, 1.25, 10),
        "x": (None, None, None),
    }


def test_the_worst_slices_come_first(tmp_path):
    trends = {"10": [0.5, 0.75, 1], "9": [1, 1, 0.25], "late": [None, 0.75, 0.5], "gone": [0.5, None, None]}
    steps = {
        step: {
            ("land", key, name): len(key) if name == "count" else trend[step]
            for key, trend in trends.items()
            for name in ("count", "auc", "logloss", "copc")
            if trend[step] is not None
        }
        for step in range(3)
    }
    write(tmp_path / "r", steps)
    web = client(tmp_path / "r")

    def column(name, query=""):
        return [row[name] for row in web.get(f"/view/slices?run=r&{query}").json["rows"]]

    assert column("slice") == column("slice", "figure=land/copc") == ["9", "late", "10", "gone"]
    assert column("trend") == [trends[key] for key in column("slice")]
    assert column("slice", "figure=land/logloss") == ["10", "late", "9", "gone"]
    assert column("slice", "sort=slice&most=2") == ["9", "10"]
    assert column("rows", "sort=-rows") == [4, 2, 1, None]
    assert column("value", "filter=10&to=1") == [0.75]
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


def test_the_command_is_private_by_default_and_says_why_it_cannot_listen(tmp_path):
    with server(tmp_path / "new") as (_, address):
        assert re.fullmatch(r"http://127.0.0.1:\d+/\?token=[0-9a-f]{32}", address)
        assert "<title>" in fetch(address)
        assert fetch_json(at(address, "api/runs"))[0]["state"] == "waiting"
        for status, route in {
            "404": at(address, "api/runs/other/history"),
            "401": address.partition("?")[0] + "api/runs",
        }.items():
            with pytest.raises(urllib.error.HTTPError, match=status) as refusal:
                fetch(route)
            refusal.value.close()
        port = urlsplit(address).port
        taken = run([sys.executable, "-m", "fleetmetrics", "serve", tmp_path, "--port", port])
        assert taken.status == 1 and "Choose another --host or --port" in taken.err


@pytest.fixture
def serve(tmp_path, monkeypatch, capsys):
    """Runs the command with no socket. Gives what it printed, and a client if it went on to serve."""
    from fleetmetrics._cli.main import main

    def start(token, *flags):
        clients, listener = [], SimpleNamespace(getsockname=lambda: ("", 8765))
        monkeypatch.setenv("FLEETMETRICS_TOKEN", token)
        monkeypatch.setattr(socket, "create_server", lambda *_, **__: listener)
        monkeypatch.setattr("waitress.serve", lambda app, **_: clients.append(app.test_client()))
        monkeypatch.setattr("warnings.showwarning", None)  # main replaces it.
        assert main(["serve", str(tmp_path), *flags]) == 1 - len(clients)
        return "".join(capsys.readouterr()), *clients

    return start


def test_a_token_is_made_given_or_waived(serve):
    made = set()
    for flags in ([], ["--host", "0.0.0.0"]):
        said, web = serve("", *flags)
        made.add(token := re.findall(r"http://127.0.0.1:8765/\?token=(\w+)", said)[0])
        assert [web.get(f"/metrics{query}").status_code for query in ("", f"?token={token}")] == [401, 200]
    assert len(made) == 2
    said, web = serve(TOKEN)
    assert TOKEN not in said and web.get("/metrics").status_code == 401
    assert web.get("/metrics", auth=("", TOKEN), base_url="http://proxy.example.test").status_code == 200
    said, web = serve("", "--no-token")
    assert "every user" in said and web.get("/metrics").status_code == 200


def test_another_address_needs_a_long_token(serve):
    (said,) = serve("short", "--host", "0.0.0.0")
    assert "FLEETMETRICS_TOKEN needs 16" in said
    (said,) = serve(TOKEN, "--host", "0.0.0.0", "--no-token")
    assert "only on loopback" in said
