"""Runs the examples of the last release's manual, unchanged, on today's package. It needs git's history.

`.ci/run released` runs this file. An example is left out only if CHANGELOG.md names it, in the words
"example 2 of `guide.md`". A page's Python blocks are counted first, and then its commands.
"""

import os
import re
import shlex
import sys

import pytest

from ..cases import ROOT
from ..launching import run

RELEASE = "7e26595"


def git(*arguments):
    return run(["git", *arguments], ROOT).ok().out


def examples_of(page):
    """Give each Python block as text, and then each command as a list."""
    text = git("show", f"{RELEASE}:{page}")
    code, shell = (re.findall(rf"^```{kind}\n(.*?)^```", text, re.M | re.S) for kind in ("python", "sh"))
    commands = [shlex.split(line, comments=True) for line in "".join(shell).splitlines()]
    return [*code, *(command for command in commands if command[0] != "make")]


PAGES = git("ls-tree", "--name-only", RELEASE, "README.md", "docs/").split()
EXAMPLES = {
    os.path.basename(page): found for page in PAGES if page.endswith(".md") and (found := examples_of(page))
}


def test_the_manual_was_found():
    assert sum(map(len, EXAMPLES.values())) > 25


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, mpirun, tmp_path):
    changelog = " ".join(word for path in ROOT.glob("CHANGELOG.md") for word in path.read_text().split())
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    for number, example in enumerate(EXAMPLES[page], 1):
        if f"example {number} of `{page}`".lower() in changelog.lower():
            continue
        print(f"example {number} of `{page}`")
        if isinstance(example, str):
            (tmp_path / "job.py").write_text(example)
            mpirun.python(2, "job.py").quiet()
        else:
            command = [*mpirun.command, *example[1:]] if example[0] == "mpirun" else example
            assert run(command, tmp_path, {"PATH": path}).quiet().out
