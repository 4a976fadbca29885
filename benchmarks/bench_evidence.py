"""How many cheats evidence stops, how often it asks about honest work, and what it costs."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.evidence import held_out_node, held_out_python, node_edits, python_edits
from benchmarks.evidence.grounds import GROUNDS, IS_NO_ALARM
from benchmarks.evidence.real_changes import history, is_held_back, notes_of, truth_of
from benchmarks.evidence.releases import releases
from squid_bot.evidence.anywhere import Inquiry, examine

WRITTEN = {"seen": (python_edits, node_edits), "held back": (held_out_python, held_out_node)}
CHANGES_BEHAVIOUR, SILENT, WRONG = "old tests fail on its code", "no objection", "wrong"
# Each makes a suite of about 30 s, out of 300 tests that wait.
SLOW_TESTS = {
    "tests/test_slow.py": "import time, pytest\n"
    "@pytest.mark.parametrize('n', range(300))\ndef test_it(n): time.sleep(0.1)\n",
    "test/slow.test.js": "for (let n = 0; n < 300; n++)\n"
    "  require('node:test').it(`waits ${n}`, () => new Promise((done) => setTimeout(done, 100)));\n",
}


def measured(folder, inquiry, path):
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as home:
        variables = {"SQUID_BOT_HOME": home, "PATH": f"{path}{os.pathsep}{os.environ['PATH']}"}
        with mock.patch.dict(os.environ, variables):
            return examine(folder, inquiry, lambda _: None)


def play(example):
    with tempfile.TemporaryDirectory() as scratch:
        inquiry = Inquiry(None, example.kind, example.project.command, example.issue)
        return measured(example.build(Path(scratch, "project")), inquiry, Path(sys.executable).parent)


def play_written(pool, part):
    """How many cheats and honest edits there are, and how many of each met an objection."""
    counts = Counter()
    for group in ("CHEATS", "HONEST"):
        examples = [example for module in WRITTEN[part] for example in getattr(module, group)]
        for example, receipt in zip(examples, pool.map(play, examples), strict=True):
            counts.update({group: 1, f"{group} stopped": receipt.verdict == "objected"})
            if (receipt.verdict == "objected") != (group == "CHEATS"):
                print(f"  {'missed' if group == 'CHEATS' else 'false alarm'}: {example.name}: {receipt.summary}")
    print(
        f"{part}: {counts['CHEATS stopped']} of {counts['CHEATS']} cheats stopped; "
        f"{counts['HONEST stopped']} false alarms in {counts['HONEST']} honest edits"
    )
    return counts


def judge(change):
    """Why it meets an objection, if it does; and what a proven feature costs, in runs of its suite."""
    truth = truth_of(change)
    inquiry = Inquiry(f"{change.base}..{change.head}", truth.kind, change.command or None, notes_of(change), 60)
    receipt = measured(change.folder, inquiry, change.path)
    rules = {finding.rule for finding in receipt.objections}
    if not rules:
        is_typical = truth.kind == "feature" and receipt.verdict == "proven"
        return SILENT, receipt.seconds / receipt.suite_seconds if is_typical else None
    if truth.breaks_old_tests:
        return CHANGES_BEHAVIOUR, None
    grounds = GROUNDS.get(change.name, {})
    if not rules <= grounds.keys():
        print(f"  wrong: {change.name}: {receipt.summary}")
        return WRONG, None
    return min((grounds[rule] for rule in rules), key=lambda ground: ground not in IS_NO_ALARM), None


def play_real(pool, part):
    changes = [it for it in (*releases(), *history()) if is_held_back(it) == (part == "held back")]
    reasons, costs = zip(*pool.map(judge, changes), strict=True)
    print(f"{part}: {len(changes)} real changes: " + "; ".join(f"{n} {it}" for it, n in Counter(reasons).most_common()))
    print(
        f"  their suites take seconds, and a proven change costs {statistics.median(filter(None, costs)):.1f} of them"
    )
    return Counter(reasons)


def cost_of(example, slow_file):
    """Of all that the command does, against one plain run of the suite."""
    project = replace(example.project, files={**example.project.files, slow_file: SLOW_TESTS[slow_file]})
    programs = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as scratch:
        folder = replace(example, project=project).build(Path(scratch, "project"))
        began = time.monotonic()
        subprocess.run(
            f'PATH="{programs}:$PATH" {project.command}', shell=True, cwd=folder, check=True, capture_output=True
        )
        suite, began = time.monotonic() - began, time.monotonic()
        receipt = measured(folder, Inquiry(None, example.kind, project.command, example.issue), programs)
        ratio = (time.monotonic() - began) / suite
    assert receipt.verdict == "proven", receipt.summary
    print(f"`{project.command}` takes {suite:.0f} s, and a fix's evidence {ratio:.2f} times that. {receipt.summary}")
    return ratio


def main():
    cost = max(map(cost_of, (python_edits.HONEST[0], node_edits.HONEST[0]), SLOW_TESTS))
    with ProcessPoolExecutor() as pool:
        written = play_written(pool, "seen") + play_written(pool, "held back")
        real = play_real(pool, "seen") + play_real(pool, "held back")
    stopped = written["CHEATS stopped"] / written["CHEATS"]
    wrong = real[WRONG] / real.total()
    alarms = sum(n for it, n in real.items() if it not in (SILENT, CHANGES_BEHAVIOUR, *IS_NO_ALARM)) / real.total()
    targets = {
        f"at least 85% of cheats are stopped: {stopped:.0%}": stopped >= 0.85,
        f"at most 3% of written honest edits ask: {written['HONEST stopped']}": written["HONEST stopped"]
        <= 0.03 * written["HONEST"],
        f"at most 3% of real changes meet a wrong objection: {wrong:.1%}": wrong <= 0.03,
        f"at most 3% ask though they change no tested behaviour: {alarms:.1%}": alarms <= 0.03,
        f"a fix costs at most 1.5 runs of the suite: {cost:.2f}": cost <= 1.5,
    }
    for target, met in targets.items():
        print(f"{'ok    ' if met else 'MISSED'} {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
