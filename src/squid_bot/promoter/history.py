"""The promoter's git work: where a run starts, what it changed, saving that, and showing it to a reviewer."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from msgspec.structs import replace

from squid_bot.agents.runner import leftover_ref, saved_ref
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone, Fit, Fits, Merged
from squid_bot.git.command import GitError
from squid_bot.git.objects import Change, Size
from squid_bot.promoter.judging import Edit
from squid_bot.store.merges import Merge
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Run, Start
from squid_bot.text import clean, counted, fenced, one_line, within

DIFF_BYTES = 120_000
_CUT_NOTE = "A diff that ends in … was cut. Read those files in this folder, and ask if that is not enough."


class EditHistory:
    def __init__(self, clone: Clone, store: Store, forge: Forge) -> None:
        self._clone = clone
        self._store = store
        self._forge = forge
        self._fits = Fits(clone)

    def main(self) -> str:
        return self._clone.fetch(self._forge.base_branch)

    def fit(self, issue: int, head: str, main: str) -> Fit:
        return self._fits.of(head, main, self._store.once_on_main(issue))

    def start_for(self, item: IssueRecord) -> Start:
        clone, base = self._clone, self.main()
        on_main = Start(base, clone.tree_of(base), (base,), base)
        if given := item.task.given:
            return self._start_from_the_owners(item, given, base)
        if item.role == "undo" and item.pr is None:
            return self._start_from(self.reverted(item.issue, base), (base,), one_line(item.title, 200))
        if item.pr is None or item.branch is None:
            return on_main
        head = clone.fetch(item.branch)
        on_head = Start(head, clone.tree_of(head), (head,), base)
        if item.task.kind == "review":
            return on_head
        fit = self.fit(item.issue, head, base)
        if fit.dropped and item.task.kind == "redo":
            return replace(on_main, replaces=head)
        if fit.dropped:
            return replace(self._start_from(fit.merged, (base,), one_line(item.title, 200)), replaces=head)
        if item.task.kind == "redo":  # the old head stays a parent, so the push needs no force
            return replace(on_main, parents=(head, base) if fit.behind else (head,))
        if not fit.behind:
            return on_head
        # Checks test the pull request merged with main, so that is what a fix must start from.
        # In conflict markers its own side comes first, unless a driver would take that for main's.
        has_drivers = any(name.startswith("merge.") for name in clone.conventions().programs)
        merged = clone.merge(head, base, base) if fit.merged.conflicts and not has_drivers else fit.merged
        return self._start_from(merged, (head, base), f"Merge {self._forge.base_branch}")

    def _start_from_the_owners(self, item: IssueRecord, given: str, main: str) -> Start:
        """With whatever else has been pushed to the branch, or its edit could never be pushed."""
        clone = self._clone
        head = clone.fetch(item.branch) if item.pr and item.branch else given
        base = clone.git.maybe("merge-base", main, given, head) or main
        if clone.is_ancestor(head, given):
            return Start(given, clone.tree_of(given), (given,), base)
        return replace(self._start_from(clone.merge(given, head), (given, head), f"Merge {item.branch}"), base=base)

    def _start_from(self, merged: Merged, parents: tuple[str, ...], message: str) -> Start:
        """`parents` ends with main's tip."""
        if merged.conflicts:
            # Never pushed. It is the agent's HEAD so that `git reset --hard` cannot take main's changes out again.
            marked = self._clone.scratch_commit(merged.tree, parents, f"{message}, with its conflicts marked")
            return Start(marked, merged.tree, parents, parents[-1], merged.conflicts)
        commit = self._clone.commit(merged.tree, parents, message)
        return Start(commit, merged.tree, (commit,), parents[-1])

    def on_todays_main(self, item: IssueRecord, run: Run) -> Run | None:
        """The ended run, moved off any commit that main has dropped meanwhile. None if its edit needs that commit."""
        main = self.main()
        if run.commit or self._clone.is_ancestor(run.start.base, main):
            return run
        edited = self._clone.scratch_commit(run.tree or run.start.tree, run.start.parents, "The edit")
        merged = self.fit(item.issue, edited, main).merged
        if merged.conflicts:
            return None
        replaces = (run.start.replaces or item.seen_head) if item.pr else None
        return replace(run, start=Start(main, self._clone.tree_of(main), (main,), main, (), replaces), tree=merged.tree)

    def main_still_has(self, commit: str) -> bool:
        """Whether its change is there. If undoing it would change nothing, it has been undone."""
        clone, main = self._clone, self.main()
        if not clone.is_ancestor(commit, main):
            return False
        if not clone.commit_at(commit).parents or clone.tree_of(f"{commit}^") == clone.tree_of(commit):
            return True
        return clone.transplant(f"{commit}^", commit, main) != Merged(clone.tree_of(main), ())

    def before(self, merge: Merge) -> str:
        """Main as it was before. A rebase puts each of the branch's commits there, and the forge names the last."""
        clone = self._clone
        clone.bring(merge.commit)
        parents = clone.commit_at(merge.commit).parents
        if merge.onto or len(parents) != 1 or clone.commit_at(merge.commit).subject.endswith(f"(#{merge.pr})"):
            return merge.onto or (parents or (merge.commit,))[0]
        with suppress(GitError):
            clone.bring(merge.head)
            own = [commit.message for commit in reversed(clone.commits_beyond(merge.commit, merge.head))]
            line = clone.history(merge.commit, len(own) + 1)
            rebased = len(list(takewhile(lambda commit: clone.commit_at(commit).message in own, line[:-1])))
            return line[max(rebased, 1)] if len(line) > 1 else parents[0]
        return parents[0]

    def files_of(self, merge: Merge) -> list[str]:
        return self._clone.changed_paths(self.before(merge), merge.commit)

    def is_undone(self, merge: Merge, main: str) -> bool:
        """To take it back would change nothing. Or a commit says that it has, and no other has restored it."""
        clone = self._clone
        try:
            before = self.before(merge)
        except GitError:  # history was rewritten, and the commit is nowhere any more
            return False
        if clone.tree_of(before) == clone.tree_of(merge.commit):
            return False
        without = clone.transplant(before, merge.commit, main)
        if not without.conflicts:
            return without.tree == clone.tree_of(main)
        return self._is_said_to_be_reverted(merge.commit, main)

    def _is_said_to_be_reverted(self, commit: str, main: str) -> bool:
        revert = self._clone.git.maybe("log", "-1", "--format=%H", f"--grep=^This reverts commit {commit}", main)
        return bool(revert) and not self._is_said_to_be_reverted(revert or "", main)

    def reverted(self, undo_issue: int, main: str) -> Merged:
        """Main without the merges that this issue takes back."""
        undo = self._store.undos.get(undo_issue)
        return self.without(list(filter(None, map(self._store.merges.get, undo.prs if undo else ()))), main)

    def without(self, merges: Sequence[Merge], main: str) -> Merged:
        """`merges` has the newest first."""
        onto, conflicts = main, list[str]()
        for merge in merges:
            without = self._clone.transplant(self.before(merge), merge.commit, onto)
            conflicts += without.conflicts
            onto = self._clone.scratch_commit(without.tree, (onto,), "Taken back")
        return Merged(self._clone.tree_of(onto), tuple(dict.fromkeys(conflicts)))

    def size_of(self, item: IssueRecord) -> Size | None:
        """Of its pull request."""
        if item.seen_head is None:
            return None
        main = self.main()
        return self._clone.size_of_change(main, self.fit(item.issue, item.seen_head, main).merged.tree)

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

    def changed_between(self, before: str, after: str) -> list[str]:
        return self._clone.changed_paths(before, after)

    def is_built_on(self, start: Start, head: str | None) -> bool:
        return head in (start.replaces, *self._clone.commit_at(start.head).parents[:1])

    def branch_exists(self, pr: PullRequest) -> bool:
        return self._clone.remote_tip(pr.branch) is not None

    def delete_branch(self, merged: PullRequest) -> None:
        self._clone.delete_remote_branch(merged.branch, merged.head)

    def is_tip(self, pr: PullRequest) -> bool:
        return self._clone.remote_tip(pr.branch) == pr.head


def for_review(changes: Sequence[Change], diff: str) -> str:
    """Fits a change into a reviewer's brief, so that no file is passed over in silence."""
    names = "\n".join(f"{_fate(change)}: {one_line(clean(change.path))}" for change in changes)
    patches = re.split(r"^(?=diff --git )", clean(diff), flags=re.MULTILINE)
    limit = _fair_share([len(patch.encode()) for patch in patches])
    shown = [within(patch, limit) for patch in patches]
    whole = "\n".join(patch.removesuffix("\n") for patch in shown if patch)
    note = _CUT_NOTE if shown != patches else ""
    parts = (f"It touches {counted(len(changes), 'file')}:", fenced(names), fenced(whole), note)
    return "\n\n".join(filter(None, parts))


def _fate(change: Change) -> str:
    return "deleted" if change.after is None else "added" if change.before is None else "changed"


def _fair_share(sizes: Sequence[int]) -> int:
    """The most bytes that one file may take. Small files are shown whole, and the large ones share the rest."""
    room = DIFF_BYTES
    for position, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - position)
        if size > share:
            return max(share, 8)
        room -= size
    return DIFF_BYTES
