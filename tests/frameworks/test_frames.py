"""Columns of pandas and polars, with nulls, categories and lists."""

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics._inputs import keys

from ..test_batches import KEY_PAIRS, check_lists_of_scores, check_nullable_class_ids, check_nullable_keys

pytestmark = pytest.mark.frameworks
pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))


def forms(items, kind):
    arrow = pa.array(items, kind)
    nullable = pd.Series(
        items, dtype={"string": "string[python]", "uint64": "UInt64"}.get(kind, kind.title())
    )
    present = pd.Index([item for item in dict.fromkeys(items) if item is not None][::-1])
    codes = [-1 if item is None else present.tolist().index(item) for item in items]
    categorical = pd.Categorical.from_codes(codes, present)
    yield from (
        nullable,
        nullable.array,
        pd.Index(nullable),
        nullable.to_frame(),
        categorical,
        pd.Series(categorical),
    )
    for each in (arrow, arrow.dictionary_encode()):
        yield pd.Series(pd.arrays.ArrowExtensionArray(each))
    column = pl.Series(arrow)
    yield from (column, column.to_frame(), pl.concat([column[:2], column[2:]], rechunk=False))
    if kind == "string":
        yield from (pd.Series(items, dtype="string[pyarrow]"), pd.Series(items), column.cast(pl.Binary))
        yield from (column.cast(pl.Categorical), column.cast(pl.Enum(["unused", *present])))


def test_missing_class_ids():
    for column in forms([2, None, 1, 0, 2], "int8"):
        check_nullable_class_ids(column)


@pytest.mark.parametrize(("first", "second", "kind"), KEY_PAIRS)
def test_missing_keys(first, second, kind):
    for column in forms([first, first, None, second, second], kind):
        check_nullable_keys(column, first, second)


def test_missing_bools():
    items = [False, None, True, True]
    for column in (pd.Series(items, dtype="boolean"), pd.Series(items, dtype="category"), pl.Series(items)):
        assert fm.CTR(nan_policy="omit")([0.5] * 4, column)["actual_ctr"] == 2 / 3


def test_columns_of_lists():
    for make in (
        pd.Series,
        lambda rows: pa.array(rows).to_pandas(),
        lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(rows))),
        pl.Series,
        lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, len(rows[-1]))),
        lambda rows: pl.DataFrame({"scores": rows}),
    ):
        check_lists_of_scores(make)
    with pytest.raises(fm.InputError, match="row 0 is a list of 2, and row 1 of 0"):
        fm.Accuracy().update(pl.Series([[0.5, 0.5], [], [0.5, 0.5]]), [0, 0, 0])


def test_lists_of_keys():
    genres = [["a", "b"], [], ["a"]]
    for column in (pl.Series(genres), pd.Series(pd.arrays.ArrowExtensionArray(pa.array(genres)))):
        assert fm.Sliced(fm.Mean())([1, 2, 5], by=column).items() >= {"a/mean": 3, "b/mean": 1}.items()


def test_only_distinct_strings_become_python_objects(monkeypatch):
    items, sizes, number = ["a", "b", None] * 50, [], keys.numbered_objects
    monkeypatch.setattr(keys, "numbered_objects", lambda each: sizes.append(len(each)) or number(each))
    for column in (
        *(
            pd.Series(items, dtype=kind)
            for kind in ("category", "string[pyarrow]", pd.ArrowDtype(pa.string()))
        ),
        *(pl.Series(items, dtype=kind) for kind in (pl.String, pl.Categorical, pl.Enum(["b", "a"]))),
    ):
        assert keys.key_column(column, "group").distinct == ["a", "b", None]
        assert keys.key_column(column[:0], "group").codes.size == 0
    assert set(sizes) == {0, 3}


def test_strings_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda column: pl.Series(np.zeros(len(column), np.uint64)))
    assert fm.Sliced(fm.Mean())([1, 3], by=pl.Series(["a", "b"]))["b/mean"] == 3
