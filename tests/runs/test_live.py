"""A real browser and a real Prometheus, beside a live job of 2 ranks.

They need Debian's chromium, chromium-driver and prometheus, and the package selenium.
"""

import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from benchmarks.serving import browser, fetch, fetch_json, last_steps_drawn, running, server, until

from ..cases import ROOT
from ..launching import write_job
from .writing import write

pytestmark = pytest.mark.browser

KEY = '<img src=x onerror="document.title=1">'
NAME = '<a href="x">old<br>&amp;'
#: Records up to the step in the file "go", and ends at -1. KEY's mean falls, and rank 1 is late.
JOB = f"""
    fleet.init()
    scope = fm.Scope({{"click": fm.AUC(), "land": fm.Sliced(fm.Mean())}})
    step = 0
    while (last := int(open("go").read())) >= 0:
        if step > last:
            time.sleep(0.02)
            continue
        scope["click"].update([0.2, 0.8, 0.5] if rank else [0.6], [0, 1, 1] if rank else [0])
        scope["land"].update([step + rank, -step, 2 * step], by=["de", {KEY!r}, "fr"])
        time.sleep(0.2 * rank)
        fleet.record(scope, "runs/new", step=step, reset=True).result()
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

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def shows(self, selector, *texts):
        with suppress(AssertionError):
            until(lambda: self.texts(selector) == list(texts), 30)
        assert self.texts(selector) == list(texts)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def traces(self, field):
        script = (
            "return (document.querySelector('.plot')?.data ?? []).map((trace) => trace[arguments[0]] ?? null)"
        )
        return self.driver.execute_script(script, field)

    @property
    def view(self):
        return parse_qs(urlsplit(self.driver.current_url).query)


@pytest.fixture(scope="module")
def page():
    with browser(1440, 1100) as driver:
        yield Page(driver)


def test_the_page_follows_a_live_job(page, mpirun, tmp_path):
    with server(tmp_path / "runs/new", "--stalled-after", 3) as (_, address):
        page.driver.get(address)
        page.shows(".state", "waiting")
        with live_job(mpirun, tmp_path) as go:
            until(lambda: set(last_steps_drawn(page.driver)) == {3})
            page.shows(".state", "stalled")
            assert page.driver.title == "1 stalled · fleetmetrics" and "step 3" in page.texts(".progress")[0]
            go(19)
            page.shows(".state", "live")
            until(lambda: set(last_steps_drawn(page.driver)) == {19})
            assert page.texts("figure .name")[0] == "click/auc" and page.traces("y") == [[0.75] * 20]

            page.shows("#slices td:nth-child(4)", "-19", "+19", "+38")
            page.shows("#slices td:first-child", KEY, "de", "fr")
            assert len(page.texts("#slices .trend")) == 3
            page.find("[data-sort=change] button").click()
            page.shows("#slices td:first-child", "fr", "de", KEY)
            page.find("#slices tbody tr:nth-child(2) button").click()
            page.shows("figure.pinned .name", "land/de/mean")
            until(lambda: page.traces("y") == [[step + 0.5 for step in range(20)]])

            assert page.texts("#rank-note")[0].startswith("Rank 1 keeps the others waiting")
            page.shows("#ranks td:nth-child(-n+2)", "1", "3", "0", "3")

            page.find("#filter").send_keys("*/auc")
            page.shows("figure .name", "land/de/mean", "click/auc")
            assert page.view == {"sort": ["-change"], "pin": ["land/de/mean"], "filter": ["*/auc"]}
            page.driver.refresh()
            page.shows("figure .name", "land/de/mean", "click/auc")
            page.shows("#slices td:first-child", "fr", "de", KEY)
        page.shows(".state", "finished")
        assert page.texts("main img") == [] and page.driver.get_log("browser") == []
        loaded = page.driver.execute_script(
            "return performance.getEntriesByType('resource').map((each) => each.name)"
        )
        assert address + "plotly.js" in loaded and all(name.startswith(address) for name in loaded)
    until(page.find("#trouble").is_displayed)


def test_runs_are_overlaid_with_bands_behind_a_token_and_fit_a_phone(page, tmp_path):
    from selenium.webdriver import ActionChains

    steps = {step: {"auc": step / 100, "auc_low": step / 200, "auc_high": step / 50} for step in range(101)}
    write(tmp_path / NAME, steps)
    write(tmp_path / "new", {step: {"auc": 0.5, ("m", "k" * 300, "auc"): 1} for step in range(101)})
    write(tmp_path / "torn", steps)
    next((tmp_path / "torn").iterdir()).write_bytes(b"nonsense")
    with server(tmp_path, env={"FLEETMETRICS_TOKEN": "secret"}) as (_, address):
        page.driver.get(address.replace("//", "//anyone:secret@"))
        page.shows("#runs .name", NAME, "new", "torn")
        page.shows(".state", "live", "live", "damaged")
        page.shows("figure .name", "auc")
        until(lambda: page.traces("fill") == ["toself", None, None])
        band = page.traces("y")[0]
        assert (band[100], band[101]) == (0.5, 2)

        ActionChains(page.driver).move_to_element(page.find(".nsewdrag")).perform()
        until(lambda: any(text.startswith(NAME) for text in page.texts(".hoverlayer .legendtext")))
        assert page.texts("#runs a, main a") == []

        drag = ActionChains(page.driver).click_and_hold(page.find(".nsewdrag"))
        drag.move_by_offset(20, 0).move_by_offset(30, 0).release().perform()
        first, last = (
            int(until(lambda: page.view.get("from") and page.view)[end][0]) for end in ("from", "to")
        )
        assert 45 < first < 55 < last < 100
        until(lambda: page.traces("x")[-1] == list(range(first, last + 1)))
        page.find("#unzoom").click()
        page.find("#runs input").click()
        until(lambda: page.traces("y") == [[0.5] * 101])
        assert page.view == {"run": ["new", "torn"]}

        phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
        page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        page.shows("#slices td:first-child", "k" * 300)
        until(lambda: page.driver.execute_script("return document.documentElement.scrollWidth") == 360)
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        page.driver.get("about:blank")
    page.driver.get_log("browser")


@contextmanager
def prometheus(folder, target):
    """With the project's own configuration, but for the port and the pace."""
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


def test_prometheus_scrapes_a_live_job_and_alerts_while_it_is_stalled(mpirun, tmp_path):
    stalled = 'ALERTS{alertname="RunStalled", alertstate="firing", run="new"}'
    with (
        server(tmp_path / "runs/new", "--stalled-after", 3) as (_, address),
        prometheus(tmp_path, urlsplit(address).netloc) as query,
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
            text = fetch(address + "metrics")
            check = subprocess.run(
                ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
            )
            assert (check.returncode, check.stdout + check.stderr) == (0, "")
            until(lambda: query(stalled))
        until(lambda: query("fleetmetrics_run_finished == 1") and not query(stalled))
