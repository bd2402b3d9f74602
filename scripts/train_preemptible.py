"""Trains a click model that survives being stopped or killed, and counts every row once. It needs only numpy.

mpirun -n 2 python scripts/train_preemptible.py --checkpoints ckpt

After SIGTERM to any rank, all ranks stop at one step, save, leave the file `stopped` beside the checkpoints,
and exit with status 75. Run it again, on any number of ranks, and it carries on. At the end it prints its figures as
one line of JSON.
"""

import argparse
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import fleetmetrics as fm
from fleetmetrics import fleet

Floats = NDArray[np.float64]
BATCH, FEATURES, LEARNING_RATE = 256, 8, 0.5


def click_rate(weights: Floats, features: Floats) -> Floats:
    return 1 / (1 + np.exp(-features @ weights))


def own_rows(step: int) -> tuple[Floats, NDArray[np.bool_]]:
    """The batch depends on the step alone, so a job that resumes on other ranks sees the same rows."""
    rng = np.random.default_rng(step)
    features = rng.normal(size=(BATCH, FEATURES))
    clicks = rng.random(BATCH) < click_rate(np.linspace(-1, 1, FEATURES), features)
    own = list(fleet.shard(BATCH))
    return features[own], clicks[own]


def save(scope: fm.Scope, weights: Floats, step: int, directory: Path) -> None:
    """Metrics first, then the model. Whenever a kill lands, the model's step has a whole checkpoint."""
    fleet.checkpoint(scope, directory, step=step)
    fleet.barrier_worker()
    if fleet.is_first_worker():
        with open(directory / "model.draft", "w") as draft:
            json.dump({"step": step, "weights": weights.tolist()}, draft)
            draft.flush()
            os.fsync(draft.fileno())
        os.replace(directory / "model.draft", directory / "model.json")
    fleet.barrier_worker()


def report(line: str) -> None:
    if fleet.is_first_worker():
        print(line, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description="Train, with checkpoints that survive a requeue.")
    parser.add_argument("--checkpoints", type=Path, default=Path("ckpt"), help="the folder to save to")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--every", type=int, default=50, help="steps between checkpoints")
    parser.add_argument("--step-seconds", type=float, default=0, help="a pause, as for a larger model")
    args = parser.parse_args()

    # The handler only takes note. It may run in the middle of a step, and at another step on each rank.
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))
    fleet.init()

    scope = fm.Scope({"click": fm.CTR()})
    if (args.checkpoints / "model.json").exists():
        model = json.loads((args.checkpoints / "model.json").read_text())
        done, weights = model["step"], np.array(model["weights"])
        fleet.resume(scope, args.checkpoints, step=done)
        report(f"resumed at step {done}")
    else:
        done, weights = 0, np.zeros(FEATURES)
        save(scope, weights, done, args.checkpoints)
        report("started")

    for step in range(done + 1, args.steps + 1):
        features, clicks = own_rows(step)
        scores = click_rate(weights, features)
        scope["click"].update(scores, clicks)
        weights -= LEARNING_RATE * fleet.sum(features.T @ (scores - clicks)) / BATCH
        time.sleep(args.step_seconds)

        stop = bool(fleet.max(len(signals)))  # Every rank gets the same answer, at the same step.
        if stop or step % args.every == 0 or step == args.steps:
            save(scope, weights, step, args.checkpoints)
        if stop and step < args.steps:
            report(f"stopped at step {step}")
            # For the batch script. With -K, srun kills the slower tasks and gives their signal, and not this status.
            (args.checkpoints / "stopped").touch()
            return os.EX_TEMPFAIL

    report(json.dumps(fleet.compute(scope)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
