"""Reads the small text files of /proc and /sys, and the limits that control groups, v1 or v2, put on this process.

Any of the files may be missing or unreadable.
"""

import os
from typing import NamedTuple

UNIFIED = ""  # the v2 hierarchy names no controller
_NO_LIMIT = 1 << 60  # v1 spells "no limit" as a huge number
_MOUNT_ESCAPES = (("\\040", " "), ("\\011", "\t"), ("\\134", "\\"))


def read(path: str) -> str:
    """The file's text, or "" if there is none to be had."""
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def number(path: str) -> int | None:
    """The file's one number. None for "max" and "-1" too, which mean no limit."""
    text = read(path).strip()
    return int(text) if text.isdigit() else None


def counters(path: str) -> dict[str, int]:
    """A file whose lines are a name and a number."""
    lines = (line.split() for line in read(path).splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def pressure(path: str, kind: str = "some") -> float | None:
    """The percentage of the last minute in which some tasks, or all ("full"), were stalled."""
    for line in read(path).splitlines():
        if line.startswith(kind) and "avg60=" in line:
            return float(line.partition("avg60=")[2].split()[0])
    return None


class MemoryLimit(NamedTuple):
    limit: int
    available: int


class Cgroups:
    """A host may mix the versions, so each controller is looked for in both. The tightest visible ancestor counts."""

    def __init__(self, proc: str = "/proc") -> None:
        self._folders = _find_folders(proc)

    def cpu_quota(self) -> float | None:
        """In cores."""
        return min(filter(None, map(_cpu_quota, self.lineage("cpu"))), default=None)

    def memory_limits(self) -> list[MemoryLimit]:
        return [limit for folder in self.lineage("memory") if (limit := _memory_limit(folder))]

    def with_own_pressure(self) -> list[str]:
        """The v2 groups whose limits can stall this process while the machine as a whole is calm."""
        unified = self._folders.get(UNIFIED, [])
        return [folder for folder in unified if _cpu_quota(folder) or _memory_limit(folder)]

    def lineage(self, controller: str) -> list[str]:
        """The folders of the groups that this process is in, outermost first."""
        return self._folders.get(controller) or self._folders.get(UNIFIED, [])


def _find_folders(proc: str) -> dict[str, list[str]]:
    """For each controller, this process's group and its visible ancestors."""
    memberships = (line.split(":", 2) for line in read(f"{proc}/self/cgroup").splitlines())
    paths = {controller: path for _, controllers, path in memberships for controller in controllers.split(",")}
    folders = {}
    for line in read(f"{proc}/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        if filesystem.startswith("cgroup"):
            root, mount_point = map(_unescape, mount.split()[3:5])
            controllers = [UNIFIED] if filesystem.startswith("cgroup2") else filesystem.split()[-1].split(",")
            for controller in paths.keys() & {"cpu", "memory", UNIFIED} & set(controllers):
                folders[controller] = _lineage(mount_point, root, paths[controller])
    return folders


def _unescape(path: str) -> str:
    for escape, character in _MOUNT_ESCAPES:
        path = path.replace(escape, character)
    return path


def _lineage(mount_point: str, mount_root: str, path: str) -> list[str]:
    parts = os.path.relpath(path, mount_root).split("/")
    if parts[0] in (".", ".."):  # a container that sees only its own group
        return [mount_point]
    return [os.path.join(mount_point, *parts[:depth]) for depth in range(len(parts) + 1)]


def _cpu_quota(folder: str) -> float | None:
    words = read(f"{folder}/cpu.max").split()
    quota, period = words or (read(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period"))
    return int(quota) / int(period) if quota.isdigit() and period.isdigit() else None


def _memory_limit(folder: str) -> MemoryLimit | None:
    limits = (number(f"{folder}/memory.{name}") for name in ("max", "high", "limit_in_bytes"))
    limit = min(filter(None, limits), default=_NO_LIMIT)
    if limit >= _NO_LIMIT:
        return None
    used = number(f"{folder}/memory.current") or number(f"{folder}/memory.usage_in_bytes") or 0
    stat = counters(f"{folder}/memory.stat")
    # The kernel drops page cache before it kills anything, so cache is not used memory.
    cache = sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in ("inactive_file", "active_file"))
    return MemoryLimit(limit, max(0, min(limit, limit - used + cache)))
