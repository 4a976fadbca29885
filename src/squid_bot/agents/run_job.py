"""Describes a run as a job: its steps, its variables, and what it may touch."""

from pathlib import Path

import msgspec

from squid_bot.agents import baseline, own_folders
from squid_bot.agents.agent import Agent, Invocation
from squid_bot.agents.catalog import agents_in
from squid_bot.agents.logins import SESSION_BUS
from squid_bot.agents.run_folder import AGENT_STEP, RunFolder, RunTerms
from squid_bot.clock import MINUTE
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, Config
from squid_bot.files import write_atomically
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.commands import argv_of
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import JobSpec, SetupPlan, Step
from squid_bot.jobs.ports import lease_ports
from squid_bot.jobs.preparation import SETUP, setup_steps, teardown_steps
from squid_bot.jobs.sandbox.policy import Access, Sandbox
from squid_bot.redaction import conceal
from squid_bot.store.work import Run

_THE_RUNS_PROCESS = ""  # as the name of a step, for what no step gets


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

    def start(self, run: Run, agent: Agent, folder: RunFolder, worktree: Worktree, plan: SetupPlan | None) -> None:
        self._sandbox.require(for_a_model=agent.is_model)
        settings, home = self._config.promoter, self._sandbox.home_of(worktree)
        invocation = Invocation(
            budget_usd=run.budget_usd or settings.max_run_usd,
            seconds=settings.max_run_minutes * MINUTE,
            read_only=run.task.is_read_only,
            session=run.resumes,
            confined=self._sandbox.mechanism is not None,
            shared_folders=(str(folder.outbox), self._environment.pool.lock_dir),
        )
        edit = self._edit_step(agent, invocation, folder)
        steps, env = self._with_variables((edit,) if invocation.read_only else self._around(edit, worktree), agent)
        spec = JobSpec(
            label=f"issue {run.issue}",
            cwd=str(worktree.path),
            steps=steps,
            bell=str(self._paths.bell),
            env={**agent.fixed_variables(invocation), **self._variables(run, invocation, folder, worktree)},
            lifeline=str(self._environment.lifeline) if self._environment.lifeline else None,
            runner="squid_bot.agents.run_process",
            setup_plan=plan,
        )
        own_home = str(home.root) if invocation.confined else None
        terms = RunTerms(agent.name, agent.settings, invocation.budget_usd, run.session_usd, own_home)
        write_atomically(folder.terms, msgspec.json.encode(terms))
        if invocation.confined:
            own_folders.fill(agent, home)
            spec = self._sandbox.confine(
                "runs", spec, folder.path, worktree, self._access(run, agent, folder, worktree)
            )
        folder.job.start(spec, env)

    def _with_variables(self, steps: tuple[Step, ...], agent: Agent) -> tuple[tuple[Step, ...], dict[str, str]]:
        """Unconfined, an agent reads the keychain itself. Otherwise the fleet reads its entry for it."""
        environment, is_confined = self._environment, self._sandbox.mechanism is not None
        bus, secrets = environment.inherited([SESSION_BUS]), agent.secret_variables() if is_confined else {}
        conceal(secrets.values())
        agents = {**(bus if agent.is_model and not is_confined else {}), **secrets}
        private = {
            AGENT_STEP: environment.inherited(agent.passed_variables()) | agents,
            SETUP: environment.inherited(self._config.promoter.setup_env),
            _THE_RUNS_PROCESS: bus,
        }
        return environment.for_steps(steps, private)

    def _access(self, run: Run, agent: Agent, folder: RunFolder, worktree: Worktree) -> dict[str | None, Access]:
        home, files = self._sandbox.home_of(worktree), (worktree.path, worktree.private.path)
        # Another agent may go on in this home, and a home is furnished only once.
        access: dict[str | None, Access] = {
            f"agent {other.name}": own_folders.access_of(other, home) for other in agents_in(self._config)
        }
        shared = Access(files, (folder.outbox,)) if run.task.is_read_only else Access((), (folder.outbox, *files))
        return {**access, AGENT_STEP: own_folders.access_of(agent, home), None: shared}

    def _edit_step(self, agent: Agent, invocation: Invocation, folder: RunFolder) -> Step:
        return Step(
            name=AGENT_STEP,
            argv=argv_of(agent.command(invocation)),
            log=folder.output.name,
            timeout_seconds=invocation.seconds,
            stdin=str(folder.brief),
            stderr=folder.errors.name if agent.is_model else None,
            silence_seconds=self._config.promoter.max_silent_minutes * MINUTE,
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

    def _variables(self, run: Run, invocation: Invocation, folder: RunFolder, worktree: Worktree) -> dict[str, str]:
        return {
            "SQUID_BOT_ISSUE": str(run.issue),
            "SQUID_BOT_TASK": run.task.kind,
            "SQUID_BOT_BUDGET_USD": f"{invocation.budget_usd:g}",
            "SQUID_BOT_BRIEF": str(folder.brief),
            **({"SQUID_BOT_DIGEST": str(folder.digest)} if folder.digest.exists() else {}),
            "SQUID_BOT_OUTBOX": str(folder.outbox),
            "SQUID_BOT_NOTICE": str(folder.notice),
            "SQUID_BOT_PORT_BASE": str(lease_ports(folder.job)),
            "COMPOSE_PROJECT_NAME": container_project(self._paths, run.issue),
            **self._environment.for_checkout(worktree.path),
        }
