"""Small test sets, with enough runs to hold them to their limits."""

import numpy as np
import pytest

import fleetmetrics as fm

from . import few_units
from .few_units import ACCURACIES, VALUES

heavy = pytest.mark.heavy


def assert_holds(cell, units):
    assert cell.missed <= 0.08 and cell.is_sound and (units < 164 or not cell.width > 1.25), cell


@pytest.mark.parametrize(
    ("units", "folds"),
    [
        (15, None),
        (30, None),
        (164, None),
        (164, 32),
        *(pytest.param(*each, marks=heavy) for each in ((1000, None), (1000, 32), (15, 32), (30, 32))),
    ],
)
def test_accuracies(units, folds):
    for truth in ACCURACIES:
        cell = few_units.accuracy(units, truth, 400 if (units, folds) == (1000, None) else 1000, folds)
        assert_holds(cell, units)
        assert cell.absent < 0.005


def test_units_of_several_rows_that_fail_together():
    for truth in (0.9, 0.97):
        assert_holds(few_units.accuracy(30, truth, 400, rows_each=8), 30)


@pytest.mark.parametrize("units", [15, 30])
def test_units_of_very_different_sizes(units):
    missed, called = few_units.uneven_units(units, 1000)
    assert missed <= 0.08 and called <= 0.07


def test_a_small_slice_with_no_failure_yet_does_not_make_macro_sure():
    assert few_units.macro_accuracy((400, 15), 0.9, 100) <= 0.08


@pytest.mark.parametrize("units", [164, *(pytest.param(each, marks=heavy) for each in (15, 30, 1000))])
@pytest.mark.parametrize("kind", VALUES)
def test_quantiles(units, kind):
    cells = few_units.quantiles(units, kind, 300)
    for cell in cells.values():
        assert_holds(cell, units)
    assert [cell.absent < 0.1 for cell in cells.values()] == [True, units > 30, units > 164]


@heavy
@pytest.mark.parametrize(("units", "rate"), [(30, 0.05), (164, 0.01), (1000, 0.003), (1000, 0.01)])
def test_rare_positives(units, rate):
    for cell in few_units.rare_positives(units, rate, 400).values():
        assert_holds(cell, units)


@pytest.mark.parametrize("sizes", [(15, 15), (164, 164), pytest.param((15, 1000), marks=heavy)])
def test_equal_accuracies_are_seldom_called_different(sizes):
    assert max(few_units.equal_accuracies(sizes, truth, 800) for truth in (0.5, 0.97)) <= 0.07


@heavy
@pytest.mark.parametrize("kind", VALUES)
def test_equal_quantiles_are_seldom_called_different(kind):
    assert max(few_units.equal_quantiles((1000, 1000), kind, 150).values()) <= 0.07


@heavy
def test_slices_of_equal_tails_are_seldom_flagged():
    assert few_units.flagged_quantiles(400, 10) <= 0.1


@heavy
def test_the_bias_of_ece_on_few_rows_is_no_verdict():
    assert few_units.equal_clicks(fm.Calibration, ["ece"], (1000, 50_000), 0.3, 40)["ece"] <= 0.1


def test_the_detectable_difference_is_found_four_times_in_five():
    seen = few_units.gain(300, 0.6, 0.07, 100, loss=0.1)[2]
    found, missed, _ = few_units.gain(300, 0.6, np.round(seen, 3), 600, loss=0.1)
    assert found == pytest.approx(0.8, abs=0.06) and missed <= 0.08
