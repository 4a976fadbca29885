"""What integrase costs on GitHub, and how soon it merges. The real daemon and client run against the stand-in.

Time is simulated, so the figures do not depend on this machine. Each request takes the time given in LATENCY.
"""

import heapq
import os
import random
import re
import statistics
import sys
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from squid_bot.clock import HOUR, MINUTE
from squid_bot.fleet.daemon import Daemon
from tests.support.clock import FakeClock
from tests.support.github.bot import Bot
from tests.support.github.ci import failing
from tests.support.github.server import GitHub

LATENCY = {"graphql Pass": 1.0, "graphql|/merge": 0.5, "": 0.1}  # seconds; assumed, not measured on github.com
OPEN_PRS = 50
MERGES_AN_HOUR = 50
REQUIRED = ["lint", "test", "coverage"]
GREEN = {"lint": "success", "test": "success"}


class Timeline(FakeClock):
    """A clock on which things happen at set times."""

    def __init__(self):
        super().__init__()
        self._due, self._order = [], count()

    def after(self, seconds, action):
        heapq.heappush(self._due, (self.instant + seconds, next(self._order), action))

    def sleep(self, seconds):
        end = self.instant + seconds
        while self._due and self._due[0][0] <= end:
            self.instant, _, action = heapq.heappop(self._due)
            action()
        self.instant = end


@contextmanager
def stand_in():
    with tempfile.TemporaryDirectory() as folder:
        clock = Timeline()
        github = GitHub(Path(folder), clock).start(GREEN)
        github.status(github.main, "coverage", "success")
        os.environ.update(github.environment, SQUID_BOT_HOME=folder, GITHUB_GRAPHQL_URL=f"{github.url}/graphql")
        bot = Bot(Path(folder), clock)
        bot.configure("poll_interval_seconds = 600", required=REQUIRED)
        try:
            yield github, bot, clock
        finally:
            github.close()


def open_waiting(github):
    """Every other one waits for a third party's commit status, and the rest for a job."""
    for_status = len(github.items) % 2
    pr = github.open_pr(checks=GREEN if for_status else {**GREEN, "test": "pending"})
    pr.status("coverage", "pending" if for_status else "success")
    return pr


def requests_of_a_pass(prs):
    """Of a new process's first pass, as with `run --once`, and of a later one."""
    with stand_in() as (github, bot, _):
        for _ in range(prs):
            open_waiting(github)
        bot.tick()
        first = github.count()
        bot.tick(after=600)
        assert len(bot.queue) == prs
        return first, github.count() - first


def downloads_of_a_log():
    with stand_in() as (github, bot, _):
        pr = github.open_pr(checks={"test": failing("tests/test_a.py::test_one")})
        for _ in range(3):
            bot.tick(3, after=600)
            bot.restart()
        assert bot.state(pr) == "needs-fix"
        return github.count("GET /logs/")


def run_daemon(github, bot, clock, seconds):
    """The share of the hourly quota that it spent in each hour, in whichever pool it spent more."""

    def slowly(serve):
        clock.sleep(next(delay for pattern, delay in LATENCY.items() if re.search(pattern, github.requests[-1])))
        return serve()

    github.intercept("", slowly, times=float("inf"))
    daemon = Daemon(bot.workspace, ["integrase"], lambda _: None)
    clock.after(seconds, lambda: setattr(daemon, "stopping", True))
    daemon.run()
    assert not bot.events("fault"), bot.events("fault")
    return max(github.charged.values()) / github.hourly_quota / (seconds / HOUR)


def idle_hour():
    with stand_in() as (github, bot, clock):
        for _ in range(OPEN_PRS):
            open_waiting(github)
        return run_daemon(github, bot, clock, HOUR), github.count()


def busy_hour(watching):
    """Pull requests turn green at random, a new one takes each one's place, and main is checked after each merge."""
    with stand_in() as (github, bot, clock):
        dice, green_at, waits = random.Random(1), {}, []
        waiting = [open_waiting(github) for _ in range(OPEN_PRS)]

        def turn_green():
            pr = waiting.pop(dice.randrange(len(waiting)))
            pr.run.report(GREEN) if pr.run.conclusion is None else pr.status("coverage", "success")
            green_at[pr] = clock.now()
            clock.after(dice.uniform(0, MINUTE), lambda: waiting.append(open_waiting(github)))

        def check_main():
            run = github.run_on_main({"lint": "pending", "test": "pending"})
            clock.after(2 * MINUTE, lambda: (run.report(GREEN), github.status(run.sha, "coverage", "success")))

        def on_merge(pr):
            waits.append(clock.now() - green_at.pop(pr))
            clock.after(0, check_main)

        github.on_merge, github.mergeability_lag = on_merge, 1
        for _ in range(MERGES_AN_HOUR):
            clock.after(dice.uniform(0, HOUR - MINUTE), turn_green)
        if not watching:  # the cap on unverified merges would slow its batches, so it is spared that
            bot.configure("max_unverified_merges = 1000", required=REQUIRED)
            bot.forge.poll = lambda: False
        share = run_daemon(github, bot, clock, HOUR if watching else HOUR + 12 * MINUTE)
        assert not green_at, "some green pull requests never merged"
        return statistics.quantiles(waits, n=20)[-1], share


def main():
    small, large = requests_of_a_pass(50), requests_of_a_pass(500)
    (wait, busy_share), (plain_wait, _) = busy_hour(watching=True), busy_hour(watching=False)
    idle_share, idle_requests = idle_hour()
    rows = [
        ("requests, first pass over 50 waiting PRs", small[0], 5),
        ("requests, later pass over 50", small[1], 5),
        ("requests, first pass over 500", large[0], 10 * small[0]),
        ("requests, later pass over 500", large[1], 10 * small[1]),
        ("downloads of one log in 9 passes and 3 processes", downloads_of_a_log(), 1),
        ("seconds from green to merged, p95", wait, 20),
        (f"% of the hourly quota, {MERGES_AN_HOUR} merges an hour", 100 * busy_share, 20),
        ("% of the hourly quota, nothing changing", 100 * idle_share, 2),
    ]
    for name, measured, target in rows:
        print(f"{name:52} {measured:7.3g}  at most {target:<3} {'ok' if measured <= target else 'MISSED'}")
    print(f"With passes alone, p95 is {plain_wait:.0f} s: {plain_wait / wait:.0f} times as long.")
    print(f"The idle hour sent {idle_requests} requests, nearly all answered 304.")
    return int(any(measured > target for _, measured, target in rows))


if __name__ == "__main__":
    sys.exit(main())
