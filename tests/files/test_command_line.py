import csv
import json
import os
import pty
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import assert_same, whole_scope
from ..launching import run
from .test_dumps import mean_of

HOSTILE = ["<script>alert(1)</script>", "=cmd|' /C calc'!A0", "\x1b[2J\n\u202e", "$x^{$"]


@pytest.fixture
def job(tmp_path):
    for rank, where in enumerate([slice(10), slice(0), slice(10, 20), slice(20, 60)]):
        fleet.dump(whole_scope(where), tmp_path / "job", step=2, rank=rank, world_size=4)
    return tmp_path / "job"


def test_json_has_the_python_figures_and_null_for_nan(cli, job):
    printed = cli("aggregate", job)
    assert_same(printed.figures, whole_scope().compute_local())
    assert json.loads(printed.out, parse_constant=pytest.fail)["inner/untouched/0"] is None


def test_csv(cli, job):
    header, *rows = csv.reader(cli("aggregate", job, "--format", "csv").out.splitlines())
    assert header == ["figure", "value"]
    assert {name: float(value or "nan") for name, value in rows} == pytest.approx(
        fm.aggregate(job), nan_ok=True
    )


def test_per_rank(cli, job):
    own = {f"rank3/{name}": value for name, value in whole_scope(slice(20, 60)).compute_local().items()}
    figures = cli("aggregate", job, "--per-rank").figures
    assert_same({name: value for name, value in figures.items() if name.startswith("rank3/")}, own)
    for rank, rows in enumerate([100, 0, 110, 400]):
        fleet.dump(mean_of(*range(rows)), "uneven", rank=rank, world_size=4)
    table = cli("aggregate", "uneven", "--per-rank", "--format", "table").out
    assert re.findall(r"^(\d).*(EMPTY|SKEWED)", table, re.M) == [("1", "EMPTY"), ("3", "SKEWED")]


def test_the_output_aggregates_again_but_not_with_its_sources(cli, job):
    figures = cli("aggregate", job, "--output", "all.npz").figures
    assert_same(cli("aggregate", "all.npz").figures, figures)
    assert "count twice" in cli("aggregate", "all.npz", job).refusal
    assert "--overwrite" in cli("aggregate", job, "--output", "all.npz").refusal
    assert "also an input" in cli("aggregate", "all.npz", "--output", "all.npz", "--overwrite").refusal
    fleet.dump(whole_scope(seed=6), "other")
    assert cli("aggregate", "other", "--output", "more.npz").status == 0
    assert cli("aggregate", "all.npz", "more.npz").figures["inner/seen"] == 120


def test_a_partial_output_stays_partial(cli, job):
    (job / "rank-00001.npz").unlink()
    assert "lacks rank 1" in cli("aggregate", job).refusal
    assert cli("aggregate", job, "--allow-partial", "--output", "some.npz").figures["missing_ranks"] == 1
    assert "1 ranks missing" in cli("aggregate", "some.npz").refusal
    assert cli("aggregate", "some.npz", "--allow-partial").figures["missing_ranks"] == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["aggregate"],
        ["sum"],
        ["eval", "a", "--num-thresholds", "0"],
        ["eval", "a", "--task", "regression", "--exact"],
    ],
)
def test_bad_usage(cli, arguments):
    printed = cli(*arguments)
    assert (printed.status, printed.out) == (2, "")


@pytest.mark.parametrize("command", [[], ["aggregate"], ["eval"], ["doctor"]])
def test_help_has_examples(cli, command):
    assert "examples:\n  fleetmetrics" in cli(*command, "--help").out


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [
            value for name, value in attributes if name.endswith(("href", "src")) and value[0] != "#"
        ]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_whole_and_users_text_stays_text(cli, tmp_path):
    sliced = fm.Sliced(fm.CTR())
    sliced.update([0.001, 0.2, 0.5, 0.9], [0, 1, 0, 1], by=HOSTILE)
    fleet.dump(fm.Scope({**dict.fromkeys(HOSTILE[1:], fm.AUC()), HOSTILE[0]: sliced}), "job")
    table = cli("aggregate", "job", "--format", "table", "--per-rank", "--html", "report.html").out
    assert table.replace("\n", "").isprintable() and r"\x1b[2J\n\u202e" in table
    names = [row[0] for row in csv.reader(cli("aggregate", "job", "--format", "csv").out.splitlines())]
    assert "'" + HOSTILE[1] + "/auc" in names and not any(name.startswith("=") for name in names)

    page = Page((tmp_path / "report.html").read_text())
    assert (page.tags.count("svg"), page.links, "script" in page.tags) == (4, [], False)
    for text in (
        HOSTILE[0],
        "ROC",
        "Precision",
        "Calibration",
        "Score distribution",
        "Slices",
        "Rows by rank",
    ):
        assert text in page.text


@pytest.mark.parametrize(
    ("package", "arguments", "extra"),
    [
        ("pyarrow", ["eval", "a.csv"], "eval"),
        ("matplotlib", ["aggregate", "job", "--html", "a.html"], "report"),
    ],
)
def test_a_missing_extra_gets_the_command_that_installs_it(job, package, arguments, extra):
    code = f"import sys; sys.modules['{package}'] = None; from fleetmetrics._cli.main import main; sys.exit(main())"
    outcome = run([sys.executable, "-c", code, *arguments], job.parent)
    assert (outcome.status, "Traceback" in outcome.err) == (1, False)
    assert f'pip install ".[{extra}]"' in outcome.err


def test_a_progress_bar_shows_only_on_a_terminal(job):
    command = [sys.executable, "-m", "fleetmetrics", "aggregate", job, "--format", "csv"]
    screen, terminal = pty.openpty()
    out = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, text=True, timeout=60).stdout
    assert b"aggregating [" in os.read(screen, 4096)
    assert out == run(command).quiet().out


@pytest.mark.parametrize("ranks", [2, pytest.param(5, marks=pytest.mark.heavy)])
def test_aggregate_under_mpirun(cli, mpirun, job, ranks):
    command = ["-m", "fleetmetrics", "aggregate", job, "--per-rank", "--format", "json"]
    alone = json.loads(cli(*command[2:]).out)
    assert json.loads(mpirun.python(ranks, *command, "--output", "all.npz").quiet().out) == pytest.approx(
        alone
    )
    assert_same(fm.aggregate("all.npz"), whole_scope().compute_local())
    (job / "rank-00003.npz").write_bytes(b"cut")
    failed = mpirun.python(ranks, *command)
    assert (failed.status, failed.err.count("rank-00003.npz"), "Traceback" in failed.err) == (1, 1, False)


@pytest.mark.parametrize("key", ["x;=1+1;y", 'x;"=1+1";y', "x; -1+1", "x;@a;+b", "x\t=1", "x,=1"])
def test_no_cell_of_a_csv_is_a_formula_whatever_separates_them(cli, key):
    sliced = fm.Sliced(fm.Mean())
    sliced.update([1], by=[key])
    fleet.dump(sliced, "job")
    lines = cli("aggregate", "job", "--format", "csv").out.splitlines()
    assert any("x" in line for line in lines)
    cells = [cell for row in csv.reader(lines) for cell in row]
    cells += [cell for line in lines for cell in re.split("[;\t]", line)]
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))]


def test_a_paddle_counter_that_may_have_stopped_is_refused(cli):
    def aggregate(total, rows=None):
        buckets = {} if rows is None else {"stat_pos": [0, 1], "stat_neg": [rows - 1, 0]}
        np.savez("counters.npz", total=total, abserr=np.float32(2**22), **buckets)
        return cli("aggregate", "counters.npz")

    for rows in (None, 2**25):
        assert "stops counting" in aggregate(np.float32(2**24), rows).refusal
    for printed in (aggregate(np.float32(2**24), 2**24), aggregate(2**24)):
        assert (printed.figures["mae"], printed.err) == (0.25, "")


def test_the_page_of_history_replaces_no_data(cli, job, tmp_path):
    (tmp_path / "a.csv").write_text("score,label\n")
    assert "would replace a.csv" in cli("history", job, "--html", "a.csv").refusal
    assert "would replace a.csv" in cli("history", "not-read-yet", "--html", "a.csv").refusal
    status = cli("history", job, "--only", "auc/auc", "--html", "a.html").status
    assert (status, (tmp_path / "a.html").exists()) == (0, True)


@pytest.mark.heavy
def test_the_page_of_history_draws_every_kind_of_metric(cli, job, tmp_path):
    assert cli("history", job, "--html", "a.html").status == 0
    assert "<svg" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("command", ["aggregate", "history"])
@pytest.mark.parametrize("name", ["new.npz", "new.fmrun"])
def test_a_page_never_takes_the_name_of_a_data_file(cli, job, command, name):
    assert "names a data file" in cli(command, job, "--html", name).refusal
