"""Does a fleet scale? Agents that wait rather than compute, on one worker and on four, with a real Temporal server."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.repository import Repository
from tests.support.waiting import eventually

RUN_SECONDS, RUNS_FOR_EACH_WORKER = 20, 3


def runs_a_minute(workers):
    """From the first launch to the last run's end."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SQUID_BOT_HOME"] = f"{folder}/state"
        repo = Repository.create(Path(folder, "project"))
        cluster = Cluster(Path(folder), repo, heartbeat_seconds=30)
        cluster.share()
        issues = [repo.queue(f"sleep {RUN_SECONDS}; touch {n}.txt") for n in range(workers * RUNS_FOR_EACH_WORKER)]
        try:
            cluster.start_server()
            for name in map(str, range(workers)):
                cluster.start_worker(name)
            eventually(lambda: all("works for" in cluster.log(str(n)) for n in range(workers)))
            if cluster.start_coordinator().wait() or len(repo.subjects()) != len(issues) + 2:
                raise subprocess.SubprocessError(cluster.log("up"))
        finally:
            cluster.close()
        ledger = repo.project().store.ledger
        return 60 * len(issues) / (ledger.of_kind("run-ended")[-1].at - ledger.of_kind("launched")[0].at)


def main():
    os.environ["PATH"] = f"{sysconfig.get_path('scripts')}:{os.defpath}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    one, four = runs_a_minute(1), runs_a_minute(4)
    met = four >= 3.5 * one
    print(f"{one:.2f} runs a minute on one worker, {four:.2f} on four")
    print(f"{'ok    ' if met else 'MISSED'} four workers give {four / one:.2f}x the throughput of one (target 3.5x)")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
