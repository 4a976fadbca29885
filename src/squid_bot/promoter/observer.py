"""Gathers what is known about one item."""

from collections.abc import Mapping
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.protection import protected_among
from squid_bot.config.schema import Config, Review
from squid_bot.editors.catalog import SCRIBE, editor_named
from squid_bot.editors.runner import RunState
from squid_bot.forge import labels
from squid_bot.forge.change_requests import new_requests, open_threads
from squid_bot.forge.model import Issue, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.promoter.history import History
from squid_bot.promoter.policy import Seen
from squid_bot.promoter.questions import topic_of
from squid_bot.store.store import Store
from squid_bot.store.work import Item


class Observer:
    def __init__(self, config: Config, forge: Forge, store: Store, history: History, clock: Clock) -> None:
        self._config = config
        self._forge = forge
        self._store = store
        self._history = history
        self._clock = clock

    def see(self, item: Item, issue: Issue | None, open_prs: Mapping[int, PullRequest], run: RunState | None) -> Seen:
        """The item in it has taken in any new head and feedback, and is stored with the step that follows."""
        question = self._store.questions.live().get(topic_of(item.issue)) if item.state == "asking" else None
        pr = (open_prs.get(item.pr) or self._forge.pull_request(item.pr)) if item.pr else None
        seen = Seen(item, self._clock.now(), issue, pr, run_state=run, question=question)
        if pr is None or pr.state != "open" or "running" in (item.state, item.interrupted):
            return seen
        if pr.head != item.seen_head and not self._history.is_tip(pr):
            return with_changes(seen, pr=None)  # just after a push, a forge can still show the old head
        verdict = self._store.pulls.get(pr.number)
        seen = with_changes(seen, verdict=verdict if verdict and verdict.head == pr.head else None)
        if item.labelled:
            seen = with_changes(seen, item=replace(item, unlabelled_by_person=not pr.has_from_a_writer(labels.MERGE)))
        seen = self._with_feedback(self._with_head(seen, pr), pr)
        if item.state != "in_pr" or item.approved_head == pr.head:
            return seen
        changed = self._history.changed_by(pr, self._forge.base_branch)
        settings = self._config.promoter
        protected = protected_among(
            changed, settings.protected_paths and (*settings.protected_paths, settings.rules_file)
        )
        return with_changes(seen, protected=protected, review=self._review_of(seen.item))

    def _with_head(self, seen: Seen, pr: PullRequest) -> Seen:
        item = seen.item
        if pr.head == item.seen_head:
            return seen
        updated = item.seen_head is not None and self._forge.is_branch_update(item.seen_head, pr.head)
        foreign = item.has_foreign_commits or not updated
        moved = replace(item, seen_head=pr.head, head_seen_at=seen.now, has_foreign_commits=foreign)
        return with_changes(
            seen,
            item=moved,
            head_moved=True,
            only_took_in_main=updated and item.approved_head == item.seen_head and not self._was_taken_out(item),
        )

    def _with_feedback(self, seen: Seen, pr: PullRequest) -> Seen:
        item = seen.item
        if pr.updated_at == item.feedback_read_at and pr.updated_at < seen.now - 5:  # the forge counts in seconds
            return seen
        notes = self._forge.review_notes(pr.number)
        requests = new_requests(self._forge.comments(pr.number), notes, item.feedback_handled)
        read = replace(item, feedback_read_at=pr.updated_at, feedback_handled=(*item.feedback_handled, *requests))
        feedback = "\n\n".join([*requests.values(), *open_threads(notes)]) if requests else ""
        return with_changes(seen, item=read, feedback=feedback)

    def _was_taken_out(self, item: Item) -> bool:
        return item.unlabelled_by_person or self._store.withheld.get(item.pr or 0) is not None

    def _review_of(self, item: Item) -> Review:
        if self._was_taken_out(item) or self._config.promoter.review == "owner":
            return "owner"
        if item.author == SCRIBE:
            return "checks"
        by_model = editor_named(self._config.agent_names[0], self._config).is_model
        return self._config.promoter.review or ("agent" if by_model else "checks")
