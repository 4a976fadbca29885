"""Do twenty idle repositories cost little more than one? Real daemons on the local forge, side by side."""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.repository import Repository
from tests.support.waiting import eventually

MANY, SETTLE_SECONDS, IDLE_SECONDS, TRIES = 20, 10, 60, 7
MEMORY_TIMES, CPU_TIMES, STATUS_TIMES = 2, 4, 2


class Cost(NamedTuple):
    core_share: float
    megabytes: float

    def __str__(self):
        return f"{self.core_share:.2%} of a core and {self.megabytes:.0f} MB"


class Box:
    """Registered repositories with a state folder of their own. Commands run in the first."""

    def __init__(self, folder, count, *flags):
        folder.mkdir()
        self.flags = flags
        self.environment = {**os.environ, "SQUID_BOT_HOME": str(folder / "state")}
        self.repos = [Repository.create(folder / f"project-{n}") for n in range(count)]
        for repo in self.repos:
            repo.configure()
            self.squid("repo", "add", repo.path)

    def squid(self, *arguments):
        result = self.repos[0].run(*arguments, env=self.environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def count_served(self):
        answer = json.loads(self.squid("status", "--json", *self.flags))
        statuses = answer.get("repositories", [answer])
        assert all("running" in status for status in statuses), answer
        return sum(bool(status["running"]) for status in statuses)

    @contextmanager
    def running(self):
        up = self.repos[0].start("up", *self.flags, env=self.environment, stdout=subprocess.DEVNULL)
        try:
            eventually(lambda: self.count_served() == len(self.repos))
            yield psutil.Process(up.pid)
            assert self.count_served() == len(self.repos), "a repository was left out"
        finally:
            up.terminate()
            up.wait()

    def seconds_of_status(self):
        began = time.perf_counter()
        self.squid("status", *self.flags)
        return time.perf_counter() - began


def cpu_seconds(process):
    """With its children's, ended or not."""
    return sum(process.cpu_times()[:4]) + sum(of_each_child(process, lambda child: sum(child.cpu_times()[:4])))


def megabytes(process):
    """With what each child adds. Those are all git, whose shared pages are in memory once."""
    return (process.memory_info().rss + sum(of_each_child(process, lambda child: child.memory_full_info().pss))) / 1e6


def of_each_child(process, measure):
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            yield measure(child)


def idle_costs(daemons):
    time.sleep(SETTLE_SECONDS)
    before = list(map(cpu_seconds, daemons))
    time.sleep(IDLE_SECONDS)
    return [
        Cost((cpu_seconds(daemon) - used) / IDLE_SECONDS, megabytes(daemon))
        for daemon, used in zip(daemons, before, strict=True)
    ]


def compare_status(one, many, state):
    """In turns, so that a change in the machine's load meets both."""
    pairs = [(one.seconds_of_status(), many.seconds_of_status()) for _ in range(TRIES)]
    single, whole = map(statistics.median, zip(*pairs, strict=True))
    return f"status --all {state}: {whole:.2f} s against {single:.2f} s", whole / single, STATUS_TIMES


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CONFIG_HOME=f"{folder}/config", PATH=f"{sysconfig.get_path('scripts')}:{os.defpath}")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        one, one_of_all = Box(Path(folder, "one"), 1), Box(Path(folder, "one-of-all"), 1, "--all")
        many = Box(Path(folder, "many"), MANY, "--all")
        with ExitStack() as stack:
            daemons = [stack.enter_context(box.running()) for box in (one, one_of_all, many)]
            plain, lone, whole = idle_costs(daemons)
            beside_up = compare_status(one, many, "while up runs")
        without_up = compare_status(one, many, "while up does not run")
    print(f"       one idle repository under up: {plain}")
    print(f"       one under up --all: {lone}")
    print(f"       {MANY} under up --all: {whole}")
    results = [
        (f"memory of {MANY}", whole.megabytes / plain.megabytes, MEMORY_TIMES),
        (f"CPU of {MANY}", whole.core_share / plain.core_share, CPU_TIMES),
        beside_up,
        without_up,
    ]
    for name, times, target in results:
        print(f"{'ok    ' if times <= target else 'MISSED'} {name}, {times:.2f} times one's (target {target})")
    return int(any(times > target for _, times, target in results))


if __name__ == "__main__":
    sys.exit(main())
