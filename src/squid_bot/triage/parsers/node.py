"""node:test, through its spec and TAP reporters, and other tools that speak TAP."""

import re

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import (
    Problem,
    ToolReport,
    any_of,
    as_argument,
    every,
    first_match,
    gist,
    grouped,
    javascript_place,
    up_to,
    with_slashes,
)

_TAP_FAILED = r" *not ok \d+ (?:- )?(.+)"
_TAP_END = r" *(?:(?:not )?ok \d|\.\.\.$|# Subtest|\d+\.\.\d)"
_TAP_NOISE = r"\s*(?:duration_ms|type|location|failureType|code|name|exitCode|signal): |\s*error: \|-?$"


def parse(output: Output) -> ToolReport:
    return ToolReport(_from_spec(output) or _from_tap(output), _repro)


def _from_spec(output: Output) -> list[Problem]:
    start = next((number for number, _ in output.grep("✖ failing tests:", "✖")), None)
    has_no_suites = " suites 0\n" in output.text
    tree = {found[1]: number for number, found in output.grep(" ✖ ", r" +✖ (.+) \([\d.]+ms\)$")}
    problems = []
    for number, found in output.grep("✖ ", r"✖ (.+) \([\d.]+ms\)$"):
        if start is not None and number > start:
            lines = output.below(number, r"\S")
            declared = re.match(r"test at (.+):\d+:\d+$", output.lines[number - 1])
            is_subtest = has_no_suites or first_match(r" +at TestContext\.test ", lines)
            parents = _ancestors(output, tree.get(found[1], 0), "▶ ") if is_subtest else []
            selector = _selector(declared[1], found[1], parents) if declared else ()
            message = gist(up_to(r"\s+at ", lines))
            problems.append(Problem(number, message, javascript_place(lines), found[1], selector, lines))
    return problems


def _from_tap(output: Output) -> list[Problem]:
    results = [(n, found, output.below(n, _TAP_END)) for n, found in output.grep("not ok ", _TAP_FAILED)]
    suites = {found[1] for _, found, lines in results if first_match(r" *type: 'suite'", lines)}
    problems = []
    for number, found, lines in results:
        if re.search(r"(?i) # (?:todo|skip)", found[1]) or first_match(r" *failureType: 'subtestsFailed'", lines):
            continue
        name = _unescaped(found[1])
        declared = first_match(r" *location: '(.+):(\d+):\d+'", lines)
        message = gist(line for line in up_to(r" *(?:stack|code): ", lines) if not re.match(_TAP_NOISE, line))
        parents = [_unescaped(title) for title in _ancestors(output, number, "# Subtest: ") if title not in suites]
        place = f"{declared[1]}:{declared[2]}" if declared else None
        selector = _selector(declared[1], name, parents) if declared else ()
        problems.append(Problem(number, message.removeprefix("error: "), place, name, selector, lines))
    return problems


def _unescaped(title: str) -> str:
    return re.sub(r"\\([\\#])", r"\1", title)


def _ancestors(output: Output, number: int, marker: str) -> list[str]:
    """The titles that a result is indented under. A subtest runs only if its parents are selected too."""
    titles = []
    indent = output.lines[number].removesuffix(output.lines[number].lstrip())
    for line in reversed(output.lines[max(0, number - 1000) : number] if indent else []):
        before, found, title = line.partition(marker)
        if found and not before.strip() and len(before) < len(indent):
            titles.append(title)
            indent = before
    return titles


def _selector(file: str, name: str, parents: list[str]) -> tuple[str, ...]:
    """A file that fails to load is reported as a test of its own name."""
    return as_argument(with_slashes(file)), "" if name.endswith(file) else name, *parents


def _repro(tests: list[tuple[str, ...]]) -> str:
    return every(
        ["node", "--test", *([f"--test-name-pattern={any_of(names)}"] if all(names) else []), file]
        for file, names in grouped((file, name) for file, *names in tests for name in names).items()
    )
