"""Five greedy jobs beside a bystander, under three policies."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from benchmarks.host.common import HEAVY_RUN, Target, at_most, environment
from squid_bot.box.sensors import Sensors

CORES = max(1, int(Sensors().cores()))
DEFAULT_SLOTS = max(1, CORES // 4)
ROUNDS = 3
JOB_SECONDS = (0.5, 0.75, 1.5, 0.75, 1.0)  # of processor time, for each core of the machine
STAGGER_SECONDS = 0.15
POLICIES = {
    "unmanaged": [],
    "flock loop": ["bash", str(Path(__file__).with_name("slot_loop.sh"))],
    "heavy-run": [HEAVY_RUN],
}
# Like a test runner: a fixed amount of work, split among as many workers as it is told it may have.
GREEDY = """
import os, sys, time
workers = int(os.environ.get("SQUID_BOT_CORES", sys.argv[2]))
for _ in range(workers):
    if not os.fork():
        while time.process_time() < float(sys.argv[1]) / workers:
            sum(range(2000))
        os._exit(0)
for _ in range(workers):
    os.wait()
"""
# Like an agent or an editor: 200 ms of work every 600 ms. It prints how long each piece took. The period is fixed, so
# that a policy which serves it faster is not given more of its work to do.
BYSTANDER = """
import select, sys, time
started = time.monotonic() - 0.3
while not select.select([sys.stdin], [], [], max(0, started + 0.6 - time.monotonic()))[0]:
    started, until = time.monotonic(), time.process_time() + 0.2
    while time.process_time() < until:
        sum(range(2000))
    print(time.monotonic() - started)
"""


class Outcome(NamedTuple):
    bystander: float
    makespan: float


def measure(folder: Path) -> list[Target]:
    counts = sorted({1, 3, DEFAULT_SLOTS})
    cases = [("unmanaged", None), *((policy, slots) for slots in counts for policy in ("flock loop", "heavy-run"))]
    idle = _beside_bystander(lambda: time.sleep(2)).bystander
    rounds = [{case: _trial(folder, *case) for case in cases} for _ in range(ROUNDS)]
    seconds = {case: median(one[case].makespan for one in rounds) for case in cases}
    slowed = {case: median(one[case].bystander for one in rounds) / idle for case in cases}
    makespan = {case: seconds[case] / seconds["unmanaged", None] for case in cases}
    print(f"{'policy':12}{'slots':>6}{'bystander':>11}{'makespan':>10}")
    for case in cases:
        print(f"{case[0]:12}{case[1] or '':>6}{slowed[case]:10.2f}x{makespan[case]:9.2f}x  ({seconds[case]:.1f} s)")
    return [
        at_most("the bystander's slow-down with 1 slot", slowed["heavy-run", 1], 1.3),
        at_most("the bystander's slow-down with 3 slots", slowed["heavy-run", 3], 1.3),
        at_most("makespan against unmanaged, with default slots", makespan["heavy-run", DEFAULT_SLOTS], 1.1),
    ]


def _trial(folder: Path, policy: str, slots: int | None) -> Outcome:
    def run_job(index: int) -> None:
        time.sleep(index * STAGGER_SECONDS)
        job = [sys.executable, "-S", "-c", GREEDY, str(JOB_SECONDS[index] * CORES), str(CORES)]
        # A session each, as coding agents run their commands.
        options = {"cwd": folder, "env": environment(folder, slots), "start_new_session": True}
        subprocess.run([*POLICIES[policy], *job], check=True, capture_output=True, **options)

    with ThreadPoolExecutor(len(JOB_SECONDS)) as pool:
        return _beside_bystander(lambda: list(pool.map(run_job, range(len(JOB_SECONDS)))))


def _beside_bystander(work) -> Outcome:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", BYSTANDER], start_new_session=True, **pipes) as bystander:
        started = time.monotonic()
        work()
        makespan = time.monotonic() - started
        return Outcome(mean(map(float, bystander.communicate()[0].split())), makespan)
