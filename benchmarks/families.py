"""Ranking, quantiles, language models and classes, each beside the library that a team would otherwise use."""

from functools import partial
from typing import Any

import datasketches
import numpy as np
import pytrec_eval
import torch
from torcheval.metrics import MulticlassConfusionMatrix
from torchmetrics.classification import MultilabelAveragePrecision

import fleetmetrics as fm

from .harness import added_megabytes, in_turn, marked, race_head, race_row, read_once, require_close


def ranking() -> None:
    rng, rows = np.random.default_rng(0), 10**6
    group, grade = rng.integers(0, 20_000, rows), rng.choice(4, rows, p=[0.7, 0.15, 0.1, 0.05])
    # trec_eval holds scores as float32 and breaks ties by name, so these are whole and all differ.
    score = np.argsort(np.argsort(grade + 2 * rng.standard_normal(rows))).astype(np.float32)
    truth: dict[str, dict[str, int]] = {}
    run: dict[str, dict[str, float]] = {}
    for item, (query, s, g) in enumerate(
        zip(map(str, group.tolist()), score.tolist(), grade.tolist(), strict=True)
    ):
        truth.setdefault(query, {})[str(item)], run.setdefault(query, {})[str(item)] = g, s
    names = {
        "ndcg_10": "ndcg_cut_10",
        "precision_10": "P_10",
        "recall_10": "recall_10",
        "hit_10": "success_10",
        "mrr": "recip_rank",
        "map": "map",
    }

    def ours() -> dict[str, Any]:
        metric = fm.Ranking(k=10)
        metric.update(score, grade, group=group)
        return metric.compute_local()

    def theirs() -> Any:
        return pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)

    found, scored = ours(), [each for each in theirs().values() if each["recip_rank"]]
    for name, other in names.items():
        require_close(found[name], np.mean([each[other] for each in scored]), 1e-9)
    seconds = in_turn(ours, theirs, read_once(score, grade, group), rounds=5)
    race_row("`Ranking`, 1,000,000 rows in 20,000 groups, update and compute", 5, seconds)


def quantiles() -> None:
    values = np.random.default_rng(0).lognormal(3, 1, 2**20).astype(np.float32)
    sketch, exact = datasketches.kll_floats_sketch(200), np.quantile(values, 0.9, method="inverted_cdf")
    sketch.update(values)
    require_close(fm.Quantiles()(values)["p90"] / exact, 1, 0.005)
    require_close(sketch.get_quantile(0.9) / exact, 1, 0.15)
    seconds = in_turn(
        partial(fm.Quantiles().update, values), partial(sketch.update, values), read_once(values)
    )
    race_row("`Quantiles.update`, 1,048,576 values", 10, seconds)


def language_model(dtype: torch.dtype) -> None:
    torch.manual_seed(0)
    logits, label = torch.randn(1024, 50_257, dtype=dtype).mul_(2), torch.randint(50_257, (1024,))
    logits[torch.arange(1024), label] += 8
    limit, kind = read_once(logits.view(torch.int16).numpy()), str(dtype).removeprefix("torch.")
    ours, theirs = (
        partial(fm.Perplexity().update, logits, label),
        partial(torch.nn.functional.cross_entropy, logits, label),
    )
    require_close(
        fm.Perplexity()(logits, label)["logloss"],
        torch.nn.functional.cross_entropy(logits.float(), label),
        1e-4,
    )
    megabytes = added_megabytes(ours)
    assert megabytes < 10, "the logits were copied"
    race_row(
        f"`Perplexity.update`, 1,024 x 50,257 {kind}, {megabytes:.1f} MB",
        2,
        in_turn(ours, theirs, limit, rounds=5),
    )
    if dtype != torch.bfloat16:
        return

    def top_5() -> Any:
        return (torch.topk(logits, 5).indices == label[:, None]).sum()

    # torch leaves the order of ties open, and bfloat16 has many, so the answer is held between their two orders.
    own = logits.gather(1, label[:, None])
    least, most = (
        int((ahead.sum(1) < 5).sum())
        for ahead in ((logits >= own).scatter_(1, label[:, None], 0), logits > own)
    )
    assert least <= round(fm.Accuracy(k=5)(logits, label)["acc"] * 1024) <= most and least <= top_5() <= most
    seconds = in_turn(partial(fm.Accuracy(k=5).update, logits, label), top_5, limit, rounds=5)
    race_row(f"`Accuracy(k=5).update`, 1,024 x 50,257 {kind}", 5, seconds)


def multilabel() -> None:
    rng = np.random.default_rng(0)
    scores = 1 / (1 + np.exp(4 - 2 * rng.standard_normal((20, 256, 1000), np.float32)))
    labels = (rng.random(scores.shape, np.float32) < scores).astype(np.int64)
    batches = list(zip(torch.from_numpy(scores), torch.from_numpy(labels), strict=True))

    def fed(metric: Any) -> Any:
        for batch in batches:
            metric.update(*batch)
        return metric

    def ours() -> Any:
        return fed(fm.MultiLabel(1000)).compute_local()["map"]

    def theirs() -> Any:
        return fed(MultilabelAveragePrecision(1000, validate_args=False)).compute()

    megabytes = added_megabytes(ours)
    require_close(ours(), theirs(), 2e-3)
    size = marked(f"{megabytes:.0f} MB of at most 150", megabytes < 150)
    seconds = in_turn(ours, theirs, read_once(scores, labels), rounds=5)
    race_row(f"`MultiLabel`, 20 batches of 256 x 1,000, update and compute, {size}", 3, seconds)


def classification() -> None:
    rng = np.random.default_rng(0)
    scores, label = rng.standard_normal((4096, 100), np.float32), rng.integers(0, 100, 4096)
    scores[np.arange(4096), label] += 3
    batch, ours, theirs = (
        (torch.from_numpy(scores), torch.from_numpy(label)),
        fm.Classification(100),
        MulticlassConfusionMatrix(100),
    )
    ours.update(*batch)
    require_close(ours.confusion_matrix(), theirs.update(*batch).compute(), 0)
    seconds = in_turn(partial(ours.update, *batch), partial(theirs.update, *batch), read_once(scores, label))
    race_row("`Classification.update`, 4,096 x 100", 3, seconds)


if __name__ == "__main__":
    race_head()
    multilabel()
    ranking()
    quantiles()
    language_model(torch.float32)
    language_model(torch.bfloat16)
    classification()
