"""What does a checkout cost when it is made from an earlier one? Real trials, on a repository of 20,000 files."""

import os
import resource
import statistics
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from squid_bot.config.schema import CheckSettings
from tests.support.repository import Repository
from tests.support.waiting import eventually

FILES, ROUNDS = 20_000, 5
MOST_CPU_RATIO = 0.5
CHECK = "echo junk >> src/p1/m1.py && touch src/p2/junk.log && grep -qx 'edit = {}' src/p0/m0.py"
SETUPS = {
    "a checkout": "",
    "a checkout with a Python environment": f"setup = 'test -d .venv || {sys.executable} -m venv .venv'",
}


def large_repository(folder):
    repo = Repository.create(folder / "project")
    repo.write({f"src/p{n % 500}/m{n}.py": f"value = {n}\n" * 200 for n in range(FILES)})
    repo.git("add", "--all")
    repo.git("-c", "gc.auto=0", "commit", "--quiet", "--message", "Many files")
    return repo


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def trial(project, name, commit, edit):
    """Processor and wall seconds, from making the checkout to having cleared it away."""
    jobs, began = project.check_jobs, (cpu_seconds(), time.monotonic())
    jobs.start(name, commit, {"test": CheckSettings(CHECK.format(edit))}, "a benchmark")
    jobs.job(name).wait()
    step, log = jobs.finish(name, ["test"])["test"]
    assert step.ok, log.read_text()
    eventually(lambda: not os.path.exists(f"/proc/{jobs.job(name).progress().pid}"))  # its time counts once reaped
    return cpu_seconds() - began[0], time.monotonic() - began[1]


def compare(repo, number, setup):
    """The first trial of each side, and the medians of the rest. Main moves by one file between rounds."""
    sides = {}
    for reuse in ("false", "true"):
        repo.configure(promoter=f"{setup}\nreuse_checkouts = {reuse}")
        sides[reuse] = repo.project()
    times = {reuse: [] for reuse in sides}
    for edit in range(2 + ROUNDS):
        repo.commit({"src/p0/m0.py": f"edit = {edit}\n"})
        for reuse, project in sides.items():
            project.clone.track("main", commit := project.clone.fetch("main"))
            times[reuse].append(trial(project, f"{number}-{reuse}-{edit}", commit, edit))
    return [(each[0][0], *map(statistics.median, zip(*each[2:], strict=True))) for each in times.values()]


def main():
    missed = False
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(HOME=name, SQUID_BOT_HOME=f"{name}/state")
        os.environ["PATH"] = f"{sysconfig.get_path('scripts')}:{os.defpath}"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        repo = large_repository(Path(name))
        for number, (what, setup) in enumerate(SETUPS.items()):
            (first_cold, cold, cold_wall), (first, warm, warm_wall) = compare(repo, number, setup)
            met = warm / cold <= MOST_CPU_RATIO
            missed |= not met
            print(
                f"{'ok    ' if met else 'MISSED'} {what} takes {warm:.1f} s of CPU warm, against {cold:.1f} s cold: "
                f"{warm / cold:.2f}x (target {MOST_CPU_RATIO}x)"
            )
            print(f"       by the clock {warm_wall:.1f} s against {cold_wall:.1f} s")
            print(f"       the first, with nothing to reuse, {first:.1f} s of CPU against {first_cold:.1f} s")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
