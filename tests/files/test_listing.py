import time

from fleetmetrics import fleet
from fleetmetrics._statfile.listing import inspect, stat_files

from .test_dumps import FIXTURES, mean_of


def test_dumps_are_listed_with_their_step_their_time_and_what_is_wrong(tmp_path):
    before = time.time()
    for name, step in (("pass-10", None), ("pass-9", None), ("a", 10), ("c", 9), ("b", 9), (".hidden", 1)):
        fleet.dump(mean_of(1), tmp_path / name, step=step)
    fleet.dump(mean_of(1), tmp_path / "half", step=11, rank=0, world_size=2)
    fleet.dump(mean_of(1), tmp_path / "torn", step=12).write_text("PK")
    (tmp_path / "logs").mkdir()
    found = {file.parent.name: inspect(file.parent) for file in stat_files(tmp_path)}
    assert list(found) == ["a", "b", "c", "half", "pass-9", "pass-10", "torn"]
    assert [dump.step for dump in found.values()] == [10, 9, 9, 11, None, None, None]
    assert "truncated" in found.pop("torn").problem and "lacks rank 1" in found.pop("half").problem
    assert all(dump.problem is None and before <= dump.time <= time.time() for dump in found.values())


def test_a_folder_may_be_one_dump_and_old_files_have_no_time():
    (file,) = stat_files(FIXTURES / "format-1/eval")
    dump = inspect(file.parent)
    assert (dump.problem, dump.time) == (None, None)
