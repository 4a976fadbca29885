"""Sixty pull requests that are green alone, under three merge policies. Real git and checks; a stand-in GitHub."""

import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from squid_bot.clock import Clock
from tests.support.github.bot import Bot
from tests.support.github.server import GitHub
from tests.support.repository import Repository

COUNT, COLLISIONS, GREEN_PER_VERIFY = 60, 10, 4
SUITE_SECONDS = 2  # added to `verify`, as the length of a real suite
CHECK = "import glob, importlib\nfor name in glob.glob('*_module.py'):\n    importlib.import_module(name[:-3])\n"
COMMAND = [sys.executable, "-B", "check.py"]


@dataclass
class Result:
    red_commits: int
    innocents_merged: int
    innocents: int
    most_ci_runs: int  # for one pull request
    ci_runs: int
    verify_runs: int = 0
    collisions_named: int = 0


class Scenario:
    """Each colliding pull request calls a function that an earlier one renames."""

    def __init__(self, folder, collisions):
        self.github = github = GitHub(folder / "github")
        library = {f"library{n}_module.py": f"def old_name_{n}(): pass\n" for n in range(COLLISIONS)}
        github.push_main({"check.py": CHECK, **library}, {"test": "success"})
        self.start, self.ci_runs = github.main, {}
        places = random.Random(1).sample(range(COUNT), 2 * collisions)
        edits = [{f"feature{n}_module.py": "WORKS = True\n"} for n in range(COUNT)]
        pairs = [sorted(places[2 * n : 2 * n + 2]) for n in range(collisions)]
        for n, (first, second) in enumerate(pairs):
            edits[first] = {f"library{n}_module.py": f"def new_name_{n}(): pass\n"}
            edits[second] = {f"caller{n}_module.py": f"from library{n}_module import old_name_{n}\n"}
        self.prs = [github.open_pr(files, labels=(), checks={"test": "pending"}) for files in edits]
        self.collides_with = {self.prs[second]: self.prs[first] for first, second in pairs}
        assert all(self.run_ci(pr) for pr in self.prs), "each must be green alone"

    def passes(self, tree):
        with tempfile.TemporaryDirectory() as folder:
            self.github.bare.check_out(tree, folder)
            return subprocess.run(COMMAND, cwd=folder, capture_output=True).returncode == 0

    def run_ci(self, pr):
        self.ci_runs[pr] = self.ci_runs.get(pr, 0) + 1
        return self.passes(pr.merged_tree)

    def result(self, **more):
        commits = self.github.bare.git("rev-list", f"{self.start}..main").split()
        innocents = [pr for pr in self.prs if pr not in self.collides_with]
        runs = [self.ci_runs[pr] + len(self.github.runs_on[pr.head][1:]) for pr in self.prs]
        red = sum(not self.passes(commit) for commit in commits)
        return Result(red, sum(pr.merged for pr in innocents), len(innocents), max(runs), sum(runs), **more)


def merge_when_green(scenario, _folder):
    for pr in scenario.prs:
        pr.merge()
    return scenario.result()


def update_and_retest(scenario, _folder):
    for pr in scenario.prs:
        behind = scenario.github.main != scenario.start
        if behind:
            pr.update_branch(pr.head, "bot")
        if not behind or scenario.run_ci(pr):
            pr.merge()
    return scenario.result()


def screen(scenario, folder):
    os.environ.update(scenario.github.environment, SQUID_BOT_HOME=str(folder / "state"))
    Repository(folder).git("init", "--quiet")
    Repository(folder).git("remote", "add", "origin", str(scenario.github.bare.path))
    bot, heads = Bot(folder, Clock()), [pr.head for pr in scenario.prs]
    bot.configure(f"verify = {f'sleep {SUITE_SECONDS}; {shlex.join(COMMAND)}'!r}")
    chance, gap = random.Random(2), SUITE_SECONDS / GREEN_PER_VERIFY
    due = {pr: time.time() + (n + chance.random()) * gap for n, pr in enumerate(scenario.prs)}
    while bot.tick(after=0.05).busy or due:
        for pr in [pr for pr, instant in due.items() if instant <= time.time()]:
            pr.run.report({"test": "success"})
            pr.label("shepherd:merge")
            del due[pr]
        bot.tick(after=0)
    assert heads == [pr.head for pr in scenario.prs], "a branch was pushed to"
    named = sum(f"with {other.merge_commit[:8]}" in bot.verdict(pr) for pr, other in scenario.collides_with.items())
    return scenario.result(verify_runs=len(bot.events("verified")), collisions_named=named)


def measure(policy, collisions):
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(Path(folder), collisions)
        try:
            result = policy(scenario, Path(folder))
        finally:
            scenario.github.close()
    print(
        f"{policy.__name__.replace('_', ' '):<18} {collisions:>2} collide: {result.red_commits:>2} red commits, "
        f"{result.innocents_merged}/{result.innocents} innocent merged, {result.ci_runs} CI runs, "
        f"{result.verify_runs} verify runs, {result.collisions_named} collisions named"
    )
    return result


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    measure(merge_when_green, COLLISIONS)
    measure(update_and_retest, COLLISIONS)
    ours, calm = measure(screen, COLLISIONS), measure(screen, 0)
    targets = {
        "no red commit on main": ours.red_commits == calm.red_commits == 0,
        "one CI run for each head": ours.most_ci_runs == 1,
        "every innocent pull request merges": (ours.innocents_merged, calm.innocents_merged) == (ours.innocents, COUNT),
        f"at most 0.5 verify runs for each when none collide: {calm.verify_runs / COUNT:.2f}": calm.verify_runs
        <= COUNT / 2,
    }
    for target, met in targets.items():
        print(f"{'ok    ' if met else 'MISSED'} {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
