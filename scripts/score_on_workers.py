"""Scores the digits in parts, on joblib's, Dask's or Spark's workers. Each returns its metrics, which add up.

python scripts/score_on_workers.py joblib|dask|spark
"""

import operator
import os
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB

import fleetmetrics as fm

TRAINING_ROWS = 1280


def new_scope() -> fm.Scope:
    return fm.Scope({"all": fm.Accuracy(), "eight": fm.ExactAUC()})


def score(model: Any, pixels: Any, digits: Any) -> fm.Scope:
    scope = new_scope()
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


def on_spark(parts: list[tuple[Any, ...]]) -> Any:
    import pyarrow as pa
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    rows = [
        (pred.tolist(), int(digit))
        for model, pixels, digits in parts
        for pred, digit in zip(model.predict_proba(pixels), digits, strict=True)
    ]

    def score_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        scope = new_scope()
        for batch in batches:
            scope["all"].update(batch["pred"], batch["label"])
            scope["eight"].update(batch["pred_8"], batch["is_8"])
        yield pa.RecordBatch.from_pydict({"state": [pickle.dumps(scope)]})

    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        table = spark.createDataFrame(rows, "pred array<double>, label long")
        table = table.selectExpr("*", "pred[8] as pred_8", "label = 8 as is_8").repartition(len(parts))
        states = table.mapInArrow(score_partition, "state binary").rdd
        return states.map(lambda row: pickle.loads(row.state)).treeReduce(operator.add)


def main() -> None:
    pixels, digits = load_digits(return_X_y=True)
    model = GaussianNB(var_smoothing=0.1).fit(pixels[:TRAINING_ROWS], digits[:TRAINING_ROWS])
    parts = [
        (model, pixels[own], digits[own]) for own in np.array_split(range(TRAINING_ROWS, len(digits)), 5)
    ]
    figures = {"joblib": on_joblib, "dask": on_dask, "spark": on_spark}[sys.argv[1]](parts).compute_local()
    print(f"acc {figures['all/acc']:.6f}  auc {figures['eight/auc']:.6f}  rows {figures['all/count']}")


if __name__ == "__main__":
    main()
