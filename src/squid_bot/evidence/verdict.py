"""From an edit and its measurements to a receipt. Pure."""

from collections.abc import Callable

from squid_bot.evidence.edit import Role
from squid_bot.evidence.kinds import NEEDS_PROOF
from squid_bot.evidence.measuring.measurements import Measurements
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.rules import fitting, hiding, proof, stray, weakening
from squid_bot.evidence.rules.case import Case
from squid_bot.evidence.workbench import THE_COMMAND
from squid_bot.store.receipts import EvidenceFinding, EvidenceVerdict, Receipt, TestCounts, WorkKind

RULES: tuple[Callable[[Case], EvidenceFinding | None], ...] = (
    weakening.old_tests_pass,
    weakening.no_test_is_lost,
    weakening.no_test_asks_less,
    hiding.failures_still_show,
    proof.new_tests_pass,
    proof.keeps_to_its_kind,
    proof.fails_without_it,
    proof.lines_run,
    proof.mutants_caught,
    fitting.not_fitted,
    stray.nothing_stray,
)


def needs_trials(changes: Changes, kind: WorkKind) -> bool:
    """Prose alone can change no test's result."""
    edit = changes.edit
    return bool(edit.changed(Role.SOURCE, Role.TEST, Role.SUPPORT, Role.MANIFEST)) or (
        kind in NEEDS_PROOF and any(path.endswith(".py") for path in edit.changes)
    )


def receipt_for(case: Case, base: str, head: str) -> Receipt:
    findings, found = tuple(filter(None, (rule(case) for rule in RULES))), case.measured
    outcomes = {finding.outcome for finding in findings}
    verdict: EvidenceVerdict = "objected" if "fail" in outcomes else "unproven" if "unknown" in outcomes else "proven"
    return Receipt(
        base=base,
        head=head,
        kind=case.kind,
        verdict=verdict,
        findings=findings,
        tests=_counts(found) if found and THE_COMMAND not in found.before else _counts_in_the_text(case.changes),
        unreached=proof.unreached_lines(case),
        command=case.changes.edit.command or None,
        seconds=round(found.seconds, 2) if found else 0,
        suite_seconds=round(found.suite_seconds, 2) if found else 0,
    )


def _counts(found: Measurements) -> TestCounts:
    before, after = (
        [test for test, outcome in it.items() if outcome == "passed"] for it in (found.before, found.after)
    )
    added = (test for test in found.after if test not in found.before and "::" in test)
    removed = (test for test in found.before if test not in found.after and "::" in test)
    return TestCounts(len(before), len(after), tuple(added), tuple(removed))


def _counts_in_the_text(changes: Changes) -> TestCounts:
    old, new = ([test.id for pair in changes.test_files.values() for test in pair[side].tests] for side in (0, 1))
    return TestCounts(added=tuple(it for it in new if it not in old), removed=tuple(it for it in old if it not in new))
