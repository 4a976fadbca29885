"""What one job's log shows, apart from anything that the forge knows, and the command that shows it again."""

import re
import shlex
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from squid_bot.errors import UsageError
from squid_bot.jobs.sandbox.confinement import HINT_BEGINS
from squid_bot.triage.environment import RUNNER_FAILED, Symptom, environmental_cause, ran_out_of_time
from squid_bot.triage.key_lines import complains, is_boilerplate, key_lines
from squid_bot.triage.logs import LoggedJob, LoggedStep, clean_blocks, read_job
from squid_bot.triage.model import clipped, safe, shape
from squid_bot.triage.output import Output
from squid_bot.triage.parsers import PARSERS
from squid_bot.triage.parsers.report import Problem, ToolReport, as_argument

MAX_ERRORS = 12
LINE_BYTES = 400
UNKNOWN_TOOL_BUDGET = 1700
ASIDE_BUDGET = 600  # for telling lines beside what a parser found
LEAD_UP = 1000  # lines before a build tool's last word

_API_ERROR = re.compile(r'\s*(?:\{\s*"message":.*"documentation_url"|(?:<\?xml[^>]*>\s*)?<Error>\s*<Code>)', re.S)
_SHELL_ONLY = re.compile(
    r"\s*(?:$|#|(?:echo|printf|exit|if|elif|then|else|fi|for|do|done|jq|false|test|set)\b|\[|\w+=)"
)

MAX_BYTES = 1200
PLACEHOLDER = "{tests}"
_INNER_SHELL = re.compile(r"\b(?:ba|da|z)?sh(?: -\w+)* -\w*c $")


class Unreadable(UsageError):
    """What was given as a log is not one."""


class Findings(Struct, frozen=True):
    """All of its text is redacted."""

    failed: bool = True
    cut_short: bool = False  # the log ends before the job did
    tests: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    repro: str | None = None
    repro_omits: int = 0
    infra: Symptom | None = None
    signature: tuple[int, ...] = ()  # a hash for each thing that went wrong, to compare with another run's
    recognised: bool = False  # a parser found the errors
    only_tests: bool = False  # nothing went wrong apart from `tests`
    timed_out: bool = False
    only_reports: bool = False  # the step runs no tool, as in a job that sums up others
    names_results: bool = False  # it speaks of other jobs' results


class _Reading(NamedTuple):
    """Of one step."""

    step: LoggedStep
    output: Output
    reports: list[ToolReport]
    problems: list[Problem]  # those worth showing
    infra: Symptom | None


def read_log(chunks: Iterable[bytes], root: str | None = None, passed_on: Sequence[str] = ()) -> Findings:
    """`passed_on` names the steps that the forge counts as passed, as it does with `continue-on-error`."""
    job = read_job(clean_blocks(chunks))
    _refuse_if_no_log(job)
    steps = [step for step in job.steps if _default_name(step) not in passed_on] or job.steps
    readings = [_read_step(step, root) for step in steps]
    readings.sort(key=lambda reading: not any(problem.test for problem in reading.problems))
    first = readings[0]
    problems = [problem for reading in readings for problem in reading.problems]
    errors = [error for reading in readings for error in _errors(reading, leads=reading is first)]
    infra = _infra(readings)
    if infra:  # the evidence leads
        errors.insert(0, next((error for error in errors if infra.line in error), infra.line))
    command, omitted = _repro(first)
    return Findings(
        failed=job.verdict == "failed" or (job.verdict != "passed" and (bool(problems) or complains(first.output))),
        cut_short=job.verdict == "cut short",
        tests=tuple(map(safe, dict.fromkeys(problem.test for problem in problems if problem.test))),
        errors=tuple(dict.fromkeys(errors or _last_line(first.output))),
        repro=command and safe(command),
        repro_omits=omitted,
        infra=infra,
        signature=tuple(zlib.crc32(part.encode()) for reading in readings for part in _signature(reading)),
        recognised=bool(problems),
        only_tests=all(r.problems and all(problem.test for problem in r.problems) for r in readings),
        timed_out=any(ran_out_of_time(reading.output.lines[-20:]) for reading in readings),
        only_reports=all(_runs_no_tool(reading.step) for reading in readings),
        names_results=bool(re.search(r"\b(?:failure|cancelled)\b", f"{first.step.script} {first.output.text[-4000:]}")),
    )


def _refuse_if_no_log(job: LoggedJob) -> None:
    step = job.steps[0]
    if job.verdict != "unknown" or step.script:
        return
    if not step.output.strip():
        raise Unreadable("the log is empty")
    if step.output.count("\ufffd") > max(2, len(step.output) // 5):
        raise Unreadable("the log is not text; if it is an archive, unpack it first")
    if _API_ERROR.match(step.output[:2000]):
        raise Unreadable("this is a server's error and not a log, which has probably expired")


def _default_name(step: LoggedStep) -> str:
    first_line = (step.action or step.script or "").partition("\n")[0]
    return f"Run {first_line}"


def _read_step(step: LoggedStep, root: str | None) -> _Reading:
    output = Output(step, root)
    reports = [report for parse in PARSERS if (report := parse(output)).problems]
    of_tests = [report for report in reports if any(problem.test for problem in report.problems)]
    problems = [problem for report in of_tests for problem in report.problems]
    # Errors that came before the tests ended did not stop them: they are harmless, or a test's own data.
    end = max((problem.line + len(problem.context) for problem in problems), default=-1)
    problems += [p for report in reports if report not in of_tests for p in report.problems if p.line > end]
    return _Reading(step, output, reports, problems, environmental_cause(output, problems))


def _errors(reading: _Reading, leads: bool) -> list[str]:
    """What the sandbox withheld comes first, since no edit can mend that."""
    hints = [line for line in reading.output.lines[-3:] if line.startswith(HINT_BEGINS)]
    return hints + [error for error in _tools_errors(reading, leads) if not error.startswith(HINT_BEGINS)]


def _tools_errors(reading: _Reading, leads: bool) -> list[str]:
    output, problems = reading.output, reading.problems
    errors = _folded(problems)
    if not errors:
        return list(map(_shown, key_lines(output, UNKNOWN_TOOL_BUDGET if leads else ASIDE_BUDGET)))
    if any(problem.test for problem in problems):
        return errors + [line for line in output.lines[-20:] if ran_out_of_time([line])][:1]
    return errors + [_shown(line) for line in _beside(output, problems) if not _is_said(line, problems)]


def _beside(output: Output, problems: Sequence[Problem]) -> list[str]:
    """A compiler's errors may not be what stopped the step, and a build tool's last word may not say why it stopped."""
    if specific := [problem.line for problem in problems if not problem.is_summary]:
        return key_lines(output, ASIDE_BUDGET, range(max(specific) + 1, len(output.lines)), sure_only=True)
    summary = problems[0].line
    return key_lines(output, 2 * ASIDE_BUDGET, range(max(0, summary - LEAD_UP), summary), sure_only=True)


def _is_said(line: str, problems: Sequence[Problem]) -> bool:
    ending = line.removeprefix("[ERROR]").removesuffix(" -> [Help 1]").strip()[-60:]
    return any(ending in problem.message for problem in problems)


def _folded(problems: Sequence[Problem]) -> list[str]:
    alike: dict[str, dict[object, Problem]] = {}
    for problem in problems:
        if problem.message:
            alike.setdefault(shape(problem.message), {}).setdefault((problem.test, problem.place), problem)
    errors = [_folded_error(list(group.values())) for group in list(alike.values())[:MAX_ERRORS]]
    return errors + ([f"and {len(alike) - MAX_ERRORS} more errors"] if len(alike) > MAX_ERRORS else [])


def _folded_error(group: list[Problem]) -> str:
    first = group[0]
    heading, *rest = _shown(f"{first.place}: {first.message}" if first.place else first.message).split("\n")
    if len(group) > 1:
        places = [] if first.test else [safe(problem.place) for problem in group[1:3] if problem.place]
        heading += f" ({len(group)} times{'; also ' if places else ''}{', '.join(places)})"
    return "\n".join([heading, *rest])


def _shown(text: str) -> str:
    return "\n".join(clipped(line.strip(), LINE_BYTES) for line in safe(text).split("\n"))


def _last_line(output: Output) -> list[str]:
    return [_shown(line) for line in output.lines[-20:] if line.strip()][-1:]


def _infra(readings: list[_Reading]) -> Symptom | None:
    """Every failed script needs such an excuse. A later upload, or anything on a broken runner, is only a symptom."""
    first, *later = readings
    if not first.infra:
        return None
    unexcused = [reading for reading in later if not reading.infra]
    if any(reading.problems or (reading.step.script and first.infra.cause != RUNNER_FAILED) for reading in unexcused):
        return None
    return Symptom(first.infra.cause, _shown(first.infra.line))


def _repro(reading: _Reading) -> tuple[str | None, int]:
    commands = [found for report in reading.reports if (found := command_for_tests(reading.output, report))]
    whole_step = command_for_step(reading.output)
    if len(commands) == 1 or (commands and not whole_step):
        return commands[0]
    return whole_step, 0  # no tests failed, or those of several runners did


def _signature(reading: _Reading) -> list[str]:
    problems = [problem for report in reading.reports for problem in report.problems]
    distinct = dict.fromkeys((problem.test, problem.place, problem.message) for problem in problems)
    parts = [f"{test or shape(place or '')} {shape(message)}" for test, place, message in distinct]
    if any(not problem.is_summary for problem in problems):
        return parts
    lines = key_lines(reading.output, 20 * UNKNOWN_TOOL_BUDGET)
    return parts + [shape(line) for line in lines if not is_boilerplate(line)]


def _runs_no_tool(step: LoggedStep) -> bool:
    if step.action:
        return "alls-green" in step.action
    return bool(step.script) and all(map(_SHELL_ONLY.match, (step.script or "").splitlines()))


def command_for_tests(output: Output, report: ToolReport) -> tuple[str, int] | None:
    """A command for the failed tests, or for as many of the first as fit, and how many it leaves out."""
    selectors = list(dict.fromkeys(problem.selector for problem in report.problems if problem.selector))
    if report.repro is None:
        return None
    for count in (len(selectors), 10, 5, 3, 1):
        if 0 < count <= len(selectors):
            command = _in_folder(output.folder(report.folder), report.repro(selectors[:count]))
            if len(command.encode()) <= MAX_BYTES:
                return command, len(selectors) - count
    return None


def command_for_step(output: Output) -> str | None:
    """A script that is too long is left out, since half a script is worse than none."""
    lines = [line for line in (output.script or "").splitlines() if line.strip() and not line.lstrip().startswith("#")]
    script = "\n".join(lines)
    return script if 0 < len(script.encode()) <= MAX_BYTES else None


def command_by_rule(rules: Mapping[str, str], check: str, tests: Sequence[str]) -> str | None:
    """From the first of `[repro.rules]` that matches the check's name."""
    template = next((command for pattern, command in rules.items() if re.search(pattern, check)), None)
    if template is None:
        return None
    names = list(map(as_argument, tests))
    return re.sub(re.escape(PLACEHOLDER), lambda found: _filling(template, found.start(), names), template)


def _filling(template: str, position: int, tests: list[str]) -> str:
    """A word for each test where the placeholder stands alone, and one word for all where it is part of another."""
    before = template[:position]
    closed = re.match(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*""", before)
    outside, quoted = (closed[0], before[closed.end() :]) if closed else ("", before)
    quote = quoted[:1].strip("\\")  # the one that is still open
    if quote and _INNER_SHELL.search(outside):
        return f"{quote}{shlex.quote(_filling(quoted[1:], len(quoted), tests))}{quote}"
    if not quote and not before[-1:].strip():
        return shlex.join(tests)
    # make expands a variable, and then hands it to a second shell.
    value = shlex.join(tests).replace("$", "$$") if re.search(r"\bmake\b", before) else " ".join(tests)
    return f"{quote}{shlex.quote(value)}{quote}"


def _in_folder(folder: str | None, command: str) -> str:
    return f"cd {shlex.quote(folder)} && {command}" if folder else command
