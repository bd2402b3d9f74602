"""What each release stored opens, gives the figures that the release gave, and takes further updates.

The archives hold every kind of metric, and come from `tests/fixtures/released/write.py`.
"""

import json
import pickle
import re
import tarfile

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from ..cases import ROOT, assert_same
from ..fixtures.released import kinds

FIRST, SECOND, THIRD = "80588c9", "7e26595", "e848de3"
NAMES = list(kinds.KINDS)
#: The kinds are listed in the order of the releases that brought them.
LAST_KINDS = {FIRST: "scope", SECOND: "scope-of-background", THIRD: "ranking-min-grade"}
STORED = [(release, name) for release, last in LAST_KINDS.items() for name in NAMES[: NAMES.index(last) + 1]]
#: These hold most of the others within them. The rest run with --heavy.
QUICK = (
    "scope",
    "of-wrappers",
    "subclass-with-state",
    "sliced-classifiers",
    "bars-scope",
    "windowed-declared",
)


def marks_of(name):
    return () if name in QUICK else pytest.mark.heavy


every_kind = pytest.mark.parametrize(("release", "name"), STORED)
some_kinds = pytest.mark.parametrize(
    ("release", "name"), [pytest.param(release, name, marks=marks_of(name)) for release, name in STORED]
)
pytestmark = pytest.mark.filterwarnings("error", "ignore:.*numpy.core:DeprecationWarning")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for release in LAST_KINDS:
        with tarfile.open(ROOT / f"tests/fixtures/released/{release}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    return folder


def opened(folder, label):
    return pickle.loads((folder / f"{label}.pickle").read_bytes())


def assert_gives(figures, folder, label):
    """Later releases may add figures, and may improve intervals."""
    then = json.loads((folder / "figures.json").read_text())[label]
    expected = {
        name: value for name, value in then.items() if not name.endswith(("_stderr", "_low", "_high"))
    }
    if folder.parent.name == FIRST and label == "files" and "subclass" in folder.name:
        # It gave a subclass's buckets and its sum of losses, where the figures of the built-in now stand.
        expected = {name: value for name, value in expected.items() if not re.search("stat_|logloss", name)}
    assert expected
    assert_same({name: figures[name] for name in expected if name in figures}, expected, rel=1e-9)


def assert_goes_on(x, folder, label):
    assert_gives(x.compute_local(), folder, label)
    assert_gives(kinds.updated(x, folder.name).compute_local(), folder, f"{label}-updated")


def from_state_dict(folder):
    x = kinds.fed(folder.name, 8)
    with np.load(folder / "state.npz") as state:
        x.load_state_dict(state)
    return x


def test_no_stored_kind_is_left_out(stored):
    found = {(path.parents[1].name, path.parent.name) for path in stored.glob("*/*/state.npz")}
    assert found == set(STORED)


@every_kind
def test_a_state_dict(stored, release, name):
    assert_goes_on(from_state_dict(stored / release / name), stored / release / name, "first")


@some_kinds
def test_stat_files(stored, release, name, tmp_path):
    folder = stored / release / name
    assert_gives(fm.aggregate(folder / "dump"), folder, "files")
    restored = kinds.fed(name)
    assert fleet.restore(restored, folder / "dump") == 5
    fleet.dump(new := kinds.fed(name, 9), tmp_path / "new", step=5)
    fleet.dump(restored + new, tmp_path / "all")
    assert_same(fm.aggregate([tmp_path / "new", folder / "dump"]), fm.aggregate(tmp_path / "all"), rel=1e-9)
    assert_goes_on(restored, folder, "both")


@pytest.mark.parametrize(
    ("release", "name"), [pytest.param(*each, marks=marks_of(each[1])) for each in STORED if each[0] != FIRST]
)
def test_a_checkpoint(stored, release, name):
    folder = stored / release / name
    resumed = kinds.fed(name)
    assert fleet.resume(resumed, folder / "checkpoints") == 7
    assert_goes_on(resumed, folder, "both")


@some_kinds
def test_pickles(stored, release, name):
    folder, new = stored / release / name, kinds.fed(name)
    first = opened(folder, "first")
    assert type(first) is type(new)
    # This compares the intervals too, and so which fold each row is in.
    assert_same(first.compute_local(), from_state_dict(folder).compute_local(), rel=1e-9)
    assert_gives(pickle.loads(pickle.dumps(first)).compute_local(), folder, "first")
    # A merge needs the same options as those of a metric that is built today.
    assert_gives((first + kinds.fed(name, 3)).compute_local(), folder, "both")
    assert_goes_on(first, folder, "first")
    assert_goes_on(opened(folder, "sum"), folder, "both")
    assert_gives(opened(folder, "merged").compute_local(), folder, "first")
    assert_gives(kinds.updated(opened(folder, "empty"), name).compute_local(), folder, "empty-updated")
    if release != FIRST:
        assert_gives(opened(folder, "loaded").compute_local(), folder, "files")


@pytest.mark.parametrize("release", [SECOND, THIRD])
def test_pickles_of_what_load_gave_for_the_files_of_eval_and_of_paddle(stored, release):
    folder = stored / release / "loaded-files"
    labels = [path.stem for path in folder.glob("*.pickle")]
    assert len(labels) == 7
    for label in labels:
        assert_gives(opened(folder, label).compute_local(), folder, label)


def test_a_pickle_keeps_its_limits_and_its_attributes(stored):
    for release in (FIRST, SECOND):
        with pytest.raises(fm.InputError, match="50"):
            opened(stored / release / "sliced-mean", "first").update(np.ones(60), by=np.arange(60))
        composite = opened(stored / release / "composite", "first")
        assert (composite.edges.tolist(), composite.nan_policy) == ([0.3, 0.6], "omit")
    with pytest.raises(fm.InputError, match="16,777,216"):
        rows = np.ones((10**5, 2))
        opened(stored / SECOND / "sliced-r2", "empty").update(rows, rows, by=np.arange(10**5))


def test_a_merged_copy_that_every_rank_opens_is_not_counted_twice(stored, mpirun):
    source = f"""
        from pathlib import Path
        sys.path.append({str(ROOT)!r})
        from pickle import loads
        for release in {FIRST, SECOND}:
            for name in ("accuracy", "exact", "windowed-mean", "sliced-mean", "composite", "scope"):
                merged = loads(Path({str(stored)!r}, release, name, "merged.pickle").read_bytes())
                attempt(lambda: fleet.compute(merged))
    """
    said = mpirun(2, source).ok().said(0)
    assert len(said) == 12 and all("Error:" in line for line in said), said
