"""The command that shows a failure again, from the repository's root."""

import re
import shlex
from collections.abc import Mapping, Sequence

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import ToolReport, as_argument

MAX_BYTES = 1200
PLACEHOLDER = "{tests}"
_INNER_SHELL = re.compile(r"\b(?:ba|da|z)?sh(?: -\w+)* -\w*c $")


def command_for_tests(output: Output, report: ToolReport) -> tuple[str, int] | None:
    """A command for the failed tests, or for as many of the first as fit, and how many it leaves out."""
    selectors = list(dict.fromkeys(problem.selector for problem in report.problems if problem.selector))
    if report.repro is None:
        return None
    for count in (len(selectors), 10, 5, 3, 1):
        if 0 < count <= len(selectors):
            command = _in_folder(output.folder(report.folder), report.repro(selectors[:count]))
            if len(command.encode()) <= MAX_BYTES:
                return command, len(selectors) - count
    return None


def command_for_step(output: Output) -> str | None:
    """A script that is too long is left out, since half a script is worse than none."""
    lines = [line for line in (output.script or "").splitlines() if line.strip() and not line.lstrip().startswith("#")]
    script = "\n".join(lines)
    return script if 0 < len(script.encode()) <= MAX_BYTES else None


def command_by_rule(rules: Mapping[str, str], check: str, tests: Sequence[str]) -> str | None:
    """From the first of `[repro.rules]` that matches the check's name."""
    template = next((command for pattern, command in rules.items() if re.search(pattern, check)), None)
    if template is None:
        return None
    names = list(map(as_argument, tests))
    return re.sub(re.escape(PLACEHOLDER), lambda found: _filling(template, found.start(), names), template)


def _filling(template: str, position: int, tests: list[str]) -> str:
    """A word for each test where the placeholder stands alone, and one word for all where it is part of another."""
    before = template[:position]
    closed = re.match(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*""", before)
    outside, quoted = (closed[0], before[closed.end() :]) if closed else ("", before)
    quote = quoted[:1].strip("\\")  # the one that is still open
    if quote and _INNER_SHELL.search(outside):
        return f"{quote}{shlex.quote(_filling(quoted[1:], len(quoted), tests))}{quote}"
    if not quote and not before[-1:].strip():
        return shlex.join(tests)
    # make expands a variable, and then hands it to a second shell.
    value = shlex.join(tests).replace("$", "$$") if re.search(r"\bmake\b", before) else " ".join(tests)
    return f"{quote}{shlex.quote(value)}{quote}"


def _in_folder(folder: str | None, command: str) -> str:
    return f"cd {shlex.quote(folder)} && {command}" if folder else command
