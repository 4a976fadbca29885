"""An agent and a job that outgrows their memory limit: who is killed?"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.host.common import HEAVY_RUN, Target, environment
from benchmarks.host.sharing import POLICIES
from squid_bot.box.kernel import Cgroups

LIMIT = 400 << 20
TRIALS = 5
# The agent is the largest single process, as it is beside a test run's many small workers.
AGENT = "import sys; held = b'x' * (150 << 20); print(flush=True); sys.stdin.read()"
JOB = """
import os, time
for _ in range(4):
    if not os.fork():
        held = b"x" * (80 << 20)
        time.sleep(0.5)
        os._exit(0)
for _ in range(4):
    os.wait()
"""


def measure(folder: Path) -> list[Target]:
    claim = f"the agent survives {TRIALS} of {TRIALS} times"
    try:
        with _limited_group():
            pass
    except OSError as error:
        return [Target(claim, f"no memory-limited child cgroup can be made here ({error})", None)]
    survived = {}
    for policy, wrapper in POLICIES.items():
        trials = [_trial(folder, wrapper) for _ in range(TRIALS)]
        survived[policy] = sum(alive for alive, _ in trials)
        told = f"; the job was told why {sum(told for _, told in trials)} times" if HEAVY_RUN in wrapper else ""
        print(f"{policy:12}the agent survived {survived[policy]} of {TRIALS}{told}")
    return [Target(claim, f"{survived['heavy-run']} of {TRIALS}", survived["heavy-run"] == TRIALS)]


def _trial(folder: Path, wrapper: list[str]) -> tuple[bool, bool]:
    with _limited_group() as group:
        enter = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(group)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*enter, sys.executable, "-S", "-c", AGENT], **pipes) as agent:
            agent.stdout.readline()
            options = {"cwd": folder, "env": environment(folder, slots=1), "start_new_session": True}
            job = subprocess.run([*enter, *wrapper, sys.executable, "-S", "-c", JOB], capture_output=True, **options)
            agent.communicate()
    return agent.returncode == 0, b"about to run out" in job.stderr


@contextmanager
def _limited_group() -> Iterator[Path]:
    """A child of this process's own group, so that every limit on that still applies."""
    lineage = Cgroups().lineage("memory")
    if not lineage:
        raise OSError("no memory controller")
    group = Path(lineage[-1], f"squid-bot-bench-{os.getpid()}")
    group.mkdir()
    try:
        version_2 = (group / "cgroup.controllers").exists()
        (group / ("memory.max" if version_2 else "memory.limit_in_bytes")).write_text(str(LIMIT))
        if (swap := group / ("memory.swap.max" if version_2 else "memory.swappiness")).exists():
            swap.write_text("0")
        yield group
    finally:
        while (group / "cgroup.procs").read_text():
            time.sleep(0.02)
        group.rmdir()
