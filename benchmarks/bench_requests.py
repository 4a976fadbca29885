"""How many API requests a fleet's merge costs, today and at the last release. Real `up` processes, on the stand-in.

`python -m benchmarks.bench_requests --by-endpoint` also says where they go.
"""

import os
import statistics
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.github.server import GitHub
from tests.support.repository import Repository
from tests.support.tools import tool

ISSUES, ROUNDS, TARGET = 10, 3, 25
JOBS = {"lint": "true", "test": "! grep -rn BAD --include=*.txt ."}


@dataclass
class Cost:
    """For each merge."""

    by_endpoint: dict[str, float]
    not_modified: float  # of those requests, the ones that were answered 304
    points: float  # of GraphQL's quota

    @property
    def requests(self):
        return sum(self.by_endpoint.values())


def cost_of_a_merge(program):
    with tempfile.TemporaryDirectory() as folder:
        github = GitHub(Path(folder, "github"))
        try:
            run_fleet(program, github, Path(folder))
        finally:
            github.close()
    by_endpoint = {name: count / ISSUES for name, count in github.requests_by_kind().items()}
    return Cost(by_endpoint, github.not_modified / ISSUES, github.charged["graphql"] / ISSUES)


def run_fleet(program, github, folder):
    repo = Repository.create(folder / "project")
    repo.configure(checks="")
    github.host(repo, JOBS, on_drafts=["lint"])
    for n in range(ISSUES):
        github.open_issue(body=f"RUN echo {n} > file-{n}.txt", labels=["squid:ready"])
    places = {"HOME": str(folder), "SQUID_BOT_HOME": f"{folder}/state", "PATH": f"{program.parent}:{os.defpath}"}
    result = repo.run("up", "--until-idle", program=program, env={**github.environment, **places}, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [pr.state for pr in github.pulls] == ["merged"] * ISSUES, result.stdout
    issues = [item for item in github.items.values() if item not in github.pulls]
    assert [(issue.state, issue.labels) for issue in issues] == [("closed", [])] * ISSUES, result.stdout


def summary(costs):
    """The median of the rounds, and it in words."""
    counts = [cost.requests for cost in costs]
    median, points = statistics.median(counts), statistics.median(cost.points for cost in costs)
    not_modified = statistics.median(cost.not_modified for cost in costs)
    requests = f"{median:.1f} requests ({min(counts):.1f} to {max(counts):.1f})"
    return median, f"{requests}, {not_modified:.1f} of them answered 304, and {points:.1f} GraphQL points"


def show_endpoints(today, released):
    print(f"{'today':>6} {'release':>7}")
    for name in sorted({name for cost in (*today, *released) for name in cost.by_endpoint}):
        now, then = (statistics.mean(it.by_endpoint.get(name, 0) for it in costs) for costs in (today, released))
        print(f"{now:6.1f} {then:7.1f}  {name}")


def main():
    programs = Path(sysconfig.get_path("scripts"), "squid-bot"), tool("release/env/bin/squid-bot")
    today, released = zip(*([cost_of_a_merge(program) for program in programs] for _ in range(ROUNDS)), strict=True)
    if "--by-endpoint" in sys.argv:
        show_endpoints(today, released)
    requests, words = summary(today)
    print(f"{'ok    ' if requests <= TARGET else 'MISSED'} a merge costs {words} (target {TARGET} requests)")
    print(f"       at the last release, {summary(released)[1]}")
    return int(requests > TARGET)


if __name__ == "__main__":
    sys.exit(main())
