import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from squid_bot.box import sensors
from squid_bot.box.sensors import GB, MB, Disk, Memory, Readings, Sensors
from squid_bot.box.slots import Holder, Pool
from squid_bot.box.status import BoxStatus, Usage, read_box
from squid_bot.cli.box_status import render
from squid_bot.config.supervisor import DEFAULT_THRESHOLDS, load_host_settings
from squid_bot.errors import UsageError
from tests.support.waiting import eventually

TB = 1024 * GB
IDLE = Readings(10, Memory(100 * GB, 80 * GB), (1, 1, 1), 0, 0, 0, 0, 0, 0)
BUSY = (7.1, 0, 0)


def box(**readings):
    return BoxStatus(IDLE._replace(**readings), DEFAULT_THRESHOLDS, slots=2)


@pytest.mark.parametrize(
    ("readings", "verdict", "reason"),
    [
        ({"cpu_pressure": 39.9}, "GREEN", ""),
        ({"cpu_pressure": 40}, "RED", "CPU pressure at 40%"),
        ({"memory": Memory(100, 20)}, "GREEN", ""),
        ({"memory": Memory(100, 10)}, "YELLOW", "10% of memory available"),
        ({"memory": Memory(1000, 99)}, "RED", "9% of memory available"),
        ({"memory_pressure": 4.9}, "GREEN", ""),
        ({"memory_pressure": 5}, "YELLOW", "memory pressure at 5%"),
        ({"memory_pressure": 20}, "RED", "paging: memory pressure at 20%"),
        ({"swap_in": 10 * MB}, "RED", "paging: swapping in 10 MB a second"),
        ({"load": (7, 0, 0), "cpu_pressure": 5}, "GREEN", ""),
        ({"load": BUSY, "cpu_pressure": 4.9, "io_pressure": 19.9}, "GREEN", ""),
        ({"load": BUSY, "cpu_pressure": 5}, "YELLOW", "load at 71% of the cores"),
        ({"load": BUSY, "io_pressure": 20}, "YELLOW", "load at 71% of the cores"),
        ({"disks": (Disk("/w", 100 * GB, 9 * GB),)}, "YELLOW", "the disk of /w is getting low (9.0 GB free)"),
        ({"disks": (Disk("/w", 100 * GB, 2 * GB),)}, "RED", "the disk of /w is almost full (2.0 GB free)"),
    ],
)
def test_each_signal_has_its_threshold_and_its_reason(readings, verdict, reason):
    assert (box(**readings).verdict, "".join(box(**readings).reasons)) == (verdict, reason)


def test_full_swap_with_memory_to_spare_and_a_tenth_of_a_huge_disk_are_green():
    memory = Memory(100 * GB, 60 * GB, swap_used=9 * GB, swap_free=GB)
    assert box(memory=memory, disks=(Disk("/", 15 * TB, int(1.4 * TB)), Disk("/tmp", GB, GB))).verdict == "GREEN"


def test_every_reason_is_given_and_the_worst_comes_first():
    status = box(memory_pressure=6, disks=(Disk("/w", TB, 0),))._replace(holders=(Holder(1), Holder(2)))
    assert [reason.split()[1] for reason in status.reasons] == ["disk", "pressure", "heavy"]
    assert status.verdict == "RED"


@given(st.sampled_from(["cpu_pressure", "memory_pressure", "io_pressure"]), st.floats(0, 100), st.floats(0, 100))
def test_more_pressure_never_improves_the_verdict(name, one, other):
    less, more = (box(load=BUSY, **{name: value}).verdict for value in sorted([one, other]))
    assert ["GREEN", "YELLOW", "RED"].index(less) <= ["GREEN", "YELLOW", "RED"].index(more)


def test_a_stray_process_that_holds_the_box_yellow_is_named():
    status = box(load=BUSY, io_pressure=50)._replace(top=(Usage("wt:issue-7", 0.4, "find", blocked=True),))
    assert status.reasons == ["load at 71% of the cores (busiest: find in wt:issue-7)"]
    assert "   0.40  wt:issue-7  (waiting for a disk)" in render(status, sampled=True)


def test_a_holders_label_stays_text():
    status = box()._replace(holders=(Holder(1, "make\x1b[2J\nGREEN", 1, "/w\udcff", 0),))
    assert "  slot 1: make GREEN  (" in render(status, sampled=False)


class Machine:
    """A /proc and a /sys/fs/cgroup made of plain files."""

    def __init__(self, folder):
        self.folder = folder
        meminfo = "MemTotal: 67108864 kB\nMemAvailable: 33554432 kB\nSwapTotal: 4096 kB\nSwapFree: 1024 kB"
        self.write({"proc/meminfo": meminfo, "proc/loadavg": "900.0 2.0 3.0 1/100 7"})

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(f"{text}\n")

    def mount(self, memberships, *mounts):
        lines = [f"1 1 0:1 {root} {self.folder}/{point} rw - {kind}" for root, point, kind in mounts]
        self.write({"proc/self/cgroup": memberships, "proc/self/mountinfo": "\n".join(lines)})

    def read(self):
        return Sensors(str(self.folder / "proc")).read(str(self.folder))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    return Machine(tmp_path)


def test_real_cores_are_counted_whatever_omp_num_threads_says(machine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert machine.read().cores == 8
    assert Pool(load_host_settings(None)).size == max(1, int(Sensors().cores()) // 4)


def test_in_a_v2_container_the_tightest_ancestor_counts_and_page_cache_is_not_used_memory(machine):
    machine.mount("0::/pod/app", ("/", "cg", "cgroup2 cgroup2 rw"))
    machine.write({"cg/pod/cpu.max": "150000 100000", "cg/pod/app/cpu.max": "max 100000"})
    machine.write({"cg/pod/app/memory.max": 4 * GB, "cg/pod/app/memory.current": GB, "cg/pod/memory.max": "max"})
    machine.write({"cg/pod/memory.high": 2 * GB, "cg/pod/memory.current": 2 * GB})
    machine.write({"cg/pod/memory.stat": f"anon {GB}\ninactive_file {GB // 2}\nactive_file {GB // 2}"})
    machine.write({"proc/pressure/cpu": "some avg10=9 avg60=1.00", "cg/pod/cpu.pressure": "some avg10=9 avg60=60.00"})
    now = machine.read()
    assert (now.cores, now.memory[:2], now.cpu_pressure) == (1.5, (2 * GB, GB), 60)


def test_in_a_v1_container_each_controller_is_found_in_its_own_mount(machine):
    machine.mount(
        "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/",
        ("/docker/a", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
        ("/", "my\\040memory", "cgroup cgroup rw,memory"),
        ("/", "unified", "cgroup2 cgroup2 rw"),
    )
    machine.write({"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000})
    machine.write({"my memory/memory.limit_in_bytes": 9223372036854771712})
    group = {"limit_in_bytes": 300 * MB, "usage_in_bytes": 298 * MB, "stat": f"total_inactive_file {290 * MB}"}
    machine.write({f"my memory/docker/a/memory.{name}": value for name, value in group.items()})
    now = machine.read()
    assert (now.cores, now.memory[:2]) == (0.5, (300 * MB, 292 * MB))


def test_without_psi_pressure_is_unknown_and_the_rest_decides(machine):
    status = BoxStatus(machine.read(), DEFAULT_THRESHOLDS, slots=1)
    assert (status.verdict, status.as_dict()["cpu_psi"]) == ("YELLOW", None)
    assert "unknown here: CPU pressure, memory pressure, IO pressure" in render(status, sampled=False)


def test_without_proc_memory_and_load_still_come_from_the_system(tmp_path):
    now = Sensors(str(tmp_path)).read(str(tmp_path))
    assert (now.memory.total > 0, len(now.load), now.blocked) == (True, 3, None)


def test_swap_in_is_a_rate_over_ten_seconds_or_more_so_a_burst_is_not_paging(machine, monkeypatch):
    def pages_a_second(at, total):
        monkeypatch.setattr(sensors.time, "time", lambda: at)
        machine.write({"proc/vmstat": f"pswpin {total}"})
        rate = machine.read().swap_in
        return rate and rate / os.sysconf("SC_PAGE_SIZE")

    story = [(0, 0), (1, 5000), (10, 5000), (11, 5500), (20, 5500), (30, 5500), (9000, 9000)]
    assert [pages_a_second(*moment) for moment in story] == [None, None, 500, 500, 50, 0, None]


def test_the_box_can_be_judged_as_if_some_holders_had_gone(tools):
    tools.set(SQUID_BOT_HEAVY_SLOTS=2)
    tools.claim("checks of #1"), tools.claim("make")
    status = read_box(load_host_settings(None))
    assert (status.verdict, [holder.label for holder in status.holders]) == ("YELLOW", ["checks of #1", "make"])
    freed = status.without(lambda holder: holder.label.startswith("checks"))
    assert (freed.verdict, freed.reasons, freed.free_slots) == ("GREEN", [], 1)


def test_the_disk_of_a_working_folder_counts_before_the_folder_is_made(tools):
    tools.thresholds("disk_free_red=101,disk_free_red_gb=1e9")
    status = read_box(load_host_settings(None), [tools.folder / "home" / "worktrees"])
    assert status.verdict == "RED"
    assert f"the disk of {tools.folder / 'home'} is almost full" in status.reasons[0]


def test_box_status_lists_holders_and_waiters_and_fails_only_an_unmet_requirement(tools):
    tools.holder("heavy-run", before=": build")
    tools.waiter("heavy-run", "echo", "next")
    text = tools.run("box-status", "--sample", "0", "--require", "green")
    assert (text.returncode, text.stdout.splitlines()[0]) == (1, "YELLOW: all heavy slots held")
    assert "heavy slots 1/1 held  free for new heavy work: 0\n  slot 1: sh -c : build" in text.stdout
    assert "  waiting: echo next" in text.stdout
    data = tools.run("box-status", "--sample", "0", "--require", "yellow", "--json")
    promised = """verdict reasons free_slots slots slots_held cores load1 load5 load15 cpu_psi mem_psi io_psi
        io_full_psi mem_total_gb mem_avail_gb swap_used_gb blocked top"""
    assert data.returncode == 0
    assert json.loads(data.stdout).keys() >= set(promised.split())


def test_the_busiest_are_listed_by_worktree(tools):
    Path("issue-212/src").mkdir(parents=True)
    Path("issue-212/.git").write_text("gitdir: elsewhere")
    tools.start(sys.executable, "-c", "while True: pass", cwd="issue-212/src")
    settings = load_host_settings(None)
    assert eventually(lambda: "wt:issue-212" in [usage.who for usage in read_box(settings, sample_seconds=0.1).top])


def settings_from(text):
    Path("squid-bot.toml").write_bytes(text.encode())
    return load_host_settings(os.path.abspath("squid-bot.toml"))


def test_a_config_reads_the_same_however_it_was_saved_and_reaches_children(tmp_path, monkeypatch):
    text = (
        '\ufeff[Supervisor]\r\nLock-Dir = " locks "\r\nHEAVY_SLOTS = 3\r\n[Supervisor.Thresholds]\r\nLoad_Yellow = 90'
    )
    for name, value in Pool(settings_from(text)).as_environment().items():
        monkeypatch.setenv(name, value)
    child = load_host_settings(None)
    assert (child.lock_dir, child.heavy_slots, child.thresholds["load_yellow"]) == (str(tmp_path / "locks"), 3, 90)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("heavy_slots = 0", "1 or more"),
        ("heavy_slots = true", "whole number"),
        ("heavy_slots = 99999999", "at most 1024"),
        ("heavy_slot = 2", "line 2: .*nearest known one is `heavy_slots`"),
        ("lock_dir = 3", "path of a folder"),
        ("thresholds = 3", "must be a table"),
        ("\nthresholds.load_yelow = 3", "line 3: .*nearest known one is `load_yellow`"),
        ("thresholds.load_yellow = nan", "must be a number"),
    ],
)
def test_a_bad_setting_is_named(line, message):
    with pytest.raises(UsageError, match=message):
        settings_from(f"[supervisor]\n{line}")
