"""The promoter's git work: where a run starts, what it changed, and saving that."""

from squid_bot.git.clone import Clone
from squid_bot.promoter.judging import Edit
from squid_bot.store.work import Item, Run, Start


def saved_ref(run: Run) -> str:
    return f"refs/squid/work/issue-{run.issue}/run-{run.id}"


class History:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone

    def start_for(self, item: Item, base_branch: str) -> Start:
        clone = self._clone
        base = clone.fetch(base_branch)
        if item.pr is None or item.branch is None:
            return Start(base, clone.tree_of(base), (base,), base)
        head = clone.fetch(item.branch)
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

    def save(self, run: Run, edit: Edit) -> None:
        """Keeps the run's files under a ref. Markers are never committed, so files with them are a bare tree."""
        if edit.tree != run.start.tree:
            message = f"Work of run {run.id} on issue {run.issue}"
            saved = edit.tree if edit.unresolved else self._clone.commit(edit.tree, run.start.parents, message)
            self._clone.keep(saved_ref(run), saved)
