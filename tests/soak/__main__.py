"""Runs the soak in a mount namespace of its own, and exits 1 if anything that must hold does not."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from squid_bot.box import processes
from tests.soak.audit import Audit
from tests.soak.drive import Drive
from tests.soak.stage import UNSHARE, Stage

MOST_LINES = 8


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--issues", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.issues < 8:
        parser.error("--issues must be at least 8, for each kind of abuse to have its turn")
    return options


def report(audit, seconds):
    drive = audit.drive
    counts = {**drive.counts, "kills of workers": drive.workers.count, **drive.requests.counts}
    counts |= {"runs": len(audit.project.store.runs.all()), "questions": len(drive.questions)}
    print(f"{len(audit.merged)} of {len(audit.stage.issues)} issues merged in {seconds:.0f} s")
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))
    for question, times in Counter(drive.questions).items():
        print(f"asked {times} times: {question}")
    if sizes := audit.memory_before_and_after():
        print(f"memory of one up: {sizes[0]:.1f} MB, then {sizes[1]:.1f} MB")
    found = {name: list(check()) for name, check in audit.checks().items()}
    for name, violations in found.items():
        print(f"FAILED {name} ({len(violations)})" if violations else f"ok     {name}")
        for violation in violations[:MOST_LINES]:
            print(f"         {violation}")
    return not any(found.values())


def soak(folder, options):
    stage, began = Stage(folder, options.issues), time.monotonic()
    drive = Drive(stage, options.seed)
    try:
        try:
            drive.run()
        except KeyboardInterrupt:
            drive.faults.append("the soak was interrupted")
        passed = report(Audit(stage, drive), time.monotonic() - began)
    finally:
        processes.end_all(stage.processes, grace=0)
    if not passed:  # the disk goes with the namespace
        shutil.copytree(stage.disk, folder / "state", symlinks=True, ignore=shutil.ignore_patterns("ballast"))
    return passed


def main():
    options = arguments()
    if not options.in_namespace:
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-m", "tests.soak", "--in-namespace", *sys.argv[1:]])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="squid-soak-"))
    print(f"seed {options.seed}; what up prints is in {folder}/up.log", flush=True)
    if not soak(folder, options):
        print(f"the log and the fleet's state are kept in {folder}")
        return 1
    os.spawnlp(os.P_WAIT, "umount", "umount", "--lazy", folder / "disk")
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
