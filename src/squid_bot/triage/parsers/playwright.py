"""Playwright Test. Only its closing list tells a test that failed from one that passed on a retry."""

import re
import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.jest import SEPARATOR
from squid_bot.triage.parsers.report import Problem, ToolReport, as_argument, gist, javascript_place, up_to

_TITLE = rf"(?:\[[^\]]+\]{SEPARATOR})?(\S+):(\d+):\d+{SEPARATOR}([^─]+)"


def parse(output: Output) -> ToolReport:
    details = {_key(found): number for number, found in output.grep(SEPARATOR, rf" +\d+\) {_TITLE}")}
    problems = []
    for start, _ in output.grep(" failed", r"  \d+ failed$", limit=20):
        for entry in filter(None, (re.match(f" +{_TITLE}", line) for line in output.below(start, "(?!    )"))):
            file, line, title = key = _key(entry)
            lines = output.below(details[key], r" {1,3}\d+(?:\) | failed)") if key in details else []
            message = gist(up_to(r"\s*(?:(?:> *)?\d+ \||at |Call log:)", lines), 5)
            selector = (as_argument(f"{file}:{line}"),)
            problems.append(Problem(start, message, javascript_place(lines), file + SEPARATOR + title, selector))
    return ToolReport(problems, lambda tests: shlex.join(["npx", "playwright", "test", *(test for (test,) in tests)]))


def _key(found: re.Match[str]) -> tuple[str, str, str]:
    return found[1], found[2], found[3].strip()
