"""Runs the configured checks on a clean checkout of one commit, as a detached job in a heavy slot."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from squid_bot.config import schema
from squid_bot.config.paths import StatePaths
from squid_bot.errors import NoRoom
from squid_bot.files import is_nearly_full
from squid_bot.git import pre_commit
from squid_bot.git.clone import Clone
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.bell import Bell
from squid_bot.jobs.checkouts import Checkouts
from squid_bot.jobs.commands import argv_of, shell_line
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import Job, JobSpec, Progress, Step, StepResult
from squid_bot.jobs.ports import lease_ports
from squid_bot.jobs.preparation import SETUP, SETUP_LOG, setup_steps, teardown_steps, why_setup_failed
from squid_bot.jobs.sandbox.policy import Access, Sandbox
from squid_bot.text import one_line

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
        self._checkouts = Checkouts("checks", promoter, paths, clone, environment)

    def job(self, name: str) -> Job:
        return Job(self._paths.checks / name)

    def is_taken(self, name: str) -> bool:
        return (self._paths.checks / name).exists()

    def recipe(self, checks: Mapping[str, schema.CheckSettings]) -> str:
        """Stands for all that the config says about running these, so that a result does not outlive a change to it."""
        commands = [(name, check.run, float(check.timeout_seconds)) for name, check in checks.items()]
        preparation = (self._promoter.setup, self._promoter.copy_files, self._promoter.pass_env)
        opened = (*self._promoter.sandbox_writable, *self._promoter.sandbox_readable, *self._promoter.setup_readable)
        settings = (commands, preparation, (*opened, *self._promoter.setup_env))
        return hashlib.sha256(repr(settings).encode()).hexdigest()[:12]

    def start(
        self,
        name: str,
        commit: str,
        checks: Mapping[str, schema.CheckSettings],
        label: str,
        readable: tuple[Path, ...] = (),
    ) -> None:
        """If the commit cannot be made ready, the job ends as one whose set-up failed, so that it holds up no other."""
        job = self.job(name)
        job.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._start(job, commit, checks, label, readable)
        except Exception as error:
            if isinstance(error, NoRoom) or is_nearly_full(job.folder):
                raise
            words = f"error: the checkout could not be prepared: {one_line(str(error))}\n"
            (job.folder / SETUP_LOG).write_text(words, encoding="utf-8")
            job.end_unstarted(SETUP, Bell(self._paths.bell))

    def _start(
        self, job: Job, commit: str, checks: Mapping[str, schema.CheckSettings], label: str, readable: tuple[Path, ...]
    ) -> None:
        checkout = self._checkout(job.folder.name)
        is_main = self._clone.is_tracked_tip(commit)
        plan = self._checkouts.make(checkout, commit, commit, for_setup=True, is_main=is_main)
        self._sandbox.discard_home(checkout)
        steps = [_check_step(position, *named) for position, named in enumerate(checks.items(), 1)]
        commands = [*(check.run for check in checks.values()), self._promoter.setup]
        for step, command in zip([*steps, *setup_steps(self._promoter)], commands, strict=False):
            (job.folder / step.log).write_text(_heading(command or ""), encoding="utf-8")
        all_steps = (*setup_steps(self._promoter), *steps, *teardown_steps(self._promoter))
        for_setup = self._environment.inherited(self._promoter.setup_env)
        all_steps, env = self._environment.for_steps(all_steps, {SETUP: for_setup})
        spec = JobSpec(
            label=OWN_CHECKS + label,
            cwd=str(checkout.path),
            steps=all_steps,
            bell=str(self._paths.bell),
            env={
                "CI": "true",
                "SQUID_BOT_PORT_BASE": str(lease_ports(job)),
                **self._environment.for_checkout(checkout.path),
                **pre_commit.variables_for(job.folder, self._clone.conventions().pre_commit_hook),
            },
            heavy=True,
            setup_plan=plan,
        )
        access = Access(readable, writable=(checkout.path, checkout.private.path))
        job.start(self._sandbox.confine("checks", spec, job.folder, checkout, {None: access}), env)

    def finish(self, name: str, checks: Sequence[str]) -> dict[str, tuple[StepResult | None, Path]]:
        """Clears up after an ended job. For each check: the step that decided it (None if cut off), and its log."""
        job = self.job(name)
        if job.state() == "lost":
            job.sweep()
        self._checkouts.release(self._checkout(name))
        self._sandbox.discard_home(self._checkout(name))
        self._sandbox.clear(job.folder)
        progress = job.progress() or Progress(pid=0)
        setup = progress.step(SETUP)
        if setup and not setup.ok:
            setup = replace(setup, hint=why_setup_failed(setup, job.folder / SETUP_LOG, self._promoter))
        outcomes: dict[str, tuple[StepResult | None, Path]] = {}
        for position, check in enumerate(checks, 1):
            own = progress.step(f"check {check}"), job.folder / f"check-{position}.log"
            outcomes[check] = (setup, job.folder / SETUP_LOG) if setup and not setup.ok else own
            _append_once(outcomes[check][1], _ending(outcomes[check][0]))
        return outcomes

    def _checkout(self, name: str) -> Worktree:
        return Worktree(self._clone, self._paths.worktrees / f"checks-{name}")


def _check_step(position: int, name: str, check: schema.CheckSettings) -> Step:
    return Step(f"check {name}", argv_of(check.run), f"check-{position}.log", check.timeout_seconds)


# Logs are framed as GitHub Actions frames them, so that one reader serves both forges.


def _heading(command: schema.Command) -> str:
    lines = shell_line(command).splitlines() or [""]
    script = "".join(f"\x1b[36;1m{line}\x1b[0m\n" for line in lines)
    return f"##[group]Run {lines[0]}\n{script}shell: /bin/sh -c {{0}}\n##[endgroup]\n"


def _ending(result: StepResult | None) -> str:
    if result is None:
        return "\n##[error]The runner has received a shutdown signal. The job was killed, or the machine restarted.\n"
    if result.status == "no_room":
        return "\n##[error]No space left on device\n"
    if result.status == "timed_out":
        seconds = result.seconds
        return f"\n##[error]The step '{result.name}' has timed out after {seconds:.0f} seconds.\n"
    hint = result.hint and f"\n##[error]{result.hint}"
    return "" if result.ok else f"{hint}\n##[error]Process completed with exit code {result.exit_code}.\n"


def _append_once(log: Path, text: str) -> None:
    ending = text.encode()
    with log.open("a+b") as file:
        file.seek(max(0, file.tell() - len(ending)))
        if file.read() != ending:
            file.write(ending)
