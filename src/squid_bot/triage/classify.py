"""From findings, or one saved log, to a failure with its class. It needs no forge, store or repository."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from squid_bot.config.schema import Config
from squid_bot.text import listing
from squid_bot.triage.findings import Findings, Unreadable, command_by_rule, read_log
from squid_bot.triage.logs import BLOCK_BYTES
from squid_bot.triage.model import Failure, TriageClass, clipped, safe

LISTED_TESTS = 100
Verdict = tuple[TriageClass, str]

_BEFORE_NAME = r"(?:^|::|[./#]| [›>] )"  # noqa: RUF001
_AFTER_NAME = r"(?:$|::|[./#\[(]| [›>] )"  # noqa: RUF001

MAX_BYTES = 1 << 30
_TOO_LARGE = "the log is larger than 1 GiB; digest its end, which `tail -c 100M` gives"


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


def digest_log(path: Path, check: str, config: Config, root: Path | None = None) -> Failure:
    """For a command that is known to have failed, whatever its log says. `root` is the checkout that it ran in."""
    try:
        with path.open("rb") as file:
            found = read_file(file, root)
    except (Unreadable, OSError) as error:
        found = Findings(errors=(str(error),))
    return failure_in(found, check, config, str(path))


def read_file(file: BinaryIO, root: Path | None = None) -> Findings:
    if os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise Unreadable(_TOO_LARGE)
    return read_log(within_limit(iter(partial(file.read, BLOCK_BYTES), b"")), str(root) if root else None)


def failure_in(found: Findings, check: str, config: Config, where: str | None) -> Failure:
    verdict = as_infra(found) or as_flaky_tests(found, config.shepherd.flaky) or as_real(found)
    return replace(failure_of(check, "failure", found, verdict, config), url=where)


def within_limit(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """For a stream, whose size is known only as it passes."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_BYTES:
            raise Unreadable(_TOO_LARGE)
        yield chunk
