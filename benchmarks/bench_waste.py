"""How many agent runs and suite runs does a merge cost? Real `up` on the local forge, beside the last release.

Some of the cases alone: python -m benchmarks.bench_waste hot_file flakes
"""

import json
import os
import random
import sys
import sysconfig
import tempfile
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tests.support.repository import Repository
from tests.support.tools import tool

PROGRAMS = {"release": tool("release/env/bin"), "now": Path(sysconfig.get_path("scripts"))}
# Each run of the suite notes its tree. It fails if its number is among the flakes, or a file says BAD.
SUITE = """
tree=$(git rev-parse HEAD^{{tree}})
number=$(flock {tally}/suite sh -c 'echo >> {tally}/suite; wc -l < {tally}/suite')
sleep {seconds}
if grep -qx $number {tally}/flakes || grep -rqs BAD --include=*.txt .; then echo "error: it broke"; exit 1; fi
echo $tree >> {tally}/passed
"""
AS_A_TEST = "import subprocess\n\n\ndef test_everything():\n    subprocess.run(['sh', 'suite.sh'], check=True)\n"
AGENT = """
[agents.script]
command = '''echo >> {tally}/agent; sleep 1
if [ $SQUID_BOT_TASK = resolve ]; then sed -i '/^[<=>|]\\{{7\\}}/d' notes.txt; else eval "$(sed -n 's/^RUN //p')"; fi'''
"""


@dataclass
class Night:
    merged: int
    agent_runs: int
    suite_runs: int
    setups: int
    questions: int
    alarms: int
    seconds: float
    largest_batch: int
    uncovered: int  # commits on main, after the last whose tree has passed
    red_commits: int


def night(version, edits, workers=3, slots=1, seconds=0.5, flakes=(), with_pytest=False):
    with tempfile.TemporaryDirectory() as name:
        tally, program = Path(name), PROGRAMS[version] / "squid-bot"
        # The project's pytest is ours on both sides.
        env = {"HOME": name, "SQUID_BOT_HOME": f"{name}/state", "PATH": f"{program.parent}:{os.defpath}"}
        command = f"{sys.executable} -m pytest -q" if with_pytest else "sh suite.sh"
        repo = Repository.create(tally / "project")
        (tally / "flakes").write_text("".join(f"{number}\n" for number in flakes))
        files = {"suite.sh": SUITE.format(tally=tally, seconds=seconds), ".gitignore": "__pycache__/\n"}
        repo.commit(files | ({"test_all.py": AS_A_TEST} if with_pytest else {}))
        repo.configure(
            checks=f"[checks.test]\nrun = '{command}'",
            promoter=f"max_workers = {workers}\nsetup = 'echo >> {tally}/setup'",
            agents=AGENT.format(tally=tally),
            more=f"[supervisor]\nheavy_slots = {slots}",
        )

        def squid(*arguments):
            result = repo.run(*arguments, program=program, env=env, timeout=1800)
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        for edit in edits:
            squid("issue", "add", "Edit", "--body", f"RUN {edit}")
        start, began = repo.git("rev-parse", "HEAD"), time.monotonic()
        output = squid("up", "--until-idle")
        took, questions = time.monotonic() - began, json.loads(squid("inbox", "--json"))
        return _counted(repo, tally, start, took, len(questions), output.count("is red, so merging has stopped"))


def _counted(repo, tally, start, seconds, questions, alarms):
    def lines(name):
        return (tally / name).read_text().splitlines() if (tally / name).exists() else []

    trees = repo.git("log", "--reverse", "--format=%T", f"{start}..").split()
    passes = [0, *(place for place, tree in enumerate(trees, 1) if tree in lines("passed"))]
    return Night(
        merged=len(trees),
        agent_runs=len(lines("agent")),
        suite_runs=len(lines("suite")),
        setups=len(lines("setup")),
        questions=questions,
        alarms=alarms,
        seconds=seconds,
        largest_batch=max((later - earlier for earlier, later in pairwise(passes)), default=0),
        uncovered=len(trees) - passes[-1],
        red_commits=sum(
            repo.run("grep", "-q", "BAD", tree, "--", "*.txt", program="git").returncode == 0 for tree in trees
        ),
    )


def independent(count):
    return [f"echo 'SIZE = {number}' > part{number}.py" for number in range(count)]


def compare(case, describe, is_met, *edits, **conditions):
    before, now = (night(version, *edits, **conditions) for version in PROGRAMS)
    met = is_met(before, now) and not now.red_commits and not now.uncovered
    print(f"{'ok    ' if met else 'MISSED'} {case}")
    print(f"         release: {describe(before)}\n         now:     {describe(now)}", flush=True)
    return met


def hot_file():
    edits = [f"echo line {number} >> notes.txt" for number in range(12)]
    for workers in (3, 8):
        yield compare(
            f"12 issues on one file, {workers} workers (target: 12 merged, 24 runs, no question)",
            lambda it: f"{it.merged} merged, {it.agent_runs} runs, {it.questions} questions",
            lambda _, now: now.merged == len(edits) and now.agent_runs <= 2 * len(edits) and not now.questions,
            edits,
            workers=workers,
        )


def flakes():
    def wasted(issues):
        return lambda it: (
            f"{it.merged} merged, {it.agent_runs - issues} needless runs, {it.alarms} alarms, {it.questions} questions"
        )

    for place, number in (("main", 1), ("a pull request", 2)):  # main is tested first
        yield compare(
            f"one flake on {place} (target: no needless run, no alarm)",
            wasted(1),
            lambda _, now: (now.merged, now.agent_runs, now.alarms, now.questions) == (1, 1, 0, 0),
            independent(1),
            flakes=[number],
        )
    for seed, workers in ((1, 1), (2, 3), (3, 3)):
        chance = random.Random(seed)
        yield compare(
            f"20 issues, one run in four flakes, {workers} workers, seed {seed} (target: 2 needless runs, no alarm)",
            wasted(20),
            lambda _, now: now.agent_runs <= 20 + 2 and not now.alarms,
            independent(20),
            workers=workers,
            flakes=[number for number in range(1, 1000) if chance.random() < 1 / 4],
        )


def suite_runs():
    for with_pytest in (False, True):
        for slots in (3, 1):
            yield compare(
                f"10 independent issues, {slots} slots, {_suite(with_pytest)} (target: 1.3 suite runs, 2.3 set-ups)",
                lambda it: (
                    f"{it.suite_runs / it.merged:.1f} suite runs, {it.setups / it.merged:.1f} set-ups, "
                    f"batches of up to {it.largest_batch}"
                ),
                lambda _, now: now.merged == 10 and now.suite_runs <= 13 and now.setups <= 23,
                independent(10),
                slots=slots,
                seconds=2,
                with_pytest=with_pytest,
            )
    edits = independent(9)
    yield compare(
        "9 independent issues and a broken one, 1 slot (target: 9 merged, no red commit)",
        lambda it: f"{it.merged} merged, {it.red_commits} red commits, {it.suite_runs} suite runs",
        lambda _, now: now.merged == len(edits),
        [*edits[:5], "echo BAD > broken.txt", *edits[5:]],
        seconds=2,
    )


def throughput():
    for with_pytest in (False, True):
        yield compare(
            f"30 independent issues, 1 slot, {_suite(with_pytest)} of 5 s (target: 3 times the merges an hour)",
            lambda it: f"{it.merged / it.seconds * 3600:.0f} merges an hour, {it.red_commits} red commits",
            lambda before, now: now.merged / now.seconds >= 3 * before.merged / before.seconds,
            independent(30),
            seconds=5,
            with_pytest=with_pytest,
        )


def _suite(with_pytest):
    return "a suite that evidence runs too" if with_pytest else "a script as the suite"


def main():
    cases = [
        case for case in (hot_file, flakes, suite_runs, throughput) if case.__name__ in sys.argv or not sys.argv[1:]
    ]
    results = [met for case in cases for met in case()]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
