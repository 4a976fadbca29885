"""A worker's own box, and one attempt at a run on it. Every command that it runs comes from its own config.

An attempt uses the same agent code as on one machine, with checkpoints to the remote.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from dataclasses import replace as with_changes
from threading import Event

import msgspec
from msgspec.structs import replace

from squid_bot.agents import handoffs
from squid_bot.agents.catalog import SCRIBE
from squid_bot.agents.local_runner import LocalRunner
from squid_bot.agents.outbox import LAST_HANDOFF, Left
from squid_bot.agents.run_folder import RunFolder
from squid_bot.agents.runner import RED_NOTICE, saved_ref
from squid_bot.box.status import BoxStatus, read_box
from squid_bot.clock import DAY
from squid_bot.cluster.wire import INPUTS, Beat, CheckpointNotes, Order, Result, Saved, SharedRefs
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.errors import Refused, SquidError, UsageError
from squid_bot.files import is_locked, locked, remove_tree
from squid_bot.git.clone import Clone
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import Job
from squid_bot.redaction import redact
from squid_bot.store.work import Handoff, Run

WATCH_SECONDS = 0.1
LEAST_BUDGET_USD = 0.01  # since no budget at all would mean the default one
LAST_PUSH_PAUSES = (1, 2, 4, 8, 15, *[30] * 60)


@dataclass
class Attempt:
    order: Order
    number: int
    host: str
    runner: LocalRunner
    folder: RunFolder
    refs: SharedRefs
    box_is_red: Callable[[], bool]
    stopping: Event = field(default_factory=Event)
    _saved: tuple[str, CheckpointNotes] | None = None
    _spent_before: float = 0  # by earlier attempts

    def beat(self) -> str:
        written = self.folder.output.stat().st_size if self.folder.output.exists() else 0
        return msgspec.json.encode(Beat(self.host, self.number, written, self._saved is not None)).decode()

    def run(self) -> Result:
        """Blocks until the agent has ended and its files are on the remote."""
        shared = self.order.run
        self.refs.get_start(shared)
        earlier = self.refs.latest(shared, before=self.number)
        # A session and a worktree belong to the box that made them. What carries over is the files and the handoff.
        task = replace(shared.task, continues=None, tree=earlier.tree if earlier else shared.task.tree)
        self._spent_before = earlier.notes.usd if earlier else 0
        budget = shared.budget_usd and max(shared.budget_usd - self._spent_before, LEAST_BUDGET_USD)
        local = replace(shared, id=int(self.folder.path.name), task=task, budget_usd=budget)
        local = replace(local, resumes=None, session_usd=0)
        self.runner.start(local, self._inputs(earlier))
        self._watch(local)
        report = self.runner.collect(local)
        if report.objections:  # so its files stay on this box, and the next run begins where this one did
            self.refs.clone.keep(saved_ref(local), report.tree)
            report = replace(report, tree=task.tree or shared.start.tree, outcome=replace(report.outcome, spoiled=True))
        commit = self._save_at_last(report.tree)
        self.runner.release(local.issue)
        outbox = {**(earlier.notes.outbox if earlier else {}), **report.outbox}
        cost = report.outcome.cost and replace(report.outcome.cost, cumulative=False)
        outcome = replace(report.outcome, cost=None if earlier and shared.is_paid else cost)  # a lost box's is unknown
        return Result(self.number, commit, replace(report, outcome=outcome, outbox=outbox, host=self.host))

    def _inputs(self, earlier: Saved | None) -> dict[str, str]:
        inputs = {name: text for name, text in self.order.inputs.items() if name in INPUTS}
        if earlier is None:
            return inputs
        written = Left.parse(earlier.notes.outbox).handoff or Handoff(by_agent=False, next_step="Read `git diff HEAD`.")
        handoff = handoffs.render(replace(self.order.run, handoff=written))
        note = f"This run began on {earlier.notes.host}, which was lost. Its files are in place as last saved."
        brief = f"{inputs['brief.md']}\n## Where this run left off\n\n{note}\n\n{handoff}"
        return {**inputs, "brief.md": brief, LAST_HANDOFF: handoff}

    def _watch(self, local: Run) -> None:
        due, was_red = time.monotonic() + self.order.checkpoint_seconds, False
        while self.runner.state(local) == "running":
            if self.stopping.is_set():
                self.runner.stop(local)
            elif (red := self.box_is_red()) != was_red or time.monotonic() >= due:
                self.runner.notify(local, RED_NOTICE if red else None)
                self._checkpoint(local)
                due, was_red = time.monotonic() + self.order.checkpoint_seconds, red
            time.sleep(WATCH_SECONDS)

    def _checkpoint(self, local: Run) -> None:
        with suppress(SquidError):  # the work is still here, and the next one may get through
            checkpoint = self.runner.checkpoint(local)
            if checkpoint is None or (checkpoint.tree, self._notes()) == self._saved:
                return
            tree = checkpoint.tree
            if self.runner.objections(local, tree) or self.runner.loose_end(local, tree):  # only the notes may leave
                tree = self._saved[0] if self._saved else local.task.tree or local.start.tree
            if (tree, self._notes()) != self._saved:
                self._save(tree)

    def _save_at_last(self, tree: str) -> str:
        """The run is paid for, so its last push is tried for as long as the run is wanted, up to half an hour."""
        for pause in LAST_PUSH_PAUSES:
            with suppress(SquidError):
                return self._save(tree)
            if self.stopping.wait(pause):
                break
        return self._save(tree)

    def _save(self, tree: str) -> str:
        notes = self._notes()
        commit = self.refs.put(self.order.run, self.number, tree, notes)
        self._saved = (tree, notes)
        return commit

    def _notes(self) -> CheckpointNotes:
        outbox = {name: redact(text) for name, text in self.folder.read_outbox().items()}
        spent = self.folder.metered()
        return CheckpointNotes(self.host, outbox, self._spent_before + (spent.usd if spent else 0))


@dataclass
class WorkerBox:
    host: str
    config: Config
    config_path: str | None
    paths: StatePaths
    clone: Clone
    environment: JobEnvironment

    def __post_init__(self) -> None:
        self.lifeline = self.paths.root / f"lifeline-{os.getpid()}.lock"  # its agents end when nobody holds this
        self.agents = tuple(
            dict.fromkeys([*self.config.agent_names, *self.config.reviewer_names, *self.config.agents, SCRIBE])
        )
        self._host_settings = load_host_settings(self.config_path)
        self.status = read_box(self._host_settings, [self.paths.root])
        self._last_run = max((int(folder.name) for folder in self.paths.runs.glob("[0-9]*")), default=0)

    @contextmanager
    def alone(self) -> Iterator[None]:
        for earlier in self.paths.root.glob("lifeline-*.lock"):
            if is_locked(earlier):
                raise Refused(f"a worker called {self.host} is already running here; give this one another --name")
            earlier.unlink()
        with locked(self.lifeline):
            yield

    def look(self) -> BoxStatus:
        """The thresholds are read anew, so that the box's owner can take it back without ending its runs."""
        with suppress(UsageError):  # caught in the middle of an edit
            self._host_settings = load_host_settings(self.config_path)
        self.status = read_box(self._host_settings, [self.paths.root])
        return self.status

    def attempt(self, order: Order, number: int) -> Attempt:
        self._clear_old_runs()
        self._last_run += 1
        own = self.config.promoter
        caps = replace(own, max_run_usd=order.max_run_usd, max_run_minutes=order.max_run_minutes)
        environment = with_changes(self.environment, lifeline=self.lifeline)
        runner = LocalRunner(replace(self.config, promoter=caps), self.paths, self.clone, environment)
        folder, refs = RunFolder.of(self.paths, self._last_run), SharedRefs(self.clone)
        return Attempt(order, number, self.host, runner, folder, refs, lambda: self.status.verdict == "RED")

    def _clear_old_runs(self) -> None:
        cutoff = time.time() - self.config.promoter.keep_logs_days * DAY
        for folder in self.paths.runs.glob("*"):
            if folder.stat().st_mtime < cutoff and not Job(folder).is_alive():
                remove_tree(folder)
