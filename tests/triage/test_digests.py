"""The digest of a pull request, on the stand-in for GitHub."""

import pytest

from squid_bot.clock import DAY, HOUR, MINUTE
from tests.support.github.ci import BILLING, INFRA, Failed, failing
from tests.triage.logs import step

LOG_REQUEST = "/actions/jobs/.*/logs"
CANCELLED = Failed("##[error]The operation was canceled.", conclusion="cancelled")
SUMMARY = Failed(step('if [ "failure" != success ]; then\n  exit 1\nfi'))
TOO_LONG = "The job has exceeded the maximum execution time of 10m0s"


def test_legs_cancelled_by_fail_fast_and_a_summary_job_leave_only_the_first_cause(github, triage):
    pr = github.open_pr(checks={"test (3.10)": failing("a.py::test_sum"), "test (3.12)": CANCELLED, "ci": SUMMARY})
    assert triage.classes(pr) == {"test (3.10)": "real"}


def test_a_failure_is_never_dropped_without_one_that_explains_it(github, triage):
    alone = github.open_pr(checks={"test": CANCELLED, "ci": SUMMARY})
    assert triage.classes(alone) == {"test": "infra"}

    ignored = github.open_pr(checks={"extra": failing("a.py::test_sum"), "ci": SUMMARY})
    assert triage.classes(ignored, ignore_checks=("ext*",)).keys() == {"extra", "ci"}

    elsewhere = github.open_pr(checks={"test": failing("a.py::test_sum")})
    elsewhere.run_checks({"docs": CANCELLED}, workflow="docs.yml")
    assert triage.classes(elsewhere).keys() == {"test", "docs"}


def test_a_cancelled_leg_with_a_failure_of_its_own_is_kept(github, triage):
    own = Failed(failing("b.py::test_own").log, conclusion="cancelled")
    pr = github.open_pr(checks={"linux": INFRA, "windows": own})
    assert triage.classes(pr) == {"linux": "infra", "windows": "real"}


def test_a_hang_that_times_out_again_is_real(github, triage):
    hang = Failed(CANCELLED.log, (TOO_LONG,), "cancelled")
    pr = github.open_pr(checks={"test": hang})
    pr.run.rerun_failed()
    pr.run.report({"test": hang})
    found = triage.failures(pr)["test"]
    assert (found.triage, found.errors[0]) == ("real", TOO_LONG)


def test_a_download_that_stalls_is_excused_only_once(github, triage):
    stall = Failed("Downloading model\n##[error]The action 'Fetch' has timed out after 5 minutes.")
    pr = github.open_pr(checks={"test": stall})
    assert triage.classes(pr) == {"test": "infra"}
    pr.run.rerun_failed()
    pr.run.report({"test": stall})
    assert triage.classes(pr) == {"test": "real"}


def test_a_runner_that_lost_communication_shows_only_in_the_annotations(github, triage):
    lost = Failed(None, ("The self-hosted runner: box-1 lost communication with the server.",))
    assert triage.classes(github.open_pr(checks={"test": lost})) == {"test": "infra"}


def test_a_billing_block_needs_the_owner(github, triage):
    found = triage.failures(github.open_pr(checks={"test": BILLING}))["test"]
    assert (found.triage, found.needs_owner) == ("infra", True)
    assert "billing" in found.reason


def test_a_run_that_awaits_approval_needs_the_owner(github, triage):
    (found,) = triage.failures(github.open_pr(checks={"test": "action_required"})).values()
    assert (found.triage, found.needs_owner) == ("infra", True)


@pytest.mark.parametrize(
    ("on_main", "on_pr", "triaged"),
    [
        (failing("a.py::one", "a.py::two").log, failing("a.py::one").log, "main"),
        (failing("a.py::one").log, failing("a.py::one", "a.py::two").log, "real"),
        (failing("a.py::one").log, failing("a.py::one").log.replace("== 2", "== 3"), "real"),
        (step("mypy", "a.py:3: error: Missing return"), step("mypy", "a.py:9: error: Missing return"), "main"),
        (step("mypy", "a.py:3: error: No"), step("mypy", "a.py:3: error: No\na.py:9: error: No"), "real"),
        (step("./docs", "FATAL: dead link after 3.1s"), step("./docs", "FATAL: dead link after 2.7s"), "main"),
        (step("./check"), step("./check"), "main"),
    ],
    ids=["same tests", "another test", "another error", "moved line", "one more", "unknown tool", "bare exit code"],
)
def test_a_failure_is_mains_only_if_main_fails_in_the_same_way(github, triage, on_main, on_pr, triaged):
    github.push_main(checks={"test": Failed(on_main)})
    assert triage.classes(github.open_pr(checks={"test": Failed(on_pr)})) == {"test": triaged}


def test_while_mains_tip_runs_its_last_finished_result_is_used(github, triage):
    for result in (failing("a.py::one"), CANCELLED, "pending"):
        github.push_main(checks={"test": result})
    assert triage.classes(github.open_pr(checks={"test": failing("a.py::one")})) == {"test": "main"}


def test_a_failure_stays_mains_after_main_recovers_but_a_later_one_is_not(github, triage, clock):
    github.push_main(checks={"test": failing("a.py::one")})
    earlier = github.open_pr(checks={"test": failing("a.py::one")})
    clock.sleep(HOUR)
    github.push_main(checks={"test": "success"})
    later = github.open_pr(checks={"test": failing("a.py::one")})
    assert (triage.classes(earlier), triage.classes(later)) == ({"test": "main"}, {"test": "real"})


def test_a_repair_of_main_is_never_excused_by_main(github, triage):
    github.push_main(checks={"test": failing("a.py::one")})
    pr = github.open_pr(checks={"test": failing("a.py::one")}, labels=["shepherd:fixes-main"])
    assert triage.classes(pr) == {"test": "real"}


def test_mains_own_failures_are_classed(github, triage):
    github.push_main(checks={"lint": INFRA, "unit": failing("a.py::test_drift"), "e2e": failing("a.py::test_sum")})
    digest = triage.digests(flaky=("test_drift",)).of_commit(triage.forge.snapshot().base.commits[0])
    assert {found.check: found.triage for found in digest.failed} == {"lint": "infra", "unit": "flake", "e2e": "real"}


def test_a_flake_needs_every_failed_test_to_be_listed(github, triage):
    results = {
        "listed": failing("a.py::test_drift[1]"),
        "mixed": failing("a.py::test_drift", "a.py::test_sum"),
        "lookalike": failing("a.py::test_drifting"),
    }
    classes = triage.classes(github.open_pr(checks=results), flaky=("test_drift",))
    assert classes == {"listed": "flake", "mixed": "real", "lookalike": "real"}


def test_a_conflict_comes_with_the_steps_to_resolve_it(github, triage):
    pr = github.open_pr({"notes.txt": "mine\n"})
    github.push_main({"notes.txt": "theirs\n"})
    found = triage.failures(pr)["merge"]
    assert found.triage == "dirty"
    assert "regenerate" in " ".join(found.errors)


def test_a_log_is_fetched_once_for_as_long_as_it_matters(github, triage, clock):
    pr = github.open_pr(checks={"test": failing("a.py::one")})
    for _ in range(3):
        assert triage.failures(pr)["test"].tests == ("a.py::one",)
        clock.sleep(20 * DAY)
    assert github.count(LOG_REQUEST) == 1

    clock.sleep(20 * DAY)
    triage.failures(github.open_pr(checks={"test": INFRA}))
    assert triage.store.database.execute("SELECT count(*) FROM records WHERE kind = 'job_reading'") == [(1,)]


def test_a_log_that_is_not_there_yet_is_asked_for_again(github, triage):
    pr = github.open_pr(checks={"test": Failed(None)})
    assert "no log" in triage.failures(pr)["test"].reason
    pr.run.job("test").log = failing("a.py::one").log
    assert triage.failures(pr)["test"].tests == ("a.py::one",)


def test_an_expired_log_is_not_asked_for_on_every_pass(github, triage, clock):
    pr = github.open_pr(checks={"test": Failed(None)})
    clock.sleep(DAY)
    for _ in range(3):
        assert triage.classes(pr) == {"test": "real"}
        clock.sleep(MINUTE)
    assert github.count(LOG_REQUEST) == 1
