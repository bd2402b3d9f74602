"""A real browser and a real Prometheus, beside a live job of 2 ranks.

They need Debian's chromium, chromium-driver and prometheus, and the package selenium.
"""

import csv
import io
import re
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
import pytest

import fleetmetrics as fm
from benchmarks.serving import at, browser, fetch, fetch_json, last_steps_drawn, running, server, until
from fleetmetrics._runs.writer import RunWriter

from ..cases import ROOT
from ..launching import write_job
from .writing import entry, write

pytestmark = pytest.mark.browser

KEY = '<img src=x onerror="document.title=1">'
#: With a no-break space, Persian with a non-joiner, and joined emoji.
TYPED = ["a\xa0b", "\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f4bb", "k" * 300]
NAME = '<a href="x">old<br>&amp;'
#: Records up to the step in the file "go", and ends at -1. Rank 1 is late, and from step 12 on KEY has no rows.
JOB = f"""
    fleet.init()
    scope = fm.Scope({{"click": fm.AUC(), "land": fm.Sliced(fm.Mean())}})
    step = 0
    while (last := int(open("go").read())) >= 0:
        if step > last:
            time.sleep(0.02)
            continue
        scope["click"].update([0.2, 0.8, 0.5] if rank else [0.6], [0, 1, 1] if rank else [0])
        scope["land"].update([step + rank] * 50 + [2 * step], by=["de"] * 50 + ["fr"])
        if step < 12:
            scope["land"].update([-step] * 100, by=[{KEY!r}] * 100)
        time.sleep(0.2 * rank)
        fleet.record(scope, "runs/new", step=step, reset=True, config={{"lr": 0.5}}).result()
        step += 1
"""


@contextmanager
def live_job(mpirun, folder):
    def go(last):
        (folder / "draft").write_text(str(last))
        (folder / "draft").rename(folder / "go")

    go(3)
    command = ["timeout", "-k", 5, 200, *mpirun.command, "-n", 2, sys.executable, write_job(folder, JOB)]
    with running(command, cwd=folder, stdin=subprocess.DEVNULL) as job:
        yield go
        go(-1)
        assert job.wait(60) == 0


class Page:
    def __init__(self, driver):
        self.driver = driver

    def settle(self):
        """Each round of drawing starts by asking for the runs. After two more starts, a whole round is over."""
        script = """const [done, since, starts] = [arguments[0], performance.now(), []];
            new PerformanceObserver((list, observer) => {
                starts.push(...list.getEntries().filter((it) => it.startTime > since && it.name.includes('view/runs')));
                if (starts.length < 2) return;
                observer.disconnect();
                requestAnimationFrame(() => requestAnimationFrame(() => done()));
            }).observe({type: 'resource'})"""
        self.driver.execute_async_script(script)

    def open(self, address):
        self.driver.get(address)
        self.settle()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def shows(self, selector, *texts):
        with suppress(AssertionError):
            until(lambda: self.texts(selector) == list(texts), 30)
        assert self.texts(selector) == list(texts)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        element = self.find(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()
        self.settle()

    def choose(self, selector, value):
        from selenium.webdriver.support.select import Select

        Select(self.find(selector)).select_by_value(value)
        self.settle()

    def type(self, selector, text):
        from selenium.webdriver import Keys

        self.find(selector).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text)
        self.settle()

    def pointer(self, selector):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0).move_to_element(self.find(selector))

    def attributes(self, selector, name):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.getAttribute(arguments[1]))"
        return self.driver.execute_script(script, selector, name)

    def colours(self):
        script = """return [...document.querySelectorAll('#charts figure:first-child .plot')].flatMap((plot) =>
            [...plot.querySelectorAll('.line')].map((it, at) => [plot.lines[at].run, getComputedStyle(it).stroke]))"""
        return dict(self.driver.execute_script(script))

    def draws(self, chart, steps, values, log=False):
        """Whether the chart's first line, read off against the labels of its axes, goes through these points."""
        script = """const at = (name) => [...document.querySelectorAll(`${arguments[0]} text.${name}`)]
                .map((label) => [+label.getAttribute(name), +label.textContent.replaceAll(',', '')]);
            return [document.querySelector(`${arguments[0]} .line`)?.getAttribute('d') ?? '', at('x'), at('y')]"""
        path, across, up = self.driver.execute_script(script, chart)
        points = np.array(re.findall(r"[ML](\S+) ([\d.]+)", path), float)
        if len(points) != len(steps):
            return False
        scale, across, up = np.log if log else np.array, np.array(across), np.array(up)
        left = np.polyval(np.polyfit(across[:, 1], across[:, 0], 1), steps)
        top = np.polyval(np.polyfit(scale(up[:, 1]), up[:, 0] - 4, 1), scale(values))
        return np.allclose(points, np.c_[left, top], atol=0.1)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


@pytest.fixture(scope="module")
def driver():
    with browser() as driver:
        yield driver


@pytest.fixture
def page(driver):
    driver.get("about:blank")
    driver.get_log("browser")
    page = Page(driver)
    page.resize(1440, 1100)
    return page


def column(run, name):
    rows = [row for row in fm.history(run) if name in row]
    return [row["step"] for row in rows], [row[name] for row in rows]


def test_the_page_follows_a_live_job(page, mpirun, tmp_path):
    run = tmp_path / "runs/new"
    with server(run, "--stalled-after", 3) as (_, address):
        page.open(address)
        page.shows(".state", "waiting")
        with live_job(mpirun, tmp_path) as go:
            until(lambda: set(last_steps_drawn(page.driver)) == {3})
            page.shows("#attention .badge", "stalled")
            assert page.driver.title == "(1) fleetmetrics"
            page.shows("#runs td:is([data-key=step], .setting)", "0.5", "3")
            go(19)
            page.shows(".state", "live")
            until(lambda: page.draws("#charts figure:nth-child(2)", *column(run, "land/mean")))
            until(lambda: set(last_steps_drawn(page.driver)) == {19})

            page.shows("#slices td .name", KEY, "de", "fr")
            assert page.texts("#attention .words")[0].startswith(f"land / {KEY}: no rows since step 12")
            page.shows("#slices td[data-key=value]", "–", "19.50", "38")  # noqa: RUF001
            page.click("#slices th[data-key=value] button")
            page.shows("#slices td .name", "fr", "de", KEY)
            assert page.texts("#ranks .note")[0].startswith("Rank 1 keeps the others waiting")
            page.shows("#ranks td:nth-child(-n+2)", "1", "51", "0", "51")
        page.shows(".state", "finished")
        assert page.texts("main img") == [] and page.driver.get_log("browser") == []
        loaded = page.driver.execute_script(
            "return performance.getEntriesByType('resource').map((each) => each.name)"
        )
        assert loaded and all(name.startswith(address.partition("?")[0]) for name in loaded)
    until(page.find("#trouble").is_displayed)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """31 runs, and a server of them. In exp0/seed0 the slice "br" falls after it has learned."""
    folder = tmp_path_factory.mktemp("sweep")
    for number in range(31):
        rng, writer = (
            np.random.default_rng(number),
            RunWriter(folder / f"exp{number // 10}/seed{number % 10}"),
        )
        writer.config = {"opt": {"lr": [0.01, 0.015, 0.1, 1][number // 10]}, "note": NAME}
        for step in range(60):
            auc = 0.79 - 0.28 * np.exp(-step / 4) + rng.normal(0, 0.01, 6)
            auc[0] -= 0.1 * (number == 0 and step >= 40)
            value = auc.mean() + (number * 7 % 31) / 300
            figures = {"click/auc": value, "click/auc_low": value - 0.02, "click/auc_high": value + 0.02}
            figures |= {"loss/mean": (number + 1) * 0.9**step, "land/auc": auc.mean(), "land/count": 6000}
            for key, each in zip(["br", KEY, *TYPED], auc, strict=True):
                figures |= {("land", key, "auc"): each, ("land", key, "count"): 1000}
            writer.append(
                entry(10 * step, figures, ago=600 - 10 * step, rows=[1, 1], lateness=[0, 0], reset=True)
            )
        writer.end()
    with server(folder) as (_, address):
        yield folder, address


def test_a_sweep_is_searched_sorted_and_told_apart(page, sweep):
    folder, address = sweep
    page.open(address)
    page.shows("#runs .count", "31, with 8 charted")
    names = page.texts("#runs td[data-key=name]")
    aucs = {name: column(folder / name, "click/auc")[1] for name in names}
    for part, pick in {"last": lambda values: values[-1], "best": max}.items():
        page.click(f"#runs th[data-key='{part}:click/auc'] .sort")
        order = sorted(names, key=lambda name: -pick(aucs[name]))
        page.shows("#runs td[data-key=name]", *order)
        page.shows(f"#runs td[data-key='{part}:click/auc']", *(f"{pick(aucs[name]):.4f}" for name in order))
    page.choose("#add-column", "land/count")
    page.shows("#runs td[data-key='last:land/count']", *["6,000"] * 31)
    page.click("#all-settings")
    page.shows("#runs td[data-key='config:note']", *[NAME] * 31)

    before = until(page.colours)
    page.click("#runs th input")
    until(lambda: len(set(page.colours().values())) == 31)
    colours = page.colours()
    assert before.items() <= colours.items()
    page.pointer("#charts .plot").perform()
    assert page.find(".hover").rect["height"] < page.find("#charts .plot").rect["height"]
    step = int(re.findall(r"Step (\d+)", page.texts(".hover p")[0])[0])
    values = [aucs[name][step // 10] for name in page.texts(".hover .name")]
    assert len(values) > 3 and page.texts(".hover b") == [
        f"{value:.5f}" for value in sorted(values, reverse=True)
    ]

    page.type("#search", "lr=0.01 seed")
    page.shows("#runs td[data-key=name]", *(name for name in order if name.startswith("exp0/")))
    page.click("#runs th input")
    until(lambda: page.colours() == {name: each for name, each in colours.items() if "exp0" not in name})

    page.choose("#focus", "exp2/seed3")
    page.type("#filter", "land/br/auc")
    page.shows("#charts figcaption .name", "land/br/auc")
    page.shows("#ranks .count", "exp2/seed3")
    parts = "#runs .name, .last, .best, #charts .legend, #slices td, #ranks .count"
    seen, colours, copied = page.texts(parts), page.colours(), page.driver.current_url
    page.driver.get("about:blank")
    page.open(copied)
    page.shows(parts, *seen)
    assert page.colours() == colours and page.texts("#ranks .note")[0].startswith("This page cannot tell")
    assert page.texts("main img, #runs a") == [] and page.driver.get_log("browser") == []


def test_runs_are_found_by_numbers_and_globs_and_named_in_full_on_a_phone(page, tmp_path):
    names = [f"sweep/2026-12-30/lr{lr}/seed0" for lr in (1e-05, 1.0)]
    for name, lr in zip(names, (1e-05, 1.0), strict=True):
        writer = RunWriter(tmp_path / name)
        writer.config = {"opt": {"lr": lr}}
        writer.append(entry(0, {"click/auc": 0.7}))
        writer.end()
    with server(tmp_path) as (_, address):
        page.resize(390, 844)
        page.open(address)
        page.shows("#runs .count", "2, with 2 charted")
        script = "return [...document.querySelectorAll('#runs td .name')].map((it) => it.scrollWidth - it.clientWidth)"
        assert set(page.driver.execute_script(script)) == {0}
        for words, place in (("lr=1e-5", 0), ("lr=1.0", 1), ("opt.lr=1e-05", 0), ("*1.0/seed?", 1)):
            page.type("#search", words)
            page.shows("#runs td[data-key=name]", names[place])


def test_a_chart_is_read_closely(page, sweep):
    folder, address = sweep
    page.open(at(address, "?run=exp1/seed2&filter=loss/mean+click/auc"))
    page.shows("#charts figcaption .name", "loss/mean", "click/auc")
    until(lambda: page.attributes("#charts .band", "d"))
    page.click("#charts .plot")
    steps, values = column(folder / "exp1/seed2", "loss/mean")
    until(lambda: page.draws("#large", steps, values))
    assert page.find("#large .plot").rect["width"] > 1200 and page.texts("#large .legend .name") == [
        "exp1/seed2"
    ]
    page.click("#log")
    page.choose("#smooth", "3")
    smoothed = [np.mean(values[max(place - 2, 0) : place + 1]) for place in range(60)]
    until(lambda: page.draws("#large", steps, smoothed, log=True))

    page.pointer("#large .plot").click_and_hold().move_by_offset(100, 0).move_by_offset(
        200, 0
    ).release().perform()
    page.settle()
    view = until(lambda: "from" in (view := parse_qs(urlsplit(page.driver.current_url).query)) and view)
    shown = [place for place, step in enumerate(steps) if int(view["from"][0]) <= step <= int(view["to"][0])]
    assert 25 < shown[0] < 35 < shown[-1] < 50
    until(lambda: page.draws("#large", np.take(steps, shown), np.take(smoothed, shown), log=True))
    rows = csv.DictReader(io.StringIO(fetch(page.attributes("#large figcaption a", "href")[0])))
    assert [(int(row["step"]), float(row["value"])) for row in rows] == [(steps[n], values[n]) for n in shown]

    page.choose("#x", "time")
    until(lambda: "0:05:00" in page.texts("#large text.x"))
    page.click("#close")
    until(lambda: "open=" not in page.driver.current_url)
    assert page.find("#figures #log").is_selected() and page.driver.get_log("browser") == []


@pytest.mark.parametrize("width", [1440, 360])
def test_a_fallen_slice_leads_and_its_chart_is_in_reach(page, sweep, width):
    folder, address = sweep
    page.resize(width, 700)
    page.open(address)
    page.shows("#slices .worse .name", "br")
    words = page.texts("#attention .words")[0]
    was, now = map(float, re.findall(r"^land / br: auc fell from (\S+) to (\S+), since step 400$", words)[0])
    steps, values = column(folder / "exp0/seed0", "land/br/auc")
    assert (was, now) == pytest.approx((np.mean(values[30:40]), np.mean(values[40:])), abs=0.01)
    assert page.find("#attention li").rect["y"] < 100
    keys = page.texts("#slices td .name")
    assert keys[0] == "br" and sorted(keys[1:]) == sorted([KEY, *TYPED])
    red, green, _ = map(
        int, re.findall(r"\d+", page.find("#slices .worse").value_of_css_property("color"))[:3]
    )
    assert red > 2 * green

    page.click("#slices tbody tr:last-child input")
    until(lambda: sorted(page.texts("#slices .legend .name")) == sorted([*keys[:3], keys[-1], "all rows"]))
    assert len(set(page.attributes("#slices .line", "stroke"))) == 5
    for opener in ("#attention li button", "#slices td button"):
        page.click(opener)
        until(lambda: page.find("#large").is_displayed() and page.draws("#large", steps, values))
        script = "return document.querySelector('#large .plot').getBoundingClientRect().toJSON()"
        box = page.driver.execute_script(script)
        assert 0 <= box["top"] < box["bottom"] <= 700 and 0.9 * width < box["right"] <= width
        page.click("#close")
        until(lambda: "open=" not in page.driver.current_url)
    assert page.driver.execute_script("return document.documentElement.scrollWidth") == width
    assert page.driver.get_log("browser") == []


def test_a_new_run_takes_a_new_colour_behind_a_password(page, tmp_path):
    write(tmp_path / "m", {1: {"auc": 0.5}})
    write(tmp_path / "torn", {1: {"auc": 0.5}})
    next((tmp_path / "torn").glob("*.fmrun")).write_bytes(b"nonsense")
    with server(tmp_path, env={"FLEETMETRICS_TOKEN": "secret"}) as (_, address):
        page.open(address.replace("//", "//anyone:secret@"))
        page.shows("#attention .badge", "damaged")
        before = until(page.colours)
        write(tmp_path / NAME, {1: {"auc": 0.75}})
        page.shows("#charts .legend .name", NAME, "m")
        assert page.colours()["m"] == before["m"] != page.colours()[NAME]


@contextmanager
def prometheus(folder, address):
    """With the project's own configuration, but for the port and the pace."""
    target = urlsplit(address).netloc
    (folder / "fleetmetrics-token").write_text(address.partition("token=")[2] + "\n")
    config = (
        (ROOT / "docker/prometheus.yml").read_text().replace("127.0.0.1:8765", target).replace("15s", "500ms")
    )
    (folder / "prometheus.yml").write_text(config + "global: {evaluation_interval: 500ms}\n")
    (folder / "alerts.yml").write_text((ROOT / "docker/alerts.yml").read_text().replace("for: 2m", "for: 1s"))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        listen = f"127.0.0.1:{spare.getsockname()[1]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={listen}"]

    def query(text):
        try:
            return fetch_json(f"http://{listen}/api/v1/query?query={quote(text)}")["data"]["result"]
        except OSError:  # It is still starting.
            return []

    with running(["prometheus", *flags, "--log.level=warn"], cwd=folder):
        yield query


def test_prometheus_scrapes_a_live_job_and_alerts(mpirun, tmp_path):
    stalled = 'ALERTS{alertname="RunStalled", alertstate="firing", run="new"}'
    alert = 'ALERTS{alertname="RunNeedsAttention", alertstate="firing", kind="no_rows"}'
    with (
        server(tmp_path / "runs/new", "--stalled-after", 3) as (_, address),
        prometheus(tmp_path, address) as query,
    ):
        with live_job(mpirun, tmp_path) as go:
            until(lambda: query('fleetmetrics_step{run="new"} == 3'))
            go(5)
            until(lambda: query('fleetmetrics_step{run="new"} == 5'))
            means = query('fleetmetrics_mean{run="new", metric="land", slice!=""}')
            assert {each["metric"]["slice"]: each["value"][1] for each in means} == {
                "de": "5.5",
                "fr": "10",
                KEY: "-5",
            }
            assert query('fleetmetrics_auc{metric="click", slice=""} == 0.75')
            assert query("time() - fleetmetrics_last_record_timestamp_seconds < 100")
            text = fetch(at(address, "metrics"))
            check = subprocess.run(
                ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
            )
            assert (check.returncode, check.stdout + check.stderr) == (0, "")
            until(lambda: query(stalled))
            assert not query(alert)
            go(19)
            assert [each["metric"]["slice"] for each in until(lambda: query(alert))] == [KEY]
            assert query("fleetmetrics_attention_since_step == 12")
        until(lambda: query("fleetmetrics_run_finished == 1") and not query(stalled) and not query(alert))
