"""Examinations of this machine, and of what the fleet reaches from it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from squid_bot.agents.agent import Agent, Invocation
from squid_bot.agents.catalog import agent_named
from squid_bot.box.status import read_box
from squid_bot.fleet.cluster import check_cluster, coordinate
from squid_bot.fleet.preflight import uncommitted_script
from squid_bot.fleet.repository import Repository
from squid_bot.git.command import require_recent_git
from squid_bot.jobs.commands import missing_program
from squid_bot.phone.ntfy import Ntfy, Tokens, faults_of
from squid_bot.programs import TooSlow, run_program
from squid_bot.setup.doctor.finding import Finding

CONTAINED = (
    "agents and checks can write only their worktree, their own files and caches, and cannot read your ssh, gh or "
    "squid-bot secrets. Not contained: the network, reading your other files, and Docker's socket"
)


def git(repository: Repository) -> Iterator[Finding]:
    require_recent_git()
    yield Finding("git", "ok", f"commits are by {repository.clone.identity}")


def agents(repository: Repository) -> Iterator[Finding]:
    # A config with no word about agents may be for merging people's pull requests alone.
    wanted = (repository.config.promoter.agent or repository.config.agents) and not repository.config.temporal.address
    status: Literal["warning", "fault"] = "fault" if wanted else "warning"
    for name in repository.config.agent_names:
        agent = agent_named(name, repository.config)
        env = repository.environment.inherited(agent.variables)
        if program := missing_program(agent.command(Invocation()), env):
            yield Finding(
                f"agent {name}", status, f"`{program}` is not on PATH", "install it, or correct squid-bot.toml"
            )
        elif script := uncommitted_script(agent.command(Invocation()), repository):
            yield Finding(f"agent {name}", status, f"a fresh checkout has no {script}", "commit it")
        else:
            yield _login(agent, env)


def _login(agent: Agent, env: dict[str, str]) -> Finding:
    subject, check = f"agent {agent.name}", None if agent.settings.command else agent.login_check()
    if check is None:
        return Finding(subject, "ok", "installed" + "; it has no way to ask about its login" * agent.is_model)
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
    if why_off := repository.sandbox.why_off():
        detail = f"{why_off}, so agents and checks can read and write all that you can"
        yield Finding(
            "sandbox", "warning", detail, 'install bubblewrap, allow user namespaces, and set sandbox = "auto"'
        )
    else:
        yield Finding("sandbox", "ok", CONTAINED)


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
    paths = settings.secret_paths(repository.config_path)
    for path in paths:
        if path.exists() and path.stat().st_mode & 0o077:
            yield Finding("phone", "warning", f"other users can read {path}", f"chmod go= {path}")
    if faults := faults_of(Ntfy(settings, Tokens.read(paths))):
        fix = "start ntfy with the config that `comms-bot setup` writes"
        yield Finding("phone", "fault", f"nothing from {settings.server} is obeyed: {'; '.join(faults)}", fix)
    else:
        yield Finding("phone", "ok", f"{settings.server} is private, and each account has just its rights")
