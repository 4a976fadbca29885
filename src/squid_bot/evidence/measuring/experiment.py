"""What all trials of one edit share: its four trees, the workbench, and what has been found so far."""

from collections.abc import Collection

from squid_bot.evidence.edit import Version
from squid_bot.evidence.marks import marked, marks_for
from squid_bot.evidence.measuring.measurements import Measurements, Outcomes, file_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.reading.renames import Renames
from squid_bot.evidence.trees import Tree, base_of, head_of, with_tests_of
from squid_bot.evidence.workbench import Selection, Trial, Workbench, selection_of

RETRIES = 4  # a test that fails one time in two fails them all once in 32
SECONDS_TO_START = 10
CAN_SELECT = {"python", "javascript", "go"}


class Experiment:
    def __init__(self, changes: Changes, bench: Workbench, wants_proof: bool) -> None:
        self.changes = changes
        self.edit = edit = changes.edit
        self.bench = bench
        self.base, self.head = base_of(edit), head_of(edit)
        self.renames = Renames(changes)
        self.old_tests_on_new_code = with_tests_of(self.base, self.head, edit)
        for old_path, (new_path, content) in self.renames.carried.items():
            self.old_tests_on_new_code |= {old_path: None, new_path: Version(content)}
        self.new_tests_on_old_code = with_tests_of(self.head, self.base, edit)
        self.marks = marks_for(changes.sources) if wants_proof else []
        self.marks_disturb = False
        self.found = Measurements()

    def run_with_marks(self, tree: Tree, only: Selection | None) -> Trial:
        """Or without them, if they keep the tests from running."""
        fit = all(tree[mark.path] == self.head[mark.path] for mark in self.marks)  # not if examples were swapped
        marks = self.marks if fit else []
        trial = self.bench.run(marked(tree, marks), only, marks=marks)
        could_not_run = not trial.has_a_report or trial.ended_early or trial.having("unloadable")
        if marks and could_not_run and not trial.is_green:
            plain = self.bench.run(tree, only)
            if plain.tests != trial.tests or plain.ended_early != trial.ended_early:
                self.marks_disturb = True
                return plain
        return trial

    def retry(self, tree: Tree, failing: Collection[str], outcomes: Outcomes, usual: Trial) -> list[str]:
        """Corrects the outcomes of those that pass after all, and returns the others."""
        left = list(failing)
        for attempt in range(RETRIES):
            if not left:
                break
            only = selection_of(set(map(file_of, left)) if attempt else left)  # a test may need its neighbours
            trial = self.bench.run(tree, if_possible(only), afresh=True, seconds=patience(usual))
            passed = [test for test in left if trial.tests.get(test) == "passed" and not trial.ended_early]
            outcomes.update(dict.fromkeys(passed, "passed"))
            self.found.flaky.update(passed)
            left = [test for test in left if test not in passed]
            if attempt and all(trial.tests.get(test) != "failed" for test in left):  # only a failure can be chance
                break
        return left


def if_possible(only: Selection) -> Selection | None:
    """Tests can be picked only in the languages that are read."""
    return only if all(map(syntax.language_of, only)) else None


def patience(usual: Trial) -> float:
    """How long the same tests may take on other code, before they count as hanging."""
    return 5 * usual.seconds + SECONDS_TO_START
