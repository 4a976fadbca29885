"""The detached process behind a run. Beyond running its steps, it holds the agent to its budget and tends its login."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from squid_bot.agents.catalog import agent_from
from squid_bot.agents.logins import LoginCopy
from squid_bot.agents.outcome import Cost
from squid_bot.agents.own_folders import folder_in
from squid_bot.agents.run_folder import AGENT_STEP, RunFolder, RunTerms
from squid_bot.files import even_on_a_full_disk, write_atomically
from squid_bot.jobs.job import Step, StepStatus
from squid_bot.jobs.runner import JobRunner
from squid_bot.jobs.sandbox.home import JobHome, owners

REFRESH_SECONDS = 5


class RunProcess(JobRunner):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.job)
        self._folder = folder
        self._terms = terms = msgspec.json.decode(folder.terms.read_bytes(), type=RunTerms)
        self._agent = agent = agent_from(terms.agent, terms.settings)
        self._meter = agent.meter(folder.output, folder.outbox, self._find_own)
        self._spent: Cost | None = None
        self._logins = [
            LoginCopy(original, self._find_own(place) / name)
            for place in (agent.own_folders if terms.home else ())
            for name, original in agent.logins(place).items()
        ]
        self._refreshed_at = time.monotonic()
        if agent.capping == "on an estimate":
            self.watch_seconds = 0.05  # so that no further reply is begun meanwhile

    def _find_own(self, place: str) -> Path:
        return folder_in(JobHome(Path(self._terms.home)), place) if self._terms.home else owners(place)

    def look_in(self, step: Step) -> StepStatus | None:
        if step.name != AGENT_STEP:
            return None
        self._tend_logins()
        if (spent := self._meter()) != self._spent:
            self._spent = spent
            with even_on_a_full_disk():
                write_atomically(self._folder.spent, msgspec.json.encode(spent))
        is_over = spent is not None and spent.beyond(self._terms.session_usd) >= self._terms.budget_usd
        return "over_budget" if is_over and self._agent.capping != "by itself" else None

    def before_ending(self, step: Step, has_exited: Callable[[float], bool]) -> None:
        if step.name == AGENT_STEP and self._agent.seconds_to_cancel:
            with even_on_a_full_disk():
                self._folder.cancel.touch()
                has_exited(self._agent.seconds_to_cancel)

    def _tend_logins(self) -> None:
        is_due = time.monotonic() >= self._refreshed_at + REFRESH_SECONDS
        for login in self._logins:
            with suppress(OSError):  # the next look tries again
                login.give_back()
                if is_due:
                    login.refresh()
                    self._refreshed_at = time.monotonic()


if __name__ == "__main__":
    RunProcess(RunFolder(Path(sys.argv[1]))).run()
