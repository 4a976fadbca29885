"""Tools that complain about places in the source: compilers, linkers, linters and formatters."""

import re

from squid_bot.triage.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, first_match, gist, nearest_before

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


def parse_compilers(output: Output) -> ToolReport:
    """gcc, clang, rustc, javac, Kotlin, Scala, tsc, C#, MSVC, Go and linkers. Also mypy, pyright and clippy."""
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


_FILE_HEADING = r" {0,2}([^\s✖⚠](?:(?!  ).)*\.\w{1,8})(?::\d+:\d+)?$"
_UNFORMATTED = (
    ("ould reformat", r"[Ww]ould reformat:? .+"),
    ("[warn] ", r"\[warn\] (?:\S+\.\w+$|Code style issues.*)"),
    ("Diff in ", r"Diff in \S+(?: at line \d+)?:$"),
    ("Imports are incorrectly", r"ERROR: .+"),
)


def parse_linters(output: Output) -> ToolReport:
    """ruff, flake8, pylint, black, ESLint, Prettier, rustfmt, RuboCop and pre-commit."""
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
