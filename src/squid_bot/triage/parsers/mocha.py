"""Mocha, whose list of failures spreads each name over several lines."""

import re
import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.jest import SEPARATOR
from squid_bot.triage.parsers.report import Problem, ToolReport, escaped, gist, javascript_places, nearest_before, up_to

_ENTRY = r" {1,3}\d+\) (.+)"
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|specs?)/|[._-](?:test|spec)\.")


def parse(output: Output) -> ToolReport:
    summaries = [(number, found[1]) for number, found in output.grep("ing", r" +\d+ (failing$|passing\b)")]
    problems = []
    for number, found in output.grep(") ", _ENTRY) if summaries else ():
        if nearest_before(summaries, number) != "failing":
            continue
        lines = [found[1], *output.below(number, rf"{_ENTRY}| +\d+ passing")]
        depth = next((offset for offset, line in enumerate(up_to("$", lines), 1) if line.endswith(":")), 0)
        if depth:
            titles = [line.strip() for line in [*lines[: depth - 1], lines[depth - 1][:-1]]]
            problems.append(_problem(number, titles, lines[depth:]))
    return ToolReport(problems, _repro)


def _problem(number: int, titles: list[str], lines: list[str]) -> Problem:
    places = javascript_places(lines)
    files = [place.rpartition(":")[0] for place in places if _TEST_FILE.search(place)]
    full_title, hook, _ = re.split(r'("(?:before|after) (?:all|each)" hook|$)', " ".join(titles), maxsplit=1)
    selector = (files[-1] if files else "", escaped(full_title) + ("" if hook else "$"))
    message = gist(up_to(r"\s+at |\S", lines), 5)
    return Problem(number, message, next(iter(places), None), SEPARATOR.join(titles), selector, lines)


def _repro(tests: list[tuple[str, ...]]) -> str:
    files = list(dict.fromkeys(file for file, _ in tests))
    pattern = f"^({'|'.join(title for _, title in tests)})"
    return shlex.join(["npx", "mocha", *(files if all(files) else []), "--grep", pattern])
