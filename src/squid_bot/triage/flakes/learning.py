"""From reruns to what is flaky. Everything here is pure."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from squid_bot.triage.flakes.records import JobHistory, Learned, PastRerun, RerunRun, TestHistory

MIN_PASSES = 2
MIN_PASS_RATE = 0.8
MIN_PULL_REQUESTS = 2


def learn(runs: Sequence[RerunRun]) -> Learned:
    by_job: dict[tuple[str, str], list[PastRerun]] = defaultdict(list)
    for run in runs:
        for rerun in run.reruns:
            by_job[run.workflow, rerun.job].append(rerun)
    tests = _tests(runs)
    jobs = [_job(workflow, name, reruns, tests) for (workflow, name), reruns in by_job.items()]
    return Learned(tuple(sorted(jobs, key=lambda job: (not job.learned_flaky, -job.passed_on_rerun, job.job))))


def _is_flaky(passed: int, reruns: int) -> bool:
    return passed >= MIN_PASSES and passed / reruns >= MIN_PASS_RATE


def _job(workflow: str, name: str, reruns: list[PastRerun], tests: dict[str, TestHistory]) -> JobHistory:
    passed = sum(rerun.passed for rerun in reruns)
    failed_here = Counter(test for rerun in reruns for test in rerun.tests)
    return JobHistory(
        job=name,
        workflow=workflow,
        passed_on_rerun=passed,
        failed_again=len(reruns) - passed,
        rerun_pass_rate=round(passed / len(reruns), 3),
        learned_flaky=_is_flaky(passed, len(reruns)),
        causes=tuple(cause for cause, _ in Counter(rerun.cause for rerun in reruns).most_common(5)),
        tests=tuple(
            tests[test]
            for rank, (test, _) in enumerate(failed_here.most_common())
            if rank < 10 or tests[test].learned_flaky
        ),
        examples=tuple(rerun.url for rerun in reruns[::-1] if rerun.url)[:3],
    )


def _tests(runs: Sequence[RerunRun]) -> dict[str, TestHistory]:
    """Counted over all jobs, since one test runs in each leg of a matrix."""
    failed: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    changes: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        for rerun in run.reruns:
            failed.update(rerun.tests)
            for test in rerun.tests if rerun.passed else ():
                passed[test] += 1
                changes[test].update(filter(None, [run.change]))
    return {
        test: TestHistory(
            test,
            passed[test],
            count - passed[test],
            len(changes[test]),
            _is_flaky(passed[test], count) and len(changes[test]) >= MIN_PULL_REQUESTS,
        )
        for test, count in failed.items()
    }
