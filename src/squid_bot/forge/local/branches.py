"""The local forge's git side: the owner's repository holds the branches, and the fleet's clone does the work."""

from collections.abc import Mapping
from functools import lru_cache

from squid_bot.errors import Refused, UsageError
from squid_bot.forge.protocol import Stale
from squid_bot.git.checkout import Checkout
from squid_bot.git.clone import Clone
from squid_bot.git.command import GitError
from squid_bot.text import listing

MOST_REMEMBERED = 1024


class Branches:
    def __init__(self, checkout: Checkout, clone: Clone, base: str) -> None:
        self.checkout = checkout
        self.clone = clone
        self.base = base
        # Commits never change, so what follows from them is worked out once.
        self.history = lru_cache(maxsize=4)(clone.history)
        self._changed_paths = lru_cache(maxsize=256)(clone.changed_paths)
        self._brought: set[str] = set()

    def tips(self) -> dict[str, str]:
        """Each branch's tip. The base's commits are in the clone afterwards."""
        tips = self.checkout.branches()
        if self.base not in tips:
            raise UsageError(f"{self.checkout.root} has no branch {self.base!r}; correct [repository] base")
        self.bring({self.base: tips[self.base]})
        return tips

    def bring(self, heads: Mapping[str, str]) -> None:
        """Makes sure that the clone has each branch's commit."""
        unsure = {commit: branch for branch, commit in heads.items() if commit not in self._brought}
        for commit in self.clone.lacking(list(unsure)) if unsure else ():
            self.clone.fetch_ref(commit, f"refs/remotes/origin/{unsure[commit]}")
        if len(self._brought) > MOST_REMEMBERED:
            self._brought.clear()
        self._brought.update(unsure)

    def uncommitted(self) -> list[str]:
        """The owner's unsaved work where the base is checked out."""
        folder = self.checkout.folder_on(self.base)
        return self.checkout.uncommitted(folder) if folder else []

    def obstacle(self, base_tip: str, tree: str, uncommitted: list[str]) -> str | None:
        """Why the base cannot be moved to this tree now."""
        changed = self._changed_paths(base_tip, tree) if uncommitted else []
        touched = [path for path in changed if any(self._collides(path, theirs) for theirs in uncommitted)]
        return (
            f"merging would touch your uncommitted work in {listing(touched)}; commit or stash it" if touched else None
        )

    def _collides(self, path: str, uncommitted: str) -> bool:
        if uncommitted.endswith("/") and path.startswith(uncommitted):  # in an untracked folder
            return ((self.checkout.folder_on(self.base) or self.checkout.root) / path).exists()
        return path == uncommitted

    def advance_base(self, base_tip: str, commit: str) -> None:
        if reason := self.obstacle(base_tip, commit, self.uncommitted()):
            raise Refused(reason)
        self._require_base_at(base_tip)
        try:
            self.clone.keep("refs/squid/merging", commit)
            self.checkout.fast_forward(self.base, commit, self.clone.path)
        except GitError as error:
            self._require_base_at(base_tip)
            raise Refused(f"cannot fast-forward {self.base} in {self.checkout.root}: {error}") from None

    def _require_base_at(self, tip: str) -> None:
        if self.checkout.branches().get(self.base) != tip:
            raise Stale(f"{self.base} moved")
