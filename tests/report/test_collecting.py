import random
from datetime import date

import pytest

from squid_bot.clock import DAY, HOUR
from squid_bot.forge.protocol import OverBudget, last_merged
from squid_bot.report import collector
from squid_bot.report.figures import detail_of
from squid_bot.report.model import Measured, Reruns
from tests.support.history import counts_in, history_on

TODAY, YESTERDAY = "2027-01-15", "2027-01-14"


def test_small_days_are_measured_exactly_and_a_carried_over_job_counts_once(past, collect):
    past.fill_days(2, runs=30, merges=8).run(past.midnight(1), "test", "recovered")
    days = collect(days=2)
    for when in (TODAY, YESTERDAY):
        truth, detail = past.days[when], days[when]["detail"]
        assert counts_in(days[when]) == truth.counts()
        assert (detail["wait_median"], detail["wait_p90"]) == (truth.wait(0.5), truth.wait(0.9))
        assert detail["runner_min_est"] == pytest.approx(truth.minutes, abs=0.01)
        assert (detail["sampled"], detail["intervals"], days[when]["incomplete"]) == (False, {}, when == TODAY)


def test_a_day_of_more_than_1000_runs_is_counted_exactly_and_its_estimates_say_so(past, collect):
    past.fill(past.midnight(), past.github.now(), runs=1050, merges=0)
    day, truth = collect(days=1)[TODAY], past.days[TODAY]
    assert counts_in(day) == truth.counts()
    assert day["detail"]["sampled"]
    assert day["detail"]["intervals"].keys() >= {"wait_median", "wait_p90", "runner_min_est"}
    assert day["detail"]["runner_min_est"] == pytest.approx(truth.minutes, rel=0.2)
    assert past.github.count("/jobs") < 50


def test_heavy_tailed_cost_is_estimated_closely_and_the_interval_usually_holds_the_truth():
    errors, held = [], 0
    for seed in range(100):
        rng = random.Random(seed)
        expected = {seed * 1000 + run: rng.paretovariate(1.1) for run in range(300)}
        actual = {run: cost * rng.lognormvariate(0, 0.4) for run, cost in expected.items()}
        chances = collector.draw_sample(expected, 24)
        sample = [Measured(run, 1, "ci", expected[run], actual[run], [1], chance) for run, chance in chances.items()]
        detail, truth = detail_of(sample, expected, Reruns()), sum(actual.values())
        low, high = detail.intervals["runner_min_est"]
        errors.append(abs(detail.runner_min_est / truth - 1))
        held += low <= truth <= high
    assert held >= 88
    assert max(errors) < 0.35


def test_a_sample_that_dear_runs_would_fill_still_speaks_for_the_cheap_ones():
    costs = {run: 1000 if run < 24 else 1 for run in range(30)}
    sample = [
        Measured(run, 1, "ci", 1, costs[run], [1], chance) for run, chance in collector.draw_sample(costs, 24).items()
    ]
    assert detail_of(sample, costs, Reruns()).runner_min_est == sum(costs.values())


def test_a_spent_budget_keeps_what_was_read_and_later_reports_finish(past, collect, metrics):
    past.fill_days(5, runs=12, merges=3)
    with pytest.raises(OverBudget):
        collect(days=5, max_requests=20)
    assert len(past.github.requests) == 20
    assert all(day.runs.total == past.days[when.isoformat()].runs["total"] for when, day in metrics.days.items())

    days = collect(days=5)
    assert past.github.count("/jobs") == len(set(filter(lambda name: "/jobs" in name, past.github.requests)))
    for when, day in days.items():
        assert day["detail"]["runner_min_est"] == pytest.approx(past.days[when].minutes, abs=0.01)


def test_a_rerun_days_later_reaches_the_day_of_its_run(past, collect):
    run = past.run(past.midnight(4), ending="failure")
    collect(days=5)
    past.github.clock.sleep(HOUR)
    past.rerun(run)
    day = collect(days=5)["2027-01-11"]
    assert counts_in(day) == past.days["2027-01-11"].counts()
    assert day["detail"]["reruns"]["passed"] == 1


def test_runs_that_github_has_since_deleted_stay_counted(past, collect):
    past.run(past.midnight(1))
    before = collect()[YESTERDAY]
    past.github.runs.clear()
    past.github.clock.sleep(HOUR)
    after = collect()[YESTERDAY]
    assert (after["runs"], after["detail"]) == (before["runs"], before["detail"])
    assert after["runs"]["total"] == 1


def test_a_merge_takes_the_first_class_that_fits_and_a_fork_is_never_the_fleet(past, collect):
    now = past.github.now()
    past.merge(now, branch="squid/issue-3", by="fleet[bot]")
    past.merge(now, branch="copilot/fix", by="copilot[bot]")
    past.merge(now, branch="renovate/x", by="renovate[bot]")
    past.merge(now, branch="squid/issue-3", by="stranger", fork=True)
    assert collect()[TODAY]["merged_by_class"] == {"bot": 1, "agent": 1, "automation": 1, "other": 1}


def test_a_comment_made_between_two_pages_hides_no_merge(past):
    oldest, *_ = [past.merge(past.midnight() + second) for second in range(120)]
    merged = history_on(past.github).merged()
    first = next(merged)
    oldest.comment("Thanks")
    assert sorted(pull.number for pull in (first, *merged)) == list(range(1, 121))


def test_the_last_merged_go_by_their_merge_and_not_by_later_comments(past):
    pulls = [past.merge(past.midnight(1) + second) for second in range(250)]
    pulls[0].comment("Thanks")
    assert [pull.number for pull in last_merged(history_on(past.github), 20)] == list(range(250, 230, -1))
    assert past.github.count("Merged") == 1


def test_a_run_named_after_its_pull_request_is_filed_under_its_workflow(past, collect):
    past.run(past.midnight(), ending="recovered").run_name = "Test: the secret launch"
    day = collect()[TODAY]
    assert list(day["detail"]["reruns"]["by_workflow"]) == ["LINT"]
    assert "secret" not in str(day)


def test_days_outside_the_window_stay_and_lose_only_their_samples(past, collect, metrics):
    past.run(past.midnight())
    collect(days=1)
    past.github.clock.sleep(40 * DAY)
    collect(days=1)
    old = metrics.days[date.fromisoformat(TODAY)]
    assert (old.runs.total, old.reading.sample) == (1, [])
