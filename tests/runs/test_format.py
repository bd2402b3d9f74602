"""A run's files: what is written comes back, whatever happens to the writer."""

import json
import math
import random
import shutil
import struct
import subprocess
import sys
import warnings
import zlib

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics._runs import format as runfile
from fleetmetrics._runs.reader import Reader
from fleetmetrics._runs.writer import RunWriter

from ..cases import ROOT
from ..launching import run
from .writing import entry, timeless, write

FIXTURE = ROOT / "tests/fixtures/run-1"


def only_file(folder):
    (path,) = folder.iterdir()
    return path


def test_values_come_back_exactly(tmp_path):
    figures = {"a": 2**63 - 1, "b": -(2**63), "c": 0.1, "d": -math.inf, "e": 1.0, "é\n\ud800": 5e-324}
    write(tmp_path, {-3: figures, 2**62: {"a": 0.5, "nan": math.nan}})
    first, second = fm.history(tmp_path)
    assert repr(timeless([first])) == repr([{"step": -3, **figures}])
    assert (second["step"], second["a"]) == (2**62, 0.5) and math.isnan(second["nan"])


def test_the_first_version_still_opens():
    assert fm.history(FIXTURE) == json.loads((FIXTURE / "history.json").read_text())


def test_the_first_version_opens_with_settings_and_holders():
    """Two ranks recorded steps 1 to 3 and were killed. An evaluator recorded step 2. A restart redid 3, and failed."""
    timeline = Reader(folder := FIXTURE.with_name("run-1-held")).read()
    assert timeless(fm.history(folder, only="*/mean")) == [
        {"step": 1, "loss/mean": 1.5},
        {"step": 2, "loss/mean": 2.5, "val/mean": 7},
        {"step": 3, "loss/mean": 30},
    ]
    assert (timeline.config, timeline.resets.tolist()) == ({"lr": 0.1, "seed": 2}, [1, 1, 0, 0])
    assert [each.ending and each.ending.error for each in timeline.segments] == [
        None,
        None,
        "exited with status 3",
    ]
    assert ("val", "mean") in timeline.segments[1].hold.kinds


def test_the_manual_is_enough_to_read_a_file(tmp_path):
    writer = write(tmp_path, {7: {("land", "de", "auc"): 0.75, "n": 3}}, rows=[1, 2], lateness=[0, 0.5])
    writer.end()
    data, frames = only_file(tmp_path).read_bytes(), []
    assert data[:24] == b"fleetmetrics run      1\n"
    data = data[24:]
    while data:
        mark, crc, kind, size = struct.unpack_from("<4sI4sI", data)
        assert (mark, crc, size % 8) == (b"\xf1\xeeFM", zlib.crc32(data[8 : 16 + size]), 0)
        frames.append((kind, data[16 : 16 + size]))
        data = data[16 + size :]
    assert [kind for kind, _ in frames] == [b"name", b"step", b"stop"]
    assert json.loads(frames[0][1]) == {
        "first": 0,
        "figures": [["land/de/auc", "land", "de", "auc", "float"], ["n", "", None, "n", "int"]],
    }
    step, _, *rest = struct.unpack("<qdII II dq dd dd Q", frames[1][1])
    assert (step, *rest) == (7, 1, 2, 0, 2, 0.75, 3, 1, 2, 0, 0.5, 0)


def test_a_file_cut_anywhere_gives_its_whole_entries(tmp_path):
    writer, ends = RunWriter(tmp_path / "whole"), []
    for step in range(3):
        writer.append(entry(step, {f"m{step}": step, "x": 0.5}))
        ends.append(only_file(writer.folder).stat().st_size)
    whole, source = fm.history(writer.folder), only_file(writer.folder)
    (tmp_path / "cut").mkdir()
    follower = Reader(tmp_path / "cut")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for size in range(ends[-1] + 1):
            (tmp_path / "cut" / source.name).write_bytes(source.read_bytes()[:size])
            expected = whole[: sum(end <= size for end in ends)]
            assert fm.history(tmp_path / "cut") == expected
            assert (len(follower.read()), follower.read().problems) == (len(expected), [])


def test_a_flipped_byte_costs_one_entry_and_is_reported(tmp_path):
    writer = write(tmp_path, {0: {"x": 0.0}})
    start = only_file(tmp_path).stat().st_size
    writer.append(entry(1, {"x": 1.0}))
    end = only_file(tmp_path).stat().st_size
    writer.append(entry(2, {"x": 2.0}))
    sound = only_file(tmp_path).read_bytes()
    for place in [*range(start, end), len(sound) - 1]:
        only_file(tmp_path).write_bytes(sound[:place] + bytes([sound[place] ^ 0x40]) + sound[place + 1 :])
        with pytest.warns(RuntimeWarning, match="is damaged"):
            assert [row["x"] for row in fm.history(tmp_path)] == ([0, 2] if place < end else [0, 1])


def test_a_file_of_another_kind_or_version_is_named(tmp_path):
    write(tmp_path, {0: {"x": 1}})
    path = only_file(tmp_path)
    path.write_bytes(path.read_bytes().replace(b" 1\n", b" 2\n", 1))
    with pytest.raises(fm.StatFileError, match=r"format version 2.*Upgrade"):
        fm.history(tmp_path)
    path.write_bytes(b"step,loss\n")
    write(tmp_path, {1: {"x": 2}})
    with pytest.warns(RuntimeWarning, match=f"{path.name} is damaged"):
        assert timeless(fm.history(tmp_path)) == [{"step": 1, "x": 2}]


def test_frames_of_a_later_release_are_passed_over(tmp_path):
    write(tmp_path, {0: {"x": 1}})
    with only_file(tmp_path).open("ab") as stream:
        stream.write(runfile.json_frame(b"note", {"new": True}))
    timeline = Reader(tmp_path).read()
    assert (len(timeline), timeline.problems) == (1, [])


def test_a_restart_supersedes_what_it_records_again_from_its_first_step_on(tmp_path):
    write(tmp_path, {step: {"x": 1, "gone": 1} for step in range(6)})
    write(tmp_path, {3: {"x": 2}, 4: {"x": 2}})
    assert timeless(fm.history(tmp_path)) == [
        *({"step": step, "x": 1, "gone": 1} for step in range(3)),
        *({"step": step, "x": 2, "gone": 1} for step in (3, 4)),
        {"step": 5, "gone": 1},
    ]
    timeline = Reader(tmp_path).read()
    assert timeline.steps[timeline.holding(("", "x"))].tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(
        timeline.values(["x", "gone"], np.array([len(timeline) - 1])), [[math.nan], [1]]
    )


def test_calls_at_one_step_join_and_other_scopes_keep_their_own_count(tmp_path):
    writer = RunWriter(tmp_path)
    for step, figures in (
        (100, {"loss": 1}),
        (1, {"auc": 2}),
        (200, {"loss": 3}),
        (200, {"lr": 4}),
        (2, {"auc": 5}),
    ):
        writer.append(entry(step, figures))
    assert timeless(fm.history(tmp_path)) == [
        {"step": 1, "auc": 2},
        {"step": 2, "auc": 5},
        {"step": 100, "loss": 1},
        {"step": 200, "loss": 3, "lr": 4},
    ]


@pytest.mark.parametrize("seed", range(10))
def test_any_restarts_agree_with_replaying_them_by_hand(tmp_path, seed):
    rng, expected, follower, serial = random.Random(seed), {}, Reader(tmp_path), 0
    for _ in range(4):
        writer, step = RunWriter(tmp_path), None
        for _ in range(8):
            last, step = (
                step,
                rng.randrange(20) if step is None or rng.random() < 0.2 else step + rng.randrange(1, 4),
            )
            if step == last:
                continue
            keys = rng.sample("abcde", rng.randrange(4))
            figures = {
                "m/n": (serial := serial + 1),
                **{("m", key, "n"): rng.choice([serial, 0.5]) for key in keys},
            }
            writer.append(written := entry(step, figures))
            expected = {at: row for at, row in expected.items() if at < step}
            expected[step] = {
                each.name: value for each, value in zip(written.figures, written.values, strict=True)
            }
            timeline = follower.read()
    assert timeless(fm.history(tmp_path)) == [{"step": step, **row} for step, row in expected.items()]
    names = ["m/c/n", "m/n", "m/a/n", "unknown"]
    np.testing.assert_array_equal(
        timeline.values(names, np.arange(len(timeline))),
        [[row.get(name, math.nan) for row in expected.values()] for name in names],
    )


def test_a_run_that_is_removed_starts_again(tmp_path):
    writer, follower = write(tmp_path / "run", {0: {"x": 1}, 1: {"x": 1}}), Reader(tmp_path / "run")
    assert len(follower.read()) == 2
    shutil.rmtree(tmp_path / "run")
    writer.append(entry(2, {"x": 2}))
    assert follower.read().steps.tolist() == [2]


def test_a_failed_write_leaves_the_run_as_it_was(tmp_path):
    code = """
import resource, pathlib
from tests.runs.writing import entry, write
writer = write(pathlib.Path("run"), {0: {"x": 0}})
(path,) = writer.folder.iterdir()
before = path.read_bytes()
resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 90, -1))
try:
    writer.append(entry(1, {"x": 1, "new": 1}))
except OSError:
    assert path.read_bytes() == before
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
writer.append(entry(2, {"x": 2, "new": 2}))
"""
    run([sys.executable, "-B", "-c", code], tmp_path, {"PYTHONPATH": str(ROOT)}).quiet()
    assert timeless(fm.history(tmp_path / "run")) == [{"step": 0, "x": 0}, {"step": 2, "x": 2, "new": 2}]


@pytest.mark.filterwarnings("error")
def test_a_thousand_reads_during_writes_all_succeed_and_a_kill_loses_nothing(tmp_path):
    code = """
import itertools, os, sys, pathlib
from tests.runs.writing import RunWriter, entry
writer = RunWriter(pathlib.Path(sys.argv[1]))
for step in itertools.count():
    if step % 20 == 0:
        print(step, flush=True)
        os.read(0, 1)
    writer.append(entry(step, {f"f{index}": step for index in range(600)}))
"""
    command, pipe = [sys.executable, "-c", code, tmp_path], subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, bufsize=0) as job:
        try:
            follower, sizes = Reader(tmp_path), set()
            for read in range(1000):
                if read % 25 == 0:  # Each burst of writes starts as a burst of reads does.
                    written = int(job.stdout.readline())
                    job.stdin.write(b"x")
                timeline = follower.read()
                assert timeline.problems == [] and timeline.steps.tolist() == list(range(len(timeline)))
                for last in timeline.entries(slice(-1, None)):
                    assert last.values == (last.step,) * 600
                sizes.add(len(timeline))
        finally:
            job.kill()
    rows = fm.history(tmp_path, only="f599")
    assert len(sizes) >= 20 and len(rows) >= written
    assert [row["f599"] for row in rows] == list(range(len(rows)))
