"""Wires a workspace to Temporal, as a fleet's coordinator or as one of its workers."""

import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from squid_bot import __version__
from squid_bot.agents.runner import Runner
from squid_bot.cluster.room import Room
from squid_bot.cluster.wire import Names, SharedRefs
from squid_bot.config.paths import StatePaths
from squid_bot.errors import UsageError
from squid_bot.fleet.gate import Box
from squid_bot.fleet.repository import Repository
from squid_bot.git.clone import Clone, Remote
from squid_bot.git.command import GitError
from squid_bot.store.launching import Host, Hosts
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE
from squid_bot.text import listing

if TYPE_CHECKING:
    from squid_bot.cluster.worker import FleetWorker

NO_ADDRESS = 'set [temporal] address = "HOST:7233" in squid-bot.toml, to say which fleet this box joins'


def coordinate(repository: Repository) -> tuple[Runner, Callable[[], Box]]:
    """The promoter's runner, and what it reads in place of this box."""
    _require_temporal(repository)
    from squid_bot.cluster.remote_runner import RemoteRunner

    refs = SharedRefs(_shared_clone(repository, repository.paths))
    runner, store = RemoteRunner(repository.config, _names(repository), refs, repository.bell), repository.store

    def read_workers() -> Box:
        hosts = runner.hosts()
        store.hosts.put(Hosts(tuple(hosts)))
        running = sum(item.state == IssueState.RUNNING for item in store.items.on(LIVE))
        return room_among(hosts, repository.config.agent_names, running)

    return runner, read_workers


def check_cluster(repository: Repository) -> None:
    _require_temporal(repository)
    _check_shared_remote(repository)


def _check_shared_remote(repository: Repository) -> None:
    clone = _shared_clone(repository, repository.paths)
    try:
        clone.remote_refs("refs/squid/*")
    except GitError as error:
        raise UsageError(f"the boxes' shared remote cannot be read; correct [temporal] remote. {error}") from None


def worker_for(
    repository: Repository, host: str, capacity: int, room: Room, say: Callable[[str], None]
) -> "FleetWorker":
    from squid_bot.cluster.worker import FleetWorker
    from squid_bot.cluster.worker_box import WorkerBox

    # Apart from the coordinator's folder, which may be on the same box.
    paths = StatePaths.for_repository(f"worker-{host}", repository.identity)
    clone = _shared_clone(repository, paths)
    config_path = str(repository.config_path) if repository.config_path else None
    box = WorkerBox(host, repository.config, config_path, paths, clone, repository.environment)
    return FleetWorker(repository.config.temporal, _names(repository), box, capacity, room, say)


def room_among(hosts: Sequence[Host], agents: Sequence[str], running: int) -> Box:
    """The workers together, as the gate sees one box."""
    flaws = {host.name: _flaw(host, agents) for host in hosts}
    room = sum(host.running if flaws[host.name] else host.capacity for host in hosts) - running
    if not all(flaws.values()):
        return Box(reason="every worker is busy", free_slots=max(0, room), elsewhere=True)
    reason = listing(f"{name} {flaw}" for name, flaw in flaws.items()) or "none is connected; start `squid-bot worker`"
    return Box("UNAVAILABLE", f"no worker can take a run: {reason}", free_slots=0, elsewhere=True)


def _flaw(host: Host, agents: Sequence[str]) -> str | None:
    if host.version != __version__:
        return f"runs squid-bot {host.version}, not {__version__}"
    if host.verdict != "GREEN":
        return f"is {host.verdict}"
    return None if set(agents) & set(host.agents) else f"has no agent {agents[0]} in its config"


def _require_temporal(repository: Repository) -> None:
    if repository.config.temporal.address is None:
        raise UsageError(NO_ADDRESS)
    if find_spec("temporalio") is None:
        raise UsageError("[temporal] needs squid-bot's `temporal` extra, on Python 3.11 or later; install that")


def _shared_clone(repository: Repository, paths: StatePaths) -> Clone:
    return Clone(paths.clone, _shared_remote(repository), repository.clone.identity, repository.environment.owner_root)


def _shared_remote(repository: Repository) -> Remote:
    chosen = repository.config.temporal.remote
    if repository.is_hosted and not chosen:
        return repository.clone.remote
    named = repository.checkout.setting(f"remote.{chosen or 'origin'}.url") if repository.checkout else None
    if not (url := named or chosen):
        raise UsageError("the boxes need a git remote that they all reach; add `origin`, or set [temporal] remote")
    return Remote(url, repository.clone.remote.env, repository.clone.remote.object_format)


def _names(repository: Repository) -> Names:
    """The same on every box, though their paths, and their spellings of the remote, differ."""
    shared = repository.identity
    if not repository.is_hosted:
        shared = re.split(r"[/:]", _shared_remote(repository).url.rstrip("/"))[-1]
    return Names(re.sub(r"[^\w./-]", "-", repository.config.temporal.fleet or shared.removesuffix(".git")))
