"""What `top` reads of the fleet, no more often than it needs to, and the few things that it does to it."""

from collections import deque
from dataclasses import dataclass

from squid_bot.agents.outcome import Cost
from squid_bot.api.operator import PAUSED, Operator
from squid_bot.api.runs import heading
from squid_bot.api.views import Status
from squid_bot.clock import MINUTE

FORGE_SECONDS = MINUTE  # between readings that cost requests
COST_SECONDS = 10  # between readings of a run's whole output
LOG_LINES = 1000


@dataclass(frozen=True)
class View:
    status: Status
    now: float
    max_workers: int
    spent_today: float
    costs: dict[int, Cost | None]  # so far, by run


class Source:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._status: tuple[float, Status] | None = None
        self._costs: dict[int, tuple[float, Cost | None]] = {}
        self.digest = operator.pulls.report

    def view(self) -> View:
        queries, status, now = self._operator.status, self._read_status(), self._operator.clock.now()
        self._costs = {worker.run: self._cost(worker.run, now) for worker in status.workers}
        costs = {run: cost for run, (_, cost) in self._costs.items()}
        return View(status, now, queries.overview().max_workers, queries.spent_today(), costs)

    def _read_status(self) -> Status:
        last, now = self._status, self._operator.clock.awake()
        if last is None or now - last[0] >= FORGE_SECONDS or not self._operator.status.costs_requests:
            last = self._status = (now, self._operator.status.now())
        return last[1]

    def _cost(self, run_id: int, now: float) -> tuple[float, Cost | None]:
        known = self._costs.get(run_id)
        return known if known and now - known[0] < COST_SECONDS else (now, self._operator.runs.cost_so_far(run_id))

    def log(self, number: int) -> str:
        run = self._operator.runs.of(number)[-1]
        return "\n".join([heading(run), *deque(self._operator.runs.transcript(run), LOG_LINES)])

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
