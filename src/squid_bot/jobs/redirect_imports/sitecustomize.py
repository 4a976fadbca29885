"""Loaded at start-up by every Python in a job, to turn imports from the owner's working copy to the job's checkout.

An install points at the working copy, or is a copy of it, so tests would pass or fail on code that is not under test.
This runs in the project's interpreter, which may be older than ours, so it keeps to Python 3.7.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

OWNER_ROOTS = os.environ.get("SQUID_BOT_OWNER_ROOT", "").splitlines()  # a copy of a job's checkout has two
CHECKOUT = os.environ.get("SQUID_BOT_CHECKOUT", "")
HERE = os.path.dirname(os.path.abspath(__file__))
PROBES = os.path.join(HERE, "..", "..", "evidence", "probes")


def is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(os.path.realpath(folder) + os.sep)


def redirected(path: str) -> str:
    """The same place in the checkout. An environment kept inside the working copy stays where it is."""
    real = os.path.realpath(path)
    installed = "site-packages" in real.split(os.sep) or is_under(real, os.path.join(sys.base_prefix, "lib"))
    root = next((root for root in OWNER_ROOTS if is_under(real, root)), None)
    if root is None or installed or is_under(real, CHECKOUT) or is_under(real, HERE) or is_under(real, PROBES):
        return path
    return os.path.normpath(os.path.join(CHECKOUT, os.path.relpath(real, os.path.realpath(root))))


class RedirectingFinder:
    """Comes before the import hooks that some editable installs use in place of a path entry."""

    def __init__(self) -> None:
        self.hooks = [hook for hook in sys.meta_path if not hook.__module__.startswith("_frozen_importlib")]

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        for hook in self.hooks:
            spec = hook.find_spec(name, path, target) if "editable" in hook.__module__.lower() else None
            place = spec and (spec.submodule_search_locations or [spec.origin or ""])[0]
            if place and redirected(place) != place:
                return found_in(os.path.dirname(redirected(place)), name)
        return None


class CopiedPackageFinder:
    """For what a plain `pip install .` copied from the working copy."""

    def __init__(self) -> None:
        self.folders: dict[str, str] = {}  # in the checkout, by the name of the package or module that each holds
        for entry in sys.path:
            if entry.endswith(("site-packages", "dist-packages")) and os.path.isdir(entry):
                for name in os.listdir(entry):
                    source = name.endswith(".dist-info") and copied_from(os.path.join(entry, name))
                    if source:
                        self.folders.update(sources_of(os.path.join(entry, name), source))

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        return found_in(self.folders[name], name) if name in self.folders else None


def copied_from(dist_info: str) -> str | None:
    """The folder in the working copy that this was installed from, if it was."""
    record = os.path.join(dist_info, "direct_url.json")
    if not os.path.isfile(record):
        return None
    import json
    from urllib.parse import unquote

    with open(record, encoding="utf-8") as file:
        origin = json.load(file)
    source: str = unquote(origin["url"][len("file://") :])
    is_copy = "dir_info" in origin and not origin["dir_info"].get("editable")
    return source if is_copy and redirected(source) != source and os.path.isdir(redirected(source)) else None


def sources_of(dist_info: str, source: str) -> dict[str, str]:
    with open(os.path.join(dist_info, "RECORD"), encoding="utf-8") as record:
        files = {line.split(",")[0] for line in record if ".py," in line}
    # The sandbox closes the working copy, so the checkout has to show where each module comes from.
    roots = [os.path.join(redirected(source), name) for name in ("src", "", *sorted(os.listdir(redirected(source))))]
    folders = {}
    for file in files:
        module = os.path.dirname(file) if file.endswith("/__init__.py") else file[: -len(".py")]
        if f"{os.path.dirname(module)}/__init__.py" not in files:  # its package leads to the others
            root = next((root for root in roots if os.path.isfile(os.path.join(root, file))), None)
            if root or not module.startswith(("..", "_")):  # lost, unless it is a script or a build's own making
                folders[module.replace("/", ".")] = os.path.dirname(os.path.join(root or roots[1], module))
    return folders


def found_in(folder: str, name: str) -> ModuleSpec:
    """Or an error, lest the working copy stand in for what the checkout has lost."""
    spec = PathFinder.find_spec(name, [folder])
    if spec is None:
        raise ModuleNotFoundError(f"No module named {name!r} in {CHECKOUT}", name=name)
    return spec


def run_the_shadowed_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != HERE])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if OWNER_ROOTS and CHECKOUT:
    sys.path[:] = [redirected(entry) if os.path.isabs(entry) else entry for entry in sys.path]
    sys.meta_path[:0] = [RedirectingFinder(), CopiedPackageFinder()]  # type: ignore[list-item]
run_the_shadowed_sitecustomize()
