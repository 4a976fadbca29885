"""Fills a job's package caches from the owner's, which it can only read, so that little is downloaded twice.

It runs inside the sandbox, by its path, with only the standard library:  borrow.py (HOW OWNERS JOBS)...
"""

import os
import shutil
import sys
from contextlib import suppress

LARGEST_COPY = 16_000  # tools rewrite small files, such as indexes and locks. Large ones are archives, and are linked
_REWRITTEN = ("-metadata.bin", "-artifact.bin", "-artifacts.bin", "-url.bin", ".lock", ".xml")  # whatever their size
_NODE, _PYTHON = ("package.json",), ("pyproject.toml", "setup.py", "requirements*.txt")
# Each cache, with the files that show a project to need it.
FILE_BY_FILE = {
    ".npm/_cacache": _NODE,
    ".yarn/berry/cache": ("yarn.lock",),
    ".cache/pip": _PYTHON,
    ".cache/huggingface/hub": _PYTHON,
    ".cargo/registry/cache": ("Cargo.toml",),
    ".cargo/registry/index": ("Cargo.toml",),
    "go/pkg/mod/cache/download": ("go.mod",),
    ".m2/repository": ("pom.xml", "build.gradle*"),
    ".gradle/caches/modules-2": ("build.gradle*", "settings.gradle*"),
    ".nuget/packages": ("*.sln", "*.csproj"),
}
# Each entry of these is a whole program.
ENTRY_BY_ENTRY = {
    ".cache/ms-playwright": (*_NODE, *_PYTHON),
    ".cache/Cypress": _NODE,
    ".cache/puppeteer/chrome": _NODE,
}


def borrow(source: str, target: str, whole_entries: bool) -> None:
    if os.path.exists(os.path.join(source, "maven-metadata-local.xml")):
        return  # the owner's own build, which a job must be able to install afresh
    os.makedirs(target, exist_ok=True)
    for entry in os.scandir(target):
        if entry.is_symlink() and os.readlink(entry).startswith(source) and not os.path.exists(entry):
            with suppress(FileNotFoundError):
                os.unlink(entry)  # the owner has cleared it away
    for entry in os.scandir(source):
        with suppress(OSError):  # what is not borrowed is downloaded
            _borrow_entry(entry, os.path.join(target, entry.name), whole_entries)


def _borrow_entry(entry: "os.DirEntry[str]", place: str, whole_entries: bool) -> None:
    if entry.is_symlink():
        os.symlink(os.readlink(entry), place)
    elif whole_entries:
        if not entry.name.startswith((".", "__")):  # those are its bookkeeping
            os.symlink(entry.path, place)
    elif entry.is_dir():
        borrow(entry.path, place, False)
    elif not os.path.exists(place) or os.stat(place).st_mtime < entry.stat().st_mtime:
        draft = f"{place}.{os.urandom(4).hex()}"
        if entry.stat().st_size > LARGEST_COPY and not entry.name.endswith(_REWRITTEN):
            os.symlink(entry.path, draft)
        else:
            shutil.copy2(entry, draft)
        os.replace(draft, place)


if __name__ == "__main__":
    for how, source, target in zip(sys.argv[1::3], sys.argv[2::3], sys.argv[3::3], strict=True):
        with suppress(OSError):
            borrow(source, target, whole_entries=how == "entries")
