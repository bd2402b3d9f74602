"""The server on a run of 100,000 entries, and on a sweep of 100 runs; and the delay from `record` to the page."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import fleetmetrics as fm
from fleetmetrics import fleet
from fleetmetrics._runs.format import FigureName, RunEntry
from fleetmetrics._runs.writer import RunWriter

from .harness import duration, head, marked, row
from .serving import OPENER, at, browser, fetch, fetch_json, last_steps_drawn, server, until

ENTRIES, CHARTS = 100_000, 8
SWEEP_RUNS, SWEEP_ENTRIES = 100, 2000
NAMES = [f"f{number}" for number in range(10)]
FIGURES = [
    FigureName(f"m{metric}/{name}", f"m{metric}", None, name) for metric in range(10) for name in NAMES
]
FIGURES += [FigureName(f"m0/k{key}/{name}", "m0", f"k{key}", name) for key in range(10) for name in NAMES]


def entry(step: int) -> RunEntry:
    values = np.random.default_rng(step).random(len(FIGURES)).tolist()
    return RunEntry(step, time.time(), FIGURES, values, [256, 256], [0, 0.001])


def verdict(work: str, measured: str, is_met: bool, target: str) -> None:
    row(work, measured, marked(target, is_met))


def scrape_seconds(address: str, writer: RunWriter) -> float:
    """The run grows between scrapes, so that none is answered from the one before."""
    times = []
    for step in range(ENTRIES, ENTRIES + 21):
        writer.append(newest := entry(step))
        start = time.perf_counter()
        text = fetch(at(address, "metrics"))
        times.append(time.perf_counter() - start)
        assert f'fleetmetrics_f9{{metric="m0",run="long",slice="k9"}} {newest.values[-1]}\n' in text
    return statistics.median(times)


def long_run(folder: Path, driver: Any) -> None:
    writer = RunWriter(folder / "long")
    for step in range(ENTRIES):
        writer.append(entry(step))
    with server(writer.folder) as (pid, address):
        start = time.perf_counter()
        driver.get(at(address, f"?charts={CHARTS}"))
        until(lambda: last_steps_drawn(driver) == [ENTRIES - 1] * CHARTS)
        until(lambda: driver.find_elements("css selector", "#slices .trend"))
        seconds = time.perf_counter() - start
        verdict(
            "first page, from a new server to its charts and tables", duration(seconds), seconds <= 3, "3 s"
        )
        driver.get("about:blank")
        seconds = scrape_seconds(address, writer)
        verdict("a scrape", duration(seconds), seconds <= 0.05, "50 ms")
        names = "&".join(f"name={figure.name}" for figure in FIGURES)
        assert len(fetch_json(at(address, f"view/chart?run=long&{names}"))) == len(FIGURES)
        with OPENER.open(at(address, "api/runs/long/history")) as response:
            assert sum(line.startswith(b"{") for line in response) == ENTRIES + 21
        peak = int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
        verdict(
            "the server's peak memory, with all figures charted and sent as JSON",
            f"{peak:.0f} MB",
            peak <= 500,
            "500 MB",
        )


def write_sweep(folder: Path) -> None:
    """Learning curves with noise. Every other run is never reset, and in every tenth a slice falls."""
    groups = [(metric, None) for metric in ("click", "buy", "land")] + [
        ("land", f"k{key}") for key in range(5)
    ]
    figures = [
        FigureName("/".join(filter(None, (metric, key, name))), metric, key, name)
        for metric, key in groups
        for name in ("auc", "ne", "copc", "logloss", "count")
    ]
    steps = np.arange(SWEEP_ENTRIES)[:, None, None]
    for run in range(SWEEP_RUNS):
        noise = np.random.default_rng(run).normal(0, 0.015, (SWEEP_ENTRIES, len(groups), 4))
        values = [0.8, 0.85, 1, 0.4] + np.array([-0.3, 0.3, 0.3, 0.3]) * np.exp(-steps / 100) + noise
        values[1500:, -1, 0] -= 0.1 * (run % 10 == 0)
        counts = np.full((SWEEP_ENTRIES, len(groups), 1), 1000)
        if not (reset := run % 2 == 1):
            values, counts = values.cumsum(axis=0) / (steps + 1), counts.cumsum(axis=0)
        writer = RunWriter(folder / f"lr{run // 10}" / f"seed{run % 10}")
        writer.config = {"lr": 0.1 / (1 + run // 10), "seed": run % 10}
        for step, each in enumerate(
            np.concatenate([values, counts], axis=2).reshape(SWEEP_ENTRIES, -1).tolist()
        ):
            writer.append(RunEntry(step, time.time(), figures, each, [500, 500], [0, 0.001], reset))
        writer.end()


def sweep(folder: Path, driver: Any) -> None:
    write_sweep(folder / "sweep")
    with server(folder / "sweep") as (_, address):
        start = time.perf_counter()
        driver.get(at(address, f"?charts={CHARTS}"))
        until(lambda: last_steps_drawn(driver) == [SWEEP_ENTRIES - 1] * CHARTS)
        until(lambda: driver.find_elements("css selector", "#slices .line"))
        seconds = time.perf_counter() - start
        assert len(driver.find_elements("css selector", "#runs tbody tr")) == SWEEP_RUNS
        assert len(driver.find_elements("css selector", "#runs .flag")) >= SWEEP_RUNS // 10
        driver.get("about:blank")
    verdict(
        "first page of 100 runs, each of 40 figures and 2,000 entries", duration(seconds), seconds <= 3, "3 s"
    )


def record_to_page(folder: Path, driver: Any) -> None:
    metric, times = fm.CTR(), []
    with server(folder / "live") as (_, address):
        driver.get(at(address, f"?charts={CHARTS}"))
        for step in range(12):
            metric.update([0.25, 0.75], [0, 1])
            time.sleep(0.05 * step)  # So that it meets every moment between two of the page's polls.
            start = time.perf_counter()
            fleet.record(metric, folder / "live", step=step)
            until(lambda step=step: last_steps_drawn(driver) == [step] * CHARTS)  # type: ignore[misc]
            times.append(time.perf_counter() - start)
    verdict(
        "from `record` to the page's charts, the worst of 12", duration(max(times)), max(times) <= 2, "2 s"
    )


def main() -> None:
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        print("Not measured: this section needs chromium and chromedriver.")
        return
    head("work", "ours", "target")
    with tempfile.TemporaryDirectory() as folder, browser() as driver:
        long_run(Path(folder), driver)
        sweep(Path(folder), driver)
        record_to_page(Path(folder), driver)


main()
