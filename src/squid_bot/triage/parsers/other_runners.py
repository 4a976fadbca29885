"""The test runners of C++, Dart, .NET, PHP and Ruby."""

import re
import shlex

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
)

_CTEST_COMPLAINT = re.compile(r"(?i)fail|error|assert|expect|abort|exception")


def parse_ctest(output: Output) -> ToolReport:
    """CTest, and GoogleTest with it or alone."""
    problems = _ctest(output)
    cases = _googletest(output)
    known = {problem.test for problem in problems}
    project = next((found[1] for _, found in output.grep("Test project ", "Test project (.+)")), ".")
    return ToolReport(
        [*problems, *(case for case in cases if case.test not in known)],
        lambda tests: shlex.join(
            ["ctest", "--test-dir", project, "--output-on-failure", "-R", any_of(test for (test,) in tests)]
        ),
        folder=".",
    )


def _ctest(output: Output) -> list[Problem]:
    results = output.grep("***", r" *\d+/\d+ Test +#(\d+): ")
    printed = {found[1]: number for number, found in results}
    problems = []
    for start, _ in output.grep("The following tests FAILED:", "The following", limit=20):
        for line in output.below(start, r"(?!\s+\d+ - )", limit=2000):
            if entry := re.match(r"\s+(\d+) - (.+) \(([^()]+)\)", line):
                shown = printed.get(entry[1])
                lines = output.below(shown, r" +Start +\d+: | *\d+/\d+ Test|\d+% tests passed") if shown else []
                first = next((offset for offset, text in enumerate(lines) if _CTEST_COMPLAINT.search(text)), 0)
                problems.append(Problem(start, gist(lines[first:], 6) or entry[3], None, entry[2], (entry[2],), lines))
    return problems


def _googletest(output: Output) -> list[Problem]:
    problems = []
    for number, found in output.grep("[  FAILED  ]", r"(?:\d+: )?\[  FAILED  \] ([\w/.]+).* \(\d+ ms\)$"):
        lines = output.above(number, r"(?:\d+: )?\[ RUN ")
        first = next((n for n, line in enumerate(lines) if re.search(r": (?:Failure$|error: )", line)), 0)
        problems.append(Problem(number, gist(lines[first:], 6), None, found[1], context=lines))
    return problems


def parse_dotnet(output: Output) -> ToolReport:
    """`dotnet test`, for xUnit, NUnit and MSTest alike."""
    problems = []
    for number, found in output.grep("ailed ", r" *(?:Failed|failed) (.+) [\[(](?:< )?\d[\w .]*[\])]$"):
        lines = output.below(number, r" *(?:[Ff]ailed|[Pp]assed|[Ss]kipped)[ !]|Test Run ")
        if not first_match(r" *(?:Error Message:|at .+ in .+:(?:line )?\d+$)", lines):
            continue
        frame = first_match(r" *at .+ in (.+):(?:line )?(\d+)$", lines)
        message = gist(line for line in up_to(r" *(?:Stack Trace:|at )", lines) if line.strip() != "Error Message:")
        place = f"{frame[1]}:{frame[2]}" if frame else None
        problems.append(Problem(number, message, place, found[1], (found[1].partition("(")[0].strip(),), lines))
    return ToolReport(problems, _dotnet_repro)


def _dotnet_repro(tests: list[tuple[str, ...]]) -> str:
    """xUnit prints a test's full name; NUnit and MSTest print only the method's."""
    conditions = (f"FullyQualifiedName{'=' if '.' in name else '~.'}{name}" for (name,) in tests)
    return shlex.join(["dotnet", "test", "--filter", "|".join(conditions)])


_PHPUNIT_FRAME = r"(?!vendor/)(\S+\.php:\d+)$"


def parse_phpunit(output: Output) -> ToolReport:
    lists = [(n, found[1]) for n, found in output.grep("There w", r"There (?:was|were) \d+ (\w+)")]
    problems = []
    for number, found in output.grep("::", r"\d+\) (([\w\\]+::\w+).*)"):
        if (nearest_before(lists, number) or "").startswith(("failure", "error")):
            lines = output.below(number, r"\d+\) |FAILURES!|ERRORS!|--$")
            frame = first_match(_PHPUNIT_FRAME, lines)
            message = gist(up_to(r"\S+\.php:\d+$", lines), 6)
            problems.append(Problem(number, message, frame[1] if frame else None, found[1], (found[2],), lines))
    return ToolReport(problems, _phpunit_repro)


def _phpunit_repro(tests: list[tuple[str, ...]]) -> str:
    return shlex.join(["vendor/bin/phpunit", "--filter", f"/^({'|'.join(escaped(test) for (test,) in tests)})\\b/"])


def parse_ruby(output: Output) -> ToolReport:
    """RSpec and Minitest."""
    if problems := _rspec(output):
        return ToolReport(problems, lambda tests: shlex.join(["bundle", "exec", "rspec", *(test for (test,) in tests)]))
    return ToolReport(_minitest(output), _minitest_repro)


def _rspec(output: Output) -> list[Problem]:
    examples = list(output.grep("rspec ", r"rspec '?(\S+?\.rb(?::\d+|\[[\d:,]+\]))'? # (.*)"))
    details = {found[1]: number for number, found in output.grep(") ", r" +\d+\) (.+)")} if examples else {}
    problems = []
    for number, found in examples:
        lines = output.below(details[found[2]], r" +\d+\) |\S") if found[2] in details else []
        frames = (frame[1] for line in lines if (frame := re.match(r" +# (\S+:\d+)", line)) and is_ours(frame[1]))
        message = gist(up_to(r" +# \S+:\d+", lines), 6)
        problems.append(Problem(number, message, next(frames, found[1]), found[2], (found[1],), lines))
    for number, found in output.grep("An error occurred ", r"An error occurred (?:while loading|in a `).*"):
        problems.append(Problem(number, gist([found[0], *output.below(number, "# ", 12)], 5)))
    return problems


def _minitest(output: Output) -> list[Problem]:
    problems = []
    for number, found in output.grep("#", r"([A-Z][\w:]*#test_.*?)(?: \[(\S+:\d+)\])?:$"):
        if output.lines[number - 1].endswith(("Failure:", "Error:")):
            lines = output.below(number, "$")
            problems.append(Problem(number, gist(lines), found[2], found[1], (found[1],), lines))
    return problems


def _minitest_repro(tests: list[tuple[str, ...]]) -> str:
    option = shlex.quote(f"--name=/{any_of(test for (test,) in tests)}/")  # rake hands it to a second shell
    return shlex.join(["bundle", "exec", "rake", "test", f"TESTOPTS={option}"])


def parse_dart(output: Output) -> ToolReport:
    """And Flutter. On GitHub each failure is a group, and elsewhere a line of progress that ends in `[E]`."""
    failures = (
        *output.grep("❌", r"(?:##\[group\]|::group::)❌ (\S+\.dart): (.+) \(failed\)$"),
        *output.grep(" [E]", r"[\d:]+ \+\d+(?: ~\d+)? -\d+: (\S+\.dart): (.+) \[E\]$"),
    )
    problems = []
    for number, found in failures:
        lines = output.below(number, r"##\[endgroup|::endgroup|[\d:]+ \+\d+")
        problems.append(Problem(number, gist(lines), None, f"{found[1]}: {found[2]}", (found[1], found[2]), lines))
    program = output.option(r"\bflutter(?= test)") or "dart"

    def repro(tests: list[tuple[str, ...]]) -> str:
        files = grouped(tests).items()
        return every([program, "test", as_argument(file), "--name", any_of(names)] for file, names in files)

    return ToolReport(problems, repro)
