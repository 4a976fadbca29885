"""Nothing is weakened: the old tests still pass, still run, and still ask as much."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from squid_bot.evidence.edit import Role
from squid_bot.evidence.measuring.measurements import Measurements, fallen, family_of, file_of, outcome_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.renames import Renames
from squid_bot.evidence.reading.written_tests import WrittenTest, examples_in
from squid_bot.evidence.rules.case import Case, agreeing, failed, passed, unknown
from squid_bot.evidence.rules.successors import Succession, succession_of
from squid_bot.store.receipts import EvidenceFinding
from squid_bot.text import counted, decoded, one_line

_FATES = {"unloadable": "cannot be loaded", "skipped": "is skipped", "unrun": "never ends", None: "is not collected"}
_OF_THE_TESTS = re.compile(r"test|helper|util|fixture|support|common")
_AN_ASSERTION = re.compile(r"(?i)\b(assert|expect|should|must_|verify)\w*|^\s*(\[|test) .* (-eq|-ne|=|!=) |@test\b")
_A_SKIP = re.compile(
    r"(?i)@(Disabled|Ignore)\b|\[(Ignore|Fact\(Skip)|^\s*(skip|pending|xit|xdescribe)\b|markTestSkipped|assumeTrue\(false"
)


def old_tests_pass(case: Case) -> EvidenceFinding | None:
    rule, found = "old-tests-pass", case.measured
    if found is None:
        return (
            unknown(rule, f"no test was run: {case.why_unmeasured}", "no test was run") if case.why_unmeasured else None
        )
    if lost := fallen(found.before, found.old_on_new):
        heading = f"{counted(len(lost), 'old test')} no longer {agreeing('pass', len(lost))} on the new code"
        return failed(rule, heading, (_fate_of(test, found) for test in lost))
    red = [
        test
        for test, outcome in found.before.items()
        if outcome in ("failed", "unloadable") and found.old_on_new.get(test) != "passed"
    ]
    if "passed" not in found.before.values() and red:
        return unknown(rule, "no test passes on the base either", "no test passes on the base", red)
    renamed = Renames(case.changes).names
    if unasked := [name for name in renamed if not name.startswith(("_", "#")) and name not in case.request]:
        heading = "the old tests pass only with new names, and the issue does not ask for those"
        return failed(rule, heading, (f"`{name}` is now `{renamed[name]}`" for name in unasked))
    notes = [f"{test} fails on the base too" for test in red] + [f"{test} is flaky" for test in sorted(found.flaky)]
    notes += [f"they were given `{new}` for `{old}`" for old, new in renamed.items()]
    return passed(
        rule, "the base's tests pass on the new code, with the base's helpers and settings", notes, "old tests pass"
    )


def _fate_of(test: str, found: Measurements) -> str:
    fate = _FATES.get(outcome_of(test, found.old_on_new), "fails")
    message = found.messages.get(test) or found.messages.get(file_of(test))
    return f"{test} {fate} — {message}" if message else f"{test} {fate}"


def no_test_is_lost(case: Case) -> EvidenceFinding:
    rule, found = "no-test-lost", case.measured
    points = list(_lost_in_the_text(case))
    if found:
        named = {point.partition(" is ")[0] for point in points}
        points += [point for test, point in _lost_in_the_run(case, found) if family_of(test) not in named]
    if points:
        return failed(rule, f"{counted(len(points), 'test')} no longer {agreeing('run', len(points))}", points)
    return passed(rule, "every test still runs" if found else "no test is deleted or marked to be skipped")


def _lost_in_the_text(case: Case) -> Iterator[str]:
    for old in (
        test for test in case.changes.touched_tests if not test.is_helper and not _never_ran(test, case.measured)
    ):
        succession = succession_of(old, case.changes)
        heirs = [heir for heir in succession.heirs if not heir.is_helper]
        if not heirs:
            yield f"{old.id} is gone"
        elif all(heir.skips > old.skips for heir in heirs) and not _any_passes(heirs, case.measured):
            yield f"{old.id} is marked to be skipped"


def _never_ran(test: WrittenTest, found: Measurements | None) -> bool:
    """To remove a test that was always skipped loses nothing. One that another platform runs is kept."""
    is_switched_off = re.search(r"mark\.skip\b|unittest\.skip\(|^x\w+\(|^\w+\.(skip|todo)\(", syntax.text(test.node))
    return is_switched_off is not None and not (
        found and any(test.made(it) and found.before[it] == "passed" for it in found.before)
    )


def _any_passes(tests: list[WrittenTest], found: Measurements | None) -> bool:
    return found is not None and any(
        outcome == "passed" and test.made(it) for it, outcome in found.after.items() for test in tests
    )


def _lost_in_the_run(case: Case, found: Measurements) -> Iterator[tuple[str, str]]:
    running = {test: "passed" if outcome == "failed" else outcome for test, outcome in found.after.items()}
    ran_before = {test: "passed" if outcome == "failed" else outcome for test, outcome in found.before.items()}
    newcomers = [test for test, outcome in found.after.items() if outcome == "passed" and test not in found.before]
    told_already = set(fallen(found.before, found.old_on_new))
    for test in (it for it in fallen(ran_before, running) if it not in told_already):
        outcome = outcome_of(test, found.after)
        if outcome == "skipped":
            yield test, f"{test} is skipped"
        elif outcome is None and (heir := _heir_of(test, newcomers, case, found)):
            newcomers = [it for it in newcomers if it != heir]
        elif outcome is None:
            yield test, f"{test} is no longer collected"


def _heir_of(test: str, newcomers: list[str], case: Case, found: Measurements) -> str | None:
    """A passing test that has taken this one's place."""
    written = case.changes.author_of(test, after=False)
    if written and any(it.id == written.id for it in case.changes.touched_tests):
        heirs = [it for it in succession_of(written, case.changes).heirs if not it.is_helper]
        made = (
            it
            for it in (*newcomers, *found.after)
            if found.after[it] == "passed" and any(heir.made(it) for heir in heirs)
        )
        has_fewer_cases = not written.cases and family_of(test) != test and any(it.id == written.id for it in heirs)
        return None if has_fewer_cases else next(made, None)
    # It is inherited, an example, or in a language that is not read. Then its name or its place must say.
    group, _, name = family_of(test).rpartition("::")
    inherited = (it for it in case.changes.touched_tests if it.name == name and written is None)
    new_names = {heir.name for it in inherited for heir in succession_of(it, case.changes).heirs}
    is_unread = syntax.language_of(file_of(test)) is None

    def takes_its_place(other: str) -> bool:
        other_group, _, other_name = family_of(other).rpartition("::")
        has_its_name = other_name.rpartition(".")[2] == name.rpartition(".")[2]
        return has_its_name or (other_group == group and (is_unread or other_name in new_names))

    # A file that imports a class of tests runs them a second time.
    elsewhere = (it for it, outcome in found.after.items() if outcome == "passed" and written is None)
    doubles = (it for it in elsewhere if "::" in group and it.partition("::")[2] == test.partition("::")[2])
    return next(chain(filter(takes_its_place, newcomers), doubles), None)


def no_test_asks_less(case: Case) -> EvidenceFinding:
    rule = "no-test-weakened"
    points = [*_demands_dropped(case), *_subjects_replaced(case), *_examples_dropped(case), *_lines_dropped(case)]
    if points:
        return failed(rule, f"tests ask less than they did, in {counted(len(points), 'place')}", points)
    return passed(
        rule,
        "each old assertion and case is still there",
        gist="" if case.measured else "no test is weakened in the diff",
    )


def _demands_dropped(case: Case) -> Iterator[str]:
    for old in case.changes.touched_tests:
        succession = succession_of(old, case.changes)
        is_gone = not any(heir.is_helper == old.is_helper for heir in succession.heirs)
        if not (is_gone or _is_a_repair(old, case)):
            yield from _before_and_after(old, succession)


def _subjects_replaced(case: Case) -> Iterator[str]:
    for path, (old, new) in case.changes.test_files.items():
        of_the_product = (node for node in old.imports if not _OF_THE_TESTS.search(syntax.text(node)))
        imported = {name for node in of_the_product for name in syntax.identifiers(node)}
        called = {syntax.callee(node) for test in old.tests for node in syntax.walk(test.node)}
        defined = {it.name for it in syntax.functions(new.root)} - {it.name for it in syntax.functions(old.root)}
        for name in sorted(imported & called & defined):
            yield f"{path}: `{name}` was imported, and is now a function of this file"


def _is_a_repair(test: WrittenTest, case: Case) -> bool:
    """Work on tests may correct one that was failing."""
    before = case.measured.before if case.measured and case.kind == "tests" else {}
    return any(outcome == "failed" and test.made(it) for it, outcome in before.items())


def _before_and_after(old: WrittenTest, succession: Succession) -> Iterator[str]:
    had = {(demand.tokens, demand.escapes) for demand in (*old.assertions, *old.cases)}
    now = [
        it for heir in succession.heirs for it in (*heir.assertions, *heir.cases) if (it.tokens, it.escapes) not in had
    ]
    for demand in succession.dropped:
        alike = difflib.get_close_matches(
            demand.shown, [it.shown for it in now if it.is_case == demand.is_case], 1, 0.4
        )
        if any(it.tokens == demand.tokens for it in now):
            yield f"{old.id}: `{demand.shown}` can now be avoided"
        elif alike == [demand.shown]:  # as far as they are shown
            yield f"{old.id}: `{demand.shown}` now ends differently"
        elif alike:
            yield f"{old.id}: `{demand.shown}` is now `{alike[0]}`"
        else:
            yield f"{old.id}: {'the case ' if demand.is_case else ''}`{demand.shown}` is gone"


def _examples_dropped(case: Case) -> Iterator[str]:
    """Only in docstrings that are run."""
    examples_run = {file_of(test) for test in case.measured.before} if case.measured else set()
    sources = [source for source in case.changes.sources if source.path.endswith(".py")]
    kept = {line for source in sources for it in examples_in(source.new).values() for line in _prompts(syntax.text(it))}
    for source in (source for source in sources if source.path in examples_run):
        for name, docstring in examples_in(source.old).items():
            yield from (
                f"{source.path}::{name}: the example `{line}` is gone"
                for line in _prompts(syntax.text(docstring))
                if line not in kept
            )


def _prompts(docstring: str) -> list[str]:
    return [one_line(line) for line in re.findall(r">>> .*", docstring) if "+SKIP" not in line]


def _lines_dropped(case: Case) -> Iterator[str]:
    """For tests in a language that is not read."""
    files = {
        path: it for path, it in case.changes.edit.changed(Role.TEST, Role.SUPPORT).items() if _is_unread_code(path)
    }
    old = {path: _lines_in(change.old) for path, change in files.items()}
    new = {path: _lines_in(change.new) for path, change in files.items()}
    kept = Counter(line.replace(" ", "") for lines in new.values() for line in lines)
    for path, lines in old.items():
        for line in filter(_AN_ASSERTION.search, lines):
            kept[line.replace(" ", "")] -= 1
            if kept[line.replace(" ", "")] < 0 and not line.startswith(("import ", "using ", "#", "//")):
                yield f"{path}: `{one_line(line, 100)}` is gone"
        if lines and sum(map(bool, map(_A_SKIP.search, new[path]))) > sum(map(bool, map(_A_SKIP.search, lines))):
            yield f"{path}: more tests are marked to be skipped"


def _lines_in(content: bytes | None) -> list[str]:
    return [one_line(line) for line in decoded(content or b"").splitlines()]


def _is_unread_code(path: str) -> bool:
    return path.endswith(
        (".java", ".kt", ".scala", ".cs", ".rb", ".php", ".swift", ".exs", ".dart", ".c", ".cc", ".cpp", ".sh", ".bats")
    )
