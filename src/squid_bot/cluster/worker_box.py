"""A worker's own box: its config, folders and load. Every command that it runs comes from here."""

import time
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as with_changes
from pathlib import Path

from msgspec.structs import replace

from squid_bot.agents.catalog import SCRIBE
from squid_bot.agents.local_runner import LocalRunner
from squid_bot.agents.run_folder import RunFolder
from squid_bot.box.status import BoxStatus, read_box
from squid_bot.clock import DAY
from squid_bot.cluster.attempt import Attempt
from squid_bot.cluster.shared_refs import SharedRefs
from squid_bot.cluster.wire import Order
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.errors import UsageError
from squid_bot.files import remove_tree
from squid_bot.git.clone import Clone
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import Job


@dataclass
class WorkerBox:
    host: str
    config: Config
    config_path: str | None
    paths: StatePaths
    clone: Clone
    environment: JobEnvironment
    lifeline: Path  # a lock that this process holds; its agents end when it is gone

    def __post_init__(self) -> None:
        self.agents = tuple(dict.fromkeys([*self.config.agent_names, *self.config.agents, SCRIBE]))
        self._host_settings = load_host_settings(self.config_path)
        self.box = read_box(self._host_settings, [self.paths.root])
        self._last_run = max((int(folder.name) for folder in self.paths.runs.glob("[0-9]*")), default=0)

    def look(self) -> BoxStatus:
        """The thresholds are read anew, so that the box's owner can take it back without ending its runs."""
        with suppress(UsageError):  # caught in the middle of an edit
            self._host_settings = load_host_settings(self.config_path)
        self.box = read_box(self._host_settings, [self.paths.root])
        return self.box

    def attempt(self, order: Order, number: int) -> Attempt:
        self._clear_old_runs()
        self._last_run += 1
        own = self.config.promoter
        caps = replace(own, max_run_usd=order.max_run_usd, max_run_minutes=order.max_run_minutes)
        environment = with_changes(self.environment, lifeline=self.lifeline)
        runner = LocalRunner(replace(self.config, promoter=caps), self.paths, self.clone, environment)
        folder, refs = RunFolder(self.paths, self._last_run), SharedRefs(self.clone)
        return Attempt(order, number, self.host, runner, folder, refs, lambda: self.box.verdict == "RED")

    def _clear_old_runs(self) -> None:
        cutoff = time.time() - self.config.promoter.keep_logs_days * DAY
        for folder in self.paths.runs.glob("*"):
            if folder.stat().st_mtime < cutoff and not Job(folder).is_alive():
                remove_tree(folder)
