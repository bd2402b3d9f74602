"""Rankings from a run and its judgements, and the grades that count."""

import math

import pytest

import fleetmetrics as fm

from .predictions import text, warnings_of

RUN = "q1 Q0 a 1 9 r / q1 Q0 b 2 7 r / q2 Q0 e 1 5 r"
JUDGEMENTS = "q1 0 a 0 / q1 0 b 1 / q1 0 c 1 / q2 0 e 0 / q2 0 f 1"
NDCG = 1 / math.log2(3) / (1 + 1 / math.log2(3)) / 2
EXPECTED = {"recall_10": 0.25, "map": 0.125, "ndcg_10": NDCG, "mrr": 0.25, "count": 2}


@pytest.fixture
def judge(cli):
    def of(run=RUN, judgements=JUDGEMENTS, flags=""):
        return cli("eval", text(run, "run"), "--labels", text(judgements, "qrels"), *flags.split())

    return of


def assert_has(figures, expected):
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "flags",
    ["", "--task ranking --k 10", "--task ranking --score 5 --group 1 --label 4 --on 1,3", "--error-bars"],
)
@pytest.mark.parametrize("run", [RUN, RUN.replace(" / ", "|").replace(" ", "\t").replace("b\t", "b\t\t")])
def test_unretrieved_items_stay_in_the_denominators(judge, run, flags):
    assert_has(judge(run.replace("|", " / "), flags=flags).figures, EXPECTED)


def test_what_only_one_file_has(judge):
    printed = judge("q1 Q0 new 1 9 r / q1 Q0 b 2 7 r / q9 Q0 e 1 5 r", JUDGEMENTS + " / q3 0 a -1 / q1 0 c 1")
    assert_has(printed.figures, {**EXPECTED, "count": 3, "groups": 2, "groups_skipped": 1})
    assert "have no results, and score 0: 'q2', 'q3'" in warnings_of(printed)
    assert "have no judgements, and are left out: 'q9'" in warnings_of(printed)


def test_runs_that_cannot_be_scored(judge, cli):
    assert "--labels JUDGEMENTS" in cli("eval", text(RUN)).refusal
    assert "repeat an item" in judge(RUN + " / q1 Q0 b 3 1 r").refusal
    assert "disagree" in judge(judgements=JUDGEMENTS + " / q1 0 b 0").refusal
    assert "No item of the run is judged" in judge(RUN.replace("q", "")).refusal
    assert "the score cell is 'nan'" in judge(RUN + " / q2 Q0 f 2 nan r").refusal
    figures = judge(RUN + " / q2 Q0 f 2 nan r", flags="--skip-invalid").figures
    assert_has(figures, {"map": 0.25, "omitted": 1})


def test_named_columns_slices_and_stat_files(judge, cli):
    run = "q,doc,score / q1,a,9 / q1,b,7"
    judgements = "q,doc,rel,kind,w / q1,a,0,x,3 / q1,b,1,x,3 / q1,c,1,x,3 / q2,f,1,y,1"
    flags = "--task ranking --group q --on q,doc"
    figures = judge(run, judgements, f"{flags} --by kind --weight w --output a.npz --html a.html").figures
    assert_has(figures, {"x/map": 0.25, "y/map": 0, "map": 0.75 * 0.25})
    assert_has(cli("aggregate", "a.npz").figures, {"x/map": 0.25, "map": 0.75 * 0.25})
    assert "differs within a query" in judge(run, judgements, f"{flags} --by doc").refusal
    assert "--on query,item" in judge(run, judgements, "--task ranking --group q --on doc").refusal


def test_two_runs_are_compared_by_query(cli):
    """The short run has the better precision of what it retrieves, and is the worse."""
    queries = range(40)
    text(" / ".join(f"q{q} 0 d{d} 1" for q in queries for d in range(2 + q % 3)), "qrels")
    text(" / ".join(f"q{q} Q0 d0 1 9 short" for q in queries if q), "short")
    items = ["d0", "other", "d1"]
    text(
        " / ".join(f"q{q} Q0 {item} 1 {9 - d} long" for q in queries for d, item in enumerate(items)), "long"
    )
    figures = cli("compare", "long", "short", "--labels", "qrels").figures
    long, short = (
        sum(found / (2 + q % 3) for q in queries[first:]) / 40 for found, first in ((5 / 3, 0), (1, 1))
    )
    assert_has(figures, {"map/baseline": long, "map/candidate": short})
    assert figures["map/high"] < 0


def test_a_negative_grade_counts_as_0(cli):
    text("q,score,label / a,.9,-2 / a,.5,1 / a,.1,0")
    assert cli("eval", "a.csv", "--task", "ranking", "--group", "q").figures["mrr"] == 0.5
    for gain in ("linear", "exponential"):
        figures = fm.Ranking(gain=gain)([0.9, 0.5, 0.1], [-2, 1, 0], group=[7, 7, 7])
        assert_has(figures, {"mrr": 0.5, "ndcg_10": 1 / math.log2(3), "pair_ratio": 1})
    with pytest.raises(fm.InputError, match="min_grade=1"):  # In whole lists it may be padding.
        fm.Ranking().update([[0.9, 0.5]], [[-1, 1]])
    assert fm.Ranking(min_grade=1)([[0.9, 0.5]], [[-1, 1]])["mrr"] == 0.5


def test_min_grade_leaves_the_gains_alone(cli):
    text("q,score,label / a,.9,1 / a,.5,2 / b,.5,1")
    figures = cli("eval", "a.csv", "--task", "ranking", "--group", "q", "--min-grade", "2").figures
    ndcg = (1 + 2 / math.log2(3)) / (2 + 1 / math.log2(3))
    assert_has(figures, {"mrr": 0.5, "precision_10": 0.1, "ndcg_10": ndcg, "groups_skipped": 1})
    for bad in (0, math.nan, "2"):
        with pytest.raises(fm.InputError, match="min_grade"):
            fm.Ranking(min_grade=bad)


@pytest.mark.parametrize("score", ["inf", "-inf"])
def test_an_infinite_score_is_a_bad_cell(cli, score):
    text(f"q,score,label / a,{score},0 / a,.5,1")
    assert "must be a finite number" in cli("eval", "a.csv", "--task", "ranking", "--group", "q").refusal
