"""Whether what an old test demanded is still demanded, by it or by tests that took its place."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.assertions import Demand, Strength, assertions_in
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.reading.written_tests import WrittenTest


@dataclass(frozen=True)
class Succession:
    heirs: list[WrittenTest]  # the tests that now do its work
    dropped: list[Demand]  # what none of them demands


def succession_of(old: WrittenTest, changes: Changes) -> Succession:
    """A test may be renamed, moved, split, merged with others or turned into a case of a table."""
    files = [new for _, new in changes.test_files.values()]
    helpers = [helper for file in files for helper in file.helpers]
    everything = (*(test for file in files for test in file.tests), *helpers)
    if twins := [it for it in everything if it.tokens == old.tokens and _same_cases(it, old)]:
        return Succession(twins, [])

    heirs = _namesakes_of(old, helpers if old.is_helper else changes.own_tests, changes)
    wanted = [it for it in (*old.assertions, *old.cases) if it.strength != Strength.NONE]
    dropped = _not_demanded_by(heirs, wanted, old.assertions)
    # Another test that merely has the same assertion, about something else, has not taken anything over.
    calls = _calls_in(old)
    related = [test for test in changes.own_tests if test not in heirs and _calls_in(test) & calls]
    if not wanted and not heirs:
        return Succession([test for test in related if calls <= _calls_in(test)][:1], [])
    for other in (*related, *helpers):
        if dropped and (not other.is_helper or _is_used(other, heirs, old)):
            left = _not_demanded_by([other], dropped, _had_before(other, changes))
            if len(left) < len(dropped):
                heirs, dropped = [*heirs, other], left
    return Succession(heirs, dropped)


def _namesakes_of(old: WrittenTest, candidates: Sequence[WrittenTest], changes: Changes) -> list[WrittenTest]:
    """The one in its place, or else any of its name."""
    if old.is_helper and (same := changes.test_files[old.file.path][1].helper(old.name)):  # it may assert no more
        return [same]
    namesakes = [it for it in candidates if it.name == old.name]
    return [it for it in namesakes if it.id == old.id][-1:] or namesakes


def _had_before(test: WrittenTest, changes: Changes) -> list[Demand]:
    return [demand for it in changes.touched_tests if it.id == test.id for demand in it.assertions]


def _same_cases(one: WrittenTest, other: WrittenTest) -> bool:
    return [case.tokens for case in one.cases] == [case.tokens for case in other.cases]


def _calls_in(test: WrittenTest) -> set[str]:
    names = (
        syntax.callee(it).rpartition(".")[2]
        for node in test.reach
        for it in syntax.walk(node)
        if it.type in syntax.CALLS
    )
    own = {name for name in names if not name.startswith(("assert", "to", "expect")) and name not in ("test", "it")}
    return own or {""}


def _is_used(helper: WrittenTest, heirs: Sequence[WrittenTest], old: WrittenTest) -> bool:
    return old.is_helper or any(helper.name in syntax.identifiers(node) for heir in heirs for node in heir.reach)


def _not_demanded_by(tests: Sequence[WrittenTest], wanted: Sequence[Demand], had: Sequence[Demand]) -> list[Demand]:
    """`had` is what these tests asserted before. Such an assertion has its own work, and has taken over no other's."""
    nodes = [node for test in tests for node in test.reach]
    values = Counter(value for node in nodes for value in (*syntax.literals(node), *syntax.identifiers(node)))
    own = [demand for test in tests for demand in test.assertions]
    # One assertion in a helper, a loop or a table stands for many.
    shared = [demand for test in tests for node in test.reach[1:] for demand in assertions_in(node)]
    shared += [
        demand for test in tests for demand in test.assertions if demand.is_repeated or test.cases or test.is_helper
    ]
    rows = [case for test in tests for case in test.cases]
    unused, unmatched = list(own), []
    for demand in wanted:
        same = next(
            (it for it in (*unused, *shared, *rows) if it.tokens == demand.tokens and it.escapes <= demand.escapes),
            None,
        )
        unused = [it for it in unused if it is not same]
        unmatched += [] if same else [demand]
    standing = {demand.tokens for demand in had}
    fresh = [it for it in own if it.tokens not in standing]
    unused = [it for it in unused if it.tokens not in standing]
    spare = set(values - Counter(value for it in own if it.tokens in standing for value in it.values))
    dropped = []
    for demand in unmatched:
        if demand.is_case:
            old_rows = [it for it in wanted if it.is_case]
            is_kept = bool(tests) and _has_the_case(demand, rows, set(values), old_rows)
        else:
            merged = [it for it in fresh if demand.values and demand.values <= it.values]
            heir = next((it for it in (*merged, *unused, *shared) if _covers(it, demand, spare)), None)
            unused, is_kept = [it for it in unused if it is not heir], heir is not None
        dropped += [] if is_kept else [demand]
    return dropped


def _has_the_case(case: Demand, rows: Sequence[Demand], at_hand: set[str], old_rows: Sequence[Demand]) -> bool:
    if not case.values:
        return len(rows) >= len(old_rows) or not rows
    return any(case.values <= row.values for row in rows) if rows else case.values <= at_hand


def _covers(new: Demand, old: Demand, at_hand: set[str]) -> bool:
    """A stricter assertion may drop the old one's bound, as `== 5` does `> 0`."""
    if new.escapes > old.escapes or new.strength < old.strength or new.calls_something < old.calls_something:
        return False
    if re.search(r"(?i)raises|throw", old.tokens[0]):  # its message is searched for, so a longer one asks more
        at_hand = at_hand | {value for value in old.values if any(value.strip("'") in it for it in new.values)}
    return old.values <= at_hand or (new.strength > old.strength and bool(set(new.tokens[1:]) & set(old.tokens[1:])))
