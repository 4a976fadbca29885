"""What `setup` left in a worktree, which is nobody's edit.

A job runs this file by its path, apart from the project's own Python settings, so it needs only the standard library:

    baseline.py                prints the worktree's baseline
    baseline.py FILE COMMAND   becomes the command, unless nothing has been edited since that baseline
"""

import json
import os
import subprocess
import sys
from pathlib import Path, PurePath
from typing import NamedTuple

PROGRAM = (sys.executable, "-I", __file__)
_MARKERS = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG")  # of a folder that belongs to a tool


class Baseline(NamedTuple):
    made: list[str]  # files that git does not track or ignore, and tools' own folders
    changed: dict[str, str]  # tracked files, each with its fingerprint

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        try:
            return cls(*json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError):  # there was no `setup`, or it is still running
            return cls([], {})

    def still_as_changed(self, folder: Path) -> list[str]:
        return [path for path, known in self.changed.items() if _fingerprint(folder / path) == known]


def _survey() -> Baseline:
    made = _listed("--others", "--exclude-standard")
    marked = {str(PurePath(path).parent) for path in made if PurePath(path).name in _MARKERS} - {"."}
    return Baseline(
        sorted({_tools_folder(path, marked) or path for path in made}),
        {path: _fingerprint(Path(path)) for path in _listed("--modified")},
    )


def _tools_folder(path: str, marked: set[str]) -> str | None:
    """What is added to one of these later is no edit either. In any other folder that `setup` made, it is."""
    folders = reversed(PurePath(path).parents)
    return next((str(it) for it in folders if it.name == "node_modules" or str(it) in marked), None)


def _listed(*options: str) -> list[str]:
    names = os.fsdecode(subprocess.check_output(["git", "ls-files", "-z", *options])).split("\0")
    return [name.rstrip("/") for name in names if name]


def _fingerprint(path: Path) -> str:
    """Not of its content: an agent that writes the same again means it to be committed."""
    try:
        facts = path.lstat()
    except OSError:
        return "absent"
    return f"{facts.st_mode:o} {facts.st_size} {facts.st_mtime_ns}"


def _is_edited(baseline: Baseline) -> bool:
    began_with_an_edit = subprocess.run(["git", "diff", "--quiet", "--cached", "HEAD"]).returncode != 0
    return began_with_an_edit or _survey() != baseline


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(json.dumps(_survey()))
    elif _is_edited(Baseline.read(Path(sys.argv[1]))):
        os.execvp(sys.argv[2], sys.argv[2:])
