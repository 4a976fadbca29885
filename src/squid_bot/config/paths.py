"""Where state lives: each repository's, and what they share."""

import hashlib
import os
import re
from pathlib import Path

from squid_bot.config.source import home
from squid_bot.files import read_if_there

ANY_BELL = "any-bell"  # beside the state folders. It rings with each of their bells


class StatePaths:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "state.db"
        self.clone = root / "clone.git"
        self.worktrees = root / "worktrees"
        self.homes = root / "homes"  # of confined jobs, each named as its worktree is
        self.caches = root / "caches"  # of packages, in a folder for each kind of job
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
        self.complaint = root / "complaint.txt"  # what a daemon has against it, or against its new config
        self.moved_to = root / "moved-to"  # whose it is, if the repository has been moved
        self.crash_file = root / "last-crash.txt"

    @classmethod
    def for_repository(cls, name: str, identity: str) -> "StatePaths":
        """`name` is for people; `identity` tells two repositories of one name apart."""
        readable = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.") or "repository"
        key = os.fsencode(identity)
        while True:
            root = Path(home(), f"{readable}-{hashlib.sha256(key).hexdigest()[:8]}")
            paths = cls(root.parent / root.readlink() if root.is_symlink() and _is_ours(root) else root)
            if read_if_there(paths.moved_to) in (b"", os.fsencode(identity)):
                return paths
            key += b"+"  # another repository has taken the place of one that moved

    def loop_lock(self, loop: str) -> Path:
        return self.root / f"{loop}.lock"


def _is_ours(link: Path) -> bool:
    """To the state of a repository that was moved. The owner may have linked a folder to another disk, too."""
    return len(link.readlink().parts) == 1


class FleetPaths:
    def __init__(self) -> None:
        self.root = root = Path(home(), "fleet")
        self.registry = root / "repositories.json"
        self.shares = root / "shares"
        self.phones = root / "phones"
        self.launch_lock = root / "launch.lock"
        self.web_token = root / "web.token"
        self.token_hosts = root / "token-hosts"  # named by a token's hash, each holds the host that it belongs to
        self.all_lock = root / "up.lock"
        self.launch_bell = root / "bell"  # a share, or the list of repositories, has changed
        self.any_bell = root.parent / ANY_BELL
