"""How loaded this machine is: GREEN, YELLOW or RED, with every reason. An unknown reading counts for nothing."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from squid_bot.box.sensors import GB, MB, Memory, Readings, Sensors
from squid_bot.box.slots import HEAVY, Holder, Pool
from squid_bot.box.tickets import Ticket, TicketQueue
from squid_bot.config.source import home
from squid_bot.config.supervisor import HostSettings

Verdict = Literal["GREEN", "YELLOW", "RED"]
Thresholds = Mapping[str, float]


class BoxFinding(NamedTuple):
    level: Verdict
    resource: Literal["cpu", "memory", "disk", "slots"]
    reason: str


def judge(readings: Readings, free_slots: int, limits: Thresholds) -> list[BoxFinding]:
    """Everything that is wrong, the worst first."""
    findings = [finding for rule in RULES for finding in rule(readings, limits)]
    if not free_slots:
        findings.append(BoxFinding("YELLOW", "slots", "all heavy slots held"))
    return sorted(findings, key=lambda finding: finding.level != "RED")


def verdict_of(findings: list[BoxFinding]) -> Verdict:
    return findings[0].level if findings else "GREEN"


def red_reason(findings: list[BoxFinding], resource: str) -> str | None:
    return next((found.reason for found in findings if (found.level, found.resource) == ("RED", resource)), None)


def about_to_run_out(memory: Memory, limits: Thresholds) -> bool:
    return memory.available + memory.swap_free < _floor(memory.total, limits, "memory_available_kill")


def cpu_pressure(now: Readings, limits: Thresholds) -> Iterator[BoxFinding]:
    if now.cpu_pressure is not None and now.cpu_pressure >= limits["cpu_pressure_red"]:
        yield BoxFinding("RED", "cpu", f"CPU pressure at {now.cpu_pressure:.0f}%")


def load(now: Readings, limits: Thresholds) -> Iterator[BoxFinding]:
    # Load lags, and counts tasks that are not waiting for anything scarce. Pressure can overrule it.
    calm = _under(now.cpu_pressure, limits["cpu_pressure_calm"]) and _under(now.io_pressure, limits["io_pressure_calm"])
    if now.load and not calm and (percent := 100 * now.load[0] / now.cores) > limits["load_yellow"]:
        yield BoxFinding("YELLOW", "cpu", f"load at {percent:.0f}% of the cores")


def available_memory(now: Readings, limits: Thresholds) -> Iterator[BoxFinding]:
    if now.memory is None:
        return
    percent = now.memory.available_percent
    reason = f"{int(percent)}% of memory available"
    if percent < limits["memory_available_red"]:
        yield BoxFinding("RED", "memory", reason)
    elif percent < limits["memory_available_yellow"]:
        yield BoxFinding("YELLOW", "memory", reason)


def memory_pressure(now: Readings, limits: Thresholds) -> Iterator[BoxFinding]:
    if now.memory_pressure is None:
        return
    reason = f"memory pressure at {now.memory_pressure:.0f}%"
    if now.memory_pressure >= limits["memory_pressure_red"]:
        yield BoxFinding("RED", "memory", f"paging: {reason}")
    elif now.memory_pressure >= limits["memory_pressure_yellow"]:
        yield BoxFinding("YELLOW", "memory", reason)


def swap_in(now: Readings, limits: Thresholds) -> Iterator[BoxFinding]:
    if now.swap_in and now.swap_in >= limits["swap_in_red_mb"] * MB:
        yield BoxFinding("RED", "memory", f"paging: swapping in {now.swap_in / MB:.0f} MB a second")


def disk_space(now: Readings, limits: Thresholds) -> Iterator[BoxFinding]:
    for disk in now.disks:
        left = f"{disk.free / GB:.1f} GB free"
        if disk.free < _floor(disk.total, limits, "disk_free_red"):
            yield BoxFinding("RED", "disk", f"the disk of {disk.folder} is almost full ({left})")
        elif disk.free < _floor(disk.total, limits, "disk_free_yellow"):
            yield BoxFinding("YELLOW", "disk", f"the disk of {disk.folder} is getting low ({left})")


RULES = (cpu_pressure, available_memory, memory_pressure, swap_in, disk_space, load)


def _under(value: float | None, limit: float) -> bool:
    return value is not None and value < limit


def _floor(total: int, limits: Thresholds, name: str) -> float:
    return min(total * limits[name] / 100, limits[f"{name}_gb"] * GB)


class Usage(NamedTuple):
    who: str  # `wt:` and a worktree's name, or a command
    cores: float
    command: str  # the busiest one, in a worktree
    blocked: bool = False  # seen waiting for a disk

    @property
    def name(self) -> str:
        return self.who if self.who == self.command else f"{self.command} in {self.who}"


class BoxStatus(NamedTuple):
    readings: Readings
    thresholds: Thresholds
    slots: int
    holders: tuple[Holder, ...] = ()
    waiting: tuple[Ticket, ...] = ()  # for a slot, in order
    locks: tuple[Ticket, ...] = ()  # holders of named locks, and their waiters
    top: tuple[Usage, ...] = ()

    @property
    def findings(self) -> list[BoxFinding]:
        return judge(self.readings, self.slots - self.slots_held, self.thresholds)

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def reasons(self) -> list[str]:
        culprit = f" (busiest: {self.top[0].name})" if self.top else ""
        return [finding.reason + (culprit if finding.resource == "cpu" else "") for finding in self.findings]

    @property
    def slots_held(self) -> int:
        return len(self.holders)

    @property
    def free_slots(self) -> int:
        return self.slots - self.slots_held

    @property
    def unknown(self) -> list[str]:
        """The sensors that this machine lacks. The verdict rests on the others."""
        now = self.readings
        sensors = {
            "CPU pressure": now.cpu_pressure,
            "memory pressure": now.memory_pressure,
            "IO pressure": now.io_pressure,
            "load": now.load,
            "memory": now.memory,
            "swap-in": now.swap_in,
        }
        return [name for name, value in sensors.items() if value is None]

    def without(self, matches: Callable[[Holder], bool]) -> "BoxStatus":
        """The status as it would be if the slots of these holders were free."""
        return self._replace(holders=tuple(holder for holder in self.holders if not matches(holder)))

    def as_dict(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "reasons": self.reasons,
            "free_slots": self.free_slots,
            "slots": self.slots,
            "slots_held": self.slots_held,
            **_readings_as_dict(self.readings),
            "unknown": self.unknown,
            "top": [usage._asdict() for usage in self.top],
            "holders": [holder._asdict() for holder in self.holders],
            "waiting": [_ticket_as_dict(ticket) for ticket in self.waiting],
            "locks": [{"lock": one.resource, "held": bool(one.holds), **_ticket_as_dict(one)} for one in self.locks],
        }


def read_box(
    settings: HostSettings, folders: Iterable[str | os.PathLike[str]] = (), sample_seconds: float = 0
) -> BoxStatus:
    """The disks that count are those of `folders`, the working directory, the state and temporary files."""
    top: tuple[Usage, ...] = ()
    if sample_seconds:
        from squid_bot.box.processes import busiest

        top = tuple(Usage(*row) for row in busiest(sample_seconds))
    sensors = Sensors()
    pool, tickets = Pool(settings, sensors), TicketQueue(settings.lock_dir).tickets()
    working = [*(os.fspath(folder) for folder in folders), ".", home(), os.environ.get("TMPDIR") or "/tmp"]
    return BoxStatus(
        sensors.read(settings.lock_dir, working),
        settings.thresholds,
        pool.size,
        holders=tuple(pool.holders(tickets)),
        waiting=tuple(ticket for ticket in tickets if ticket.resource == HEAVY and not ticket.holds),
        locks=tuple(ticket for ticket in tickets if ticket.resource != HEAVY),
        top=top,
    )


def _readings_as_dict(now: Readings) -> dict[str, object]:
    memory = now.memory
    return {
        "cores": int(now.cores) if now.cores == int(now.cores) else round(now.cores, 2),
        **dict(zip(("load1", "load5", "load15"), now.load or (None, None, None), strict=True)),
        "cpu_psi": now.cpu_pressure,
        "mem_psi": now.memory_pressure,
        "io_psi": now.io_pressure,
        "io_full_psi": now.io_full_pressure,
        "mem_total_gb": memory and _gb(memory.total),
        "mem_avail_gb": memory and _gb(memory.available),
        "swap_used_gb": memory and _gb(memory.swap_used),
        "swap_in_mb": now.swap_in and round(now.swap_in / MB, 2),
        "blocked": now.blocked,
        "disks": [{"folder": one.folder, "total_gb": _gb(one.total), "free_gb": _gb(one.free)} for one in now.disks],
    }


def _ticket_as_dict(ticket: Ticket) -> dict[str, object]:
    return {name: getattr(ticket, name) for name in ("label", "pid", "cwd", "since", "suspended")}


def _gb(size: int) -> float:
    return round(size / GB, 2)
