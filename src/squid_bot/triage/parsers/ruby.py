"""RSpec and Minitest."""

import re
import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.logs.paths import is_ours
from squid_bot.triage.parsers.report import Problem, ToolReport, any_of, gist, up_to


def parse(output: Output) -> ToolReport:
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
