"""Where one repository's state lives."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from squid_bot.config.source import home


@dataclass(frozen=True)
class StatePaths:
    root: Path

    @classmethod
    def for_repository(cls, name: str, identity: str) -> "StatePaths":
        """`name` is for people; `identity` tells two repositories of one name apart."""
        readable = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.") or "repository"
        digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]
        return cls(Path(home(), f"{readable}-{digest}"))

    @property
    def database(self) -> Path:
        return self.root / "state.db"

    @property
    def clone(self) -> Path:
        return self.root / "clone.git"

    @property
    def worktrees(self) -> Path:
        return self.root / "worktrees"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def checks(self) -> Path:
        return self.root / "checks"

    @property
    def handoffs(self) -> Path:
        return self.root / "handoffs"

    @property
    def lessons(self) -> Path:
        return self.root / "lessons-inbox.md"

    @property
    def bell(self) -> Path:
        return self.root / "bell"

    @property
    def stop_file(self) -> Path:
        return self.root / "stop"

    @property
    def crash_file(self) -> Path:
        return self.root / "last-crash.txt"

    def loop_lock(self, loop: str) -> Path:
        return self.root / f"{loop}.lock"
