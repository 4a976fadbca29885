"""What the channel needs of the fleet that it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from squid_bot.clock import Clock
from squid_bot.config.comms import Comms, SecretPaths
from squid_bot.forge.protocol import Forge
from squid_bot.jobs.bell import Bell
from squid_bot.store.store import Store


@dataclass(frozen=True)
class Fleet:
    name: str
    folder: Path  # where the hook and the counters run
    settings: Comms
    secrets: SecretPaths
    store: Store
    clock: Clock
    bell: Bell
    max_workers: int
    failure_streak: int  # the failed runs in a row that stop launches
    is_launching: Callable[[], bool]  # whether any process runs the promoter
    disk_trouble: Callable[[], str | None]
    public_forge: Callable[[], Forge] | None  # where others read along, and so get a neutral note
