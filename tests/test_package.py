"""What is public, and what importing costs a job."""

import ast
import sys

import fleetmetrics as fm
from fleetmetrics import fleet

from .cases import ROOT
from .launching import run

# Lowest first. A module imports only from its own entry and from those before it.
LAYERS = """_version _types _errors _signals _marks _specs _grids _kernels _sorting _formulas _inputs _state _figures
    _launch _transport _reduce _statfile _runs _engine _metrics _jobs fleet _readers _report _service
    _cli __init__ __main__"""


def test_only_the_contract_is_public():
    for module in (fm, fleet):
        public = {name for name in vars(module) if not name.startswith("_")} - {"annotations"}
        assert public == set(module.__all__) - {"__version__"}
    assert [path.name for path in (ROOT / "fleetmetrics").glob("[!_]*.py")] == ["fleet.py"]


def test_imports_run_one_way():
    package = ROOT / "fleetmetrics"
    for path in package.rglob("*.py"):
        parts = path.relative_to(package).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in (
                    [node.module.split(".")[0]] if node.module else [each.name for each in node.names]
                ):
                    assert LAYERS.split().index(name) <= LAYERS.split().index(parts[0]), (
                        f"{path} imports {name}"
                    )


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
