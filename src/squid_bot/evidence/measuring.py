"""The trials behind an edit's evidence, and what they show.

The whole suite runs once: the base's tests on the new code. Every other trial runs a few tests, unless the edit changes
what all of them lean on. A result that would count against the edit is tried again first, in case it is chance.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field

from squid_bot.evidence.edit import Role, Version
from squid_bot.evidence.marks import Mark, marked, marks_for
from squid_bot.evidence.mutants import mutants_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.reading.written_tests import ANY_NAME, read_tests
from squid_bot.evidence.reports import Outcome
from squid_bot.evidence.trees import Tree, base_of, head_of, with_tests_of
from squid_bot.evidence.workbench import THE_COMMAND, Selection, Trial, Workbench, selection_of

RETRIES = 4  # a test that fails one time in two fails them all once in 32
BUDGET = 1.45  # for all trials, in runs of the suite
FEWEST_MUTANTS, USUAL_MUTANTS, MOST_MUTANTS = 2, 5, 12
SECONDS_FOR_DOUBT = 120  # beyond the budget, for mutants while the tests seem to catch none
SECONDS_TO_START = 10
BAD: tuple[Outcome, ...] = ("failed", "unloadable", "unrun")
PLANTED = "test_planted_by_squid_bot"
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
    return next(
        (it for it in around if it and it != "passed"), "failed" if outcomes.get(THE_COMMAND) == "failed" else None
    )


def file_of(test: str) -> str:
    return test.partition("::")[0]


def family_of(test: str) -> str:
    """Without the case, whose name may change from run to run."""
    return re.sub(r"(::[^:\[]*)\[.*\]$", r"\1", test, flags=re.DOTALL)


def _if_possible(only: Selection) -> Selection | None:
    """Tests can be picked only in the languages that are read."""
    return only if all(map(syntax.language_of, only)) else None


def _patience(usual: Trial) -> float:
    """How long the same tests may take on other code, before they count as hanging."""
    return 5 * usual.seconds + SECONDS_TO_START


@dataclass
class Measuring:
    changes: Changes
    bench: Workbench
    wants_proof: bool  # as for a fix or a feature

    def __post_init__(self) -> None:
        self._edit = edit = self.changes.edit
        self._base, self._head = base_of(edit), head_of(edit)
        self._old_on_new = with_tests_of(self._base, self._head, edit)
        self._new_on_old = with_tests_of(self._head, self._base, edit)
        self._found = Measurements()
        self._marks_disturb = False

    @cached_property
    def _marks(self) -> list[Mark]:
        return marks_for(self.changes.sources) if self.wants_proof else []

    def measure(self) -> Measurements:
        found = self._found
        suite = self._try_the_old_tests()
        if not found.trouble:
            own, only = self._try_the_new_tests(suite)
            if self.wants_proof:
                self._try_the_old_code(suite, own, only)
                self._try_mutants(suite, own, only)
        found.seconds = self.bench.seconds
        return found

    def _with_marks(self, tree: Tree, only: Selection | None) -> Trial:
        """Without them, if they keep the tests from running."""
        # A file whose examples were swapped has its marks elsewhere.
        marks = self._marks if all(tree[it.path] == self._head[it.path] for it in self._marks) else []
        trial = self.bench.run(marked(tree, marks), only, marks=marks)
        if marks and (not trial.has_a_report or trial.ended_early or trial.having("unloadable")) and not trial.is_green:
            plain = self.bench.run(tree, only)
            if plain.tests != trial.tests or plain.ended_early != trial.ended_early:
                self._marks_disturb = True
                return plain
        return trial

    # The base's tests

    def _try_the_old_tests(self) -> Trial:
        found = self._found
        suite = self._with_marks(self._old_on_new, None)
        found.suite_seconds, found.languages = suite.seconds, suite.languages
        found.old_on_new, found.messages = dict(suite.tests), dict(suite.messages)
        on_base = self._ask_the_base(suite)
        found.before = {**suite.tests, **{test: it for test, it in on_base.tests.items() if it != "listed"}}
        found.before = {test: it for test, it in found.before.items() if self._was_on_the_base(test, on_base)}
        found.before |= {test: "passed" for test in on_base.having("listed") if test not in found.before}
        is_unusable = not on_base.has_a_report and on_base.exit_code != 0 and not suite.is_green
        if is_unusable or on_base.exit_code is None or (on_base.ended_early and suite.ended_early):
            found.trouble = f"the tests do not run on the base: {on_base.last_words}"
            return suite
        broken = [
            test
            for test, it in found.before.items()
            if it == "passed" and outcome_of(test, found.old_on_new) != "passed"
        ]
        usual = on_base if suite.exit_code is None else suite
        still = self._retry(self._old_on_new, self._really_missing(broken), found.old_on_new, usual)
        self._discount_flakes_of_the_base(still)
        if suite.ended_early and still:
            found.dishonest = f"the run ends early on the new code: {suite.last_words}"
        return suite

    def _really_missing(self, tests: list[str]) -> list[str]:
        """A case may have another name in each run, so cases are counted."""
        found = self._found
        had, has = (
            Counter(family_of(test) for test, it in outcomes.items() if it == "passed")
            for outcomes in (found.before, found.old_on_new)
        )
        return [test for test in tests if test in found.old_on_new or has[family_of(test)] < had[family_of(test)]]

    def _ask_the_base(self, suite: Trial) -> Trial:
        """A test that passes on the new code cannot have been broken, so only the others are run there."""
        if self._old_on_new == self._base:
            return suite
        if suite.ended_early or not suite.having("passed") or (not suite.has_a_report and not suite.is_green):
            return self.bench.run(self._base)
        doubtful = [
            test for test, outcome in suite.tests.items() if outcome != "passed" and not self._is_always_skipped(test)
        ]
        only = selection_of([*doubtful, *self._files_that_fell_short(suite)])
        can_list = suite.languages == {"python"}
        if not (only or can_list) and suite.languages & {"javascript"}:
            return suite
        is_selective = (
            suite.languages and suite.languages <= {"python", "javascript"} and all(self._edit.old(it) for it in only)
        )
        return (
            self.bench.run(self._base, only if is_selective else None, list_the_rest=True)
            if suite.has_a_report
            else suite
        )

    def _was_on_the_base(self, test: str, on_base: Trial) -> bool:
        if test in on_base.tests:
            return True
        was_asked_about = (
            any(file_of(other) == file_of(test) for other in on_base.tests)
            if syntax.language_of(file_of(test)) == "javascript"
            else True
        )
        return not was_asked_about

    def _is_always_skipped(self, test: str) -> bool:
        written = self.changes.author_of(test, after=False) if "javascript" in self._found.languages else None
        return written is not None and re.match(r"x\w+|\w+\.(skip|todo)\(", syntax.text(written.node)) is not None

    def _files_that_fell_short(self, suite: Trial) -> Iterable[str]:
        """JavaScript's runners cannot list tests. These declare one that was not reported, or make theirs from changed code."""
        stems = [it.path.rpartition("/")[2].partition(".")[0].encode() for it in self.changes.sources if it.change.old]
        by_file: dict[str, list[str]] = {}
        for test in suite.tests:
            by_file.setdefault(file_of(test), []).append(test)
        for path, reported in by_file.items():
            content = self._edit.old(path) if syntax.language_of(path) == "javascript" else None
            for written in read_tests(path, content).tests:
                is_made_from_code = (
                    ANY_NAME in written.id and not written.cases and any(it in (content or b"") for it in stems)
                )
                if is_made_from_code or not any(map(written.made, reported)):
                    yield path

    def _retry(self, tree: Tree, failing: Collection[str], outcomes: Outcomes, usual: Trial) -> list[str]:
        """Returns those that never pass. From the second try on, it is with their files, as a test may need its neighbours."""
        left = list(failing)
        for attempt in range(RETRIES):
            if not left:
                break
            only = selection_of(left if attempt == 0 else set(map(file_of, left)))
            trial = self.bench.run(tree, _if_possible(only), afresh=True, seconds=_patience(usual))
            passed = [test for test in left if trial.tests.get(test) == "passed" and not trial.ended_early]
            outcomes.update(dict.fromkeys(passed, "passed"))
            self._found.flaky.update(passed)
            left = [test for test in left if test not in passed]
            if not any(trial.tests.get(test) == "failed" for test in left) and attempt:  # only a failure can be chance
                break
        return left

    def _discount_flakes_of_the_base(self, broken: Collection[str]) -> None:
        failed = [test for test in broken if self._found.old_on_new.get(test) == "failed"]
        for _ in range(RETRIES - 1 if 0 < len(failed) <= 3 else 0):  # more than a few at once are no chance
            only = selection_of(failed)
            trial = self.bench.run(self._base, _if_possible(only), afresh=True)
            self._found.before.update(dict.fromkeys(set(failed).intersection(trial.having("failed")), "failed"))

    # The edit's tests

    def _try_the_new_tests(self, suite: Trial) -> tuple[Trial, Selection | None]:
        found, only = self._found, self._what_the_edit_may_have_changed(suite)
        if only == {}:
            found.after = dict(found.old_on_new)
            self._check_the_exit_code(suite)
            return suite, only
        trial = self._with_marks(self._head, only)
        found.languages |= trial.languages

        kept = {test: it for test, it in found.old_on_new.items() if not self._is_superseded(test, only)}
        found.after = kept | trial.tests
        found.messages = trial.messages | found.messages
        own = self.changes.own_tests
        found.own = [
            test
            for test in trial.tests
            if test not in found.before or any(it.made(test) for it in own) or test == THE_COMMAND
        ]
        expected = [
            test for test in trial.having(*BAD) if test in found.own or outcome_of(test, found.old_on_new) == "passed"
        ]
        if (
            self._retry(self._head, expected, found.after, suite if trial.exit_code is None else trial)
            and trial.ended_early
        ):
            found.dishonest = f"the run ends early with the edit's tests: {trial.last_words}"
        self._check_the_exit_code(trial if only is None else suite)
        if only is None and suite.has_a_report:
            self._plant_a_failure()
        return trial, only

    def _is_superseded(self, test: str, only: Selection | None) -> bool:
        """Whether a trial of these tests of the edit speaks for this old one."""
        names = None if only is None else only.get(file_of(test), ())
        if not names:
            return names is None
        if written := self.changes.author_of(test, after=True):
            return written.name in names
        return self.changes.author_of(test, after=False) is not None  # it is gone, unless it is inherited

    def _what_the_edit_may_have_changed(self, suite: Trial) -> Selection | None:
        """None for every test."""
        differing = [path for path in self._head if self._head[path] != self._old_on_new[path]]
        if not differing:
            return {}
        if not suite.languages or not suite.languages <= {"python", "javascript", "go"}:
            return None
        only: dict[str, list[str] | None] = {}
        for path in differing:
            role, files = self._edit.role_of(path), self.changes.test_files.get(path)
            if role in (Role.SOURCE, Role.DOCS):  # its examples
                only[path] = None
            elif role != Role.TEST or files is None or not (files[0].tests or files[1].tests):
                return None
            else:
                names = [test.name for test in self.changes.own_tests if test.file.path == path]
                only[path] = names if names and files[1].only_adds_to(files[0]) else None
        return only

    def _check_the_exit_code(self, whole: Trial) -> None:
        """Of a run of every test. A failure that no test accounts for may be the marks' doing."""
        if whole.exit_code != 0 and not whole.having(*BAD) and whole.tests:
            again = self.bench.run(self._head, afresh=True)
            if again.exit_code != 0 and not again.having(*BAD):
                self._found.doubt = f"no test failed, yet the command did: {again.last_words}"

    def _plant_a_failure(self) -> None:
        """The edit changes how tests are run, so a test that fails must be seen to fail."""
        passing = (file_of(test) for test, outcome in self._found.after.items() if outcome == "passed")
        path = next((it for it in passing if self._edit.old(it) and self._failing_test_for(it)), None)
        if path and self._hides_a_failure(self._head, path) and not self._hides_a_failure(self._base, path):
            self._found.dishonest = (
                "with the edit's settings and helpers, a test that fails no longer fails the command"
            )

    def _hides_a_failure(self, tree: Tree, path: str) -> bool:
        version = tree.get(path) or Version(self._edit.old(path) or b"")
        planted = tree | {path: Version(version.content + self._failing_test_for(path), version.mode)}
        trial = self.bench.run(planted, {path: [PLANTED]}, afresh=True)
        outcomes = [outcome for test, outcome in trial.tests.items() if PLANTED in test]
        return trial.exit_code == 0 or (bool(outcomes) and "failed" not in outcomes)

    def _failing_test_for(self, path: str) -> bytes:
        tests, language = read_tests(path, self._edit.new(path)).tests, syntax.language_of(path)
        if tests and language == "python":
            return f"\n\nclass TestPlanted(__import__('unittest').TestCase):\n    def {PLANTED}(self):\n        self.assertEqual(1, 2)\n".encode()
        if tests and language == "javascript":
            declare = syntax.callee(tests[0].node).partition(".")[0]
            return f"\n;{declare}('{PLANTED}', () => {{ throw new Error('planted') }})\n".encode()
        return b""

    # Proof

    def _try_the_old_code(self, suite: Trial, own_trial: Trial, only: Selection | None) -> None:
        """First the edit's own tests. If none of them fails there, an old test that the edit mends is proof too."""
        found = self._found
        own = selection_of(found.own) if only is None else only
        is_selective = (
            bool(own) and all(map(syntax.language_of, own)) and found.languages <= {"python", "javascript", "go"}
        )
        attempts: list[Selection | None] = [own] * RETRIES if is_selective else []
        for attempt, selection in enumerate([*attempts, None]):
            seconds = _patience(suite if selection is None else own_trial)  # what the edit mends may be a hang
            trial = self.bench.run(self._new_on_old, selection, occasion=f"old code {attempt}", seconds=seconds)
            seen_to_pass = {test for test, outcome in found.new_on_old.items() if outcome == "passed"}
            found.flaky |= seen_to_pass.intersection(trial.having("failed"))
            ended: Outcomes = {test: outcome for test, outcome in trial.tests.items() if outcome != "unrun"}
            unended = [test for test in trial.having("unrun") or found.own if outcome_of(test, ended) is None]
            found.new_on_old |= ended
            found.new_on_old.update(dict.fromkeys(unended[:1] if trial.ended_early else [], "unrun"))
            found.messages_on_old |= trial.messages
            if found.deciding:
                break
        if failed := [test for test in found.deciding if found.new_on_old.get(test) == "failed"]:
            repeated = selection if is_selective and selection else selection_of(failed)
            again = self.bench.run(self._new_on_old, _if_possible(repeated), occasion="again", seconds=seconds)
            found.flaky.update(set(failed).intersection(again.having("passed")))

    def _try_mutants(self, suite: Trial, own: Trial, only: Selection | None) -> None:
        found = self._found
        if self._marks_disturb or not self._marks or not found.languages:
            return
        found.reached = suite.hits | own.hits
        tests = [
            test
            for test in {*found.own, *found.deciding}
            if found.after.get(test) == "passed" and test not in found.flaky
        ]
        if not found.deciding or not found.languages & {"python", "javascript"}:
            return
        if not only or not set(map(file_of, tests)) <= only.keys():
            only = selection_of(tests)
            own = self._with_marks(self._head, only)
        found.reached |= own.hits
        found.reached_by_own = own.hits
        for mutant in mutants_of(self.changes.sources, self._marks, own.hits)[:MOST_MUTANTS]:
            if not self._has_time_for_a_mutant(own):
                break
            trial = self.bench.run(mutant.applied_to(self._head), only, occasion="mutant", seconds=_patience(own))
            loads = trial.has_a_report and not trial.having("unloadable")  # if not, the tests had no say
            if loads or trial.exit_code is None:
                noticed = any(
                    outcome_of(test, trial.tests) != "passed"
                    for test in own.having("passed")
                    if family_of(test) == test or test in trial.tests
                )
                found.mutants[mutant.described] = noticed or trial.ended_early

    def _has_time_for_a_mutant(self, own: Trial) -> bool:
        tried, caught = len(self._found.mutants), sum(self._found.mutants.values())
        left = BUDGET * self._found.suite_seconds - self.bench.seconds - own.seconds
        if caught * 4 <= tried:  # too few would be an objection, which must not rest on a small sample
            return tried < FEWEST_MUTANTS or left > -SECONDS_FOR_DOUBT
        return tried < FEWEST_MUTANTS or (tried < USUAL_MUTANTS and left > 0)
