"""flake-history, on the stand-in for GitHub."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.errors import ServiceError
from squid_bot.triage.flakes import file_issues
from tests.support.github.ci import INFRA, Run, failing

DRIFT = failing("a.py::test_drift")
JOBS_REQUEST = r"/actions/runs/\d+/jobs"


def rerun(github, *results, branch="topic", beside=None):
    """A run whose job `test` had each of these results in turn."""
    run = Run(github, "f" * 40, branch).report({"test": results[0], **(beside or {})})
    for result in results[1:]:
        run.rerun_failed()
        run.report({"test": result})
    return run


def test_a_job_that_keeps_passing_on_a_rerun_is_excused_on_its_first_attempt_only(github, triage):
    for _ in range(2):
        rerun(github, DRIFT, "success")
    triage.history().refresh()

    pr = github.open_pr(checks={"test": failing("a.py::test_sum")})
    assert triage.classes(pr) == {"test": "flake"}
    pr.run.rerun_failed()
    pr.run.report({"test": failing("a.py::test_sum")})
    assert triage.classes(pr) == {"test": "real"}


@pytest.mark.parametrize(("passes", "failures", "flaky"), [(13, 7, False), (1, 0, False), (4, 1, True)])
def test_a_broad_suite_that_passes_13_of_20_reruns_is_not_flaky(github, triage, passes, failures, flaky):
    for result in ["success"] * passes + [DRIFT] * failures:
        rerun(github, DRIFT, result)
    (job,) = triage.history().refresh().jobs
    assert (job.passed_on_rerun, job.failed_again, job.learned_flaky) == (passes, failures, flaky)


def test_jobs_copied_into_a_later_attempt_and_cancelled_ones_are_not_reruns(github, triage):
    rerun(github, INFRA, DRIFT, "success", beside={"lint": "success"})
    rerun(github, "cancelled", "success")
    (job,) = triage.history().refresh().jobs
    assert (job.job, job.passed_on_rerun, job.failed_again) == ("test", 1, 1)
    assert set(job.causes) == {"infra: the runner failed", "a.py::test_drift"}


def test_one_timing_test_is_learned_without_excusing_its_suite(github, triage):
    rerun(github, DRIFT, "success", branch="one")
    rerun(github, DRIFT, "success", branch="one")
    rerun(github, failing("a.py::test_sum"), failing("a.py::test_sum"))
    assert triage.history().refresh().tests == set()  # a single pull request may have caused it

    rerun(github, DRIFT, "success", branch="two")
    assert triage.history().refresh().tests == {"a.py::test_drift"}
    assert triage.classes(github.open_pr(checks={"test": DRIFT})) == {"test": "flake"}
    assert triage.classes(github.open_pr(checks={"test": failing("a.py::test_sum")})) == {"test": "real"}


def test_a_cold_scan_that_is_interrupted_resumes(github, triage, clock):
    runs = []
    for _ in range(3):
        runs.append(rerun(github, DRIFT, "success"))
        clock.sleep(2 * DAY)
    github.fail(f"/actions/runs/{runs[2].id}/jobs", times=100)
    with pytest.raises(ServiceError):
        triage.history().refresh()

    github.heal()
    assert triage.history().refresh().jobs[0].passed_on_rerun == 3
    assert github.count(f"/actions/runs/{runs[0].id}/jobs") == 1


def test_a_later_scan_reads_only_what_changed_and_forgets_after_14_days(github, triage, clock):
    rerun(github, DRIFT, "success")
    old = rerun(github, DRIFT)
    clock.sleep(3 * DAY)
    triage.history().refresh()

    old.rerun_failed()
    old.report({"test": "success"})
    assert triage.history().refresh().jobs[0].passed_on_rerun == 2
    assert github.count(JOBS_REQUEST) == 2
    clock.sleep(12 * DAY)
    assert triage.history().refresh().jobs == ()


def test_the_background_refresh_runs_every_six_hours_and_outlives_an_outage(github, triage, clock):
    with ThreadPoolExecutor(1) as thread:

        def refreshes_after(seconds):
            clock.sleep(seconds)
            return thread.submit(triage.history().refresh_if_due).result()

        assert [refreshes_after(0), refreshes_after(5 * HOUR), refreshes_after(HOUR)] == [True, False, True]
        github.fail("/actions/runs", times=100)
        assert not refreshes_after(6 * HOUR)
        github.heal()
        assert refreshes_after(20 * MINUTE)
    assert "flake history" in triage.store.ledger.of_kind("fault")[0].message


def test_a_clean_up_issue_is_filed_once_even_if_it_is_closed(github, repo, tmp_path, monkeypatch):
    github.start()
    for branch in ("one", "two"):
        rerun(github, DRIFT, "success", branch=branch)
    forge = repo.project().forge

    result = repo.run("--json", "--file-issues", program="flake-history")
    (job,) = json.loads(result.stdout)
    assert (job["job"], job["rerun_pass_rate"], job["learned_flaky"]) == ("test", 1, True)
    (issue,) = forge.issues()
    assert issue.title == "Fix the flaky test a.py::test_drift"

    forge.close_issue(issue.number)
    monkeypatch.setenv("SQUID_BOT_HOME", str(tmp_path / "another machine"))
    assert "2 of 2" in repo.run("--file-issues", program="flake-history").stdout
    assert forge.issues() == []


def test_an_issue_whose_reply_was_lost_is_not_filed_twice(github, triage):
    for _ in range(2):
        rerun(github, INFRA, "success")
    learned = triage.history().refresh()
    github.fail("POST .*/issues$", applied=True)
    with pytest.raises(ServiceError):
        file_issues(learned, triage.forge, triage.store)

    assert file_issues(learned, triage.forge, triage.store) == []
    assert len(triage.forge.issues()) == 1
