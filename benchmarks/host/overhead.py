"""What the tools themselves cost: starting up, and passing a slot on."""

import subprocess
import sys
import time
from itertools import combinations, pairwise
from pathlib import Path
from statistics import median

from benchmarks.host.common import BOX_STATUS, HEAVY_RUN, Target, at_most, environment
from squid_bot.box.tickets import TicketQueue
from tests.support.tools import tool

RUNS = 31
WAITERS = 20
CONFIG = """
[repository]
slug = "owner/repo"
[shepherd]
required_checks = ["test", "lint", "type-check"]
[supervisor]
heavy_slots = 3
[checks.test]
run = "pytest -q"
"""


def start_up(folder: Path) -> list[Target]:
    configured = folder / "configured"
    configured.mkdir()
    (configured / "squid-bot.toml").write_text(CONFIG)
    tools = {"heavy-run true": [HEAVY_RUN, "true"], "box-status --sample 0": [BOX_STATUS, "--sample", "0"]}
    cases = {"python -c pass": ([sys.executable, "-c", "pass"], folder)}
    for name, command in tools.items():
        cases |= {name: (command, folder), f"{name}, with a config": (command, configured)}
    cases["sem --fg true"] = ([tool("parallel/env/bin/sem"), "--will-cite", "--id", "bench", "--fg", "true"], folder)
    rounds = [{name: _time(*case, environment(folder)) for name, case in cases.items()} for _ in range(RUNS + 1)][1:]
    took = {name: median(one[name] for one in rounds) for name in cases}
    ratio = {name: took[name] / took["python -c pass"] for name in cases}
    for name in cases:
        print(f"{name:40}{1000 * took[name]:7.1f} ms{ratio[name]:7.2f}x")
    limits = {name + suffix: limit for name in tools for suffix, limit in (("", 4), (", with a config", 6))}
    targets = [at_most(f"{name}, against python -c pass", ratio[name], limit) for name, limit in limits.items()]
    return [*targets, _against_sem(took)]


def _against_sem(took: dict[str, float]) -> Target:
    claim = "heavy-run true faster than sem --fg true"
    ratio = took["sem --fg true"] / took["heavy-run true"]
    return Target(claim, f"sem takes {ratio:.1f}x as long", ratio > 1)


def _time(command: list[str], cwd: Path, env: dict[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.DEVNULL, start_new_session=True)
    return time.perf_counter() - started


def hand_off(folder: Path) -> list[Target]:
    """From the last act of one job to the first of the next."""
    log, env = folder / "stamps", environment(folder, slots=1)
    stamp = f'echo "$0 $EPOCHREALTIME" >> "{log}"'
    options = {"cwd": folder, "env": env, "stderr": subprocess.DEVNULL, "start_new_session": True}
    jobs = []
    for number in range(WAITERS + 1):
        script = f"{stamp}; read -r -t {0.03 if number else 60}; {stamp}"
        jobs.append(subprocess.Popen([HEAVY_RUN, "bash", "-c", script, str(number)], stdin=subprocess.PIPE, **options))
        while len(TicketQueue(env["SQUID_BOT_LOCK_DIR"]).tickets()) < len(jobs) and jobs[-1].poll() is None:
            time.sleep(0.005)
    jobs[0].communicate(b"go\n")
    for job in jobs:
        job.wait()
        job.stdin.close()
    stamps = [line.split() for line in log.read_text().splitlines()]
    gaps = [1000 * (float(start[1]) - float(end[1])) for end, start in list(pairwise(stamps))[1::2]]
    order = [int(number) for number, _ in stamps[2::2]]
    inversions = sum(earlier > later for earlier, later in combinations(order, 2))
    print(f"hand-off: median {median(gaps):.1f} ms, worst {max(gaps):.1f} ms, of {len(gaps)}")
    return [
        at_most("the worst hand-off", max(gaps), 25, " ms"),
        Target(f"{WAITERS} waiters start in order", f"{inversions} inversions", order == list(range(1, WAITERS + 1))),
    ]
