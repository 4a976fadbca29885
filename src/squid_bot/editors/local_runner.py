"""Runs editors on this machine, each as a detached job in its issue's worktree."""

from pathlib import Path

from squid_bot.clock import MINUTE, duration
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config
from squid_bot.editors.catalog import editor_named
from squid_bot.editors.outcome import Outcome
from squid_bot.editors.runner import Report, RunState
from squid_bot.git.clone import Clone
from squid_bot.git.worktree import Worktree
from squid_bot.host.commands import argv_of
from squid_bot.host.environment import JobEnvironment
from squid_bot.host.jobs import Job, JobSpec, Step
from squid_bot.host.preparation import SETUP, copy_files, files_to_copy, setup_steps, teardown_steps
from squid_bot.store.work import Run

EDITOR = "editor"
OUTPUT = "output.log"
LEFTOVERS = "made-by-setup"
_LIST_UNTRACKED = ("sh", "-c", "git ls-files -z --others --exclude-standard --directory 2>/dev/null")


def run_folder(paths: StatePaths, run_id: int) -> Path:
    return paths.runs / str(run_id)


class LocalRunner:
    def __init__(self, config: Config, paths: StatePaths, clone: Clone, environment: JobEnvironment) -> None:
        self._config = config
        self._paths = paths
        self._clone = clone
        self._environment = environment

    def start(self, run: Run, brief: str) -> None:
        job, worktree = self._job(run.id), self._worktree(run.issue)
        job.folder.mkdir(parents=True, exist_ok=True)
        (job.folder / "brief.md").write_text(brief, encoding="utf-8")
        if run.task.digest:
            (job.folder / "digest.json").write_text(run.task.digest, encoding="utf-8")
        kept = run.task.continues is not None and worktree.exists()
        if not kept:
            worktree.create(run.start.head, run.task.tree or run.start.tree)
            copy_files(self._config.promoter, self._environment.owner_root, worktree.path)
        spec = JobSpec(
            label=f"issue {run.issue}",
            cwd=str(worktree.path),
            steps=self._steps(run, worktree),
            bell=str(self._paths.bell),
            env=self._variables(run, worktree),
        )
        job.start(spec, self._environment.inherited())

    def _steps(self, run: Run, worktree: Worktree) -> tuple[Step, ...]:
        settings, editor = self._config.promoter, editor_named(run.agent, self._config)
        brief = str(self._job(run.id).folder / "brief.md")
        edit = Step(EDITOR, argv_of(editor.command()), OUTPUT, settings.max_run_minutes * MINUTE, stdin=brief)
        # The list of what `setup` made lives and dies with the worktree, and so shows that it has been set up.
        leftovers = worktree.git_dir / LEFTOVERS
        listing = [] if leftovers.exists() else [Step(LEFTOVERS, _LIST_UNTRACKED, str(leftovers), MINUTE)]
        setup = setup_steps(settings) if listing or settings.teardown else []
        return (*setup, *(listing if setup else []), edit, *teardown_steps(settings))

    def _variables(self, run: Run, worktree: Worktree) -> dict[str, str]:
        folder = self._job(run.id).folder
        return {
            "SQUID_BOT_ISSUE": str(run.issue),
            "SQUID_BOT_BRIEF": str(folder / "brief.md"),
            **({"SQUID_BOT_DIGEST": str(folder / "digest.json")} if run.task.digest else {}),
            "SQUID_BOT_PORT_BASE": str(20000 + run.id % 120 * 100),
            "COMPOSE_PROJECT_NAME": f"squid-{self._paths.root.name[-8:]}-{run.issue}",
            **self._environment.for_checkout(worktree.path),
        }

    def state(self, run: Run) -> RunState:
        state = self._job(run.id).state()
        return "ended" if state == "finished" or state == "lost" else state

    def stop(self, run: Run) -> None:
        self._job(run.id).ask_to_stop()

    def collect(self, run: Run) -> Report:
        job, worktree = self._job(run.id), self._worktree(run.issue)
        if job.state() == "lost":
            job.sweep()
        if not worktree.exists():
            return Report(Outcome("killed", "its worktree was deleted"), run.task.tree or run.start.tree)
        return Report(self._outcome(run, job), worktree.snapshot(leave_out=self._not_the_editors(worktree)))

    def _not_the_editors(self, worktree: Worktree) -> list[str]:
        listed = worktree.git_dir / LEFTOVERS
        made_by_setup = listed.read_text("utf-8", "surrogateescape").split("\0") if listed.exists() else []
        copied = files_to_copy(self._config.promoter, self._environment.owner_root)
        return [*filter(None, made_by_setup), *map(str, copied)]

    def _outcome(self, run: Run, job: Job) -> Outcome:
        progress = job.progress()
        setup, edit = (progress.step(name) if progress else None for name in (SETUP, EDITOR))
        if setup and not setup.ok:
            return Outcome("failed", f"setup failed with exit {setup.exit_code}")
        if edit is None or edit.status == "killed":
            return Outcome("killed", "it was killed before it finished")
        if edit.status == "timed_out":
            return Outcome("timed_out", f"it was ended after {duration(edit.ended_at - edit.started_at)}")
        return editor_named(run.agent, self._config).outcome(edit.exit_code, job.folder / OUTPUT)

    def release(self, issue: int) -> None:
        self._worktree(issue).remove()

    def _job(self, run_id: int) -> Job:
        return Job(run_folder(self._paths, run_id))

    def _worktree(self, issue: int) -> Worktree:
        return Worktree(self._clone, self._paths.worktrees / f"issue-{issue}")
