"""Writes a first config from what the repository shows."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import tomlkit
from msgspec.structs import replace
from tomlkit.items import Table

from squid_bot.agents.acp import KNOWN_ACP
from squid_bot.agents.catalog import ADAPTERS
from squid_bot.config.schema import STATUS_PREFIX, CheckSettings
from squid_bot.config.source import FILE_NAME
from squid_bot.errors import Refused, ServiceError, SquidError
from squid_bot.evidence.commands import KNOWN_RUNNER, spelled_out
from squid_bot.fleet.repository import Repository
from squid_bot.forge import catalog
from squid_bot.forge.model import CommitChecks, Snapshot
from squid_bot.git import pre_commit
from squid_bot.git.conventions import Conventions
from squid_bot.setup.clean_checkout import failures_of
from squid_bot.setup.habits import Toolchain, guess_toolchain, habits_of, recently_merged
from squid_bot.text import listing

A_CHECK = '  [checks.test]\n  run = "make test"'


@dataclass
class Draft:
    path: Path
    text: str = ""
    advice: list[str] = field(default_factory=list)  # what is left for the owner to do


def on_its_forge(repository: Repository) -> Repository:
    """With no config, origin's address may not tell which forge it is. Then its server is asked."""
    if repository.is_hosted or repository.config_path:
        return repository
    settings = catalog.discover(repository.checkout, repository.clock)
    return Repository(repository.folder, repository.clock, settings=settings) if settings else repository


def draft_config(repository: Repository, before_a_trial: Callable[[str], None] | None = None) -> Draft:
    """`before_a_trial` hears of each command that is about to be run. Without it, none is."""
    root = repository.root
    if (root / FILE_NAME).exists() or (root / FILE_NAME).is_symlink():
        raise Refused(f"{root / FILE_NAME} already exists and was left as it is; `squid-bot doctor` checks it")
    draft, document, toolchain = Draft(root / FILE_NAME), tomlkit.document(), guess_toolchain(root)
    document.add(tomlkit.comment("Written by `squid-bot init`. `squid-bot doctor` checks it."))
    document.add(tomlkit.nl())
    if hosting := repository.hosting:
        document["repository"] = _table(**{key: (value, "") for key, value in hosting.place.settings.items()})
        shepherd = _shepherd(repository, draft)
        if not _checks_here(repository):
            _add_verify(shepherd, repository, toolchain, draft, before_a_trial)
        if shepherd:
            document["shepherd"] = shepherd
    else:
        document["repository"] = _local_repository(repository, draft)
    document["promoter"] = _promoter(toolchain, draft)
    if _checks_here(repository):
        document["checks"] = _checks(toolchain, draft)
    tests_run_here = _checks_here(repository) or "verify" in document.get("shepherd", {})
    if toolchain.test and tests_run_here and not _leads_to_a_known_runner(toolchain.test, root):
        document["evidence"] = _table(test=(toolchain.test, "its runner is not known, so only its exit code counts"))
    _offer_pre_commit(repository, document, draft)
    draft.text = tomlkit.dumps(document)
    return draft


def write_config(repository: Repository, draft: Draft) -> None:
    with draft.path.open("x", encoding="utf-8") as file:
        file.write(draft.text)
    if repository.hosting:
        try:
            repository.forge.prepare(repository.config.promoter.tiers)
            draft.advice.append(f"The shepherd: and squid: labels are on {repository.forge.name}.")
        except ServiceError as error:
            draft.advice.append(f"The labels are not made yet: {error}")
        draft.advice += filter(None, [repository.hosting.place.advice])


def _checks_here(repository: Repository) -> bool:
    return repository.hosting is None or repository.hosting.place.runs_checks_by_default


def _local_repository(repository: Repository, draft: Draft) -> Table:
    base = repository.checkout.default_branch() if repository.checkout else None
    table = _table(forge=("local", "issues and PRs are kept on this machine"), base=(base, ""))
    draft.advice += catalog.advice_on_origin(repository.checkout)
    if base is None:
        table.add(tomlkit.comment('base = "BRANCH"'))
        draft.advice.append("No branch has a usual name for the main one. Set `base` to the one to merge into.")
    return table


def _shepherd(repository: Repository, draft: Draft) -> Table:
    """It never weakens a check: what to ignore or to let skip is the owner's choice."""
    try:
        snapshot = repository.forge.snapshot()
        habits, base = habits_of(_checked_heads(repository, snapshot)), snapshot.base
    except ServiceError as error:
        draft.advice.append(f"Fill in required_checks yourself, as {repository.forge.name} could not be read: {error}")
        return _table(required_checks=([], "fill these in"))
    required = [name for name in habits.required if not name.startswith(STATUS_PREFIX)]  # those follow from [checks]
    if not (required or base.required or _checks_here(repository)):
        draft.advice.append("No check has passed on most recent merges. Fill in required_checks, or nothing merges.")
    if often_red := [name for name in habits.often_red if name not in base.required]:
        draft.advice.append(
            f"Most recent merges were made with {listing(often_red)} failing. The fleet does not merge over a new "
            "failure; if one of these means nothing, list it in [shepherd] ignore_checks."
        )
    nothing_found = "what branch protection requires is added" if base.required else "fill these in"
    method = next(iter(base.merge_methods), None)
    return _table(
        required_checks=(
            required or (None if _checks_here(repository) else []),
            "ran on every recent pull request" if required else nothing_found,
        ),
        merge_method=(None if method == "squash" else method, "the repository does not allow squashing"),
    )


def _checked_heads(repository: Repository, snapshot: Snapshot) -> list[CommitChecks]:
    """Pull requests show best what one gets. The base also has checks that none does, such as a deployment's."""
    ready = [pr for pr in reversed(snapshot.pull_requests) if not pr.draft and pr.base == snapshot.base.name]
    if heads := [pr.checks for pr in recently_merged(repository) or ready if pr.checks.checks]:
        return heads
    inspection = repository.forge.inspection
    return list(map(inspection.as_on_a_pull_request, snapshot.base.commits)) if inspection else []


def _add_verify(
    table: Table, repository: Repository, toolchain: Toolchain, draft: Draft, announce: Callable[[str], None] | None
) -> None:
    """A command that fails here would stop every merge, so it is turned on only once it has passed."""
    purpose = "tests the base branch plus the PR on this machine, when the base has moved"
    command = toolchain.test or "make test"
    if toolchain.test is None:
        obstacle = "no test command was found"
    elif announce is None:
        obstacle = f"`{command}` has not been tried; if it passes here, `init` turns verify on"
    else:
        announce(command)
        obstacle = _why_it_fails(command, toolchain, repository)
    if obstacle:
        table.add(tomlkit.comment(f"verify = {tomlkit.item(command).as_string()} # {purpose}"))
        draft.advice.append(
            f"Set verify, or two pull requests that break each other can both merge. It is off, as {obstacle}."
        )
    else:
        table.add("verify", tomlkit.item(command).comment(purpose))


def _why_it_fails(command: str, toolchain: Toolchain, repository: Repository) -> str:
    """Empty if it passes."""
    settings = replace(repository.config.promoter, setup=toolchain.setup)
    try:
        failures = failures_of({"verify": CheckSettings(command)}, settings, repository)
    except SquidError as error:
        return f"`{command}` could not be tried: {error}"
    return "".join(f"`{command}` fails on a clean checkout: {why} (see {log})" for why, log in failures.values())


def _promoter(toolchain: Toolchain, draft: Draft) -> Table:
    programs = {name: adapter.default_program for name, adapter in ADAPTERS.items()}
    programs |= {name: known.command[0] for name, known in KNOWN_ACP.items()}
    installed = [name for name, program in programs.items() if shutil.which(program)]
    if not installed:
        draft.advice.append("No agent is installed. Install one, or define any program as one with [agents.NAME].")
    return _table(
        agent=(installed[0] if installed else "claude", f"installed: {', '.join(installed) or 'none'}"),
        max_workers=(2, ""),
        max_day_usd=(50, ""),
        setup=(toolchain.setup, "prepares each fresh checkout"),
    )


def _checks(toolchain: Toolchain, draft: Draft) -> Table:
    checks = tomlkit.table(is_super_table=True)
    if toolchain.lint:
        checks["lint"] = _table(run=(toolchain.lint, ""), draft=(True, "cheap, so it runs on drafts too"))
    if toolchain.test:
        checks["test"] = _table(run=(toolchain.test, ""))
    else:
        draft.advice.append(f"No test command was found, and nothing merges without a check. Add one:\n\n{A_CHECK}")
    return checks


def _leads_to_a_known_runner(command: str, root: Path) -> bool:
    def read(name: str) -> bytes | None:
        return (root / name).read_bytes() if (root / name).is_file() else None

    return KNOWN_RUNNER.search(spelled_out(command, read)) is not None


def _offer_pre_commit(repository: Repository, document: tomlkit.TOMLDocument, draft: Draft) -> None:
    """The fleet's commits run no hook, so the owner's guard holds only as a check."""
    if not (repository.checkout and Conventions.of(repository.checkout.root).pre_commit_hook):
        return
    command = tomlkit.string(pre_commit.as_a_check(repository.checkout.default_branch() or "main"))
    if not _checks_here(repository):
        draft.advice.append(f"To hold PRs to your pre-commit hook, set [shepherd] verify = {command.as_string()}")
    else:
        check = _table(run=(command, "your own hook, on what the PR changes"), draft=(True, ""))
        cast(Table, document["checks"])["pre-commit"] = check
        draft.advice.append("Your pre-commit hook is now the check `pre-commit`. Remove that if it should not apply.")


def _table(**entries: tuple[object, str]) -> Table:
    """Each is a value, left out if None, and its comment."""
    table = tomlkit.table()
    for key, (value, comment) in entries.items():
        if value is not None:
            item = tomlkit.item(value)
            table.add(key, item.comment(comment) if comment else item)
    return table
