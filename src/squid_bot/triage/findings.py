"""Reads a job's log for its failed tests, its errors, and a command that repeats them."""

import re
import shlex
from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from squid_bot.text import printable

_PYTEST_SUMMARY = re.compile(r"(?:FAILED|ERROR) (\S+?\.py(?:::.+?)?)(?: - .*)?$")
_PYTEST_ERROR = re.compile(r"E {3,}(\S.*)")
_RUFF_RULE = re.compile(r"(?:\S+:\d+:\d+: )?[A-Z]{1,5}\d{3,4} .*| *--> \S+:\d+:\d+")
_RUNNER_GONE = "##[error]The runner has received a shutdown signal"


class Findings(Struct, frozen=True):
    tests: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    repro: str | None = None
    infra: str | None = None  # the evidence, when the failure is the environment's


def read_log(chunks: Iterable[bytes]) -> Findings:
    tests: list[str] = []
    errors: list[str] = []
    tail: deque[str] = deque(maxlen=8)
    command = infra = None
    for line in printable(b"".join(chunks).decode(errors="replace")).splitlines():
        if line.startswith("##[group]Run "):
            command = line.removeprefix("##[group]Run ")
        elif line.startswith(_RUNNER_GONE):
            infra = "the runner was shut down"
        elif summary := _PYTEST_SUMMARY.match(line):
            tests.append(summary[1])
        elif error := _PYTEST_ERROR.match(line):
            errors.append(error[1])
        elif _RUFF_RULE.match(line):
            errors.append(line.strip())
        elif line.strip():
            tail.append(line.removeprefix("##[error]"))
    repro = shlex.join(["python", "-m", "pytest", *tests]) if tests else command
    return Findings(tuple(tests), tuple(dict.fromkeys(errors or tail))[:10], repro, infra)
