"""The repository that git commands inside a worktree meet.

Each worktree has its own, which only borrows the clone's objects. So a stash, a branch or a setting that one agent
makes reaches neither another agent nor the fleet.
"""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from squid_bot.git.clone import Clone
from squid_bot.git.command import Git

_FLEET_BRANCHES = "refs/remotes/origin/squid/"


@dataclass(frozen=True)
class IndexEntry:
    mode: str
    blob: str
    sparse: bool = False  # left out of the folder on purpose

    @property
    def is_gitlink(self) -> bool:
        return self.mode == "160000"


class PrivateRepository:
    def __init__(self, clone: Clone, path: Path, folder: Path) -> None:
        self._clone = clone
        self.path = path
        self.git = Git(folder, (f"--git-dir={path}", f"--work-tree={folder}"))

    def exists(self) -> bool:
        return (self.path / "index").exists()

    def create(self, head: str, index: Path, settings: Mapping[str, str]) -> None:
        clone = self._clone
        clone_format = f"--object-format={clone.remote.object_format}"
        self.git("init", "--quiet", "--template=", clone_format)
        (self.path / "objects/info/alternates").write_bytes(bytes(clone.path / "objects"))
        shutil.copytree(clone.path / "info", self.path / "info", ignore=shutil.ignore_patterns("refs", ".*"))
        shutil.copy2(index, self.path)
        if (clone.path / "shallow").exists():
            shutil.copy(clone.path / "shallow", self.path)
        self._configure(settings)
        refs = clone.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes", "refs/tags").splitlines()
        shown = "".join(f"{ref}\n" for ref in refs if _FLEET_BRANCHES not in ref)
        (self.path / "packed-refs").write_bytes(os.fsencode(shown))
        self.git("update-ref", "--no-deref", "HEAD", head)
        (self.git.cwd / ".git").write_bytes(b"gitdir: " + bytes(self.path) + b"\n")

    def _configure(self, settings: Mapping[str, str]) -> None:
        # The sandbox hides a filter's keys, and `git status` must still work there.
        lenient = {name: "false" if name.endswith(".required") else value for name, value in settings.items()}
        own = {"core.logAllRefUpdates": "true", "lfs.storage": str(self._clone.path / "lfs")}
        with (self.path / "config").open("a", encoding="utf-8", errors="surrogateescape") as config:
            config.writelines(_config_entry(name, value) for name, value in {**lenient, **own}.items())


def index_entries(git: Git, env: Mapping[str, str] | None = None) -> dict[str, IndexEntry]:
    entries = {}
    for line in filter(None, git("ls-files", "-t", "--stage", "-z", env=env).split("\0")):
        fields, path = line.split("\t", 1)
        tag, mode, blob, _stage = fields.split()
        entries[path] = IndexEntry(mode, blob, sparse=tag == "S")
    return entries


def _config_entry(name: str, value: str) -> str:
    section, _, rest = name.partition(".")
    subsection, _, key = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{heading}]\n\t{key} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
