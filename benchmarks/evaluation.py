"""`fleetmetrics eval` beside DuckDB and polars. Each side is a whole process, and may use every core."""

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
