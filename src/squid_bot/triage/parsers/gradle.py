"""Gradle, which may report a failed test thousands of lines before the build ends."""

import re

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.maven import java_explanation
from squid_bot.triage.parsers.report import Problem, ToolReport, every, gist, grouped, nearest_after, nearest_before

_TEST = r"(?:Gradle (?:suite|Test Run \S+) > Gradle (?:test|Test Executor \d+) > )?([\w.$][^>]*) > (.+) FAILED$"
_PROVIDER = r"((?:\w+\.)+[A-Z][\w$]*)\.(\w+) FAILED$"  # TestNG's set-up methods and data providers


def parse(output: Output) -> ToolReport:
    problems = _failed_tests(output)
    for number, _ in output.grep("* What went wrong:", r"\* What went wrong:"):
        lines = output.below(number, r"\* Try:|\* Exception is:|BUILD FAILED", 40)
        if not (problems and any("There were failing tests" in line for line in lines)):
            problems.append(Problem(number, gist(lines, 8), context=lines, is_summary=True))
    program = "gradle" if output.option(r"(?<![\w./-])gradle ") else "./gradlew"
    return ToolReport(problems, lambda tests: _repro(program, tests))


def _failed_tests(output: Output) -> list[Problem]:
    tasks = [(n, found[1]) for n, found in output.grep(" FAILED", r"(?:> Task )?(:[\w:.-]+) FAILED")]
    problems = []
    for number, found in [*output.grep(" FAILED", _TEST), *output.grep(" FAILED", _PROVIDER)]:
        owner, lines = found[1], output.below(number, r"\S")
        method = re.sub(r"[(\[].*", "", found[2].partition(" > ")[0]).strip()
        whole_class = " > " not in found[0] or method in ("initializationError", "classMethod", "executionError", "")
        task = nearest_after(tasks, number) or nearest_before(tasks, number) or "test"
        selector = (task, owner if whole_class else f"{owner}.{method}")
        problems.append(Problem(number, *java_explanation(lines, owner), f"{owner} > {found[2]}", selector, lines))
    return problems


def _repro(program: str, tests: list[tuple[str, ...]]) -> str:
    return every(
        [program, task, *(word for name in names for word in ("--tests", name))]
        for task, names in grouped(tests).items()
    )
