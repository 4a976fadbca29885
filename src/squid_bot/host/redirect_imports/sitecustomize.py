"""Loaded at start-up by every Python in a job, to turn imports from the owner's working copy to the job's checkout.

An install points at the working copy, or is a copy of it, so tests would pass or fail on code that is not under test.
This runs in the project's interpreter, which may be older than ours, so it keeps to Python 3.7.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

OWNER_ROOT = os.environ.get("SQUID_BOT_OWNER_ROOT", "")
CHECKOUT = os.environ.get("SQUID_BOT_CHECKOUT", "")
HERE = os.path.dirname(os.path.abspath(__file__))


def is_under(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(os.path.realpath(folder) + os.sep)


def redirected(path: str) -> str:
    """The same place in the checkout. An environment kept inside the working copy stays where it is."""
    real = os.path.realpath(path)
    installed = "site-packages" in real.split(os.sep) or is_under(real, os.path.join(sys.base_prefix, "lib"))
    if not is_under(real, OWNER_ROOT) or installed or is_under(real, CHECKOUT) or is_under(real, HERE):
        return path
    return os.path.normpath(os.path.join(CHECKOUT, os.path.relpath(real, os.path.realpath(OWNER_ROOT))))


class RedirectingFinder:
    """Comes before the import hooks that some editable installs use in place of a path entry."""

    def __init__(self) -> None:
        self.hooks = [hook for hook in sys.meta_path if not hook.__module__.startswith("_frozen_importlib")]

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        for hook in self.hooks:
            spec = hook.find_spec(name, path, target) if "editable" in hook.__module__.lower() else None
            place = spec and (spec.submodule_search_locations or [spec.origin or ""])[0]
            if place and redirected(place) != place:
                found = PathFinder.find_spec(name, [os.path.dirname(redirected(place))])
                if found is None:
                    raise ModuleNotFoundError(f"No module named {name!r} in {CHECKOUT}", name=name)
                return found
        return None


def installed_from(site_packages: str) -> list[str]:
    """The checkout's source folders for the packages here that a plain `pip install .` copied from the working copy."""
    folders = []
    for name in os.listdir(site_packages):
        record = os.path.join(site_packages, name, "direct_url.json")
        if name.endswith(".dist-info") and os.path.isfile(record):
            import json
            from urllib.parse import unquote

            with open(record, encoding="utf-8") as file:
                origin = json.load(file)
            source = unquote(origin["url"][len("file://") :])
            if "dir_info" in origin and not origin["dir_info"].get("editable") and redirected(source) != source:
                sources = os.path.join(redirected(source), "src")
                folders.append(sources if os.path.isdir(sources) else redirected(source))
    return folders


def in_place_of(entry: str) -> list[str]:
    if entry.endswith(("site-packages", "dist-packages")) and os.path.isdir(entry):
        return [*installed_from(entry), entry]
    return [redirected(entry) if os.path.isabs(entry) else entry]


def run_the_shadowed_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if os.path.abspath(entry) != HERE])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if OWNER_ROOT and CHECKOUT:
    sys.path[:] = [folder for entry in sys.path for folder in in_place_of(entry)]
    sys.meta_path.insert(0, RedirectingFinder())  # type: ignore[arg-type]
run_the_shadowed_sitecustomize()
