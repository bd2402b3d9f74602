"""`eval` says what it read, stops where something else may be meant, and gives advice that works."""

import gzip
import json
import math
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from .predictions import table, text, warnings_of


def test_a_run_names_its_columns_and_the_positive_class(cli):
    text("Label,score,w / 1,0.9,1 / 0,0.1,2")
    said = cli("eval", "a.csv", "--weight", "3", "--format", "table").err
    assert said == "fleetmetrics: read: score 'score'; label 'Label'; weight 'w'; positive class 1\n"
    assert "read: score 'score'; label 'Label'" in cli("eval", "a.csv").err
    text("truth,prob / yes,0.9 / no,0.1")
    said = cli("eval", "a.csv", "--positive", "yes").err
    assert said == "fleetmetrics: read: score 'prob'; label 'truth'; positive class 'yes'\n"


SCORES, LABELS = [0.2, 0.4, 0.7, 0.9], [0, 1, 0, 1]
CELLS = {
    "s": SCORES,
    "y": LABELS,
    "i": [1, 2, 3, 4],
    "call": [0, 0, 1, 1],
    "rest": [0.8, 0.6, 0.3, 0.1],
    "margin": [-8.3, 2.5, -1.5, 3],
    "word": ["a", "b", "c", "a"],
}


def file_of(kind, columns):
    """`columns` is text such as "prob=s label=y", with the keys of CELLS."""
    cells = {name: CELLS[key] for name, key in (each.split("=") for each in columns.split())}
    if kind == "parquet":
        return table(**cells)
    rows = [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]
    if kind == "json":
        return text(" / ".join(map(json.dumps, rows)), "a.jsonl")
    return text(" / ".join(",".join(map(str, row)) for row in [cells, *map(dict.values, rows)]))


@pytest.mark.parametrize(
    "columns",
    [
        "true_label=y predicted_label=call predicted_probability=s",
        "id=i is_mobile=call converted=call y_true=y y_pred_proba=s",
        "Label=y Score=margin Probability=s Assigned=call",
        "label=y pred=call prob=s logit=rest",
        "GroundTruth=y modelScore=s prediction_id=i label_source=word",
        "is_click=y pCTR=s target_country=word",
        "label=y prob_0=rest prob_1=s",
        "x=rest y=margin outcome=y p=s",
    ],
)
def test_one_plausible_reading_needs_no_flags(cli, columns):
    for kind in ("csv", "json", "parquet"):
        printed = cli("eval", file_of(kind, columns))
        assert printed.figures["logloss"] == pytest.approx(log_loss(LABELS, SCORES))
        assert not warnings_of(printed)


@pytest.mark.parametrize(
    ("columns", "listed"),
    [
        ("id=i label=call probability=s observed_class=y", "the label: 'label', 'observed_class'"),
        ("label=call truth=y score_0=rest score_1=s", "the score: 'score_0', 'score_1'"),
        ("label=y score=s score_v2=rest", "the score: 'score', 'score_v2'"),
        ("id=i fraud=y risk=s", "it could be 'risk'"),
    ],
)
def test_otherwise_it_lists_the_candidates_and_a_command_that_works(cli, columns, listed):
    for kind in ("csv", "json", "parquet"):
        refusal = cli("eval", file_of(kind, columns), "--exact").refusal
        assert listed in refusal
        assert cli(*shlex.split(refusal.splitlines()[-1])[1:]).figures["auc"] == 0.75


def test_the_command_for_a_file_with_no_header_keeps_its_first_row(cli):
    refusal = cli("eval", text("0.2,0 / 0.4,1 / 0.7,0 / 0.9,1")).refusal
    assert cli(*shlex.split(refusal.splitlines()[-1])[1:]).figures["count"] == 4


def test_the_usual_names_of_a_regression(cli):
    assert cli("eval", text("Actual,Predicted / 10,12 / 20,19"), "--task", "regression").figures["mae"] == 1.5


def test_a_label_that_is_the_models_own_call(cli):
    rng = np.random.default_rng(0)
    p, y = rng.random(200), rng.integers(0, 2, 200)
    assert "own call" in cli("eval", table(label=p > 0.5, score=p, fraud=y)).refusal
    assert cli("eval", "a.parquet", "--label", "label").figures["auc"] == 1
    assert cli("eval", table(id=range(200), label=p > 0.5, score=p)).figures["auc"] == 1


CONFIDENT = "actual,predicted,prediction / a,a,0.9 / b,b,0.8"
KEYS = "score,label,k / 0.8,1,{} / 0.1,0,{}"
TIDY = "truth,.pred_No,.pred_Yes / No,0.9,0.1 / Yes,0.2,0.8"
#: A file, flags, the error, the flags that settle it, and the AUC then.
DOUBTS = {
    "hard": ("label,pred / 1,1 / 1,0 / 0,0 / 0,0", "", "all 0 or 1", "--score pred", 0.75),
    "confidence": (CONFIDENT, "--positive b", "No score .* under 0.5", "--predicted predicted", 1),
    "no-confidence": (
        "label,pred,p / 1,1,.9 / 0,0,.05",
        "--predicted pred",
        "leave out",
        "--as-is scores",
        0,
    ),
    "no-logits": ("label,prob / 1,.9 / 0,.2", "--from-logits", "Leave out", "--as-is scores", 1),
    "margins": (
        'label,rawPrediction / 1,"[-2,2]" / 0,"[1,-1]"',
        "--from-logits",
        "Spark",
        "--as-is scores",
        1,
    ),
    "high-scores": ("label,confidence / 1,0.9 / 0,0.6", "", "under 0.5", "--as-is scores", 1),
    "negatives": ("score,label / .8,y / .1,n / .9,eh", "--positive y", "'eh', 'n'", "--as-is labels", 0.5),
    "misspelt": ("y,label / .8,y / .1,y.", "--positive y --score y", "'y.'", "--as-is labels", 1),
    "other-class": (
        "truth,a,b / a,.9,.1 / b,.2,.8",
        "--score a --positive b",
        "negative",
        "--as-is scores",
        0,
    ),
    "tidymodels": (TIDY, "--score .pred_No --positive Yes", "a negative class", "--as-is scores", 0),
    "class-0": ("label,p0,p1 / 0,.9,.1 / 1,.2,.8", "--score p0", "a negative class", "--as-is scores", 0),
    "pair": ('label,prob / a,"[0.9,0.1]" / b,"[0.2,0.8]"', "--positive a", "either", "--classes a,b", 1),
    "pair-from-1": (
        'label,prob / 1,"[0.9,0.1]" / 2,"[0.2,0.8]"',
        "--positive 1",
        "either",
        "--classes 1,2",
        1,
    ),
    "odd-pairs": ('label,prob / 0,"[0.3,0.2]" / 1,"[0.2,0.8]"', "", "row 1.*sum to 1", "--from-logits", 1),
    "case": (KEYS.format("DE", "de"), "--by k", "'DE' and 'de'", "--as-is keys", 1),
    "spacing": (KEYS.format("a b", "a\xa0b"), "--by k", "separate slices", "--as-is keys", 1),
    "dot": (KEYS.format("Inc", "Inc."), "--by k", "'Inc' and 'Inc.'", "--as-is keys", 1),
    "width": (KEYS.format("JP", "\uff2a\uff30"), "--by k", "separate slices", "--as-is keys", 1),
    "zero-fraction": (KEYS.format(7, 7.0), "--by k", "'7' and '7.0'", "--as-is keys", 1),
    "spellings": (KEYS.format(7, 7.0), "--group k", "'7' and '7.0' are two keys", "--as-is keys", 1),
    "rounded": (KEYS.format("1.23457E+18", 5), "--by k", "rounded", "--as-is keys", 1),
    "unnamed-column": ("score,label / a,0.8,1 / b,0.1,0", "", "one cell short", "--header", 1),
    "missing-first-row": ("NA,NA / .8,1 / .1,0", "--score 1 --label 2", "row 1.*'NA'", "--skip-invalid", 1),
    "failed-first-row": ("#DIV/0!,None / .8,1 / .1,0", "--score 1 --label 2", "row 1", "--skip-invalid", 1),
}


@pytest.mark.parametrize(("content", "flags", "error", "cure", "auc"), DOUBTS.values(), ids=DOUBTS.keys())
def test_a_doubt_is_an_error_that_names_the_flag_that_settles_it(cli, content, flags, error, cure, auc):
    refusal = cli("eval", text(content), *flags.split()).refusal
    assert re.search(error, refusal) and cure.removesuffix(" a,b").removesuffix(" 1,2") in refusal
    assert cli("eval", "a.csv", *flags.split(), *cure.split()).figures["auc"] == auc


def test_what_is_not_in_doubt(cli):
    for content in (TIDY, "truth,No,Yes,predicted / No,0.9,0.1,No / Yes,0.2,0.8,Yes"):
        assert cli("eval", text(content), "--positive", "Yes").figures["auc"] == 1
    assert cli("eval", text(KEYS.format(7, 8.0)), "--by", "k").figures["8.0/count"] == 1
    text("label,p_a / a,0.9 / b,0.2 / c,0.1")
    assert cli("eval", "a.csv", "--positive", "a", "--score", "p_a").figures["auc"] == 1
    said = warnings_of(cli("eval", text("score,label / 0.8,1 / 0.1,0 / x,1 / 0.5"), "--skip-invalid"))
    assert re.search(r"2 of 4 rows were skipped.*row 3 \(line 4\): the score cell is 'x'", said)


def test_a_confidence_needs_two_classes(cli):
    text(CONFIDENT + " / c,c,0.6")
    assert "two classes" in cli("eval", "a.csv", "--positive", "b", "--predicted", "predicted").refusal


def test_a_copy_of_a_file_is_refused(cli):
    data = Path(text("score,label / 0.8,1 / 0.1,0", "few/x.csv")).read_bytes()
    Path("few/x.csv.gz").write_bytes(gzip.compress(data))
    assert "few/x.csv and few/x.csv.gz hold the same rows" in cli("eval", "few").refusal
    assert cli("eval", "few", "--as-is", "files").figures["count"] == 4
    p = np.random.default_rng(0).random(100).tolist()
    text(" / ".join(["score,label", *(f"{each},1" for each in p)]), "many/x.csv")
    table("many/x.parquet", score=p, label=[1] * 100)
    assert "hold the same rows" in cli("eval", "many").refusal
    for name, last in (("a", "0.1,0"), ("b", "0.2,0")):
        text("score,label / " + "0.9,1 / " * 70 + last, f"alike/{name}.csv")
    assert cli("eval", "alike").figures["count"] == 142


def test_output_replaces_only_a_file_of_its_own_kind(cli):
    files = text("score,label / 0.8,1", "d/part-0.csv"), text("score,label / 0.1,0", "d/part-1.csv")
    for flags in (["--html"], ["--overwrite", "--output"]):
        assert "would replace d/part-0.csv" in cli("eval", *flags, *files).refusal
    for page in ("d/report.html", "d/report"):
        figures = cli("eval", "d", "--html", page, "--output", "d/all.npz", "--overwrite").figures
        assert (figures["count"], figures["auc"]) == (2, 1)
    assert cli("eval", "d", "--html", page).figures["count"] == 2


def test_a_confidence_counts_for_the_predicted_class(cli):
    printed = cli("eval", text(CONFIDENT), "--positive", "b", "--predicted", "predicted")
    assert (printed.figures["auc"], warnings_of(printed)) == (1, "")
    assert printed.figures["logloss"] == pytest.approx(log_loss([0, 1], [0.1, 0.8]))
    text("label,pred,prob / 0,0,2 / 1,1,1 / 1,0,0.5")
    logloss = cli("eval", "a.csv", "--predicted", "pred", "--from-logits").figures["logloss"]
    assert logloss == pytest.approx(log_loss([0, 1, 1], 1 / (1 + np.exp([2, -1, 0.5]))), abs=1e-6)


def test_files_that_name_the_score_differently(cli):
    files = text("label,prob / 1,0.9"), text("label,pctr / 0,0.1", "b.csv")
    assert "differently: 'pctr', 'prob'" in cli("eval", *files).refusal
    assert cli("eval", *files, "--score", "2").figures["auc"] == 1


@pytest.mark.parametrize("mark", ["?", "NA", "<NA>", "null", ""])
def test_a_missing_label_is_no_negative(cli, mark):
    text(f"score,label / 0.8,yes / 0.1,no / 0.9,{mark}")
    assert "row 3 (line 4): the label cell is" in cli("eval", "a.csv", "--positive", "yes").refusal
    figures = cli("eval", "a.csv", "--positive", "yes", "--skip-invalid").figures
    assert (figures["auc"], figures["omitted"]) == (1, 1)


def test_several_scores_and_slicings_each_have_their_name(cli):
    rng = np.random.default_rng(0)
    a, b, y, k, m = rng.random(200), rng.random(200), *rng.integers(0, 2, (3, 200))
    table(a=a, b=b, label=y, k=k, m=m)
    figures = cli("eval", "a.parquet", "--score", "a", "--score", "b", "--exact").figures
    assert [figures["a/auc"], figures["b/auc"]] == pytest.approx([roc_auc_score(y, a), roc_auc_score(y, b)])
    figures = cli("eval", "a.parquet", "--score", "a", "--by", "k", "--by", "m", "--exact").figures
    for name, rows in {"k/1/auc": k == 1, "m/0/auc": m == 0, "k/auc": k >= 0}.items():
        assert figures[name] == pytest.approx(roc_auc_score(y[rows], a[rows]))


def test_a_comma_crosses_two_columns_unless_one_has_that_name(cli):
    text('score,label,a,b,"b,a" / 0.9,1,x,1,k / 0.1,0,x,1,k / 0.5,0,x,2,k / 0.5,1,y,1,k / 0.5,1,y,,k')
    figures = cli("eval", "a.csv", "--by", "a,b", "--skip-invalid").figures
    assert figures.items() >= {"x/1/auc": 1, "x/2/count": 1, "y/1/count": 1, "omitted": 1}.items()
    assert cli("eval", "a.csv", "--by", "b,a").figures["k/count"] == 5


def test_a_row_of_no_weight_may_hold_anything(cli):
    text("score,label,w,k / 0.9,1,1,7 / 0.1,0,1,7 / x,y,0,")
    figures = cli("eval", "a.csv", "--weight", "w", "--by", "k", "--group", "k").figures
    assert figures.items() >= {"count": 2, "7/gauc": 1}.items()


def test_an_id_is_one_key_in_every_kind_of_file(cli):
    files = [
        table("a.parquet", score=[0.9], label=[1], k=[12345678901]),
        table("b.parquet", score=[0.1], label=[0], k=[12345678901.0]),
        table("c.parquet", score=[0.2, 0.3], label=[0, 0], k=[12345678901.0, 0.5]),
        text("score,label,k / 0.3,0,12345678901"),
    ]
    figures = cli("eval", *files, "--by", "k", "--group", "k").figures
    assert (figures["12345678901/count"], figures["0.5/count"], figures["groups"]) == (4, 1, 1)
    assert cli("eval", *files[:2], files[3], "--group", "k").figures["groups"] == 1


@pytest.mark.parametrize("other", ["007", "+7", "0x7", "7.0", str(2**64 + 7)])
def test_ids_that_are_not_plain_integers_stay_apart(cli, other):
    files = text("score,label,k / 0.9,1,7 / 0.1,0,7"), text(f"score,label,k / 1,0,{other}", "b.csv")
    figures = cli("eval", *files, "--group", "k", "--as-is", "keys").figures
    assert (figures["gauc"], figures["groups_skipped"], figures["count"]) == (1, 1, 3)


@pytest.mark.parametrize("flag", ["--by", "--group"])
def test_a_nan_key_is_missing(cli, flag):
    for file in (
        table(score=[0.9, 0.1], label=[1, 0], k=[1.0, math.nan]),
        text("score,label,k / 0.9,1,NA / 0.1,0,nan"),
        text('{"score": 0.9, "label": 1, "k": 1} / {"score": 0.1, "label": 0, "k": NaN}', "a.jsonl"),
    ):
        assert "row 2" in cli("eval", file, flag, "k").refusal
        assert cli("eval", file, flag, "k", "--skip-invalid").figures["omitted"] == 1


@pytest.mark.parametrize(("ids", "limit"), [(np.float64([2**53]), "2^53"), (np.float32([2**24]), "2^24")])
def test_float_ids_that_may_be_rounded_are_refused(cli, ids, limit):
    table(score=[0.9], label=[1], k=ids)
    assert limit in cli("eval", "a.parquet", "--group", "k", "--skip-invalid").refusal


def test_binary_ids(cli):
    ids = [b"\xff\x00", b"\xff\x00", b"\xfe\x00", b"ab", b"a ", b" a"]
    for kind, slices in ((pa.binary(), 4), (pa.binary(2), 5)):
        table(score=[0.9, 0.1, 0.5, 0.5, 0.5, 0.5], label=[1, 0, 0, 0, 0, 0], k=pa.array(ids, kind))
        figures = cli("eval", "a.parquet", "--by", "k", "--group", "k").figures
        assert (figures["0xff00/auc"], figures["ab/count"], figures["groups_skipped"]) == (1, 1, slices - 1)


@pytest.mark.parametrize("end", ["\n", "\r", "\r\n"])
@pytest.mark.parametrize("flags", [[], ["--skip-invalid"]])
def test_a_quote_that_is_never_closed_is_an_error(cli, end, flags):
    rows = " / ".join(["label,score,note", *["1,0.9,a"] * 4, '0,0.2,"b', *["0,0.1,c"] * 4])
    assert "line 6: a quote" in cli("eval", text(rows, end=end), *flags).refusal
    assert "line 6: a quote" in cli("eval", text(rows + '"', end=end), *flags).refusal


#: A file, the place of the advice that suits it among those given, and a figure that following it gives.
ADVICE = {
    "prices": ("label,pred / 250000,240000.5 / 310000,330000.5", 0, "mae", 15000),
    "whole-prices": ("label,pred / 250000,240000 / 310000,330000", 0, "mae", 15000),
    "shares": ("label,pred / 0.25,0.5 / 0.75,0.5", 0, "mae", 0.25),
    "class-ids": ("label,pred / 0,0 / 1,2 / 2,2 / 3,3", 0, "acc", 0.75),
    "classes-1-and-2": ("label,pred / 1,1 / 2,2 / 1,2 / 2,2", 0, "acc", 0.75),
    "class-names": ("label,pred / cat,cat / dog,fox / fox,fox / dog,dog", 0, "acc", 0.75),
    "class-scores": ('label,pred / 0,"[0.8,0.1,0.1]" / 2,"[0.1,0.6,0.3]"', 0, "acc", 0.5),
    "counts": ("label,pred / 0,0 / 1,2 / 2,2 / 3,3", 1, "mae", 0.25),
    "grades": ("query,label,pred / a,0,7.5 / a,2,3.5 / a,3,-1", 0, "mrr", 0.5),
    "logits": ("label,pred / 1,2.5 / 0,-1 / 0,3", 0, "auc", 0.5),
    "percent": ("label,pred / 1,99.5 / 0,99.25 / 0,70", 0, "auc", 1),
}


@pytest.mark.parametrize(("content", "which", "name", "expected"), ADVICE.values(), ids=ADVICE.keys())
def test_following_the_advice_gives_the_right_figure(cli, content, which, name, expected):
    advice = re.findall(r"pass (--[^,;)]*)", cli("eval", text(content)).refusal)[which]
    flags = shlex.split(advice.replace("COL", "query"))
    assert cli("eval", "a.csv", *flags).figures[name] == pytest.approx(expected)


def test_no_advice_gives_a_figure_that_means_nothing(cli):
    assert "--from-logits" not in cli("eval", text("label,pred / 1,1.5" + " / 0,0.1" * 9)).refusal
    advice = re.search(r"pass (--[^)]*)", cli("eval", text("label,pred / 1,4.5 / 0,2.5")).refusal)[1]
    assert cli("eval", "a.csv", *advice.split()).figures == {"auc": 1, "count": 2}


def test_text_that_is_not_utf8(cli):
    text("label,score,town / 1,0.9,Köln / 0,0.1,Köln / 0,0.5,Liège,x", encoding="latin-1")
    assert "line 4: '0,0.5,Li?ge,x' is no row" in cli("eval", "a.csv").refusal
    assert cli("eval", "a.csv", "--skip-invalid").figures["count"] == 2
    assert "--encoding latin-1" in cli("eval", "a.csv", "--by", "town").refusal
    assert (
        cli("eval", "a.csv", "--by", "town", "--encoding", "latin-1", "--skip-invalid").figures["Köln/auc"]
        == 1
    )
    text("label,score / 1,0.9 / 0,0.1", encoding="utf-16")
    assert "--encoding utf-16" in cli("eval", "a.csv").refusal
    assert cli("eval", "a.csv", "--encoding", "utf-16").figures["auc"] == 1


@pytest.mark.parametrize("row", ["1,0.9,{}", '1,0.9,"{}"'])
@pytest.mark.parametrize("above", [0, 200])
def test_the_limit_on_a_row(cli, row, above):
    def with_cell_of(size):
        return text("label,score,note / " + "0,0.1,a / " * above + row.format("x" * size) + " / 0,0.1,a")

    assert cli("eval", with_cell_of(3 * 10**6)).figures["auc"] == 1
    assert re.search(f"line {above + 2}: .*limit of 16 MiB", cli("eval", with_cell_of(2**24)).refusal)


def test_the_limit_on_columns(cli):
    def with_columns(count):
        return text(" / ".join(start + ",x" * (count - 2) for start in ("label,score", "1,0.9", "0,0.1")))

    assert cli("eval", with_columns(5000)).figures["auc"] == 1
    assert "100,001 columns, and the limit is 100,000" in cli("eval", with_columns(100_001)).refusal


@pytest.mark.parametrize("step", ["_readers.predictions.check", "_cli.outputs.finish"])
def test_running_out_of_memory_is_a_message(cli, monkeypatch, step):
    monkeypatch.setattr(f"fleetmetrics.{step}", lambda *_: np.empty(2**60, np.uint8))
    assert "Memory ran out" in cli("eval", text("label,score / 1,0.9")).refusal


def test_a_spreadsheet_of_prices(cli):
    rows = "id,pred,label / a,10.5,12 / b,20,19"
    assert not warnings_of(cli("eval", text(rows + " / c,30,33"), "--task", "regression"))
    assert "a total" in cli("eval", text(rows + " / Total,30.5,31"), "--task", "regression").refusal
    assert cli("eval", "a.csv", "--task", "regression", "--as-is", "total").figures["count"] == 3
    assert "a total" in cli("eval", "a.csv", "--task", "ranking", "--group", "id").refusal
    assert "thousands" in cli("eval", text(rows + ' / c,"1,030.5",1'), "--task", "regression").refusal


@pytest.mark.parametrize(
    ("rows", "flags", "may_skip"),
    [
        ("-1.5,0 / 0.4,1 / 2.5,1", [], False),
        ("0.2,1 / 0.4,1 / 0.7,2", [], False),
        ("0.2,-1 / 0.4,1 / 0.7,1", [], False),
        ('900,950 / "1,200,000",7', ["--task", "regression"], False),
        ("0.2,0 / 0.4,1 / 0.5,0 / 0.7,x", [], True),
        ("0.2,? / 0.4,1", [], True),
        (",0 / 0.4,1", [], True),
    ],
)
def test_skipping_is_not_advised_for_cells_that_are_only_misread(cli, rows, flags, may_skip):
    assert ("--skip-invalid" in cli("eval", text(f"score,label / {rows}"), *flags).refusal) == may_skip


def test_negative_scores_are_not_all_called_logits(cli):
    said = cli("eval", text("score,label / -1.6,0 / -0.1,1")).refusal
    assert "logs of probabilities or other scores, pass --any-scale" in said


@pytest.mark.parametrize(
    ("rows", "figure"),
    [
        ("label,prob_0,prob_1,prob_2 / 0,.8,.1,.1 / 1,.2,.7,.1 / 2,.1,.3,.6 / 2,.5,.3,.2", "acc"),
        ("question_id,correct / 11,true / 12,true / 13,false / 14,true", "mean"),
    ],
)
def test_the_command_to_try_is_of_the_task_that_the_file_shows(cli, rows, figure):
    command = cli("eval", text(rows)).refusal.splitlines()[-1]
    assert cli(*shlex.split(command)[1:]).figures[figure] == 0.75


def test_hard_predictions_are_doubted_on_any_scale(cli):
    file = text("score,label / 0,0 / 1,1 / 1,0 / 1,1")
    assert "all 0 or 1" in cli("eval", file, "--any-scale").refusal
    assert cli("eval", file, "--any-scale", "--score", "score").figures["auc"] == 0.75
    assert cli("eval", text("confidence,label / 2,0 / 5,1 / 1,0"), "--any-scale").figures["auc"] == 1
