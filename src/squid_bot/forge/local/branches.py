"""The local forge's git side: the owner's repository holds the branches, and the fleet's clone does the work."""

from squid_bot.errors import SquidError, UsageError
from squid_bot.forge.protocol import Stale
from squid_bot.git.checkout import Checkout
from squid_bot.git.clone import Clone, lock_of
from squid_bot.git.command import GitError
from squid_bot.text import listing


class Branches:
    def __init__(self, checkout: Checkout, clone: Clone, base: str) -> None:
        self.checkout = checkout
        self.clone = clone
        self.base = base

    def tips(self) -> dict[str, str]:
        """Each branch's tip. The base's commits are in the clone afterwards."""
        tips = self.checkout.branches()
        if self.base not in tips:
            raise UsageError(f"{self.checkout.root} has no branch {self.base!r}; correct [repository] base")
        self.clone.bring(tips[self.base])
        return tips

    def why_busy(self) -> str | None:
        return self.checkout.why_busy(self.base)

    def uncommitted(self) -> list[str]:
        """The owner's unsaved work where the base is checked out."""
        folder = self.checkout.folder_on(self.base)
        return self.checkout.uncommitted(folder) if folder else []

    def obstacle(self, base_tip: str, tree: str, uncommitted: list[str]) -> str | None:
        """Why the base cannot be moved to this tree now."""
        changed = self.clone.changed_paths(base_tip, tree) if uncommitted else []
        touched = [path for path in changed if any(self._collides(path, theirs) for theirs in uncommitted)]
        return (
            f"merging would touch your uncommitted work in {listing(touched)}; commit or stash it"
            if touched
            else self.why_busy()
        )

    def _collides(self, path: str, uncommitted: str) -> bool:
        if uncommitted.endswith("/") and path.startswith(uncommitted):  # in an untracked folder
            return ((self.checkout.folder_on(self.base) or self.checkout.root) / path).exists()
        return path == uncommitted

    def advance_base(self, base_tip: str, commit: str) -> None:
        """What the owner is doing in the checkout passes, so it is a fault to try again after, and no verdict."""
        if reason := self.obstacle(base_tip, commit, self.uncommitted()):
            raise SquidError(reason)
        self._require_base_at(base_tip)
        try:
            self.checkout.fast_forward(self.base, commit, self.clone.path, lock_of(self.clone.path))
        except GitError as error:
            self._require_base_at(base_tip)
            raise SquidError(f"cannot fast-forward {self.base} in {self.checkout.root}: {error}") from None

    def _require_base_at(self, tip: str) -> None:
        if self.checkout.branches().get(self.base) != tip:
            raise Stale(f"{self.base} moved")
