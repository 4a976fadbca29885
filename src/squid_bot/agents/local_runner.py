"""Runs agents on this machine, each as a detached job in its issue's worktree."""

from pathlib import Path

from msgspec.structs import replace

from squid_bot.agents.agent import Agent, Ended
from squid_bot.agents.baseline import Baseline
from squid_bot.agents.catalog import agent_named, keys_of_agents
from squid_bot.agents.outcome import Cost, Outcome
from squid_bot.agents.outgoing import objections_to
from squid_bot.agents.run_folder import AGENT_STEP, RunFolder
from squid_bot.agents.run_job import RunJobs, baseline_of
from squid_bot.agents.runner import Checkpoint, RunReport, RunState, leftover_ref, saved_ref
from squid_bot.clock import duration
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config, PromoterSettings
from squid_bot.files import tail
from squid_bot.git.clone import Clone
from squid_bot.git.loose_ends import AgentHistory
from squid_bot.git.submodules import edited_in_submodules
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.checkouts import Checkouts
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.handed_over import HandedOver
from squid_bot.jobs.job import Progress
from squid_bot.jobs.logs import was_shortened
from squid_bot.jobs.preparation import SETUP, files_to_copy, why_setup_failed
from squid_bot.jobs.sandbox.policy import Sandbox
from squid_bot.store.work import Run
from squid_bot.text import clean, listing, one_line

KILLED = 137
DISK_WAS_FULL = "the disk was full"


class LocalRunner:
    def __init__(self, config: Config, paths: StatePaths, clone: Clone, environment: JobEnvironment) -> None:
        self._config = config
        self._paths = paths
        self._clone = clone
        self._environment = environment
        self._sandbox = Sandbox(config.promoter, paths, environment)
        self._jobs = RunJobs(config, paths, environment, self._sandbox)
        self._checkouts = Checkouts("runs", config.promoter, paths, clone, environment)
        self._handed_over = HandedOver(config.promoter, environment.owner_root, keys_of_agents(config))

    def start(self, run: Run, inputs: dict[str, str]) -> None:
        folder, worktree, agent = RunFolder.of(self._paths, run.id), self.worktree(run.issue), self._agent(run)
        for path in (folder.outbox, Path(self._environment.pool.lock_dir)):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, text in inputs.items():
            (folder.path / name).write_text(text, encoding="utf-8")
        plan, head, for_setup = None, run.start.head, run.task.kind != "review"
        if run.task.continues is None or not worktree.exists():
            self._sandbox.discard_home(worktree)
            tree = run.task.tree or run.start.tree
            is_main = head == run.start.base and tree == run.start.tree
            plan = self._checkouts.make(worktree, head, tree, for_setup=for_setup, is_main=is_main)
        elif self._jobs.would_prepare(worktree):  # or the work so far would be taken for what `setup` made
            tree = self.snapshot(run.issue)
            self._clone.keep(leftover_ref(run.issue), tree)
            plan = self._checkouts.make(worktree, head, tree, for_setup=for_setup, is_main=False)
        self._handed_over.secrets()  # so that they are known even if the owner changes them during the run
        self._jobs.start(run, agent, folder, worktree, plan)

    def state(self, run: Run) -> RunState:
        state = RunFolder.of(self._paths, run.id).job.state()
        return "ended" if state == "finished" or state == "lost" else state

    def host_of(self, run: Run) -> str | None:
        return None

    def stop(self, run: Run) -> None:
        RunFolder.of(self._paths, run.id).job.ask_to_stop()

    def notify(self, run: Run, notice: str | None) -> None:
        path = RunFolder.of(self._paths, run.id).notice
        if notice is None:
            path.unlink(missing_ok=True)
        else:
            path.write_text(f"{notice}\n", encoding="utf-8")

    def checkpoint(self, run: Run) -> Checkpoint | None:
        output = RunFolder.of(self._paths, run.id).output
        has_files = output.exists() and self.worktree(run.issue).exists()
        return Checkpoint(self.snapshot(run.issue), output.stat().st_size) if has_files else None

    def collect(self, run: Run) -> RunReport:
        folder, worktree, agent = RunFolder.of(self._paths, run.id), self.worktree(run.issue), self._agent(run)
        if folder.job.state() == "lost":
            folder.job.sweep()
        self._sandbox.clear(folder.path)
        progress, tree = folder.job.progress() or Progress(0), run.task.tree or run.start.tree
        outcome = _outcome(agent, folder, progress, self._config.promoter)
        if not worktree.exists():
            outcome = replace(outcome, kind="killed", detail="its worktree was deleted")
        elif folder.output.exists():
            tree, outcome = self.snapshot(run.issue), _unless_it_edited_submodules(outcome, worktree)
            if not run.task.is_read_only and (flaw := self.loose_end(run, tree) or self._emptied(run, tree, outcome)):
                outcome = _spoiled(outcome, flaw)
        else:  # it never got as far as editing, so all that is new there is half a set-up
            worktree.remove()
        edited = [worktree.path / path for path in self._clone.changed_paths(run.start.tree, tree)]
        outcome = outcome if run.task.is_read_only else _unless_refused(outcome, worktree.path, edited)
        return RunReport(
            outcome=outcome,
            tree=tree,
            outbox=folder.read_outbox(),
            worktree=str(worktree.path),
            last_edit_at=max(map(_changed_at, edited), default=0),
            last_steps=tuple(folder.last_steps(agent, 5)),
            ended_at=_end_of(folder, progress),
            asleep_seconds=sum(step.asleep_seconds for step in progress.steps),
            objections=() if run.task.is_read_only else self.objections(run, tree),
        )

    def _emptied(self, run: Run, tree: str, outcome: Outcome) -> str | None:
        """A command that dies between opening a file and writing it leaves this trace, in any language."""
        size = self._clone.size_of
        changes = self._clone.changes(run.start.tree, tree) if outcome.may_have_crashed else ()
        emptied = [clean(it.path) for it in changes if it.after and size(it.before) > size(it.after) == 0]
        return f"it ended with {outcome.detail}, having emptied {listing(emptied, 3)}" if emptied else None

    def loose_end(self, run: Run, tree: str) -> str | None:
        """What the agent's own use of git has left undone. Its commits and stashes are saved on the way."""
        history = AgentHistory(self.worktree(run.issue), run.start.head, run.start.base)
        history.save(f"{saved_ref(run)}-commits")
        return history.loose_end(tree)

    def objections(self, run: Run, tree: str) -> tuple[str, ...]:
        allowed = self._config.promoter.allowed_paths
        return tuple(objections_to(self.worktree(run.issue), run.start.tree, tree, self._handed_over, allowed))

    def release(self, issue: int) -> None:
        self._checkouts.release(self.worktree(issue))
        self._sandbox.discard_home(self.worktree(issue))

    def worktree(self, issue: int) -> Worktree:
        return Worktree(self._clone, self._paths.worktrees / f"issue-{issue}")

    def snapshot(self, issue: int) -> str:
        """The tree of the issue's worktree, without what `setup` and `copy_files` put there."""
        worktree = self.worktree(issue)
        baseline = Baseline.read(baseline_of(worktree))
        copied = files_to_copy(self._config.promoter, self._environment.owner_root)
        return worktree.snapshot([*baseline.made, *map(str, copied)], baseline.still_as_changed(worktree.path))

    def _agent(self, run: Run) -> Agent:
        return agent_named(run.agent, self._config)


def _end_of(folder: RunFolder, progress: Progress) -> float | None:
    """A lost run ended at its last sign of life. The machine may have been off for hours since."""
    ends = [step.ended_at for step in progress.steps]
    if not progress.finished and folder.output.exists():
        ends.append(folder.output.stat().st_mtime)
    return max(ends, default=None)


def _outcome(agent: Agent, folder: RunFolder, progress: Progress, settings: PromoterSettings) -> Outcome:
    setup, edit, log = progress.step(SETUP), progress.step(AGENT_STEP), folder.path / "setup.log"
    if setup and setup.status == "no_room":
        return Outcome("killed", DISK_WAS_FULL, cost=Cost(0))
    if setup and not setup.ok:
        detail = f"setup failed with exit {setup.exit_code}: {one_line(' '.join(tail(log).splitlines()[-2:]), 200)}"
        return Outcome("failed", detail, cost=Cost(0), hint=why_setup_failed(setup, log, settings))
    if not folder.output.exists():
        return Outcome("killed", "it was killed before it began", cost=Cost(0))
    ended_at = edit.ended_at if edit else folder.output.stat().st_mtime
    outcome = agent.outcome(Ended(edit.exit_code if edit else KILLED, folder.output, folder.errors, ended_at))
    outcome = replace(outcome, cost=_cost(outcome.cost, folder), hint=edit.hint if edit else "")
    if edit and edit.status == "over_budget" and outcome.kind != "done":
        return replace(outcome, kind="over_budget", detail="it was stopped at its budget")
    if edit and edit.status == "no_room":
        return replace(outcome, kind="killed", detail=DISK_WAS_FULL)
    if edit is None or edit.status == "killed" or not progress.finished:
        return replace(outcome, kind="killed", detail="it was killed before it finished")
    if edit.status in ("timed_out", "silent"):
        why = "showed no sign of life" if edit.status == "silent" else "reached its time limit"
        return replace(outcome, kind="timed_out", detail=f"it {why} after {duration(edit.seconds)}")
    return outcome


def _cost(in_the_log: Cost | None, folder: RunFolder) -> Cost | None:
    """The meter has also read the replies that a shortened log lacks."""
    metered = folder.metered()
    if not (in_the_log and in_the_log.usd):
        return metered or in_the_log
    return metered if metered and metered.usd > in_the_log.usd and was_shortened(folder.output) else in_the_log


def _unless_refused(outcome: Outcome, worktree: Path, edited: list[Path]) -> Outcome:
    """Or the rest of the edit would merge without a file that the agent meant to change."""
    meant = (worktree / path for path in outcome.refused_writes)
    missing = [str(path.relative_to(worktree)) for path in meant if worktree in path.parents and path not in edited]
    if outcome.kind != "done" or not missing:
        return outcome
    return replace(outcome, kind="refused", detail=f"its own permissions did not let it change {listing(missing, 3)}")


def _spoiled(outcome: Outcome, flaw: str) -> Outcome:
    if outcome.kind == "done":
        return replace(outcome, kind="failed", detail=flaw, spoiled=True)
    return replace(outcome, spoiled=True)


def _unless_it_edited_submodules(outcome: Outcome, worktree: Worktree) -> Outcome:
    """Or the rest of the edit would merge without that part."""
    baseline = baseline_of(worktree)
    set_up_at = baseline.stat().st_mtime if baseline.exists() else 0
    edited = [path for path in edited_in_submodules(worktree) if _changed_at(worktree.path / path) >= set_up_at]
    if outcome.kind != "done" or not edited:
        return outcome
    detail = f"it changed {listing(map(clean, edited), 3)}, inside a submodule, which cannot be committed; undo that"
    return replace(outcome, kind="failed", detail=detail)


def _changed_at(path: Path) -> float:
    """For a deleted file, when its folder changed."""
    return next(place.lstat().st_mtime for place in (path, *path.parents) if place.is_symlink() or place.exists())
