"""The pool of heavy slots, and the named locks beside it. One user's repositories all share them."""

from typing import NamedTuple

from squid_bot.box import lock_files
from squid_bot.box.claims import Resource
from squid_bot.box.sensors import Sensors
from squid_bot.box.tickets import Ticket, holding
from squid_bot.config.supervisor import HostSettings
from squid_bot.errors import UsageError

HEAVY = "heavy"
DEFAULT_LOCK = "golden"


class Holder(NamedTuple):
    """Of one slot. Only `slot` is known of a program that took the lock file by itself."""

    slot: int
    label: str = "another program"
    pid: int | None = None  # as the holder itself sees it
    cwd: str | None = None
    since: float | None = None


class Pool:
    def __init__(self, settings: HostSettings, sensors: Sensors | None = None) -> None:
        self._settings = settings
        self.lock_dir = settings.lock_dir
        self.size = settings.heavy_slots or max(1, int((sensors or Sensors()).cores()) // 4)
        files = tuple(f"{HEAVY}.slot{slot}" for slot in range(1, self.size + 1))
        self.resource = Resource(HEAVY, "a heavy slot", self.lock_dir, files)

    def as_environment(self) -> dict[str, str]:
        """What makes a child process use this very pool, under the same rules."""
        pool = {"SQUID_BOT_LOCK_DIR": self.lock_dir, "SQUID_BOT_HEAVY_SLOTS": str(self.size)}
        return {**pool, **self._settings.thresholds_as_environment()}

    def holders(self, tickets: list[Ticket]) -> list[Holder]:
        by_file = {file: ticket for ticket in holding(tickets, HEAVY) for file in ticket.holds}
        holders = []
        for slot, file in enumerate(self.resource.files, 1):
            if ticket := by_file.get(file):
                holders.append(Holder(slot, ticket.label, ticket.pid, ticket.cwd, ticket.since))
            elif lock_files.is_held(self.resource.path(file)):
                holders.append(Holder(slot))
        return holders


def named_lock(settings: HostSettings, name: str) -> Resource:
    if not name.isprintable() or "/" in name or not 0 < len(name.encode()) <= 200:
        raise UsageError(f"a lock's name is 1 to 200 printable characters with no slash, not {name!r}")
    file = f"{name}.lock"
    return Resource(file, f"the lock `{name}`", settings.lock_dir, (file,))
