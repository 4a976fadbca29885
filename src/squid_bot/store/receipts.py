"""What was measured about an edit. A receipt has the shape of `squid-bot receipt --json`, and is kept for good."""

from typing import Literal

from msgspec import Struct

WorkKind = Literal["fix", "feature", "refactor", "tests", "docs", "chore"]
EvidenceVerdict = Literal["proven", "unproven", "objected", "waived"]


class EvidenceFinding(Struct, frozen=True):
    rule: str
    outcome: Literal["pass", "fail", "unknown"]
    detail: str  # a line, then one for each of the first few tests or places
    gist: str = ""  # its few words in the receipt's first line
    grounds: tuple[str, ...] = ()  # stand for all that a failure rests on, so that a waiver covers no later one


class TestCounts(Struct, frozen=True):
    __test__ = False

    before: int | None = None  # that pass. None if they were not run, or the runner does not say
    after: int | None = None
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class Receipt(Struct, frozen=True, kw_only=True):
    issue: int | None = None
    pr: int | None = None
    base: str
    head: str
    base_tree: str = ""
    head_tree: str = ""
    commit: str | None = None  # on main
    kind: WorkKind
    kind_from: str = ""  # who says so
    verdict: EvidenceVerdict
    findings: tuple[EvidenceFinding, ...] = ()
    tests: TestCounts = TestCounts()
    unreached: dict[str, tuple[int, ...]] = {}  # the changed lines that no test ran, by file, as the head has them
    command: str | None = None
    seconds: float = 0  # of all trials
    suite_seconds: float = 0  # of the one that ran every test
    checks: dict[str, str] = {}
    covered_by: str = ""  # the pass on which it merged
    approved_by: str | None = None
    runs: int = 0
    usd: float | None = None
    claim: str = ""  # what the agent says to an objection
    digest: str | None = None  # if the edit fails its own tests: why, as `ci-digest --json` prints it
    subject: str = ""  # stands for all that the findings depend on

    @property
    def objections(self) -> list[EvidenceFinding]:
        return [finding for finding in self.findings if finding.outcome == "fail"]

    @property
    def grounds(self) -> set[str]:
        return {ground for finding in self.objections for ground in finding.grounds}

    @property
    def summary(self) -> str:
        """One line, such as `proven: tests 767 -> 770; the 3 new ones fail without the fix`."""
        counts = [f"tests {self.tests.before} -> {self.tests.after}"] if self.tests.before is not None else []
        in_order = sorted(self.findings, key=lambda it: ("fail", "pass", "unknown").index(it.outcome))
        return f"{self.verdict}: " + "; ".join(dict.fromkeys([*counts, *filter(None, (it.gist for it in in_order))]))
