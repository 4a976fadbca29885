"""`cargo test` and cargo-nextest."""

import re
import shlex

from squid_bot.triage.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, every, gist, grouped, nearest_after

_NEXTEST = r" *(?:TRY \d+ )?(?:FAIL|SIG[A-Z]+|TIMEOUT|ABORT) \[[ >\d.]+s\] (?:\([ \d/─]+\) )?(\S+) +(\S+)$"
_END_OF_PANIC = r"note: run with|stack backtrace:|---- |failures:|thread '|test \S+ \.\.\. "
Explanation = tuple[int, str, str | None, list[str]]


def parse(output: Output) -> ToolReport:
    features = (output.option(r"--all-features|--features[= ][\w,/-]+") or "").split()
    if problems := _nextest(output):
        return ToolReport(problems, lambda tests: _nextest_repro(features, tests))
    return ToolReport(_libtest(output), lambda tests: _libtest_repro(features, tests))


def _nextest(output: Output) -> list[Problem]:
    recovered = {found[1] for _, found in output.grep("FLAKY", r" *FLAKY .* (\S+)$")}
    failed = {(found[1], found[2]): number for number, found in output.grep("s] ", _NEXTEST)}
    explained = _explanations(output) if failed else {}
    return [_problem(explained, number, *test) for test, number in failed.items() if test[1] not in recovered]


def _libtest(output: Output) -> list[Problem]:
    targets = [(n, found[1]) for n, found in output.grep("to rerun pass", r"error: .*to rerun pass [`']([^`']+)")]
    failed = [
        *output.grep("FAILED", r"test (.+?)(?: - should panic)? \.\.\. FAILED"),
        *output.grep(" stdout ----", r"---- (.+) stdout ----"),
    ]
    explained = _explanations(output) if failed else {}
    tests = {(nearest_after(targets, number) or "", found[1]): number for number, found in failed}
    return [_problem(explained, number, *test) for test, number in tests.items()]


def _problem(explained: dict[str, Explanation], number: int, target: str, name: str) -> Problem:
    line, message, place, lines = explained.get(name, (number, "", None, []))
    return Problem(max(line, number), message, place, name, (target, name), lines)


def _explanations(output: Output) -> dict[str, Explanation]:
    explained: dict[str, Explanation] = {}
    for number, found in output.grep(" stdout ----", r"---- (.+) stdout ----"):
        lines = output.below(number, r"---- .+ stdout|failures:")
        start = next((n for n, line in enumerate(lines) if re.match(r"(?i)error|thread '|note: test did not", line)), 0)
        explained[found[1]] = (number, gist(lines[start:]), None, lines)
    for number, found in output.grep("panicked at ", r" *thread '([^']+)'(?: \(\d+\))? panicked at (.+)"):
        lines = output.below(number, rf" *(?:{_END_OF_PANIC})", 40)
        said, _, place = found[2].rpartition("', ")  # before Rust 1.73, the message came first
        message = gist([said.removeprefix("'"), *lines, *_snapshot_mismatches(output, number)], 5)
        explained[found[1]] = (number, message, place.removesuffix(":"), lines)
    return explained


def _snapshot_mismatches(output: Output, number: int) -> list[str]:
    """trybuild panics with a bare count, after it has named the cases."""
    if "trybuild" not in output.lines[number]:
        return []
    cases = output.above(number, r" *thread '.*panicked", 1000)
    return [line for line in cases if re.match(r" *test \S+ .*\.\.\. (?:mismatch|error)$", line)]


def _nextest_repro(features: list[str], tests: list[tuple[str, ...]]) -> str:
    chosen = " | ".join(f"(binary_id(={binary}) & test(={name}))" for binary, name in tests)
    return shlex.join(["cargo", "nextest", "run", "--workspace", "--no-fail-fast", *features, "-E", chosen])


def _libtest_repro(features: list[str], tests: list[tuple[str, ...]]) -> str:
    return every(
        ["cargo", "test", *features, *target.split(), "--", *_filters(target, names)]
        for target, names in grouped(tests).items()
    )


def _filters(target: str, names: list[str]) -> list[str]:
    if "--doc" not in target:
        return ["--exact", *names]
    # rustdoc splits its arguments at spaces, so `src/lib.rs - add (line 3)` is chosen by its item.
    return [name.partition(" - ")[2].rpartition("(line")[0].strip() or name.partition(" ")[0] for name in names]
