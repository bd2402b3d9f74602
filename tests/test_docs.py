"""Runs the manual's examples, and follows its links."""

import os
import re
import shlex
import sys

import pytest

from .cases import ROOT
from .launching import run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "(?:python|sh)")], ids=lambda page: page.name)
def test_examples(page, mpirun, tmp_path):
    for code in blocks(page, "python"):
        (tmp_path / "job.py").write_text(code)
        mpirun.python(2, "job.py").quiet()
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    printed = []
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program != "make":  # CI runs those itself.
            command = mpirun.command if program == "mpirun" else [program]
            out = run([*command, *arguments], tmp_path, {"PATH": path}).quiet().out
            assert out
            printed += out.splitlines()
    if page.name == "README.md":
        assert set("".join(blocks(page, "text")).splitlines()) - set(printed) == {"..."}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
