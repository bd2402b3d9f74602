"""Sphinx's settings, for `make docs`. The site and its search work from a folder, with no server or network."""

import inspect
import re
from typing import Any

from sphinx.application import Sphinx
from sphinx.util.inspect import signature, stringify_signature

import fleetmetrics as fm

project = "fleetmetrics"
release = fm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"fleetmetrics {release}"
html_show_copyright = False

myst_heading_anchors = 3
smartquotes_action = "D"  # Dashes only: quotes in docstrings are Python's.

default_role = "literal"
add_module_names = False
autodoc_mock_imports = ["accelerate", "lightning", "torch"]
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": "object"}
napoleon_custom_sections = [("Figures", "params_style")]


def keep_formulas(
    app: Sphinx, what: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    """Docstrings are written for `help()`, where | and * are mathematics and not markup."""
    is_example = False
    for index, line in enumerate(lines):
        is_example = bool(line.strip()) and (is_example or line.lstrip().startswith(">>>"))
        if not is_example:
            lines[index] = re.sub(r"(`[^`]*`)|([|*])", lambda found: found[1] or "\\" + found[2], line)


def is_hidden(app: Sphinx, what: str, name: str, member: Any, is_skipped: bool, options: object) -> bool:
    """Show what all metrics share only once, and nothing of columns and fields but their constructors."""
    shown = app.env.temp_data.get("autodoc:class", "")
    if is_skipped or what == "module" or shown == "Metric":
        return is_skipped
    if shown == "RowMetric":
        return hasattr(fm.Metric, name)
    if not inspect.getdoc(member) or not getattr(member, "__module__", "").startswith("fleetmetrics"):
        return True
    kind = getattr(fm, shown, object)
    if issubclass(kind, (fm.Metric, fm.Background)):
        return name != "update" and hasattr(fm.RowMetric, name)
    return kind not in (fm.Scope, fm.Counter, object) or member is getattr(fm.Metric, name, None)


def constructor(app: Sphinx, what: str, name: str, thing: Any, *_: object) -> tuple[str, None] | None:
    """Sphinx would show the arguments of `Metric.__new__`, which takes any."""
    if what != "class" or thing.__init__ is object.__init__:
        return None
    return stringify_signature(signature(thing.__init__, bound_method=True), False, False), None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", constructor)
    app.connect("autodoc-skip-member", is_hidden)
    app.connect("autodoc-process-docstring", keep_formulas, priority=400)  # Before napoleon adds markup.
