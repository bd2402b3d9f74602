"""Opens what earlier releases stored. Only this finder is imported with the package."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_FOLDERS = ("fleetmetrics._engine", "fleetmetrics._inputs", "fleetmetrics._metrics", "fleetmetrics._state")


class GoneModules:
    """Serves the private modules that old pickles name. It is asked only for those that have no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith(_FOLDERS) and import_module(".pickles", __name__).is_named(name):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        import_module(".pickles", __name__).fill(module)


def install() -> None:
    # Not last: the finder of an editable install would lend these modules from another checkout.
    place = sys.meta_path.index(PathFinder) + 1 if PathFinder in sys.meta_path else len(sys.meta_path)
    sys.meta_path.insert(place, GoneModules())
