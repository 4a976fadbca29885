"""What `top` reads of the fleet, and the few things that it does to it."""

import threading
from collections import deque
from dataclasses import dataclass

from squid_bot.agents.agent import Ended
from squid_bot.agents.outcome import Cost
from squid_bot.agents.run_folder import RunFolder
from squid_bot.clock import MINUTE, start_of_day
from squid_bot.errors import Refused
from squid_bot.fleet.logs import agent_of, heading, runs_of, transcript
from squid_bot.fleet.loop_locks import running_loops
from squid_bot.fleet.project import Project
from squid_bot.fleet.status import Status, fleet_status, promise_of
from squid_bot.store.scorecard import spent_since
from squid_bot.triage.digests import Digests
from squid_bot.triage.render import render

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
    def __init__(self, project: Project) -> None:
        self._project = project
        self._forge_lock = threading.Lock()  # the forge's client is not made for several threads
        self._status: tuple[float, Status] | None = None
        self._costs: dict[int, tuple[float, Cost | None]] = {}

    def view(self) -> View:
        project, status = self._project, self._read_status()
        now = project.clock.now()
        self._costs = {worker.run: self._cost(worker.run, now) for worker in status.workers}
        return View(
            status,
            now,
            project.max_workers,
            spent_since(project.store, start_of_day(now)),
            {run: cost for run, (_, cost) in self._costs.items()},
        )

    def _read_status(self) -> Status:
        """Without its loops the status comes from the forge, and on GitHub that spends the hourly quota."""
        project, now = self._project, self._project.clock.awake()
        costs_requests = project.github and not {"promoter", "integrase"} <= set(running_loops(project.paths))
        with self._forge_lock:
            if not (costs_requests and self._status and now - self._status[0] < FORGE_SECONDS):
                self._status = (now, fleet_status(project))
            return self._status[1]

    def _cost(self, run_id: int, now: float) -> tuple[float, Cost | None]:
        if (known := self._costs.get(run_id)) and now - known[0] < COST_SECONDS:
            return known
        run, folder = self._project.store.runs.get(run_id), RunFolder(self._project.paths, run_id)
        if run is None or not folder.output.exists():
            return now, None
        return now, agent_of(run, self._project).outcome(Ended(0, folder.output, folder.errors, now)).cost

    def log(self, number: int) -> str:
        with self._forge_lock:
            run = runs_of(self._project, number)[-1]
        return "\n".join([heading(run), *deque(transcript(self._project, run), LOG_LINES)])

    def digest(self, number: int) -> str:
        """Of a pull request, or of an issue's."""
        project, item = self._project, self._project.store.item_for(number)
        if item and item.pr is None:
            raise Refused(f"#{number} has no pull request yet")
        number = item.pr if item and item.pr else number
        if (record := project.store.pulls.get(number)) and record.report:
            return record.report
        with self._forge_lock:
            digests = Digests(project.forge, project.store, project.config, project.clock)
            return render(digests.of(project.forge.pull_request(number), project.forge.snapshot(number).base))

    def answer(self, question_id: int, choice: str, note: str) -> str:
        answered = self._project.store.questions.answer(question_id, choice, note)
        return self._done(promise_of(answered, self._project))

    def pause(self) -> str:
        self._project.store.controls.pause()
        return self._done("Paused. Runs in progress finish, and merging goes on.")

    def resume(self) -> str:
        self._project.store.controls.resume()
        return self._done("Resumed.")

    def _done(self, message: str) -> str:
        self._project.bell.ring()
        with self._forge_lock:
            self._status = None
        return message
