"""Learns made-up clicks online, over MPI, and records its figures for the live page.

mpirun -n 2 python scripts/train_clicks.py --run runs/clicks
fleetmetrics serve runs

It has two faults for the page to show. After a third of the steps a feature breaks in one country, and the last rank
is slow.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import fleetmetrics as fm
from fleetmetrics import fleet

BATCH, FEATURES, USERS, RECORD_EVERY = 2048, 40, 50_000, 10
COUNTRIES = {"us": 0.3, "in": 0.2, "br": 0.14, "de": 0.1, "jp": 0.09, "fr": 0.07, "mx": 0.06, "ng": 0.04}
TRUE_WEIGHTS = np.random.default_rng(0).normal(0, 0.25, FEATURES)


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    return 1 / (1 + np.exp(-logits))


def impressions(rng: np.random.Generator, is_broken: bool) -> tuple[NDArray[Any], ...]:
    """The features, the clicks, the users and their countries."""
    features, user = rng.standard_normal((BATCH, FEATURES)), rng.integers(0, USERS, BATCH)
    country = np.array(list(COUNTRIES))[np.cumsum(list(COUNTRIES.values())).searchsorted(user / USERS)]
    click = rng.random(BATCH) < sigmoid(features @ TRUE_WEIGHTS - 2)
    if is_broken:
        features[country == "br", : FEATURES // 2] *= -1
    return np.c_[features, np.ones(BATCH)], click, user, country


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn made-up clicks, and record the run.")
    parser.add_argument("--run", type=Path, default=Path("runs/clicks"))
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--learning-rate", type=float, default=0.05)
    parser.add_argument(
        "--seconds", type=float, default=0.04, help="how long each step waits, as for a device"
    )
    args = parser.parse_args()

    fleet.init()
    rng, is_slow = (
        np.random.default_rng([1, fleet.worker_index()]),
        fleet.worker_index() == fleet.worker_num() - 1,
    )
    weights = np.random.default_rng(2).normal(0, 0.15, FEATURES + 1)
    scope = fm.Scope({"click": fm.ErrorBars(fm.CTR()), "land": fm.Sliced(fm.AUC(), by="country")})
    config = {"learning_rate": args.learning_rate, "batch": BATCH, "ranks": fleet.worker_num()}

    for step in range(1, args.steps + 1):
        features, click, user, country = impressions(rng, step > args.steps / 3)
        pred = sigmoid(features @ weights)
        time.sleep(args.seconds * (1.5 if is_slow else 1))
        scope.observe(pred=pred, label=click, unit=user, country=country)
        if step % RECORD_EVERY == 0:  # Before the job's own collective, which would hide who is slow.
            fleet.record(scope, args.run, step=step, reset=True, config=config)
        gradient = features.T @ (pred - click) / (BATCH * fleet.worker_num())
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, gradient)
        weights -= args.learning_rate * gradient

    fleet.barrier_worker()
    if fleet.is_first_worker():
        print(f"Recorded {args.steps // RECORD_EVERY} entries in {args.run}.")


if __name__ == "__main__":
    main()
