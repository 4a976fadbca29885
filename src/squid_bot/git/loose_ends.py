"""Finds out whether an agent's own use of git left its files as something other than its whole edit."""

from dataclasses import dataclass
from itertools import pairwise

from squid_bot.git.clone import Clone, Merged
from squid_bot.git.command import Git
from squid_bot.git.worktree import Worktree

# By the file that git keeps while each is under way.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
}


@dataclass(frozen=True)
class _Move:
    """One line of HEAD's reflog."""

    to: str
    how: str


class AgentHistory:
    """What an agent has done with git since its worktree was made at the commit `start`, built on main's `base`."""

    def __init__(self, worktree: Worktree, start: str, base: str) -> None:
        self._private = worktree.private
        self._clone = worktree.clone
        self._start = start
        self._base = base
        self._git = git = worktree.private.git
        used = worktree.private.has_history()
        self._head = git.maybe("rev-parse", "--verify", "--quiet", "HEAD") if used else start
        self._moves = _reflog(git, "HEAD") if used else []
        self._stashes = [move.to for move in _reflog(git, "refs/stash")] if used else []
        self._branches = git("for-each-ref", "--format=%(objectname)", "refs/heads").split() if used else []
        heads = (head.read_text(encoding="utf-8").strip() for head in worktree.private.path.glob("worktrees/*/HEAD"))
        self._branches += [head for head in heads if not head.startswith("ref:")]  # of worktrees that it added

    def save(self, prefix: str) -> None:
        """Keeps every commit that it made, and every stash, under refs in the clone."""
        visited = {self._head or self._start, *(move.to for move in self._moves), *self._stashes, *self._branches}
        if made := self._own(visited):
            tips = self._git("merge-base", "--independent", *made).split()
            refspecs = [f"+{tip}:{prefix}/{tip[:12]}" for tip in tips]
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            self._clone.git("fetch", *options, self._private.upload_pack, "--", str(self._private.path), *refspecs)

    def loose_end(self, tree: str) -> str | None:
        """Why `tree`, the files as they stand, cannot be taken for its edit. It needs the commits to be saved."""
        for marker, operation in _OPERATIONS.items():
            if (self._private.path / marker).exists():
                return f"it stopped in the middle of `git {operation}`"
        if self._head is None:
            return "it ended on a branch that has no commit"
        files = _Files(self._clone, tree, self._head)
        if not self._holds_its_start(files):
            return "it ended on an older commit than it began on, so its files lack part of what it was given"
        if not all(map(files.supersede, [*self._stashes, *self._stashed_new_files()])):
            return "it left part of its work in `git stash`"
        if not all(map(files.supersede, self._own(self._left_behind()))):
            return "it left part of its work in commits that it did not end on"
        return None

    def _holds_its_start(self, files: "_Files") -> bool:
        if any(map(files.descend_from, self._start_and_its_amendments())) or files.hold(self._start):
            return True
        # It may have squashed or rebased the pull request's own commits, and then changed them further.
        changed = self._clone.changed_paths
        keeps_the_edit = set(changed(self._base, self._start)) <= set(changed(self._base, files.tree))
        return files.descend_from(self._base) and keeps_the_edit and self._start not in self._left_behind()

    def _own(self, commits: set[str]) -> list[str]:
        """Those that it made itself."""
        if commits <= {self._start}:
            return []
        made = self._git("rev-list", *commits, "--not", self._start, "--remotes").split()
        return [commit for commit in made if commit in commits]

    def _start_and_its_amendments(self) -> set[str]:
        commits = {self._start}
        for before, move in pairwise(self._moves):
            if before.to in commits and move.how.startswith("commit (amend)"):
                commits.add(move.to)
        return commits

    def _left_behind(self) -> set[str]:
        """Commits that it walked away from. Those that it amended, rebased or reset are replaced on purpose."""
        how_left = {before.to: move.how for before, move in pairwise(self._moves) if before.to != move.to}
        never_visited = set(self._branches) - {move.to for move in self._moves}
        return {commit for commit, how in how_left.items() if how.startswith("checkout:")} | never_visited

    def _stashed_new_files(self) -> list[str]:
        return [commit for stash in self._stashes for commit in self._clone.commit_at(stash).parents[2:]]


@dataclass(frozen=True)
class _Files:
    """A worktree's files, on top of its HEAD."""

    clone: Clone
    tree: str
    head: str

    def descend_from(self, commit: str) -> bool:
        return self.clone.is_ancestor(commit, self.head)

    def hold(self, commit: str) -> bool:
        """Whether merging that commit into them would add nothing."""
        return self._merged_with(commit) == Merged(self.tree, ())

    def supersede(self, commit: str) -> bool:
        """The same, apart from files where the agent has since written something else on the same lines."""
        merged = self._merged_with(commit)
        return set(self.clone.changed_paths(self.tree, merged.tree)) <= set(merged.conflicts)

    def _merged_with(self, commit: str) -> Merged:
        return self.clone.merge(self.clone.scratch_commit(self.tree, (self.head,), "The files"), commit)


def _reflog(git: Git, ref: str) -> list[_Move]:
    """The oldest first."""
    lines = (git.maybe("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", ref, "--") or "").splitlines()
    return [_Move(commit, how) for commit, _, how in (line.partition(" ") for line in reversed(lines))]
