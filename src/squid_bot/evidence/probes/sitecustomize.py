"""Loaded at start-up by each Python that the test command runs. It joins pytest or unittest when either is imported.

This runs in the project's interpreter, which may be an old one, so it keeps to Python 3.7 and the standard library.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

HERE = os.path.dirname(os.path.abspath(__file__))


def load_the_probe() -> ModuleType:
    """By its path, as the runner may have changed sys.path by now."""
    if "squid_probe" not in sys.modules:
        spec = spec_from_file_location("squid_probe", os.path.join(HERE, "squid_probe.py"))
        assert spec
        assert spec.loader
        sys.modules["squid_probe"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["squid_probe"])
    return sys.modules["squid_probe"]


class RunnerFinder:
    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in ("_pytest.config", "unittest.runner") else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_join(module: ModuleType) -> None:
                execute(module)
                load_the_probe().join(module)

            spec.loader.exec_module = execute_and_join  # type: ignore[method-assign]
        return spec


def run_the_next_sitecustomize() -> None:
    places = [os.path.abspath(entry) for entry in sys.path]
    spec = PathFinder.find_spec("sitecustomize", places[places.index(HERE) + 1 :]) if HERE in places else None
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if "SQUID_PROBE_REPORTS" in os.environ and "SQUID_PROBE_TAKEN" not in os.environ:
    sys.meta_path.insert(0, RunnerFinder())  # type: ignore[arg-type]
run_the_next_sitecustomize()
