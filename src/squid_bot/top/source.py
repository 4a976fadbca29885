"""What `top` reads of the fleet, no more often than it needs to, and the few things that it does to it."""

import shlex
from collections import deque
from dataclasses import dataclass

from squid_bot.agents.outcome import Cost
from squid_bot.api import undo
from squid_bot.api.operator import PAUSED, Operator
from squid_bot.api.recap import in_words, merge_in_words
from squid_bot.api.runs import heading
from squid_bot.api.views import Status
from squid_bot.clock import DAY, MINUTE
from squid_bot.errors import Refused
from squid_bot.text import decoded, first_lines

FORGE_SECONDS = MINUTE  # between readings that cost requests
COST_SECONDS = 10  # between readings of a run's whole output
LOG_LINES = 1000
DIFF_LINES = 5000


@dataclass(frozen=True)
class View:
    status: Status
    now: float
    max_workers: int
    spent_today: float
    costs: dict[int, Cost | None]  # so far, by run


@dataclass(frozen=True)
class RecapPage:
    headline: str
    sections: list[tuple[str, list[tuple[str, int | None]]]]  # each entry with its pull request, if it is a merge


class Source:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._status: tuple[float, Status] | None = None
        self._costs: dict[int, tuple[float, Cost | None]] = {}

    def view(self) -> View:
        queries, status, now = self._operator.status, self._read_status(), self._operator.clock.now()
        self._costs = {worker.run: self._cost(worker.run, now) for worker in status.workers}
        costs = {run: cost for run, (_, cost) in self._costs.items()}
        return View(status, now, queries.overview().max_workers, queries.spent_today(), costs)

    def _read_status(self) -> Status:
        last, now = self._status, self._operator.clock.awake()
        if last is None or now - last[0] >= FORGE_SECONDS or not self._operator.status.costs_requests:
            last = self._status = (now, self._operator.status.now(with_the_box=False))
        return last[1]

    def _cost(self, run_id: int, now: float) -> tuple[float, Cost | None]:
        known = self._costs.get(run_id)
        return known if known and now - known[0] < COST_SECONDS else (now, self._operator.runs.cost_so_far(run_id))

    def log(self, number: int) -> str:
        run = self._operator.runs.of(number)[-1]
        return "\n".join([heading(run), *deque(self._operator.runs.transcript(run), LOG_LINES)])

    def digest(self, number: int) -> str:
        return self._operator.pulls.report(number)

    def diff(self, number: int) -> str:
        lines = decoded(self._operator.steering.diff(number)).splitlines()
        return "\n".join(first_lines(lines, DIFF_LINES)) or f"Nothing has been changed for #{number}."

    def recap(self) -> RecapPage:
        recap = self._operator.recap(self._operator.clock.now() - DAY)
        prs = {merge_in_words(merge): merge.pr for merge in recap.merged}
        sections = [(heading, [(line, prs.get(line)) for line in lines]) for heading, lines in in_words(recap)]
        return RecapPage(recap.headline, sections)

    def undo_plan(self, number: int) -> str:
        plan = self._operator.undo.plan(number)
        if plan.was_done:
            raise Refused(undo.in_words(number, plan))
        return undo.in_words(number, plan)

    def undo(self, number: int, reason: str) -> str:
        before = self._operator.undo.plan(number)
        return self._done(undo.promise(number, before, self._operator.undo.ask_for(number, reason)))

    def steer(self, number: int, note: str) -> str:
        return self._done(self._operator.steering.steer(number, note))

    def take(self, number: int) -> str:
        place = self._operator.steering.take(number)
        lines = [f"#{place.issue} is yours, on the branch {place.branch}:", f"  cd {shlex.quote(place.folder)}"]
        if place.has_uncommitted_work:
            lines.append("The agent's files are left uncommitted, as they may not be pushed as they are.")
        return self._done("\n".join([*lines, "Commit there, then choose it here and press `g` to give it back."]))

    def give(self, number: int) -> str:
        self._operator.steering.give(number)
        return self._done(f"#{number} is the fleet's again.")

    def answer(self, question_id: int, choice: str, note: str) -> str:
        return self._done(self._operator.inbox.promise(self._operator.inbox.answer(question_id, choice, note)))

    def pause(self) -> str:
        self._operator.controls.pause()
        return self._done(f"Paused. {PAUSED}")

    def resume(self) -> str:
        still = self._operator.controls.resume()
        return self._done(f"Resumed, but {still}." if still else "Resumed.")

    def _done(self, message: str) -> str:
        self._status = None
        return message
