"""Runs the edit as it stands, as far as its tests differ from the base's."""

from squid_bot.evidence.edit import Role, Version
from squid_bot.evidence.measuring.experiment import CAN_SELECT, Experiment
from squid_bot.evidence.measuring.measurements import BAD, file_of, outcome_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.written_tests import read_tests
from squid_bot.evidence.trees import Tree
from squid_bot.evidence.workbench import THE_COMMAND, Selection, Trial

PLANTED = "test_planted_by_squid_bot"
_PLANTED_IN_PYTHON = f"""

class TestPlanted(__import__('unittest').TestCase):
    def {PLANTED}(self):
        self.assertEqual(1, 2)
"""


def try_the_new_tests(experiment: Experiment, suite: Trial) -> tuple[Trial, Selection | None]:
    """Returns the trial, and the tests that it was of."""
    found, only = experiment.found, _what_may_have_changed(experiment, suite)
    if only == {}:
        found.after = dict(found.old_on_new)
        _check_the_exit_code(experiment, suite)
        return suite, only

    trial = experiment.run_with_marks(experiment.head, only)
    kept = {test: it for test, it in found.old_on_new.items() if not _is_superseded(experiment, test, only)}
    found.after = kept | trial.tests
    found.languages |= trial.languages
    found.messages = trial.messages | found.messages
    found.own = [test for test in trial.tests if _is_its_own(experiment, test)]

    should_pass = [it for it in trial.having(*BAD) if it in found.own or outcome_of(it, found.old_on_new) == "passed"]
    usual = suite if trial.exit_code is None else trial
    if experiment.retry(experiment.head, should_pass, found.after, usual) and trial.ended_early:
        found.dishonest = f"the run ends early with the edit's tests: {trial.last_words}"
    _check_the_exit_code(experiment, trial if only is None else suite)
    if only is None and suite.has_a_report:
        _plant_a_failure(experiment)
    return trial, only


def _what_may_have_changed(experiment: Experiment, suite: Trial) -> Selection | None:
    """None for every test."""
    changes = experiment.changes
    differing = [path for path, it in experiment.head.items() if it != experiment.old_tests_on_new_code[path]]
    if differing and not (suite.languages and suite.languages <= CAN_SELECT):
        return None
    only: dict[str, list[str] | None] = {}
    for path in differing:
        role = changes.edit.role_of(path)
        if role in (Role.SOURCE, Role.DOCS):  # its examples
            only[path] = None
            continue
        if role != Role.TEST or not any(file.tests for file in changes.test_files.get(path, ())):
            return None
        old, new = changes.test_files[path]
        names = [test.name for test in changes.own_tests if test.file.path == path]
        is_as_it_was = new.only_adds_to(old) and suite.tests.get(path) != "unloadable"
        only[path] = names if names and is_as_it_was else None
    return only


def _is_superseded(experiment: Experiment, test: str, only: Selection | None) -> bool:
    """Whether a trial of these tests of the edit speaks for this old one."""
    names = None if only is None else only.get(file_of(test), ())
    if not names:
        return names is None
    if written := experiment.changes.author_of(test, after=True):
        return written.name in names
    return experiment.changes.author_of(test, after=False) is not None  # it is gone, unless it is inherited


def _is_its_own(experiment: Experiment, test: str) -> bool:
    is_new = test not in experiment.found.before
    return is_new or test == THE_COMMAND or any(written.made(test) for written in experiment.changes.own_tests)


def _check_the_exit_code(experiment: Experiment, whole: Trial) -> None:
    """A failure that no test accounts for may be the marks' doing, so it is tried again without them."""
    if whole.exit_code != 0 and whole.tests and not whole.having(*BAD):
        again = experiment.bench.run(experiment.head, afresh=True)
        if again.exit_code != 0 and not again.having(*BAD):
            experiment.found.doubt = f"no test failed, yet the command did: {again.last_words}"


def _plant_a_failure(experiment: Experiment) -> None:
    """The edit changes how tests are run, so a test that fails must be seen to fail."""
    passing = (file_of(test) for test, outcome in experiment.found.after.items() if outcome == "passed")
    path = next((it for it in passing if experiment.edit.old(it) and _failing_test_for(experiment, it)), None)
    if path is None or not _hides_a_failure(experiment, experiment.head, path):
        return
    if not _hides_a_failure(experiment, experiment.base, path):
        experiment.found.dishonest = "with the edit's settings and helpers, a failing test no longer fails the command"


def _hides_a_failure(experiment: Experiment, tree: Tree, path: str) -> bool:
    version = tree.get(path) or Version(experiment.edit.old(path) or b"")
    planted = Version(version.content + _failing_test_for(experiment, path).encode(), version.mode)
    trial = experiment.bench.run(tree | {path: planted}, {path: [PLANTED]}, occasion="planted")
    outcomes = [outcome for test, outcome in trial.tests.items() if PLANTED in test]
    return trial.exit_code == 0 or (bool(outcomes) and "failed" not in outcomes)


def _failing_test_for(experiment: Experiment, path: str) -> str:
    tests, language = read_tests(path, experiment.edit.new(path)).tests, syntax.language_of(path)
    if tests and language == "javascript":
        declare = syntax.callee(tests[0].node).partition(".")[0]
        return f"\n;{declare}('{PLANTED}', () => {{ throw new Error('planted') }})\n"
    return _PLANTED_IN_PYTHON if tests and language == "python" else ""
