"""Scores the digits in parts, on joblib's or Dask's workers. Each returns its metrics, and sum() adds them up.

python scripts/score_on_workers.py joblib|dask
"""

import sys
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

import fleetmetrics as fm

TRAINING_ROWS = 1280


def score(model: Any, pixels: Any, digits: Any) -> fm.Scope:
    scope = fm.Scope({"all": fm.Accuracy(), "eight": fm.ExactAUC()})
    pred = model.predict_proba(pixels)
    scope.observe(pred={"all": pred, "eight": pred[:, 8]}, label={"all": digits, "eight": digits == 8})
    return scope


def on_joblib(parts: list[tuple[Any, ...]]) -> Any:
    import joblib

    return sum(joblib.Parallel(n_jobs=2)(joblib.delayed(score)(*part) for part in parts))


def on_dask(parts: list[tuple[Any, ...]]) -> Any:
    from dask.distributed import Client

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        return client.submit(sum, [client.submit(score, *part) for part in parts]).result()


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    model = GaussianNB(var_smoothing=0.1).fit(pixels[:TRAINING_ROWS], digits[:TRAINING_ROWS])
    parts = [
        (model, pixels[own], digits[own]) for own in np.array_split(range(TRAINING_ROWS, len(digits)), 5)
    ]
    figures = {"joblib": on_joblib, "dask": on_dask}[sys.argv[1]](parts).compute_local()
    print(f"acc {figures['all/acc']:.6f}  auc {figures['eight/auc']:.6f}  rows {figures['all/count']}")


if __name__ == "__main__":
    main()
