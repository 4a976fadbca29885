"""pytest, unittest, and Python's tracebacks, which several tools print."""

import re
import shlex
from collections.abc import Container, Sequence

from squid_bot.triage.output import Output, is_inside, is_ours
from squid_bot.triage.parsers.report import Problem, ToolReport, as_argument, gist, nearest_before, up_to

_PYTEST_HEADING = r"_+ (?!_ )(?:ERROR (?:at \w+ of|collecting) )?(.+) _+$"
_PYTEST_PART = r"={3,} (.+) ={3,}$"
_PYTEST_PLACE = re.compile(r"([^\s>E][^:]*\.\w+|E\S*\.py):(\d+):(?: in \S+| [\w.]+)?$")
_PYTEST_RAISED = re.compile(r"[\w.]*(?:Error|Exception|Warning|Failed|Exit|Timeout)\w*\b|assert\b|fixture ")

Section = tuple[int, list[str]]


def parse_pytest(output: Output) -> ToolReport:
    """Its summary names the tests, and the sections above the summary explain them."""
    parts = [(number, found[1]) for number, found in output.grep("===", _PYTEST_PART)]
    sections = _sections(output, parts)
    problems = []
    for test, (number, said) in _named(output, parts, sections).items():
        explained = sections.get(_heading_of(test))
        problems.append(_problem(test, *(explained.pop(0) if explained else (number, [])), said))
    named = {_heading_of(problem.test or "") for problem in problems}
    for heading, unclaimed in sections.items():
        if heading not in named:
            problems += [_problem(_pytest_test_of(heading, lines), number, lines, "") for number, lines in unclaimed]
    launcher = [*python_launcher(output.script), "-m", "pytest"]
    return ToolReport(
        problems, lambda tests: shlex.join([*launcher, *(test for (test,) in tests)]), _folder(output, problems)
    )


def _sections(output: Output, parts: list[tuple[int, str]]) -> dict[str, list[Section]]:
    sections: dict[str, list[Section]] = {}
    headings = list(output.grep("_ ", _PYTEST_HEADING))
    for number, found in headings:
        lines = output.below(number, f"{_PYTEST_HEADING}|{_PYTEST_PART}", limit=3000)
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


def _pytest_test_of(heading: str, lines: Sequence[str]) -> str:
    """With no summary, the id is put together from a section's heading and its outermost frame."""
    files = [file for file, _ in _frames(lines) if is_ours(file)]
    name, bracket, parameters = heading.partition("[")
    if not files or name.endswith(".py") or "/" in name:
        return heading
    return f"{files[0]}::{name.replace('.', '::')}{bracket}{parameters}"


def _frames(lines: Sequence[str]) -> list[tuple[str, str]]:
    return [(found[1], found[2]) for found in map(_PYTEST_PLACE.match, lines) if found] or traceback_frames(lines)


def _problem(test: str, number: int, lines: list[str], said: str) -> Problem:
    trace = up_to(r"-+ Captured ", lines)
    ours = [frame for frame in _frames(trace) if is_ours(frame[0])]
    message = _explanation(trace) or (traceback_exception(trace) if traceback_frames(trace) else said or gist(trace))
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
    return group[next((offset for offset, line in enumerate(group) if _PYTEST_RAISED.match(line)), 0) * shows_source :]


def _folder(output: Output, problems: list[Problem]) -> str | None:
    """Ids are relative to where pytest was started, which is its rootdir unless they lead there."""
    rootdir = next((found[1] for _, found in output.grep("rootdir: ", r"rootdir: ([^,]+)")), None)
    leads_there = all((problem.test or "").startswith(f"{rootdir}/") for problem in problems)
    return None if leads_there or rootdir == "." else rootdir


_UNITTEST_RULE = "=" * 70


def parse_unittest(output: Output) -> ToolReport:
    """Also the runners built on it: Django's, nose, and CPython's own."""
    problems = []
    for number, found in output.grep(": ", r"(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: (.+)"):
        if output.lines[number - 1].endswith(_UNITTEST_RULE):
            lines = output.below(number, rf"{_UNITTEST_RULE}|Ran \d+ tests? in", limit=600)
            test = _unittest_test_of(found[1])
            selector = (test, _import_root(test, lines)) if re.fullmatch(r"\w[\w.]*", test) else ()
            message = traceback_exception(lines)
            problems.append(Problem(number, message, traceback_place(lines), test, selector, lines))
    return ToolReport(problems, lambda tests: _unittest_repro(output, tests))


def _unittest_test_of(heading: str) -> str:
    if not (found := re.match(r"([\w.]+) \(([\w.]+)\)", heading)):
        return heading
    name, owner = found.groups()
    if owner.startswith("unittest.loader."):  # a module that could not be imported
        return owner.partition("_FailedTest.")[2] or name
    is_fixture = re.fullmatch(r"(?:setUp|tearDown)(?:Class|Module)", name)
    return owner if is_fixture or owner.endswith(f".{name}") else f"{owner}.{name}"


def _import_root(test: str, lines: list[str]) -> str:
    """Discovery puts its start folder on the path, and names the tests from there."""
    for file, _ in traceback_frames(lines):
        parts = file.removesuffix(".py").split("/")
        for depth in range(len(parts) if is_inside(file) else 0):
            if f"{test}.".startswith(".".join(parts[depth:]) + "."):
                return "/".join(parts[:depth])
    return ""


def _unittest_repro(output: Output, tests: list[tuple[str, ...]]) -> str:
    launcher, names = python_launcher(output.script), [name for name, _ in tests]
    if django := output.option(r"[\w./-]{0,200}(?:manage\.py test|runtests\.py)"):
        return shlex.join([*launcher, *django.split(), *names])
    folder = output.folder()
    roots = dict.fromkeys(root.removeprefix(f"{folder}/") for _, root in tests if root not in ("", folder))
    path = f"PYTHONPATH={shlex.quote(':'.join(roots))} " if roots else ""
    return path + shlex.join([*launcher, "-m", "unittest", *names])


_TRACEBACK_FRAME = re.compile(r'( *)File "([^"]+)", line (\d+)')


def traceback_frames(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Each file and line, outermost first."""
    return [(found[2].replace("\\", "/"), found[3]) for found in map(_TRACEBACK_FRAME.match, lines) if found]


def traceback_place(lines: Sequence[str]) -> str | None:
    everywhere = traceback_frames(lines)
    chosen = [frame for frame in everywhere if is_ours(frame[0])] or everywhere
    return ":".join(chosen[-1]) if chosen else None


def traceback_exception(lines: Sequence[str]) -> str:
    """What was raised last; in a chain, also what was raised first."""
    raised, depth = [], None
    for number, line in enumerate(lines):
        if frame := _TRACEBACK_FRAME.match(line):
            depth = len(frame[1])
        elif depth is not None and re.search(r"\w", line[:depth]):
            raised.append(number)
            depth = None
    if not raised:
        return gist(lines)
    last = gist(up_to(r"-{20}|={20}|Stdout:|Stderr:", lines[raised[-1] : raised[-1] + 6]), 3)
    first = lines[raised[0]].strip()
    return last if first in last else f"{last}\nafter {first}"


def python_launcher(script: str | None) -> list[str]:
    """Inside the environment that the step used, if a project manager made one."""
    manager = re.search(r"\b(?:uv|poetry|pipenv|pdm) run\b", script or "")
    return [*(manager[0].split() if manager else ()), "python3" if "python3 " in (script or "") else "python"]
