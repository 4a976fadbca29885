"""What is forgotten as time passes, and what never is."""

import pytest

from squid_bot.clock import DAY
from squid_bot.fleet.chores import Chores
from squid_bot.store.retention import KEEP_HISTORY, KEEP_RUNS
from squid_bot.store.scorecard import spent_since
from tests.support.fleet import held_back, once, runs, saved_work, settle


@pytest.fixture
def later(repo, clock):
    def later(seconds):
        clock.instant = repo.project().clock.now() + seconds
        Chores(repo.project(clock), of_runs=True, of_pulls=False).take_turn()
        assert repo.project().store.ledger.of_kind("fault") == []

    return later


def refs(repo, kind):
    return repo.project().clone.git("for-each-ref", "--format=%(refname:lstrip=3)", f"refs/squid/{kind}").split()


def test_a_merged_issue_loses_its_runs_and_keeps_its_receipt_its_cost_and_its_story(repo, later):
    repo.configure()
    repo.queue('echo new > new.txt; echo \'{"usd": 0.5}\' > "$SQUID_BOT_OUTBOX/cost.json"')
    settle(repo)
    later(KEEP_RUNS - DAY)
    assert (len(runs(repo)), refs(repo, "work")) == (1, ["issue-1/run-1"])
    before = repo.json("receipt", 1), repo.json("why", 1)
    later(KEEP_RUNS + DAY)
    assert (runs(repo), refs(repo, "work")) == ([], [])
    assert (repo.json("receipt", 1), repo.json("why", 1)) == before
    assert spent_since(repo.project().store, 0) == 0.5
    assert "lately" in repo.run("logs", 1).stderr


def test_work_that_did_not_merge_stays_though_its_issue_merged_at_a_second_attempt(repo, later):
    repo.configure()
    held_back(repo, f"echo second > new.txt; {once('echo first > new.txt')}")
    repo.project().forge.close_pull_request(2)
    settle(repo)
    (repo.path / "new.txt").unlink()
    repo.squid("issue", "retry", 1)
    settle(repo)
    assert repo.show("new.txt") == "second"
    later(KEEP_RUNS + DAY)
    assert (runs(repo), refs(repo, "work")) == ([], ["issue-1/run-1"])
    assert "first" in saved_work(repo)


def test_a_dropped_issue_keeps_its_work_and_its_receipt_and_can_be_tried_again(repo, later):
    repo.configure()
    held_back(repo, "echo precious > new.txt")
    repo.project().forge.close_pull_request(2)
    settle(repo)
    receipt = repo.json("receipt", 1)
    later(KEEP_HISTORY + DAY)
    assert (runs(repo), "precious" in saved_work(repo), repo.json("receipt", 1)) == ([], True, receipt)
    (repo.path / "new.txt").unlink()
    repo.squid("issue", "retry", 1)
    settle(repo)
    assert (repo.show("new.txt"), [run.id for run in runs(repo)]) == ("precious", [2])


def test_a_live_issue_keeps_its_runs_however_old_while_history_goes_after_a_year(repo, later):
    repo.configure()
    held_back(repo, "echo new > new.txt")
    store = repo.project().store
    store.timesheet.book(now := repo.project().clock.now(), now + 1, 1, 0, "")
    for age, is_kept in ((366 * DAY, True), (KEEP_HISTORY + DAY, False)):
        later(age)
        assert len(runs(repo)) == 1
        assert [bool(store.ledger.of_kind("launched")), bool(store.timesheet.between(0, 2 * now))] == [is_kept] * 2


def test_a_test_merge_goes_once_its_pull_request_has_merged(repo, later):
    repo.configure()
    held_back(repo, "echo new > new.txt")
    clone = repo.project().clone
    clone.keep("refs/squid/tested/2", clone.fetch("main"))
    later(0)
    assert refs(repo, "tested") == ["2"]
    (repo.path / "new.txt").unlink()
    settle(repo)
    later(0)
    assert refs(repo, "tested") == []
