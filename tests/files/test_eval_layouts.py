"""`eval` reads predictions as R, numpy, Spark and others write them."""

import csv
import gzip
import io
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from fleetmetrics._readers import parquet, parts, predictions, source
from fleetmetrics._readers.findings import Findings
from fleetmetrics._readers.request import Request, Role

from .predictions import table, text, warnings_of

SCORES, LABELS = [0.9, 0.25, 0.125, 0.0], [1, 0, 1, 0]
ROWS = list(zip(SCORES, LABELS, strict=True))


def assert_right(printed):
    assert warnings_of(printed) == ""
    figures = printed.figures
    assert (figures["count"], figures["auc"]) == (4, roc_auc_score(LABELS, SCORES))
    assert figures["logloss"] == pytest.approx(log_loss(LABELS, SCORES), abs=1e-6)


def lines(header, row):
    rows = (row.format(i=i + 1, s=s, y=y, n=1 - s) for i, (s, y) in enumerate(ROWS))
    return " / ".join([header, *rows] if header else rows)


def saved_by_numpy(**options):
    np.savetxt(stream := io.StringIO(), ROWS, **options)
    return stream.getvalue()


R_TABLE = lines('"score" "label"', '"{i}" {s} {y}')
LAYOUTS = {
    "r": (R_TABLE, ""),
    "r-numbered": (R_TABLE, "--score 2 --label 3"),
    "r-numbered-header": (R_TABLE, "--score 2 --label 3 --header"),
    "r-tabs": (lines("score\tlabel", "{i}\t{s}\t{y}"), ""),
    "r-named-rows": (lines('"score" "label"', '"car {i}" {s} {y}'), "--score 2 --label 3 --header"),
    "separator-at-the-end": (lines("score,label", "{s},{y},"), ""),
    "numpy": (saved_by_numpy(header="score label"), ""),
    "numpy-numbered": (saved_by_numpy(header="score label"), "--score 1 --label 2"),
    "numpy-numbered-header": (saved_by_numpy(header="score label"), "--score 1 --label 2 --header"),
    "numpy-commas": (saved_by_numpy(header="score,label", delimiter=",", footer="done\nrows, in all"), ""),
    "numpy-notes": (saved_by_numpy(header="epoch 1\nscore label", footer="0.75\nauc 0.75"), ""),
    "numpy-aligned": (saved_by_numpy(header="score label", fmt="%9.4f"), ""),
    "aligned": (lines("score   label ", "{s:<8}{y:<6}"), ""),
    "aligned-numbered": (lines("", "{s:>8}{y:>6}"), "--score 1 --label 2"),
    "aligned-quotes": (lines("note    score label", '"a  b" {s:>6} {y:>5}'), ""),
    "spaces-and-an-empty-column": (lines("score note label", "{s}  {y}"), ""),
    "hashes-that-are-rows": (lines("#id,score,label", "#{i},{s},{y}"), ""),
    "a-hash-as-a-word": (lines("word score label", "a {s} {y}").replace("a 0.25", "# 0.25"), ""),
    "r-rows-of-a-subset": (lines('"score" "label"', '"1{i}" {s} {y}'), ""),
    "quotes-of-spark": (lines("note,score,label", r'"say \"a\", {i}",{s},{y}'), ""),
    "quotes-of-spark-first": (lines("note,score,label", r'"a\",b\\",{s},{y}'), ""),
    "a-backslash-ends-a-cell": (lines("note,score,label,more", r'"C:\",{s},{y},"b"'), ""),
    "json-nested": (
        lines("", '{{"doc": {{"y": {y}, "a.b": {{"p": {s}}}}}}}'),
        "--score doc.a.b.p --label doc.y",
    ),
    "hive": (lines("", "{s}\x01{y}"), "--score 1 --label 2"),
    "lists": (lines("label,probability", '{y}.0,"[{n},{s}]"'), ""),
    "lists-numbered": (lines("", '{y},"[{n}, {s}]"'), "--score 2 --label 1"),
    "lists-of-numpy": (lines("label,probability", "{y},[{n} {s} ]"), ""),
    "lists-of-one": (lines("label,probability", "{y},[np.float32({s})]"), ""),
    "json-lists": (lines("", '{{"label": {y}, "prob": [{n}, {s}]}}'), ""),
    "json-of-spark": (lines("", '{{"label": {y}, "prob": {{"type": 1, "values": [{n}, {s}]}}}}'), ""),
}


@pytest.mark.parametrize(("content", "flags"), LAYOUTS.values(), ids=LAYOUTS.keys())
def test_layouts_of_text(cli, content, flags):
    assert_right(cli("eval", text(content), *flags.split()))


PAIRS = [[1 - score, score] for score in SCORES]
DENSE = [{"type": 1, "size": None, "indices": None, "values": pair} for pair in PAIRS]


@pytest.mark.parametrize(
    "scores",
    [
        PAIRS,
        pa.array(PAIRS, pa.list_(pa.float32(), 2)),
        pa.array(PAIRS, pa.large_list(pa.float64())),
        [*DENSE[:3], {"type": 0, "size": 2, "indices": [0], "values": [1.0]}],
    ],
)
def test_lists_in_parquet(cli, scores):
    assert_right(cli("eval", table(label=LABELS, probability=scores, rows_a_group=2)))


def test_which_of_a_pair_counts(cli):
    table(label=LABELS, score=PAIRS)
    figures = cli("eval", "a.parquet", "--positive", "0").figures
    assert figures["logloss"] == pytest.approx(log_loss(LABELS, SCORES))
    table(label=[1, 0], score=[[3.0, 4.0], [5.0, 2.0]])
    softmax = [np.exp(4) / (np.exp(3) + np.exp(4)), np.exp(2) / (np.exp(5) + np.exp(2))]
    figures = cli("eval", "a.parquet", "--from-logits").figures
    assert figures["logloss"] == pytest.approx(log_loss([1, 0], softmax), abs=1e-6)


@pytest.mark.parametrize("cell", ["[0.1", "[]", "[0.1,,0.9]", "[x,0.9]", "[0.1,0.2,0.7]", "#N/A"])
def test_a_bad_list_is_a_bad_cell(cli, cell):
    assert "row 2 (line 3)" in cli("eval", text(f'score,label / "[0.1,0.9]",1 / "{cell}",0')).refusal


def test_a_folder_as_spark_writes_it(cli):
    table("out/day=1/land=de/part-0.parquet", score=SCORES[:2], label=LABELS[:2])
    table("out/day=2/land=a%2Fb/part-0.parquet", score=SCORES[2:], label=LABELS[2:])
    for name in ("_SUCCESS", "._SUCCESS.crc", "day=1/land=de/.part-0.parquet.crc", "_temporary/0/part-1"):
        text("\0", f"out/{name}")
    assert_right(printed := cli("eval", "out", "--by", "land", "--group", "day"))
    assert printed.figures.items() >= {"de/count": 2, "a/b/count": 2, "groups": 2}.items()
    text("score,label / 0.5,1", "out/day=2/land=__HIVE_DEFAULT_PARTITION__/part-0.csv")
    assert "the by cell is empty" in cli("eval", "out", "--by", "land").refusal
    text("{}", "out/_delta_log/0.json")
    assert "Delta Lake" in cli("eval", "out").refusal
    Path("none").mkdir()
    assert "holds no files" in cli("eval", "none").refusal


def test_a_partition_may_be_the_label(cli):
    text("score / 0.9 / 0.125", "out/label=1/part-0.csv")
    text("score / 0.25 / 0", "out/label=0/part-0.csv")
    assert_right(cli("eval", "out"))


def test_zstandard(cli):
    Path("a").write_bytes(pa.compress(Path(text(R_TABLE)).read_bytes(), "zstd", asbytes=True))
    assert_right(cli("eval", "a"))


def test_standard_input(cli):
    command = [sys.executable, "-m", "fleetmetrics", "eval", "-", "--format", "json"]
    expected = json.loads(cli("eval", text(R_TABLE)).out)
    for data in (
        gzip.compress(Path("a.csv").read_bytes()),
        Path(table(score=SCORES, label=LABELS)).read_bytes(),
    ):
        assert json.loads(subprocess.check_output(command, input=data, timeout=60)) == expected


@pytest.mark.parametrize("header", [False, True])
def test_labels_row_by_row(cli, header):
    text(lines("p" * header, "{s}"))
    assert_right(cli("eval", "a.csv", "--labels", text(lines("answer" * header, "{y}"), "b.csv")))
    text(lines("", "{y} qid:1 1:0.5"), "b.csv")
    assert_right(cli("eval", "a.csv", "--labels", "b.csv", "--label", "1"))
    for labels in ("1 / 0 / 1", "1 / 0 / 1 / 0 / 1"):
        assert (
            "4 rows of predictions, and b.csv has"
            in cli("eval", "a.csv", "--labels", text(labels, "b.csv")).refusal
        )


def test_a_skipped_row_keeps_its_place_beside_its_label(cli):
    text("id,score / a,0.9 / b / c,0.1 / d,0.5")
    text("label,land / 1,de / 1,de / 0,de / x,us", "b.csv")
    assert "b.csv, row 4 (line 5): the label cell" in cli("eval", "a.csv", "--labels", "b.csv").refusal
    figures = cli("eval", "a.csv", "--labels", "b.csv", "--skip-invalid", "--by", "land").figures
    assert figures.items() >= {"auc": 1, "omitted": 2, "de/count": 2}.items()


def test_labels_joined_by_id(cli):
    flags = ["--labels", table(id=[4.0, 3.0, 2.0, 1.0], label=LABELS[::-1]), "--on", "id"]
    assert_right(cli("eval", text(lines("id,score", "{i},{s}")), *flags))

    text("id,score / a,0.9 / b,0.1 / b,0.2 / c,0.5 / d,0.5 / e,0.5")
    flags[1] = text("id,label / a,1 / a,1 / b,0 / c,0 / c,1 / z,1", "b.csv")
    assert "--as-is join" in cli("eval", "a.csv", *flags, "--skip-invalid").refusal
    skipped = cli("eval", "a.csv", *flags, "--skip-invalid", "--as-is", "join")
    assert skipped.figures.items() >= {"auc": 1, "count": 3, "omitted": 3}.items()
    for said in (cli("eval", "a.csv", *flags).refusal, warnings_of(skipped)):
        assert "2 row(s) of predictions have no label in b.csv: id 'd', 'e'" in said
        assert "2 row(s) of b.csv repeat an id and disagree: id 'c'" in said
        assert "1 row(s) of b.csv have no prediction: id 'z'" in said
        assert "2 row(s) of predictions repeat an id: id 'b'" in said
    assert "2 row(s) of b.csv repeat an id and agree: id 'a'" in warnings_of(skipped)


@pytest.mark.parametrize("rows", ["a,0.9 / b,0.1", "a,0.9 / a,0.9 / b,0.1 / c,0.95"])
def test_predictions_that_are_missing_or_repeated_pass_no_gate(cli, rows):
    files = text(f"id,score / {rows}"), "--labels", text("id,label / a,1 / b,0 / c,0", "b.csv")
    assert "--as-is join" in cli("eval", *files, "--on", "id", "--require", "auc > 0.6").refusal


@pytest.mark.parametrize("header", ["id,x,{}", "x,PassengerId,{}", "image,x,{}"])
def test_files_in_different_orders_are_not_paired_row_by_row(cli, header):
    row = "0,{i}," if header.startswith("x") else "{i},0,"
    text(lines(header.format("score"), row + "{s}"))
    top, *rows = lines(header.format("label"), row + "{y}").split(" / ")
    assert_right(cli("eval", "a.csv", "--labels", text(" / ".join([top, *rows]), "b.csv")))
    refusal = cli("eval", "a.csv", "--labels", text(" / ".join([top, *rows[::-1]]), "b.csv")).refusal
    assert_right(cli("eval", "a.csv", "--labels", "b.csv", "--on", re.search(r"--on (\w+)", refusal)[1]))
    assert cli("eval", "a.csv", "--labels", "b.csv", "--as-is", "order").figures["auc"] == 0.25


def test_quotes_of_spark_far_into_a_file(cli, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 500)
    text("k,score,label / " + "a,0.1,0 / " * 300 + r'"5\", b",0.9,1 / "\"c\"",0.8,1')
    figures = cli("eval", "a.csv", "--by", "k").figures
    assert (figures['5", b/count'], figures['"c"/count'], figures["auc"]) == (1, 1, 1)


def test_fields_of_a_struct(cli):
    docs = [{"y": y, "meta": {"subject": "ab"[place // 2], "more": 1}} for place, y in enumerate(LABELS)]
    table(doc=[*docs, None], score=[*SCORES, 0.5])
    flags = ["--label", "doc.y", "--by", "doc.meta.subject"]
    assert "row 5: the label cell is empty" in cli("eval", "a.parquet", *flags).refusal
    figures = cli("eval", "a.parquet", *flags, "--skip-invalid").figures
    assert figures.items() >= {"auc": 0.75, "a/count": 2, "b/auc": 1}.items()


def test_labels_joined_by_two_columns(cli):
    text("user,item,score / 1,11,0.9 / 11,1,0.1")
    text("item,user,label / 1,11,0 / 11,1,1", "b.csv")
    assert (
        cli("eval", "a.csv", "--labels", "b.csv", "--on", "user,item", "--group", "user").figures["auc"] == 1
    )


def scores_read_by(ranks, name):
    request, found = Request((Role("score"), Role("label"))), []
    for rank in range(ranks):
        own = parts.own_share(parts.find([Path(name)]), rank, ranks, may_cut=True)
        blocks = predictions.read(own, request, Findings())
        found.append([score for rows in blocks for score in rows.columns[Role("score")].tolist()])
    return found


@pytest.mark.parametrize("seed", range(6))
def test_each_row_is_read_once_wherever_a_file_is_cut(cli, monkeypatch, seed):
    monkeypatch.setattr(source, "CHUNK_BYTES", 47)
    monkeypatch.setattr(parts, "LEAST_PIECE_BYTES", 50)
    rng, end = random.Random(seed), ["\n", "\r", "\r\n"][seed % 3]
    notes = ["a", '5" disk', '""', '"a,"', '""""', f'"a{end}b"', f'"{end}"', f'"a""{end}""b"', '"a"b"', '","']
    rows = [f"{rng.choice(notes)},{index / 1000},1,{rng.choice(notes)}" for index in range(120)]
    text(" / ".join(["\ufeffa,score,label,b", *rows]), end=end)
    with open("a.csv", newline="", encoding="utf-8") as file:
        expected = [float(row["score"]) for row in csv.DictReader(file)]
    for ranks in (1, 2, 7):
        found = scores_read_by(ranks, "a.csv")
        assert all(found) and [score for own in found for score in own] == expected


@pytest.mark.parametrize("most_cells", [1, 2**23])
def test_ranks_share_the_row_groups_of_a_parquet_file(cli, monkeypatch, most_cells):
    monkeypatch.setattr(parts, "LEAST_PIECE_BYTES", 50)
    monkeypatch.setattr(parquet, "_MOST_CELLS", most_cells)
    assert scores_read_by(2, table(score=SCORES, label=LABELS, rows_a_group=1)) == [SCORES[:2], SCORES[2:]]


@pytest.mark.heavy
def test_one_large_file_under_mpirun(cli, mpirun):
    rng = np.random.default_rng(0)
    p, y, user = rng.random(40_000), rng.integers(0, 2, 40_000), rng.integers(0, 50, 40_000).astype(str)
    user[-1] = "x"  # The other rank must learn that the ids are text.
    rows = [f"{a},{b},{c},{'.' * 40}" for a, b, c in zip(p, y, user, strict=True)]
    text(" / ".join(["score,label,user,note", *rows]))
    command = ["-m", "fleetmetrics", "eval", "a.csv", "--exact", "--group", "user", "--format", "json"]
    outcome = mpirun.python(2, *command).ok()
    assert json.loads(outcome.out) == pytest.approx(json.loads(cli(*command[2:]).out))
    assert json.loads(outcome.out)["auc"] == pytest.approx(roc_auc_score(y, p))
    assert outcome.err.count("read: score") == 1
    text(" / ".join(["score,label,user,note", *rows, "7,1,1,x"]))
    # With no row's number, since only a rank that began at the top could know it.
    assert "a.csv, line 40002: the score cell is '7'" in mpirun.python(2, *command).err
