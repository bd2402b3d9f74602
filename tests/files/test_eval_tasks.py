"""`eval`'s tasks, beside scikit-learn."""

import json
import re

import numpy as np
import pytest
from sklearn import metrics

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, assert_same, shared
from .predictions import table, text, warnings_of

RELEASED = ROOT / "tests/fixtures/format-1/eval-flags"


def assert_has(figures, expected, tolerance=1e-9):
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def test_regression_has_r2(cli):
    rng = np.random.default_rng(0)
    y, w, k = 1e8 + rng.normal(size=300), rng.random(300), rng.integers(0, 2, 300)
    p = y + rng.normal(size=300) / 2
    flags = ["--task", "regression", "--weight", "w", "--by", "k", "--output", "a.npz"]
    figures = cli("eval", table(pred=p, label=y, w=w, k=k, rows_a_group=70), *flags).figures
    for name, rows in (("r2", k >= 0), ("1/r2", k == 1)):
        assert_has(figures, {name: metrics.r2_score(y[rows], p[rows], sample_weight=w[rows])}, 1e-7)
    assert_same(fm.aggregate("a.npz"), figures)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("regression", "--task regression"),
        ("sliced-regression", "--task regression --by k"),
        ("binary", "--by k --group user --exact --num-thresholds 9"),
    ],
)
def test_files_of_the_first_release_add_up_with_new_ones(cli, name, flags):
    once = cli("eval", RELEASED / "predictions.csv", *flags.split(), "--output", "new.npz").figures
    expected = {
        figure: value * 2 if figure.endswith("count") else value
        for figure, value in once.items()
        if not figure.endswith(("r2", "stderr"))
    }
    for files in (["new.npz", RELEASED / f"{name}.npz"], [RELEASED / f"{name}.npz", "new.npz"]):
        twice = fm.aggregate(files)
        assert_has(twice, expected)
        assert "r2" not in twice  # The old file cannot give it.


def test_a_regression_from_eval_still_serves_a_plain_one(cli):
    cli("eval", RELEASED / "predictions.csv", "--task", "regression", "--output", "new.npz")
    plain = fm.Regression()
    fleet.restore(plain, "new.npz")
    assert plain.compute_local()["mae"] == pytest.approx(0.4)


def test_stored_files_of_the_added_kinds_open():
    r2 = metrics.r2_score([1, 0, 1, 0], [0.9, 0.25, 0.5, 0.75])
    assert_has(fm.aggregate(RELEASED / "with-r2.npz"), {"r2": r2})
    logloss = metrics.log_loss([0, 1, 1], [0.25, 0.375, 0.875])
    assert_has(fm.aggregate(RELEASED / "classes.npz"), {"acc": 2 / 3, "dog/recall": 0.5, "logloss": logloss})


NAMES = np.array(["fox", "cat", "dog"])


@pytest.fixture
def classes():
    rng = np.random.default_rng(0)
    p = rng.dirichlet([1, 1, 1], 200)
    return p, np.array([rng.choice(3, p=row) for row in p])


@pytest.mark.parametrize("form", ["columns", "columns-and-ids", "list", "list-and-names", "text", "logits"])
def test_multiclass_scores(cli, classes, form):
    p, y = classes
    by_name = dict(zip(NAMES, p.T, strict=True))
    columns, flags, last = {
        "columns": ({**by_name, "label": NAMES[y]}, "--score fox,cat,dog", "dog"),
        "columns-and-ids": ({**by_name, "label": y * 1.0}, "--score 1,2,3", "dog"),
        "list": ({"prob": list(p), "label": y}, "", "2"),
        "list-and-names": ({"prob": list(p), "label": NAMES[y]}, "--classes fox,cat,dog", "dog"),
        "text": ({"prob": [str(row) for row in p.tolist()], "label": y}, "", "2"),
        "logits": ({"score": list(np.log(p) + 3), "label": y}, "--from-logits", "2"),
    }[form]
    flags = ["--task", "multiclass", "--per-class", "--output", "a.npz", "--html", "a.html", *flags.split()]
    printed = cli("eval", table(**columns, rows_a_group=70), *flags)
    expected = {
        "acc": metrics.accuracy_score(y, p.argmax(1)),
        "f1": metrics.f1_score(y, p.argmax(1), average="macro"),
        f"{last}/recall": metrics.recall_score(y, p.argmax(1), average=None)[2],
        "logloss": metrics.log_loss(y, p),
    }
    assert_has(printed.figures, expected)
    aucs = metrics.roc_auc_score(y, p, multi_class="ovr", average=None)
    assert_has(printed.figures, {"auc": aucs.mean(), f"{last}/auc": aucs[2]}, 1e-3)
    assert not warnings_of(printed)
    assert_same(fm.aggregate("a.npz"), printed.figures)


@pytest.mark.parametrize("names", [NAMES, np.array([1001, 7, -1]), np.array(["a", "A", "b"])])
def test_predicted_classes(cli, classes, names):
    guess, y, k = classes[0].argmax(1), classes[1], np.arange(200) % 2
    table(guess=names[guess], label=names[y], k=k)
    flags = "--task multiclass --predicted guess --by k --per-class" + " --classes a,A,b" * (
        "A" in list(names)
    )
    figures = cli("eval", "a.parquet", *flags.split()).figures
    expected = {
        "mcc": metrics.matthews_corrcoef(y, guess),
        f"{names[1]}/precision": metrics.precision_score(y, guess, average=None)[1],
        "1/kappa": metrics.cohen_kappa_score(y[k == 1], guess[k == 1]),
    }
    assert_has(figures, expected)


@pytest.mark.parametrize("flags", ["--score VF,F,M,L", "--predicted pred"])
def test_a_published_accuracy(cli, flags):
    arguments = [shared("yardstick_hpc_cv.csv"), "--task", "multiclass", "--label", "obs", *flags.split()]
    assert cli("eval", *arguments).figures["acc"] == pytest.approx(2457 / 3467)


def test_classes_that_do_not_fit(cli):
    def run(content, flags=""):
        return cli("eval", text(content), "--task", "multiclass", *flags.split())

    counted_from_one = "label,a,b / 1,0.9,0.1 / 2,0.2,0.8"
    assert "row 2 (line 3): the label cell is '2'" in run(counted_from_one, "--score a,b").refusal
    assert run(counted_from_one, "--score a,b --classes 1,2").figures["acc"] == 1
    assert (
        "2 columns, and there are 3 classes" in run(counted_from_one, "--score a,b --classes 1,2,3").refusal
    )
    assert "--score a,b,c" in run(counted_from_one).refusal
    assert "--predicted pred" in run("label,pred / cat,cat / dog,cat").refusal

    assert re.search("line 2.*sum to 1", run("label,a,b,c / a,.8,.7,.1", "--score a,b,c").refusal)
    assert "no rows" in run("label,pred", "--predicted pred").refusal
    assert "'Cat' and 'cat'" in run("label,pred / cat,Cat / dog,dog", "--predicted pred").refusal

    ragged = 'label,prob / 0,"[0.8,0.1,0.1]" / 1,"[0.5,0.5]" / ?,"[0.8,0.1,0.1]"'
    assert "a list of 3 probabilities" in run(ragged).refusal
    assert run(ragged, "--skip-invalid").figures.items() >= {"acc": 1, "omitted": 2}.items()

    ids_and_names = "label,pred / cat,1 / dog,0 / NA,0"
    assert "--classes" in run(ids_and_names, "--predicted pred --skip-invalid").refusal
    assert run(ids_and_names, "--predicted pred --classes dog,cat,NA").figures["acc"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("prob_1,prob_2,prob_3", "12"),
        ("p0,p1,p2", "01"),
        ("C10,C11,C12", [10, 11]),
        (".pred_b,.pred_a,.pred_c", "ba"),
    ],
)
def test_columns_that_are_named_after_their_classes(cli, names, labels):
    text("label,{} / {},.8,.1,.1 / {},.1,.8,.1".format(names, *labels))
    assert cli("eval", "a.csv", "--task", "multiclass", "--score", names).figures["acc"] == 1


@pytest.mark.parametrize(
    ("labels", "shown"), [("cat dog", "cat"), ("p_cat p_dog", "p_cat"), ("0 1", "p_cat")]
)
def test_classes_are_shown_as_the_labels_name_them(cli, labels, shown):
    text("label,p_cat,p_dog / {0},.8,.2 / {0},.4,.6 / {1},.1,.9".format(*labels.split()))
    figures = cli("eval", "a.csv", "--task", "multiclass", "--score", "p_cat,p_dog", "--per-class").figures
    assert figures[f"{shown}/recall"] == 0.5


def test_labels_that_may_count_from_one(cli):
    arguments = (
        "eval",
        text("label,a,b,c / 1,.8,.1,.1 / 2,.1,.8,.1"),
        "--task",
        "multiclass",
        "--score",
        "a,b,c",
    )
    assert "from 0 or from 1" in cli(*arguments).refusal
    assert cli(*arguments, "--classes", "1,2,3").figures["acc"] == 1


def test_shards_with_other_classes_do_not_add_up(cli):
    for name in ("cat", "fox"):
        text(f"label,pred / dog,{name} / dog,dog")
        assert (
            cli("eval", *f"a.csv --task multiclass --predicted pred --output {name}.npz".split()).status == 0
        )
    assert "classes" in cli("aggregate", "cat.npz", "fox.npz").refusal


def test_ranks_agree_on_the_classes(mpirun, cli):
    files = text("label,pred / a,a / b,a"), text("label,pred / c,c / d,d", "b.csv")
    flags = ["--task", "multiclass", "--predicted", "pred", "--per-class", "--format", "json"]
    figures = json.loads(mpirun.python(2, "-m", "fleetmetrics", "eval", *files, *flags).ok().out)
    assert figures.items() >= {"acc": 0.75, "b/recall": 0, "d/recall": 1}.items()


@pytest.mark.parametrize("gain", ["linear", "exponential"])
def test_ranking(cli, gain):
    rng = np.random.default_rng(0)
    score, grade, order = rng.normal(size=(30, 8)).round(1), rng.integers(0, 4, (30, 8)), rng.permutation(240)
    query = np.repeat([f"q{number}" for number in range(30)], 8)
    table(score=score.ravel()[order], label=grade.ravel()[order], query=query[order], rows_a_group=100)
    flags = f"--task ranking --group query --k 3,5 --k 8 --gain {gain}"
    gains = grade if gain == "linear" else 2**grade - 1
    expected = {f"ndcg_{k}": metrics.ndcg_score(gains, score, k=k) for k in (3, 5, 8)}
    assert_has(cli("eval", "a.parquet", *flags.split()).figures, {**expected, "groups": 30})


def test_a_negative_rate_gives_the_figures_of_the_full_traffic(cli):
    rng = np.random.default_rng(0)
    p, y, user = rng.random(300), rng.integers(0, 2, 300), rng.integers(0, 9, 300)
    table(score=p, label=y, user=user)
    figures = cli(
        "eval", "a.parquet", "--negative-rate", "0.1", "--exact", "--group", "user", "--output", "a.npz"
    ).figures
    full, weight = p / (p + (1 - p) / 0.1), np.where(y, 1, 10)
    aucs = [metrics.roc_auc_score(y[user == each], p[user == each]) for each in range(9)]
    expected = {
        "auc": metrics.roc_auc_score(y, full, sample_weight=weight),
        "logloss": metrics.log_loss(y, full, sample_weight=weight),
        "actual_ctr": np.average(y, weights=weight),
        "gauc": np.average(aucs, weights=np.bincount(user, weight)),
    }
    assert_has(figures, expected, 1e-6)
    assert_same(fm.aggregate("a.npz"), figures)


@pytest.mark.parametrize(
    "flags",
    [
        "--task ranking",
        "--k 5",
        "--task ranking --group g --k 0",
        "--negative-rate 0",
        "--task multiclass --positive a",
        "--task multiclass --score s --predicted p",
        "--on id",
        "--label a --label b",
        "--classes a,b,c",
        "--task ranking --group g --min-grade 0",
        "--encoding rot13",
    ],
)
def test_flags_that_do_not_fit(cli, flags):
    assert cli("eval", "a.csv", *flags.split()).status == 2
