"""Runs every examination, and holds those of the repository: can the fleet work on it, and would anything merge?

An examination that cannot be made is a finding too.
"""

import os
from collections.abc import Callable, Iterator, Sequence

import tomlkit

from squid_bot.checks.trials import verify_commands
from squid_bot.clock import HOUR
from squid_bot.config.schema import CheckSettings
from squid_bot.errors import SquidError
from squid_bot.files import remove_tree
from squid_bot.fleet.preflight import check_conventions, check_local_checks
from squid_bot.fleet.repository import Repository
from squid_bot.forge.model import Base, PullRequest
from squid_bot.git import pre_commit
from squid_bot.integrase.policy import refusal_of
from squid_bot.jobs.commands import shell_line
from squid_bot.jobs.preparation import SETUP
from squid_bot.setup.doctor import machine
from squid_bot.setup.doctor.finding import Finding
from squid_bot.setup.habits import recently_merged
from squid_bot.text import counted, listing, one_line
from squid_bot.triage.classify import digest_log

Examination = Callable[[Repository], Iterator[Finding]]
OF_THE_MACHINE: dict[str, Examination] = {
    "git": machine.git,
    "agents": machine.agents,
    "sandbox": machine.sandbox,
    "sensors": machine.sensors,
    "state": machine.state,
    "phone": machine.phone,
    "cluster": machine.cluster,
}

WORKFLOWS = ".github/workflows/"


def examine(repository: Repository, quick: bool) -> Iterator[Finding]:
    for subject, examination in OF_THE_MACHINE.items():
        yield from _guarded(subject, examination, repository)
    access = list(_guarded("forge", forge_access, repository))
    yield from access
    if all(finding.status != "fault" for finding in access):
        yield from _guarded("checks", checks, repository)
        yield from _guarded("git settings", git_settings, repository)
        yield from () if quick else _guarded("plain main", plain_main, repository)


def _guarded(subject: str, examination: Examination, repository: Repository) -> Iterator[Finding]:
    try:
        yield from examination(repository)
    except (SquidError, OSError) as error:
        problem, _, fix = str(error).rpartition("; ")  # our errors end with what to do
        yield Finding(subject, "fault", problem or fix, fix if problem else "mend that, then run this again")


def forge_access(repository: Repository) -> Iterator[Finding]:
    """Each call needs another permission. Making the labels is the only honest test of writing."""
    forge, now = repository.forge, repository.clock.now()
    base = forge.snapshot().base
    forge.prepare(repository.config.promoter.tiers)
    forge.issues(repository.config.promoter.tiers)
    forge.ci.workflow_runs(now - HOUR, now)
    repository.clone.track(base.name, base.tip)
    yield Finding("forge", "ok", f"{repository.identity} on {forge.name}, merging into {base.name}")


def checks(repository: Repository) -> Iterator[Finding]:
    snapshot, merged = repository.forge.snapshot(), recently_merged(repository)
    required = sorted({*snapshot.base.required, *repository.config.shepherd.required_checks})
    if repository.forge.runs_checks_here:
        check_local_checks(repository)
    else:
        yield from _unknown_checks(required, [*snapshot.pull_requests, *merged])
        yield from _draft_workflows(repository, snapshot.base)
    if required:
        yield Finding("checks", "ok", f"required: {', '.join(required)}")
        yield from _replay(repository, merged, snapshot.base)
    else:
        yield Finding("checks", "fault", "none is required, so nothing can merge", "set [shepherd] required_checks")


def git_settings(repository: Repository) -> Iterator[Finding]:
    """What the owner's own git does to a commit, and the fleet's must do too."""
    check_conventions(repository)
    hook, config = repository.clone.conventions().pre_commit_hook, repository.config
    checks = {**(config.checks if repository.forge.runs_checks_here else {}), **verify_commands(config, False)}
    lines = [shell_line(check.run) for check in checks.values()]
    if hook and not any(pre_commit.VARIABLE in line or "pre-commit" in line for line in lines):
        command = tomlkit.item(pre_commit.as_a_check(repository.forge.base_branch)).as_string()
        place = "[checks.pre-commit] run" if repository.forge.runs_checks_here else "[shepherd] verify"
        detail = "your pre-commit hook is not a check, so the fleet's commits skip it"
        yield Finding("pre-commit", "warning", detail, f"set {place} = {command}")


def _unknown_checks(required: Sequence[str], prs: Sequence[PullRequest]) -> Iterator[Finding]:
    seen = {check.name for pr in prs for check in pr.checks.checks}
    if (unseen := [name for name in required if name not in seen]) and seen:
        fix = f"correct required_checks; the names that report are {listing(sorted(seen), 12)}"
        yield Finding("checks", "fault", f"{listing(unseen)} has not reported on any recent pull request", fix)
    elif unseen:
        fix = "open a pull request, then run this again"
        yield Finding("checks", "warning", "no recent pull request has a check, so the names cannot be confirmed", fix)


def _draft_workflows(repository: Repository, base: Base) -> Iterator[Finding]:
    tip = repository.clone.fetch(base.name)
    for path in (path for path in repository.clone.paths(tip) if path.startswith(WORKFLOWS)):
        lines = (repository.clone.read(tip, path) or "").splitlines()
        text = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
        if "pull_request.draft" in text and "ready_for_review" not in text and "workflow_call" not in text:
            detail = f"{path} skips work on drafts, and does not run again when one is released"
            yield Finding("drafts", "fault", detail, "add ready_for_review to its pull_request types")


def _replay(repository: Repository, merged: Sequence[PullRequest], base: Base) -> Iterator[Finding]:
    refusals = {pr.number: refusal_of(pr, repository.config.shepherd, base, repository.clock.now()) for pr in merged}
    for pr in (pr for pr in merged if refusals[pr.number]):
        detail = f"PR #{pr.number} “{one_line(pr.title, 60)}” would have been refused: {refusals[pr.number]}"
        yield Finding(
            "replay", "warning", detail, "if it was right to merge, adjust required_checks, may_skip or ignore_checks"
        )
    if merged:
        accepted = sum(reason is None for reason in refusals.values())
        yield Finding("replay", "ok", f"the policy accepts {accepted} of the last {counted(len(merged), 'merged PR')}")


def plain_main(repository: Repository) -> Iterator[Finding]:
    """Runs `setup` and the checks that run here on a clean checkout, just as the fleet will."""
    config = repository.config
    commands = {**(config.checks if repository.forge.runs_checks_here else {}), **verify_commands(config, False)}
    if not (commands or config.promoter.setup):
        return
    jobs, name = repository.check_jobs, f"doctor-{os.getpid()}"
    remove_tree(jobs.job(name).folder)
    jobs.start(
        name, repository.clone.fetch(repository.forge.base_branch), commands or {SETUP: CheckSettings("true")}, "doctor"
    )
    try:
        jobs.job(name).wait()
    finally:  # after Ctrl-C, or it would keep its heavy slot
        jobs.job(name).ask_to_stop()
    outcomes = jobs.finish(name, list(commands or [SETUP]))
    failed = {
        SETUP if it and it.name == SETUP else check: log for check, (it, log) in outcomes.items() if not (it and it.ok)
    }
    for check, log in failed.items():
        failure = digest_log(log, check, config)
        detail = f"{check} fails on a clean checkout: {listing((*failure.tests, *failure.errors), 2)}"
        yield Finding(
            "plain main", "fault", one_line(detail, 400), f"mend it, or `setup` and `copy_files`; the log is {log}"
        )
    if not failed:
        yield Finding("plain main", "ok", f"{listing(outcomes)} passed on a clean checkout")
