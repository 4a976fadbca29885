"""Is `status` from the phone answered within a second? Real `up` and ntfy, timed from the post to the reply."""

import json
import os
import statistics
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from tests.support import ntfy
from tests.support.github.server import GitHub
from tests.support.repository import Repository
from tests.support.waiting import eventually

TARGET_SECONDS = 1
SAMPLES, QUEUED = 20, 200


def reply_times(server):
    times = []
    with server.http.stream("GET", f"/{ntfy.ALERTS}/json", auth=server.owner) as stream:
        replies = (line for line in stream.iter_lines() if json.loads(line).get("title", "").startswith("Status"))
        for _ in range(SAMPLES):
            time.sleep(0.2)
            started = time.perf_counter()
            server.type("status")
            next(replies)
            times.append(time.perf_counter() - started)
    return times


def stop(up):
    up.terminate()
    up.communicate()


def measure(repo, github, server):
    store = repo.project().store
    store.controls.pause()
    up = repo.start("up")
    try:
        eventually(lambda: store.gate.get().paused)
        yield "between passes", reply_times(server)
    finally:
        stop(up)
    with ntfy.hanging_pass(github, lambda: repo.start("up")) as up:
        try:
            yield "while a pass hangs on GitHub", reply_times(server)
        finally:
            up.kill()
            up.communicate()


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        github = GitHub(folder / "github")
        path = os.pathsep.join([sysconfig.get_path("scripts"), str(ntfy.program().parent), os.defpath])
        os.environ.clear()
        os.environ.update(github.environment, PATH=path, HOME=name, SQUID_BOT_HOME=str(folder / "state"))
        repo = Repository.create(folder / "project")
        repo.configure(checks="")
        server = ntfy.Server(repo).start()
        try:
            github.host(repo, {"test": "true"})
            for number in range(QUEUED):
                github.open_issue(f"Issue {number}", labels=["squid:ready"])
            results = dict(measure(repo, github, server))
        finally:
            server.stop()
            github.close()
    for case, times in results.items():
        print(f"status {case}: median {statistics.median(times) * 1000:.0f} ms, worst {max(times) * 1000:.0f} ms")
    met = max(map(max, results.values())) < TARGET_SECONDS
    print(f"{SAMPLES} each, {QUEUED} issues queued; target {TARGET_SECONDS} s: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
