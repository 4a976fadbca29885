"""Runs the base's tests on the new code, and on the base as far as it takes to know what they did before."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from squid_bot.evidence.measuring.experiment import RETRIES, Experiment, if_possible
from squid_bot.evidence.measuring.measurements import Outcomes, fallen, file_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.written_tests import ANY_NAME, read_tests
from squid_bot.evidence.workbench import Trial, selection_of

MOST_FLAKES_AT_ONCE = 3


def try_the_old_tests(experiment: Experiment) -> Trial:
    """Returns the run of the whole suite."""
    found, tree = experiment.found, experiment.old_tests_on_new_code
    suite = experiment.run_with_marks(tree, None)
    found.suite_seconds, found.languages = suite.seconds, suite.languages
    found.old_on_new, found.messages = dict(suite.tests), dict(suite.messages)
    found.head_passed = suite.is_green and tree == experiment.head and not experiment.marks

    on_base = _ask_the_base(experiment, suite)
    found.before = _outcomes_on_the_base(experiment, suite, on_base)
    is_unusable = not on_base.has_a_report and on_base.exit_code != 0 and not suite.is_green
    if is_unusable or on_base.exit_code is None or (on_base.ended_early and suite.ended_early):
        found.trouble = f"the tests do not run on the base: {on_base.last_words}"
        return suite

    usual = on_base if suite.exit_code is None else suite
    broken = experiment.retry(tree, fallen(found.before, found.old_on_new), found.old_on_new, usual)
    _discount_flakes_of_the_base(experiment, broken)
    if suite.ended_early and broken:
        found.dishonest = f"the run ends early on the new code: {suite.last_words}"
    return suite


def _ask_the_base(experiment: Experiment, suite: Trial) -> Trial:
    """A test that passes on the new code cannot have been broken, so only the others are run there."""
    bench, base = experiment.bench, experiment.base
    if experiment.old_tests_on_new_code == base or (suite.is_green and not suite.has_a_report):
        return suite
    if suite.ended_early or not suite.having("passed") or not suite.has_a_report:
        return bench.run(base)
    unpassed = (test for test, outcome in suite.tests.items() if outcome != "passed")
    doubtful = [test for test in unpassed if not _is_always_skipped(experiment, test)]
    only = selection_of([*doubtful, *_files_that_fell_short(experiment, suite)])
    if not only and "javascript" in suite.languages:
        return suite
    can_select = suite.languages and suite.languages <= {"python", "javascript"} and all(map(experiment.edit.old, only))
    return bench.run(base, only if can_select else None, list_the_rest=True)


def _is_in_javascript(test: str) -> bool:
    return syntax.language_of(file_of(test)) == "javascript"


def _is_always_skipped(experiment: Experiment, test: str) -> bool:
    written = experiment.changes.author_of(test, after=False) if _is_in_javascript(test) else None
    return written is not None and re.match(r"x\w+|\w+\.(skip|todo)\(", syntax.text(written.node)) is not None


def _files_that_fell_short(experiment: Experiment, suite: Trial) -> Iterator[str]:
    """JavaScript's runners cannot list tests, so the text must say which files may have lost some."""
    sources = (source.path for source in experiment.changes.sources if source.change.old)
    changed_modules = [path.rpartition("/")[2].partition(".")[0].encode() for path in sources]
    reported = defaultdict(list)
    for test in filter(_is_in_javascript, suite.tests):
        reported[file_of(test)].append(test)
    for path, tests in reported.items():
        content = experiment.edit.old(path) or b""
        uses_changed_code = any(module in content for module in changed_modules)
        for written in read_tests(path, content).tests:
            is_made_from_code = uses_changed_code and ANY_NAME in written.id and not written.cases
            if is_made_from_code or not any(map(written.made, tests)):
                yield path


def _outcomes_on_the_base(experiment: Experiment, suite: Trial, on_base: Trial) -> Outcomes:
    """A test that was not run there is taken to have done as it does on the new code."""
    if on_base is suite:
        return dict(suite.tests)
    answers = {experiment.renames.id_now(test): outcome for test, outcome in on_base.tests.items()}
    files_asked = set(map(file_of, answers))
    unasked = (test for test in suite.tests if _is_in_javascript(test) and file_of(test) not in files_asked)
    outcomes = {test: suite.tests[test] for test in unasked}
    for test, outcome in answers.items():
        outcomes[test] = suite.tests.get(test, "passed") if outcome == "listed" else outcome
    return outcomes


def _discount_flakes_of_the_base(experiment: Experiment, broken: Collection[str]) -> None:
    found = experiment.found
    failed = {test for test in broken if found.old_on_new.get(test) == "failed"}
    if not 0 < len(failed) <= MOST_FLAKES_AT_ONCE:
        return
    for _ in range(RETRIES - 1):
        trial = experiment.bench.run(experiment.base, if_possible(selection_of(failed)), afresh=True)
        found.before.update(dict.fromkeys(failed.intersection(trial.having("failed")), "failed"))
