"""`fleetmetrics compare`, `eval --error-bars`, `--require`, and their pages."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import Spread, assert_same
from ..test_compare import plain, sliced, two_models
from ..test_error_bars import fed
from .test_command_line import HOSTILE, Page

OLD, NEW = two_models(n=2000)
BOTH = ["both.csv", "--baseline", "old", "--candidate", "new", "--unit", "user", "--by", "country"]


def write(path, where=slice(None), **scores):
    columns = {**scores, "label": OLD["label"], "user": OLD["unit"], "country": OLD["by"]}
    rows = zip(*(column[where].tolist() for column in columns.values()), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))


@pytest.fixture(autouse=True)
def files(tmp_path):
    write(tmp_path / "both.csv", old=OLD["pred"], new=NEW["pred"])
    write(tmp_path / "old.csv", score=OLD["pred"])
    write(tmp_path / "new.csv", slice(None, None, -1), score=NEW["pred"])


@pytest.fixture
def dumps(tmp_path):
    for name, rows in (("old", OLD), ("new", NEW)):
        fleet.dump(fm.Scope({"click": plain(rows), "land": sliced(rows)}), tmp_path / name)
    return "old", "new"


def test_every_form_gives_the_python_figures(cli):
    expected, flags = fleet.compare(sliced(OLD), sliced(NEW)), BOTH[5:]
    for name in ("old", "new"):
        assert cli("eval", f"{name}.csv", *flags, "--output", f"{name}.npz").status == 0
    for arguments in (BOTH, ["old.csv", "new.csv", *flags], ["old.npz", "new.npz"]):
        printed = cli("compare", *arguments)
        assert_same(printed.figures, expected, 1e-6)
        assert "warning" not in printed.err


def test_units_that_were_saved_as_floats_still_pair(cli, tmp_path):
    expected = cli("compare", "old.csv", "new.csv", "--unit", "user").figures
    (tmp_path / "new.csv").write_text(re.sub(r"(\d),([a-z])", r"\1.0,\2", (tmp_path / "new.csv").read_text()))
    assert_same(cli("compare", "old.csv", "new.csv", "--unit", "user").figures, expected)


def test_eval_with_error_bars(cli):
    expected = plain(OLD).compute_local()
    assert_same(cli("eval", "old.csv", "--unit", "user").figures, expected, 1e-7)
    assert cli("eval", "old.csv", "--error-bars", "--group", "user").figures["ne_low"] == pytest.approx(
        expected["ne_low"]
    )
    assert_same(cli("eval", "old.csv", "--error-bars").figures, plain(OLD, "unit").compute_local(), 1e-7)
    table = cli("eval", "old.csv", "--unit", "user", "--format", "table").out
    assert re.search(rf"^ne +\S+ +{expected['ne_low']:.6g} to {expected['ne_high']:.6g} ", table, re.M)
    assert "too few units" in cli("eval", "old.csv", "--unit", "country", "--format", "table").out


def test_the_table_leads_with_the_answer_and_says_each_figure_once(cli, dumps):
    answer, main, slices, *_ = cli("compare", *dumps, "--format", "table").out.split("\n\n")
    assert answer.startswith("The candidate is better on click/auc") and "worse in 1 slice" in answer
    assert [line.split()[0] for line in main.splitlines()] == [
        "figure",
        "click/auc",
        "click/ne",
        "click/copc",
    ]
    assert slices.splitlines()[2].split()[:2] == ["br", "worse"]


def test_without_error_bars_there_is_no_verdict(cli):
    for name in ("old", "new"):
        cli("eval", f"{name}.csv", "--output", f"{name}.npz")
    printed = cli(
        "compare", "old.npz", "new.npz", "--format", "table", "--require", "auc/low > 0", "--html", "a.html"
    )
    assert printed.out.startswith("No verdict") and "need error bars" in printed.err and printed.status == 3


def test_rows_that_differ_pass_no_gate_unless_a_flag_says_so(cli, tmp_path):
    assert "give each a unit" in cli("compare", "old.csv", "new.csv").err
    write(tmp_path / "new.csv", NEW["by"] != "br", score=NEW["pred"])
    arguments = ["compare", "old.csv", "new.csv", *BOTH[5:], "--require", "auc/low > 0"]
    printed = cli(*arguments)
    assert (printed.status, printed.out) == (1, "") and "--different-rows" in printed.err
    assert cli(*arguments, "--different-rows").status == 0
    for glob in ("*/auc/diff", "br/auc/diff"):
        printed = cli(*arguments, "--different-rows", "--require", f"{glob} > 0")
        assert printed.status == 3 and "> 0: only the baseline has the slice 'br'" in printed.err


def test_a_gate_fails_on_a_metric_that_one_side_lacks_or_has_with_no_error_bars(cli):
    fleet.dump(fm.Scope({"a": plain(OLD), "b": plain(OLD)}), "old")
    fleet.dump(fm.Scope({"a": plain(NEW)}), "lacks")
    fleet.dump(fm.Scope({"a": plain(NEW), "b": plain(NEW, "unit", wrap=lambda metric: metric)}), "bare")
    for name, reason in (("lacks", "b"), ("bare", "error bars")):
        printed = cli("compare", "old", name, "--require", "*/auc/low > 0")
        assert printed.status == 3 and f"> 0: only the baseline has {reason}" in printed.err


def test_dumps_of_a_users_metric_say_that_its_code_is_lacking(cli):
    for name in ("old", "new"):
        fleet.dump(fed(fm.ErrorBars(Spread()), {"value": OLD["pred"]}), name)
    answer = " ".join(cli("compare", "old", "new", "--format", "table").out.split())
    assert "the code of Spread" in answer and "fleet.restore" in answer and "Wrap" not in answer


def test_with_two_slicings_the_overall_figures_are_named_as_such(cli):
    printed = cli("compare", *BOTH, "--by", "label", "--format", "table", "--require", "auc/low > 0")
    assert printed.status == 0 and printed.out.startswith("The candidate is better on auc,")
    assert "country/auc" not in printed.out and "label/auc" not in printed.out


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["old.csv"], 2, "a baseline and a candidate"),
        (["both.csv", "--baseline", "old"], 2, "go together"),
        ([*BOTH, "--score", "old"], 2, "--score has no use"),
        (["old", "new.csv"], 1, "Only old holds stat files"),
        (["old", "new", "--unit", "user"], 1, "--unit is for files of predictions"),
        (["old", "new", "--by", "user"], 1, "--by is for files of predictions"),
        (["old.csv", "empty.csv"], 1, "empty.csv: There are no rows"),
        (["old", "nowhere"], 1, "nowhere does not exist"),
        (["old.csv", "new.csv", "--html", "new.csv"], 1, "also an input"),
    ],
)
def test_refusals(cli, tmp_path, arguments, status, message):
    for name in ("old", "new"):
        fleet.dump(fm.Mean(), tmp_path / name)
    (tmp_path / "empty.csv").write_text("score,label\n")
    printed = cli("compare", *arguments)
    assert (printed.status, printed.out) == (status, "") and message in printed.err


@pytest.mark.parametrize(
    ("requirement", "failure"),
    [
        ("mean <= 2", None),
        ("  mean>=+.2e1 ", None),
        ("*count > 0", None),
        ("<18/mean < 1.5", None),
        ("[a]/mean > 2", None),
        ("mean < 2", "mean is 2.0"),
        ("*/mean >= 2", ": <18/mean is 1\n"),
        ("meen > 0", "no figure has such a name. The nearest: mean"),
        ("__import__('os').abort() > 0", "no figure has such a name"),
    ],
)
def test_requirements(cli, requirement, failure):
    metric = fm.Sliced(fm.Mean())
    metric.update([1, 3], by=["<18", "[a]"])
    fleet.dump(metric, "job")
    printed = cli("aggregate", "job", "--only", "max", "--require", "min > 0", "--require", requirement)
    assert json.loads(printed.out) == {"max": 3}
    assert (printed.status, printed.err) == (0, "") if failure is None else printed.status == 3
    assert printed.err.count("requirement failed") == bool(failure) and (failure or "") in printed.err


@pytest.mark.parametrize(
    "text", ["auc", "auc > nan", "auc == 1", "auc => 1", "> 1", "auc > 1 or 1", "auc > 0,5"]
)
def test_a_requirement_that_does_not_parse_is_bad_usage(cli, text):
    printed = cli("eval", "old.csv", "--require", text)
    assert printed.status == 2 and "is not a glob" in printed.err


def test_gates_on_eval_and_compare(cli):
    assert cli("compare", *BOTH, "--only", "ne", "--require", "auc/low > 0").status == 0
    printed = cli("compare", *BOTH, "--require", "*/auc/diff > 0")
    assert printed.status == 3 and re.search(r": br/auc/diff is -0\.\d+\n", printed.err)
    for sign in "<>":
        printed = cli("eval", "old.csv", "--unit", "country", "--require", f"auc_low {sign} 0.5")
        assert printed.status == 3 and "auc_low is nan" in printed.err


def test_a_closed_pipe_does_not_hide_a_failure(tmp_path):
    metric = fm.Sliced(fm.Mean())
    metric.update(np.ones(3000), by=np.arange(3000))
    fleet.dump(metric, tmp_path / "job")
    command = [sys.executable, "-m", "fleetmetrics", "aggregate", tmp_path / "job", "--require", "mean > 1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
        assert process.wait(60) == 3


def test_compare_under_mpirun(cli, mpirun):
    arguments = ["compare", *BOTH, "--group", "user", "--format", "json", "--require", "auc/diff < 0"]
    outcome = mpirun.python(2, "-m", "fleetmetrics", *arguments)
    assert (outcome.status, outcome.err.count("requirement failed")) == (3, 1)
    assert_same(json.JSONDecoder().raw_decode(outcome.out)[0], json.loads(cli(*arguments).out), 1e-6)


def test_the_page_of_a_comparison(cli, tmp_path):
    for name, rows in (("old", OLD), ("new", NEW)):
        rows = {**rows, "by": np.where(rows["by"] == "br", HOSTILE[0], rows["by"])}
        fleet.dump(fm.Scope({"click": plain(rows), HOSTILE[2]: sliced(rows)}), name)
    printed = cli("compare", "old", "new", "--html", "a.html", "--title", HOSTILE[0], "--format", "table")
    assert printed.out.replace("\n", "").isprintable()
    page = Page((tmp_path / "a.html").read_text())
    assert (page.tags.count("svg"), page.tags.count("article"), page.links) == (4, 3, [])
    assert "script" not in page.tags and "\x1b" not in page.text
    in_order = [
        HOSTILE[0],
        "The candidate is better",
        "Date",
        "Baselineold",
        "coin toss",
        "Slices",
    ]
    assert re.search(
        ".*".join(map(re.escape, [*in_order, f"{HOSTILE[0]} worse", "ROC", "candidate"])), page.text, re.S
    )


def test_the_page_of_one_model_has_intervals_and_log_axes_for_rare_events(cli, tmp_path):
    rare = np.random.default_rng(0).random(5000) < 0.01
    rows = (f"{0.001 + index % 97 / 500},{int(label)}\n" for index, label in enumerate(rare))
    (tmp_path / "rare.csv").write_text("score,label\n" + "".join(rows))
    figures = cli("eval", "rare.csv", "--error-bars", "--exact", "--html", "a.html").figures
    text = Page((tmp_path / "a.html").read_text()).text
    bounds = f"{figures['auc_low']:.4f} to {figures['auc_high']:.4f}"
    for part in (
        "rare.csv",
        "score 'score'",
        bounds,
        "95% interval",
        "Worse than a trivial model",
        "false positive rate, on a log scale",
    ):
        assert part in text


def test_the_answer_names_what_it_could_not_test(cli):
    for name in ("old", "new"):
        fleet.dump(fm.Scope({"click": plain(OLD), "loss": fm.Mean()}), name)
    answer = cli("compare", "old", "new", "--format", "table").out.split("\n\n")[0].replace("\n", " ")
    assert "no clear difference" in answer and "no interval for loss/mean" in answer


def test_no_clear_difference_says_what_could_have_been_seen(cli, tmp_path):
    write(tmp_path / "new.csv", score=OLD["pred"] + np.random.default_rng(0).uniform(-0.005, 0.005, 2000))
    size = cli("compare", "old.csv", "new.csv").figures["auc/detectable"]
    text = " ".join(cli("compare", "old.csv", "new.csv", "--format", "table").out.split())
    assert f"a true difference of {size:.2g} in auc" in text and "four times in five" in text


def answers(name, ids, right, run="a"):
    rows = (json.dumps({"run_id": run, "questionId": i, "correct": bool(right[i])}) for i in ids)
    Path(name).write_text("\n".join(rows))


def test_values_are_paired_only_with_those_of_the_same_id(cli):
    old = np.random.default_rng(0).random(500) < 0.7
    new, both = old | (np.arange(500) % 5 == 0), ("compare", "a.jsonl", "b.jsonl", "--value", "correct")
    answers("a.jsonl", range(400), old)
    answers("b.jsonl", range(400), new, run="b")
    paired = cli(*both).figures
    assert (
        paired["mean/diff"] == pytest.approx(new[:400].mean() - old[:400].mean()) and paired["mean/low"] > 0
    )
    answers("b.jsonl", range(399, -1, -1), new)
    assert "pass --unit questionId." in cli(*both).refusal
    assert_same(cli(*both, "--unit", "questionId").figures, paired)
    answers("b.jsonl", [*range(399), 499], new)
    assert "differ in 'questionId'" in cli(*both, "--require", "mean/low > 0").refusal
    assert cli(*both, "--as-is", "order").status == cli(*both, "--different-rows").status == 0


def test_a_class_that_only_one_model_predicts_leaves_the_rows_the_same(cli):
    labels, other = ["cat", "dog", "fox"] * 20, ["cat", "dog", "dog", "fox"] * 15
    sides = {"baseline": labels[:30] + other[30:], "candidate": ["abstain"] * 5 + labels[5:]}
    for name, guesses in sides.items():
        Path(name).write_text("\n".join(["label,guess", *map(",".join, zip(labels, guesses, strict=True))]))
    printed = cli("compare", *sides, "--task", "multiclass", "--predicted", "guess")
    for name, guesses in sides.items():
        assert printed.figures[f"f1/{name}"] == pytest.approx(f1_score(labels, guesses, average="macro"))
    assert "warning" not in printed.err


def test_ranks_pair_rows_however_files_are_cut_and_count_equal_files_when_told_to(cli, mpirun, tmp_path):
    for name, rows, cut in (("old", OLD, 700), ("new", NEW, 1500)):
        (tmp_path / name).mkdir()
        write(tmp_path / name / "1.csv", slice(cut), score=rows["pred"])
        write(tmp_path / name / "2.csv", slice(cut, None), score=rows["pred"])
    write(tmp_path / "same.csv", score=OLD["pred"])
    commands = "compare old new --format json", "eval old.csv same.csv --as-is files --expect-count 4000"
    program = f"from fleetmetrics._cli.main import main; exit(sum(main(each.split()) for each in {commands}))"
    outcome = mpirun.python(2, "-c", program)
    assert outcome.status == 0, outcome.err
    assert_same(
        json.JSONDecoder().raw_decode(outcome.out)[0], json.loads(cli("compare", "old", "new").out), 1e-6
    )


def test_the_advice_for_scores_on_another_scale_judges_only_their_order(cli, tmp_path):
    write(tmp_path / "old.csv", score=100 + 30 * OLD["pred"])
    write(tmp_path / "new.csv", score=OLD["pred"])
    flags = re.findall(r"another scale, pass ([^)]*)", cli("compare", "old.csv", "new.csv").refusal)[
        0
    ].split()
    figures = cli("compare", "old.csv", "new.csv", *flags).figures
    assert figures["auc/baseline"] == pytest.approx(roc_auc_score(OLD["label"], OLD["pred"]))
    assert figures["auc/diff"] == 0 and not {"ne/diff", "copc/diff", "logloss/diff"} & figures.keys()
    assert "gauc" in cli("eval", "old.csv", *flags, "--group", "user").figures
    assert (
        cli("explain", "old.csv", *flags).status
        == cli("eval", "old.csv", *flags, "--from-logits").status
        == 2
    )


def test_a_shuffled_copy_is_told_of_the_flag_for_units(cli):
    assert "give each a unit with --unit COL" in cli("compare", "old.csv", "new.csv").refusal


def test_a_candidate_that_loses_rows_passes_no_gate(cli, tmp_path):
    is_hard = np.abs(NEW["pred"] - NEW["label"]) > 0.6
    lossy = np.where(is_hard, np.nan, NEW["pred"])
    write(tmp_path / "both.csv", old=OLD["pred"], new=lossy, twin=lossy)
    write(tmp_path / "new.csv", score=lossy)
    gate = "--skip-invalid", "--require", "auc/diff > -1"

    def in_one(baseline, candidate, *flags):
        return cli("compare", "both.csv", "--baseline", baseline, "--candidate", candidate, *gate, *flags)

    printed = in_one("old", "new")
    assert printed.status == 3 and f"no valid score in {is_hard.sum():,} row(s)" in printed.err
    assert in_one("old", "new", "--different-rows").status == 0
    assert in_one("new", "old").status == in_one("twin", "new").status == 0
    assert "not of the same rows" in cli("compare", "old.csv", "new.csv", *gate).refusal


def test_lists_of_tokens_are_no_ids_of_rows(cli):
    for name, token in (("a.jsonl", 1), ("b.jsonl", 2)):
        rows = ({"id": i, "output_ids": [i, token], "correct": i % 4 < token} for i in range(40))
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    assert cli("compare", "a.jsonl", "b.jsonl", "--value", "correct").figures["mean/diff"] == 0.25
