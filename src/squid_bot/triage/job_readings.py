"""What is known of each failed job. Its log is fetched once, and what it showed is kept in the store."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import DAY, HOUR, MINUTE, Clock
from squid_bot.errors import NotFound
from squid_bot.forge.model import Check, JobDetails
from squid_bot.forge.protocol import Forge
from squid_bot.programs import TooSlow
from squid_bot.store.store import Store
from squid_bot.store.table import Table
from squid_bot.triage.findings import Findings, Unreadable, read_log
from squid_bot.triage.log_file import within_limit
from squid_bot.triage.wording import clipped, safe

KEEP_UNUSED = 30 * DAY
UPLOAD_SECONDS = 10 * MINUTE  # how long after a job's end its log may still be on the way
RETRY_MISSING = HOUR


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
