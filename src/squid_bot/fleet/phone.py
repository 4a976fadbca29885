"""Wires the phone channel to one repository's fleet."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from squid_bot.box.status import read_box
from squid_bot.box.verdict import red_reason
from squid_bot.files import is_locked, locked
from squid_bot.fleet.workspace import Workspace
from squid_bot.forge.protocol import Forge
from squid_bot.phone.channel import Channel
from squid_bot.phone.fleet import Fleet
from squid_bot.phone.service import serving
from squid_bot.promoter.gate import MAX_FAILURES_IN_A_ROW

LOOP = "comms"


def fleet_of(project: Workspace) -> Fleet:
    @cache
    def own_forge() -> Forge:  # the GitHub client is not to be shared between threads
        return Workspace(project.folder, project.clock).forge

    return Fleet(
        name=project.github.slug if project.github else project.root.name,
        folder=project.root,
        settings=project.config.comms,
        secrets=project.config.comms.secret_paths(project.config_path),
        store=project.store,
        clock=project.clock,
        bell=project.bell,
        max_workers=project.config.promoter.max_workers,
        failure_streak=MAX_FAILURES_IN_A_ROW,
        is_launching=partial(is_locked, project.paths.loop_lock("promoter")),
        disk_trouble=lambda: red_reason(read_box(project.host, [project.paths.root]).findings, "disk"),
        public_forge=own_forge if project.github else None,
    )


def is_served(project: Workspace) -> bool:
    return is_locked(project.paths.loop_lock(LOOP))


@contextmanager
def held(project: Workspace) -> Iterator[None]:
    """One process at a time has the channel."""
    with locked(project.paths.loop_lock(LOOP)):
        yield


@contextmanager
def beside_the_fleet(project: Workspace) -> Iterator[None]:
    """Serves the phone during the block. If a `comms-bot run` does that already, takes over when it ends."""
    channel = Channel(fleet_of(project))
    if not is_served(project):
        with held(project), serving(channel):
            yield
        return
    ended = threading.Event()

    def take_over() -> None:
        with held(project):
            if not ended.is_set():
                with serving(channel):
                    ended.wait()

    threading.Thread(target=take_over, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
