"""MetricsCallback, TrainerMetrics and Accelerate's loaders. A launch is slow, so each runs a file of cases."""

import sys

import pytest

from ..cases import ROOT
from ..launching import run
from .test_torch_jobs import torchrun

pytestmark = pytest.mark.frameworks
OFFLINE = {"HF_HUB_OFFLINE": "1"}


@pytest.mark.parametrize(("package", "cases"), [("lightning", "lightning"), ("transformers", "hugging_face")])
def test_on_two_ranks(package, cases, tmp_path):
    pytest.importorskip(package)
    arguments = ["-qx", "--noconftest", "-p", "no:cacheprovider", ROOT / f"tests/frameworks/{cases}_cases.py"]
    outcome = torchrun(2, "-m", "pytest", *arguments, cwd=tmp_path, env=OFFLINE, seconds=400)
    assert outcome.ok().out.count(" passed") == 2


def test_the_examples_in_the_docstrings(tmp_path):
    pytest.importorskip("lightning")
    pytest.importorskip("transformers")
    code = """
import doctest
from fleetmetrics import lightning, transformers
print([(found.failed, found.attempted > 0) for found in map(doctest.testmod, (lightning, transformers))])
"""
    assert run([sys.executable, "-c", code], tmp_path, OFFLINE, 120).ok().out == "[(0, True), (0, True)]\n"
