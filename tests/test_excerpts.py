import re

from .cases import ROOT
from .test_docs import blocks


def test_the_excerpts_of_the_examples_are_in_the_scripts_that_are_tested():
    def code(text):
        return " ".join(re.sub(r"#.*", "", text).split())

    scripts = [code(path.read_text()) for path in (ROOT / "scripts").glob("*.py")]
    excerpts = blocks(ROOT / "docs/frameworks.md", "py")
    assert excerpts
    for excerpt in excerpts:
        assert any(code(excerpt) in script for script in scripts), excerpt
