"""All about one issue or pull request. It comes in parts, since the store is free to read and a forge is not."""

import os
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from squid_bot.api.board import column_of
from squid_bot.api.steering import SteeringActions
from squid_bot.api.views import CommentView, Event, Explanation, IssueView, PullView, Receipt, Run
from squid_bot.api.work import Issues, Pulls
from squid_bot.errors import NotFound
from squid_bot.evidence.wording import LIMITS as LIMITS
from squid_bot.evidence.wording import facts_of as facts_of
from squid_bot.fleet.repository import Repository
from squid_bot.forge import labels
from squid_bot.forge.model import Reference
from squid_bot.forge.references import dependencies_in
from squid_bot.git.command import GitError
from squid_bot.promoter.receipts import brought_up_to_date
from squid_bot.store.states import IssueState, PullState
from squid_bot.store.work import IssueRecord

Offer = Literal["steer", "approve", "hold", "release", "retry", "drop", "undo", "edit"]
MOST_EVENTS = 300


class Texts(Struct, frozen=True):
    """As the forge has them."""

    issue: IssueView | None
    pull: PullView | None
    comments: list[CommentView]


class Relative(Struct, frozen=True):
    reference: Reference
    title: str = ""  # empty if it is not the fleet's
    stage: str = ""


class Story(Struct, frozen=True):
    number: int
    stage: str  # its column, or the forge's word for what the fleet does not have
    body: str
    pr: int | None
    events: list[Event]
    runs: list[Run]
    receipt: Receipt | None
    is_receipt_current: bool  # it is about the edit as that stands
    parent: Relative | None
    parts: list[Relative]
    dependencies: list[Relative]
    offers: set[Offer]  # what the owner can do now


class Change(Struct, frozen=True):
    patch: bytes
    unreached: dict[str, tuple[int, ...]]


class Stories:
    def __init__(self, repository: Repository, issues: Issues, pulls: Pulls, steering: SteeringActions) -> None:
        self._repository = repository
        self._issues = issues
        self._pulls = pulls
        self._steering = steering

    def numbers(self, number: int) -> tuple[int, int | None]:
        """The issue's and its pull request's, given either. A number that the fleet does not know stays as it is."""
        item = self._repository.store.item_for(number)
        return (item.issue, item.pr) if item else (number, None)

    def last_event(self, number: int, pr: int | None) -> list[Event]:
        return self._repository.store.ledger.latest(1, about=(number, pr or number))

    def texts(self, number: int, pr: int | None) -> Texts:
        with suppress(NotFound):
            pull = self._pulls.get(pr or number)
            issue = self._issues.get(number) if pr else None
            return Texts(issue, pull, self._issues.comments(number))
        return Texts(self._issues.get(number), None, self._issues.comments(number))

    def story(self, why: Explanation, texts: Texts | None) -> Story:
        """`texts` is None while the forge cannot be read."""
        store, number = self._repository.store, why.number
        item, shown = store.items.get(number), texts and (texts.issue or texts.pull)
        is_queued_afresh = why.state == IssueState.QUEUED and not (item and item.live)
        pr = None if is_queued_afresh else item.pr if item else number if texts and texts.pull else None
        record = store.pulls.get(pr or 0)
        body = shown.body if shown else item.body if item else ""
        receipt = store.receipts.get(pr or 0)
        is_known = not is_queued_afresh and (item or (record and record.live))
        return Story(
            number=number,
            stage=column_of(item, record) if is_known else why.state,
            body=body,
            pr=pr,
            events=store.ledger.latest(MOST_EVENTS, about=(number, pr or number)),
            runs=store.runs.on(str(number)),
            receipt=brought_up_to_date(receipt, item, store) if receipt and item and item.live else receipt,
            is_receipt_current=self._current_receipt(item) is not None,
            parent=self._relative(link.parent) if (link := store.parentage.get(number)) else None,
            parts=list(map(self._relative, item.parts if item else ())),
            dependencies=list(map(self._relative, dependencies_in(body, self._repository.forge.home))),
            offers=self._offers(item, why, texts),
        )

    def change(self, number: int) -> Change:
        """The very edit that was measured, where there is one, so that its lines have the receipt's numbers."""
        if receipt := self._current_receipt(self._repository.store.items.get(number)):
            with suppress(GitError):  # an old head may have been collected
                patch = self._repository.clone.diff_between(f"{receipt.base}...{receipt.head}")
                return Change(os.fsencode(patch), receipt.unreached)
        return Change(self._steering.diff(number), {})

    def _current_receipt(self, item: IssueRecord | None) -> Receipt | None:
        store = self._repository.store
        if item is None or item.pr is None or (receipt := store.receipts.get(item.pr)) is None:
            return None
        is_being_edited = item.live and (item.task.continues or column_of(item, None) == "editing")
        record, merge = store.pulls.get(item.pr), store.merges.get(item.pr)
        head = (merge and merge.head) or (record.head if record else item.seen_head)
        return receipt if receipt.head == head and not is_being_edited else None

    def _relative(self, reference: Reference) -> Relative:
        store = self._repository.store
        item = store.items.get(reference) if isinstance(reference, int) else None
        if item is None:
            return Relative(reference)
        return Relative(reference, item.title, column_of(item, store.pulls.get(item.pr or 0)))

    def _offers(self, item: IssueRecord | None, why: Explanation, texts: Texts | None) -> set[Offer]:
        issue, pull = (texts.issue, texts.pull) if texts else (None, None)
        is_live = why.state == IssueState.QUEUED or bool(item and item.live)
        has_merged = item.state == IssueState.MERGED if item else bool(pull and pull.state == "merged")
        is_open = pull is not None and pull.state == "open"
        is_held = pull is not None and labels.HOLD in pull.labels
        is_approved = pull is not None and labels.MERGE in pull.labels and why.state != PullState.UNAPPROVED
        offers: dict[Offer, object] = {
            "steer": is_live and (item or issue),
            "approve": is_open and item is None and not is_approved,
            "hold": is_open and not is_held,
            "release": is_open and is_held,
            "retry": issue and not is_live and not has_merged,
            "drop": issue and is_live,
            "undo": has_merged and not is_live and not (item and item.role == "undo"),
            "edit": issue and issue.state == "open",
        }
        return {offer for offer, is_offered in offers.items() if is_offered}
