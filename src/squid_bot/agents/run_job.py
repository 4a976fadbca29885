"""Describes a run as a job: its steps, its variables, and what it may touch."""

import os
from pathlib import Path

from squid_bot.agents import baseline
from squid_bot.agents.agent import Agent, Invocation
from squid_bot.agents.run_folder import RunFolder
from squid_bot.clock import MINUTE
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, Config
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.commands import argv_of
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import JobSpec, Step
from squid_bot.jobs.ports import lease_ports
from squid_bot.jobs.preparation import setup_steps, teardown_steps
from squid_bot.jobs.sandbox import Access, Sandbox, expand
from squid_bot.store.work import Run

AGENT_STEP = "editor"  # as runs in flight have it


def baseline_of(worktree: Worktree) -> Path:
    """It lives and dies with the worktree."""
    return worktree.git_dir / "baseline.json"


def container_project(paths: StatePaths, issue: int | str) -> str:
    return f"squid-{paths.root.name[-8:]}-{issue}"


class RunJobs:
    def __init__(self, config: Config, paths: StatePaths, environment: JobEnvironment, sandbox: Sandbox) -> None:
        self._config = config
        self._paths = paths
        self._environment = environment
        self._sandbox = sandbox

    def spec(self, run: Run, agent: Agent, folder: RunFolder, worktree: Worktree) -> JobSpec:
        edit = self._edit_step(run, agent, folder)
        steps = (edit,) if run.task.kind == "review" else self._around(edit, worktree)
        return JobSpec(
            label=f"issue {run.issue}",
            cwd=str(worktree.path),
            steps=steps,
            bell=str(self._paths.bell),
            env={**agent.fixed_variables, **self._variables(run, folder, worktree)},
            lifeline=str(self._environment.lifeline) if self._environment.lifeline else None,
            sandbox=self._sandbox.command(folder.path, steps, _access(run, agent, folder, worktree)),
        )

    def _edit_step(self, run: Run, agent: Agent, folder: RunFolder) -> Step:
        settings = self._config.promoter
        invocation = Invocation(
            budget_usd=settings.max_run_usd,
            read_only=run.task.kind == "review",
            session=run.resumes,
            confined=self._sandbox.why_off() is None,
            shared_folders=(str(folder.outbox), self._environment.pool.lock_dir),
        )
        return Step(
            name=AGENT_STEP,
            argv=argv_of(agent.command(invocation)),
            log=folder.output.name,
            timeout_seconds=settings.max_run_minutes * MINUTE,
            stdin=str(folder.brief),
            stderr=folder.errors.name if agent.is_model else None,
            silence_seconds=settings.max_silent_minutes * MINUTE,
        )

    def would_prepare(self, worktree: Worktree) -> bool:
        """Whether the next run there begins with `setup` and a baseline."""
        settings = self._config.promoter
        if baseline_of(worktree).exists():
            return bool(settings.setup and settings.teardown)
        return bool(settings.setup or self._config.pull_request.before_commit)

    def _around(self, edit: Step, worktree: Worktree) -> tuple[Step, ...]:
        settings, formatter = self._config.promoter, self._config.pull_request.before_commit
        recorded = baseline_of(worktree)
        recording = Step("baseline", baseline.PROGRAM, str(recorded), 10 * MINUTE, stderr="setup.log")
        before = [*setup_steps(settings), recording] if self.would_prepare(worktree) else []
        # Only after an edit, as a formatter's changes alone must not pass for one.
        formatting = (*baseline.PROGRAM, str(recorded), *argv_of(formatter or ""))
        after = [Step("before_commit", formatting, "before_commit.log", CHECK_TIMEOUT_SECONDS)] if formatter else []
        return (*before, edit, *after, *teardown_steps(settings))

    def _variables(self, run: Run, folder: RunFolder, worktree: Worktree) -> dict[str, str]:
        return {
            "SQUID_BOT_ISSUE": str(run.issue),
            "SQUID_BOT_TASK": run.task.kind,
            "SQUID_BOT_BRIEF": str(folder.brief),
            **({"SQUID_BOT_DIGEST": str(folder.digest)} if folder.digest.exists() else {}),
            "SQUID_BOT_OUTBOX": str(folder.outbox),
            "SQUID_BOT_NOTICE": str(folder.notice),
            "SQUID_BOT_PORT_BASE": str(lease_ports(folder.job)),
            "COMPOSE_PROJECT_NAME": container_project(self._paths, run.issue),
            **self._environment.for_checkout(worktree.path),
        }


def _access(run: Run, agent: Agent, folder: RunFolder, worktree: Worktree) -> Access:
    own_folders = [path for name in agent.own_folders if (path := expand(os.path.expandvars(name))).is_absolute()]
    for path in own_folders:
        path.mkdir(parents=True, exist_ok=True)  # it could not make them itself
    writable = (*own_folders, *map(expand, agent.own_files), folder.outbox)
    readable = tuple(map(expand, agent.settings_files))
    if run.task.kind == "review":
        return Access(writable, (*readable, worktree.path))
    return Access((*writable, worktree.path), readable)
