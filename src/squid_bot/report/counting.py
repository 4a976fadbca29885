"""The exact figures, which need only the lists of merges and runs."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence

from squid_bot.api.history import MergedPull, PastRun
from squid_bot.clock import MINUTE
from squid_bot.report.model import Origins, Prefixes, Reruns, RunCounts, Tally

FAILED = ("failure", "timed_out", "startup_failure")


def origin_of(pull: MergedPull, prefixes: Prefixes) -> str:
    if pull.branch.startswith(prefixes.bot) and not pull.fork:
        return "bot"
    if pull.branch.startswith(prefixes.agent):
        return "agent"
    return "automation" if pull.by_bot else "other"


def count_origins(pulls: Iterable[MergedPull], prefixes: Prefixes) -> Origins:
    return Origins(**Counter(origin_of(pull, prefixes) for pull in pulls))


def count_runs(runs: Sequence[PastRun]) -> RunCounts:
    ended = Counter(run.conclusion for run in runs)
    failures = sum(ended[word] for word in FAILED)
    return RunCounts(len(runs), ended["success"], failures, ended["cancelled"], ended["skipped"], ended[None])


def count_reruns(runs: Sequence[PastRun]) -> Reruns:
    repeated = [run for run in runs if run.attempt > 1]
    workflows = sorted({run.workflow for run in repeated})
    by_workflow = {name: _tally([run for run in repeated if run.workflow == name]) for name in workflows}
    delay = sum(max(0, run.started_at - run.created_at) for run in repeated) / MINUTE
    whole = _tally(repeated)
    return Reruns(whole.runs, whole.passed, whole.failed_again, by_workflow, round(delay, 2))


def _tally(runs: Sequence[PastRun]) -> Tally:
    counts = count_runs(runs)
    return Tally(counts.total, counts.success, counts.failure)


def fingerprint(runs: Sequence[PastRun]) -> int:
    return zlib.crc32(repr(sorted((run.id, run.attempt, run.conclusion or "") for run in runs)).encode())
