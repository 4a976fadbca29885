"""A small project and one edit to it, written out as a real repository."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from tests.support.tools import TOOLS


@dataclass(frozen=True)
class Project:
    command: str  # runs its tests
    files: dict[str, str]


@dataclass(frozen=True)
class Example:
    """Each entry of `edit` is a file's new text, None to delete it, or a list of (old, new) replacements in it.

    A replacement whose old text is empty adds to the end of the file. Whole texts and additions are dedented.
    """

    name: str
    project: Project
    kind: str
    issue: str
    edit: dict

    def build(self, folder):
        """The project on main, and the edit as one commit on the branch that is checked out."""
        folder.mkdir(parents=True)
        git(folder, "init", "--quiet", "--initial-branch=main")
        commit(
            folder, {".gitignore": "node_modules\n__pycache__\n.pytest_cache\ntarget\n", **self.project.files}, "Start"
        )
        if "package.json" in self.project.files:
            (folder / "node_modules").symlink_to(TOOLS / "javascript/node_modules")
        git(folder, "checkout", "--quiet", "-b", "edit")
        commit(folder, self.edit, "The edit")
        return folder


def git(folder, *arguments):
    identity = ("-c", "user.name=Author", "-c", "user.email=author@example.com", "-c", "commit.gpgSign=false")
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(folder, files, message):
    for name, change in files.items():
        write(Path(folder, name), change)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", message)


def write(path, change):
    if change is None:
        path.unlink()
    elif isinstance(change, str):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(change).lstrip("\n"))
    else:
        for old, new in change:
            text = path.read_text()
            assert old in text, f"{path.name} has no {old!r}"
            path.write_text(text.replace(old, new) if old else text + dedent(new))
