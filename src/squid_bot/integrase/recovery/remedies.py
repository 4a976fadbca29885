"""What is done about a real failure on main: an issue for its repair, or a revert. Each is safe to repeat."""

from collections.abc import Sequence

from squid_bot.config.schema import Config
from squid_bot.evidence.protection import Protection
from squid_bot.forge import labels
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.store.store import REVERTED, Store
from squid_bot.store.work import IssueRecord
from squid_bot.text import fenced, listing, one_line
from squid_bot.triage.model import Digest
from squid_bot.triage.render import render_for_posting


class Remedies:
    def __init__(self, config: Config, forge: Forge, store: Store, clone: Clone) -> None:
        self._tiers = config.promoter.tiers
        self._protection = Protection(config, clone)
        self._forge = forge
        self._store = store
        self._clone = clone

    def open_repair_issue(self, digest: Digest, suspects: Sequence[str]) -> int:
        for issue in self._forge.issues([labels.FIXES_MAIN]):
            if issue.labels[labels.FIXES_MAIN].by_writer:
                return issue.number
        main, checks = self._forge.base_branch, listing(failure.check for failure in digest.failed)
        parts = [f"Nothing else merges until {main} passes again. Repair the cause; do not weaken or remove a check."]
        parts += ["It fails like this:", fenced(render_for_posting(digest))]
        if suspects:
            named = "\n".join(map(self._clone.describe, suspects[-20:]))
            parts += [
                "This commit broke it:" if len(suspects) == 1 else "One of these commits broke it:",
                fenced(named),
            ]
        title = one_line(f"Repair {main}: {checks} failed", 200)
        return self._forge.create_issue(title, "\n\n".join(parts), (labels.FIXES_MAIN, self._tiers[0]))

    def open_revert(self, culprit: str, digest: Digest) -> int | None:
        """None if it cannot be undone cleanly, needs the owner's approval, or would only go round once more."""
        if self._protection.among(self._clone.changed_paths(f"{culprit}^", culprit), culprit):
            return None
        item, branch = self.item_merged_as(culprit), _branch_reverting(culprit)
        if item and any(event.data["issue"] == item.issue for event in self._store.ledger.of_kind(REVERTED)):
            return None
        title = f"Revert {one_line(self._clone.describe(culprit), 150)}"
        existing = self._forge.find_pull_request(branch)
        if existing is None and not self._push_revert(culprit, branch, title):
            return None
        body = f"That commit broke {self._forge.base_branch}:\n\n{fenced(render_for_posting(digest))}"
        number = existing.number if existing else self._forge.open_draft(branch, title, body)
        for label in (labels.FIXES_MAIN, labels.MERGE):
            self._forge.add_label(number, label)
        return number

    def _push_revert(self, culprit: str, branch: str, title: str) -> bool:
        clone = self._clone
        if clone.remote_tip(branch):
            return True
        tip = clone.fetch(self._forge.base_branch)
        merged = clone.transplant(f"{culprit}^", culprit, tip)
        if not clone.is_ancestor(culprit, tip):  # the owner has dropped it
            return False
        if not merged.conflicts:
            clone.push(clone.commit(merged.tree, (tip,), title), branch)
        return not merged.conflicts

    def delete_revert_branch(self, culprit: str, head: str) -> None:
        self._clone.delete_remote_branch(_branch_reverting(culprit), head)

    def requeue(self, item: IssueRecord, digest: Digest) -> None:
        """Its next brief has the comment, and so the reason."""
        report = fenced(render_for_posting(digest))
        note = f"This issue's edit was reverted, as it broke {self._forge.base_branch}:\n\n{report}"
        if all(comment.body != note for comment in self._forge.comments(item.issue)):
            self._forge.add_comment(item.issue, note)
        self._forge.reopen_issue(item.issue)
        # A new label approves the text as it is now, which is not ours to do if a stranger has changed it.
        if (self._forge.issue(item.issue).edited_by_stranger_at or 0) < item.queued_at:
            self._forge.add_label(item.issue, self._tiers[min(item.tier, len(self._tiers) - 1)])

    def pull_merged_as(self, commit: str) -> int | None:
        return next(
            (event.number for event in self._store.ledger.of_kind("merged") if event.data["commit"] == commit), None
        )

    def item_merged_as(self, commit: str) -> IssueRecord | None:
        number = self.pull_merged_as(commit)
        return self._store.item_for(number) if number else None


def _branch_reverting(culprit: str) -> str:
    return f"{labels.FLEET_BRANCH_PREFIX}revert-{culprit[:8]}"
