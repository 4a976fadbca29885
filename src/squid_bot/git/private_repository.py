"""The repository that git commands inside a worktree meet.

Each worktree has its own, which only borrows the clone's objects. So a stash, a branch or a setting that one agent
makes reaches neither another agent nor the fleet. A job may write all of it, so the fleet's own git takes its settings
from a folder beside it.
"""

import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from squid_bot.errors import SquidError
from squid_bot.files import read_if_there
from squid_bot.git.clone import Clone
from squid_bot.git.command import Git
from squid_bot.git.objects import GITLINK

OWNERS_CHECKOUT = "squid-bot.checkout"  # the setting by which a command in a worktree finds its fleet
_FLEET_BRANCHES = "refs/remotes/origin/squid/"


@dataclass(frozen=True)
class IndexEntry:
    mode: str
    blob: str
    sparse: bool = False  # left out of the folder on purpose

    @property
    def is_gitlink(self) -> bool:
        return self.mode == GITLINK


class PrivateRepository:
    def __init__(self, clone: Clone, path: Path, folder: Path) -> None:
        self._clone = clone
        self.path = path
        self._folder = folder
        self._settings = path.with_name("settings.git")

    @property
    def git(self) -> Git:
        """Raises if a job has made it lead somewhere else, as this runs with the owner's rights."""
        is_plain = all(not it.is_symlink() and (it.is_file() or it.is_dir()) for it in self.path.rglob("*"))
        borrows = is_plain and os.fsdecode(read_if_there(self.path / "objects/info/alternates")).strip()
        if not is_plain or borrows not in ("", str(self._clone.path / "objects")) or (self.path / "commondir").exists():
            raise SquidError(f"a job has tampered with the git folder of {self._folder}; drop its issue")
        if not self._settings.exists():
            self._make_settings()
        options = (f"--git-dir={self.path}", f"--work-tree={self._folder}")
        return Git(self._folder, options, env={"GIT_COMMON_DIR": str(self._settings)})

    @property
    def upload_pack(self) -> str:
        """The option for a fetch from it."""
        return f"--upload-pack=GIT_COMMON_DIR={shlex.quote(self.git.env['GIT_COMMON_DIR'])} git upload-pack"

    def _make_settings(self) -> None:
        draft = Path(tempfile.mkdtemp(dir=self.path.parent))
        (draft / "config").write_bytes(os.fsencode(self._config({})))
        for shared in ("objects", "refs", "shallow"):
            (draft / shared).symlink_to(self.path / shared)
        draft.rename(self._settings)

    def exists(self) -> bool:
        return (self.path / "index").exists()

    def create(self, head: str, index: Path, settings: Mapping[str, str]) -> None:
        """Written as files, since this is done for every run and every trial."""
        clone = self._clone
        shutil.copytree(clone.path / "info", self.path / "info", ignore=shutil.ignore_patterns("refs", ".*"))
        refs = clone.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes", "refs/tags").splitlines()
        files = {
            "HEAD": f"{head}\n",
            "logs/HEAD": f"{'0' * len(head)} {head} {clone.identity} {int(time.time())} +0000\n",
            "packed-refs": "".join(f"{ref}\n" for ref in refs if _FLEET_BRANCHES not in ref),
            "objects/info/alternates": str(clone.path / "objects"),
            "config": self._config(settings),
        }
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(os.fsencode(text))
        (self.path / "refs").mkdir()
        for borrowed in filter(Path.exists, (clone.path / "shallow", index)):
            shutil.copy2(borrowed, self.path)
        (self._folder / ".git").write_bytes(b"gitdir: " + bytes(self.path) + b"\n")

    def add_settings(self, settings: Mapping[str, str]) -> None:
        """Only before any job has had it."""
        with (self.path / "config").open("ab") as config:
            config.writelines(os.fsencode(_config_entry(name, value)) for name, value in settings.items())

    def _config(self, settings: Mapping[str, str]) -> str:
        # The sandbox hides a filter's keys, and `git status` must still work there.
        config = {name: "false" if name.endswith(".required") else value for name, value in settings.items()}
        config |= {"core.logAllRefUpdates": "true", "lfs.storage": str(self._clone.path / "lfs")}
        config |= {OWNERS_CHECKOUT: str(self._clone.conventions().root)}
        if (object_format := self._clone.remote.object_format) != "sha1":
            config |= {"core.repositoryFormatVersion": "1", "extensions.objectFormat": object_format}
        return "".join(_config_entry(name, value) for name, value in config.items())

    def has_history(self) -> bool:
        """Whether anyone has committed, stashed, branched or moved HEAD in it."""
        has_moved = read_if_there(self.path / "logs/HEAD").count(b"\n") != 1
        is_detached = not read_if_there(self.path / "HEAD").startswith(b"ref:")
        has_more = any(self.path.glob("refs/*")) or (self.path / "worktrees").exists()
        return self.exists() and (has_moved or has_more or not is_detached)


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
