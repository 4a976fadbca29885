"""Examinations of this machine, and of what the fleet reaches from it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from squid_bot.agents.agent import Agent
from squid_bot.agents.catalog import agents_in
from squid_bot.agents.logins import SESSION_BUS
from squid_bot.api.following import Following
from squid_bot.box.status import read_box
from squid_bot.finding import Finding
from squid_bot.fleet.cluster import check_cluster, coordinate
from squid_bot.fleet.preflight import uncommitted_script
from squid_bot.fleet.repository import Repository
from squid_bot.git.command import require_recent_git
from squid_bot.jobs.commands import missing_program
from squid_bot.jobs.sandbox.policy import matching
from squid_bot.phone.exchange import Exchange
from squid_bot.phone.ntfy import Ntfy, Tokens, faults_of
from squid_bot.programs import TooSlow, run_program
from squid_bot.text import listing


def git(repository: Repository) -> Iterator[Finding]:
    require_recent_git()
    yield Finding("git", "ok", f"commits are by {repository.clone.identity}")


def _are_wanted(repository: Repository) -> bool:
    """A config with no word about agents may be for merging people's pull requests alone."""
    config = repository.config
    return bool(config.promoter.agent or config.agents) and not config.temporal.address


def agents(repository: Repository) -> Iterator[Finding]:
    status: Literal["warning", "fault"] = "fault" if _are_wanted(repository) else "warning"
    for agent in agents_in(repository.config):
        name, env = agent.name, repository.environment.inherited((*agent.passed_variables(), SESSION_BUS))
        if program := missing_program(agent.own_command(), env):
            yield Finding(
                f"agent {name}", status, f"`{program}` is not on PATH", "install it, or correct squid-bot.toml"
            )
        elif script := uncommitted_script(agent.own_command(), repository):
            yield Finding(f"agent {name}", status, f"a fresh checkout has no {script}", "commit it")
        else:
            yield _login(agent, env)


def _login(agent: Agent, env: dict[str, str]) -> Finding:
    subject, check = f"agent {agent.name}", None if agent.settings.command else agent.login_check()
    if flaw := agent.flaw_in_login():
        return Finding(
            subject, "warning", flaw, "log in to that cloud, unless this machine has a role of its own there"
        )
    if check is None:
        detail = "installed; it has no way to ask about its login" if agent.is_model else "installed"
        return Finding(subject, "ok", detail)
    try:
        logged_in = run_program(check, env=env).code == 0
    except (OSError, TooSlow) as error:
        return Finding(subject, "fault", f"it does not run: {error}", "reinstall it")
    if logged_in:
        return Finding(subject, "ok", "installed, and has a login")
    # A key in the environment or a custom provider works without one.
    has_key = any(name.endswith("_API_KEY") for name in env)
    return Finding(subject, "warning" if has_key else "fault", "it is not logged in", f"run `{check[0]}` and log in")


def sandbox(repository: Repository) -> Iterator[Finding]:
    settings, described = repository.config.promoter, repository.sandbox.described()
    repository.sandbox.require(
        for_a_model=_are_wanted(repository) and any(it.is_model for it in agents_in(repository.config))
    )
    if repository.sandbox.mechanism is None:
        yield Finding("sandbox", "warning", described, 'install bubblewrap, or use Linux 6.2+, with sandbox = "auto"')
        return
    yield Finding("sandbox", "ok", f"your home folder and your checkout are closed by {described}")
    for key in ("sandbox_readable", "sandbox_writable", "sandbox_hidden", "setup_readable"):
        for pattern in (it for it in getattr(settings, key) if not matching([it])):
            yield Finding("sandbox", "warning", f"{key}: nothing is at {pattern}", "correct it, or take it out")


def sensors(repository: Repository) -> Iterator[Finding]:
    box = read_box(repository.host)
    if any("pressure" in sensor for sensor in box.unknown):
        detail = "this kernel reports no pressure (PSI), so the box is judged by load and memory alone"
        yield Finding("sensors", "warning", detail, "boot Linux 4.20 or later with psi=1")
    else:
        yield Finding("sensors", "ok", "PSI is readable")
    if box.verdict == "RED":
        detail = f"it is RED, so nothing launches: {'; '.join(box.reasons)}"
        yield Finding("box", "warning", detail, "`box-status` names what is busiest")


def cluster(repository: Repository) -> Iterator[Finding]:
    if repository.config.temporal.address:
        check_cluster(repository)
        _, read_workers = coordinate(repository)
        if (workers := read_workers()).verdict == "GREEN":
            yield Finding("cluster", "ok", "the server answers, and a worker can take runs")
        else:
            yield Finding("cluster", "warning", workers.reason, "run `squid-bot worker` on a box with this version")


def state(repository: Repository) -> Iterator[Finding]:
    for place in dict.fromkeys([repository.paths.root, repository.store.database.path.parent]):
        if Path("/tmp") in place.parents:
            fix = "set SQUID_BOT_HOME, and any state_path, to a lasting folder"
            yield Finding("state", "warning", f"{place} is lost when /tmp is cleaned", fix)
        else:
            yield Finding("state", "ok", f"kept in {place}")


def phone(repository: Repository) -> Iterator[Finding]:
    settings = repository.config.comms
    if settings.hook and (program := missing_program(settings.hook, os.environ)):
        yield Finding("phone", "fault", f"the hook's `{program}` is not on PATH", "install it, or correct [comms] hook")
    if settings.server is None:
        return
    exchange = Exchange(Following(repository), lambda: [repository.folder])
    for party in exchange.parties().values():
        if len(names := [*party.operators, *party.absent]) > 1:
            yield Finding("phone", "ok", f"it is shared by {listing(names, 30)}, so each message names its repository")
    for _operator, conflict in exchange.faults:
        cause, _, fix = str(conflict).partition("; ")
        yield Finding("phone", "fault", cause, fix)
    paths = settings.secret_paths(repository.config_path)
    for path in paths:
        if path.exists() and path.stat().st_mode & 0o077:
            yield Finding("phone", "warning", f"other users can read {path}", f"chmod go= {path}")
    if faults := faults_of(Ntfy(settings, Tokens.read(paths))):
        fix = "start ntfy with the config that `comms-bot setup` writes"
        yield Finding("phone", "fault", f"nothing from {settings.server} is obeyed: {'; '.join(faults)}", fix)
    else:
        yield Finding("phone", "ok", f"{settings.server} is private, and each account has just its rights")
