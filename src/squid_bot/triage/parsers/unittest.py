"""unittest, and the runners built on it: Django's, nose, and CPython's own."""

import re
import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.logs.paths import is_inside
from squid_bot.triage.parsers import tracebacks
from squid_bot.triage.parsers.report import Problem, ToolReport

_RULE = "=" * 70


def parse(output: Output) -> ToolReport:
    problems = []
    for number, found in output.grep(": ", r"(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: (.+)"):
        if output.lines[number - 1].endswith(_RULE):
            lines = output.below(number, rf"{_RULE}|Ran \d+ tests? in", limit=600)
            test = _test_of(found[1])
            selector = (test, _import_root(test, lines)) if re.fullmatch(r"\w[\w.]*", test) else ()
            message = tracebacks.exception(lines)
            problems.append(Problem(number, message, tracebacks.place(lines), test, selector, lines))
    return ToolReport(problems, lambda tests: _repro(output, tests))


def _test_of(heading: str) -> str:
    if not (found := re.match(r"([\w.]+) \(([\w.]+)\)", heading)):
        return heading
    name, owner = found.groups()
    if owner.startswith("unittest.loader."):  # a module that could not be imported
        return owner.partition("_FailedTest.")[2] or name
    is_fixture = re.fullmatch(r"(?:setUp|tearDown)(?:Class|Module)", name)
    return owner if is_fixture or owner.endswith(f".{name}") else f"{owner}.{name}"


def _import_root(test: str, lines: list[str]) -> str:
    """Discovery puts its start folder on the path, and names the tests from there."""
    for file, _ in tracebacks.frames(lines):
        parts = file.removesuffix(".py").split("/")
        for depth in range(len(parts) if is_inside(file) else 0):
            if f"{test}.".startswith(".".join(parts[depth:]) + "."):
                return "/".join(parts[:depth])
    return ""


def _repro(output: Output, tests: list[tuple[str, ...]]) -> str:
    launcher, names = tracebacks.python_launcher(output.script), [name for name, _ in tests]
    if django := output.option(r"[\w./-]{0,200}(?:manage\.py test|runtests\.py)"):
        return shlex.join([*launcher, *django.split(), *names])
    folder = output.folder()
    roots = dict.fromkeys(root.removeprefix(f"{folder}/") for _, root in tests if root not in ("", folder))
    path = f"PYTHONPATH={shlex.quote(':'.join(roots))} " if roots else ""
    return path + shlex.join([*launcher, "-m", "unittest", *names])
