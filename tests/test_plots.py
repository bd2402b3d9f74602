"""`plot()` draws scikit-learn's curves and matrices."""

import io

import numpy as np
import pytest
from sklearn import calibration, metrics

import fleetmetrics as fm
from fleetmetrics._figures import plots

Figure = pytest.importorskip("matplotlib.figure").Figure
rng = np.random.default_rng(0)
P = rng.integers(1, 20, 200) / 20 - 0.01
Y = rng.random(200) < P


def drawn(metric, *arguments, **options):
    ax = Figure().subplots()
    assert metric.plot(*arguments, ax=ax, **options) is ax
    return ax


@pytest.mark.parametrize("kind", [fm.AUC, fm.CTR, fm.ExactAUC])
def test_curves(kind):
    metric = kind()
    assert len(drawn(metric).lines) == 2
    metric.update(P, Y)
    roc, pr = drawn(metric), drawn(metric, "pr")
    np.testing.assert_allclose(roc.lines[0].get_data(), metrics.roc_curve(Y, P, drop_intermediate=False)[:2])
    np.testing.assert_allclose(pr.lines[0].get_data(), metrics.precision_recall_curve(Y, P)[1::-1])
    assert (roc.get_xlabel(), pr.get_xlabel()) == ("false positive rate", "recall")
    with pytest.raises(fm.InputError, match="'roc' or 'pr'"):
        metric.plot("calibration" if kind is fm.ExactAUC else "lift")


def test_calibration():
    even, tenths = fm.Calibration(bins=5), fm.CTR()
    drawn(even), drawn(tenths, "calibration")
    fm.Scope({"even": even, "tenths": tenths}).observe(P, Y)
    np.testing.assert_allclose(
        drawn(even).lines[0].get_data(),
        calibration.calibration_curve(Y, P, n_bins=5, strategy="uniform")[::-1],
    )
    predicted, observed = drawn(tenths, "calibration").lines[0].get_data()
    assert (predicted.mean(), observed.mean()) == pytest.approx((P.mean(), Y.mean()), abs=1e-3)


@pytest.mark.parametrize("classes", [3, 30])
def test_a_confusion_matrix(classes):
    metric, (pred, label) = fm.Classification(classes), rng.integers(0, 3, (2, 50))
    metric.update(pred, label)
    ax, truth = drawn(metric), metrics.confusion_matrix(label, pred, labels=range(classes))
    np.testing.assert_array_equal(ax.images[0].get_array(), truth)
    assert [text.get_text() for text in ax.texts] == (list(map(str, truth.flat)) if classes == 3 else [])


def test_slices_share_new_axes_and_their_names_stay_text():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    sliced, ax = fm.Sliced(fm.AUC()), None
    sliced.update(P, Y, by=["$x^{$", "de"] * 100)
    for key, metric in sliced.slices().items():
        ax = metric.plot(ax=ax, label=key)
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$x^{$", "de"]
    pyplot.close(ax.figure)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with pytest.raises(fm.FleetMetricsError, match=r"fleetmetrics\[report\]"):
        fm.AUC().plot()
