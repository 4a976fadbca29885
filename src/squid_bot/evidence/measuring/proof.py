"""The trials that a fix or a feature needs: its tests on the old code, and on mutants of the new."""

import re

from squid_bot.evidence.measuring.experiment import CAN_SELECT, RETRIES, Experiment, if_possible, patience
from squid_bot.evidence.measuring.measurements import Measurements, Outcomes, family_of, file_of, outcome_of
from squid_bot.evidence.mutants import mutants_of
from squid_bot.evidence.workbench import MUTANT, Selection, Trial, selection_of

BUDGET = 1.45  # for all trials, in runs of the suite
FEWEST_MUTANTS, USUAL_MUTANTS, MOST_MUTANTS = 2, 5, 12
SECONDS_FOR_DOUBT = 120  # beyond the budget, for mutants while the tests seem to catch none


def try_the_old_code(experiment: Experiment, suite: Trial, own: Trial, only: Selection | None) -> None:
    """First the edit's own tests. If none of them fails there, an old test that the edit mends is proof too."""
    found, bench, tree = experiment.found, experiment.bench, experiment.new_tests_on_old_code
    its_tests = selection_of(found.own) if only is None else only
    can_select = found.languages <= CAN_SELECT and if_possible(its_tests)
    attempts: list[Selection | None] = [its_tests] * RETRIES if can_select else []
    for attempt, selection in enumerate([*attempts, None]):
        seconds = patience(suite if selection is None else own)  # what the edit mends may be a hang
        _record_on_the_old_code(found, bench.run(tree, selection, occasion=f"old code {attempt}", seconds=seconds))
        if found.deciding:
            break
    if failed := {test for test in found.deciding if found.new_on_old.get(test) == "failed"}:
        again = bench.run(tree, selection or if_possible(selection_of(failed)), occasion="again", seconds=seconds)
        found.flaky |= failed.intersection(again.having("passed"))


def _record_on_the_old_code(found: Measurements, trial: Trial) -> None:
    found.flaky.update(test for test in trial.having("failed") if found.new_on_old.get(test) == "passed")
    ended: Outcomes = {test: outcome for test, outcome in trial.tests.items() if outcome != "unrun"}
    found.new_on_old |= ended
    found.messages_on_old |= trial.messages
    unended = [test for test in trial.having("unrun") or found.own if outcome_of(test, ended) is None]
    if trial.ended_early and unended:  # the first of them ended the run, and nothing is known of the others
        found.new_on_old[unended[0]] = "unrun"


def try_mutants(experiment: Experiment, suite: Trial, own: Trial, only: Selection | None) -> None:
    found, bench = experiment.found, experiment.bench
    if experiment.marks_disturb or not experiment.marks or not found.languages:
        return
    found.reached = suite.hits | own.hits
    if not found.deciding or not found.languages & {"python", "javascript"}:
        return
    tests = sorted(it for it in {*found.own, *found.deciding} - found.flaky if found.after.get(it) == "passed")
    if not only or not set(map(file_of, tests)) <= only.keys():
        only = selection_of(tests)
        own = experiment.run_with_marks(experiment.head, only)
    found.reached |= own.hits
    found.reached_by_own = own.hits
    for mutant in mutants_of(experiment.changes.sources, experiment.marks, own.hits)[:MOST_MUTANTS]:
        if not _has_time_for_a_mutant(found, bench.seconds + own.seconds):
            break
        trial = bench.run(mutant.applied_to(experiment.head), only, occasion=MUTANT, seconds=patience(own))
        if trial.exit_code is None or _had_their_say(trial):
            found.mutants[mutant.described] = trial.ended_early or _is_noticed(trial, own)


def _had_their_say(tests: Trial) -> bool:
    """Not if the mutant does not load, or if they were refused a write outside its containment."""
    was_refused = any(re.search("Permission denied|EACCES", message) for message in tests.messages.values())
    return tests.has_a_report and not tests.having("unloadable") and not was_refused


def _is_noticed(mutated: Trial, intact: Trial) -> bool:
    """A case that is missing may only have another name."""
    tests = (test for test in intact.having("passed") if family_of(test) == test or test in mutated.tests)
    return any(outcome_of(test, mutated.tests) != "passed" for test in tests)


def _has_time_for_a_mutant(found: Measurements, seconds_after_it: float) -> bool:
    tried, caught = len(found.mutants), sum(found.mutants.values())
    left = BUDGET * found.suite_seconds - seconds_after_it
    if tried < FEWEST_MUTANTS:
        return True
    if caught * 4 <= tried:  # too few would be an objection, which must not rest on a small sample
        return left > -SECONDS_FOR_DOUBT
    return tried < USUAL_MUTANTS and left > 0
