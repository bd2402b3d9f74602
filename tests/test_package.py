"""What is public, and what importing costs a job."""

import ast
import graphlib
import sys
from collections import defaultdict

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import ROOT
from .launching import run

# Lowest first. A module imports only from its own entry and from those before it.
LAYERS = """_base _kernels _legacy _inputs _storage _figures
    _launch _transport _reduce _statfile _runs _core _metrics _jobs _explain fleet __init__
    _readers _report _service lightning transformers _cli __main__"""
TRAINERS = ("lightning", "transformers")


def test_only_the_contract_is_public():
    for module in (fm, fleet):
        public = {name for name in vars(module) if not name.startswith("_")} - {"annotations", *TRAINERS}
        assert public == set(module.__all__) - {"__version__"}
    assert {path.stem for path in (ROOT / "fleetmetrics").glob("[!_]*.py")} == {"fleet", *TRAINERS}


def test_imports_run_one_way():
    package = ROOT / "fleetmetrics"
    for path in package.rglob("*.py"):
        parts = path.relative_to(package).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in (
                    [node.module.split(".")[0]] if node.module else [each.name for each in node.names]
                ):
                    name = "__init__" if name in fm.__all__ and name != "fleet" else name
                    assert LAYERS.split().index(name) <= LAYERS.split().index(parts[0]), (
                        f"{path} imports {name}"
                    )


def modules():
    """Give each module's name, as a tuple, with its syntax tree."""
    paths = sorted((ROOT / "fleetmetrics").rglob("*.py"))
    return {path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text()) for path in paths}


def imported_by(name, tree, known):
    """The modules that one imports, even late or only for their types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            source = (*(name[: -node.level] if node.level else ()), *(node.module or "").split("."))
            source = tuple(filter(None, source))
            for alias in node.names:
                choices = [
                    (*source, alias.name),
                    (*source, alias.name, "__init__"),
                    source,
                    (*source, "__init__"),
                ]
                yield from [each for each in choices if each in known and each != name][:1]


def test_no_import_circle_even_within_a_folder():
    trees = modules()
    imports = {name: set(imported_by(name, tree, trees)) for name, tree in trees.items()}
    assert ("fleetmetrics", "fleet") in imports["fleetmetrics", "__init__"]
    graphlib.TopologicalSorter(imports).prepare()


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for name, tree in modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(".".join(name[1:]))
    assert {name: found for name, found in homes.items() if len(found) > 1} == {}


def test_local_work_imports_no_mpi_and_no_framework_even_under_a_launcher(tmp_path):
    code = """
import sys, fleetmetrics as fm
from fleetmetrics import fleet
metric = fm.CTR()
metric.update([0.5], [1])
str(metric)
fleet.dump(metric, "stats")
assert (fleet.worker_index(), fleet.worker_num(), fleet.is_first_worker()) == (2, 4, False)
assert fm.aggregate("stats", allow_partial=True)["missing_ranks"] == 3
print(sorted({"mpi4py", "torch", "paddle", "jax", "pandas", "pyarrow", "matplotlib"} & set(sys.modules)))
"""
    assert (
        run([sys.executable, "-c", code], tmp_path, {"PMI_RANK": "2", "PMI_SIZE": "4"}).quiet().out == "[]\n"
    )
