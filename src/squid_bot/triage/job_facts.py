"""What the forge's own word on a job adds to its log. Everything here is pure."""

import re
import zlib

from msgspec.structs import replace

from squid_bot.forge.model import Check
from squid_bot.triage.classify import Verdict, as_infra
from squid_bot.triage.environment import STALLED, ran_out_of_time, runner_fault
from squid_bot.triage.findings import Findings
from squid_bot.triage.job_readings import JobReading
from squid_bot.triage.wording import shape

_BILLING = r"(?i)payments have failed|spending limit|billing issue|Actions budget"
_GATE_NAME = r"(?i)\b(?:all|required|summary|gate|status|results?|success|conclusion|ok|green|pass(?:ed)?|done)\b"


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
