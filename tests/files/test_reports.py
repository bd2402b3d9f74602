"""Each task's report against scikit-learn. With --browser it is also read in Chromium, at two widths."""

import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, whole_scope
from .predictions import table, text
from .reading_pages import Report, in_browser, numbers

N = 3000
#: A page gives four digits.
DIGITS = {"rel": 1e-3, "abs": 1e-4}
#: With a no-break space, Persian with a non-joiner, and joined emoji.
TYPED = ["a\xa0b", "\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f4bb"]
ANIMALS = ["cat", "dog", "<b>fox", "owl", "bee", "ant", "elk", "emu", "yak", "gnu"]
CLASSES = ["--task", "multiclass", "--score", ",".join(ANIMALS)]


@pytest.fixture(scope="module")
def driver():
    from benchmarks.serving import browser

    with browser() as opened:
        yield opened


@pytest.fixture(params=["file", pytest.param("browser", marks=pytest.mark.browser)])
def report(request, cli):
    """Runs a command, and gives its page."""

    def run(*arguments):
        printed = cli(*arguments, "--html", "a.html")
        assert printed.status == 0, printed.err
        if request.param == "file":
            return Report(Path("a.html").read_text())
        desktop, phone = (in_browser(request.getfixturevalue("driver"), w, "a.html") for w in (1280, 390))
        assert phone.root.text == desktop.root.text
        return phone

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def clicks(rng, is_broken):
    """Give scores, which are the wrong way round in some rows, and labels."""
    z = rng.normal(size=len(is_broken))
    label = (rng.random(len(z)) < 1 / (1 + np.exp(-3 * z))).astype(int)
    return (1 / (1 + np.exp(np.where(is_broken, 3, -3) * z))).clip(0.01, 0.99).round(2), label


def animals(rng, name, label, skill, never=None):
    logits = rng.normal(size=(N, 10)) + skill * np.eye(10)[label] - 6 * (np.arange(10) == never)
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    table(name, **dict(zip(ANIMALS, p.T, strict=True)), label=np.array(ANIMALS)[label])
    return p


def test_binary(report, rng):
    country, device = rng.integers(0, 45, N), rng.choice(TYPED, N)
    p, y = clicks(rng, country == 33)
    file = table(score=p, label=y, country=country, device=device)
    page = report("eval", file, "--by", "country", "--by", "device", "--error-bars")
    assert "clearly beats always predicting the average rate: auc is" in page.banner.text
    assert "worst in country 33," in page.banner.text and page.tone == "mixed"
    assert page.value_and_trivial("auc") == approx((metrics.roc_auc_score(y, p), 0.5), **DIGITS)
    assert page.value_and_trivial("pr_auc") == approx(
        (metrics.average_precision_score(y, p), y.mean()), **DIGITS
    )
    assert len(page.sections["Curves"].all("svg")) == 4 and "country/" not in page.root.text

    shown = page.table("Thresholds")
    cuts = [round(each, 2) for each in numbers(shown["threshold"])]
    for head, score in (("precision", metrics.precision_score), ("recall", metrics.recall_score)):
        assert numbers(shown[head]) == approx([score(y, p >= cut) for cut in cuts], **DIGITS)
    precision, recall, _ = metrics.precision_recall_curve(y, p)
    best = next(
        f1 for name, f1 in zip(shown["threshold"], numbers(shown["F1"]), strict=True) if "best F1" in name
    )
    assert best == approx((2 * precision * recall / (precision + recall)).max(), **DIGITS) and 0.5 in cuts

    shown = page.table("Slices of country")
    keys, aucs = numbers(shown["slice"]), numbers(shown["auc"])
    assert (len(keys), keys[0], aucs) == (45, 33, sorted(aucs)) and " to " in shown["auc"][0]
    assert aucs == approx([metrics.roc_auc_score(y[country == k], p[country == k]) for k in keys], **DIGITS)
    assert numbers(shown["rows"]) == [(country == key).sum() for key in keys]
    assert sorted(page.table("Slices of device")["slice"]) == sorted(TYPED)


def test_the_worst_of_thousands_of_slices_is_first_unless_it_is_tiny(report):
    key = np.r_[np.repeat(np.arange(2500), 10), 9999]
    loss = np.where(key == 9999, 50, np.where(key == 2345, 9, key % 7))
    page = report("eval", table(loss=loss, other=-loss, key=key), "--value", "loss", "--by", "key")
    keys = numbers(page.table("Slices")["slice"])
    assert (len(keys), keys[-2:]) == (2501, [2345, 9999]) and "highest in the slice 2345" in page.banner.text
    scope = fm.Scope({"val_loss": fm.Sliced(fm.Mean())})
    scope.observe(value=loss, by=key)
    fleet.dump(scope, "job")
    page = report("aggregate", "job")
    assert "worst in val_loss 2345," in page.banner.text
    dots = page.sections["Slices of val_loss"].all("i", "dot")
    places = [float(re.search(r"[\d.]+", each.attributes["style"])[0]) for each in dots]
    assert places == approx([2 * each for each in numbers(page.table("Slices of val_loss")["mean"])])


def test_classes(report, rng):
    y = rng.integers(0, 10, N)
    p = animals(rng, "a.parquet", y, 3, never=7)
    guess = p.argmax(axis=1)
    for page in (report("eval", "a.parquet", *CLASSES, "--output", "a.npz"), report("aggregate", "a.npz")):
        assert "worst at the class emu" in page.banner.text
        commonest = np.full(N, np.bincount(y).argmax())
        for name, score, options in (
            ("acc", metrics.accuracy_score, {}),
            ("f1", metrics.f1_score, {"average": "macro"}),
        ):
            expected = [score(y, each, **options) for each in (guess, commonest)]
            assert page.value_and_trivial(name) == approx(expected, **DIGITS)
        shown, matrix = page.table("Confusion matrix"), metrics.confusion_matrix(y, guess)
        assert [numbers(shown[name]) for name in ANIMALS] == matrix.T.tolist()
        pairs = page.table("Confusion matrix", 1)
        assert numbers(pairs["rows"]) == sorted(matrix[~np.eye(10, dtype=bool)])[:-11:-1]
        assert (pairs["true class"][0], matrix[7, ANIMALS.index(pairs["mistaken for"][0])]) == (
            "emu",
            np.delete(matrix[7], 7).max(),
        )
        shown = page.table("Classes")
        order = [ANIMALS.index(name) for name in shown["class"]]
        expected = metrics.precision_recall_fscore_support(
            y, guess, labels=order, average=None, zero_division=0
        )
        for head, values in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
            assert numbers(shown[head]) == approx(values, **DIGITS)
        assert numbers(shown["auc"]) == approx(
            [metrics.roc_auc_score(y == c, p[:, c]) for c in order], abs=1e-3
        )
        assert list(expected[1]) == sorted(expected[1]) and len(order) == 10


def test_a_class_that_is_lost_takes_the_green_from_a_better_candidate(report, rng):
    y = rng.integers(0, 10, N)
    for name, skill, never in (("old", 1.5, None), ("new", 3, 7)):
        p = animals(rng, f"{name}.parquet", y, skill, never)
        text(
            " / ".join(
                ["label,guess", *(f"{ANIMALS[a]},{ANIMALS[b]}" for a, b in zip(y, p.argmax(1), strict=True))]
            ),
            f"{name}.csv",
        )
    page = report("compare", "old.csv", "new.csv", "--task", "multiclass", "--predicted", "guess")
    assert page.banner.text.startswith("The candidate is better on acc, f1.") and page.tone == "mixed"
    assert "fell most for the class emu" in page.banner.text and page.table("Classes")["class"][0] == "emu"


def test_a_matrix_of_many_classes_keeps_the_most_confused(report):
    metric, y = fm.Classification(5000), np.arange(0, 5000, 25)
    metric.update(np.where(y == 4000, 25, y), y)
    fleet.dump(metric, "job")
    page = report("aggregate", "job")
    matrix = page.table("Confusion matrix")
    assert (len(matrix), matrix["25"][-1], matrix["true \\ predicted"][-1]) == (31, "1", "4000")
    assert (len(page.table("Classes")["class"]), page.table("Classes")["class"][0]) == (200, "4000")


def test_labels(report, rng):
    y = rng.random((N, 4)) < [0.1, 0.2, 0.3, 0.4]
    p = (y * [0.3, 0.4, 0.05, 0.2] + 0.6 * rng.random((N, 4))).round(2)
    metric = fm.MultiLabel(4)
    metric.update(p, y)
    fleet.dump(metric, "job")
    page = report("aggregate", "job")
    shown, order = page.table("Labels"), [2, 3, 0, 1]
    assert numbers(shown["label"]) == order and "worst at the label 2" in page.banner.text
    assert numbers(shown["auc"]) == approx(metrics.roc_auc_score(y, p, average=None)[order], **DIGITS)
    assert numbers(shown["f1"]) == approx(metrics.f1_score(y, p >= 0.5, average=None)[order], **DIGITS)
    assert page.value_and_trivial("map") == approx(
        (metrics.average_precision_score(y, p), y.mean()), **DIGITS
    )


def test_regression(report, rng):
    y, p, w = rng.normal(50, 10, N), rng.normal(56, 8, N), rng.integers(1, 4, N)
    flags = [table(pred=p, old=y + 1, label=y, w=w), "--task", "regression", "--weight", "w"]
    page = report("eval", *flags, "--score", "pred", "--output", "a.npz")
    assert "does worse than always predicting the mean" in page.banner.text and page.tone == "worse"
    mean, bias = np.full(N, np.average(y, weights=w)), np.average(p - y, weights=w)
    scores = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    for name, score in scores.items():
        assert page.value_and_trivial(name) == approx(
            [score(y, e, sample_weight=w) for e in (p, mean)], **DIGITS
        )
    assert page.value_and_trivial("bias") == approx((bias, 0), abs=0.01) and "too high by" in page.banner.text
    assert [each.text.split()[0] for each in page.root.all("figcaption")] == ["Residuals"] * 2
    assert report("aggregate", "a.npz").value_and_trivial("rmse") == page.value_and_trivial("rmse")
    page = report("compare", *flags, "--baseline", "old", "--candidate", "pred")
    assert f"+1 → {bias:+.3g}" in page.cards["bias"].text and "baseline" in page.sections["Errors"].text


def test_a_random_ranker_is_set_beside_a_random_order(report, rng):
    score, grade = rng.random((150, 20)), rng.integers(0, 3, (150, 20))
    file = table(score=score.ravel(), label=grade.ravel(), q=np.arange(N) // 20)
    flags = ["--task", "ranking", "--group", "q", "--error-bars"]
    expected = [metrics.ndcg_score(grade, each, k=10) for each in (score, 0 * score)]
    for page in (report("eval", file, *flags, "--output", "a.npz"), report("aggregate", "a.npz")):
        assert page.value_and_trivial("ndcg_10") == approx(expected, **DIGITS)
        assert re.search("does (not clearly beat|no better than) a random order", page.banner.text)
        assert page.tone != "better" and "random order" in page.sections["Ranking"].all("svg")[0].text


@pytest.mark.heavy
def test_two_ranks_give_the_page_of_one(cli, mpirun, rng):
    files = [
        table(
            f"{name}.parquet",
            score=rng.random(200),
            label=rng.integers(0, 3, 200),
            q=rng.integers(0, 20, 200),
        )
        for name in "ab"
    ]
    for flags in (
        ["--task", "ranking", "--group", "q"],
        ["--task", "regression", "--by", "q", "--min-count", "20"],
    ):
        assert cli("eval", *files, *flags, "--html", "one.html").status == 0
        mpirun.python(2, "-m", "fleetmetrics", "eval", *files, *flags, "--html", "two.html").ok()
        one, two = (Report(Path(name).read_text()) for name in ("one.html", "two.html"))
        assert [card.text for card in one.cards.values()] == [card.text for card in two.cards.values()]
        assert (one.banner.text, one.cautions) == (two.banner.text, two.cautions)


def test_a_run_against_its_judgements(report):
    run = text("q1 Q0 a 1 9 r / q1 Q0 b 2 7 r / q1 Q0 c 3 5 r / q1 Q0 d 4 1 r", "run")
    page = report("eval", run, "--labels", text("q1 0 b 1 / q2 0 e 1 / q3 0 f 0", "qrels"))
    assert page.banner.text.startswith(f"On 2 lists, ndcg_10 is {0.5 / np.log2(3):.4f}")
    assert "pair_ratio is 2.000, against 1" in page.banner.text
    assert "1 list(s) with no relevant item" in page.cautions and "no results" in page.cautions


def test_means(report):
    file = table(passed=[1, 0, 0, 0, 0, 0, 0, 0], task_id=[1, 1, 1, 1, 2, 2, 2, 2])
    page = report("eval", file, "--value", "passed", "--pass-at", "1,2", "--group", "task_id")
    assert "pass_1 is 0.1250" in page.banner.text and "0.25" in page.sections["pass@k"].all("svg")[0].text
    page = report("eval", ROOT / "tests/fixtures/lm-eval/old")
    assert numbers(page.table("Slices of acc")["mean"]) == approx([1 / 6, 1 / 4], **DIGITS)
    assert "word_perplexity of prose" in page.cautions


def test_every_worse_slice_is_linked_from_the_verdict(report, rng):
    key = np.arange(6000) % 45
    (old, y), (new, _) = (clicks(np.random.default_rng(0), broken) for broken in (key < 0, key < 30))
    page = report(
        "compare",
        table(old=old, new=new, label=y, key=key),
        "--baseline",
        "old",
        "--candidate",
        "new",
        "--by",
        "key",
    )
    cells = {each.attributes.get("id"): each.text for each in page.root.all("td")}
    links = {link.text: cells[link.attributes["href"][1:]] for link in page.banner.all("a")}
    assert links == {str(each): f"{each} worse" for each in range(30)}
    shown = page.table("Slices, by change in auc")
    keys = numbers(shown["slice"])
    changes = [
        np.diff([metrics.roc_auc_score(y[key == k], p[key == k]) for p in (old, new)])[0] for k in keys
    ]
    assert numbers(shown["change"]) == approx(changes, abs=1e-3) and changes[:30] == sorted(changes)[:30]
    assert len(keys) == 45 and "fleetmetrics explain" in page.root.all("header")[0].text


def test_what_is_left_out_stands_beside_a_verdict_that_only_never_changes(cli, report, rng):
    p, y = clicks(rng, np.zeros(400, bool))
    old = np.r_[np.nan, (p + rng.normal(0, 0.001, 400))[1:]]
    file = table(old=old, new=np.r_[np.nan, p[1:]], label=y, key=np.arange(400) // 190)
    flags = [file, "--by", "key", "--skip-invalid", "--min-count", "50"]
    for command in (
        ["eval", "--score", "new", "--error-bars"],
        ["compare", "--baseline", "old", "--candidate", "new"],
    ):
        whole, page = report(*command, *flags), report(*command, *flags, "--only", "copc")
        assert (page.banner.text, page.tone) == (whole.banner.text, whole.tone)
        for words in ("1 of 400 rows were skipped", "leaves out 1 of 3 slices", "match copc"):
            assert words in page.cautions
        assert page.table("All figures")["figure"] == ["copc"]
    assert "four times in five" in page.root.all("header")[0].text


def test_the_terminal_has_the_same_verdict_under_only(cli, rng):
    p, y = clicks(rng, np.arange(400) < 100)
    both = [table(old=p, new=1 - p, label=y), "--baseline", "old", "--candidate", "new", "--format", "table"]
    whole, some = (cli("compare", *both, *only).out.splitlines() for only in ([], ["--only", "count"]))
    assert whole[0] == some[0] and "worse on auc" in some[0] and some[1].startswith("--only lists")


def test_the_terminal_names_overall_figures_once_and_keeps_keys_as_typed(cli):
    flags = ["eval", table(x=[1, 2, 3], a=TYPED, b=[1, 1, 2]), "--value", "x", "--by", "a", "--by", "b"]
    printed = cli(*flags, "--format", "table", "--require", "mean >= 2", "--require", "a/mean >= 2")
    names = [line.split()[0] for line in printed.out.split("\n\n")[0].splitlines()]
    assert (printed.status, names) == (0, ["figure", "mean", "min", "max", "total", "count"])
    assert all(key in out for key in TYPED for out in (printed.out, cli(*flags, "--format", "csv").out))


def test_a_figure_that_is_seldom_recorded_has_its_points(cli):
    for step in range(60):
        scope = fm.Scope({"loss": fm.Mean(), **({} if step % 10 else {"val": fm.Mean()})})
        scope.observe(value=[step])
        fleet.record(scope, "run", step=step).result()
    assert cli("history", "run", "--only", "val/mean", "--html", "a.html").status == 0
    drawn = next(
        g for g in Report(Path("a.html").read_text()).root.all("g") if g.attributes.get("id") == "values"
    )
    assert len(drawn.all("use")) == 6


@pytest.mark.heavy
def test_every_kind_of_metric_has_a_page_with_rows_or_none(cli):
    for name, where, words in (("all", slice(None), "against 0.5000"), ("none", slice(0), "has no rows")):
        fleet.dump(whole_scope(where), name)
        assert cli("aggregate", name, "--html", "a.html").status == 0
        assert words in Report(Path("a.html").read_text()).banner.text


def test_the_verdict_names_a_slice_that_ranks_well_and_is_worse_than_no_model(report, rng):
    key = np.arange(N) % 3
    z = rng.normal(size=N) * np.array([1, 2, 3])[key]
    y, p = (rng.logistic(size=N) < z).astype(int), 1 / (1 + np.exp(-z - 6 * (key == 2)))
    assert metrics.log_loss(y[key == 2], p[key == 2]) > 1
    page = report("eval", table(score=p, label=y, key=key), "--by", "key", "--error-bars")
    assert "worst in the slice 0," in page.banner.text and page.tone == "mixed"
    assert "worse than a trivial model in the slice 2 (ne)." in page.banner.text


def test_a_verdict_of_nan_says_why(report):
    assert "since no label is 1" in report("eval", text("score,label / 0.2,0 / 0.7,0")).cautions


def test_slices_have_no_empty_column_for_their_macro_average(report):
    file = text("score,label,key / 0.2,0,a / 0.7,1,a / 0.6,0,b / 0.4,1,b")
    page = report("eval", file, "--by", "key", "--macro", "--any-scale")
    assert "macro_auc" in page.cards and [*page.table("Slices")] == ["slice", "rows", "auc", ""]
