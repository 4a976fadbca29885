import pytest
from msgspec.structs import replace

from squid_bot.forge.model import Base, CommitChecks, Label
from squid_bot.integrase.decisions import Merge, NeedsFix, Release, Rerun, Retrigger, UpdateBranch, Wait
from squid_bot.integrase.policy import decide, plan
from squid_bot.store.pulls import RerunRequest
from squid_bot.store.work import IssueRecord
from tests.support.builders import BY_WRITER, HEAD, NOW, checks, facts, main_with, pull_request, record, triaged

MERGE = "shepherd:merge"
RED_MAIN = main_with({"test": "failure"})


def test_a_labelled_green_pull_request_merges():
    assert isinstance(decide(pull_request(), facts()), Merge)


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"base": "other-pr"}, "wrong-base"),
        ({"labels": [MERGE, "shepherd:hold"]}, "held"),
        ({"labels": ["shepherd:needs-fix"]}, "unapproved"),
        ({"labels": {MERGE: Label("triager", by_writer=False)}}, "unapproved"),
        ({"labels": {MERGE: Label()}}, "unapproved"),
        ({"fork": True, "labels": {MERGE: replace(BY_WRITER, at=NOW - 2000)}}, "unapproved"),
        ({"mergeable": False}, "needs-fix"),
        ({"mergeable": None}, "mergeability-unknown"),
        ({"review": "changes_requested"}, "changes-requested"),
        ({"review": "required"}, "review-required"),
        ({"obstacle": "the branch must be up to date"}, "blocked"),
        ({"enqueued": True}, "enqueued"),
        ({"results": {"test": "pending"}}, "checking"),
        ({"results": {"test": "success", "optional": "pending"}}, "checking"),
        ({"results": {"test": "success", "optional": "failure"}}, "needs-fix"),
        ({"results": {"test": "skipped"}}, "checks-missing"),
        ({"results": {"test": "cancelled"}}, "needs-fix"),
        ({"results": {"lint": "success"}}, "checks-missing"),
        ({"results": {}}, "checks-missing"),
        ({"results": checks({"test": "success"}, finished=False)}, "checking"),
        ({"results": replace(checks({"test": "success"}), unreadable="page 2 failed")}, "unreadable"),
    ],
)
def test_one_flaw_is_enough_to_stop_a_merge(change, state):
    assert decide(pull_request(**change), facts()).state == state


@pytest.mark.parametrize(
    ("change", "approved_head", "state"),
    [
        ({}, HEAD, "enqueued"),
        ({"labels": []}, HEAD, "dequeuing"),
        ({"review": "changes_requested"}, HEAD, "dequeuing"),
        ({}, None, "dequeuing"),
    ],
)
def test_a_fleet_pull_request_leaves_the_merge_queue_with_its_approval(change, approved_head, state):
    pr = pull_request(enqueued=True, **change)
    item = IssueRecord(9, "Title", "", 0, NOW, state="in_pr", pr=pr.number, approved_head=approved_head)
    assert decide(pr, facts(known=record(was_enqueued=True), fleet={pr.number: item})).state == state


def test_a_fork_labelled_after_its_push_merges():
    assert isinstance(decide(pull_request(fork=True), facts()), Merge)


def test_nothing_merges_with_no_required_check():
    assert decide(pull_request(), facts(settings={"required_checks": ()})).state == "no-required-checks"


def test_two_workflows_with_a_job_of_one_name_must_both_pass():
    first, second = checks({"test": "success"}), checks({"test": "failure"}, run_id=2)
    both = CommitChecks(HEAD, first.checks + second.checks, first.runs + second.runs)
    assert isinstance(decide(pull_request(both), facts()), NeedsFix)


def test_ignored_checks_do_not_block_but_a_required_one_cannot_be_ignored():
    ignoring = facts(settings={"ignore_checks": ("codecov/*", "test")})
    assert isinstance(decide(pull_request({"test": "success", "codecov/patch": "failure"}), ignoring), Merge)
    assert isinstance(decide(pull_request({"test": "failure"}), ignoring), NeedsFix)


class TestDrafts:
    def test_is_released_once_its_cheap_checks_pass(self):
        assert isinstance(decide(pull_request({"lint": "success", "test": "skipped"}, draft=True), facts()), Release)
        assert isinstance(decide(pull_request({"lint": "pending"}, draft=True), facts()), Wait)

    def test_with_nothing_reported_it_is_released_after_a_minute(self):
        silent = pull_request({}, draft=True)
        assert decide(silent, facts(known=record(head_seen_at=NOW - 59))).until == NOW + 1
        assert isinstance(decide(silent, facts(known=record(head_seen_at=NOW - 60))), Release)

    def test_a_gate_job_that_passed_on_skips_is_not_green(self):
        pr = pull_request(checks({"test": "success", "unit": "skipped"}, changed_by_draft=True), ready_at=NOW - 1)
        assert decide(pr, facts()).reason == "test has no result from outside the draft"

    def test_a_run_on_the_draft_counts_if_being_a_draft_changed_nothing(self):
        assert isinstance(decide(pull_request(checks({"test": "success"}, on_draft=True)), facts()), Merge)

    def test_when_no_run_follows_it_is_retriggered_once_and_then_the_owner_is_asked(self):
        pr = pull_request(checks({"test": "skipped"}, changed_by_draft=True), ready_at=NOW - 500)
        assert isinstance(decide(pr, facts()), Retrigger)
        after = decide(pr, facts(known=record(retriggered_at=NOW - 400)))
        assert (after.patience, "ready_for_review" in after.reason) == (0, True)

    def test_releases_stop_at_the_number_in_flight(self):
        checking = pull_request({"test": "pending"}, number=1, ready_at=NOW - 5)
        drafts = [pull_request({"lint": "success"}, number=n, draft=True) for n in (4, 3, 2)]
        planned = plan([*drafts, checking], facts(settings={"max_in_flight": 3}))
        assert [(pr.number, d.state) for pr, d in planned[1:]] == [(2, "released"), (3, "released"), (4, "queued")]


class TestMaySkip:
    given = facts(settings={"required_checks": ("test", "docs"), "may_skip": ("docs",), "ignore_checks": ("build",)})

    def test_excuses_a_skip_and_a_path_filter(self):
        assert isinstance(decide(pull_request({"test": "success", "docs": "skipped"}), self.given), Merge)
        assert isinstance(decide(pull_request({"test": "success"}), self.given), Merge)

    def test_does_not_excuse_a_check_that_may_yet_start(self):
        assert decide(pull_request({"test": "success"}, ready_at=NOW - 1), self.given).state == "checking"

    def test_does_not_excuse_a_drafts_skip(self):
        pr = pull_request(checks({"test": "success", "docs": "skipped"}, changed_by_draft=True))
        assert isinstance(decide(pr, self.given), Retrigger)

    def test_does_not_excuse_a_skip_after_a_failure(self):
        pr = pull_request({"test": "success", "build": "failure", "docs": "skipped"})
        assert decide(pr, self.given).reason == "docs was skipped after build failed"


class TestFleetPullRequests:
    def item(self, approved_head):
        return {1: IssueRecord(9, "Issue", "", 0, NOW, state="in_pr", pr=1, approved_head=approved_head)}

    def test_need_a_review_of_this_very_head(self):
        assert decide(pull_request(), facts(fleet=self.item("older"))).state == "unreviewed"
        assert isinstance(decide(pull_request(), facts(fleet=self.item(HEAD))), Merge)

    def test_our_own_branch_update_carries_the_approval(self):
        updated = record(updated_from="older", inherits_approval=True)
        assert isinstance(decide(pull_request(), facts(known=updated, fleet=self.item("older"))), Merge)


class TestDependencies:
    @pytest.mark.parametrize(
        ("theirs", "ours"), [("merged", "merging"), ("open", "dependency"), ("closed", "dependency-closed")]
    )
    def test_only_a_merge_meets_one(self, theirs, ours):
        assert decide(pull_request(), facts(dependencies={1: (2,)}, dependency_states={2: theirs})).state == ours

    def test_a_cycle_is_named(self):
        decision = decide(pull_request(), facts(dependencies={1: (2,), 2: (3,), 3: (1,)}))
        assert decision.reason.endswith("#1 → #2 → #3 → #1")


class TestMain:
    def test_red_stops_all_but_its_repair(self):
        assert decide(pull_request(), facts(RED_MAIN)).state == "waiting-on-main"
        assert isinstance(decide(pull_request(labels=[MERGE, "shepherd:fixes-main"]), facts(RED_MAIN)), Merge)

    def test_the_last_finished_result_decides(self):
        still_red = main_with({"test": "pending"}, {"test": "cancelled"}, {"test": "failure"})
        recovered = main_with({"test": "pending"}, {"test": "success"}, {"test": "failure"})
        assert (facts(still_red).main_health, facts(recovered).main_health) == ("red", "green")
        assert facts(main_with({"test": "cancelled"})).main_health == "unknown"

    def test_nothing_merges_onto_a_main_that_was_read_in_part(self):
        base = Base("main", (CommitChecks("0" * 40, unreadable="an error"), *main_with({"test": "success"}).commits))
        assert decide(pull_request(), facts(base)).state == "unreadable"

    def test_unverified_merges_are_capped(self):
        assert isinstance(decide(pull_request(), facts(unverified_merges=7)), Merge)
        assert decide(pull_request(), facts(unverified_merges=8)).state == "main-unverified"

    def test_an_inherited_failure_waits_and_then_updates_the_branch_once(self):
        pr = pull_request({"test": "failure"})
        assert decide(pr, facts(RED_MAIN, digests=triaged(pr, "main"))).state == "waiting-on-main"

        blamed = record(blamed_on_main=(pr.checks.checks[0].job_id,))
        assert isinstance(decide(pr, facts(known=blamed, digests=triaged(pr, "real"))), UpdateBranch)
        updating = replace(blamed, update_requested_at=NOW)
        assert isinstance(decide(pr, facts(known=updating, digests=triaged(pr, "real"))), Wait)

    def test_an_optional_check_that_fails_alike_on_main_is_tolerated(self):
        results = {"test": "success", "audit": "failure"}
        pr = pull_request(results)
        assert isinstance(decide(pr, facts(main_with(results), digests=triaged(pr, "main"))), Merge)

    def test_a_repairs_failure_is_never_mains(self):
        pr = pull_request({"test": "failure"}, labels=[MERGE, "shepherd:fixes-main"])
        assert isinstance(decide(pr, facts(RED_MAIN, digests=triaged(pr, "main"))), NeedsFix)


class TestReruns:
    def decide(self, triage, attempt, known=None, **failure):
        pr = pull_request(checks({"test": "failure", "lint": "failure"}, attempt=attempt))
        return decide(pr, facts(known=known, digests=triaged(pr, triage, **failure)))

    def test_infra_is_rerun_at_once_then_spaced_then_asked_about(self):
        assert isinstance(self.decide("infra", 1), Rerun)
        assert self.decide("infra", 2, record(reruns={1: RerunRequest(1, NOW - 100)})).until == NOW + 800
        assert isinstance(self.decide("infra", 3, record(reruns={1: RerunRequest(2, NOW - 900)})), Rerun)
        assert self.decide("infra", 4).state == "reruns-spent"

    def test_a_request_that_the_forge_does_not_show_yet_is_not_repeated(self):
        assert isinstance(self.decide("infra", 1, record(reruns={1: RerunRequest(1, NOW - 1)})), Wait)

    def test_the_owners_retry_renews_the_budget(self):
        assert isinstance(self.decide("infra", 4, record(forgiven_reruns={1: 3})), Rerun)

    def test_a_flake_is_rerun_once_and_is_then_real(self):
        assert isinstance(self.decide("flake", 1), Rerun)
        assert isinstance(self.decide("flake", 2), NeedsFix)

    def test_what_no_rerun_can_cure_goes_to_the_owner(self):
        decision = self.decide("infra", 1, needs_owner=True)
        assert (decision.state, decision.patience) == ("needs-owner", 0)
