"""JavaScript's test runners: Jest, Vitest, Mocha, Playwright Test, `bun test` and node:test."""

import re
import shlex
from collections.abc import Iterable

from squid_bot.triage.output import Output, is_ours
from squid_bot.triage.parsers.report import (
    Problem,
    ToolReport,
    any_of,
    as_argument,
    escaped,
    every,
    first_match,
    gist,
    grouped,
    nearest_before,
    up_to,
    with_slashes,
)

SEPARATOR = " › "  # noqa: RUF001
_JEST_WHOLE_FILE = "Test suite failed to run"
_JEST_FILE = r" ?FAIL +(?:[^\s/]+ +(?=\S+/))?(.+?\.[cm]?[jt]sx?)(?: \(.*\))?$"
_JEST_TEST = r" {1,2}● (?!Console$|Validation |Deprecation |Cannot log after|process\.exit)(.+)"
_JEST_END = r" {0,2}● | ?(?:FAIL|PASS) |Test Suites: |Summary of all failing"


def parse_jest(output: Output) -> ToolReport:
    files = [(number, found[1]) for number, found in output.grep("FAIL", _JEST_FILE)]
    problems = []
    for number, found in output.grep("●", _JEST_TEST):
        lines = output.below(number, _JEST_END)
        place = _own_frame(lines)
        file = nearest_before(files, number) or (place or "").rpartition(":")[0]
        name = "" if found[1] == _JEST_WHOLE_FILE else found[1]
        message = gist(up_to(r"\s*(?:(?:> *)?\d+ \||at .*:\d+)", lines), 6) or gist(lines)
        test = SEPARATOR.join(filter(None, [file, name]))
        selector = (file, name.replace(SEPARATOR, " ")) if file else ()
        problems.append(Problem(number, message, place, test or found[1], selector, lines))
    return ToolReport(problems, _jest_repro)


def _jest_repro(tests: list[tuple[str, ...]]) -> str:
    return every(
        ["npx", "jest", "--runTestsByPath", as_argument(file), *(["-t", any_of(names)] if all(names) else [])]
        for file, names in grouped(tests).items()
    )


_VITEST_FAILED = r" ?FAIL +(?:\|[^|]+\| +|[^\s/]+  +)?([^>\[]+?\.[cm]?[jt]sx?|\S+\.[cm]?[jt]sx?)(?: > (.+)| \[ .+ \])$"
_VITEST_TRACE = r"\s*❯ |\s*\d+\| "  # noqa: RUF001


def parse_vitest(output: Output) -> ToolReport:
    problems: list[Problem] = []
    lines: list[str] = []
    for number, found in reversed(list(output.grep("FAIL", _VITEST_FAILED))):
        if not problems or problems[-1].line != number + 1:  # tests listed together share the error below them
            lines = output.below(number, rf"⎯{{3}}|{_VITEST_FAILED}")
        file, name = found[1], found[2] or ""
        test, selector = f"{file} > {name}" if name else file, (file, name.replace(" > ", " "))
        problems.append(Problem(number, gist(up_to(_VITEST_TRACE, lines), 5), _own_frame(lines), test, selector, lines))
    problems.reverse()
    for number, _ in output.grep("⎯ Un", r"⎯+ (?:Unhandled (?:Rejection|Error)|Uncaught Exception) ⎯"):
        lines = output.below(number, "⎯{3}")
        problems.append(Problem(number, gist(up_to(_VITEST_TRACE, lines), 2), _own_frame(lines)))
    folder = next((found[1] for _, found in output.grep("RUN", r" ?RUN +v[\w.-]+ (.+)")), None)
    return ToolReport(problems, _vitest_repro, folder)


def _vitest_repro(tests: list[tuple[str, ...]]) -> str:
    # Before version 3, a test's full name starts with a space.
    return every(
        ["npx", "vitest", "run", as_argument(file), *(["-t", f"^ ?{any_of(names)[1:]}"] if all(names) else [])]
        for file, names in grouped(tests).items()
    )


_MOCHA_ENTRY = r" {1,3}\d+\) (.+)"
_MOCHA_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|specs?)/|[._-](?:test|spec)\.")


def parse_mocha(output: Output) -> ToolReport:
    """Its list of failures spreads each name over several lines."""
    summaries = [(number, found[1]) for number, found in output.grep("ing", r" +\d+ (failing$|passing\b)")]
    problems = []
    for number, found in output.grep(") ", _MOCHA_ENTRY) if summaries else ():
        if nearest_before(summaries, number) != "failing":
            continue
        lines = [found[1], *output.below(number, rf"{_MOCHA_ENTRY}| +\d+ passing")]
        depth = next((offset for offset, line in enumerate(up_to("$", lines), 1) if line.endswith(":")), 0)
        if depth:
            titles = [line.strip() for line in [*lines[: depth - 1], lines[depth - 1][:-1]]]
            problems.append(_problem(number, titles, lines[depth:]))
    return ToolReport(problems, _mocha_repro)


def _problem(number: int, titles: list[str], lines: list[str]) -> Problem:
    places = _own_frames(lines)
    files = [place.rpartition(":")[0] for place in places if _MOCHA_TEST_FILE.search(place)]
    full_title, hook, _ = re.split(r'("(?:before|after) (?:all|each)" hook|$)', " ".join(titles), maxsplit=1)
    selector = (files[-1] if files else "", escaped(full_title) + ("" if hook else "$"))
    message = gist(up_to(r"\s+at |\S", lines), 5)
    return Problem(number, message, next(iter(places), None), SEPARATOR.join(titles), selector, lines)


def _mocha_repro(tests: list[tuple[str, ...]]) -> str:
    files = list(dict.fromkeys(file for file, _ in tests))
    pattern = f"^({'|'.join(title for _, title in tests)})"
    return shlex.join(["npx", "mocha", *(files if all(files) else []), "--grep", pattern])


_PLAYWRIGHT_TITLE = rf"(?:\[[^\]]+\]{SEPARATOR})?(\S+):(\d+):\d+{SEPARATOR}([^─]+)"


def parse_playwright(output: Output) -> ToolReport:
    """Only its closing list tells a test that failed from one that passed on a retry."""
    details = {_key(found): number for number, found in output.grep(SEPARATOR, rf" +\d+\) {_PLAYWRIGHT_TITLE}")}
    problems = []
    for start, _ in output.grep(" failed", r"  \d+ failed$", limit=20):
        for entry in filter(
            None, (re.match(f" +{_PLAYWRIGHT_TITLE}", line) for line in output.below(start, "(?!    )"))
        ):
            file, line, title = key = _key(entry)
            lines = output.below(details[key], r" {1,3}\d+(?:\) | failed)") if key in details else []
            message = gist(up_to(r"\s*(?:(?:> *)?\d+ \||at |Call log:)", lines), 5)
            selector = (as_argument(f"{file}:{line}"),)
            problems.append(Problem(start, message, _own_frame(lines), file + SEPARATOR + title, selector))
    return ToolReport(problems, lambda tests: shlex.join(["npx", "playwright", "test", *(test for (test,) in tests)]))


def _key(found: re.Match[str]) -> tuple[str, str, str]:
    return found[1], found[2], found[3].strip()


_BUN_FILE = r"(?:##\[group\]|::group::)?(\S+[._](?:test|spec)\.[cm]?[jt]sx?):$"
_BUN_RESULT = rf"\((?:pass|fail|skip|todo)\) |{_BUN_FILE}"


def parse_bun(output: Output) -> ToolReport:
    """It prints each error above the name of its test."""
    failed = list(output.grep("(fail) ", r"\(fail\) (.+?)(?: \[[\d.]+m?s\])?$"))
    files = [(number, found[1]) for number, found in output.grep(":", _BUN_FILE)] if failed else []
    problems: dict[str, Problem] = {}
    for number, found in failed:
        lines = output.above(number, _BUN_RESULT)
        start = next((offset for offset, line in enumerate(lines) if re.match(r"error: |\w*Error: ", line)), None)
        remark = [line for line in output.lines[number + 1 : number + 2] if line.startswith("  ^ ")]
        message = gist(remark or ([] if start is None else up_to(r"\s+at ", lines[start:])))
        file = nearest_before(files, number)
        selector = (file, found[1].replace(" > ", " ")) if file else ()
        # The summary names each test again, under no file.
        problems.setdefault(found[1], Problem(number, message, _own_frame(lines), found[1], selector, lines))
    return ToolReport(list(problems.values()), _bun_repro)


def _bun_repro(tests: list[tuple[str, ...]]) -> str:
    groups = grouped(tests).items()
    return every(["bun", "test", f"./{with_slashes(file)}", "-t", f"^ ?{any_of(names)[1:]}"] for file, names in groups)


_TAP_FAILED = r" *not ok \d+ (?:- )?(.+)"
_TAP_END = r" *(?:(?:not )?ok \d|\.\.\.$|# Subtest|\d+\.\.\d)"
_TAP_NOISE = r"\s*(?:duration_ms|type|location|failureType|code|name|exitCode|signal): |\s*error: \|-?$"


def parse_node(output: Output) -> ToolReport:
    """node:test, through its spec and TAP reporters, and other tools that speak TAP."""
    return ToolReport(_from_spec(output) or _from_tap(output), _node_repro)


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
            problems.append(Problem(number, message, _own_frame(lines), found[1], selector, lines))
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


def _node_repro(tests: list[tuple[str, ...]]) -> str:
    return every(
        ["node", "--test", *([f"--test-name-pattern={any_of(names)}"] if all(names) else []), file]
        for file, names in grouped((file, name) for file, *names in tests for name in names).items()
    )


def _own_frames(lines: Iterable[str]) -> list[str]:
    """The project's own frames in a stack trace, innermost first."""
    frame = re.compile(r"\s*(?:at (?:[^()]*\(|async )?|❯ (?:\S+ (?=\S+$))?)([^()]+:\d+):\d+\)?(?: \{)?$")  # noqa: RUF001
    return [found[1] for found in map(frame.match, lines) if found and is_ours(found[1].rpartition(":")[0])]


def _own_frame(lines: Iterable[str]) -> str | None:
    return next(iter(_own_frames(lines)), None)
