"""Reads the conditions that the gate judges, and hands a permit to each issue that it allows."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace as with_changes
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from squid_bot.agents.catalog import SCRIBE, reviewers_for
from squid_bot.clock import Clock, SleepMeter, start_of_day
from squid_bot.config.schema import Config
from squid_bot.errors import ServiceError
from squid_bot.fleet.gate import Box, Conditions, gate
from squid_bot.fleet.shares import Going, Others
from squid_bot.fleet.sharing import Sharing
from squid_bot.fleet.stalls import Stalls
from squid_bot.fleet.treasurer import Treasurer
from squid_bot.outlook import Outlook
from squid_bot.promoter import agents
from squid_bot.promoter.brief import load_template
from squid_bot.promoter.queue import in_order, may_launch, taking_turns
from squid_bot.store.launching import Gate, Permit
from squid_bot.store.states import Cause, EndedBy, IssueState, WaitsFor
from squid_bot.store.store import LIVE, Store
from squid_bot.store.subjects import Kind
from squid_bot.store.work import IssueRecord, Run

WATCH_SECONDS = 30  # for what rings no bell: a stop file, the box's load
LONGEST_GAP_SECONDS = 600


class _Look(NamedTuple):
    conditions: Conditions
    next_up: tuple[int, Permit] | None  # the issue that is next in line, if there is an agent and money for it
    treasurer: Treasurer
    going: tuple[Going, ...]
    possible: list[IssueRecord]  # those that are ready and have an agent


def _waits_for_others(verdict: Gate, look: _Look) -> bool:
    """Only what the repositories share holds it back."""
    purse = look.conditions.purse
    if verdict.cause == Cause.RESERVED:
        return purse is not None and purse.is_the_fleets
    return look.next_up is not None and verdict.cause in (Cause.FLEET_FULL, Cause.ANOTHERS_TURN, Cause.RAMP)


class Launcher:
    def __init__(
        self,
        config: Config,
        store: Store,
        read_box: Callable[[], Box],
        stop_files: Sequence[Path],
        sharing: Sharing,
        clock: Clock,
    ) -> None:
        self._sharing = sharing
        self.has_work_waiting = False  # so that what other repositories do may matter to it
        self._config = config
        self._store = store
        self._read_box = read_box
        self._stop_files = stop_files
        self._clock = clock
        self._stalls = Stalls(store, stop_files, clock)
        self._sleep = SleepMeter(clock)
        self._last_launch_at = 0.0
        self._shift: tuple[float, int, int, str] | None = None  # since when, how many work, how many idle, and why
        self.permits: dict[int, Permit] = {}  # of each issue that may launch in its next turn

    def preview(self, items: list[IssueRecord]) -> Gate:
        """What the gate would say about the next in line."""
        try:
            others = self._sharing.shares.others()
            return gate(self._conditions(items, self._read_box(), self._ready(items), {}, others).conditions)
        except ServiceError as outage:
            return Gate(Cause.OFFLINE, str(outage), paused=True)

    def take_turn(self, wake_issue: Callable[[int], None]) -> Outlook:
        try:
            return self._hand_out_permits(wake_issue)
        except Exception:
            self._publish_what_it_holds()
            raise

    def _hand_out_permits(self, wake_issue: Callable[[int], None]) -> Outlook:
        self._stalls.apply_answers()
        try:
            box = self._read_box()
        except ServiceError as outage:
            self.report_outage(str(outage), outage.retry_at)
            raise
        for number in self._held_back() & set(self.permits):
            self.permits.pop(number, None)
        self.has_work_waiting = True  # first, so that no news from the others is missed while it looks
        self._sharing.adopt_standings()
        with self._sharing.shares.deciding():
            permitted = dict(self.permits)  # before the records, so that a launch in between is counted at least once
            items, others, new = self._store.items.on(LIVE), self._sharing.shares.others(), dict[int, Permit]()
            while True:
                ready = self._ready(items, permitted)
                look = self._conditions(items, box, ready, permitted, others)
                verdict = gate(with_changes(look.conditions, launching=len(permitted)))
                if verdict.cause or look.next_up is None:
                    break
                load_template(self._config.promoter)  # or every issue would fail alike
                number, permit = look.next_up
                new[number] = permitted[number] = permit
                self._last_launch_at = self._clock.now()
            wanting = look.possible if _waits_for_others(verdict, look) else []
            claim = self._sharing.claim(wanting, self._last_launch_at)
            self._sharing.publish(look.treasurer, look.going, self._last_launch_at, claim)
        self.permits |= new
        for number in new:
            wake_issue(number)
        self.has_work_waiting = bool(ready)
        self._record(verdict, look.conditions, waiting=len(ready))
        self._stalls.follow_obstacles(items)
        return self._outlook(verdict, items, ready)

    def _publish_what_it_holds(self) -> None:
        """While it cannot launch its runs still end, and their workers and money are of use to other repositories."""
        permitted, items = dict(self.permits), self._store.items.on(LIVE)
        look = self._conditions(items, Box(), [], permitted, Others())
        self._sharing.publish(look.treasurer, look.going, self._last_launch_at, None)

    def report_outage(self, reason: str, until: float | None) -> None:
        self._publish_what_it_holds()
        self._store.gate.put(
            Gate(Cause.OFFLINE, reason, until, paused=True, starved_since=self._store.gate.get().starved_since)
        )

    def _held_back(self) -> set[int]:
        """Issues whose turns are backing off, or hang."""
        subjects = (it.subject for it in self._store.setbacks.all() if it.holds_at(self._clock.now()))
        return {subject.number for subject in subjects if subject.kind == Kind.ISSUE}

    def _ready(self, items: list[IssueRecord], permitted: Container[int] = ()) -> list[IssueRecord]:
        now, held_back = self._clock.now(), self._held_back() | self._store.requests.handovers()
        sound = [item for item in in_order(items) if item.issue not in held_back]
        waiting = taking_turns(sound, self._store.verdicts(), now, permitted)
        return [it for it in sound if may_launch(it, now) and it.issue not in waiting and it.issue not in permitted]

    def _runs_going(self, items: list[IssueRecord]) -> list[Run]:
        """One that has ended takes no worker, however long its push takes. One that was steered is about to go on."""
        running = (item for item in items if item.state == IssueState.RUNNING)
        runs = (run for item in running for run in self._store.runs.on(str(item.issue)) if run.id == item.run)
        steered = {item.issue for item in items if item.steering}
        return [run for run in runs if run.ended_at is None or run.issue in steered]

    def _conditions(
        self, items: list[IssueRecord], box: Box, ready: list[IssueRecord], permitted: dict[int, Permit], others: Others
    ) -> _Look:
        now, runs, control = self._clock.now(), self._runs_going(items), self._store.controls.get()
        account_of, caps = self._sharing.account_of, self._sharing.shares.caps
        going = {issue: Going(account_of(permit.agent), self._last_launch_at) for issue, permit in permitted.items()}
        going |= {run.issue: Going(account_of(run.agent), run.started_at) for run in runs}
        treasurer = Treasurer(self._config, self._store, items, runs, permitted, caps, others, now)
        free_workers = control.workers_or(self._config.promoter.max_workers) - len(going)
        if caps.max_workers is not None:
            free_workers = min(free_workers, caps.max_workers - len(going) - len(others.runs))
        first_usable = cache(lambda names: self._agent(names, [*going.values(), *others.runs], others))
        default_agent = first_usable(self._config.agent_names)

        def agent_for(item: IssueRecord) -> str | Gate:
            if item.task.kind == "review":
                return first_usable(reviewers_for(self._config, item.agent))
            return SCRIBE if item.role == "lessons" else first_usable((item.agent,)) if item.agent else default_agent

        def permit_for(item: IssueRecord) -> Permit | None:
            agent = agent_for(item)
            return treasurer.permit_for(item, agent, free_workers) if isinstance(agent, str) else None

        possible = [item for item in ready if isinstance(agent_for(item), str)] or ready
        # A review costs little, so it goes ahead of an edit that has to wait for money.
        in_line = [*possible[:1], *(item for item in possible[1:] if item.task.kind == "review")]
        next_up, permit = next(((it, permit) for it in in_line if (permit := permit_for(it))), (None, None))
        usable = agent_for(possible[0]) if possible else default_agent
        lacks_money = permit is None and (treasurer.is_spent or (bool(ready) and isinstance(usable, str)))
        is_a_review = next_up is not None and next_up.task.kind == "review"
        conditions = Conditions(
            now=now,
            settings=self._config.promoter,
            control=control,
            box=box,
            running=len(going),
            last_launch_at=self._sharing.ramp_starts_at(self._last_launch_at, others),
            stop_file=next((str(path) for path in self._stop_files if path.exists()), None),
            purse=treasurer.tightest if lacks_money else None,
            no_agent=usable if isinstance(usable, Gate) and permit is None else None,
            backlog=self._backlog(items),
            opens_a_pr=next_up is not None and next_up.pr is None and next_up.role != "repair",
            fleet_workers=caps.max_workers,
            running_elsewhere=len(others.runs),
            yields_to=self._sharing.yields_to(possible, is_a_review, self._last_launch_at, others),
        )
        launch = (next_up.issue, permit) if next_up and permit else None
        return _Look(conditions, launch, treasurer, tuple(going.values()), possible)

    def _agent(self, names: Sequence[str], going: list[Going], others: Others) -> str | Gate:
        now, obstacles = self._clock.now(), []
        max_usage = min(self._config.promoter.max_usage, self._sharing.shares.caps.max_usage or 1)
        for name in names:
            ages = [now - run.started_at for run in going if run.account == self._sharing.account_of(name)]
            obstacles.append((name, agents.obstacle(self._sharing.standing_of(name, others), ages, max_usage, now)))
        return agents.choose(obstacles)

    def _backlog(self, items: list[IssueRecord]) -> int:
        parked = {record.number for record in self._store.pulls.on(LIVE) if record.state.waits_for == WaitsFor.PERSON}
        parked |= {question.number for question in self._store.questions.open() if question.number}
        parked |= {item.issue for item in items if item.state.is_parked}
        return sum(item.pr is not None and not parked & {item.pr, item.issue} for item in items)

    def _record(self, verdict: Gate, conditions: Conditions, waiting: int) -> None:
        before, now = self._store.gate.get(), conditions.now
        stranded = (
            conditions.running if verdict.cause == Cause.NO_HOST and verdict.paused else 0
        )  # their boxes may be gone
        waiting += stranded
        starving = waiting and conditions.running == stranded
        starved_since = min((before.starved_since or now) + self._sleep.take(), now)
        verdict = replace(verdict, starved_since=starved_since if starving else None)
        with self._store.transaction():
            self._store.gate.put(verdict)
            self._log_change(before, verdict)
            self._book_time(now, conditions, str(verdict.cause or Cause.RAMP) if waiting else "no-work")
        self._stalls.follow(verdict, waiting, (*self._config.agent_names, *self._config.reviewer_names))

    def _log_change(self, before: Gate, verdict: Gate) -> None:
        was_blip = before.cause == Cause.OFFLINE and before.until is None  # of which no pause was logged
        is_capped = before.cause == Cause.DAY_BUDGET and self._has_told_of_the_cap()  # a review may still fit
        if verdict.paused and (verdict.cause != before.cause or not before.paused):
            if not (verdict.cause == Cause.DAY_BUDGET and self._has_told_of_the_cap()):
                self._store.ledger.add("paused", None, f"launches wait: {verdict.described()}", cause=verdict.cause)
        elif before.paused and not verdict.paused and before.cause != Cause.BACKLOG and not (was_blip or is_capped):
            self._store.ledger.add("resumed", None, "launches go on")

    def _has_told_of_the_cap(self) -> bool:
        today = self._store.ledger.of_kind("paused", start_of_day(self._clock.now()))
        return any(event.data["cause"] == Cause.DAY_BUDGET for event in today)

    def _book_time(self, now: float, conditions: Conditions, cause: str) -> None:
        if self._shift:
            since, working, idle, last_cause = self._shift
            longest = max(LONGEST_GAP_SECONDS, self._config.shepherd.poll_interval_seconds) + WATCH_SECONDS
            self._store.timesheet.book(max(since, now - longest), now, working, idle, last_cause)  # longer is sleep
        self._shift = (now, conditions.running, max(0, conditions.workers - conditions.running), cause)

    def _outlook(self, verdict: Gate, items: list[IssueRecord], ready: list[IssueRecord]) -> Outlook:
        now = self._clock.now()
        resting = [Outlook(True, item.not_before) for item in items if item.not_before > now]
        # A backlog clears only as its pull requests move, and their turns say whether they can.
        is_over = verdict.is_ended_by(EndedBy.A_PERSON) or verdict.cause in (Cause.BACKLOG, Cause.DAY_BUDGET)
        will_launch = bool(ready) and not is_over
        soon = (
            min(verdict.until or now + WATCH_SECONDS, now + LONGEST_GAP_SECONDS) if ready else now + LONGEST_GAP_SECONDS
        )
        return Outlook.joined([*resting, Outlook(will_launch, max(soon, now + 0.1))])
