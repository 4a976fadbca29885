"""node:test, through its spec and TAP reporters, and other tools that speak TAP."""

import re

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import (
    Problem,
    Report,
    any_of,
    as_argument,
    every,
    first_match,
    gist,
    grouped,
    javascript_place,
    up_to,
)

_TAP_NOISE = r"\s*(?:duration_ms|type|location|failureType|code|name|exitCode|signal): |\s*error: \|-?$"


def parse(output: Output) -> Report:
    return Report(_from_spec(output) or _from_tap(output), _repro)


def _from_spec(output: Output) -> list[Problem]:
    start = next((number for number, _ in output.grep("✖ failing tests:", "✖")), None)
    problems = []
    for number, found in output.grep("✖ ", r"✖ (.+) \([\d.]+ms\)$"):
        if start is not None and number > start:
            lines = output.below(number, r"\S")
            declared = re.match(r"test at (.+):\d+:\d+$", output.lines[number - 1])
            selector = _selector(declared[1], found[1]) if declared else ()
            message = gist(up_to(r"\s+at ", lines))
            problems.append(Problem(number, message, javascript_place(lines), found[1], selector, lines))
    return problems


def _from_tap(output: Output) -> list[Problem]:
    problems = []
    for number, found in output.grep("not ok ", r" *not ok \d+ (?:- )?(.+)"):
        lines = output.below(number, r" *(?:(?:not )?ok \d|\.\.\.$|# Subtest|\d+\.\.\d)")
        if re.search(r"(?i) # (?:todo|skip)", found[1]) or first_match(r" *failureType: 'subtestsFailed'", lines):
            continue
        name = re.sub(r"\\([\\#])", r"\1", found[1])
        declared = first_match(r" *location: '(.+):(\d+):\d+'", lines)
        message = gist(line for line in up_to(r" *(?:stack|code): ", lines) if not re.match(_TAP_NOISE, line))
        place, selector = (f"{declared[1]}:{declared[2]}", _selector(declared[1], name)) if declared else (None, ())
        problems.append(Problem(number, message.removeprefix("error: "), place, name, selector, lines))
    return problems


def _selector(file: str, name: str) -> tuple[str, str]:
    """A file that fails to load is reported as a test of its own name."""
    return file, "" if name.endswith(file) else name


def _repro(tests: list[tuple[str, ...]]) -> str:
    return every(
        ["node", "--test", *([f"--test-name-pattern={any_of(names)}"] if all(names) else []), as_argument(file)]
        for file, names in grouped(tests).items()
    )
