"""From findings to a failure with its class. Everything here is pure."""

import re
from collections import Counter
from collections.abc import Collection

from squid_bot.config.schema import Config
from squid_bot.text import listing
from squid_bot.triage.findings import Findings
from squid_bot.triage.model import Failure, TriageClass
from squid_bot.triage.repro import command_by_rule
from squid_bot.triage.wording import clipped, safe

LISTED_TESTS = 100
Verdict = tuple[TriageClass, str]

_BEFORE_NAME = r"(?:^|::|[./#]| [›>] )"  # noqa: RUF001
_AFTER_NAME = r"(?:$|::|[./#\[(]| [›>] )"  # noqa: RUF001


def failure_of(check: str, conclusion: str | None, found: Findings, verdict: Verdict, config: Config) -> Failure:
    tests = found.tests[:LISTED_TESTS]
    omitted = len(found.tests) - len(tests)
    ruled = command_by_rule(config.repro.rules, check, tests)
    return Failure(
        check,
        conclusion,
        *verdict,
        tests=tests,
        more_tests=omitted,
        errors=found.errors,
        repro=safe(ruled) if ruled else found.repro,
        repro_omits=omitted if ruled else found.repro_omits,
    )


def as_infra(found: Findings) -> Verdict | None:
    return ("infra", f"{found.infra.cause}: {clipped(found.infra.line, 160)}") if found.infra else None


def as_flaky_tests(found: Findings, listed: Collection[str], learned: Collection[str] = ()) -> Verdict | None:
    if not (found.tests and found.only_tests) or found.timed_out:
        return None
    unlisted = [test for test in found.tests if not any(_names(entry, test) for entry in listed)]
    if any(test not in learned for test in unlisted):
        return None
    return "flake", f"{'learned to be' if unlisted else 'listed as'} flaky: {listing(found.tests, 3)}"


def as_real(found: Findings) -> Verdict:
    if found.timed_out:
        return "real", "it ran out of time"
    return "real", "code failure; the log ends early" if found.cut_short else "code failure"


def fails_alike(found: Findings, other: Findings) -> bool:
    """Whether all that went wrong here went wrong there too. A bare exit code matches nothing."""
    return bool(found.signature) and not Counter(found.signature) - Counter(other.signature)


def _names(entry: str, test: str) -> bool:
    """By whole parts of the id: `test_sum` names `tests/a.py::test_sum[1]`, but not `test_summary`."""
    return entry in test and bool(re.search(_BEFORE_NAME + re.escape(entry) + _AFTER_NAME, test))
