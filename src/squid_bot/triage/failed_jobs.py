"""What is known of each failed job, from its log and from the forge's own word. A log is fetched only once."""

import re
import zlib
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, MINUTE, Clock
from squid_bot.errors import NotFound
from squid_bot.forge.model import NOT_RUN, Check, JobDetails
from squid_bot.forge.protocol import Forge
from squid_bot.programs import TooSlow
from squid_bot.store.store import Store
from squid_bot.store.table import Table
from squid_bot.triage.classify import Verdict, as_infra, within_limit
from squid_bot.triage.environment import STALLED, ran_out_of_time, runner_fault
from squid_bot.triage.findings import Findings, Unreadable, read_log
from squid_bot.triage.model import clipped, safe, shape

KEEP_UNUSED = 30 * DAY
UPLOAD_SECONDS = 10 * MINUTE  # how long after a job's end its log may still be on the way
RETRY_MISSING = HOUR

_BILLING = r"(?i)payments have failed|spending limit|billing issue|Actions budget"
_GATE_NAME = r"(?i)\b(?:all|required|summary|gate|status|results?|success|conclusion|ok|green|pass(?:ed)?|done)\b"


class JobReading(Struct, frozen=True):
    job_id: int
    findings: Findings
    annotations: tuple[str, ...] = ()  # those at the level of failure
    step: str | None = None  # the first that failed
    never_started: bool = False
    has_log: bool = True
    used_at: float = 0


class JobReadings:
    def __init__(self, forge: Forge, store: Store, clock: Clock) -> None:
        self._forge = forge
        self._clock = clock
        self._table = Table(store.database, "job_reading", JobReading, key=lambda reading: reading.job_id)
        self._pruned_at = 0.0

    def of(self, check: Check) -> JobReading:
        if check.job_id is None or check.state == "blocked":
            said = (clipped(safe(check.summary), 1000),) if check.summary else ()
            return JobReading(0, Findings(errors=said), has_log=False)
        now, known = self._clock.now(), self._table.get(check.job_id)
        if known is None or self._worth_another_try(known, check):
            self._prune()
            return self._table.put(replace(self._read(check.job_id), used_at=now))
        return self._table.put(replace(known, used_at=now)) if now - known.used_at > DAY else known

    def _worth_another_try(self, known: JobReading, check: Check) -> bool:
        if known.has_log or known.never_started:
            return False
        just_ended = check.completed_at is None or known.used_at - check.completed_at < UPLOAD_SECONDS
        return just_ended or self._clock.now() - known.used_at >= RETRY_MISSING

    def _read(self, job_id: int) -> JobReading:
        details = JobDetails()
        with suppress(NotFound):
            details = self._forge.ci.job_details(job_id)
        steps = details.steps or ()
        failed = next((safe(step.name) for step in steps if step.conclusion in ("failure", "timed_out")), None)
        reading = JobReading(job_id, Findings(), _annotations(details), failed, never_started=details.steps == ())
        passed = {step.name for step in steps if step.conclusion == "success"} - {failed}
        try:
            return replace(reading, findings=read_log(within_limit(self._forge.ci.job_log(job_id)), None, list(passed)))
        except (NotFound, Unreadable, TooSlow) as error:
            found = Findings(errors=(safe(str(error)),))
            return replace(reading, findings=found, has_log=not isinstance(error, NotFound))

    def _prune(self) -> None:
        now = self._clock.now()
        if now - self._pruned_at >= DAY:
            self._pruned_at = now
            for reading in self._table.all():
                if now - reading.used_at > KEEP_UNUSED:
                    self._table.delete(reading.job_id)


def _annotations(details: JobDetails) -> tuple[str, ...]:
    said = []
    for note in details.annotations:
        if note.level == "failure" and not note.message.startswith("Process completed with exit code"):
            # The runner's own notes are pinned to `.github`, which is no place in the code.
            place = f"{note.path}:{note.line}: " if note.path and note.line and note.path != ".github" else ""
            said.append(clipped(safe(place + note.message), 500))
    return tuple(dict.fromkeys(said))[:10]


def combined(check: Check, reading: JobReading) -> Findings:
    """Annotations stand in for errors that no parser found, and alone tell of a lost runner or a job's time limit."""
    found, notes = reading.findings, reading.annotations
    timed_out = found.timed_out or check.conclusion == "timed_out" or ran_out_of_time(notes)
    if found.recognised:
        return replace(found, timed_out=timed_out)
    fresh = [note for note in notes if not any(error in note for error in found.errors)]
    located = [zlib.crc32(shape(note).encode()) for note in notes if re.match(r"\S+:\d+: ", note)]
    return replace(
        found,
        errors=(*fresh, *found.errors),
        infra=found.infra or runner_fault(notes),
        signature=(*found.signature, *located),
        timed_out=timed_out,
    )


def needs_owner(check: Check, reading: JobReading) -> Verdict | None:
    if check.conclusion == NOT_RUN:
        return "infra", check.summary
    if check.state == "blocked":
        return "infra", "the run awaits a maintainer's approval, which no rerun can give"
    ran_nothing = reading.never_started or not reading.has_log
    if ran_nothing and any(re.search(_BILLING, note) for note in (*reading.annotations, check.summary)):
        return "infra", "a billing block stopped the job from starting, which no rerun can cure"
    return None


def as_environmental(check: Check, reading: JobReading, found: Findings) -> Verdict | None:
    if found.infra:
        hangs_again = found.infra.cause == STALLED and check.attempt > 1
        return None if hangs_again else as_infra(found)
    if found.recognised or found.timed_out:
        return None
    if check.state == "cancelled":
        return "infra", "it was cancelled before it had a result"
    if reading.never_started and check.run_id and not reading.annotations and check.conclusion != "startup_failure":
        return "infra", "the job never started"
    return None


def follows_from(check: Check, found: Findings, cause: Check) -> bool:
    """Whether the check failed only because `cause` did: cancelled by fail-fast, or summing up other jobs."""
    if check.run_id is None or check.run_id != cause.run_id or found.recognised or found.timed_out:
        return False
    if check.state == "cancelled":
        return cause.state == "failure" and _in_order(cause.completed_at, check.completed_at)
    return sums_up(check, found) and _in_order(cause.completed_at, check.started_at)


def _in_order(earlier: float | None, later: float | None) -> bool:
    return earlier is None or later is None or earlier <= later


def sums_up(check: Check, found: Findings) -> bool:
    return found.only_reports and (found.names_results or bool(re.search(_GATE_NAME, check.name)))
