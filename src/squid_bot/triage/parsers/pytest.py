"""pytest: its summary names the tests, and the sections above the summary explain them."""

import re
import shlex
from collections.abc import Container, Sequence

from squid_bot.triage.logs.output import Output
from squid_bot.triage.logs.paths import is_ours
from squid_bot.triage.parsers import tracebacks
from squid_bot.triage.parsers.report import Problem, ToolReport, as_argument, gist, nearest_before, up_to

_HEADING = r"_+ (?!_ )(?:ERROR (?:at \w+ of|collecting) )?(.+) _+$"
_PART = r"={3,} (.+) ={3,}$"
_PLACE = re.compile(r"([^\s>E][^:]*\.\w+|E\S*\.py):(\d+):(?: in \S+| [\w.]+)?$")
_RAISED = re.compile(r"[\w.]*(?:Error|Exception|Warning|Failed|Exit|Timeout)\w*\b|assert\b|fixture ")

Section = tuple[int, list[str]]


def parse(output: Output) -> ToolReport:
    parts = [(number, found[1]) for number, found in output.grep("===", _PART)]
    sections = _sections(output, parts)
    problems = []
    for test, (number, said) in _named(output, parts, sections).items():
        explained = sections.get(_heading_of(test))
        problems.append(_problem(test, *(explained.pop(0) if explained else (number, [])), said))
    named = {_heading_of(problem.test or "") for problem in problems}
    for heading, unclaimed in sections.items():
        if heading not in named:
            problems += [_problem(_test_of(heading, lines), number, lines, "") for number, lines in unclaimed]
    launcher = [*tracebacks.python_launcher(output.script), "-m", "pytest"]
    return ToolReport(
        problems, lambda tests: shlex.join([*launcher, *(test for (test,) in tests)]), _folder(output, problems)
    )


def _sections(output: Output, parts: list[tuple[int, str]]) -> dict[str, list[Section]]:
    sections: dict[str, list[Section]] = {}
    headings = list(output.grep("_ ", _HEADING))
    for number, found in headings:
        lines = output.below(number, f"{_HEADING}|{_PART}", limit=3000)
        part = nearest_before(parts, number)
        if part in ("FAILURES", "ERRORS") or (part is None and any(line.startswith("E   ") for line in lines)):
            sections.setdefault(found[1], []).append((number, lines))
    return {heading: found for heading, found in sections.items() if not heading.startswith(("summary", "coverage:"))}


def _named(output: Output, parts: list[tuple[int, str]], headings: Container[str]) -> dict[str, tuple[int, str]]:
    """Each failed test's id, with the line that names it and the message there."""
    named: dict[str, tuple[int, str]] = {}
    for word in ("FAILED", "ERROR"):
        for number, found in output.grep(word, rf"(?:SUB)?{word}(?:\(.*?\)|\[.*?\])? (\S.*)"):
            test, said = _split_summary(found[1], headings)
            if nearest_before(parts, number) == "short test summary info" or re.match(r"\S+\.py(?:::|$)", test):
                named.setdefault(test, (number, said))
    for word in ("FAILED", "ERROR"):
        progress = rf"\[gw\d+\] (?:\[ *\d+%\] )?{word} (\S+::.+)|([^\s:]+::.+) {word}(?: +\[[ \d/%]+\])?$"
        for number, found in output.grep(word, progress):
            named.setdefault((found[1] or found[2]).partition(" <- ")[0], (number, ""))
    return named


def _split_summary(entry: str, headings: Container[str]) -> tuple[str, str]:
    """` - ` parts the id from the message, but a parameter may hold one too."""
    cuts = [found.start() for found in re.finditer(" - ", entry)][:20]
    whole = [cut for cut in [*cuts, len(entry)] if "[" not in entry[:cut] or entry[:cut].endswith("]")]
    cut = next((cut for cut in whole if _heading_of(entry[:cut]) in headings), whole[0] if whole else len(entry))
    return entry[:cut], entry[cut + 3 :]


def _heading_of(test: str) -> str:
    name, bracket, parameters = (test.partition("::")[2] or test).partition("[")
    return name.replace("::", ".") + bracket + parameters


def _test_of(heading: str, lines: Sequence[str]) -> str:
    """With no summary, the id is put together from a section's heading and its outermost frame."""
    files = [file for file, _ in _frames(lines) if is_ours(file)]
    name, bracket, parameters = heading.partition("[")
    if not files or name.endswith(".py") or "/" in name:
        return heading
    return f"{files[0]}::{name.replace('.', '::')}{bracket}{parameters}"


def _frames(lines: Sequence[str]) -> list[tuple[str, str]]:
    return [(found[1], found[2]) for found in map(_PLACE.match, lines) if found] or tracebacks.frames(lines)


def _problem(test: str, number: int, lines: list[str], said: str) -> Problem:
    trace = up_to(r"-+ Captured ", lines)
    ours = [frame for frame in _frames(trace) if is_ours(frame[0])]
    message = _explanation(trace) or (tracebacks.exception(trace) if tracebacks.frames(trace) else said or gist(trace))
    selector = as_argument(re.sub(r"^[^:]+", lambda path: path[0].replace("\\", "/"), test))
    return Problem(number, message, ":".join(ours[-1]) if ours else None, test, (selector,), lines)


def _explanation(trace: Sequence[str]) -> str:
    """The `E` lines of the last exception in a chain, and the start of the first."""
    groups: list[list[str]] = [[]]
    for line in trace:
        if line == "E" or line.startswith("E  "):
            groups[-1].append(line[1:].strip())
        elif groups[-1]:
            groups.append([])
    raised = [_from_exception(group) for group in groups if group]
    if not raised:
        return ""
    last = gist(line for line in raised[-1] if not line.startswith(("Use -v", "Full diff", "? ")))
    return last if raised[0][0] in last else f"{last}\nafter {raised[0][0]}"


def _from_exception(group: list[str]) -> list[str]:
    """A syntax error shows its source before its name."""
    shows_source = group[0].startswith('File "')
    return group[next((offset for offset, line in enumerate(group) if _RAISED.match(line)), 0) * shows_source :]


def _folder(output: Output, problems: list[Problem]) -> str | None:
    """Ids are relative to where pytest was started, which is its rootdir unless they lead there."""
    rootdir = next((found[1] for _, found in output.grep("rootdir: ", r"rootdir: ([^,]+)")), None)
    leads_there = all((problem.test or "").startswith(f"{rootdir}/") for problem in problems)
    return None if leads_there or rootdir == "." else rootdir
