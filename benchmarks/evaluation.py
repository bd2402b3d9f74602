"""`eval` beside DuckDB and polars, and `compare` beside json. Each side is a whole process, on every core."""

import hashlib
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from .files import PEAK, python
from .harness import clicks, duration, head, in_turn, marked, require_close, row

ROWS, COUNTRIES, USERS = 10**7, 200, 200_000
MOST_MEGABYTES = 600
#: As many buckets as ours, and of our figures only these two.
DUCKDB = """
import json, sys, duckdb
file, key = sys.argv[1:]
duckdb.execute("set enable_progress_bar = false")
found = duckdb.sql(f'''
    with buckets as (
        select {key} as key, floor(score * 16384)::int as bucket, sum(label) as pos, sum(1 - label) as neg,
            -sum(ln(case when label = 1 then score else 1 - score end)) as loss
        from '{file}' group by all
    ), ranked as (
        select *, sum(neg) over (partition by key order by bucket) - neg / 2 as below from buckets
    )
    select key, sum(pos * below) / sum(pos) / sum(neg), sum(loss) / sum(pos + neg) from ranked group by key
''').fetchall()
prefix = {name: f"{name}/" if name else "" for name, _, _ in found}
print(json.dumps({prefix[name] + figure: value for name, *values in found
                  for figure, value in zip(("auc", "logloss"), values)}))
"""
POLARS = """
import json, sys, polars as pl
rows, pos = pl.len().cast(pl.Float64), pl.col("label").sum()
users = (
    pl.scan_parquet(sys.argv[1]).with_columns(rank=pl.col("score").rank().over("user")).group_by("user")
    .agg(rows=rows, auc=((pl.col("rank") * pl.col("label")).sum() - pos * (pos + 1) / 2) / (pos * (rows - pos)))
    .filter(pl.col("auc").is_not_nan())
)
gauc = (pl.col("auc") * pl.col("rows")).sum() / pl.col("rows").sum()
print(json.dumps(users.select(gauc=gauc, uauc=pl.col("auc").mean()).collect().row(0, named=True)))
"""
TASKS, DOCUMENTS = 60, 250
PARSE = """
import json, pathlib, sys
count = 0
for file in (file for folder in sys.argv[1:] for file in pathlib.Path(folder).rglob("samples_*.jsonl")):
    with open(file, encoding="utf-8") as lines:
        count += sum(isinstance(json.loads(line), dict) for line in lines)
print(count)
"""


def write_logs(folder: Path, seed: int, shots: int) -> float:
    """Write four-way questions as lm-evaluation-harness logs them, and give their accuracy."""
    rng = np.random.default_rng(seed)
    right = rng.random((TASKS, DOCUMENTS)) < 0.7
    choices = ["an answer " * 4] * 4
    folder.mkdir()
    for task in range(TASKS):
        with open(folder / f"samples_task{task}_2025-01-01T00-00-00.000000.jsonl", "w") as file:
            for number in range(DOCUMENTS):
                question = f"Question {number} of task {task}: " + "which of these is so? " * 9
                doc = {
                    "question": question,
                    "subject": f"task{task}",
                    "choices": choices,
                    "answer": 0,
                }
                prompt = (question + "\n".join(choices) + "\nAnswer:") * (shots + 1)
                answers = [[str(-rng.random()), "False"] for _ in "ABCD"]
                hashed = hashlib.sha256(question.encode()).hexdigest()
                sample = {
                    "doc_id": number,
                    "doc": doc,
                    "target": "0",
                    "arguments": {
                        f"gen_args_{i}": {"arg_0": prompt, "arg_1": f" {c}"} for i, c in enumerate("ABCD")
                    },
                    "resps": [[answer] for answer in answers],
                    "filtered_resps": answers,
                    "filter": "none",
                    "metrics": ["acc"],
                    **dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), hashed),
                    "acc": float(right[task, number]),
                }
                print(json.dumps(sample), file=file)
    return float(right.mean())


def logs(directory: Path) -> None:
    head("`compare` of two logs of 15,000 samples", "ours", "`json.loads`", "ours / theirs", "at most")
    for shots in (0, 5):
        folders = [directory / f"{side}-{shots}" for side in ("old", "new")]
        old, new = (write_logs(folder, seed, shots) for seed, folder in enumerate(folders))
        ours = partial(python, "-m", "fleetmetrics", "compare", *folders, "--format", "json")
        theirs = partial(python, "-c", PARSE, *folders)
        require_close([ours()["acc/mean/diff"], theirs()], [new - old, 2 * TASKS * DOCUMENTS], 1e-9)
        own, other = in_turn(ours, theirs, rounds=5)
        verdict = marked("2x", own <= 2 * other)
        row(f"{shots}-shot prompts", duration(own), duration(other), f"{own / other:.3g}x", verdict)


def write_predictions(directory: Path) -> tuple[Path, Path]:
    (score, label), rng = clicks(ROWS), np.random.default_rng(1)
    country = pa.array([f"c{number}" for number in range(COUNTRIES)]).take(rng.integers(0, COUNTRIES, ROWS))
    table = pa.table(
        {"label": label, "score": score, "country": country, "user": rng.integers(0, USERS, ROWS)}
    )
    paths = directory / "a.csv", directory / "a.parquet"
    csv.write_csv(table, paths[0], csv.WriteOptions(quoting_style="none"))
    parquet.write_table(table, paths[1])
    os.sync()
    return paths


def race(name: str, target: float, flags: list[object], peer: list[object], tolerance: float) -> float:
    command = ["-m", "fleetmetrics", "eval", *flags, "--format", "json"]
    ours, theirs = partial(python, *command), partial(python, "-c", *peer)
    figures, expected = ours(), theirs()
    require_close([figures[figure] for figure in expected], list(expected.values()), tolerance)
    own, other = in_turn(ours, theirs, rounds=3)
    megabytes = float(python("-c", PEAK, sys.executable, *command))
    verdict = marked(f"{target:g}x", other / own >= target)
    row(name, duration(own), duration(other), f"{other / own:.3g}x", verdict, f"{megabytes:.0f} MB")
    return megabytes


def main(directory: Path) -> None:
    text, columns = write_predictions(directory)
    head("`eval` of 10^7 rows", "ours", "peer", "ratio", "target", "our memory")
    race("CSV, beside DuckDB", 1, [text], [DUCKDB, text, "''"], 1e-5)
    race("Parquet, beside DuckDB", 1.2, [columns], [DUCKDB, columns, "''"], 1e-5)
    by = [columns, "--by", "country"]
    race("Parquet, `--by` 200 keys, beside DuckDB", 2, by, [DUCKDB, columns, "country"], 1e-4)
    grouped = [columns, "--group", "user"]
    megabytes = race("Parquet, `--group` 200,000 users, beside polars", 1, grouped, [POLARS, columns], 1e-9)
    print(marked(f"\n`--group` must stay under {MOST_MEGABYTES} MB.", megabytes <= MOST_MEGABYTES))
    logs(directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
