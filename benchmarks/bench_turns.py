"""Is a turn cheap, and does a hang stay with its subject? Real `up`, git and checks, on the local forge."""

import os
import shutil
import statistics
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.support.repository import Repository
from tests.support.waiting import eventually

OTHERS, ROUNDS = 5, 3
MOST_GIT_PROCESSES, MOST_SLOWDOWN = 60, 1.2
# Both sides run git through this, so that they pay alike for it.
GIT = """#!/bin/sh
case "$*" in *push*squid/issue-1) [ -e "$HOME/hang" ] && exec sleep 600;; esac
exec {git} "$@"
"""


def fresh_repository(folder):
    folder.mkdir()
    os.environ.update(HOME=str(folder), SQUID_BOT_HOME=f"{folder}/state")
    repo = Repository.create(folder / "project")
    repo.configure(promoter='max_workers = 3\nsandbox = "off"', more="[supervisor]\nheavy_slots = 2")
    return repo


def git_processes(folder):
    """For one trivial issue, from the start of `up` to its end, with those that git starts itself."""
    repo, trace = fresh_repository(folder), folder / "trace"
    repo.queue("echo hi > new.txt")
    assert repo.run("up", "--until-idle", env={**os.environ, "GIT_TRACE": str(trace)}).returncode == 0
    assert repo.show("new.txt") == "hi"
    return trace.read_text().count("trace: built-in:")


def seconds_to_merge_the_others(folder, hangs):
    """The median, from the first launch. The first issue's push either goes through or never ends."""
    repo = fresh_repository(folder)
    if hangs:
        (folder / "hang").touch()
    for n in range(1 + OTHERS):
        repo.queue(f"sleep 2; echo hi > {n}.txt")
    ledger, up = repo.project().store.ledger, repo.start("up")

    def merged_at():
        return [event.at for event in ledger.of_kind("issue-merged", 0) if event.number != 1]

    try:
        eventually(lambda: len(merged_at()) == OTHERS)
    finally:
        up.terminate()
        up.communicate()
    assert not hangs or "0.txt" not in repo.git("ls-files")
    return statistics.median(merged_at()) - ledger.of_kind("launched", 0)[0].at


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "git").write_text(GIT.format(git=shutil.which("git")))
        (folder / "git").chmod(0o755)
        os.environ["PATH"] = f"{folder}:{sysconfig.get_path('scripts')}:{os.defpath}"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        count = git_processes(folder / "count")
        rounds = [
            [seconds_to_merge_the_others(folder / f"{n}-{hangs}", hangs) for hangs in (False, True)]
            for n in range(ROUNDS)
        ]
    free, hung = map(statistics.median, zip(*rounds, strict=True))
    results = [
        (f"one trivial issue takes {count} git processes", MOST_GIT_PROCESSES, count <= MOST_GIT_PROCESSES),
        (
            f"beside a hanging push the others merge in {hung:.1f} s, against {free:.1f} s: {hung / free:.2f}x",
            f"{MOST_SLOWDOWN}x",
            hung / free <= MOST_SLOWDOWN,
        ),
    ]
    for measured, target, met in results:
        print(f"{'ok    ' if met else 'MISSED'} {measured} (target {target})")
    return int(not all(met for *_, met in results))


if __name__ == "__main__":
    sys.exit(main())
