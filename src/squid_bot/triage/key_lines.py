"""The lines that tell most about a failure, in the output of a tool that no parser knows."""

import re
from collections.abc import Iterator

from squid_bot.triage.model import shape
from squid_bot.triage.output import Output, is_ours
from squid_bot.triage.parsers import python

WINDOW = 6000  # only the step's last lines are weighed, and those that the service flagged
LAST_WORDS = 8

# True of any failure, so it explains none.
_BOILERPLATE = re.compile(
    r"""\s*(?!\s)(?:
        $ | [\W_]+$ | \#\#\[(?:group|endgroup|debug|section|command) | \[command\] | \[Pipeline\] | \+{1,3}[ ] | \^\^\^
      | (?:Error:[ ])?(?:Process[ ]completed[ ]with|The[ ](?:process|command)[ ].*(?:exit[ ]code|exited[ ]with))
      | \w+(?:\.exe)?[ ]exited[ ]with[ ]code | Exited[ ]with[ ]code | CircleCI[ ]received | Done\.[ ]Your[ ]build
      | ERROR:[ ](?:Job[ ]failed:[ ](?:exit|command[ ]terminated)|script[ ]returned) | Finished:[ ] | Build[ ]step[ ]'
      | .{0,3}Error:[ ]The[ ]command[ ]exited | Your[ ]build[ ]has[ ]been[ ]stopped | user[ ]command[ ]error
      | (?:error[ ]|ELIFECYCLE[ ]+)Command[ ]failed[ ]with[ ]exit | info[ ]Visit[ ] | exit[ ]status[ ]\d+$
      | npm[ ](?:ERR!|error)(?:$|[ ]+(?:A[ ]complete[ ]log|/|code[ ](?:ELIFE|\d)|errno[ ]\d|Exit[ ]status|Failed[ ]at
                                    |This[ ]is[ ]probably|path[ ]|command[ ]|Lifecycle|Test[ ]failed|workspace
                                    |location))
      | g?make(?:\[\d+\])?:[ ](?:Entering|Leaving|\*\*\*[ ](?:\[.*\][ ]Error|Waiting))
      | \[(?:ERROR|INFO)\][ ]*(?:$|-{5}|->[ ]\[Help|To[ ]see[ ]the|Re-run[ ]Maven|For[ ]more[ ]info|\[Help[ ]\d
                                |After[ ]correcting|mvn[ ]<|BUILD[ ]FAIL|Total[ ]time|Finished[ ]at|Final[ ]Memory)
      | BUILD[ ]FAILED | FAILURE:[ ]Build | \*[ ](?:Try|Get[ ]more|What[ ]went) | >[ ](?:Run[ ]with|Get[ ]more) | FAIL$
      | at[ ]\S.*(?:\)|:\d+)(?:[ ]\{)?$ | \.\.\.[ ]\d+[ ]more | File[ ]".*",[ ]line | from[ ]\S+:\d+:in[ ]
      | Traceback[ ]\(most | yarn[ ]run[ ]v | >[ ]Task[ ]\S+[ ]FAILED | \d+[ ]errors?$ | Node\.js[ ]v\d
    )""",
    re.VERBOSE,
)
_HINT = re.compile(
    r"err|fail|fatal|exception|panic|not |n't|cannot|unable|no such|denied|invalid|missing|expect|assert|fault"
    r"|^diff --git|out of date|outdated"
    r"|timed out|timeout|killed|abort|undefined|unknown|unmet|mismatch|violat|✗|✖|✘|❌|×|:\d+:|^e: |no space"  # noqa: RUF001
)
_SURE = re.compile(
    r"(?:^|[\s\[:(])(?:[Ee]rror|ERROR|ERR!|[Ff]atal|FATAL|FAIL(?:ED|URE)?|panic|CRITICAL)(?:[:\]!\[]| [A-Z]+\d|$)"
    r"|^\W{0,9}(?:ERROR|FATAL|FAIL|[Ee]rror\b|Failed\b|Failure\b|E: |npm (?:ERR!|error)|CMake Error)"
    r"|\w(?:Error|Exception)(?: \[\w+\])?(?::|$)|^\s*(?:[✗✖✘❌×]|Caused by)|\*\*\* |[Aa]ssertion.{0,200}failed"  # noqa: RUF001
    r"|: (?:command )?not found$|Segmentation fault|\bKilled\b|No such file or directory|Permission denied"
    r"|No space left|^diff --git "
)
# The package or service that a line is from, where several print at once.
_LABEL = re.compile(r"\[[\w@/.-]{1,60}\]: |[\w@/.-]{1,60}:[\w:-]{1,40}: (?=\s)|[\w.-]{1,60} +\| ")
_HARMLESS = re.compile(
    r"(?i)^\W{0,9}(?:warn|hint\b|info\b|debug\b|notice\b|note\b|ok\b|pass|compiling|checking|download|install|collecting"
    r"|requirement already|unpacking|setting up|go: downloading)|^\s*[✓✔√✅]|\bwarning\b ?[:\]]|warning: "
    r"|\.\.\. ok$|PASSED|^(?!\W*error|.*\b[1-9]\d* (?:error|fail)).*\b(?:0|no) (?:error|fail)"
)
_TESTS_FRAME = re.compile(r' *File "([^"]+)", line \d+, in (test\w*)$')
_SUCCESS = re.compile(
    r"(?i)=* ?\d+ passed(?!.*(?:failed|error))|OK(?: \(|$)|ok\s|PASS$|test result: ok|.{0,9}BUILD SUCCESS"
    r"| *Tests:? +(?:\d+ skipped, )?\d+ passed| *\d+ passing|(?:#|.) fail 0| *0 fail|All checks passed|Success: "
    r"|\d+ examples?, 0 failures|Passed! |100% tests passed"
)


def is_boilerplate(line: str) -> bool:
    return bool(_BOILERPLATE.match(line))


def weight(line: str) -> int:
    """2 for a line that reports an error, 1 for one that may, 0 for the rest."""
    if not _HINT.search(line.lower()) or is_boilerplate(line) or _is_harmless(line):
        return 0
    return 2 if _SURE.search(line) or _SURE.search(_without_label(line)) else 1


def _is_harmless(line: str) -> bool:
    return bool(_HARMLESS.search(line) or _HARMLESS.search(_without_label(line)))


def _without_label(line: str) -> str:
    label = _LABEL.match(line)
    return line[label.end() :] if label else line


def complains(output: Output) -> bool:
    """For a log with no verdict: whether an error follows the last word of success."""
    for age, line in enumerate(filter(None, reversed(output.lines[-WINDOW:]))):
        if _SUCCESS.match(line):
            return False
        if weight(line) >= (2 if age > 2 else 1) or re.match(
            r"g?make.*\*\*\*|BUILD FAILED|.*exit(?:ed with)? (?:code|status):? [1-9]", line
        ):
            return True
    return False


def key_lines(output: Output, budget: int, span: range | None = None, sure_only: bool = False) -> list[str]:
    """The best lines of a span that fit in `budget` characters, in the order in which they were printed."""
    chosen: dict[int, str] = {}
    seen: set[str] = set()
    for number in _candidates(output, range(len(output.lines)) if span is None else span, sure_only):
        line = output.lines[number].strip()
        cost = min(len(line), 300) + 5
        if cost <= budget and shape(line) not in seen:
            chosen[number] = _with_place(output, number)
            seen.add(shape(line))
            budget -= cost
    return [chosen[number] for number in sorted(chosen)]


def _candidates(output: Output, span: range, sure_only: bool) -> Iterator[int]:
    """Line numbers, the most telling first."""
    lines = output.lines
    recent = span[-WINDOW:]
    weights = {number: 0 if _is_frames_source(lines, number) else weight(lines[number]) for number in recent}
    flagged = [number for number in sorted(output.flagged) if number in span and _says_something(lines, number)]
    sure = _one_of_each(output, [number for number in recent if weights[number] == 2])
    last = [] if sure_only else [n for n in reversed(recent[-200:]) if _says_something(lines, n)]
    if sure:
        last = [number for number in last[:LAST_WORDS] if not _is_harmless(lines[number])]
    # The cause tends to be the first error or one of the last, and what a program says last is about why it stops.
    leading = [*flagged[:2], *flagged[-1:], *sure[-2:], *([] if sure_only else sure[:2])]
    yield from [*leading, *last[:3]]
    for number in leading:
        yield from _continuation(output, number)
    yield from sure[:-13:-1] if sure_only else _from_both_ends(sure)[:8]
    yield from last[:LAST_WORDS]
    yield from _from_both_ends(_one_of_each(output, flagged))[:20]
    if not sure_only:
        yield from _from_both_ends(_one_of_each(output, [n for n in recent[-400:] if weights[n] == 1]))[:8]
        yield from _from_both_ends(sure)[:30]
        yield from last[: 3 * LAST_WORDS]


def _says_something(lines: list[str], number: int) -> bool:
    return not (is_boilerplate(lines[number]) or _is_frames_source(lines, number))


def _is_frames_source(lines: list[str], number: int) -> bool:
    return lines[number].startswith("    ") and lines[number - 1].lstrip().startswith('File "')


def _one_of_each(output: Output, numbers: list[int]) -> list[int]:
    """Without lines that start as an earlier one does, so that one kind of error cannot crowd out the others."""
    kinds = {" ".join(re.findall(r"[A-Za-z]+", output.lines[n])[:6]): n for n in reversed(numbers)}
    return sorted(kinds.values())


def _from_both_ends(numbers: list[int]) -> list[int]:
    return list(dict.fromkeys(n for pair in zip(reversed(numbers), numbers, strict=True) for n in pair))


def _continuation(output: Output, number: int) -> Iterator[int]:
    """The lines that an error goes on in: those after its colon, or indented under it."""
    line = output.lines[number]
    for later in range(number + 1, min(number + 5, len(output.lines))):
        text = output.lines[later]
        if text and not line.endswith(":") and _indent(text) <= _indent(line):
            return
        if not is_boilerplate(text):
            yield later


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _with_place(output: Output, number: int) -> str:
    """Python prints where an exception was raised above it."""
    line = output.lines[number].strip()
    if re.match(r"[\w.]+(?:Error|Exception)\b", line) and python.traceback_frames(
        output.lines[max(0, number - 4) : number]
    ):
        frames = output.above(number, "Traceback")
        tests = [found[2] for found in map(_TESTS_FRAME.match, frames) if found and is_ours(found[1])]
        origin = f", from {tests[0]}" if tests else ""
        return f"{python.traceback_place(frames)}{origin}: {line}"
    return line
