"""Makes issues of a plan's parts, and follows them for their parent."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from squid_bot.config.schema import PromoterSettings
from squid_bot.evidence.kinds import NEEDS_PROOF
from squid_bot.forge import labels
from squid_bot.forge.lookups import is_queued
from squid_bot.forge.protocol import Forge
from squid_bot.promoter.items import Items
from squid_bot.promoter.own_issues import OwnIssues
from squid_bot.promoter.plans import in_order
from squid_bot.promoter.policy import PartsFacts
from squid_bot.promoter.publisher import inert
from squid_bot.promoter.questions import RETRY_PARTS
from squid_bot.store.questions import Question
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Parentage, Part
from squid_bot.text import listing


@dataclass(frozen=True)
class Parts:
    settings: PromoterSettings
    forge: Forge
    store: Store
    own_issues: OwnIssues
    items: Items

    def make(self, parent: IssueRecord) -> None:
        """A part's own text is made inert, so its only dependencies are those that are written here."""
        numbers: dict[int, int] = {}
        queued_by = [*([labels.AGENT + parent.agent] if parent.agent else []), self._tier_of(parent)]
        for position in in_order(parent.plan):
            part = parent.plan[position - 1]
            heading = f"Part {position} of {len(parent.plan)} of #{parent.issue}, as an agent planned it."
            after = "Depends on " + ", ".join(f"#{numbers[it]}" for it in part.after) if part.after else ""
            body = "\n\n".join(filter(None, [heading, after, inert(part.body)]))
            purpose = f"part {position} of {parent.issue}, run {parent.run}"
            record = partial(self._record, parent, part)
            numbers[position] = self.own_issues.open(purpose, inert(part.title), body, queued_by, record)
        parts = tuple(numbers[position] for position in sorted(numbers))
        named = listing((f"#{number}" for number in parts), len(parts))
        self.items.await_parts(replace(parent, parts=parts), f"is split into {named}")

    def _record(self, parent: IssueRecord, part: Part, number: int) -> None:
        """The kind that an agent gives a part is a claim. Only the parent's label binds."""
        inherits = part.kind is None or (part.kind in NEEDS_PROOF and parent.labelled_kind in NEEDS_PROOF)
        binding = (part.kind or parent.labelled_kind) if inherits and parent.labelled_kind else None
        self.store.parentage.put(Parentage(number, parent.issue, parent.request, binding, part.kind))

    def _tier_of(self, parent: IssueRecord) -> str:
        return self.settings.tiers[min(parent.tier, len(self.settings.tiers) - 1)]

    def facts(self, parent: IssueRecord, queued: Container[int]) -> PartsFacts:
        waiting, lost = list[int](), list[int]()
        for number in (it for it in parent.parts if it not in parent.waived):
            part = self.store.items.get(number)
            if number in queued or (part and part.live):
                waiting.append(number)
            elif part is None or part.state != IssueState.MERGED:
                may_lag = parent.state == IssueState.SPLIT  # a listing can, and the owner is about to be asked
                (waiting if may_lag and self._is_queued(number) else lost).append(number)
        return PartsFacts(tuple(waiting), tuple(lost))

    def _is_queued(self, number: int) -> bool:
        return is_queued(self.forge, number, self.settings.tiers)

    def apply_answer(self, parent: IssueRecord, question: Question, lost: tuple[int, ...]) -> None:
        for number in lost if question.answer and question.answer.key == RETRY_PARTS.key else ():
            if self.forge.state_of(number) != "open":
                self.forge.reopen_issue(number)
            self.forge.add_label(number, self._tier_of(parent))
        self.items.apply_answer_about_parts(parent, question, lost)

    def close_the_rest(self, parent: IssueRecord) -> None:
        """A part has no more authority than its parent, so none outlives it. Each drops in its own turn."""
        for link in self.store.parentage.on(str(parent.issue)):
            if self._is_queued(link.issue):
                self.forge.close_issue(link.issue)
