"""Does `status` answer at once on a big, old fleet? The real command, start to exit, on the local forge."""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from squid_bot.clock import DAY
from squid_bot.store.scorecard import RUN_ENDED
from squid_bot.store.store import LIVE
from tests.support.repository import Repository
from tests.support.waiting import eventually

ISSUES, EVENTS, PULL_REQUESTS = 2000, 1_000_000, 10
TRIES, TARGET_SECONDS = 5, 0.5
BODY = "The export drops the last row when the file has no final newline. " * 15
# A year of events, of which one in ten ends a run.
FILL_LEDGER = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
INSERT INTO ledger (at, kind, number, message, data)
SELECT ?2 - (?1 - i) * ?3, iif(i % 10, 'checking', ?4), i % ?5, 'PR #' || i || ' checking: test is still running',
       iif(i % 10, '{}', '{"agent":"script","outcome":"done","usd":0.01,"estimated":false,"level":null,"seconds":60}')
FROM n
"""


def big_fleet(folder):
    """Every issue is still queued, which is the most for `status` to read. A stop file keeps them so."""
    repo = Repository.create(folder)
    repo.configure(promoter='sandbox = "off"')
    project = repo.project()
    with project.store.transaction():
        for n in range(ISSUES):
            project.forge.create_issue(f"Task {n}", BODY, ["squid:ready"])
    for n in range(PULL_REQUESTS):
        repo.commit_on(f"topic-{n}", {f"topic-{n}.txt": "new\n"})
        project.forge.add_label(project.forge.open_draft(f"topic-{n}", f"Topic {n}", ""), "shepherd:hold")
    project.store.database.execute(FILL_LEDGER, EVENTS, time.time(), 365 * DAY / EVENTS, RUN_ENDED, ISSUES)
    project.paths.stop_file.touch()
    return repo


def seconds_of(repo, *arguments):
    times = []
    for _ in range(TRIES):
        began = time.perf_counter()
        repo.squid(*arguments)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def measure(repo, running):
    status = json.loads(repo.squid("status", "--json"))
    assert (len(status["queue"]), len(status["prs"]), bool(status["running"])) == (ISSUES, PULL_REQUESTS, running)
    state = "while up runs" if running else "while up does not run"
    return {f"{command} {state}": seconds_of(repo, *command.split()) for command in ("status", "status --json")}


def has_settled(project):
    has_seen_all = (len(project.store.items.keys(LIVE)), len(project.store.pulls.all())) == (ISSUES, PULL_REQUESTS)
    time.sleep(0.5)
    return has_seen_all and all(it.state != "checking" for it in project.store.pulls.all())


def measure_beside_up(repo):
    project = repo.project()
    with tempfile.TemporaryFile() as log:
        up = subprocess.Popen(["squid-bot", "up"], cwd=repo.path, stdout=log)
        try:
            eventually(lambda: up.poll() is not None or has_settled(project))
            return measure(repo, running=True)
        finally:
            up.terminate()
            up.wait()


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SQUID_BOT_HOME=f"{folder}/state", PATH=f"{sysconfig.get_path('scripts')}:{os.defpath}")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        repo = big_fleet(Path(folder, "project"))
        results = measure_beside_up(repo) | measure(repo, running=False)
        empty = seconds_of(Repository.create(Path(folder, "empty")), "status")
    for name, seconds in results.items():
        verdict = "ok    " if seconds <= TARGET_SECONDS else "MISSED"
        print(f"{verdict} {name}: {seconds:.2f} s, {seconds / empty:.1f} times an empty fleet's (target 0.5 s)")
    return int(max(results.values()) > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
