"""What this machine reports about itself, within this process's limits. None means unknown."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from squid_bot.box import kernel
from squid_bot.box.kernel import Cgroups

GB = 1 << 30
MB = 1 << 20
SWAP_WINDOW_SECONDS = (10, 300)  # over less, swap-in is a burst; over more, it is history


class Memory(NamedTuple):
    total: int
    available: int
    swap_used: int = 0
    swap_free: int = 0  # that this process can count on

    @property
    def available_percent(self) -> float:
        return 100 * self.available / self.total


class Disk(NamedTuple):
    folder: str
    total: int
    free: int


class Readings(NamedTuple):
    cores: float
    memory: Memory | None = None
    load: tuple[float, float, float] | None = None
    cpu_pressure: float | None = None
    memory_pressure: float | None = None
    io_pressure: float | None = None
    io_full_pressure: float | None = None
    swap_in: float | None = None  # bytes a second
    blocked: int | None = None  # tasks waiting for a disk
    disks: tuple[Disk, ...] = ()


class Sensors:
    def __init__(self, proc: str = "/proc") -> None:
        self._proc = proc
        self._cgroups = Cgroups(proc)

    def read(self, state_folder: str, working_folders: Iterable[str] = ()) -> Readings:
        memory, limited = self.memory(), self._cgroups.with_own_pressure()
        return Readings(
            cores=self.cores(),
            memory=memory,
            load=self._load(),
            cpu_pressure=self._pressure("cpu", limited),
            memory_pressure=self._pressure("memory", limited),
            io_pressure=self._pressure("io", limited),
            io_full_pressure=self._pressure("io", limited, "full"),
            swap_in=self._swap_in(os.path.join(state_folder, "swap-in")) if memory and memory.swap_used else 0,
            blocked=kernel.counters(f"{self._proc}/stat").get("procs_blocked"),
            disks=_disks(working_folders),
        )

    def cores(self) -> float:
        allowed = len(os.sched_getaffinity(0))
        return min(allowed, self._cgroups.cpu_quota() or allowed)

    def memory(self) -> Memory | None:
        memory = self._machine_memory()
        for limit, available in self._cgroups.memory_limits():
            if memory is None:
                memory = Memory(limit, available)
            elif limit < memory.total:
                memory = Memory(limit, min(available, memory.available), memory.swap_used)
            else:
                memory = memory._replace(available=min(available, memory.available))
        return memory

    def _machine_memory(self) -> Memory | None:
        info = kernel.counters(f"{self._proc}/meminfo")
        if "MemTotal" not in info:
            return _memory_without_proc()
        available = info.get("MemAvailable", info.get("MemFree", 0) + info.get("Cached", 0))
        swap, swap_free = info.get("SwapTotal", 0), info.get("SwapFree", 0)
        return Memory(*(1024 * kb for kb in (info["MemTotal"], available, swap - swap_free, swap_free)))

    def _load(self) -> tuple[float, float, float] | None:
        try:
            one, five, fifteen = map(float, kernel.read(f"{self._proc}/loadavg").split()[:3] or os.getloadavg())
        except OSError:
            return None
        return one, five, fifteen

    def _pressure(self, resource: str, groups: list[str], kind: str = "some") -> float | None:
        paths = [f"{self._proc}/pressure/{resource}", *(f"{group}/{resource}.pressure" for group in groups)]
        return max((value for path in paths if (value := kernel.pressure(path, kind)) is not None), default=None)

    def _swap_in(self, history_file: str) -> float | None:
        """The kernel gives only a running total, so the rate comes from totals that earlier readings left."""
        pages = kernel.counters(f"{self._proc}/vmstat").get("pswpin")
        if pages is None:
            return None
        now, (shortest, longest) = int(time.time()), SWAP_WINDOW_SECONDS
        noted = {int(at): total for at, total in kernel.counters(history_file).items() if at.isdigit()}
        history = sorted((at, total) for at, total in noted.items() if 0 <= now - at <= longest and total <= pages)
        if not history or now - history[-1][0] >= shortest:
            _note(history_file, [*history[-1:], (now, pages)])
        rates = [(pages - total) / (now - at) for at, total in history if now - at >= shortest]
        return rates[-1] * os.sysconf("SC_PAGE_SIZE") if rates else None


def _note(path: str, totals: list[tuple[int, int]]) -> None:
    draft = f"{path}.{os.urandom(4).hex()}"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(draft, "x") as file:
            file.writelines(f"{at} {total}\n" for at, total in totals)
        os.replace(draft, path)
    except OSError:
        return  # with nowhere to write, the rate stays unknown


def _memory_without_proc() -> Memory | None:
    import psutil

    try:
        memory, swap = psutil.virtual_memory(), psutil.swap_memory()
    except OSError:
        return None
    return Memory(memory.total, memory.available, swap.used, swap.free)


def _disks(folders: Iterable[str]) -> tuple[Disk, ...]:
    """One for each writable file system. A folder that is yet to be made counts where it will be."""
    disks: dict[int, Disk] = {}
    for folder in folders:
        try:
            existing = os.path.abspath(folder)
            while not os.path.exists(existing):
                existing = os.path.dirname(existing)
            device, usage = os.stat(existing).st_dev, os.statvfs(existing)
        except OSError:
            continue
        if usage.f_blocks and not usage.f_flag & os.ST_RDONLY:
            disks.setdefault(device, Disk(existing, usage.f_blocks * usage.f_frsize, usage.f_bavail * usage.f_frsize))
    return tuple(disks.values())
