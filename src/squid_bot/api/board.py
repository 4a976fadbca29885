"""The fleet at a glance: what needs the owner, and each piece of work in its column. It makes no request to a forge."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from squid_bot.api.recap import recap
from squid_bot.api.status import StatusQueries
from squid_bot.api.views import FleetUsage, Overview, Recap
from squid_bot.box.status import read_box
from squid_bot.clock import duration
from squid_bot.fleet.repository import Repository
from squid_bot.promoter.queue import in_order
from squid_bot.store.launching import Gate
from squid_bot.store.pulls import PullRecord
from squid_bot.store.states import Cause, EndedBy, IssueState, WaitsFor
from squid_bot.store.store import ENDED, LIVE
from squid_bot.store.work import IssueRecord
from squid_bot.text import capitalised, counted

Column = Literal["queued", "editing", "checking", "waiting", "merged", "undone", "dropped"]
MOST_TROUBLES = 3


class Card(Struct, frozen=True):
    number: int
    title: str
    column: Column
    reason: str
    pr: int | None = None
    at: float | None = None  # when its run began, or when it ended
    agent: str = ""  # that is at work on it
    verdict: str = ""  # of a merge's evidence


class Notice(Struct, frozen=True):
    """Something that holds the whole repository up."""

    text: str
    needs_you: bool = True


class Board(Struct, frozen=True):
    cards: list[Card]
    notices: list[Notice]
    recap: Recap
    is_running: bool
    can_resume: bool
    workers: int
    max_workers: int
    spent_today: float
    max_day_usd: float
    fleet: FleetUsage | None
    main: str  # its health
    base_branch: str
    box: dict[str, object]


class BoardQueries:
    def __init__(self, repository: Repository, status: StatusQueries) -> None:
        self._repository = repository
        self._status = status

    def now(self, since: float) -> Board:
        repository, fleet = self._repository, self._status.overview()
        lately = recap(repository, since, with_sizes=False)
        undone = {it.pr for it in lately.undone}
        merges = sorted((it for it in lately.merged if it.pr not in undone), key=lambda it: -it.at)
        cards = self._in_hand() + [
            Card(it.issue or it.pr, it.title, "merged", it.evidence.partition(": ")[2], it.pr, it.at, "", it.verdict)
            for it in merges
        ]
        return Board(
            cards=cards,
            notices=list(self._notices(fleet)),
            recap=lately,
            is_running=bool(self._status.running()),
            can_resume=fleet.control.paused or fleet.is_failing or bool(_logged_out(fleet)),
            workers=sum(bool(card.agent) for card in cards),
            max_workers=fleet.max_workers,
            spent_today=self._status.spent_today(),
            max_day_usd=repository.config.promoter.max_day_usd,
            fleet=self._status.fleet_usage(),
            main=fleet.main,
            base_branch=fleet.base_branch,
            box=read_box(repository.host).as_dict(),
        )

    def search(self, text: str) -> list[Card]:
        """All the work whose number, title, text or reason has each of these words. What is in hand comes first."""
        store, words = self._repository.store, text.casefold().split()
        ended = sorted(store.items.on(ENDED), key=lambda item: -(item.ended_at or 0))
        bodies = {item.issue: item.body for item in (*ended, *store.items.on(LIVE))}

        def has_the_words(card: Card) -> bool:
            numbers = {str(card.number), str(card.pr)}
            all_of_it = f"{card.title} {card.reason} {bodies.get(card.number, '')}".casefold()
            return all(word.removeprefix("#") in numbers or word in all_of_it for word in words)

        in_hand = self._in_hand()
        again = {card.number for card in in_hand}
        past = [
            Card(it.issue, it.title, column_of(it, None), it.reason, it.pr, it.ended_at)
            for it in ended
            if it.issue not in again
        ]
        return list(filter(has_the_words, in_hand + past))

    def _in_hand(self) -> list[Card]:
        items, gate, pulls = self._work()
        cards = []
        for item, entry in zip(items, self._status.entries(items, gate), strict=True):
            record, worker = pulls.pop(item.pr or 0, None), self._status.worker_on(item)
            column = column_of(item, record)
            if worker:
                activity = worker.activity or entry.reason
                cards.append(Card(item.issue, item.title, column, activity, item.pr, worker.started_at, worker.agent))
            else:
                reason = record.reason if record and item.state == IssueState.IN_PR else entry.reason
                cards.append(Card(item.issue, item.title, column, reason, item.pr))
        return cards + [Card(it.number, it.title, column_of(None, it), it.reason, it.number) for it in pulls.values()]

    def _work(self) -> tuple[list[IssueRecord], Gate, dict[int, PullRecord]]:
        """With no daemon, a forge that costs nothing is read for new issues. The rest is as it was last stored."""
        store = self._repository.store
        if self._status.costs_requests:
            return in_order(store.items.on(LIVE)), store.gate.get(), store.verdicts()
        return *self._status.issues(), store.verdicts()

    def _notices(self, fleet: Overview) -> Iterator[Notice]:
        if not self._status.running():
            as_of = " This is how things stood when it stopped." if self._status.costs_requests else ""
            yield Notice(f"The fleet is not running, so nothing moves. Start it with `squid-bot up`.{as_of}")
        elif not fleet.is_launching:
            yield Notice("Only merging runs, so no agent starts. `squid-bot up` does both.", needs_you=False)
        if fleet.silent_since:
            silence = duration(self._repository.clock.now() - fleet.silent_since)
            yield Notice(f"The fleet has not been heard from for {silence}. Restart `squid-bot up`.")
        if complaint := self._status.complaint():
            yield Notice(capitalised(complaint))
        for name in _logged_out(fleet):
            yield Notice(f"{name} is logged out. Log it in again, then resume.")
        if fleet.is_failing:
            failures = counted(fleet.control.failures_in_a_row, "run")
            yield Notice(f"{failures} in a row have failed. Nothing launches until you resume.")
        elif fleet.control.paused:
            yield Notice("You paused launches. Runs in progress finish, and merging goes on.", needs_you=False)
        elif fleet.is_launching and fleet.gate.paused and not (fleet.gate.cause or Cause.FULL).ends_with_resume:
            yield Notice(f"Launches wait: {fleet.gate.described()}.", fleet.gate.is_ended_by(EndedBy.A_PERSON))
        if fleet.main == "red":
            red = f"{capitalised(fleet.base_branch)} is red. Only its repairs merge until it is green again."
            yield Notice(red, needs_you=False)
        for trouble in self._status.troubles()[:MOST_TROUBLES]:
            yield Notice(capitalised(str(trouble)), needs_you=False)


def _logged_out(fleet: Overview) -> list[str]:
    return [agent.name for agent in fleet.agents if agent.trouble == "logged_out"]


def column_of(item: IssueRecord | None, record: PullRecord | None) -> Column:
    """Of an issue with its pull request's record, or of a person's pull request alone."""
    match item.state if item else IssueState.IN_PR:
        case IssueState.QUEUED:
            return "queued"
        case IssueState.RUNNING:
            return "checking" if item and item.task.kind == "review" else "editing"
        case IssueState.IN_PR:
            waits_for = record.state.waits_for if record else WaitsFor.CHECKS
            has_no_agent = item is None and waits_for == WaitsFor.AGENT
            return "waiting" if has_no_agent or waits_for in (WaitsFor.PERSON, WaitsFor.MAIN) else "checking"
        case IssueState.MERGED:
            return "merged"
        case IssueState.UNDONE:
            return "undone"
        case IssueState.DROPPED:
            return "dropped"
    return "waiting"
