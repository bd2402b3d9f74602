"""Ranks that have rows of their own are never taken for replicas, however alike those rows look.

Two ranks are refused if they share a mark, and a state_dict shows a rank's. Each job function gives a rank's batches,
from one generator that the job's ranks share and one of its own.
"""

import numpy as np
import pytest

import fleetmetrics as fm


def rare_ids(shared, own):
    label = own.random((2, 2048)) < 0.001
    return zip(
        np.where(own.random(label.shape) < 0.5, label, own.random(label.shape) < 0.001), label, strict=True
    )


def rare_scores(shared, own):
    """A model that gives nearly every row one of a few scores."""
    pred = shared.random(3)[own.choice(3, (2, 2048), p=[0.998, 0.001, 0.001])]
    return zip(pred, own.random(pred.shape) < 0.001, strict=True)


def constant(shared, own):
    return [(np.full(1024, shared.random()), own.random(1024) < 0.001)] * 2


def constant_in_each_step(shared, own):
    """A model that has only a bias, which it learns."""
    return [(np.full(32, bias), own.random(32) < 0.001) for bias in shared.random(20)]


def contrastive_ids(shared, own):
    label = np.arange(128)
    return [(np.where(own.random(128) < 0.995, label, own.integers(0, 128, 128)), label) for _ in range(8)]


def contrastive_scores(shared, own):
    return [(4 * np.eye(16) + own.normal(size=(16, 16)).round(), np.arange(16)) for _ in range(2)]


def equal_labels(shared, own):
    label = shared.integers(0, 10, 512)
    return [(np.where(own.random(512) < 0.999, label, own.integers(0, 10, 512)), label)]


def literal(shared, own):
    rows = shared.integers(1, 13)
    return [(shared.random(rows).round(2), shared.integers(0, 2, rows))] * 5


def rates(shared):
    return shared.random() * 1e-3 * (1 + np.cos(np.arange(30) / 10))


def learning_rate(shared, own):
    return [(float(rate),) for rate in rates(shared)]


def learning_rate_of_each_row(shared, own):
    return [(np.full(32, rate),) for rate in rates(shared)]


HONEST = {
    rare_ids: fm.Accuracy,
    rare_scores: fm.Regression,
    constant: fm.Regression,
    constant_in_each_step: fm.Regression,
    contrastive_ids: fm.Accuracy,
    contrastive_scores: fm.Accuracy,
    equal_labels: fm.Accuracy,
    literal: fm.Regression,
    learning_rate: fm.Mean,
    learning_rate_of_each_row: fm.Mean,
}


def refused_jobs(batches, metric, jobs, ranks):
    refused = 0
    for job in range(jobs):
        marks, own = [], np.random.default_rng([job, 1])
        for _ in range(ranks):
            metric.reset()
            for batch in batches(np.random.default_rng(job), own):
                metric.update(*batch)
            marks += metric.state_dict()[":marks"].tolist()
        refused += len(set(marks)) < len(marks)
    return refused


# 100 jobs of 46 ranks have 103,500 pairs.
@pytest.mark.parametrize(("jobs", "ranks"), [(3, 10), pytest.param(100, 46, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("batches", HONEST, ids=lambda each: each.__name__)
def test_no_false_alarm(batches, jobs, ranks):
    assert refused_jobs(batches, HONEST[batches](), jobs, ranks) == 0


@pytest.mark.parametrize("accuracy", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("order", [np.asarray, np.sort])
def test_replicas_are_caught_even_on_class_ids(accuracy, order):
    def batches(shared, own):
        label = order(shared.integers(0, 10, 2000))
        return [(np.where(shared.random(2000) < accuracy, label, (label + 1) % 10), label)]

    assert refused_jobs(batches, fm.Accuracy(), 20, 2) == 20
