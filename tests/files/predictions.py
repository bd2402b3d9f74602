"""Small files of predictions, for the tests of `eval`."""

from pathlib import Path

import pyarrow as pa
from pyarrow import parquet


def text(content, name="a.csv", end="\n", encoding="utf-8"):
    """Write lines that " / " separates."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes((content.replace(" / ", end) + end).encode(encoding))
    return name


def table(name="a.parquet", rows_a_group=None, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), name, row_group_size=rows_a_group)
    return name


def warnings_of(printed):
    assert printed.status == 0, printed.err
    return "\n".join(line for line in printed.err.splitlines() if line.startswith("fleetmetrics: warning:"))
