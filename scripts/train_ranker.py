"""Trains a linear ranking model on made-up clicks, data-parallel over MPI, and reports global metrics.

mpirun -n 3 python scripts/train_ranker.py --stats stats/ranker
fleetmetrics aggregate stats/ranker

The rows are dealt out with no regard to their user, so each user's list lies on several ranks.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fleetmetrics as fm
from fleetmetrics import fleet

TASTE, BATCH, LEARNING_RATE = np.array([1.5, -1.0, 0.5, 0.0, 0.25, -2.0]), 256, 0.2


def impressions(rows: int, seed: int) -> dict[str, NDArray[Any]]:
    """Every rank makes the same rows. The last feature is a constant."""
    rng = np.random.default_rng(seed)
    features, user = np.c_[rng.normal(size=(rows, 5)), np.ones(rows)], rng.integers(0, rows // 20, rows)
    click = rng.random(rows) < 1 / (1 + np.exp(-features @ TASTE))
    return {
        "features": features,
        "click": click,
        "user": user,
        "device": np.where(user % 3, "phone", "desktop"),
    }


def train_one_pass(weights: NDArray[np.float64], data: dict[str, NDArray[Any]]) -> None:
    for start in range(0, len(data["click"]), BATCH):
        own = slice(start + fleet.worker_index(), start + BATCH, fleet.worker_num())
        features, click = data["features"][own], data["click"][own]
        error = 1 / (1 + np.exp(-features @ weights)) - click
        weights -= LEARNING_RATE * fleet.sum(features.T @ error) / BATCH


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small ranking model, and report global metrics.")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--stats", type=Path, default=Path("stats/ranker"), help="where the dump goes")
    args = parser.parse_args()

    training, held_out, weights = impressions(4096, seed=0), impressions(5003, seed=1), np.zeros(len(TASTE))
    scope = fm.Scope(
        {
            "feed": fm.Sliced(fm.Ranking(k=(3, 10)), by="device"),
            "click": fm.CTR(from_logits=True),
            "calibration": fm.Calibration(from_logits=True),
        }
    )
    own = np.array(list(fleet.shard(len(held_out["click"]))), np.int64)
    for number in range(1, args.passes + 1):
        train_one_pass(weights, training)
        scope.reset()
        for start in range(0, len(own), BATCH):
            batch = {name: column[own[start : start + BATCH]] for name, column in held_out.items()}
            scope.observe(
                pred=batch["features"] @ weights,
                label=batch["click"],
                group=batch["user"],
                device=batch["device"],
            )
        figures = fleet.compute(scope, only=["feed*/ndcg_10", "feed/mrr", "click/ne", "*/ece", "click/count"])
        if fleet.is_first_worker():
            print(f"pass {number}:", "  ".join(f"{name} {value:.4g}" for name, value in figures.items()))
    fleet.dump(scope, args.stats, step=args.passes, overwrite=True)


if __name__ == "__main__":
    main()
