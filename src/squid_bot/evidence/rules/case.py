"""What a rule is given, and the three things that it can say."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from squid_bot.evidence.kinds import NEEDS_PROOF
from squid_bot.evidence.measuring.measurements import Measurements
from squid_bot.evidence.reading.changes import Changes
from squid_bot.redaction import redact
from squid_bot.store.receipts import EvidenceFinding, WorkKind
from squid_bot.text import clean, one_line

MOST_POINTS_SHOWN = 12


@dataclass(frozen=True)
class Case:
    changes: Changes
    kind: WorkKind
    request: str  # the text
    measured: Measurements | None  # None if no test ran
    why_unmeasured: str = ""  # empty if no test needed to
    allowed_paths: tuple[str, ...] = ()

    @property
    def needs_proof(self) -> bool:
        return self.kind in NEEDS_PROOF


def passed(rule: str, heading: str, points: Iterable[str] = (), gist: str = "") -> EvidenceFinding:
    return EvidenceFinding(rule, "pass", _detail(heading, list(points)), gist)


def unknown(rule: str, heading: str, gist: str, points: Iterable[str] = ()) -> EvidenceFinding:
    return EvidenceFinding(rule, "unknown", _detail(heading, list(points)), gist)


def failed(rule: str, heading: str, points: Iterable[str] = ()) -> EvidenceFinding:
    """What follows ` — ` in a point is its explanation. That and line numbers may differ in another trial."""
    listed = list(dict.fromkeys(points))
    lasting = (re.sub(r"(?<=\w):\d+\b| — .*", "", point) for point in listed or [""])
    grounds = tuple(hashlib.sha256(clean(f"{rule} {point}").encode()).hexdigest()[:12] for point in lasting)
    return EvidenceFinding(rule, "fail", _detail(heading, listed), redact(one_line(heading, 100)), grounds)


def agreeing(verb: str, subjects: int) -> str:
    if subjects != 1:
        return verb
    return f"{verb}es" if verb.endswith("s") else f"{verb}s"


def _detail(heading: str, points: list[str]) -> str:
    more = [f"and {len(points) - MOST_POINTS_SHOWN} more"] if len(points) > MOST_POINTS_SHOWN else []
    return "\n".join(one_line(redact(clean(line)), 400) for line in (heading, *points[:MOST_POINTS_SHOWN], *more))
