"""How loaded this machine is: GREEN, YELLOW or RED, and why."""

import os
from typing import NamedTuple

import psutil

from squid_bot.config.supervisor import HostSettings
from squid_bot.host.slots import Pool, cores


class BoxStatus(NamedTuple):
    verdict: str
    reasons: list[str]
    slots: int
    slots_held: int

    @property
    def free_slots(self) -> int:
        return self.slots - self.slots_held

    def as_dict(self) -> dict[str, object]:
        return {**self._asdict(), "free_slots": self.free_slots}


def read_box(settings: HostSettings) -> BoxStatus:
    pool, limits = Pool(settings), settings.thresholds
    memory = psutil.virtual_memory()
    available = 100 * memory.available / memory.total
    load = 100 * os.getloadavg()[0] / cores()
    held = pool.held()
    red = [f"{available:.0f}% of memory available"] if available < limits["memory_available_red"] else []
    warnings = (
        (held == pool.size, "all heavy slots held"),
        (not red and available < limits["memory_available_yellow"], f"{available:.0f}% of memory available"),
        (load > limits["load_yellow"], f"load at {load:.0f}% of the cores"),
    )
    yellow = [reason for applies, reason in warnings if applies]
    return BoxStatus("RED" if red else "YELLOW" if yellow else "GREEN", red + yellow, pool.size, held)
