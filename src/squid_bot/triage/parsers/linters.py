"""Linters and formatters: ruff, flake8, pylint, black, ESLint, Prettier, rustfmt, RuboCop and pre-commit.

mypy, pyright and clippy report as compilers do.
"""

import re

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, gist, nearest_before

_FILE_HEADING = r" {0,2}([^\s✖⚠](?:(?!  ).)*\.\w{1,8})(?::\d+:\d+)?$"
_UNFORMATTED = (
    ("ould reformat", r"[Ww]ould reformat:? .+"),
    ("[warn] ", r"\[warn\] (?:\S+\.\w+$|Code style issues.*)"),
    ("Diff in ", r"Diff in \S+(?: at line \d+)?:$"),
    ("Imports are incorrectly", r"ERROR: .+"),
)


def parse(output: Output) -> ToolReport:
    problems = [*_coded(output), *_ruff_full(output), *_eslint(output)]
    for needle, pattern in _UNFORMATTED:
        problems += [Problem(number, found[0]) for number, found in output.grep(needle, pattern)]
    return ToolReport([*_hooks(output), *sorted(problems, key=lambda problem: problem.line)])


def _coded(output: Output) -> list[Problem]:
    pattern = r"([^\s:]+\.\w+:\d+:\d+): ((?:[A-Z]{1,5}\d{3,4}:?|[CWEF]:|SyntaxError:|invalid-syntax:) .+)"
    return [Problem(number, found[2], found[1]) for number, found in output.grep(": ", pattern)]


def _ruff_full(output: Output) -> list[Problem]:
    arrows = output.grep("--> ", r" *--> (.+:\d+:\d+)$")
    headed = ((number, output.lines[number - 1], found[1]) for number, found in arrows)
    rule = re.compile(r"[A-Z]{1,5}\d{3,4} |(?!warning|error|note|help)[a-z-]+: ")
    return [Problem(number, heading, place) for number, heading, place in headed if rule.match(heading)]


def _eslint(output: Output) -> list[Problem]:
    level = "(?:error|warning)" if "ESLint found too many warnings" in output.text else "error"
    stylish = output.grep("  ", rf" +(\d+:\d+) +({level}  .+)")
    entries = [*stylish, *output.grep("✖", r" +✖ +(\d+:\d+) +(.+)")]  # the second is how xo and tsd print them
    files = [(n, found[1]) for n, found in output.grep(".", _FILE_HEADING, limit=None)] if entries else []
    return [
        Problem(number, " ".join(found[2].split()), f"{nearest_before(files, number) or '?'}:{found[1]}")
        for number, found in entries
    ]


def _hooks(output: Output) -> list[Problem]:
    """pre-commit. Another parser may know a hook's output; if none does, its first lines say enough."""
    problems = []
    for number, _ in output.grep("..Failed", r".*\.\.Failed$"):
        lines = output.below(number, r".*\.\.(?:\(no files to check\))?(?:Passed|Failed|Skipped)$|pre-commit hook", 40)
        hook = next((line.removeprefix("- hook id: ") for line in lines if line.startswith("- hook id: ")), None)
        said = [line for line in lines if not re.match(r"- (?:hook id|exit code|duration)|Process completed", line)]
        if hook:
            problems.append(Problem(number, gist([f"hook {hook} failed", *said], 4), context=lines))
    return problems
