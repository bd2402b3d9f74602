import gc
import sys
from pathlib import Path

import pytest

from fleetmetrics import _kernels

from .launching import Launcher


def pytest_addoption(parser):
    beside_python = str(Path(sys.executable).with_name("mpirun"))
    parser.addoption("--mpirun", default=beside_python, help="the command that starts ranks")
    parser.addoption("--heavy", action="store_true", help="also run the tests that need minutes or gigabytes")
    parser.addoption(
        "--browser", action="store_true", help="also run the tests of the live page and Prometheus"
    )


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "mpirun" in item.fixturenames:
            item.add_marker(pytest.mark.launches)
        for kind in ("heavy", "browser"):
            if item.get_closest_marker(kind) and not config.getoption(f"--{kind}"):
                item.add_marker(pytest.mark.skip(reason=f"needs --{kind}"))


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk thousands of tests, and all that they import.


@pytest.fixture
def mpirun(request, tmp_path):
    return Launcher(request.config.getoption("--mpirun"), tmp_path)


@pytest.fixture(params=_kernels.available)
def kernel(request):
    """Runs a test on each instruction set that this machine has, and on the numpy twin."""
    before = _kernels.name
    _kernels.use(request.param)
    yield request.param
    _kernels.use(before)
