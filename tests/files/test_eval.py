import gzip
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.metrics import mean_absolute_error, roc_auc_score

import fleetmetrics as fm

from ..cases import assert_same, grouped_by_sklearn, shared

ROWS = [(1, 0.9), (0, 0.25), (1, 0.125), (0, 0.5), (0, 0.001)]
BODY = "".join(f"{label},{score}\n" for label, score in ROWS)
CLEAN = "label,score\n" + BODY
NUMBERED = ["--label", "1", "--score", "2"]
SAME = {
    "bom-and-crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"),),
    "cr": (CLEAN.replace("\n", "\r"),),
    "mixed-newlines": (CLEAN.replace("\n", "\r\n", 2),),
    "no-last-newline": (CLEAN.strip(),),
    "tabs": (CLEAN.replace(",", "\t"),),
    "spaces": (CLEAN.replace(",", " "),),
    "semicolons": (CLEAN.replace(",", ";"),),
    "decimal-commas": (CLEAN.replace(",", ";").replace(".", ","),),
    "decimal-commas-no-header": (BODY.replace(",", ";").replace(".", ","), *NUMBERED),
    "blank-lines": ("\n" + CLEAN.replace("\n", "\n\n  \n,\n"),),
    "title": ("Model 7, label and score\n\n" + CLEAN,),
    "padded-title": ("Report,\n,\n" + CLEAN,),
    "title-and-numbers": ("Report\n" + CLEAN, *NUMBERED),
    "true-false": (CLEAN.replace("\n1,", "\nTrue,").replace("\n0,", "\nFALSE,"),),
    "float-labels": (CLEAN.replace("\n1,", "\n1.0,").replace("\n0,", "\n0.0,"),),
    "minus-one": (CLEAN.replace("\n0,", "\n-1,"), "--positive", "1.0"),
    "words": (BODY.replace("1,", "spam,").replace("0,", "ham,"), "--positive", "spam", *NUMBERED),
    "case-and-padding": (CLEAN.replace("label,score", "LABEL,Pred").replace(",", " , "),),
    "quoted": ("".join(f'"{a}","{b}","x,\n""y"""\n' for a, b in [("label", "score"), *ROWS]),),
    "no-header": (BODY, *NUMBERED),
    "pandas-header": ("0,1\n" + BODY, *NUMBERED, "--header"),
    "json-lines": (
        "\ufeff" + "".join(json.dumps({"Score": s, "label": bool(y)}) + "\r\n\n" for y, s in ROWS),
    ),
    "paddle": ("".join(f"i\t\tlabel:1:{y}\tpred:2:{1 - s},{s}\n(0,0,w)1,2\n" for y, s in ROWS),),
    "old-paddle": ("".join(f"i\tc\tlabel:1:{y}\tpred:2:{1 - s}:{s}\n" for y, s in ROWS),),
    "simple-paddle": ("".join(f"{y}\t{1 - s} {s}\n" for y, s in ROWS), *NUMBERED),
}
EXPECTED = fm.CTR()([score for _, score in ROWS], [label for label, _ in ROWS])


@pytest.fixture
def evaluate(cli):
    def of(content, *flags, name="a [1]'s*.csv"):
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("eval", name, *flags)

    return of


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("spelling", SAME.values(), ids=SAME.keys())
def test_files_as_people_save_them(evaluate, spelling, zipped):
    text, *flags = spelling
    assert_same(evaluate(gzip.compress(text.encode()) if zipped else text, *flags).figures, EXPECTED)


def test_parquet(cli):
    label, score = zip(*ROWS, strict=True)
    user = pa.array([2**64 - 1, 2**64 - 1, 2**64 - 2, 2**64 - 2, None], pa.uint64())
    parquet.write_table(
        pa.table({"label": np.array(label, bool), "score": score, "user": user}), "a", row_group_size=2
    )
    assert_same(cli("eval", "a").figures, EXPECTED)
    assert "a, row 5: the group cell is empty" in cli("eval", "a", "--group", "user").refusal
    assert (
        cli("eval", "a", "--group", "user", "--skip-invalid").figures.items()
        >= {"groups": 2, "omitted": 1}.items()
    )


BAD_ROWS = {
    "1,oops": "row 3 (line 5): the score cell is 'oops'",
    "1,": "row 3 (line 5): the score cell is empty",
    "1,nan": "the score cell is 'nan'",
    "1,1.5": "the score cell is '1.5'",
    "1,50%": "the score cell is '50%'",
    "0.5,0.5": "the label cell is '0.5'",
    "2,0.5": "--positive",
    "label,score": "the score cell is 'score'",
    "1": "line 5: '1' is no row",
    "1,0.5,7": "it has 3 cells, and the table has 2",
    "# 1,0.5": "the label cell is '# 1'",
}


@pytest.mark.parametrize("row", BAD_ROWS)
def test_a_bad_row_is_an_error_or_is_counted(evaluate, row):
    lines = CLEAN.splitlines()
    text = "\n".join([*lines[:3], " ", row, *lines[3:]])
    assert BAD_ROWS[row] in evaluate(text, name="a.csv").refusal
    assert_same(evaluate(text, "--skip-invalid").figures, {**EXPECTED, "omitted": 1})


REFUSED = {
    "bad-first-row": ("1,oops\n" + BODY, NUMBERED, "row 1 (line 1): the score cell is 'oops'"),
    "short-first-row": ("1\n" + BODY, NUMBERED, "line 1"),
    "wide-last-row": (CLEAN + "1,0.5,7\n", [], "line 7"),
    "row-above-header": ("1,0.5\n" + CLEAN, [], "above the header"),
    "numbers-as-header": ("0,1\n" + BODY, NUMBERED, "--no-header"),
    "no-header": (BODY, [], "Give --score"),
    "unknown-column": (CLEAN, ["--weight", "w"], "no column 'w' among 'label', 'score'"),
    "column-0": (CLEAN, ["--score", "0"], "no column '0'"),
    "two-scores": ("label,score,pred\n1,0.5,0.5\n", [], "more than one column"),
    "stray-quote": (
        'label,score,note\n1,0.5,"a\n0,0.25,b\n1,0.75,c"\n',
        ["--skip-invalid"],
        "line 2: a quote",
    ),
    "thousands": ("label;score;w\n1;1;1,234\n", ["--weight", "w"], "thousands"),
    "dotted-thousands": ("label;score;w\n1;0,5;1.234\n", ["--weight", "w"], "thousands"),
    "no-such-positive": (CLEAN, ["--positive", "yes"], "No label is 'yes'"),
    "header-only": ("label,score", [], "no rows"),
    "empty": ("", [], "is empty"),
    "utf-16": (CLEAN.encode("utf-16"), [], "UTF-8"),
    "cut-gzip": (gzip.compress((CLEAN + BODY * 99_999).encode())[:-30], [], "cannot be read"),
    "cut-parquet": (b"PAR1 and no more", [], "cannot be read"),
    "cut-json": ('{"label": 1, "score": 0.5}\n{"label": 1, "sco', [], "line 2"),
    "json-lacks-a-key": (
        '{"label": 1, "score": 0.5}\n{"label": 1}',
        [],
        "row 2 (line 2): the score cell is empty",
    ),
    "json-array": ('[{"label": 1, "score": 0.5}]', [], "JSON Lines"),
    "cut-paddle": ("a\t\tlabel:1:0\tpred:2:0.5,0.5\nb\t\tlabel:1:0\tpred:2:0.5", [], "line 2"),
}


@pytest.mark.parametrize(("content", "flags", "message"), REFUSED.values(), ids=REFUSED.keys())
def test_refusals_name_the_cause(evaluate, content, flags, message):
    assert message in evaluate(content, *flags).refusal


def test_paths(cli):
    Path("a.csv").write_text(CLEAN)
    assert "count twice" in cli("eval", "a.csv", "./a.csv").refusal
    assert "b.csv cannot be read" in cli("eval", "b.csv").refusal
    assert "count twice" in cli("eval", ".", "a.csv").refusal


def test_a_bad_row_far_into_a_file_is_placed_and_memory_is_fixed(evaluate, cli):
    assert "row 1500001 (line 1500002)" in evaluate(CLEAN + BODY * 299_999 + "1,x\n", name="a.csv").refusal
    tracemalloc.start()
    assert cli("eval", "a.csv", "--skip-invalid").figures["count"] == 1_500_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # Holding the two columns would take 24 MB.


@pytest.fixture
def parts(tmp_path):
    rng = np.random.default_rng(0)
    p, y, w = rng.random(900).round(5), rng.random(900) < 0.4, rng.integers(0, 4, 900)
    user, place = rng.choice(["007", "7", "é", str(2**70)], 900), rng.choice(["x", "y"], 900)
    lines = [",".join(map(str, row)) + "\n" for row in zip(p, y, w, user, place, strict=True)]
    paths = [tmp_path / f"part-{index}.csv" for index in range(3)]
    for index, path in enumerate(paths):
        path.write_text("pred,label,w,user,place\n" + "".join(lines[index::3]), encoding="utf-8")
    return [*paths, "--weight", "w", "--exact", "--group", "user", "--by", "place"], p, y, w, user, place


def test_exact_grouped_and_sliced(cli, parts):
    arguments, p, y, w, user, place = parts
    figures = cli("eval", *arguments, "--output", "all.npz", "--html", "a.html").figures
    for prefix, rows in (("", place != ""), ("x/", place == "x")):
        expected = grouped_by_sklearn(p[rows], y[rows], user[rows], w[rows])
        expected["auc"] = roc_auc_score(y[rows], p[rows], sample_weight=w[rows])
        assert {name: figures[prefix + name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert_same(fm.aggregate("all.npz"), figures)


def test_regression(cli, parts):
    arguments, p, _, w, _, _ = parts
    figures = cli("eval", *arguments[:3], "--task", "regression", "--label", "w").figures
    assert figures["mae"] == pytest.approx(mean_absolute_error(w, p))


def test_rows_with_no_key_are_omitted(evaluate):
    figures = evaluate(
        "label,score,k\n1,0.5,a\n1,x,a\n1,0.5,\n1\n", "--by", "k", "--exact", "--skip-invalid"
    ).figures
    assert figures.items() >= {"count": 1, "omitted": 3, "a/omitted": 1}.items()


@pytest.mark.heavy
def test_slicing_by_user_points_to_group(evaluate):
    assert (
        "--group"
        in evaluate("label,score,k\n" + "".join(f"1,1,{k}\n" for k in range(1_000_001)), "--by", "k").refusal
    )


@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.heavy)])
def test_eval_under_mpirun(cli, mpirun, parts, ranks):
    command = ["-m", "fleetmetrics", "eval", *parts[0], "--format", "json", "--html", "a.html"]
    assert json.loads(mpirun.python(ranks, *command).ok().out) == pytest.approx(
        json.loads(cli(*command[2:]).out)
    )
    with open(parts[0][2], "a") as file:
        file.write("7,1,1,a,x\n")
    failed = mpirun.python(ranks, *command)
    assert (failed.status, failed.err.count("part-2.csv, row 301"), "Traceback" in failed.err) == (
        1,
        1,
        False,
    )


@pytest.mark.parametrize(
    ("files", "flags", "name", "expected"),
    [
        (["paddle/part-000-00000", "paddle/part-001-00000"], "--exact", "auc", 0.9393138573899674),
        (
            ["paddle/part-000-00000", "paddle/part-001-00000"],
            "--exact --score concat_0.tmp_0",
            "auc",
            0.9393138573899674,
        ),
        (
            ["yardstick_two_class.csv"],
            "--score Class1 --positive Class1 --weight weight --exact",
            "auc",
            0.9324405222925298,
        ),
        (
            ["yardstick_solubility.csv"],
            "--task regression --label solubility --weight weight",
            "mae",
            0.5682938341166234,
        ),
        (["open_bandit_bts_men.csv"], "--score propensity_score --group segment", "groups", 34),
    ],
)
def test_known_results(cli, files, flags, name, expected):
    assert cli("eval", *map(shared, files), *flags.split()).figures[name] == pytest.approx(
        expected, abs=1e-12
    )


@pytest.mark.parametrize("dialect", ["id_content", "id_only", "no_id", "with_param", "simple_mode"])
def test_paddles_dialects(cli, dialect):
    flags = NUMBERED if dialect == "simple_mode" else []
    figures = cli("eval", shared(f"paddle/dialects/dump_{dialect}.txt"), *flags).figures
    assert (figures["count"], figures["auc"]) == (3, 1)
    assert figures["predicted_ctr"] == pytest.approx((0.225387 + 0.622459 + 6.14417e-06) / 3, abs=1e-6)
