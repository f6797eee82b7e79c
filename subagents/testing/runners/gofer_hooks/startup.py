"""Read at the start of every Python. It hooks into unittest's runner if that is ever imported."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


class _UnittestWatcher:
    """An import hook. Importing unittest here would slow down every Python that a test starts."""

    def find_spec(
        self, name: str, path: list[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec is None or spec.loader is None:
            return None
        load = spec.loader.exec_module

        def load_and_hook(module: ModuleType) -> None:
            load(module)
            from .unittest_hook import hook_into

            hook_into(module.TextTestRunner)

        spec.loader.exec_module = load_and_hook  # type: ignore[method-assign]
        return spec


sys.meta_path.insert(0, _UnittestWatcher())  # type: ignore[arg-type]

_FOLDER = os.environ.get("GOFER_HARNESS", "")
if _FOLDER and os.path.exists(f"{_FOLDER}/measured.json"):
    from .lines import measure_lines

    measure_lines(_FOLDER)
