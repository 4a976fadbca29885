"""Maven, with Surefire and Failsafe, and Gradle."""

import re
import shlex
from collections.abc import Sequence

from squid_bot.triage.output import Output
from squid_bot.triage.parsers.report import (
    Problem,
    ToolReport,
    every,
    first_match,
    gist,
    grouped,
    nearest_after,
    nearest_before,
    up_to,
)

_MAVEN_LEVEL = r"(?:\[(?:ERROR|WARNING|INFO)\] )?"
_MAVEN_RESULT = rf"{_MAVEN_LEVEL}(?!Tests run:)([^\s\[].*?)(?: --| ) ?Time elapsed: .*<<< (?:FAILURE|ERROR)!"
_MAVEN_ADVICE = r"\[ERROR\] ?(?:$|-> \[Help|To see the full|Re-run Maven|Please refer to)|(?!\[ERROR\])"


def parse_maven(output: Output) -> ToolReport:
    problems = (
        _maven_failed_tests(output) or _summarised_tests(output) or [*_violations(output), *_failed_goals(output)]
    )
    program = output.option(r"\./mvnw") or "mvn"
    goal, option = ("verify", "it.test") if re.search(r"goal \S+maven-failsafe", output.text) else ("test", "test")
    lenient = "-Dsurefire.failIfNoSpecifiedTests=false"  # other modules have no such test
    return ToolReport(
        problems, lambda tests: shlex.join([program, goal, f"-D{option}={','.join(t for (t,) in tests)}", lenient])
    )


def java_explanation(lines: Sequence[str], test_class: str) -> tuple[str, str | None]:
    """An exception with its deepest cause, and the frame in the test's own class."""
    causes = [line.strip() for line in lines if line.lstrip().startswith("Caused by: ")]
    message = "\n".join(filter(None, [gist(up_to(r"\s+at |\s*Caused by", lines), 3), *causes[-1:]]))
    frame = first_match(rf"\s+at \S*{re.escape(test_class)}[.$][^(]*\((\w+\.\w+:\d+)\)", lines)
    return message, frame[1] if frame else None


def _maven_failed_tests(output: Output) -> list[Problem]:
    classes = [(n, found[1]) for n, found in output.grep("<<< ", r".*Tests run: .*<<< \w+! -+ in (\S+)")]
    recovered = _passed_on_rerun(output)
    problems = []
    for number, found in output.grep("<<< ", _MAVEN_RESULT):
        owner, method = _class_and_method(found[1].strip(), nearest_before(classes, number) or "")
        plain = re.sub(r"[(\[{].*", "", method)
        if f"{owner.rpartition('.')[2]}.{plain}" not in recovered:
            lines = output.below(number, r"\[(?:ERROR|INFO|WARNING)\]|Running |Results ?:|.*Time elapsed: ", 400)
            test, selector = ".".join(filter(None, [owner, method])), "#".join(filter(None, [owner, plain]))
            problems.append(Problem(number, *java_explanation(lines, owner), test, (selector,), lines))
    return problems


def _class_and_method(name: str, current_class: str) -> tuple[str, str]:
    if junit4 := re.fullmatch(r"([^(]+)\(((?:[\w$]+\.)+[\w$]+)\)", name):
        return junit4[2], junit4[1]
    if qualified := re.fullmatch(r"((?:[a-z_][\w]*\.)*[A-Z][\w$]*)(?:\.(.+))?", name):
        return qualified[1], qualified[2] or ""
    return current_class, name


def _passed_on_rerun(output: Output) -> set[str]:
    sections = (
        output.below(n, rf"{_MAVEN_LEVEL}Tests run:") for n, _ in output.grep("Flakes:", rf"{_MAVEN_LEVEL}Flakes:", 50)
    )
    names = (re.match(rf"{_MAVEN_LEVEL}(?:\w+\.)*(\w+\.\w+)", line) for section in sections for line in section)
    return {name[1] for name in names if name}


def _summarised_tests(output: Output) -> list[Problem]:
    """All that a quiet run, or the end of a log, shows."""
    entries = output.grep("[ERROR]   ", r"\[ERROR\]   ((?:\w+\.)*[A-Z]\w*)(?:>\w+)?\.(\w+)(?::\d\S*)? (.+)")
    return [Problem(n, found[3], None, f"{found[1]}.{found[2]}", (f"{found[1]}#{found[2]}",)) for n, found in entries]


def _violations(output: Output) -> list[Problem]:
    """Checkstyle can be set to fail a build on what it prints as warnings."""
    if not re.search(r"Failed to execute goal \S*checkstyle", output.text):
        return []
    warned = output.grep(
        "[WARN", r"\[WARN(?:ING)?\] (\S+\.java:(?:\[[\d,]+\]|\d+(?::\d+)?)):? (\(\w+\) .+|.+ \[\w+\]$)"
    )
    return [Problem(number, found[2], found[1]) for number, found in warned]


def _failed_goals(output: Output) -> list[Problem]:
    problems = []
    for number, found in output.grep("Failed to execute goal", r"\[ERROR\] (Failed to execute goal.*)"):
        lines = [found[1], *(line.removeprefix("[ERROR]") for line in output.below(number, _MAVEN_ADVICE, 20))]
        # A plugin's group and version say nothing, and would push the cause past the end of the line.
        message = re.sub(r"goal [\w.-]+:([\w.-]+):[\w.-]+:", r"goal \1:", gist(lines)).replace(" -> [Help 1]", "")
        problems.append(Problem(number, message, context=lines, is_summary=True))
    return problems


_GRADLE_TEST = r"(?:Gradle (?:suite|Test Run \S+) > Gradle (?:test|Test Executor \d+) > )?([\w.$][^>]*) > (.+) FAILED$"
_GRADLE_PROVIDER = r"((?:\w+\.)+[A-Z][\w$]*)\.(\w+) FAILED$"  # TestNG's set-up methods and data providers


def parse_gradle(output: Output) -> ToolReport:
    """It may report a failed test thousands of lines before the build ends."""
    problems = _gradle_failed_tests(output)
    for number, _ in output.grep("* What went wrong:", r"\* What went wrong:"):
        lines = output.below(number, r"\* Try:|\* Exception is:|BUILD FAILED", 40)
        if not (problems and any("There were failing tests" in line for line in lines)):
            problems.append(Problem(number, gist(lines, 8), context=lines, is_summary=True))
    program = "gradle" if output.option(r"(?<![\w./-])gradle ") else "./gradlew"
    return ToolReport(problems, lambda tests: _gradle_repro(program, tests))


def _gradle_failed_tests(output: Output) -> list[Problem]:
    tasks = [(n, found[1]) for n, found in output.grep(" FAILED", r"(?:> Task )?(:[\w:.-]+) FAILED")]
    problems = []
    for number, found in [*output.grep(" FAILED", _GRADLE_TEST), *output.grep(" FAILED", _GRADLE_PROVIDER)]:
        owner, lines = found[1], output.below(number, r"\S")
        method = re.sub(r"[(\[].*", "", found[2].partition(" > ")[0]).strip()
        whole_class = " > " not in found[0] or method in ("initializationError", "classMethod", "executionError", "")
        task = nearest_after(tasks, number) or nearest_before(tasks, number) or "test"
        selector = (task, owner if whole_class else f"{owner}.{method}")
        problems.append(Problem(number, *java_explanation(lines, owner), f"{owner} > {found[2]}", selector, lines))
    return problems


def _gradle_repro(program: str, tests: list[tuple[str, ...]]) -> str:
    return every(
        [program, task, *(word for name in names for word in ("--tests", name))]
        for task, names in grouped(tests).items()
    )
