"""The edit does what its kind says, and its tests bite."""

import re
from collections import defaultdict
from collections.abc import Container

from squid_bot.evidence.edit import Role
from squid_bot.evidence.marks import Mark, marks_for
from squid_bot.evidence.measuring.measurements import BAD, Measurements, file_of, outcome_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.assertions import Strength, assertions_in
from squid_bot.evidence.reading.written_tests import WrittenTest
from squid_bot.evidence.rules.case import Case, agreeing, failed, passed, unknown
from squid_bot.evidence.workbench import THE_COMMAND
from squid_bot.store.receipts import EvidenceFinding
from squid_bot.text import clean, counted, decoded

# What a test says of code that is merely not there yet.
_ABSENCE = re.compile(
    r"ImportError|ModuleNotFound|NameError|AttributeError|ReferenceError|NotImplementedError|unexpected keyword"
    r"|positional argument|is not a (function|constructor)|is not defined|Cannot find module|does not provide"
)
_STUB = re.compile(r"raise NotImplementedError|return NotImplemented|throw .*(?i:not implemented|abstract)")
_NEEDS_NO_TEST = re.compile(r"^(__repr__|__hash__|__del__|main)$")


def new_tests_pass(case: Case) -> EvidenceFinding | None:
    rule, found = "new-tests-pass", case.measured
    if found is None:
        return None
    was_broken = {
        test for test, outcome in found.before.items() if outcome in BAD or found.old_on_new.get(test) != outcome
    }
    failing = [
        test
        for test, outcome in found.after.items()
        if outcome in BAD and test not in was_broken and outcome_of(test, found.old_on_new) not in BAD
    ]
    failing += [test for test in found.own if found.after.get(test) in BAD and found.before.get(test) == "passed"]
    if failing := list(dict.fromkeys(failing)):
        points = (test + (f" — {found.messages[test]}" if test in found.messages else "") for test in failing)
        return failed(rule, f"{counted(len(failing), 'test')} of the edit {agreeing('fail', len(failing))}", points)
    running = [test for test in found.own if found.after.get(test) == "passed"]
    if case.kind == "tests" and (written := _runnable(case, found)):
        if not running:
            return failed(
                rule, "none of the new tests runs", (f"{it.id} is skipped or not collected" for it in written)
            )
        if not any(map(_can_fail, written)):
            return failed(rule, "none of the new tests asserts anything", (it.id for it in written))
    if not running or running == [THE_COMMAND]:
        return None
    gist = f"{counted(len(running), 'new test')} {agreeing('pass', len(running))}" if case.kind == "tests" else ""
    return passed(rule, f"new or changed tests that run and pass: {len(running)}", gist=gist)


def _runnable(case: Case, found: Measurements) -> list[WrittenTest]:
    return [test for test in case.changes.own_tests if syntax.language_of(test.file.path) in found.languages]


def _can_fail(test: WrittenTest) -> bool:
    demands = [demand for node in test.reach for demand in assertions_in(node)]
    return any(demand.strength > Strength.NONE for demand in demands)


def keeps_to_its_kind(case: Case) -> EvidenceFinding | None:
    if case.kind not in ("docs", "tests"):
        return None
    rule, changes = "code-unchanged", case.changes
    points = [source.path for source in changes.sources if source.differs and source.is_for_tests_to_reach]
    if case.kind == "docs":
        points += [
            path
            for path, (old, new) in changes.test_files.items()
            if syntax.tokens(old.root) != syntax.tokens(new.root)
        ]
    if points:
        return failed(rule, f"this is work on {case.kind}, and it changes code", dict.fromkeys(points))
    unread = [
        path
        for path in changes.edit.changed(Role.SOURCE)
        if not syntax.language_of(path)
        and not re.search(r"(?i)\.(txt|png|jpe?g|gif|svg)$|(^|/)\.|mkdocs|^[^.]*$", path)
    ]
    if unread:
        return unknown(rule, "these may be code, in a language that is not read", "not all files could be read", unread)
    return passed(rule, "the code is unchanged, comments aside", gist="the code is unchanged")


def fails_without_it(case: Case) -> EvidenceFinding | None:
    rule, found = "fails-without-it", case.measured
    if not case.needs_proof:
        return None
    if found is None:
        return (
            unknown(rule, "no test was tried on the old code", "")
            if case.why_unmeasured
            else failed(rule, f"this {case.kind} changes no code and no test")
        )
    if deciding := found.deciding:
        failing = _in_words(found)
        cause = " for want of a name" if is_weak(found) else ""
        heading = f"{failing} on the old code{cause}, and {agreeing('pass', len(deciding))} on the new"
        return passed(rule, heading, deciding, f"{failing} without the {case.kind}")
    if flaky := sorted(found.flaky.intersection(found.own)):
        return unknown(rule, "the tests that could show it are flaky", "its tests are flaky", flaky)
    if _is_out_of_reach(case, found):
        return unknown(
            rule, "the test command does not reach the kind of file that changed", f"no test shows the {case.kind}"
        )
    points = [
        f"{test} {'passes on the old code too' if found.after[test] == 'passed' else 'does not pass'}"
        for test in found.own
        if test in found.after
    ]
    points += [f"{test.id} is not collected" for test in _runnable(case, found) if not any(map(test.made, found.after))]
    return failed(
        rule, f"no test fails without the {case.kind}", points or ["it adds no test, and mends no failing one"]
    )


def _in_words(found: Measurements) -> str:
    """Such as `the 3 new tests fail`."""
    deciding = found.deciding
    if deciding == [THE_COMMAND]:
        return f"{THE_COMMAND} fails"
    noun = "new test" if set(deciding) <= set(found.own) else "test"
    subject = counted(len(deciding), noun) if len(deciding) > 1 else noun
    return f"the {subject} {agreeing('fail', len(deciding))}"


def _is_out_of_reach(case: Case, found: Measurements) -> bool:
    """As with a template, or the front end of a project whose command tests its server."""
    changes = case.changes
    if not found.languages or any(
        it.differs and syntax.language_of(it.path) in found.languages for it in changes.sources
    ):
        return False
    others = (
        path
        for path in changes.edit.changed(Role.SOURCE, Role.MANIFEST)
        if syntax.language_of(path) not in found.languages
    )
    return next(others, None) is not None


def is_weak(found: Measurements) -> bool:
    """Whether the tests fail on the old code only because a name is missing there."""
    failures = (test for test in found.deciding if found.new_on_old.get(test) in ("failed", "unrun"))
    return all(_ABSENCE.search(found.messages_on_old.get(test, "")) for test in failures)


def lines_run(case: Case) -> EvidenceFinding | None:
    rule, found = "lines-run", case.measured
    if not case.needs_proof or found is None:
        return None
    marks = _measurable_marks(case, found)
    if not marks and not _has_unmarked_code(case, found):
        return None
    if not marks or (reached := _reached(found)) is None:
        return unknown(rule, "which lines run cannot be measured with this runner", "lines not measured")
    unentered = [mark for n, mark in marks.items() if mark.function and n not in reached and _needs_a_test(mark, case)]
    if unentered:
        heading = f"no test enters {counted(len(unentered), 'changed function')}"
        return failed(rule, heading, (f"{mark.path}:{mark.line} {mark.function}" for mark in unentered))
    lines = {(mark.path, mark.line) for mark in marks.values() if mark.is_changed}
    missed = unreached_lines(case)
    run = len(lines) - sum(map(len, missed.values()))
    gist = f"{run} of {counted(len(lines), 'changed line')} run" if lines else "the changed functions run"
    points = (f"not reached: {path}:{','.join(map(str, numbers))}" for path, numbers in missed.items())
    return passed(rule, gist, points, gist)


def unreached_lines(case: Case) -> dict[str, tuple[int, ...]]:
    """The changed lines that no test ran, by file. Empty where that was not measured."""
    found, missed = case.measured, defaultdict(set)
    if not case.needs_proof or found is None or (reached := _reached(found)) is None:
        return {}
    for n, mark in _measurable_marks(case, found).items():
        if mark.is_changed and n not in reached:
            missed[mark.path].add(mark.line)
    return {clean(path): tuple(sorted(missed[path])) for path in sorted(missed)}


def _measurable_marks(case: Case, found: Measurements) -> dict[int, Mark]:
    marks = enumerate(marks_for(case.changes.sources))
    return {n: mark for n, mark in marks if syntax.language_of(mark.path) in found.languages}


def _reached(found: Measurements) -> Container[int] | None:
    # A test depends on the change, and its file was never heard to load.
    is_unheard = "javascript" in found.languages and found.deciding and not found.reached and not is_weak(found)
    return None if is_unheard else found.reached


def _has_unmarked_code(case: Case, found: Measurements) -> bool:
    measurable = found.languages - {"rust"}
    return not measurable or any(
        it.differs and syntax.language_of(it.path) not in measurable for it in case.changes.sources
    )


def _needs_a_test(entry: Mark, case: Case) -> bool:
    name = (entry.function or "").rpartition(".")[2]
    around = [it for it in syntax.ancestors(entry.node) if it.type in syntax.FUNCTIONS]
    function, edit = around[0], case.changes.edit
    heading = syntax.text(function).partition("\n")[0]
    is_a_seam = function.end_point[0] - function.start_point[0] <= 2 and any(
        literal.strip("'").rpartition(".")[2] == name
        for test in case.changes.own_tests
        for node in test.reach
        for literal in syntax.literals(node)
    )
    exemptions = (
        any(it.node in around[1:] for it in syntax.functions(around[-1])),  # it is a part of another, like a branch
        is_a_seam,  # a line that is there for tests to replace, such as a reading of the clock
        _STUB.match(syntax.text(entry.node)),
        _NEEDS_NO_TEST.search(name),
        "pragma: no cover" in heading and heading in decoded(edit.old(entry.path) or b""),
    )
    return not any(exemptions)


def mutants_caught(case: Case) -> EvidenceFinding | None:
    rule, found = "mutants-caught", case.measured
    if not case.needs_proof or found is None or not found.deciding:
        return None
    tried, caught = len(found.mutants), sum(found.mutants.values())
    survivors = [f"survived: {mutant}" for mutant, was_caught in found.mutants.items() if not was_caught]
    gist, weak = f"{caught} of {counted(tried, 'mutant')} caught", is_weak(found)
    if (caught == 0 and tried >= (2 if weak else 3)) or (tried >= 6 and caught * 6 <= tried):
        return failed(rule, f"the edit's tests catch next to no fault: {gist}", survivors)
    if flaw := _why_they_show_nothing(case, found):
        return failed(rule, "the tests show only that the new names exist", flaw)
    if found.reached is None or not found.languages & {"python", "javascript"}:
        return unknown(rule, "mutants are tried only in lines of Python and JavaScript", "mutants not tried")
    if weak and not caught and (tried or any(source.functions for source in case.changes.sources)):
        return unknown(
            rule, "no mutant shows that the tests check what the new code does", "no mutant was caught", survivors
        )
    return (
        passed(rule, gist, survivors, gist) if tried else passed(rule, "the lines that its tests reach have no mutant")
    )


def _why_they_show_nothing(case: Case, found: Measurements) -> list[str]:
    """Of the tests that fail without the edit."""
    written = list(filter(None, (case.changes.author_of(test, after=True) for test in found.deciding)))
    are_read = len(written) == len(found.deciding)
    only_absence = is_weak(found) and not any(found.mutants.values())
    if only_absence and are_read and not any(map(_can_fail, written)):
        return [f"{test} asserts nothing" for test in found.deciding]
    entries = {n: mark for n, mark in enumerate(marks_for(case.changes.sources)) if mark.function}
    languages = {syntax.language_of(file_of(test)) for test in found.deciding}
    if not entries or found.reached is None or not languages <= {"python", "javascript"}:
        return []
    entered = [mark for n, mark in entries.items() if n in found.reached_by_own]
    if not entered and (only_absence or (are_read and not any(map(_calls_anything, written)))):
        return [f"{test} enters no changed function" for test in found.deciding]
    if len(entered) == len(entries) and all(_STUB.match(syntax.text(mark.node)) for mark in entered):
        return [f"{mark.path}:{mark.line} {mark.function} is not implemented" for mark in entered]
    return []


def _calls_anything(test: WrittenTest) -> bool:
    calls = (it for node in test.reach for it in syntax.walk(node) if it.type in syntax.CALLS and it != test.node)
    return any(
        not re.search(r"^(self\.|t\.)?(assert|expect|(require|getattr|hasattr)$)", syntax.callee(call))
        for call in calls
    )
