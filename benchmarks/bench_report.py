"""What a report costs in requests, and how good its estimates are, on generated histories on the GitHub stand-in.

Time is simulated and the histories are seeded, so the figures do not depend on this machine.
"""

import os
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from squid_bot.clock import HOUR
from squid_bot.report.collector import Collector
from squid_bot.report.figures import estimate_in
from squid_bot.report.model import Metrics, date_of, days_ending
from tests.support.clock import FakeClock
from tests.support.github.server import GitHub
from tests.support.history import Past, history_on

RUNS_A_DAY, MERGES_A_DAY = 300, 30
HISTORIES = 5
MOST_FOR_A_REFRESH, MOST_FOR_A_BACKFILL = 60, 900
LEAST_COVERAGE = 0.9  # of 95% intervals, allowing for the luck of 150 days
FIGURES = {
    "runner_min_est": lambda truth: truth.minutes,
    "wait_median": lambda truth: truth.wait(0.5),
    "wait_p90": lambda truth: truth.wait(0.9),
}


def report(github, metrics):
    """The requests that it took, as the server counted them."""
    before, history = len(github.requests), history_on(github)
    history.overview()
    Collector(history, metrics, github.now()).collect(days_ending(date_of(github.now()), 30))
    return len(github.requests) - before


def refresh_after(hours, past, metrics):
    github, since = past.github, past.github.now()
    github.clock.sleep(hours * HOUR)
    past.fill(since, github.now(), RUNS_A_DAY * hours // 24, MERGES_A_DAY * hours // 24)
    return report(github, metrics)


def one_history(seed, requests, judged):
    with tempfile.TemporaryDirectory() as folder, closing(GitHub(Path(folder), FakeClock())) as github:
        os.environ.update(github.environment)
        github.clock.sleep(seed * 5 * HOUR)
        past, metrics = Past(github, seed).fill_days(30, RUNS_A_DAY, MERGES_A_DAY), Metrics(days={})
        requests["first report"].append(report(github, metrics))
        for when, day in metrics.days.items():
            for name, truth_of in FIGURES.items():
                judged[name].append((estimate_in(day.detail, name), truth_of(past.days[when.isoformat()])))
        requests["refresh after 6 hours"] += [refresh_after(6, past, metrics) for _ in range(4)]
        requests["refresh after 24 hours"] += [refresh_after(24, past, metrics) for _ in range(2)]


def main():
    requests = {"first report": [], "refresh after 6 hours": [], "refresh after 24 hours": []}
    judged, met = {name: [] for name in FIGURES}, []
    for seed in range(HISTORIES):
        one_history(seed, requests, judged)
    for name, counts in requests.items():
        most = MOST_FOR_A_BACKFILL if name == "first report" else MOST_FOR_A_REFRESH
        met.append(max(counts) <= most)
        print(f"{name}: {min(counts)} to {max(counts)} requests in {len(counts)} reports (target: at most {most})")
    for name, pairs in judged.items():
        held = sum(estimate.low - 0.01 <= truth <= estimate.high + 0.01 for estimate, truth in pairs)
        errors = [abs(estimate.value / truth - 1) for estimate, truth in pairs]
        met.append(held >= LEAST_COVERAGE * len(pairs))
        print(
            f"{name}: the interval held the truth on {held} of {len(pairs)} days (target: {LEAST_COVERAGE:.0%}); "
            f"error {statistics.median(errors):.1%} at the median, {max(errors):.0%} at worst"
        )
    print("All targets were met." if all(met) else "A target was missed.")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
