"""Compilers and linkers: gcc, clang, rustc and clippy, javac, Kotlin, Scala, tsc, C#, MSVC and Go."""

import re

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, first_match, gist

_FILE = r"(?:[A-Za-z]:)?[^\s:()\[\]][^:()]{0,300}\.\w{1,8}"
# Each is a needle and a pattern, whose groups are the place and the message.
_ONE_LINERS = (
    ("error", rf" *({_FILE}:\d+(?::\d+)?): ((?:fatal )?error\b.*)"),  # gcc, clang, javac, Swift; mypy too
    ("error", rf" *(?:\d+>)?({_FILE}\(\d+(?:,\d+){{0,3}}\)) ?: ((?:fatal )?error\b.*?)(?: \[[^\[\]]+proj[^\[\]]*\])?$"),
    (" - error", rf" *({_FILE}:\d+:\d+) - (error\b.*)"),  # tsc --pretty, pyright
    ("[ERROR] ", rf"\[ERROR\] ({_FILE}:\[\d+(?:,\d+)?\]):? (.*)"),  # javac under Maven
    ("[ERROR] ", rf"(?:\[ant:\w+\] )?\[ERROR\] ({_FILE}:\d+(?::\d+)?): (.*)"),  # Checkstyle, Scala under Maven
    ("[error] ", rf"\[error\] ({_FILE}:\d+(?::\d+)?): (.*)"),  # sbt
    ("e: ", rf"e: ({_FILE}(?::\d+:\d+|: \(\d+, \d+\))):? (.*)"),  # Kotlin
    ("undefined reference", r"(?:\S*ld: )?(\S+): (undefined reference to .*)"),
)
_DETAIL = r"(?:\[ERROR\])? +(?:symbol|location|required|found|reason) ?:"


def parse(output: Output) -> ToolReport:
    problems = [*_rustc_errors(output), *go_errors(output)]
    for needle, pattern in _ONE_LINERS:
        for number, found in output.grep(needle, pattern):
            details = [line for line in output.lines[number + 1 : number + 5] if re.match(_DETAIL, line)]
            message = gist([found[2], *(" ".join(line.removeprefix("[ERROR]").split()) for line in details[:1])])
            problems.append(Problem(number, message, found[1]))
    return ToolReport(sorted(problems, key=lambda problem: problem.line))


def go_errors(output: Output) -> list[Problem]:
    """The compiler's, vet's and golangci-lint's."""
    errors = output.grep(".go:", r"(?:vet: |Error: )?(\S+\.go:\d+:\d+): (.+)")
    return [Problem(number, found[2], found[1]) for number, found in errors]


def _rustc_errors(output: Output) -> list[Problem]:
    problems = []
    for number, found in output.grep("error", r" *(error(?:\[[\w-]+\])?: .+)"):
        lines = output.below(number, r"$| *error", 30)
        if arrow := first_match(r" *--> (.+:\d+:\d+)", lines[:3]):
            label = first_match(r" *\|[ |_-]*\^+ (\w.*)", lines)
            problems.append(Problem(number, gist([found[1], label[1] if label else ""]), arrow[1]))
    return problems
