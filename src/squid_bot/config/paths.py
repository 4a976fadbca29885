"""Where one repository's state lives."""

import hashlib
import os
import re
from pathlib import Path

from squid_bot.config.source import home


class StatePaths:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "state.db"
        self.clone = root / "clone.git"
        self.worktrees = root / "worktrees"
        self.homes = root / "homes"  # of confined jobs, each named as its worktree is
        self.caches = root / "caches"
        self.spares = root / "warm" / "checkouts"
        self.products = root / "warm" / "products"  # of `setup`
        self.warm_scratch = root / "warm" / "scratch"  # what is on its way into or out of those
        self.runs = root / "runs"
        self.checks = root / "checks"
        self.trials = root / "trials"
        self.handoffs = root / "handoffs"
        self.lessons = root / "lessons-inbox.md"
        self.bell = root / "bell"
        self.stop_file = root / "stop"
        self.crash_file = root / "last-crash.txt"

    @classmethod
    def for_repository(cls, name: str, identity: str) -> "StatePaths":
        """`name` is for people; `identity` tells two repositories of one name apart."""
        readable = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.") or "repository"
        digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]
        return cls(Path(home(), f"{readable}-{digest}"))

    def loop_lock(self, loop: str) -> Path:
        return self.root / f"{loop}.lock"
