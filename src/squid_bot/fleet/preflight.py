"""What `up` checks and says before it starts."""

import os
from pathlib import PurePath

from squid_bot.agents.agent import Agent
from squid_bot.agents.catalog import agents_in
from squid_bot.config.fleet_file import FleetCaps
from squid_bot.config.schema import STATUS_PREFIX, Command, PromoterSettings
from squid_bot.errors import UsageError
from squid_bot.fleet.cluster import check_cluster
from squid_bot.fleet.repository import Repository
from squid_bot.forge.model import Base
from squid_bot.jobs.commands import missing_program, own_script, shell_line
from squid_bot.jobs.preparation import files_to_copy
from squid_bot.promoter.brief import load_template
from squid_bot.text import counted, listing, one_line


def check_this_box(repository: Repository) -> None:
    """Raises on what would make every run or check fail, and needs no forge to be found."""
    load_template(repository.config.promoter)
    if not repository.is_hosted:
        repository.forge.prepare()
        check_local_checks(repository)
    check_posted_checks(repository)
    if not repository.config.temporal.address:  # the agents need to be installed only where they run
        check_agents(repository)


def check_ready(repository: Repository) -> Base:
    """The same for the rest."""
    base = repository.forge.snapshot().base
    check_conventions(repository)
    if repository.posts_statuses:
        _check_the_first_script(repository)
    if repository.config.temporal.address:
        check_cluster(repository)
    else:
        check_agents_scripts(repository)
    return base


def check_conventions(repository: Repository) -> None:
    """The fleet commits through the owner's filters, and merges through their drivers, so those must run."""
    conventions = repository.clone.conventions()
    programs = {name: line for name, line in conventions.programs.items() if missing_program(line, os.environ)}
    if not programs:
        return
    tip = repository.clone.fetch(repository.forge.base_branch)
    attributes = b"\n".join([conventions.attributes, *repository.clone.attribute_files(tip).values()])
    for setting, line in programs.items():
        kind, _, name = setting.rpartition(".")[0].partition(".")
        if os.fsencode(f"{kind}={name}") in attributes.split():
            raise UsageError(
                f"git's setting {setting} needs `{missing_program(line, os.environ)}`, which is not on PATH; "
                "install it, or correct that setting"
            )


def check_agents(repository: Repository) -> None:
    config, setup = repository.config, repository.config.promoter.setup
    files_to_copy(config.promoter, repository.environment.owner_root)
    repository.sandbox.require(for_a_model=any(agent.is_model for agent in agents_in(config)))
    if setup:
        _require_program("setup", setup, repository)
    for agent in agents_in(config):
        if agent.is_model or not setup:  # which may install the program
            _require_program(f"agent {agent.name}", agent.own_command(), repository)


def check_agents_scripts(repository: Repository) -> None:
    for agent in agents_in(repository.config):
        _require_script(f"agent {agent.name}", agent.own_command(), repository)


def check_local_checks(repository: Repository) -> None:
    _check_their_settings(repository)
    _check_the_first_script(repository)


def check_posted_checks(repository: Repository) -> None:
    """As far as that needs no forge."""
    if repository.posts_statuses:
        _check_their_settings(repository)


def _check_their_settings(repository: Repository) -> None:
    checks, place = repository.config.checks, repository.config_path or "squid-bot.toml"
    if not checks:
        fix = (
            f"give {place} a [checks.test] table with a `run` command"
            if repository.config_path
            else "run `squid-bot init`"
        )
        raise UsageError(f"no checks can verify an edit; {fix}")
    required = repository.config.shepherd.required_checks
    ours = [name for name in required if name.startswith(STATUS_PREFIX) or not repository.is_hosted]
    if undefined := [name for name in ours if name not in checks]:
        raise UsageError(f"{place}: required_checks names {listing(undefined)}, which no [checks.NAME] defines")
    for name, check in () if repository.config.promoter.setup else checks.items():
        _require_program(f"check {name}", check.run, repository)


def _check_the_first_script(repository: Repository) -> None:
    checks = repository.config.checks
    first = next(iter(checks))  # a later one may run what an earlier one builds
    _require_script(f"check {first}", checks[first].run, repository)


def _require_program(purpose: str, command: Command, repository: Repository) -> None:
    if program := missing_program(command, repository.environment.inherited()):
        raise UsageError(f"{purpose} needs `{program}`, which is not on PATH; install it, or correct squid-bot.toml")


def _require_script(purpose: str, command: Command, repository: Repository) -> None:
    if script := uncommitted_script(command, repository):
        raise UsageError(f"{purpose} runs {script}, which {repository.forge.base_branch} does not hold; commit it")


def uncommitted_script(command: Command, repository: Repository) -> str | None:
    """A program given by its path in the repository, which a fresh checkout would lack."""
    script, settings = own_script(command), repository.config.promoter
    if script is None or settings.setup or settings.copy_files:  # either may bring it
        return None
    tip = repository.clone.fetch(repository.forge.base_branch)
    reachable = {str(place) for place in (PurePath(script), *PurePath(script).parents)}  # through a link or submodule
    return script if reachable.isdisjoint(repository.clone.paths(tip)) else None


def introduction(repository: Repository, base: Base) -> dict[str, str]:
    """What the fleet works on, with what, and within which caps."""
    config, forge, settings = repository.config, repository.forge, repository.config.promoter
    tip = repository.clone.fetch(forge.base_branch)
    subject = repository.clone.commit_at(tip).subject
    uncommitted = repository.checkout.uncommitted() if repository.checkout else []
    agents = agents_in(config)
    required = sorted({*base.required, *config.shepherd.required_checks})
    caps = [
        counted(repository.max_workers, "worker"),
        counted(repository.environment.pool.size, "heavy slot"),
        f"{settings.max_run_minutes:g} min a run",
        *_caps_on_money([agent for agent in agents if agent.is_model], settings),
        f"{counted(settings.max_fix_runs, 'fix run')} a PR",
    ]
    lines = {
        "repository": f"{repository.identity}, on {forge.name}",
        "base": f"{forge.base_branch} at {tip[:8]} ({one_line(subject, 60)})",
        "uncommitted": f"agents will not see {listing(uncommitted)}" if uncommitted else "",
        "rules": _missing_rules(repository, tip),
        "agent": ", then ".join(_described(agent) for agent in agents if agent.name in config.agent_names),
        "reviewer": ", ".join(_described(agent) for agent in agents if agent.name == settings.reviewer),
        "checks": ", ".join(required) or "none is required, so nothing can merge; set [shepherd] required_checks",
        "sandbox": repository.sandbox.described(),
        "workers": f"on other machines, through {config.temporal.address}" if config.temporal.address else "",
        "caps": ", ".join(caps),
        "fleet's caps": _fleets_caps(repository.fleet.promoter),
    }
    return {name: one_line(line) for name, line in lines.items() if line}


def _fleets_caps(caps: FleetCaps) -> str:
    parts = (
        counted(caps.max_workers, "worker") if caps.max_workers is not None else "",
        f"${caps.max_day_usd:g} a day" if caps.max_day_usd else "",
        f"{caps.max_usage:.0%} of a subscription" if caps.max_usage else "",
    )
    return ", ".join(filter(None, parts))


def _caps_on_money(models: list[Agent], settings: PromoterSettings) -> list[str]:
    """Only those that are enforced."""
    run, day = f"${settings.max_run_usd:g} a run", f"${settings.max_day_usd:g} a day"
    loose = [agent.name for agent in models if agent.capping in ("never", "where it reports its cost")]
    estimated = [agent.name for agent in models if agent.capping == "on an estimate"]
    if estimated:
        run += f" (estimated for {listing(estimated)})"
    caps = [run, day] if len(loose) < len(models) else []
    if loose:
        caps.append(f"no cap on what one run of {listing(loose)} spends, and none starts once {day} is spent")
    return caps


def _missing_rules(repository: Repository, tip: str) -> str:
    """Empty if agents get the rules, or if the owner has none."""
    name = repository.config.promoter.rules_file
    is_expected = name != PromoterSettings().rules_file or (repository.root / name).is_symlink()
    if is_expected and repository.clone.read(tip, name) is None:
        return f"agents get none, as {repository.forge.base_branch} has no file {name}"
    return ""


def _described(agent: Agent) -> str:
    detail = agent.settings.model if agent.is_model else one_line(shell_line(agent.own_command()), 60)
    return f"{agent.name} ({detail})" if detail else agent.name
