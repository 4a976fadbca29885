"""`go test`, plain or verbose, with gotestsum, testify and Ginkgo."""

import re
from collections.abc import Sequence

from squid_bot.triage.output import Output, is_ours
from squid_bot.triage.parsers import diagnostics
from squid_bot.triage.parsers.report import (
    Problem,
    ToolReport,
    escaped,
    every,
    first_match,
    gist,
    grouped,
    nearest_after,
    up_to,
)

_FRAMING = r"\s*(?:--- (?:FAIL|PASS|SKIP)|=== [A-Z]+)|(?:FAIL|PASS|ok|DONE)\b"
_LOGGED = re.compile(r"\s+([\w.-]+\.go:\d+): ?(.*)")
Packages = list[tuple[int, str]]


def parse(output: Output) -> ToolReport:
    packages = [(number, found[1]) for number, found in output.grep("FAIL", r"FAIL\s+(\w\S*)\s+(?:[\d.]+s|\[)")]
    failed = _failed_tests(output, packages)
    problems = [*_with_ginkgo_specs(output, failed), *_panics(output, packages, failed)]
    if problems and "[build failed]" in output.text:
        problems += diagnostics.go_errors(output)
    flags = (output.option(r"-tags[= ][\w,]+") or "").split() + (output.option(r"(?<= )-race\b") or "").split()
    return ToolReport(problems, lambda tests: _repro(flags, tests))


def _failed_tests(output: Output, packages: Packages) -> list[Problem]:
    results = list(output.grep(" FAIL: ", r"\s*(?:--- FAIL: |=== FAIL: (\S+) )(\S+) \("))
    parents = {found[2][: slash.start()] for _, found in results for slash in re.finditer("/", found[2])}
    streamed: dict[str, list[int]] = {}
    for number, found in output.grep("=== ", r"=== (?:RUN|CONT|NAME) +(\S+)", limit=None) if results else ():
        streamed.setdefault(found[1], []).append(number)
    problems = []
    for number, found in results:
        if (name := found[2]) in parents:
            continue
        starts = [start for start in streamed.get(name, [])[-20:] if start < number][-3:]
        lines = [line for start in [*starts, number] for line in output.below(start, _FRAMING)]
        package = nearest_after(packages, number) or (f"./{found[1]}" if found[1] else "./...")
        problems.append(Problem(number, *_explanation(lines), name, (package, name), lines))
    return problems


def _explanation(lines: Sequence[str]) -> tuple[str, str | None]:
    if panic := first_match("panic: .*", lines):
        return panic[0], _panic_place(lines)
    logged = [(offset, found) for offset, line in enumerate(lines) if (found := _LOGGED.match(line))]
    if not logged:
        return gist(lines), None
    # `t.Log` and `t.Error` print alike, so go by the wording, and else by what came last.
    complains = re.compile(r"(?i)$|.*(?:want|expect|got\b|fail|error|mismatch|should|wrong)").match
    offset, found = next((entry for entry in logged if complains(entry[1][2])), logged[-1])
    rest = [" ".join(line.split()) for line in up_to(r"\S|\s+Test: ", lines[offset + 1 :])]
    return gist([found[2], *(line for line in rest if not re.match(r"Error Trace:|\S+\.go:\d+$", line))], 6), found[1]


def _panic_place(lines: Sequence[str]) -> str | None:
    files = (found[1] for line in lines if (found := re.match(r"\s+(\S+\.go:\d+)(?: \+0x|$)", line)))
    return next((file for file in files if is_ours(file) and not re.search("/src/(?:runtime|testing)/", file)), None)


def _panics(output: Output, packages: Packages, failed: list[Problem]) -> list[Problem]:
    """A panic or a timeout may end the run before any test is reported."""
    reported = {problem.message for problem in failed}
    problems = []
    for number, found in output.grep("panic: ", "panic: .*"):
        if found[0] not in reported and (package := nearest_after(packages, number)):
            lines = output.below(number, r"FAIL\s|panic: ")
            culprit = first_match(r"\s+(Test\S+) \(\d|\S+\.(Test[A-Z_]\w*)[.(]", lines)
            name = (culprit[1] or culprit[2]) if culprit else None
            selector = (package, name) if name else ()
            problems.append(Problem(number, found[0], _panic_place(lines), name, selector, lines))
    return problems


def _with_ginkgo_specs(output: Output, failed: list[Problem]) -> list[Problem]:
    """To `go test`, a Ginkgo suite is one test. Its failed specs take its place."""
    specs = _ginkgo_specs(output)
    if not specs:
        return failed
    suites = [(test.line, test) for test in failed if test.message.startswith("Running Suite") or not test.message]
    chosen = [(spec, nearest_after(suites, spec.line)) for spec in specs]
    focused = [spec._replace(selector=(*suite.selector, spec.test or "")) if suite else spec for spec, suite in chosen]
    return [*focused, *(test for test in failed if (test.line, test) not in suites)]


def _ginkgo_specs(output: Output) -> list[Problem]:
    reasons = [
        (number, gist([found[1] or "", *output.below(number, r"\s*(?:In \[|-{10}|Full Stack)", 12)], 5))
        for number, found in output.grep("[", r" +\[(?:FAILED|PANICKED|TIMEDOUT)\] (?!in \[)(.*)")
    ] or [
        (number, gist(up_to(r"-{10}", output.below(number, "-{10}", 30)[len(output.below(number, "$", 30)) :]), 5))
        for number, _ in output.grep("• ", r"• (?:Failure|Panic)")
    ]
    specs = output.grep("] ", r" *\[(?:FAIL|Fail|PANICKED!|Panic!|TIMEDOUT)\] (.+)")
    problems = []
    for position, (number, found) in enumerate(specs):
        if place := first_match(r" *(\S+\.go:\d+)$", output.lines[number + 1 : number + 2]):
            message = reasons[position][1] if position < len(reasons) else ""
            problems.append(Problem(number, message, place[1], found[1].replace("[It] ", "")))
    return problems


def _repro(flags: list[str], tests: list[tuple[str, ...]]) -> str:
    commands = []
    for package, names in grouped(test[:2] for test in tests).items():
        specs = [f"-ginkgo.focus={escaped(spec)}" for test in tests if test[0] == package for spec in test[2:]]
        commands.append(["go", "test", *flags, package, "-run", "|".join(map(_pattern, dict.fromkeys(names))), *specs])
    return every(commands)


def _pattern(name: str) -> str:
    return "/".join(f"^{escaped(level)}$" for level in name.split("/"))
