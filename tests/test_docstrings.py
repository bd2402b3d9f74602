"""Runs the examples in the docstrings of everything that is public."""

import doctest
import inspect
import os
import re
import sys
import tempfile

import numpy as np
import pytest

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import ROOT
from .launching import run

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fm, fleet)
    for name in module.__all__
    if name != "__version__"
}


def docstrings():
    """Give each docstring once, with the name of a public thing or method that has it, and that thing."""
    found = {}
    for name, public in PUBLIC.items():
        found.setdefault(public.__doc__, (name, public))
        kind = public if inspect.isclass(public) else type(public)
        for base in (each for each in kind.__mro__ if each.__module__.startswith("fleetmetrics")):
            for member in vars(base):
                if callable(own := getattr(base, member, None)) or isinstance(own, property):
                    found.setdefault(own.__doc__, (f"{name}.{member}", own))
    return {text: each for text, each in found.items() if text}


def run_examples():
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for text, (name, thing) in docstrings().items():
        with tempfile.TemporaryDirectory(dir=".") as folder:
            start = os.getcwd()
            os.chdir(folder)
            of_module = vars(inspect.getmodule(thing) or fm)
            names = {"fm": fm, "fleet": fleet, "np": np, **of_module, "__name__": "__main__"}
            runner.run(doctest.DocTestParser().get_doctest(text, names, name, None, None))
            os.chdir(start)
    print(f"{runner.failures} of {runner.tries} failed")


def test_every_example_gives_what_it_shows(tmp_path):
    """They run in a process of their own, since one may join the ranks or fill the global scope."""
    pytest.importorskip("matplotlib")
    code = f"import sys; sys.path.append({str(ROOT)!r}); from {__name__} import run_examples; run_examples()"
    out = run([sys.executable, "-c", code], tmp_path, {"MPLBACKEND": "agg"}).quiet().out
    written = sum(text.count(">>> ") for text in docstrings())
    assert out == f"0 of {written} failed\n"


def unexplained(function, text):
    """Give the arguments that the text has no entry for."""
    arguments = inspect.signature(function).parameters.keys() - {"self", "args", "kwargs"}
    return [each for each in arguments if not re.search(rf"^ +(\w+, )*\**{each}(, \w+)*:", text, re.M)]


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"fleetmetrics.fleet"}))
def test_help_names_each_argument_and_has_an_example(name):
    public = PUBLIC[name]
    texts = [(public.__init__ if inspect.isclass(public) else public, public.__doc__)]
    if public is fleet.util:
        texts = [(each, each.__doc__) for each in (public.all_reduce, public.all_gather, public.barrier)]
    elif inspect.isclass(public) and issubclass(public, (fm.Metric, fm.Counter)):
        texts.append((public.update, public.update.__doc__))
    for function, text in texts:
        assert not unexplained(function, text)
        assert ">>> " in text


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference*.md"))
    listed = set(re.findall(r"^\.\. auto\w+:: (?:fleetmetrics\.)?(\w+)$", pages, re.M))
    assert set(fm.__all__) - listed == {"__version__"}
