"""What a notebook shows."""

from xml.etree import ElementTree

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import every_case


def shown(metric):
    """Give each table as rows of cells, and the paragraphs."""
    page = ElementTree.fromstring(metric._repr_html_())
    tables = [[[cell.text for cell in row] for row in table.iter("tr")] for table in page.iter("table")]
    return tables, ["".join(each.itertext()) for each in page.iter("p")]


def test_a_scope_is_a_table_with_another_for_its_slices():
    scope = fm.Scope({"<b>": fm.Sliced(fm.ExactAUC())})
    scope.observe([0.1, 0.9, 0.5], [0, 1, 1], by=["de", "de", "</td><script>"])
    tables, text = shown(scope)
    assert tables == [
        [["figure", "value"], ["<b>/auc", "1"], ["<b>/count", "3"]],
        [["<b>/<slice>", "count", "auc"], ["</td><script>", "1", "nan"], ["de", "2", "1"]],
    ]
    assert text[0] == "Scope, over local rows"
    assert text[1].startswith("<b>: auc is NaN in the slice </td><script>, since ")
    assert shown(fleet.merged(scope))[1][0] == "Scope, over the rows of all ranks"


@every_case
def test_every_metric_shows_its_rows(case):
    metric = case.fed(case.rows(0, 20))
    figures = dict(shown(metric)[0][0][1:])
    known = metric.compute_local()
    assert figures
    assert {name: float(value) for name, value in figures.items()} == pytest.approx(
        {name: known[name] for name in figures}, rel=1e-5, nan_ok=True
    )


def test_many_slices_are_cut_short():
    metric = fm.Sliced(fm.Mean())
    metric.update(np.ones(1500), by=np.arange(1500))
    tables, text = shown(metric)
    assert len(tables[1]) == 61
    assert "1,440 more rows" in text[1]


def test_wrappers_show_what_they_wrap():
    metric = fm.Windowed(fm.ErrorBars(fm.Sliced(fm.Accuracy(k=5), by="land")), 9)
    for text in (repr(metric), shown(metric)[1][0]):
        assert text.startswith("Windowed(ErrorBars(Sliced(Accuracy(k=5, ")
        assert "by='land'" in text
        assert "size=9" in text
