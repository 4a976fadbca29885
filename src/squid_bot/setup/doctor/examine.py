"""Runs every examination, and holds those of the repository: can the fleet work on it, and would anything merge?

An examination that cannot be made is a finding too.
"""

import re
from collections.abc import Callable, Iterator, Sequence

import tomlkit

from squid_bot.checks.trials import verify_commands
from squid_bot.config.schema import CheckSettings, Shepherd
from squid_bot.errors import SquidError
from squid_bot.evidence.commands import KNOWN_RUNNER, command_for_tests, spelled_out
from squid_bot.finding import Finding
from squid_bot.fleet.preflight import check_conventions, check_local_checks
from squid_bot.fleet.repository import Repository
from squid_bot.forge.model import Base, PullRequest, Snapshot
from squid_bot.git import pre_commit
from squid_bot.integrase.policy import refusal_of
from squid_bot.jobs.commands import shell_line
from squid_bot.jobs.preparation import SETUP
from squid_bot.setup.clean_checkout import failures_of
from squid_bot.setup.doctor import machine
from squid_bot.setup.habits import recently_merged
from squid_bot.text import counted, listing, one_line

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


def examine(repository: Repository, quick: bool) -> Iterator[Finding]:
    for subject, examination in OF_THE_MACHINE.items():
        yield from _guarded(subject, examination, repository)
    access = list(_guarded("forge", forge_access, repository))
    yield from access
    if any((finding.subject, finding.status) == ("forge", "ok") for finding in access):
        yield from _guarded("checks", checks, repository)
        yield from _guarded("evidence", evidence, repository)
        yield from _guarded("git settings", git_settings, repository)
        yield from () if quick else _guarded(_plain(repository), plain_main, repository)


def _guarded(subject: str, examination: Examination, repository: Repository) -> Iterator[Finding]:
    try:
        yield from examination(repository)
    except (SquidError, OSError) as error:
        problem, _, fix = str(error).rpartition("; ")  # our errors end with what to do
        yield Finding(subject, "fault", problem or fix, fix if problem else "mend that, then run this again")


def forge_access(repository: Repository) -> Iterator[Finding]:
    forge = repository.forge
    if forge.inspection:
        yield from forge.inspection.login()
    base = forge.snapshot().base
    repository.clone.track(base.name, base.tip)
    yield Finding("forge", "ok", f"{repository.identity} on {forge.name}, merging into {base.name}")


def checks(repository: Repository) -> Iterator[Finding]:
    forge = repository.forge
    snapshot, merged = forge.snapshot(), recently_merged(repository)
    required = sorted({*snapshot.base.required, *repository.config.shepherd.required_checks})
    if forge.inspection:
        yield from forge.inspection.reads(snapshot, merged)
    if forge.runs_checks_here:
        check_local_checks(repository)
    own = repository.config.checks.keys() if forge.runs_checks_here else frozenset[str]()
    yield from _unknown_checks([name for name in required if name not in own], [*snapshot.pull_requests, *merged])
    if not own:
        yield from _weak_spots(repository.config.shepherd, required, snapshot, merged)
    if forge.inspection:
        yield from forge.inspection.set_up(snapshot.base)
    yield from _merge_method(repository.config.shepherd, snapshot.base)
    if required:
        yield Finding("checks", "ok", f"required: {', '.join(required)}")
        checked = [pr for pr in merged if not repository.posts_statuses or all(map(pr.checks.named, own))]
        yield from _replay(repository, checked, snapshot.base)
    else:
        yield Finding("checks", "fault", "none is required, so nothing can merge", "set [shepherd] required_checks")


def evidence(repository: Repository) -> Iterator[Finding]:
    config, tip = repository.config, repository.clone.fetch(repository.forge.base_branch)

    def read(path: str) -> bytes | None:
        return repository.clone.contents(f"{tip}:{path}")

    if (check := command_for_tests(config, read)) is None:
        detail = "no test command is known, so only the diff is judged, and edits to code merge as unproven"
        likely = config.checks.get("test")
        value = f" = {tomlkit.item(shell_line(likely.run)).as_string()}" if likely else ""
        yield Finding("evidence", "warning", detail, f"set [evidence] test{value}")
        return
    command = one_line(shell_line(check.run), 80)
    runner = KNOWN_RUNNER.search(spelled_out(shell_line(check.run), read))
    if runner and not re.match("go|cargo", runner[0]):
        yield Finding("evidence", "ok", f"measured with `{command}`")
    elif runner or config.evidence.junit:
        detail = f"`{command}` is measured test by test, but with no mutants, so fixes and features merge as unproven"
        yield Finding("evidence", "warning", detail, "nothing; docs/evidence.md lists what each runner gets")
    else:
        detail = f"`{command}` is judged by its exit code alone, so fixes and features merge as unproven"
        yield Finding("evidence", "warning", detail, "have it write JUnit XML, and set [evidence] junit")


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


def _weak_spots(
    settings: Shepherd, required: Sequence[str], snapshot: Snapshot, merged: Sequence[PullRequest]
) -> Iterator[Finding]:
    seen = {check.name for pr in (*snapshot.pull_requests, *merged) for check in pr.checks.checks}
    if ignored := sorted(name for name in seen if settings.lists_as_ignored(name) and name not in required):
        detail = f"a pull request merges even when {listing(ignored, 12)} fails"
        yield Finding("checks", "warning", detail, "take out of ignore_checks any that you did not choose to ignore")
    if settings.verify is None:
        detail = (
            "verify is not set, so two pull requests that pass alone and break each other both merge, and up to "
            f"{settings.max_unverified_merges} merge before {snapshot.base.name} shows it"
        )
        yield Finding("verify", "warning", detail, "set [shepherd] verify to your test command")


def _merge_method(settings: Shepherd, base: Base) -> Iterator[Finding]:
    if not base.merge_methods:
        yield Finding("merging", "fault", f"the rules of {base.name} leave no merge method", "allow one")
    elif settings.merge_method not in (None, *base.merge_methods):
        detail = f"merge_method is {settings.merge_method}, which {base.name} does not allow"
        yield Finding("merging", "fault", detail, f"remove it, or set it to {' or '.join(base.merge_methods)}")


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


def _plain(repository: Repository) -> str:
    return f"plain {repository.forge.base_branch}"


def plain_main(repository: Repository) -> Iterator[Finding]:
    config = repository.config
    commands = {**(config.checks if repository.forge.runs_checks_here else {}), **verify_commands(config, False)}
    commands |= (
        {"evidence": CheckSettings(config.evidence.test)}
        if config.evidence.test and all(it.run != config.evidence.test for it in commands.values())
        else {}
    )
    if not (commands or config.promoter.setup):
        return
    commands = commands or {SETUP: CheckSettings("true")}
    failures = failures_of(commands, config.promoter, repository)
    for check, (why, log) in failures.items():
        fix = f"mend it, or `setup` and `copy_files`; the log is {log}"
        yield Finding(_plain(repository), "fault", f"{check} fails on a clean checkout: {why}", fix)
    if not failures:
        yield Finding(_plain(repository), "ok", f"{listing(commands)} passed on a clean checkout")
