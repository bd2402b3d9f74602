"""`fleetmetrics explain`."""

import csv
import io
import json

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT
from ..test_explain import broken, fed, in_cross, traffic

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

ERRORS = ("--task", "regression", "--figure", "mae")
CROSS, GAMES = {"land": "br", "device": "2"}, {"app": "games"}


def write(path, rows):
    rows = {"user_id" if name == "unit" else name: column for name, column in rows.items()}
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(rows), path)
        return
    lines = zip(*(np.asarray(column).tolist() for column in rows.values()), strict=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(dict(zip(rows, line, strict=True))) + "\n" for line in lines)
        else:
            csv.writer(file).writerows([rows, *lines])


def findings(printed):
    assert printed.status == 0, printed.err
    return json.loads(printed.out)


def named(printed):
    return [(each["kind"], each["segment"]) for each in findings(printed)]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.jsonl"])
def test_one_file_with_no_columns_named(cli, tmp_path, name):
    rows, rng = traffic(n=5000), np.random.default_rng(5)
    age, os = np.sort(rng.integers(20, 70, 5000)), rng.choice(np.array(["ios", "linux", None]), 5000)
    more = {"age": age, "os": os, "row": np.arange(5000), "year": np.full(5000, 2026), "store_id": age % 4}
    is_missing = np.equal(os, None)
    write(tmp_path / name, {**rows, **more, "pred": rows["pred"] + 3 * (age >= 60) + 1.5 * is_missing})
    printed = cli("explain", name, *ERRORS)
    found = findings(printed)
    assert [each["segment"] for each in found] == [{"age": "60 or more"}, {"os": None}, GAMES]
    assert [each["rows"] for each in found[:2]] == [(age >= 60).sum(), is_missing.sum()]
    assert "'land', 'device', 'app', 'age' in ranges, 'os', 'store_id'; left out" in printed.err
    assert "'row' (ids), 'year' (only one value); rows with the same 'user_id' count" in printed.err


def test_two_files_give_what_the_library_gives(cli, tmp_path):
    old, new = traffic(), broken(traffic(1, games=0.5))
    write(tmp_path / "old.csv", {**old, "device": old["device"].astype(float), "note": old["app"]})
    write(tmp_path / "new.parquet", dict(reversed(new.items())))
    printed = cli("explain", "old.csv", "new.parquet", *ERRORS)
    assert (
        named(printed) == [("mix", GAMES), ("change", CROSS)] and "'note' (on one side only)" in printed.err
    )
    expected = fleet.explain(fed(old), fed(new), figure="mae")
    for key in ("effect", "rows", "share", "value", "baseline", "baseline_share"):
        assert [each[key] for each in findings(printed)] == pytest.approx([each[key] for each in expected])
    for name, rows in (("old", old), ("new", new)):
        fleet.dump(fed(rows), tmp_path / name)
    assert cli("explain", "old", "new", "--figure", "mae", "--format", "table").out == f"{expected}\n"
    assert "--depth is for files of predictions" in cli("explain", "old", "--depth", 1).refusal
    assert "rmse, mse, mae" in cli("explain", "old", "--figure", "auc").refusal
    only = cli("explain", "old.csv", "new.parquet", *ERRORS, "--features", "app,land", "--depth", 1)
    assert named(only) == [("mix", GAMES), ("change", {"land": "br"})]


def test_two_columns_of_clicks_with_labels_apart(cli, tmp_path):
    rows, rng = traffic(), np.random.default_rng(5)
    p = rng.uniform(0.05, 0.5, 12_000)
    keys = {name: rows[name] for name in ("land", "app", "unit")}
    write(tmp_path / "a.csv", {**keys, "old": p, "new": np.where(in_cross(rows), 1 - p, p)})
    write(tmp_path / "y.csv", {"click": (rng.random(12_000) < p).astype(int), "device": rows["device"]})
    both = ("explain", "a.csv", "--baseline", "old", "--candidate", "new", "--labels", "y.csv")
    assert named(cli(*both)) == [("change", CROSS)]
    lines = cli(*both, "--format", "table").out.splitlines()
    assert lines[0].startswith("ne rose from") and "got worse" in lines[2] and "unexplained" in lines[3]


def test_predicted_classes(cli, tmp_path):
    rows = traffic(n=3000)
    guess = np.where(rows["pred"] < 2, rows["land"], "de")
    write(tmp_path / "a.csv", {"label": rows["land"], "guess": guess, "app": rows["app"]})
    printed = cli("explain", "a.csv", "--task", "multiclass", "--predicted", "guess")
    assert named(printed) == [("level", GAMES)] and "independent" in printed.err
    assert findings(printed)[0]["value"] == pytest.approx(
        (guess == rows["land"])[rows["app"] == "games"].mean()
    )


def test_users_text_stays_text(cli, tmp_path):
    pytest.importorskip("jinja2"), pytest.importorskip("matplotlib")
    for name, rows in (("old.csv", traffic(n=3000)), ("new.csv", traffic(1, n=3000, games=0.6))):
        app = np.where(rows["app"] == "games", "<script>\x1b[2J", rows["app"])
        write(tmp_path / name, {"pred": rows["pred"], "label": rows["label"], "=app": app})
    both = ("explain", "old.csv", "new.csv", *ERRORS)
    words = cli(*both, "--format", "table", "--html", "why.html").out
    page = (tmp_path / "why.html").read_text()
    assert "\x1b" not in words + page and "<script" not in page
    assert all(text in page for text in ("Why mae moved", "&lt;script&gt;", "grew from", "Left unexplained"))
    (line,) = csv.DictReader(io.StringIO(cli(*both, "--format", "csv").out))
    assert line["segment"].startswith("'=app") and float(line["effect"]) == pytest.approx(0.4, rel=0.15)


def test_what_is_refused(cli, tmp_path):
    rows = traffic(n=30_000)
    write(
        tmp_path / "a.parquet",
        {**rows, "url": [f"/page/{each}" for each in range(30_000)], "os": rows["unit"] % 2},
    )
    write(tmp_path / "bare.csv", {"pred": [1, 2], "label": [1, 3]})
    wide = cli("explain", "a.parquet", *ERRORS, "--features", "land,device,app,os,url")
    assert "Leave 'url'" in wide.refusal and "out of --features" in wide.refusal
    assert (
        "Give --features a column's name" in cli("explain", "a.parquet", *ERRORS, "--features", "lnd").refusal
    )
    assert "No column is left" in cli("explain", "bare.csv", *ERRORS).refusal
    assert cli("explain", "a.parquet", "--by", "land").status == 2
    fleet.dump(fm.CTR(), tmp_path / "plain")
    assert "fm.Segments(metric" in cli("explain", "plain").refusal


def test_ranks_share_the_files(cli, mpirun, tmp_path):
    rows = broken(traffic())
    for part, where in enumerate((rows["land"] == "de", rows["land"] != "de")):
        (tmp_path / "day").mkdir(exist_ok=True)
        write(tmp_path / "day" / f"part-{part}.csv", {name: column[where] for name, column in rows.items()})
    out = mpirun.python(2, "-m", "fleetmetrics", "explain", "day", *ERRORS).ok().out
    assert out == cli("explain", "day", *ERRORS, "--format", "table").out and "br and device = 2" in out


def test_columns_that_come_from_the_score_hide_no_cause(cli, tmp_path):
    rows = traffic(n=3000)
    error, code = np.abs(rows["pred"] - rows["label"]), np.arange(3000) % 3
    write(tmp_path / "a.csv", {**rows, "absError": error, "is_correct": error < 2, "error_code": code})
    printed = cli("explain", "a.csv", *ERRORS)
    assert named(printed) == [("level", GAMES)]
    assert "'error_code'; left out 'absError', 'is_correct' (named as a result)" in printed.err
    p = np.random.default_rng(0).random(3000)
    write(
        tmp_path / "a.csv", {"truth": np.where(code, "Yes", "No"), "Yes": p, "No": 1 - p, "app": rows["app"]}
    )
    assert "'app'; left out 'No' (named as a class)" in cli("explain", "a.csv", "--positive", "Yes").err


def test_skipped_rows_are_counted_in_the_answer(cli, tmp_path):
    rows = traffic(n=1000)
    write(tmp_path / "old.csv", rows)
    write(tmp_path / "new.csv", {**rows, "pred": np.where(np.arange(1000) < 70, np.nan, rows["pred"])})
    words = cli("explain", "old.csv", "new.csv", *ERRORS, "--skip-invalid", "--format", "table").out
    assert "70 row(s) of the candidate were skipped as invalid" in words and "baseline were" not in words


def test_runs_and_logs_are_sent_to_the_commands_that_read_them(cli, tmp_path):
    assert "--by doc.FIELD" in cli("explain", ROOT / "tests/fixtures/lm-eval/new", "--value", "acc").refusal
    (tmp_path / "run").write_text("q1 Q0 a 1 0.9 r\nq1 Q0 b 2 0.7 r\n")
    (tmp_path / "qrels").write_text("q1 0 a 0\nq1 0 b 1\n")
    assert "A TREC run is a ranking" in cli("explain", "run", "--labels", "qrels").refusal


@pytest.mark.parametrize("score", [-3, 3])
def test_it_does_not_advise_the_flag_that_it_refuses(cli, tmp_path, score):
    write(tmp_path / "a.csv", {"score": [score, 7], "label": [0, 1], "land": ["de", "fr"]})
    said = cli("explain", tmp_path / "a.csv").refusal
    assert "turn them into probabilities" in said and "--any-scale" not in said
