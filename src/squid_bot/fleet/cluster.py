"""Wires a workspace to Temporal, as a fleet's coordinator or as one of its workers."""

import os
import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec

from squid_bot import __version__
from squid_bot.agents.runner import Runner
from squid_bot.cluster.shared_refs import SharedRefs
from squid_bot.cluster.wire import Names
from squid_bot.config.paths import StatePaths
from squid_bot.errors import Refused, UsageError
from squid_bot.files import is_locked, locked
from squid_bot.fleet.workspace import Workspace
from squid_bot.git.clone import Clone, Remote
from squid_bot.git.command import GitError
from squid_bot.promoter.gate import Box
from squid_bot.store.launching import Host, Hosts
from squid_bot.store.store import LIVE
from squid_bot.text import listing


def coordinate(workspace: Workspace) -> tuple[Runner, Callable[[], Box]]:
    """The promoter's runner, and what it reads in place of this box."""
    _require_temporal(workspace)
    from squid_bot.cluster.remote_runner import RemoteRunner

    refs = SharedRefs(_shared_clone(workspace, workspace.paths))
    runner, store = RemoteRunner(workspace.config, _names(workspace), refs, workspace.bell), workspace.store

    def read_workers() -> Box:
        hosts = runner.hosts()
        store.hosts.put(Hosts(tuple(hosts)))
        running = sum(item.state == "running" for item in store.items.on(LIVE))
        return room_among(hosts, workspace.config.agent_names, running)

    return runner, read_workers


def check_cluster(workspace: Workspace) -> None:
    _require_temporal(workspace)
    _check_shared_remote(workspace)


def _check_shared_remote(workspace: Workspace) -> None:
    clone = _shared_clone(workspace, workspace.paths)
    try:
        clone.remote_refs("refs/squid/*")
    except GitError as error:
        raise UsageError(f"the boxes' shared remote cannot be read; correct [temporal] remote. {error}") from None


def serve_as_worker(workspace: Workspace, host: str, capacity: int, say: Callable[[str], None]) -> None:
    import asyncio

    from squid_bot.cluster.worker import FleetWorker
    from squid_bot.cluster.worker_box import WorkerBox

    # Apart from the coordinator's folder, which may be on the same box.
    paths = StatePaths.for_repository(f"worker-{host}", workspace.identity)
    clone = _shared_clone(workspace, paths)
    lifeline = paths.root / f"lifeline-{os.getpid()}.lock"
    for earlier in paths.root.glob("lifeline-*.lock"):
        if is_locked(earlier):
            raise Refused(f"a worker called {host} is already running here; give this one another --name")
        earlier.unlink()
    with locked(lifeline):
        config_path = str(workspace.config_path) if workspace.config_path else None
        station = WorkerBox(host, workspace.config, config_path, paths, clone, workspace.environment, lifeline)
        asyncio.run(FleetWorker(workspace.config.temporal, _names(workspace), station, capacity, say).serve())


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


def _require_temporal(workspace: Workspace) -> None:
    if workspace.config.temporal.address is None:
        raise UsageError('set [temporal] address = "HOST:7233" in squid-bot.toml, to say which fleet this box joins')
    if find_spec("temporalio") is None:
        raise UsageError("[temporal] needs squid-bot's `temporal` extra, on Python 3.11 or later; install that")


def _shared_clone(workspace: Workspace, paths: StatePaths) -> Clone:
    return Clone(paths.clone, _shared_remote(workspace), workspace.clone.identity, workspace.environment.owner_root)


def _shared_remote(workspace: Workspace) -> Remote:
    chosen = workspace.config.temporal.remote
    if workspace.github and not chosen:
        return workspace.clone.remote
    named = workspace.checkout.setting(f"remote.{chosen or 'origin'}.url") if workspace.checkout else None
    if not (url := named or chosen):
        raise UsageError("the boxes need a git remote that they all reach; add `origin`, or set [temporal] remote")
    return Remote(url, workspace.clone.remote.env, workspace.clone.remote.object_format)


def _names(workspace: Workspace) -> Names:
    """The same on every box, though their paths, and their spellings of the remote, differ."""
    shared = (
        workspace.identity if workspace.github else re.split(r"[/:]", _shared_remote(workspace).url.rstrip("/"))[-1]
    )
    return Names(re.sub(r"[^\w./-]", "-", workspace.config.temporal.fleet or shared.removesuffix(".git")))
