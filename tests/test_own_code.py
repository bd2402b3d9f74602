"""A user's own code gives one value however it is called, or an error."""

import functools
import pickle
import pickletools
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._cli.main import main

from .cases import CASES


class Doubled(fm.Regression):
    @functools.wraps(fm.Regression.terms)
    def terms(self, rows):
        return {**super().terms(rows), "abserr": 2 * abs(rows["pred"] - rows["label"])}


def test_terms_that_pass_for_the_built_in_ones_are_used():
    plain, sliced, batch = Doubled(), fm.Sliced(Doubled()), (np.array([1.0, 3.0]), np.zeros(2))
    plain.update(*batch)
    sliced.update(*batch, by=[7, 7])
    assert (
        plain.compute_local()["mae"] == sliced.compute_local()["mae"] == sliced.compute_local()["7/mae"] == 4
    )


class MovingAverage(fm.Metric):
    def __init__(self):
        self.level = self.counter("level")

    def update(self, value):
        self.level += 0.1 * (np.mean(value) - self.level.value)

    def calculate(self):
        return {"level": float(self.level)}


@pytest.mark.parametrize(
    "feed",
    [
        lambda metric: metric.update([1.0]),
        lambda metric: metric([1.0]),
        lambda metric: fm.Scope({"a": metric}).observe(value=[1.0]),
        lambda metric: fm.Sliced(metric).update([1.0], by=[0]),
        lambda metric: fm.Windowed(metric, 2).update([1.0]),
    ],
)
def test_an_update_that_reads_its_own_state_is_refused(feed):
    metric = MovingAverage()
    with pytest.raises(fm.InputError, match="update"):
        feed(metric)
    assert metric.compute_local() == {"level": 0}


class Interrupted(fm.Metric):
    def __init__(self):
        self.right, self.total = self.counter("right"), self.counter("total")

    def update(self, right, interrupts=False):
        self.right += sum(right)
        if interrupts:
            signal.raise_signal(signal.SIGUSR1)
        self.total += len(right)

    def calculate(self):
        return {"acc": float(self.right) / float(self.total)}


class Job:
    def __init__(self, metric, directory):
        self.metric, self.directory = metric, directory

    def on_signal(self, signum, frame):
        del signum, frame
        fleet.dump(self.metric, self.directory)


@pytest.mark.parametrize(
    "wrap", [lambda job: job.on_signal, lambda job: functools.partial(Job.on_signal, job)]
)
def test_a_handler_that_drops_its_arguments_dumps_whole_batches(wrap, tmp_path):
    metric = Interrupted()
    metric.update([1])
    before = signal.signal(signal.SIGUSR1, wrap(Job(metric, tmp_path)))
    try:
        metric.update([1], interrupts=True)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert fm.aggregate(tmp_path) == {"right": 1, "total": 1}
    assert float(metric.total) == 2


class BestIsClicked(fm.RowMetric):
    def __init__(self):
        kept = fm.RowsBy("group", {"score": float, "click": bool}, order="score")
        columns = {"pred": fm.Score(), "label": fm.Binary(), "group": fm.Key()}
        super().__init__(columns=columns, fields={"rows": kept})

    def terms(self, rows):
        return {"rows": {"score": rows["pred"], "click": rows["label"]}}


def test_a_dump_of_kept_rows_is_read_with_no_code(tmp_path, capsys):
    metric = BestIsClicked()
    metric.update([0.9, 0.2, 0.3, 0.6], [1, 0, 1, 0], group=["ann", "ann", "bo", "bo"])
    fleet.dump(metric, tmp_path)
    assert fm.aggregate(tmp_path)["count"] == 4
    assert main(["aggregate", str(tmp_path)]) == 0
    assert "count" in capsys.readouterr().out


def test_crossed_keys_that_would_share_a_name_both_have_figures():
    metric = fm.Sliced(fm.Mean())
    metric.update([1, 2, 3], by={"x": ["a/b", "a", "d/e"], "y": ["c", "b/c", "f"]})
    assert metric.compute_local(only="*/mean") == {"a%2Fb/c/mean": 1, "a/b%2Fc/mean": 2, "d/e/f/mean": 3}


def test_a_key_cannot_steer_the_terminal():
    metric = fm.Sliced(fm.Mean())
    metric.update([1], by=["\x1b[2J\x9b"])
    assert str(metric).isprintable()


@pytest.mark.parametrize("case", [name for name, case in CASES.items() if case.built_in])
def test_a_pickle_names_nothing_private(case):
    metric = CASES[case].fed(CASES[case].rows(0, 20))
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(metric)) if isinstance(text, str)]
    assert "fleetmetrics" in texts
    assert [text for text in texts if text.startswith("fleetmetrics.")] == []


class OfBatch(fm.Metric):
    def __init__(self):
        self.mean = fm.Mean()

    def update(self, batch, scale=None, weight=None):
        self.mean.update(batch["loss"] if isinstance(batch, dict) else getattr(batch, "loss", batch))

    def calculate(self):
        return self.mean.compute_local()


@pytest.mark.parametrize(("wrap", "column"), [(fm.Sliced, "by"), (fm.ErrorBars, "unit")])
def test_rows_within_another_object_are_not_given_whole_to_each_slot(wrap, column):
    metric, loss, keys = wrap(OfBatch()), np.arange(8.0), {column: np.arange(8) % 4}
    for arguments in (({"loss": loss},), (SimpleNamespace(loss=loss), 2, loss + 1), ({"loss": loss}, loss)):
        with pytest.raises(fm.InputError, match=r"batch is a \w+, whose rows cannot be shared out"):
            metric.update(*arguments, **keys)
    metric.update(loss, {"of classes": [1, 2]}, **keys)
    metric.update({"loss": loss}, **{column: 7})
    assert metric.compute_local()["count"] == 16
