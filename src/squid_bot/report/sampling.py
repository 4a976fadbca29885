"""Chooses which of a day's runs to measure, since each costs a request.

Cost is heavy-tailed, so this is priority sampling: a run's chance grows with its expected cost, and the dearest are
certain. A run's luck comes from its id, so a later report draws mostly the same runs and need not read them again.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from squid_bot.api.history import Check, PastRun
from squid_bot.clock import MINUTE
from squid_bot.report.model import Measured

LEAST_BY_LUCK = 4  # only runs that might not have been drawn say anything of those that were not
FLOOR = 0.25  # of the mean cost, added to each run's weight: short runs wait in the queue too


def lasted_min(run: PastRun) -> float:
    """The list gives only the last attempt's length."""
    return max(1, run.ended_at - run.started_at) * run.attempt / MINUTE


def measurement(run: PastRun, jobs: Iterable[Check]) -> Measured:
    seconds, waits = 0.0, []
    for job in jobs:
        if job.state != "skipped" and job.started_at is not None and job.completed_at is not None:
            seconds += max(0, job.completed_at - job.started_at)
            if job.created_at is not None and job.created_at <= job.started_at:
                waits.append(round(job.started_at - job.created_at, 1))
    return Measured(run.id, run.attempt, run.workflow, round(lasted_min(run), 3), round(seconds / MINUTE, 4), waits)


def widths_of(measured: Iterable[Measured]) -> dict[str, float]:
    """For each workflow, the runners that it keeps busy: about 1 for a linter, and 20 for a matrix of 20."""
    groups: dict[str, list[Measured]] = defaultdict(list)
    for run in measured:
        if run.runner_min and run.lasted_min:
            groups[run.workflow].append(run)
    return {name: sum(r.runner_min for r in runs) / sum(r.lasted_min for r in runs) for name, runs in groups.items()}


def pilots(runs: Sequence[PastRun], widths: Mapping[str, float], most: int) -> list[PastRun]:
    """The longest run of each workflow whose width is not yet known, the busiest workflows first."""
    unknown: dict[str, list[PastRun]] = defaultdict(list)
    for run in runs:
        if run.workflow not in widths:
            unknown[run.workflow].append(run)
    busiest = sorted(unknown.values(), key=lambda group: sum(map(lasted_min, group)), reverse=True)
    return [max(group, key=lasted_min) for group in busiest[:most]]


def expected_costs(runs: Iterable[PastRun], widths: Mapping[str, float]) -> dict[int, float]:
    usual = fmean(widths.values()) if widths else 1
    return {run.id: lasted_min(run) * widths.get(run.workflow, usual) for run in runs}


def draw(costs: Mapping[int, float], size: int) -> dict[int, float]:
    """The ids of `size` runs or a few more, each with the chance that it had."""
    if len(costs) <= size:
        return dict.fromkeys(costs, 1.0)
    floor = FLOOR * fmean(costs.values())
    ranked = sorted((((cost + floor) / _luck(run), run) for run, cost in costs.items()), reverse=True)
    threshold = ranked[size][0]
    chances = {run: min(1.0, (costs[run] + floor) / threshold) for _, run in ranked[:size]}
    return chances if sum(chance < 1 for chance in chances.values()) >= LEAST_BY_LUCK else draw(costs, size + 1)


def _luck(run_id: int) -> float:
    """Uniform above 0 and up to 1."""
    return (int.from_bytes(hashlib.sha256(str(run_id).encode()).digest()[:6], "big") + 1) / 2**48
