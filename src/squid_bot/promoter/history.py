"""The promoter's git work: where a run starts, what it changed, and saving that."""

from squid_bot.editors.runner import leftover_ref
from squid_bot.forge.model import PullRequest
from squid_bot.git.clone import Clone
from squid_bot.promoter.judging import Edit
from squid_bot.store.work import Item, Run, Start

MOST_HEADS_REMEMBERED = 200


def saved_ref(run: Run) -> str:
    return f"refs/squid/work/issue-{run.issue}/run-{run.id}"


class History:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._changed_by: dict[str, list[str]] = {}

    def start_for(self, item: Item, base_branch: str) -> Start:
        clone = self._clone
        base = clone.fetch(base_branch)
        if item.pr is None or item.branch is None:
            return Start(base, clone.tree_of(base), (base,), base)
        head = clone.fetch(item.branch)
        if item.task.kind == "review":
            return Start(head, clone.tree_of(head), (head,), base)
        up_to_date = clone.is_ancestor(base, head)
        if item.task.kind == "redo":  # the old head stays a parent, so the push needs no force
            return Start(base, clone.tree_of(base), (head,) if up_to_date else (head, base), base)
        if up_to_date:
            return Start(head, clone.tree_of(head), (head,), base)
        # Checks test the pull request merged with main, so that is what a fix must start from.
        merged = clone.merge(head, base)
        if merged.conflicts:
            return Start(head, merged.tree, (head, base), base, merged.conflicts)
        commit = clone.commit(merged.tree, (head, base), f"Merge {base_branch}")
        return Start(commit, merged.tree, (commit,), base)

    def assess(self, run: Run, tree: str) -> Edit:
        changed = set(self._clone.changed_paths(run.start.tree, tree))
        untouched = [path for path in run.start.conflicts if path not in changed]
        marked = self._clone.new_conflict_markers(tree, run.start.parents)
        return Edit(tree, tuple(dict.fromkeys([*marked, *untouched])), tree != self._clone.tree_of(run.start.base))

    def save(self, run: Run, edit: Edit) -> str | None:
        """Keeps the run's files under a ref, and returns their commit.

        Markers are never committed, so files that hold them are kept as a bare tree.
        """
        if edit.tree == run.start.tree:
            return None if edit.unresolved else run.start.head
        message = f"Work of run {run.id} on issue {run.issue}"
        commit = None if edit.unresolved else self._clone.scratch_commit(edit.tree, run.start.parents, message)
        self._clone.keep(saved_ref(run), commit or edit.tree)
        return commit

    def save_leftover(self, issue: int, tree: str) -> None:
        self._clone.keep(leftover_ref(issue), tree)

    def changed_in(self, run: Run, tree: str) -> list[str]:
        return self._clone.changed_paths(run.start.tree, tree)

    def is_tip(self, pr: PullRequest) -> bool:
        return self._clone.remote_tip(pr.branch) == pr.head

    def changed_by(self, pr: PullRequest, base_branch: str) -> list[str]:
        """The paths that merging this head would change."""
        if pr.head not in self._changed_by:
            base = self._clone.fetch(base_branch)
            self._clone.fetch(pr.branch)
            self._changed_by[pr.head] = self._clone.changed_paths(base, self._clone.merge(base, pr.head).tree)
        if len(self._changed_by) > MOST_HEADS_REMEMBERED:
            self._changed_by = {pr.head: self._changed_by[pr.head]}
        return self._changed_by[pr.head]
