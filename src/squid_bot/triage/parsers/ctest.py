"""CTest, and GoogleTest with it or alone."""

import re
import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, any_of, gist

_COMPLAINT = re.compile(r"(?i)fail|error|assert|expect|abort|exception")


def parse(output: Output) -> ToolReport:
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
                first = next((offset for offset, text in enumerate(lines) if _COMPLAINT.search(text)), 0)
                problems.append(Problem(start, gist(lines[first:], 6) or entry[3], None, entry[2], (entry[2],), lines))
    return problems


def _googletest(output: Output) -> list[Problem]:
    problems = []
    for number, found in output.grep("[  FAILED  ]", r"(?:\d+: )?\[  FAILED  \] ([\w/.]+).* \(\d+ ms\)$"):
        lines = output.above(number, r"(?:\d+: )?\[ RUN ")
        first = next((n for n, line in enumerate(lines) if re.search(r": (?:Failure$|error: )", line)), 0)
        problems.append(Problem(number, gist(lines[first:], 6), None, found[1], context=lines))
    return problems
