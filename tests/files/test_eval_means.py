"""`eval --task mean`, `--expect-count`, and the logs that lm-evaluation-harness wrote."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, assert_same
from .predictions import table, text, warnings_of


def test_means_of_columns(cli):
    text("a,b,w,k / 1,true,3,x / 5,False,1,x / -2,TRUE,2,y")
    figures = cli("eval", "a.csv", "--value", "a", "--value", "b", "--weight", "w", "--by", "k").figures
    assert figures.items() >= {"a/mean": 4 / 6, "a/x/mean": 2, "b/mean": 5 / 6, "a/min": -2}.items()
    printed = cli("eval", text("1 / 2 / 3"), "--task", "mean", "--value", "1")
    assert printed.figures["mean"] == 2 and "read: value 'column 1'" in printed.err
    assert "the value cell is 'x'" in cli("eval", text("a / 1 / x"), "--value", "a").refusal
    assert "a total" in cli("eval", text("a / 1 / 2 / 3 / 4 / 5 / 15"), "--value", "a").refusal


def test_rows_with_no_unit_are_each_one_and_macro_averages_the_slices(cli):
    rng = np.random.default_rng(0)
    (old, new), task = (rng.random((2, 90)) < 0.6) * 1, np.repeat(["a", "b"], [70, 20])
    for name, values in (("old.csv", old), ("new.csv", new)):
        text(" / ".join(["v,task", *(f"{v},{t}" for v, t in zip(values, task, strict=True))]), name)
    flags = ["--value", "v", "--by", "task", "--macro"]
    figures = cli("eval", "old.csv", *flags, "--error-bars", "--output", "old.npz").figures
    expected = {
        "mean_stderr": stats.sem(old),
        "b/mean_stderr": stats.sem(old[70:]),
        "macro_mean": (old[:70].mean() + old[70:].mean()) / 2,
        "macro_mean_stderr": math.hypot(stats.sem(old[:70]), stats.sem(old[70:])) / 2,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert_same(fm.aggregate("old.npz"), figures)
    found = cli("compare", "old.csv", "new.csv", *flags).figures
    assert found["mean/p"] == pytest.approx(stats.ttest_rel(old, new).pvalue, rel=2e-3)
    assert found["macro_mean/low"] < found["macro_mean/diff"] < found["macro_mean/high"]
    assert "--macro needs --by" in cli("eval", "old.csv", "--value", "v", "--macro").err


def test_pass_at_k(cli):
    right = {"a": 1, "b": 0, "c": 3}
    rows = [{"doc": {"id": q}, "passed": n < c} for n in range(5) for q, c in right.items()]
    text(" / ".join(map(json.dumps, rows)), "a.jsonl")
    flags = ["--value", "passed", "--pass-at", "1,2", "--group", "doc.id"]
    figures = cli("eval", "a.jsonl", *flags, "--error-bars", "--output", "a.npz").figures
    pass_2 = sum(1 - math.comb(5 - c, 2) / math.comb(5, 2) for c in right.values()) / 3
    found = [figures[name] for name in ("mean", "pass_1", "pass_2", "groups", "count")]
    assert found == pytest.approx([4 / 15, 4 / 15, pass_2, 3, 15])
    assert_same(fm.aggregate("a.npz"), figures)
    text("passed,q / 0.5,a")
    assert "0, 1, true or false" in cli("eval", "a.csv", *flags[:-1], "q").refusal


def test_means_are_compared(cli):
    old, new, q = (
        [n % 4 == 0 for n in range(80)],
        [n % 4 == 0 or n % 3 == 0 for n in range(80)],
        [*range(20)] * 4,
    )
    files = table("old", ok=old, q=q), table("new", ok=new, q=q)
    flags = ["--task", "mean", "--pass-at", "1,4", "--group", "q"]
    both = table("both", old=old, new=new, q=q), "--baseline", "old", "--candidate", "new"
    for arguments in ([*files, "--value", "ok"], both):
        figures = cli("compare", *arguments, *flags).figures
        assert (figures["mean/diff"], figures["pass_4/diff"]) == pytest.approx((0.25, 0.75))
        assert figures["pass_4/low"] > 0


@pytest.mark.parametrize(
    "flags",
    [
        "--task mean",
        "--value a --pass-at 2",
        "--value a --group g",
        "--value a --label b",
        "--value a --task regression",
    ],
)
def test_flags_that_do_not_fit(cli, flags):
    assert cli("eval", text("a,b,g / 1,1,1"), *flags.split()).status == 2


def test_expect_count(cli):
    arguments = "eval", text("score,label,k / 0.9,1,a / 0.1,0,b / x,0,b"), "--by", "k", "--skip-invalid"
    assert cli(*arguments, "--expect-count", "2", "--only", "auc").figures == {"auc": 1}
    refusal = cli(*arguments, "--expect-count", "3", "--only", "auc", "--output", "a.npz").refusal
    assert "is 3, and the metric has 2" in refusal and not Path("a.npz").exists()
    scope = fm.Scope({"loss": fm.Mean(), "click": fm.Sliced(fm.AUC())})
    scope["loss"].update([1, 2])
    scope["click"].update([0.1, 0.2, 0.3], [0, 1, 1], by=["a", "a", "b"])
    fleet.dump(scope, "job")
    for only in ([], ["--only", "loss/mean"]):
        assert "is 2, and click has 3." in cli("aggregate", "job", "--expect-count", "2", *only).refusal


@pytest.fixture
def logs(cli):
    for side in ("old", "new"):
        shutil.copytree(ROOT / "tests/fixtures/lm-eval" / side, side)


def file_of(side, start):
    return next(Path(side).rglob(f"{start}_2*"))


def edit(file, change):
    samples = [json.loads(line) for line in file.read_text().splitlines()]
    file.write_text("".join(json.dumps(each) + "\n" for each in change(samples)))


@pytest.mark.parametrize("side", ["old", "new"])
def test_our_means_are_those_of_its_results(cli, logs, side):
    printed, results = (
        cli("eval", side, "--output", "a.npz"),
        json.loads(file_of(side, "results").read_text()),
    )
    expected = {
        f"{name.removesuffix(',none')}/{task}/mean": value
        for task, own in results["results"].items()
        for name, value in own.items()
        if "," in name and "stderr" not in name
    }
    # The one is a median, and the other a ratio of sums.
    del expected["acc_norm/sums_long/mean"], expected["word_perplexity/prose/mean"]
    assert "left out: word_perplexity of prose, acc_norm of sums_long" in warnings_of(printed)
    found = {
        name: v for name, v in printed.figures.items() if name.endswith("/mean") and name.count("/") == 2
    }
    assert found == pytest.approx(expected) and len(found) == 5
    assert printed.figures["acc/mean"] == pytest.approx(
        0.6 * found["acc/sums/mean"] + 0.4 * found["acc/sums_long/mean"]
    )
    assert_same(fm.aggregate("a.npz"), printed.figures)


def test_one_file_a_metric_and_fields_of_the_documents(cli, logs):
    figures = cli("eval", file_of("old", "samples_laughs"), "--value", "exact_match").figures
    assert (figures["exact_match,strict/mean"], figures["exact_match,upper/mean"]) == (0.25, 0.5)
    figures = cli(
        "eval", "new", "--value", "acc", "--by", "task,doc.subject", "--unit", "doc.subject"
    ).figures
    assert figures.items() >= {"acc/sums/odd/mean": 1, "acc/sums_long/even/count": 2}.items()
    assert "doc.subject" in cli("eval", "new", "--by", "subject").refusal
    assert "No task has a metric 'f1'" in cli("eval", "new", "--value", "f1").refusal
    assert cli("eval", "new", "--weight", "w").status == cli("eval", "new", "--any-scale").status == 2


def test_two_folders_are_paired_by_document(cli, logs):
    figures = cli("compare", "old", "new", "--require", "acc/mean/low > 0", "--html", "a.html").figures
    edit(file_of("new", "samples_sums"), reversed)
    assert cli("compare", "old", "new").figures["acc/mean/low"] == figures["acc/mean/low"]
    assert figures["acc/mean/diff"] == pytest.approx(0.6)
    assert "better on acc/mean" in cli("compare", "old", "new", "--format", "table").out
    assert cli("compare", "new", "old", "--require", "acc/mean/high >= 0").status == 3


def test_other_documents_are_refused(cli, logs):
    file = file_of("new", "samples_sums")
    edit(file, lambda samples: [*samples[:5], {**samples[5], "prompt_hash": "0"}])
    assert "prompts differ for 1 document(s), such as 5 of sums" in warnings_of(cli("compare", "old", "new"))
    for name in ("target_hash", "doc_hash"):
        edit(file, lambda samples, name=name: [*samples[:5], {**samples[5], name: "0"}])
        assert f"{name} of 1 document(s), such as 5 of sums" in cli("compare", "old", "new").refusal
    assert cli("compare", "old", "new", "--different-rows").status == 0
    for side in ("old", "new"):
        assert cli("eval", side, "--error-bars", "--output", f"{side}.npz").status == 0
    assert "--different-rows" in cli("compare", "old.npz", "new.npz").refusal
    file.unlink()
    assert "Only the baseline has 6 document(s)" in cli("compare", "old", "new").refusal


DAMAGE = {
    "cut": (lambda samples: samples[:-1], "has 5 documents, and its run had 6"),
    "twice": (lambda samples: samples * 2, "holds document 0 twice"),
    "changed": (lambda samples: [{**each, "acc": 1.0} for each in samples], "the results beside it say"),
    "other": (lambda samples: [*samples, [1]], "line 7: this is no sample"),
}


@pytest.mark.parametrize(("change", "message"), DAMAGE.values(), ids=DAMAGE.keys())
def test_damaged_logs(cli, logs, change, message):
    edit(file_of("old", "samples_sums"), change)
    assert message in cli("eval", "old").refusal


def test_folders_that_do_not_hold_one_run(cli, logs):
    assert "was run 2 times" in cli("eval", ".").refusal
    assert (
        "several models"
        in cli("eval", file_of("old", "samples_sums"), file_of("new", "samples_laughs")).refusal
    )
    for file in Path("old").rglob("samples_*"):
        file.unlink()
    assert "--log_samples" in cli("eval", "old").refusal


def test_logs_with_no_results_and_no_names_of_filters(cli, logs):
    file_of("old", "results").unlink()
    for file in Path("old").rglob("samples_*"):
        edit(
            file,
            lambda rows: [{k: v for k, v in row.items() if k not in ("filter", "metrics")} for row in rows],
        )
    assert "filters are not named" in cli("eval", "old").refusal
    file_of("old", "samples_laughs").unlink()
    assert cli("eval", "old").figures["acc/mean"] == pytest.approx(0.2)
    edit(file_of("old", "samples_sums"), lambda samples: [*samples[:5], {**samples[5], "acc": math.nan}])
    assert "acc is nan for document 5 of sums" in cli("eval", "old").refusal
    assert cli("eval", "old", "--skip-invalid").figures["acc/omitted"] == 1


@pytest.mark.heavy
def test_logs_count_once_under_mpirun(cli, mpirun, logs):
    command = ["-m", "fleetmetrics", "compare", "old", "new", "--format", "json"]
    assert json.loads(mpirun.python(2, *command).ok().out) == pytest.approx(json.loads(cli(*command[2:]).out))
