"""fleet.sum to fleet.acc, and fleet.util."""

import math

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

RULES = {"sum": np.sum, "max": np.max, "min": np.min}


def assert_equal(result, expected):
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (0,), (3, 4), (70_000,)])
@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "u8", "f2", ">f4", "f8"])
def test_shapes_and_dtypes(rank, size, rule, shape, dtype):
    everyone = np.random.default_rng(0).integers(0, 127, (size, *shape)).astype(dtype)
    given = everyone[rank].copy()
    expected = RULES[rule](everyone.astype(np.float64 if "f" in dtype else np.int64), axis=0)
    assert_equal(getattr(fleet, rule)(given), np.asarray(expected))
    assert_equal(fleet.util.all_reduce(given, rule, "all"), np.asarray(expected))
    np.testing.assert_array_equal(given, everyone[rank])


def test_the_result_is_never_the_input(rank):
    given = np.ones(3)
    assert not any(np.shares_memory(call(given), given) for call in (fleet.sum, fleet.max, fleet.min))


def test_ranks_may_differ_in_dtype(last, size):
    assert_equal(fleet.sum(2.5 if last else 1), np.array(size + 1.5))
    assert_equal(fleet.sum(np.float16([2.5, 1]) if last else [0, True]), np.array([2.5, size]))
    assert_equal(fleet.max(2.5 if last else 0), np.array(2.5))
    assert_equal(fleet.min([2.5, -1.5] if last else np.int8([-1, 0])), np.array([-1, -1.5]))


def test_ranks_may_differ_in_layout(rank, size):
    table = np.arange(12).reshape(3, 4)
    layouts = [
        table,
        np.asfortranarray(table),
        np.repeat(table, 2, 1)[:, ::2],
        np.broadcast_to(table, (3, 4)),
    ]
    for shift in range(4):
        assert_equal(fleet.sum(layouts[(rank + shift) % 4]), table * size)
        assert_equal(fleet.max(layouts[(rank + shift) % 4]), table)


@pytest.mark.parametrize("shape", [(), (2,)])
def test_sums_pass_narrow_ranges(rank, size, shape):
    for top in (np.int32(2**31 - 1), np.float16(65504), np.finfo(np.float32).max):
        assert (fleet.sum(np.full(shape, top)) == top.item() * size).all()
    assert (fleet.sum(np.full(shape, 2**63 - size if rank == 0 else 1)) == 2**63 - 1).all()
    assert (fleet.sum(np.full(shape, -(2**63) + size - 1 if rank == 0 else -1)) == -(2**63)).all()
    assert (fleet.max(np.full(shape, 2**63 - 1 - rank)) == 2**63 - 1).all()


@pytest.mark.parametrize("value", [2**62, [0, 2**62], [-(2**63), 0]])
def test_past_int64_is_an_error_on_every_rank(last, size, value):
    with pytest.raises(fm.InputError, match="int64"):
        fleet.sum(value)
    scope = fm.Scope()
    scope.counter("n", np.shape(value), "int64").update(value)
    with pytest.raises(fm.InputError, match="int64"):
        fleet.compute(scope)
    assert fleet.sum(1) == size


def test_a_nan_on_one_rank_is_a_nan_on_all(rank, size):
    for holder in range(size):
        given = [np.nan if rank == holder else rank, -np.nan if rank == holder else np.inf, -np.inf]
        for call in (fleet.max, fleet.min):
            assert_equal(call(given), np.array([np.nan, np.nan, -np.inf]))


def test_every_rank_gets_the_same_bits(rank):
    rng = np.random.default_rng(rank)
    results = [
        fleet.sum(rng.normal(size=n) * 10.0 ** rng.integers(-8, 8, n)) for n in (1, 1, 1, 5, 900, 200_000)
    ]
    results += [call([0.0 if rank % 2 else -0.0]) for call in (fleet.max, fleet.min)]
    assert len({each.tobytes() for each in fleet.util.all_gather(np.concatenate(results))}) == 1


def test_an_untouched_counter_contributes_nothing(rank):
    peak = fm.Scope().counter("peak", reduce="max")
    if rank == 0:
        peak.update(-4)
    assert (fleet.max(peak), fleet.min(peak), fleet.sum(peak)) == (-4, -4, -4)


def test_ratios_reduce_both_arguments(rank, size):
    rows = size * (size + 1) / 2
    assert fleet.mae(3.0, rank + 1) == 3 * size / rows
    assert fleet.mse(np.float32([3]), [[rank + 1]]) == 3 * size / rows
    assert fleet.rmse(3, rank + 1) == math.sqrt(3 * size / rows)
    assert fleet.acc(1, rank + 1, util=fleet.util) == size / rows


def test_paddles_corner_cases_come_with_a_warning():
    with pytest.warns(RuntimeWarning, match="positive"):
        assert fleet.auc([0, 0], [1, 2]) == 0.5
    with pytest.warns(RuntimeWarning, match="total_ins_num is 0"):
        assert math.isnan(fleet.rmse(0, 0))


def test_no_part_of_an_argument_is_passed_over():
    with pytest.raises(fm.InputError, match=r"stat_pos\.sum\(0\)"):
        fleet.auc([[0, 1], [9, 0]], [[1, 0], [0, 9]])
    for ratio in (fleet.mae, fleet.mse, fleet.rmse, fleet.acc):
        for arguments in (([1, 3], 2), (3, [5, 5])):
            with pytest.raises(fm.InputError, match="takes one number"):
                ratio(*arguments)


def test_a_util_of_the_users_own_does_the_reducing():
    class TwoRanks:
        def all_reduce(self, array, mode):
            return array + np.arange(1, len(array) + 1) if mode == "sum" else array * 0

    assert fleet.sum([[1], [1]], util=TwoRanks()).tolist() == [[2], [3]]
    assert fleet.max(5, util=TwoRanks()) == 0
    assert fleet.acc(0, 3, util=TwoRanks()) == 0.25
    assert fleet.auc([0, 0], [0, 0], util=TwoRanks()) == 0.5


def test_all_gather(rank, size):
    assert fleet.util.all_gather(rank) == list(range(size))
    gathered = fleet.util.all_gather([0.5] * rank, ragged=True)
    assert [each.tolist() for each in gathered] == [[0.5] * r for r in range(size)]
    if size > 1:
        with pytest.raises(fm.MismatchError, match="ragged=True"):
            fleet.util.all_gather([0.5] * rank)
    with pytest.raises(fm.InputError, match="no servers"):
        fleet.util.barrier("server")


def test_sub_communicators(rank, size, same_parity):
    members = range(rank % 2, size, 2)
    assert fleet.sum(rank, util=same_parity) == sum(members)
    mean = fm.Mean()
    mean.update(rank)
    assert fleet.compute(mean, comm=same_parity)["max"] == members[-1]
    assert fleet.merged(mean, comm=same_parity).compute_local()["count"] == len(members)
    assert fleet.compute(mean)["count"] == size
