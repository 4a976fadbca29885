"""What the trials of an edit showed."""

import re
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct, field

from squid_bot.evidence.reports import Outcome
from squid_bot.evidence.workbench import THE_COMMAND

BAD: tuple[Outcome, ...] = ("failed", "unloadable", "unrun")
Outcomes = dict[str, Outcome]


class Measurements(Struct):
    trouble: str = ""  # why the tests cannot be run at all
    languages: frozenset[str] = frozenset()  # whose runners reported
    before: Outcomes = field(default_factory=dict)  # the base's tests, on the base
    old_on_new: Outcomes = field(default_factory=dict)
    after: Outcomes = field(default_factory=dict)  # the edit's tests, on the edit
    new_on_old: Outcomes = field(default_factory=dict)
    own: list[str] = field(default_factory=list)  # the tests that the edit adds or changes
    messages: dict[str, str] = field(default_factory=dict)  # of failures on the new code
    messages_on_old: dict[str, str] = field(default_factory=dict)
    flaky: set[str] = field(default_factory=set)
    dishonest: str = ""  # how a run of the edit ended early or hid a failure, where the base's does not
    doubt: str = ""  # a run failed with no failed test to show for it
    reached: frozenset[int] | None = None  # marks, by any test. None if that could not be measured
    reached_by_own: frozenset[int] = frozenset()
    mutants: dict[str, bool] = field(default_factory=dict)  # whether each was caught
    head_passed: bool = False  # the very command ran whole on the very head, and passed
    suite_seconds: float = 0
    seconds: float = 0

    @property
    def is_red(self) -> bool:
        """Whether the edit fails its own tests, as it stands."""
        return any(it in BAD and outcome_of(test, self.before) not in BAD for test, it in self.after.items())

    @property
    def deciding(self) -> list[str]:
        """The tests that fail on the old code and pass on the new."""
        passing = (test for test, outcome in self.after.items() if outcome == "passed" and test not in self.flaky)
        return [test for test in passing if outcome_of(test, self.new_on_old) in BAD]


def outcome_of(test: str, outcomes: Outcomes) -> Outcome | None:
    """Its own, else that of the group or the file that it is in, which stands for tests that were never reached."""
    if test in outcomes:
        return outcomes[test]
    names = test.split("::")
    around = (outcomes.get("::".join(names[:length])) for length in range(len(names) - 1, 0, -1))
    return next((it for it in (*around, outcomes.get(THE_COMMAND)) if it and it != "passed"), None)


def file_of(test: str) -> str:
    return test.partition("::")[0]


def family_of(test: str) -> str:
    """Without the case, whose name may change from run to run."""
    return re.sub(r"(::[^:\[]*)\[.*\]$", r"\1", test, flags=re.DOTALL)


def fallen(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The tests that passed and no longer do. Cases that are missing are counted, as their names may change."""
    had, has = _passing_cases(before), _passing_cases(after)
    unpassed = (test for test, outcome in before.items() if outcome == "passed" and after.get(test) != "passed")
    return [test for test in unpassed if test in after or has[family_of(test)] < had[family_of(test)]]


def _passing_cases(outcomes: Mapping[str, str]) -> Counter[str]:
    return Counter(family_of(test) for test, outcome in outcomes.items() if outcome == "passed")
