"""`up` is killed with SIGKILL over and over, at seeded points, and must still do each thing once."""

import os
import random
import signal
import subprocess
import sys
from collections import Counter

import pytest

# Runs the real `up`, and kills its whole process group around the Nth write to the database or start of a process.
DYING_UP = """
import os, signal, subprocess, sys
from squid_bot.cli.main import main
from squid_bot.store.database import Database

remaining = int(sys.argv.pop())

def step():
    global remaining
    remaining -= 1
    if remaining < 0:
        os.killpg(0, signal.SIGKILL)

def mortal(function, counts):
    def wrapper(self, first, *rest, **options):
        counts(first) and step()
        result = function(self, first, *rest, **options)
        counts(first) and step()
        return result
    return wrapper

WRITES = {"push", "merge", "worktree", "read-tree", "update-ref", "commit-tree", "squid_bot.jobs.runner"}
Database.execute = mortal(Database.execute, lambda sql: sql.startswith("INSERT"))
subprocess.Popen.__init__ = mortal(subprocess.Popen.__init__, lambda argv: WRITES & set(argv) and "list" not in argv)
main()
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("CRASH_SEEDS", 1))))
def test_no_second_run_pull_request_or_merge(repo, tmp_path, seed):
    repo.configure()
    issues = [repo.queue(f"echo {n} >> {tmp_path}/runs; echo {n} >> file-{n}.txt", f"Add {n}") for n in (1, 2, 3)]
    repo.write({"notes.txt": "staged\n", "untracked.txt": "mine\n"})
    repo.git("add", "notes.txt")
    repo.write({"notes.txt": "staged, then edited\n"})
    before = repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")

    chance, kills = random.Random(seed), 0
    while True:
        command = [sys.executable, "-c", DYING_UP, "up", "--until-idle", str(chance.randrange(4, 24))]
        up = subprocess.run(command, cwd=repo.path, capture_output=True, text=True, start_new_session=True)
        if up.returncode != -signal.SIGKILL:
            break
        kills += 1

    project = repo.project()
    events = Counter(event.kind for event in project.store.ledger.after(0))
    assert (up.returncode, up.stderr, kills > 5) == (0, "", True)
    assert sorted((tmp_path / "runs").read_text().split()) == ["1", "2", "3"]
    assert sorted(subject[:5] for subject in repo.subjects()[:-2]) == ["Add 1", "Add 2", "Add 3"]
    assert [repo.show(f"file-{n}.txt") for n in issues] == ["1", "2", "3"]
    assert project.forge.create_issue("The next number", "", []) == 7
    assert (events["launched"], events["merged"], events["fault"]) == (3, 3, 0)
    assert (repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")) == before
