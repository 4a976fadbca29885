"""How a branch fits onto main as main is today, which may have lost commits since the branch began."""

from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache

from squid_bot.git.clone import Clone, Merged

MOST_REMEMBERED = 256


@dataclass(frozen=True)
class Fit:
    merged: Merged  # the branch's own changes, applied to main
    dropped: str | None = None  # the newest commit that main has lost and the branch still holds
    behind: bool = False  # main has commits that the branch lacks


class Fits:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._apart = lru_cache(maxsize=MOST_REMEMBERED)(self._commits_apart)
        self._transplant = lru_cache(maxsize=MOST_REMEMBERED)(clone.transplant)

    def of(self, head: str, main: str, once_on_main: Container[str]) -> Fit:
        """A plain merge would bring a dropped commit back, so then only what came after it is applied."""
        ahead, behind = self._apart(head, main)
        dropped = next((commit for commit in ahead if commit in once_on_main), None)
        merged = self._transplant(head, dropped, main) if dropped else self._clone.merge(main, head)
        return Fit(merged, dropped, behind)

    def _commits_apart(self, head: str, main: str) -> tuple[list[str], bool]:
        """The commits that only the branch has, newest first, and whether main has any of its own."""
        self._clone.bring(main)
        self._clone.bring(head)
        if self._clone.commit_at(head).parents == (main,):
            return [head], False
        lines = self._clone.git("rev-list", "--topo-order", "--left-right", f"{main}...{head}").split()
        return [line[1:] for line in lines if line[0] == ">"], any(line[0] == "<" for line in lines)
