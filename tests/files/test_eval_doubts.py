"""`eval` says what it read, warns of what may be meant otherwise, and gives advice that works."""

import math
import re
import shlex

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from .predictions import table, text, warnings_of


def test_a_run_names_its_columns_and_the_positive_class(cli):
    text("Label,score,w / 1,0.9,1 / 0,0.1,2")
    said = cli("eval", "a.csv", "--weight", "3", "--format", "table").err
    assert said == "fleetmetrics: read: score 'score'; label 'Label'; weight 'w'; positive class 1\n"
    assert cli("eval", "a.csv").err == ""  # JSON for a script, with nothing guessed.
    text("truth,prob / yes,0.9 / no,0.1")
    said = cli("eval", "a.csv", "--positive", "yes").err
    assert said == "fleetmetrics: read: score 'prob'; label 'truth'; positive class 'yes'\n"


CONFIDENT = "actual,predicted,prediction / a,a,0.9 / b,b,0.8"
DOUBTS = {
    "rival-label": ("label,prob,truth / 1,0.9,0 / 0,0.1,1", "", "'truth' could as well be the label", 1),
    "rival-score": ("label,score,score_v2 / 1,0.9,0.1 / 0,0.1,0.9", "", "'score_v2' could as well", 1),
    "hard": ("label,pred,prob / 1,1,0.9 / 1,0,0.4 / 0,0,0.3 / 0,0,0.1", "", "all 0 or 1.*'prob'", 0.75),
    "hard-by-flag": ("label,p / 1,1 / 0,0", "--score p", "all 0 or 1", 1),
    "confidence": (CONFIDENT, "--positive b", "pass --predicted predicted", 0),
    "confidence-of-many": (CONFIDENT + " / c,c,0.6", "--positive b --predicted predicted", "two classes", 1),
    "negatives": ("score,label / 0.8,yes / 0.1,no / 0.9,maybe", "--positive yes", "'maybe', 'no'", 0.5),
    "other-class": ("truth,a,b / a,0.9,0.1 / b,0.2,0.8", "--score a --positive b", "a negative class", 0),
    "pair-of-words": ('label,prob / a,"[0.9,0.1]" / b,"[0.2,0.8]"', "--positive b", "the second", 1),
    "odd-pairs": ('label,prob / 0,"[0.1,0.2]" / 1,"[0.2,0.8]"', "", r"In 1 row.*do not sum to 1", 1),
    "skipped": (
        "score,label / 0.8,1 / 0.1,0 / x,1 / 0.5",
        "--skip-invalid",
        r"2 of 4 rows were skipped.*row 3 \(line 4\): the score cell is 'x'",
        1,
    ),
    "case": ("score,label,k / 0.8,1,DE / 0.1,0,de", "--by k", "'DE' and 'de'", 1),
    "spacing": ("score,label,k / 0.8,1,a b / 0.1,0,a\xa0b", "--by k", "case or spacing", 1),
    "spellings": ("score,label,k / 0.8,1,7 / 0.1,0,7.0", "--group k", "'7' and '7.0' are two keys", 1),
    "rounded": ("score,label,k / 0.8,1,1.23457E+18 / 0.1,0,5", "--by k", "rounded", 1),
    "repeated-flag": ("score,a,b / 0.8,0,1 / 0.1,1,0", "--label a --label b", "Only the last counts: b", 1),
    "unnamed-column": ("score,label / a,0.8,1 / b,0.1,0", "", "one cell short", 1),
}


@pytest.mark.parametrize(("content", "flags", "warning", "auc"), DOUBTS.values(), ids=DOUBTS.keys())
def test_a_doubt_is_a_warning(cli, content, flags, warning, auc):
    printed = cli("eval", text(content), *flags.split())
    assert re.search(warning, warnings_of(printed))
    assert printed.figures["auc"] == auc


def test_a_flag_settles_the_doubt(cli):
    assert not warnings_of(cli("eval", text(DOUBTS["rival-label"][0]), "--label", "truth"))
    printed = cli("eval", text(CONFIDENT), "--positive", "b", "--predicted", "predicted")
    assert (printed.figures["auc"], warnings_of(printed)) == (1, "")
    assert printed.figures["logloss"] == pytest.approx(log_loss([0, 1], [0.1, 0.8]))
    text("label,pred,prob / 0,0,2 / 1,1,1 / 1,0,0.5")
    logloss = cli("eval", "a.csv", "--predicted", "pred", "--from-logits").figures["logloss"]
    assert logloss == pytest.approx(log_loss([0, 1, 1], 1 / (1 + np.exp([2, -1, 0.5]))), abs=1e-6)


def test_files_that_name_the_score_differently(cli):
    files = text("label,prob / 1,0.9"), text("label,pctr / 0,0.1", "b.csv")
    assert "differently: 'pctr', 'prob'" in warnings_of(cli("eval", *files))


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
    figures = cli("eval", *files, "--group", "k").figures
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
    assert "a total" in warnings_of(cli("eval", text(rows + " / Total,30.5,31"), "--task", "regression"))
    assert "a total" in warnings_of(cli("eval", "a.csv", "--task", "ranking", "--group", "id"))
    assert "thousands" in cli("eval", text(rows + ' / c,"1,030.5",1'), "--task", "regression").refusal
