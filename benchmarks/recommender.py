"""A step of a model with 4 tasks, beside torchrec's RecMetricModule."""

import sys
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch

import fleetmetrics as fm
from fleetmetrics import fleet

from .harness import Work, clicks, in_turn, race_head, race_row, read_once, require_close

TASKS, ROWS, WINDOW, SLICES = [f"task{number}" for number in range(4)], 4096, 100, 200
#: Each of torchrec's figures, and ours of the same meaning. Its AUC has only a window.
SAME = {"ne": "ne", "ctr": "actual_ctr", "calibration": "copc"}


def step(seed: int) -> dict[str, Any]:
    rng, outputs = np.random.default_rng(seed), dict[str, Any]()
    for number, task in enumerate(TASKS):
        columns = *clicks(ROWS, 10 * seed + number), rng.random(ROWS, np.float32) + 0.5
        outputs.update(zip((f"{task}_pred", f"{task}_label", f"{task}_weight"), columns, strict=True))
    outputs["grouping_keys"] = rng.integers(0, SLICES, ROWS)
    return {name: torch.from_numpy(column) for name, column in outputs.items()}


def torchrecs(sliced: bool, fused: bool) -> Any:
    from torchrec.metrics import metrics_config as config
    from torchrec.metrics.metric_module import RecMetricModule, generate_metric_module

    tasks = [config.RecTaskInfo(task, f"{task}_label", f"{task}_pred", f"{task}_weight") for task in TASKS]
    kinds, define = (
        config.RecMetricEnum,
        partial(config.RecMetricDef, rec_tasks=tasks, window_size=WINDOW * ROWS),
    )
    metrics = {kind: define() for kind in (kinds.NE, kinds.CALIBRATION, kinds.CTR, kinds.AUC)}
    if sliced:
        metrics[kinds.SEGMENTED_NE] = define(arguments={"num_groups": SLICES})
    mode = config.RecComputeMode["FUSED_TASKS_COMPUTATION" if fused else "UNFUSED_TASKS_COMPUTATION"]
    settings = config.MetricsConfig(rec_tasks=tasks, rec_metrics=metrics, rec_compute_mode=mode)
    return generate_metric_module(RecMetricModule, settings, ROWS, 1, 0, {}, torch.device("cpu"))


def race(sliced: bool, *targets: tuple[float, float]) -> None:
    """The targets are of an update and a compute, beside each of torchrec's two modes."""

    def task() -> fm.Scope:
        lifetime = fm.Sliced(fm.CTR(), by="grouping_keys") if sliced else fm.CTR()
        return fm.Scope({"lifetime": lifetime, "window": fm.Windowed(fm.CTR(), WINDOW)})

    scope, steps = fm.Scope({name: task() for name in TASKS}), [step(seed) for seed in range(WINDOW)]
    modules = {
        "as it comes": torchrecs(sliced, fused=False),
        "with fused tasks": torchrecs(sliced, fused=True),
    }
    only = ["*/ne", "*/copc", "*/actual_ctr", "*/window/auc", "*/lifetime/auc"]
    if sliced:  # Of the slices, torchrec gives only NE.
        only = [
            "*/ne",
            *(
                f"{name}/{part}/{figure}"
                for name in TASKS
                for part in ("lifetime", "window")
                for figure in ("copc", "actual_ctr", "auc")
            ),
        ]

    def update(outputs: dict[str, Any]) -> None:
        keys = {"grouping_keys": outputs["grouping_keys"]} if sliced else {}
        for name in TASKS:
            scope[name].observe(
                outputs[f"{name}_pred"], outputs[f"{name}_label"], outputs[f"{name}_weight"], **keys
            )

    for outputs in steps:
        for feed in (update, *(module.update for module in modules.values())):
            feed(outputs)
    compute = partial(fleet.compute, scope, only=only if sliced else None)
    for module in modules.values():
        check(compute(), module.compute().resolve(), sliced)

    def in_rotation(feed: Any) -> Any:
        return partial(lambda each: feed(next(each)), cycle(steps))

    limit = read_once(*(column.numpy() for column in steps[0].values()))
    name = f"4 tasks{', 200 slices' * sliced}"
    *updates, least = in_turn(
        *map(in_rotation, (update, *(m.update for m in modules.values()))), limit, rounds=9
    )
    # torchrec keeps its last figures until the next update, so each side takes a step first.
    sides = [(update, compute), *((module.update, module.compute) for module in modules.values())]
    computes = in_turn(
        *(partial(step_and_compute, in_rotation(feed), read) for feed, read in sides), rounds=3
    )
    computes = [both - alone for both, alone in zip(computes, updates, strict=True)]
    for index, (setting, target) in enumerate(zip(modules, targets, strict=True), 1):
        race_row(f"{name}: update; torchrec {setting}", target[0], [updates[0], updates[index], least])
        race_row(
            f"{name}: compute; torchrec {setting}", target[1], [computes[0], computes[index], least * WINDOW]
        )


def step_and_compute(feed: Work, read: Work) -> None:
    feed()
    read()


def check(ours: dict[str, float], theirs: dict[str, Any], sliced: bool) -> None:
    for task in TASKS:
        require_close(ours[f"{task}/window/auc"], float(theirs[f"auc-{task}|window_auc"]), 1e-4)
        for part in ("lifetime", "window"):
            for their_name, our_name in SAME.items():
                value = float(theirs[f"{their_name}-{task}|{part}_{their_name}"])
                require_close(
                    ours[f"{task}/{part}/{our_name}"], 1 / value if our_name == "copc" else value, 1e-5
                )
        if sliced:
            require_close(
                ours[f"{task}/lifetime/7/ne"],
                float(theirs[f"segmented_ne-{task}|lifetime_segmented_ne_7"]),
                1e-5,
            )


if __name__ == "__main__":
    # It needs an old torchmetrics, so `make bench` installs the two into a folder of their own.
    sys.path.insert(0, str(Path(sys.prefix, "torchrec")))
    race_head()
    race(False, (25, 60), (14, 120))
    race(True, (100, 10), (8, 20))
