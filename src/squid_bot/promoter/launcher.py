"""Reads the conditions that the gate judges, and launches what it allows."""

from collections.abc import Callable, Sequence
from dataclasses import replace as with_changes
from pathlib import Path

from msgspec.structs import replace

from squid_bot.agents.catalog import SCRIBE
from squid_bot.clock import Clock, SleepMeter, start_of_day
from squid_bot.config.schema import Config
from squid_bot.outlook import Outlook
from squid_bot.promoter import agents
from squid_bot.promoter.gate import BACKLOG, NEEDS_A_PERSON, NO_HOST, Box, Conditions, gate
from squid_bot.promoter.queue import in_order
from squid_bot.promoter.stalls import Stalls
from squid_bot.store.launching import AgentStanding, Gate
from squid_bot.store.scorecard import spent_since
from squid_bot.store.store import LIVE, Store
from squid_bot.store.work import IssueRecord

WATCH_SECONDS = 30  # for what rings no bell: a stop file, the box's load, an adopted run being killed
LONGEST_TICK_GAP = 600
# In these states of integrase's, a pull request waits for a person rather than for work or checks.
_PARKED = ("held", "blocked", "review-required", "changes-requested", "needs-owner", "dependency", "wrong-base")


class Launcher:
    def __init__(self, config: Config, store: Store, stop_files: Sequence[Path], clock: Clock) -> None:
        self._config = config
        self._store = store
        self._stop_files = stop_files
        self._clock = clock
        self._stalls = Stalls(store, stop_files, clock)
        self._sleep = SleepMeter(clock)
        self._last_launch_at = 0.0
        self._shift: tuple[float, int, int, str] | None = None  # since when, how many work, how many idle, and why

    def preview(self, items: list[IssueRecord], box: Box) -> Gate:
        """What the gate would say about the next in line."""
        ready = self._ready(items)
        return gate(self._conditions(items, box, ready[0] if ready else None)[0])

    def launch(self, box: Box, start: Callable[[IssueRecord, str], None]) -> Outlook:
        self._stalls.apply_answers()
        launched = 0
        while True:
            items = self._store.items.on(LIVE)
            ready = self._ready(items)
            conditions, agent = self._conditions(items, box, ready[0] if ready else None)
            verdict = gate(with_changes(conditions, launched_this_tick=launched))
            if verdict.cause or not ready or agent is None:
                break
            start(ready[0], agent)
            launched, self._last_launch_at = launched + 1, self._clock.now()
        self._record(verdict, conditions, waiting=len(ready))
        self._stalls.follow_obstacles(items)
        return self._outlook(verdict, items, ready, conditions.running)

    def report_outage(self, reason: str, until: float | None) -> None:
        self._store.gate.put(
            Gate("offline", reason, until, paused=True, starved_since=self._store.gate.get().starved_since)
        )

    def _ready(self, items: list[IssueRecord]) -> list[IssueRecord]:
        now = self._clock.now()
        queued = (item for item in in_order(items) if item.state == "queued" and item.unlabelled_at is None)
        return [item for item in queued if not item.reason and item.not_before <= now]

    def _conditions(
        self, items: list[IssueRecord], box: Box, next_up: IssueRecord | None
    ) -> tuple[Conditions, str | None]:
        now = self._clock.now()
        agent = SCRIBE if next_up and next_up.role == "lessons" else self._agent(items)
        conditions = Conditions(
            now=now,
            settings=self._config.promoter,
            control=self._store.controls.get(),
            box=box,
            running=sum(item.state == "running" for item in items),
            last_launch_at=self._last_launch_at,
            stop_file=next((str(path) for path in self._stop_files if path.exists()), None),
            spent_today=spent_since(self._store, start_of_day(now)),
            no_agent=agent if isinstance(agent, Gate) else None,
            backlog=self._backlog(items),
            opens_a_pr=next_up is not None and next_up.pr is None and next_up.role != "repair",
        )
        return conditions, agent if isinstance(agent, str) else None

    def _agent(self, items: list[IssueRecord]) -> str | Gate:
        now, max_usage = self._clock.now(), self._config.promoter.max_usage
        runs = [run for item in items if item.state == "running" and (run := self._store.runs.get(item.run or 0))]
        obstacles = []
        for name in self._config.agent_names:
            ages = [now - run.started_at for run in runs if run.agent == name]
            obstacles.append(
                (name, agents.obstacle(self._store.agents.get(name) or AgentStanding(name), ages, max_usage, now))
            )
        return agents.choose(obstacles)

    def _backlog(self, items: list[IssueRecord]) -> int:
        parked = {record.number for record in self._store.pulls.on(LIVE) if record.state in _PARKED}
        parked |= {question.number for question in self._store.questions.open() if question.number}
        return sum(item.pr is not None and not parked & {item.pr, item.issue} for item in items)

    def _record(self, verdict: Gate, conditions: Conditions, waiting: int) -> None:
        before, now = self._store.gate.get(), conditions.now
        stranded = conditions.running if verdict.cause == NO_HOST and verdict.paused else 0  # their boxes may be gone
        waiting += stranded
        starving = waiting and conditions.running == stranded
        starved_since = min((before.starved_since or now) + self._sleep.take(), now)
        verdict = replace(verdict, starved_since=starved_since if starving else None)
        with self._store.transaction():
            self._store.gate.put(verdict)
            self._log_change(before, verdict)
            self._book_time(now, conditions, (verdict.cause or "ramp") if waiting else "no-work")
        self._stalls.follow(verdict, waiting, self._config.agent_names)

    def _log_change(self, before: Gate, verdict: Gate) -> None:
        was_blip = before.cause == "offline" and before.until is None  # of which no pause was logged
        if verdict.paused and (verdict.cause != before.cause or not before.paused):
            self._store.ledger.add("paused", None, f"launches wait: {verdict.described()}", cause=verdict.cause)
        elif before.paused and not verdict.paused and before.cause != BACKLOG and not was_blip:
            self._store.ledger.add("resumed", None, "launches go on")

    def _book_time(self, now: float, conditions: Conditions, cause: str) -> None:
        if self._shift:
            since, working, idle, last_cause = self._shift
            longest = max(LONGEST_TICK_GAP, self._config.shepherd.poll_interval_seconds) + WATCH_SECONDS
            self._store.timesheet.book(max(since, now - longest), now, working, idle, last_cause)  # longer is sleep
        self._shift = (now, conditions.running, max(0, conditions.workers - conditions.running), cause)

    def _outlook(self, verdict: Gate, items: list[IssueRecord], ready: list[IssueRecord], running: int) -> Outlook:
        now = self._clock.now()
        resting = [Outlook(True, item.not_before) for item in items if item.not_before > now]
        # A backlog clears only as its pull requests move, and integrase says whether they can.
        will_launch = bool(ready) and verdict.cause not in (*NEEDS_A_PERSON, BACKLOG)
        soon = min(verdict.until or now + WATCH_SECONDS, now + LONGEST_TICK_GAP) if ready else now + LONGEST_TICK_GAP
        watching = Outlook(bool(running), now + WATCH_SECONDS if running else None)
        return Outlook.joined([*resting, watching, Outlook(will_launch, soon)])
