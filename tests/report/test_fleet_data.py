from datetime import date
from types import SimpleNamespace

import pytest

from squid_bot.api.history import Past
from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.config.supervisor import load_host_settings
from squid_bot.fleet.pressure import PressureSampler
from squid_bot.report.figures import Span
from squid_bot.report.model import Day, Detail, FleetDay, Reruns, RunCounts, Tally, days_ending, start_of
from squid_bot.report.reporter import add_fleet_days
from squid_bot.report.summaries import weekly_report
from squid_bot.store.pressure import PressureLog, Sample
from squid_bot.store.store import Store

TODAY = date(2027, 1, 15)
WINDOW = days_ending(TODAY, 15)
MIDNIGHT = start_of(TODAY)


@pytest.fixture
def store(tmp_path, clock):
    return Store(tmp_path / "state.db", "widgets", clock)


def test_slot_use_stays_within_100_percent_when_max_workers_is_lowered_at_noon(store, metrics, clock):
    noon = MIDNIGHT - 12 * HOUR
    store.timesheet.book(noon - 12 * HOUR, noon, working=6, idle=2, cause="no-work")
    store.timesheet.book(noon, MIDNIGHT, working=2, idle=0, cause="full")
    add_fleet_days(metrics, Past(SimpleNamespace(store=store, history=None)), WINDOW, clock.now())
    span = Span(metrics, WINDOW)
    assert (span.slot_use, span.idle_hours) == (0.8, {"no-work": 24})


def test_a_red_main_is_split_at_midnight_and_counts_while_it_lasts(store, metrics, clock):
    clock.instant = MIDNIGHT - 2 * HOUR
    store.ledger.add("main-red", None, "")
    clock.sleep(3 * HOUR)
    store.ledger.add("main-green", None, "", seconds=3 * HOUR)
    store.ledger.add("reverted", 4, "")
    store.ledger.add("main-red", None, "")
    clock.sleep(30 * MINUTE)
    add_fleet_days(metrics, Past(SimpleNamespace(store=store, history=None)), WINDOW, clock.now())
    assert [(day.fleet.main_red_hours, day.fleet.reverts) for day in metrics.days.values()] == [(2, 0), (1.5, 1)]


def test_runs_of_unknown_cost_are_not_shown_as_free(store, metrics, clock):
    store.ledger.add("run-ended", 1, "", outcome="done", seconds=60, usd=None, estimated=False, level=None)
    store.ledger.add("issue-merged", 1, "")
    add_fleet_days(metrics, Past(SimpleNamespace(store=store, history=None)), WINDOW, clock.now())
    assert Span(metrics, WINDOW).usd_per_merge is None


def test_pressure_is_sampled_once_a_minute_and_old_samples_become_hourly_means(store, clock):
    log, old = PressureLog(store.database), int(MIDNIGHT - 5 * DAY)
    for at, cpu in ((old - 400 * DAY, 99), (old, 10), (old + 60, 30)):
        log.add(Sample(at, {"cpu": cpu}))
    sampler = PressureSampler(store.database, load_host_settings(None), clock)
    for _ in range(2):
        clock.sleep(sampler.take_turn().wake_at - clock.now())
    thinned, recent = log.hourly(0)
    assert thinned == Sample(old, {"cpu": 20})
    assert "load" in recent.percent
    assert store.database.execute("SELECT count(*) FROM records WHERE kind = 'pressure_sample'") == [(2,)]


def two_weeks(metrics, fleet=None):
    for position, when in enumerate(WINDOW):
        metrics.days[when] = Day(
            merged=1 + position // 7, runs=RunCounts(), detail=Detail(runner_min_est=0), fleet=fleet
        )
    return metrics


def test_the_weekly_report_gives_the_change_and_the_limit_that_cost_most(metrics):
    fleet = FleetDay(agent_hours=6, worked_hours=6, idle_hours={"no-work": 1, "usage-limit": 3})
    text = weekly_report(two_weeks(metrics, fleet), TODAY)
    assert "Jan 8 to Jan 14" in text
    assert "| Merged PRs | 14 | 7 | +7 | 3 |" in text
    assert "| Agent time | 42 h | 42 h | none | 6 h |" in text
    assert "| Slot use | 60% |" in text
    assert "cost most:** usage limit, which left workers idle for 21 h" in text


def test_workers_that_are_always_busy_are_the_limit(metrics):
    fleet = FleetDay(worked_hours=47, idle_hours={"ramp": 1})
    assert "the number of workers" in weekly_report(two_weeks(metrics, fleet), TODAY)


def test_without_the_fleets_data_the_limit_is_cis_and_a_workflows_name_stays_text(metrics):
    name = "a|b <img> & $x$ [y](z)\n# h"
    two_weeks(metrics).days[WINDOW[9]].detail.reruns = Reruns(3, 2, 1, {name: Tally(3, 2, 1)}, delay_min=120)
    text = weekly_report(metrics, TODAY)
    assert "reruns, which held up results for 2 h" in text
    assert "| a&#124;b &#60;img&#62; &#38; &#36;x&#36; &#91;y&#93;(z) &#35; h | 3 | 2 | 1 |" in text
    assert "Agent time" not in text
