"""Trains a softmax classifier on scikit-learn's digits, data-parallel over MPI, and reports global metrics.

mpirun -n 4 python scripts/train_digits.py --stats stats
fleetmetrics aggregate stats/pass-5
fleetmetrics history runs/digits
"""

import argparse
from pathlib import Path

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray
from sklearn.datasets import load_digits

import fleetmetrics as fm
from fleetmetrics import fleet

Floats = NDArray[np.float64]
TRAINING_ROWS, BATCH, LEARNING_RATE = 1280, 64, 0.8


def predict(weights: Floats, pixels: Floats) -> Floats:
    logits = pixels @ weights
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def train_one_pass(weights: Floats, pixels: Floats, digits: NDArray[np.int64], loss: fm.Mean) -> None:
    own = slice(fleet.worker_index(), None, fleet.worker_num())
    for start in range(0, len(digits), BATCH):
        x, y = pixels[start : start + BATCH][own], digits[start : start + BATCH][own]
        probabilities = predict(weights, x)
        loss.update(-np.log(probabilities[np.arange(len(y)), y]))
        gradient = x.T @ (probabilities - np.eye(10)[y])
        MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, gradient)
        weights -= LEARNING_RATE * gradient / BATCH


def with_error_bars(probabilities: Floats, truth: NDArray[np.int64], images: NDArray[np.int64]) -> fm.Scope:
    """Each image is a unit, so any two passes are paired, whatever their numbers of ranks."""
    odd, top1 = fm.ErrorBars(fm.CTR()), fm.ErrorBars(fm.Sliced(fm.Accuracy(), by="digit"))
    odd.update(probabilities[:, 1::2].sum(axis=1).clip(0, 1), truth % 2, unit=images)
    top1.update(probabilities, truth, unit=images, digit=truth)
    return fm.Scope({"odd": odd, "top1": top1})


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on the digits, and report global metrics.")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--stats", type=Path, default=Path("stats"), help="where the dumps go")
    parser.add_argument("--run", type=Path, default=Path("runs/digits"), help="where the figures by pass go")
    parser.add_argument(
        "--bars", type=Path, help="where dumps with error bars go, for `fleetmetrics compare`"
    )
    args = parser.parse_args()

    fleet.init()
    pixels, digits = load_digits(return_X_y=True)
    pixels = np.c_[pixels / 16, np.ones(len(pixels))]
    held_out = slice(TRAINING_ROWS + fleet.worker_index(), None, fleet.worker_num())
    weights = np.zeros((pixels.shape[1], 10))
    odd, top1, top3, loss = fm.CTR(), fm.Accuracy(), fm.Accuracy(k=3), fm.Mean()
    classes = fm.Scope({"top1": top1, "top3": top3})
    scope = fm.Scope({"odd": odd, **classes, "loss": loss})

    figures = {}
    for number in range(1, args.passes + 1):
        train_one_pass(weights, pixels[:TRAINING_ROWS], digits[:TRAINING_ROWS], loss)
        probabilities, truth = predict(weights, pixels[held_out]), digits[held_out]
        classes.observe(probabilities, truth)
        odd.update(probabilities[:, 1::2].sum(axis=1), truth % 2)  # Is the digit odd?
        if args.bars:
            images = np.arange(len(digits))[held_out]
            bars = with_error_bars(probabilities, truth, images)
            fleet.dump(bars, args.bars / f"pass-{number}", step=number, overwrite=True)

        # One figure at a time, as with Paddle's fleet metrics.
        line = (
            f"pass {number}: auc {fleet.auc(odd.stat_pos, odd.stat_neg):.4f}"
            f"  acc {fleet.acc(top1.correct, top1.total):.4f}"
            f"  mae {fleet.mae(odd.abserr, odd.total):.4f}"
            f"  mse {fleet.mse(odd.sqrerr, odd.total):.4f}"
            f"  rmse {fleet.rmse(odd.sqrerr, odd.total):.4f}"
            f"  rows {fleet.sum(len(truth))} ({fleet.min(len(truth))} to {fleet.max(len(truth))} a rank)"
        )
        # Or all of them at once.
        fleet.dump(scope, args.stats / f"pass-{number}", step=number, overwrite=True)
        fleet.record(scope, args.run, step=number)
        figures = fleet.compute(scope, reset=True)
        if fleet.is_first_worker():
            print(line)

    if fleet.is_first_worker():
        print("\nThe last pass, from fleet.compute:")
        for name in sorted(figures, key=lambda name: name.partition("/")[0]):
            print(f"{name:<20} {figures[name]:>11.6g}")


if __name__ == "__main__":
    main()
