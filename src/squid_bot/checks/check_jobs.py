"""Runs the configured checks on a clean checkout of one commit, as a detached job in a heavy slot."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from squid_bot.config import schema
from squid_bot.config.paths import StatePaths
from squid_bot.git import pre_commit
from squid_bot.git.clone import Clone
from squid_bot.git.submodules import fill_submodules
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.commands import argv_of, shell_line
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import Job, JobSpec, Step, StepResult
from squid_bot.jobs.ports import lease_ports
from squid_bot.jobs.preparation import SETUP, copy_files, setup_steps, teardown_steps
from squid_bot.jobs.sandbox import Access, Sandbox

OWN_CHECKS = "squid-bot: "  # begins the label of their slot


class CheckJobs:
    def __init__(
        self, promoter: schema.PromoterSettings, paths: StatePaths, clone: Clone, environment: JobEnvironment
    ) -> None:
        self._promoter = promoter
        self._paths = paths
        self._clone = clone
        self._environment = environment
        self._sandbox = Sandbox(promoter, paths, environment)

    def job(self, name: str) -> Job:
        return Job(self._paths.checks / name)

    def is_taken(self, name: str) -> bool:
        return (self._paths.checks / name).exists()

    def recipe(self, checks: Mapping[str, schema.CheckSettings]) -> str:
        """Stands for all that the config says about running these, so that a result does not outlive a change to it."""
        commands = [(name, check.run, float(check.timeout_seconds)) for name, check in checks.items()]
        preparation = (self._promoter.setup, self._promoter.copy_files, self._promoter.pass_env)
        return hashlib.sha256(repr((commands, preparation, self._promoter.sandbox_writable)).encode()).hexdigest()[:12]

    def start(self, name: str, commit: str, checks: Mapping[str, schema.CheckSettings], label: str) -> None:
        job, checkout = self.job(name), self._checkout(name)
        job.folder.mkdir(parents=True, exist_ok=True)
        checkout.create(commit)
        fill_submodules(checkout, self._environment.owner_root)
        copy_files(self._promoter, self._environment.owner_root, checkout.path)
        steps = [_check_step(position, *named) for position, named in enumerate(checks.items(), 1)]
        commands = [*(check.run for check in checks.values()), self._promoter.setup]
        for step, command in zip([*steps, *setup_steps(self._promoter)], commands, strict=False):
            (job.folder / step.log).write_text(_heading(command or ""), encoding="utf-8")
        all_steps = (*setup_steps(self._promoter), *steps, *teardown_steps(self._promoter))
        spec = JobSpec(
            label=OWN_CHECKS + label,
            cwd=str(checkout.path),
            steps=all_steps,
            bell=str(self._paths.bell),
            env={
                "CI": "true",
                "SQUID_BOT_PORT_BASE": str(lease_ports(job)),
                **self._environment.for_checkout(checkout.path),
                **pre_commit.variables_for(job.folder, self._environment.owner_root),
            },
            heavy=True,
            sandbox=self._sandbox.command(job.folder, all_steps, Access(writable=(checkout.path,))),
        )
        job.start(spec, self._environment.inherited())

    def finish(self, name: str) -> dict[str, tuple[StepResult | None, Path]]:
        """Clears up after an ended job. For each check: the step that decided it (None if cut off), and its log."""
        job = self.job(name)
        if job.state() == "lost":
            job.sweep()
        self._checkout(name).remove()
        self._sandbox.clear(job.folder)
        spec, progress = job.spec(), job.progress()
        ended = {result.name: result for result in (progress.steps if progress else ())}
        failed_setup = next((step for step in spec.steps if step.name == SETUP and _failed(ended.get(SETUP))), None)
        outcomes = {}
        for check in (step for step in spec.steps if step.role == "work"):
            decisive = failed_setup or check
            log = job.folder / decisive.log
            _append_once(log, _ending(decisive, ended.get(decisive.name)))
            outcomes[check.name.removeprefix("check ")] = (ended.get(decisive.name), log)
        return outcomes

    def _checkout(self, name: str) -> Worktree:
        return Worktree(self._clone, self._paths.worktrees / f"checks-{name}")


def _check_step(position: int, name: str, check: schema.CheckSettings) -> Step:
    return Step(f"check {name}", argv_of(check.run), f"check-{position}.log", check.timeout_seconds)


def _failed(result: StepResult | None) -> bool:
    return result is not None and not result.ok


# Logs are framed as GitHub Actions frames them, so that one reader serves both forges.


def _heading(command: schema.Command) -> str:
    lines = shell_line(command).splitlines() or [""]
    script = "".join(f"\x1b[36;1m{line}\x1b[0m\n" for line in lines)
    return f"##[group]Run {lines[0]}\n{script}shell: /bin/sh -c {{0}}\n##[endgroup]\n"


def _ending(step: Step, result: StepResult | None) -> str:
    if result is None:
        return "\n##[error]The runner has received a shutdown signal. The job was killed, or the machine restarted.\n"
    if result.status == "no_room":
        return "\n##[error]No space left on device\n"
    if result.status == "timed_out":
        return f"\n##[error]The step '{step.name}' has timed out after {step.timeout_seconds:g} seconds.\n"
    return "" if result.ok else f"\n##[error]Process completed with exit code {result.exit_code}.\n"


def _append_once(log: Path, text: str) -> None:
    ending = text.encode()
    with log.open("a+b") as file:
        file.seek(max(0, file.tell() - len(ending)))
        if file.read() != ending:
            file.write(ending)
