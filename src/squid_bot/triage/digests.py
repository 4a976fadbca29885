"""Makes the digest of a pull request or of a commit, on either forge."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.forge.labels import FIXES_MAIN
from squid_bot.forge.model import Base, Check, CommitChecks, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.store.store import Store
from squid_bot.triage import failed_jobs
from squid_bot.triage.classify import Verdict, as_flaky_tests, as_real, fails_alike, failure_of
from squid_bot.triage.failed_jobs import JobReading, JobReadings
from squid_bot.triage.findings import Findings
from squid_bot.triage.flakes import learned_flakes
from squid_bot.triage.model import CAUSE_UNKNOWN, MERGE_CHECK, Digest, Failure


class Digests:
    def __init__(self, forge: Forge, store: Store, config: Config, clock: Clock | None = None) -> None:
        self._config = config
        self._readings = JobReadings(forge, store, clock or Clock())
        self._learned = learned_flakes(store)

    def of(self, pr: PullRequest, base: Base) -> Digest:
        """The first causes of all that failed on the pull request's head."""
        conflict = (_conflict(base.name),) if pr.mergeable is False else ()
        blamable = None if pr.has_from_a_writer(FIXES_MAIN) else base
        return Digest(pr.number, pr.head, (*conflict, *self._failures(pr.checks, blamable)))

    def of_commit(self, commit: CommitChecks) -> Digest:
        """The base's own failures: real, infra or flake."""
        return Digest(None, commit.sha, self._failures(commit, None))

    def _failures(self, commit: CommitChecks, base: Base | None) -> tuple[Failure, ...]:
        readings = [(check, self._readings.of(check)) for check in commit.checks if check.failed]
        failed = [(check, reading, failed_jobs.combined(check, reading)) for check, reading in readings]
        # Only a failure that stays in the digest, and that the merge policy heeds, may stand for another.
        is_ignored = self._config.shepherd.lists_as_ignored
        causes = [c for c, _, found in failed if not failed_jobs.sums_up(c, found) and not is_ignored(c.name)]
        return tuple(
            self._failure(check, reading, found, commit, base)
            for check, reading, found in failed
            if not any(failed_jobs.follows_from(check, found, cause) for cause in causes if cause is not check)
        )

    def _failure(
        self, check: Check, reading: JobReading, found: Findings, commit: CommitChecks, base: Base | None
    ) -> Failure:
        stuck = failed_jobs.needs_owner(check, reading)
        verdict = (
            stuck
            or failed_jobs.as_environmental(check, reading, found)
            or self._as_not_its_fault(check, found, commit, base)
            or (as_real(found) if reading.has_log or found.timed_out else ("real", "it failed, and has no log to read"))
        )
        failure = failure_of(check.name, check.conclusion, found, verdict, self._config)
        return replace(
            failure, url=check.url, run_id=check.run_id, job_id=check.job_id, step=reading.step, needs_owner=bool(stuck)
        )

    def _as_not_its_fault(
        self, check: Check, found: Findings, commit: CommitChecks, base: Base | None
    ) -> Verdict | None:
        """A flake gets its rerun first. If it fails again, as the base does, no fixer could help."""
        flake = self._as_flake(check, found, commit)
        if (flake and check.attempt == 1) or base is None:
            return flake
        return self._as_inherited(check, found, commit, base) or flake

    def _as_flake(self, check: Check, found: Findings, commit: CommitChecks) -> Verdict | None:
        learned, run = self._learned.get(), commit.run_of(check)
        if by_tests := as_flaky_tests(found, self._config.shepherd.flaky, learned.tests):
            return by_tests
        if run and check.attempt == 1 and (job := learned.job(run.workflow, check.name)):
            return "flake", f"this check passed {job.passed_on_rerun} of its {job.reruns} recent reruns"
        return None

    def _as_inherited(self, check: Check, found: Findings, commit: CommitChecks, base: Base) -> Verdict | None:
        run = commit.run_of(check)
        for sha, theirs in _failures_on(base, check.name, run.created_at if run else check.created_at):
            if not (found.signature or found.timed_out):
                return "main", f"{CAUSE_UNKNOWN}, and it fails on {base.name} at {sha[:8]} too"
            if fails_alike(found, failed_jobs.combined(theirs, self._readings.of(theirs))):
                what = "tests fail" if found.tests else "errors occur"
                return "main", f"the same {what} on {base.name} at {sha[:8]}"
        return None


def _failures_on(base: Base, name: str, since: float | None) -> Iterator[tuple[str, Check]]:
    """The check's failures on the base: in its last finished result, and in each back to the one of that time."""
    for commit in base.commits:
        finished = [check for check in commit.named(name) if check.state in ("success", "failure")]
        yield from ((commit.sha, check) for check in finished if check.failed)
        if finished and (since is None or commit.first_seen_at is None or commit.first_seen_at <= since):
            return


def _conflict(base: str) -> Failure:
    steps = (
        f"Merge {base} into the branch, and resolve each conflict so that both changes survive.",
        f"Do not merge lock files, snapshots or generated code by hand: take {base}'s, then regenerate them.",
        "Run the checks again before committing.",
    )
    command = f"git fetch origin {shlex.quote(base)} && git merge FETCH_HEAD"
    return Failure(MERGE_CHECK, "conflict", "dirty", f"conflicts with {base}", errors=steps, repro=command)
