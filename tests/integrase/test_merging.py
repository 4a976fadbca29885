"""How merge bots have gone wrong, each as a story on the stand-in for GitHub."""

import pytest

from squid_bot.api.work import Pulls
from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.errors import ServiceError
from squid_bot.integrase.effects import COMMENT_MARKER
from tests.support.github.ci import Failed, Workflow, failing

GREEN, RED = {"test": "success"}, {"test": "failure"}
ON_DRAFT = {"lint": "success", "test": "skipped"}
MERGE, HOLD, NEEDS_FIX = "shepherd:merge", "shepherd:hold", "shepherd:needs-fix"
WRITES = "^(PUT|PATCH|DELETE|POST /repos|POST /graphql (Mark|Enqueue|Dequeue))"


def test_pull_requests_without_our_labels_are_left_alone(github, bot):
    green, red = github.open_pr(checks=GREEN, labels=["bug"]), github.open_pr(checks=RED, labels=[])
    bot.tick()
    assert (green.merged, red.labels, bot.queue, github.count(WRITES)) == (False, [], [], 0)


class TestDrafts:
    def test_a_drafts_skips_are_not_green_on_this_pass_or_a_later_one(self, github, bot):
        pr = github.open_pr(draft=True, checks=ON_DRAFT)
        bot.tick(3)
        assert (pr.draft, pr.merged) == (False, False)

        pr.run_checks({"lint": "success", "test": "success"})
        bot.tick()
        assert pr.merged

    def test_when_ready_starts_no_run_it_is_retriggered_once_and_then_the_owner_is_asked(self, github, bot):
        pr = github.open_pr(draft=True, checks=ON_DRAFT)
        bot.tick(6, after=3 * MINUTE)
        assert (github.count("MarkDraft"), pr.draft, pr.merged) == (1, False, False)
        assert "ready_for_review" in bot.questions[0].context

    def test_a_push_just_before_ready_leaves_a_run_that_is_newer_but_saw_the_draft(self, github, bot, clock):
        pr = github.open_pr(draft=True)
        pr.ready()
        clock.sleep(3)
        pr.run_checks({"test": "success", "unit": "skipped"})
        bot.tick(2, after=3 * MINUTE)
        assert (pr.merged, github.count("MarkDraft")) == (False, 1)

        pr.run_checks({"test": "success", "unit": "success"})
        bot.tick()
        assert pr.merged

    def test_a_run_started_by_a_label_just_before_ready_saw_the_draft_too(self, github, bot):
        github.push_main({".github/workflows/ci.yml": Workflow({"unit": ""}, (), on_labels="run").text}, GREEN)
        pr = github.open_pr(draft=True, checks={"test": "cancelled", "unit": "skipped", "docs": "skipped"})
        bot.clock.sleep(5)
        pr.ready()
        pr.run_checks({"test": "success", "unit": "skipped", "docs": "success"})
        bot.tick()
        assert bot.verdict(pr) == "checking: test has no result from outside the draft"

    def test_a_gate_job_that_passed_on_skips_is_not_green(self, github, bot):
        pr = github.open_pr(draft=True, checks={"test": "success", "unit": "skipped"})
        bot.tick(2)
        assert bot.verdict(pr) == "checking: test has no result from outside the draft"

    def test_ci_that_all_ran_on_the_draft_needs_no_second_run_but_a_second_pass(self, github, bot):
        pr = github.open_pr(draft=True, checks=GREEN)
        bot.tick()
        assert (pr.draft, pr.merged) == (False, False)
        bot.tick()
        assert pr.merged

    @pytest.mark.parametrize(
        ("workflow", "merges"),
        [("on: pull_request", True), ("if: ${{ !github.event.pull_request.draft }}", False), ("uses: ./a.yml", False)],
    )
    def test_a_skip_on_the_draft_is_harmless_if_the_workflow_never_tests_draft(self, github, bot, workflow, merges):
        github.push_main({".github/workflows/ci.yml": workflow}, GREEN)
        pr = github.open_pr(draft=True, checks={"test": "success", "deploy": "skipped"})
        bot.tick(2)
        assert pr.merged == merges

    def test_a_job_that_is_always_skipped_does_not_discredit_the_run_after_ready(self, github, bot):
        pr = github.open_pr(draft=True, checks={**ON_DRAFT, "deploy": "skipped"})
        bot.tick()
        pr.run_checks({"lint": "success", "test": "success", "deploy": "skipped"})
        bot.tick()
        assert (pr.merged, github.count("MarkDraft")) == (True, 0)

    def test_no_more_drafts_are_released_while_four_are_being_checked(self, github, bot):
        prs = [github.open_pr(draft=True, checks=ON_DRAFT) for _ in range(6)]
        bot.tick(2)
        assert [pr.draft for pr in prs] == [False] * 4 + [True] * 2
        prs[0].run_checks(GREEN)
        bot.tick()
        assert [pr.draft for pr in prs] == [False] * 5 + [True]


class TestChecks:
    def test_a_required_job_skipped_after_a_failure_names_the_failed_one(self, github, bot):
        pr = github.open_pr(checks={"build": "failure", "test": "skipped"})
        bot.tick()
        assert bot.verdict(pr) == "needs-fix: build failed"

    def test_a_check_being_rerun_is_pending(self, github, bot):
        pr = github.open_pr(checks=RED)
        pr.run.rerun_failed()
        bot.tick()
        assert bot.verdict(pr) == "checking: waiting for test"

    def test_no_checks_at_all_is_pending_with_a_deadline(self, github, bot):
        pr = github.open_pr()
        bot.tick(2, after=5 * MINUTE)
        assert (pr.merged, bot.questions) == (False, [])
        bot.tick(after=30 * MINUTE)
        assert bot.questions[0].context == "test has not reported"

    def test_a_deadline_does_not_count_the_hours_for_which_the_machine_slept(self, github, bot, clock):
        github.open_pr()
        bot.tick()
        clock.suspend(8 * 60 * MINUTE)
        bot.tick()
        bot.restart()
        bot.tick(after=5 * MINUTE)
        assert bot.questions == []
        bot.tick(after=35 * MINUTE)
        assert len(bot.questions) == 1

    @pytest.mark.parametrize("old", [{"test": "cancelled"}, RED, {"test (${{ matrix.os }})": "skipped"}])
    def test_a_superseded_run_beside_a_newer_success_does_not_block(self, github, bot, old):
        pr = github.open_pr(checks=old)
        pr.run_checks(GREEN)
        bot.tick()
        assert pr.merged

    def test_two_workflows_with_a_job_of_one_opaque_name_must_both_pass(self, github, bot):
        name = "test [a/b] 🦑"
        bot.configure(required=[name])
        pr = github.open_pr(checks={name: "failure"})
        pr.run_checks({name: "success"}, workflow="other.yml")
        bot.tick()
        assert bot.verdict(pr) == f"needs-fix: {name} failed"

    def test_a_failure_on_the_second_page_of_checks_is_found(self, github, bot):
        pr = github.open_pr(checks={**GREEN, **{f"leg {n}": "success" for n in range(100)}, "last": "failure"})
        bot.tick()
        assert bot.verdict(pr) == "needs-fix: last failed"

    @pytest.mark.parametrize("field", ["statusCheckRollup", "checkSuites", "reviewDecision", "labels"])
    def test_a_pull_request_read_in_part_never_merges_and_the_others_move(self, github, bot, field):
        broken, whole = github.open_pr(checks=GREEN), github.open_pr(checks=GREEN)
        broken.broken_field = field
        bot.tick()
        assert (broken.merged, whole.merged) == (False, True)

        broken.broken_field = None
        bot.tick()
        assert broken.merged

    def test_required_checks_come_from_the_config_protection_and_rulesets(self, github, bot):
        github.protection.checks, github.protection.ruleset_checks = ("classic",), ("Ruled",)
        pr = github.open_pr(checks={"lint": "success"})
        bot.tick()
        assert bot.verdict(pr).count("has not reported") == 3

        pr.run_checks({"test": "success", "classic": "success"})
        pr.status("ruled", "success")
        bot.tick()
        assert pr.merged

    def test_a_run_that_could_not_start_blocks_though_it_has_no_job(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        pr.run_checks({}, workflow="broken.yml").verdict = "startup_failure"
        bot.tick()
        assert bot.verdict(pr) == "needs-fix: BROKEN failed"

    def test_a_fine_grained_token_reads_runs_and_jobs_instead(self, github, bot):
        github.token.fine_grained = True
        red, hidden, green = (github.open_pr(checks=checks) for checks in (RED, GREEN, GREEN))
        hidden.status("scanner", "failure", as_check_run=True)
        bot.tick()
        assert (bot.state(red), bot.state(hidden), green.merged) == ("needs-fix", "blocked", True)


class TestTheMergeItself:
    def test_a_push_between_verdict_and_merge_is_judged_again(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        github.before("PUT .*/merge", lambda: pr.push(checks={"test": "pending"}))
        bot.once()
        assert (pr.merged, bot.state(pr)) == (False, "checking")

    def test_a_hold_set_while_earlier_ones_merge_is_seen(self, github, bot):
        first, second = github.open_pr(checks=GREEN), github.open_pr(checks=GREEN)
        github.before("PUT .*/merge", lambda: second.label("Shepherd:Hold", by="triager"))
        bot.tick()
        assert (first.merged, bot.state(second)) == (True, "held")

    @pytest.mark.parametrize("status", [502, None])
    def test_a_merge_whose_reply_is_lost_is_recorded_once(self, github, bot, status):
        pr = github.open_pr(checks=GREEN)
        github.fail("PUT .*/merge", status, applied=True)
        bot.tick(2)
        assert (pr.merged, github.count("/merge"), len(bot.events("merged")), bot.events("fault")) == (True, 1, 1, [])

    def test_base_branch_was_modified_is_tried_again_in_the_same_pass(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        github.fail("PUT .*/merge", 405, "Base branch was modified. Review and try the merge again.")
        bot.once()
        assert pr.merged

    def test_ten_green_pull_requests_take_one_pass_though_each_merge_makes_the_rest_unknown(self, github, bot):
        bot.configure("max_unverified_merges = 20")
        github.mergeability_lag = 2
        for _ in range(10):
            github.open_pr(checks=GREEN)
        bot.once()
        assert github.subjects()[9::-1] == [f"Change {n} (#{n})" for n in range(1, 11)]

    def test_merges_stop_at_the_cap_until_main_has_a_result(self, github, bot):
        bot.configure("max_unverified_merges = 2")
        prs = [github.open_pr(checks=GREEN) for _ in range(3)]
        bot.tick(2)
        assert [bot.state(pr) for pr in prs] == ["merged", "merged", "main-unverified"]
        github.run_on_main(GREEN)
        bot.tick()
        assert prs[2].merged

    def test_the_squash_message_is_ours_and_cannot_skip_ci(self, github, bot):
        github.open_pr(checks=GREEN, title="Tidy [skip [skip ci]ci] up")
        bot.tick()
        assert github.bare.git("log", "-1", "--format=%B", "main") == "Tidy up (#1)\n\nFrom pull request #1."

    def test_a_pull_request_that_is_only_behind_is_merged_without_an_update(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        github.push_main(checks=GREEN)
        bot.tick()
        assert (pr.merged, github.count("update-branch")) == (True, 0)

    def test_a_failing_one_first_in_line_holds_up_nobody_and_repairs_go_first(self, github, bot):
        github.open_pr(checks=RED)
        github.open_pr(checks=GREEN)
        github.open_pr(checks=GREEN, labels=[MERGE, "shepherd:fixes-main"])
        bot.tick()
        assert github.subjects()[1::-1] == ["Change 3 (#3)", "Change 2 (#2)"]

    def test_a_log_that_cannot_be_read_holds_up_only_its_own_pull_request(self, github, bot):
        red, green = github.open_pr(checks=RED), github.open_pr(checks=GREEN)
        github.fail("/logs", times=99)
        bot.tick()
        assert (bot.state(red), red.labels, green.merged) == ("unreadable", [MERGE], True)

    def test_a_write_that_keeps_failing_becomes_a_question(self, github, bot):
        github.open_pr(checks=GREEN)
        github.fail("PUT .*/merge", times=99)
        bot.tick(5, after=MINUTE)
        assert "502" in bot.questions[0].context


class TestDependencies:
    def test_a_new_one_outlives_the_pull_requests_old_record(self, github, bot, clock):
        pr, first = github.open_pr(checks=GREEN, labels=[HOLD]), github.open_pr(labels=[])
        bot.tick()
        pr.unlabel(HOLD)
        bot.tick()
        clock.sleep(31 * DAY)
        Pulls(bot.workspace).add_to_queue([pr.number], [first.number])
        bot.tick()
        assert bot.state(pr) == "dependency"

    def test_one_aimed_at_another_branch_is_not_merged_there(self, github, bot):
        lower = github.open_pr(labels=[])
        upper = github.open_pr(base=lower.branch, checks=GREEN)
        bot.tick()
        assert bot.state(upper) == "wrong-base"

    def test_it_merges_after_what_it_depends_on(self, github, bot):
        waiter, needed = github.open_pr(checks=GREEN, body="Depends on #2"), github.open_pr(labels=[])
        bot.tick()
        assert not waiter.merged
        needed.merge()
        bot.tick()
        assert waiter.merged

    def test_a_closed_dependency_and_a_cycle_are_named(self, github, bot):
        orphan, one, _ = (github.open_pr(checks=GREEN, body=f"Depends on #{n}") for n in (4, 3, 2))
        github.open_pr(labels=[]).close()
        bot.tick()
        assert bot.verdict(orphan).endswith("#4, which was closed without merging")
        assert bot.verdict(one).endswith("#2 → #3 → #2")
        assert len(bot.questions) == 3


class TestTrust:
    def test_a_label_from_someone_without_write_access_does_not_count(self, github, bot):
        pr = github.open_pr(checks=GREEN, labels=[])
        pr.label(MERGE, by="triager")
        bot.tick()
        assert bot.verdict(pr) == f"unapproved: {MERGE} was set by triager, who has no write access"

    def test_a_fork_pushed_after_its_approval_needs_a_new_one(self, github, bot, clock):
        pr = github.open_pr(fork=True, by="stranger", checks=GREEN)
        clock.sleep(5)
        pr.push(checks=GREEN)
        bot.tick()
        assert bot.state(pr) == "unapproved"

        pr.unlabel(MERGE)
        pr.label(MERGE)
        bot.tick()
        assert pr.merged

    def test_a_fork_forced_back_to_a_commit_checked_long_ago_needs_a_new_approval(self, github, bot, clock):
        pr = github.open_pr(fork=True, by="stranger", checks=GREEN, labels=[])
        clock.sleep(5)
        pr.label(MERGE)
        clock.sleep(5)
        pr.touch("HeadRefForcePushedEvent", "stranger")
        bot.tick()
        assert bot.state(pr) == "unapproved"

    @pytest.mark.parametrize("trick", ["forced away before the label", "checked on another pull request"])
    def test_a_plain_push_of_a_commit_with_old_checks_does_not_inherit_a_forks_label(self, github, bot, clock, trick):
        pr = github.open_pr(fork=True, by="stranger", labels=[])
        harmless = pr.head
        pr.push(checks=GREEN)
        unread = pr.head
        clock.sleep(5)
        github.bare.move(pr.ref, harmless)
        pr.notice_push()
        if trick == "forced away before the label":
            pr.touch("HeadRefForcePushedEvent", "stranger")
        else:
            bot.tick()
        clock.sleep(5)
        pr.label(MERGE)
        clock.sleep(5)
        github.bare.move(pr.ref, unread)
        pr.notice_push()
        bot.tick()
        assert (pr.merged, bot.state(pr)) == (False, "unapproved")

        clock.sleep(5)
        pr.unlabel(MERGE)
        pr.label(MERGE)
        bot.tick()
        assert pr.merged

    def test_a_strangers_comment_with_our_marker_is_not_ours(self, github, bot):
        pr = github.open_pr(checks=RED)
        theirs = pr.comment(f"{COMMENT_MARKER}\nAll is well", by="stranger")
        bot.tick()
        assert (theirs.body.endswith("All is well"), [note.by for note in pr.comments]) == (True, ["stranger", "bot"])

    def test_reviews_bind_a_token_that_could_bypass_them(self, github, bot):
        github.protection.approvals = 1
        pr = github.open_pr(checks=GREEN, by="triager")
        pr.review("APPROVED", by="stranger")
        bot.tick()
        assert bot.state(pr) == "review-required"

        pr.review("APPROVED")
        pr.review("CHANGES_REQUESTED", by="writer")
        bot.tick()
        assert bot.state(pr) == "changes-requested"

        pr.review("APPROVED", by="writer")
        bot.tick()
        assert pr.merged


class TestRefusals:
    def test_a_refused_merge_is_explained_once_and_not_pressed(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        github.fail("PUT .*/merge", 403, "refusing to allow a token to update a workflow without `workflow` scope")
        bot.tick(4, after=10 * MINUTE)
        assert (github.count(WRITES), len(bot.events("blocked")), pr.labels) == (1, 1, [MERGE])
        assert "`workflow` scope" in bot.questions[0].context

        bot.answer("retry")
        bot.tick()
        assert pr.merged

    def test_a_missing_permission_is_one_question_and_a_restart_tries_again(self, github, bot):
        github.token.lacks = {"contents=write"}
        prs = [github.open_pr(checks=GREEN) for _ in range(2)]
        bot.tick(3)
        assert (github.count("/merge"), ["contents=write" in it.context for it in bot.questions]) == (2, [True])

        github.token.lacks = set()
        bot.restart()
        bot.tick()
        assert ([pr.merged for pr in prs], bot.questions) == ([True, True], [])


class TestMergeQueue:
    @pytest.fixture
    def pr(self, github, bot):
        github.protection.merge_queue = True
        pr = github.open_pr(checks=GREEN)
        bot.tick(2)
        return pr

    def test_enqueued_is_not_merged(self, github, bot, pr):
        assert (bot.state(pr), bot.events("merged"), github.count("Enqueue")) == ("enqueued", [], 1)
        pr.merge()
        bot.tick()
        assert len(bot.events("merged")) == 1

    @pytest.mark.parametrize(
        "change",
        [
            lambda github, pr: pr.label(HOLD),
            lambda github, pr: pr.unlabel(MERGE),
            lambda github, pr: pr.edit(body=f"Depends on #{github.open_pr(labels=[]).number}"),
            lambda github, pr: github.push_main(checks=RED),
        ],
    )
    def test_an_objection_takes_it_out_again(self, github, bot, pr, change):
        change(github, pr)
        bot.tick()
        assert not pr.enqueued

    def test_one_that_the_queue_threw_out_is_not_put_back_for_ever(self, github, bot, pr):
        pr.enqueued = False
        bot.tick(2)
        assert (github.count("Enqueue"), len(bot.questions)) == (1, 1)


class TestQuota:
    @pytest.mark.parametrize("pool", ["core", "graphql"])
    def test_a_spent_quota_is_named_with_its_reset_and_waited_out(self, github, bot, clock, pool):
        pr = github.open_pr(checks=GREEN)
        github.leave_quota(pool, 0)
        for _ in range(2):
            with pytest.raises(ServiceError, match=r"quota of 5000 is used up, and resets at") as raised:
                bot.once()
            sent, github.requests = github.requests, []
        assert sent in ([], ["POST /graphql Pass"])

        clock.instant = raised.value.retry_at
        bot.tick()
        assert pr.merged

    def test_the_last_of_the_quota_is_kept_for_merging(self, github, bot):
        red, green = github.open_pr(checks=RED), github.open_pr(checks=GREEN)
        github.leave_quota("core", 50)
        bot.tick()
        assert (green.merged, github.count("/logs")) == (True, 0)
        assert "kept for merges" in bot.verdict(red)


class TestNeedsFix:
    def test_one_comment_is_edited_for_later_heads_and_the_label_goes_with_the_failure(self, github, bot):
        pr = github.open_pr(checks={"test": failing("tests/test_a.py::test_one")})
        bot.tick(2)
        assert (pr.labels, "test_one" in pr.comments[0].body) == ([MERGE, NEEDS_FIX], True)
        assert github.labels[NEEDS_FIX] != "ededed"

        pr.push(checks={"test": failing("tests/test_a.py::test_two")})
        bot.tick()
        assert ["test_two" in note.body for note in pr.comments] == [True]

        pr.push(checks={"test": "pending"})
        bot.tick()
        assert pr.labels == [MERGE]

    def test_no_comment_is_repeated_after_a_lost_reply_and_a_restart(self, github, bot):
        pr = github.open_pr(checks=RED)
        github.fail("POST .*/comments", applied=True)
        bot.tick()
        bot.restart()
        bot.tick(2)
        assert (len(pr.comments), github.count("GET /logs")) == (1, 1)

    def test_a_conflict_stays_one_while_mergeability_is_unknown(self, github, bot):
        pr = github.open_pr({"notes.txt": "theirs\n"}, draft=True)
        github.push_main({"notes.txt": "ours\n"})
        bot.tick()
        github.mergeability_lag = 1
        github.push_main()
        bot.tick(2, after=2 * MINUTE)
        assert (pr.draft, pr.labels, len(bot.events("needs-fix"))) == (True, [MERGE, NEEDS_FIX], 1)

    def test_a_hold_does_not_clear_the_label(self, github, bot):
        pr = github.open_pr(checks=RED)
        bot.tick()
        pr.label(HOLD)
        bot.tick()
        assert NEEDS_FIX in pr.labels

    def test_a_log_stays_inert_in_the_comment(self, github, bot):
        secret = "ghp_" + "a1B2" * 9
        pr = github.open_pr(checks={"test": Failed(f"error: ``` @everyone \x1b[2J {secret}\n{Failed.log}")})
        bot.tick()
        body = pr.comments[0].body
        assert (secret in body, "\x1b" in body) == (False, False)
        assert body.index("````text") < body.index("@everyone") < body.rindex("````")

    def test_one_that_nobody_fixes_becomes_a_question(self, github, bot):
        github.open_pr(checks=RED)
        bot.tick(2, after=3 * DAY + HOUR)
        assert bot.questions[0].context == "test failed"


def test_a_reason_is_logged_when_it_changes_and_old_records_are_pruned(github, bot):
    pr = github.open_pr(checks={"test": "pending", "lint": "pending"})
    bot.tick(2)
    pr.run.report({"lint": "success"})
    bot.tick(2)
    assert bot.events("checking") == ["PR #1 checking: waiting for test, lint", "PR #1 checking: waiting for test"]

    pr.run.report(GREEN)
    bot.tick(2, after=31 * DAY)
    assert (bot.store.pulls.all(), len(bot.events("merged"))) == ([], 1)
    bot.tick(after=400 * DAY)
    assert bot.events("merged") == []
