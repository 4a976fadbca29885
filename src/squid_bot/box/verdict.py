"""From readings to GREEN, YELLOW or RED, with every reason. Pure. An unknown reading counts for nothing."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from squid_bot.box.sensors import GB, MB, Memory, Readings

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
