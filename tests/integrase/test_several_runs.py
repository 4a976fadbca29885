"""Several runs on one head: labels, doubled events, drafts, and GitHub's own workflows."""

import pytest

from squid_bot.api.work import Pulls
from squid_bot.clock import DAY, MINUTE
from tests.support.github.ci import Workflow, with_steps

GREEN, RED, SKIPPED = {"test": "success"}, {"test": "failure"}, {"test": "skipped"}
MERGE, NEEDS_FIX = "shepherd:merge", "shepherd:needs-fix"
UNLESS_DRAFT = "if: '!github.event.pull_request.draft'"
USUAL = "opened, synchronize, ready_for_review"
COPILOT, CODEQL = "agents/copilot-pull-request-reviewer", "github-code-scanning/codeql"


def add_workflow(github, name, types=USUAL, job=UNLESS_DRAFT, filters=""):
    text = f"on:\n  pull_request:\n    types: [{types}]\n    {filters}\njobs:\n  job:\n    {job}\n"
    github.push_main({f".github/workflows/{name}": text}, GREEN)


class TestASkipHidesNothing:
    @pytest.mark.parametrize(
        ("earlier", "later"),
        [
            ({"lint": "failure"}, {"lint": "skipped"}),
            ({"lint (linux)": "failure"}, {"lint (${{ matrix.os }})": "skipped"}),
            ({"lint / ruff": "failure"}, {"lint": "skipped"}),
            ({"lint": with_steps(Check="failure")}, {"lint": with_steps(Check="skipped", Report="success")}),
        ],
    )
    def test_not_a_failure(self, github, bot, earlier, later):
        pr = github.open_pr(checks={**GREEN, **earlier})
        for _ in range(2):
            pr.run_checks({**GREEN, **later})
        bot.tick()
        assert bot.verdict(pr) == f"needs-fix: {next(iter(earlier))} failed"

    def test_not_a_required_failure_that_may_be_skipped(self, github, bot):
        bot.configure("may_skip = ['test']")
        pr = github.open_pr(checks=RED)
        pr.run_checks(SKIPPED)
        bot.tick()
        assert bot.state(pr) == "needs-fix"

    def test_not_a_success(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        pr.run_checks(SKIPPED)
        bot.tick()
        assert pr.merged

    @pytest.mark.parametrize("later", ["skipped", with_steps(Check="skipped")])
    def test_not_a_run_that_is_still_going(self, github, bot, later):
        pr = github.open_pr(checks={**GREEN, "slow": "pending"})
        first = pr.run
        pr.run_checks({**SKIPPED, "slow": later})
        bot.tick()
        assert bot.verdict(pr) == "checking: waiting for slow"
        first.report({"slow": with_steps(Check="success")})
        bot.tick()
        assert pr.merged

    @pytest.mark.parametrize("later", ["skipped", with_steps(Check="skipped")])
    def test_a_run_that_the_labels_run_cancelled_is_run_again(self, github, bot, later):
        pr = github.open_pr(checks={"test": "cancelled"})
        first = pr.run
        pr.run_checks({"test": later})
        bot.tick()
        assert (pr.merged, first.attempt) == (False, 2)
        first.report(GREEN)
        bot.tick()
        assert pr.merged

    @pytest.mark.parametrize(
        "earlier", ["cancelled", *(with_steps(Install=it, Check="skipped") for it in ("cancelled", "failure"))]
    )
    def test_not_a_run_that_ended_before_the_step_that_a_label_skips(self, github, bot, earlier):
        add_workflow(github, "ci.yml", "labeled, synchronize", "steps: [{if: github.event.action != 'labeled'}]")
        pr = github.open_pr(checks={"test": earlier})
        pr.run_checks({"test": with_steps(Install="success", Check="skipped")})
        bot.tick()
        assert bot.state(pr) in ("rerunning", "needs-fix")

    @pytest.mark.parametrize(
        ("earlier", "later"),
        [
            (with_steps(Check="failure", Upload="success"), with_steps(Check="success", Upload="skipped")),
            (with_steps(Check="cancelled", Deploy="skipped"), with_steps(Check="success", Deploy="skipped")),
            (with_steps(Install="failure", Check="skipped"), with_steps(Install="skipped", Check="success")),
        ],
    )
    def test_a_later_run_that_really_passes_does_replace_a_failure(self, github, bot, earlier, later):
        pr = github.open_pr(checks={"test": earlier})
        pr.run_checks({"test": later})
        bot.tick()
        assert pr.merged

    def test_an_earlier_failure_waits_for_a_later_run_to_reach_that_job(self, github, bot):
        pr = github.open_pr(checks={"build": "success", **RED})
        pr.run_checks({"build": "pending"})
        bot.tick()
        assert bot.state(pr) == "checking"


class TestPushAndPullRequest:
    @pytest.mark.parametrize(
        ("on_push", "on_pull", "state"),
        [
            ("success", "skipped", "merged"),
            ("skipped", "success", "merged"),
            ("failure", "skipped", "needs-fix"),
            ("failure", "success", "needs-fix"),
            ("success", "failure", "needs-fix"),
            ("cancelled", "success", "merged"),
            ("cancelled", "skipped", "rerunning"),
            ("skipped", "skipped", "checking"),
        ],
    )
    def test_the_one_that_ran_counts(self, github, bot, on_push, on_pull, state):
        pr = github.open_pr()
        pr.run_checks({"test": on_push}, event="push")
        pr.run_checks({"test": on_pull})
        bot.tick()
        assert bot.state(pr) == state

    def test_a_pass_on_the_push_did_not_test_main_so_it_is_screened(self, github, bot, clock):
        bot.configure("verify = 'true'\n[promoter]\nsandbox = 'off'")
        clock.sleep(5)
        pr = github.open_pr()
        pr.run_checks(GREEN, event="push")
        pr.run_checks(SKIPPED)
        bot.tick()
        assert bot.state(pr) == "screening"

    @pytest.mark.parametrize(("event", "merges"), [("push", True), ("pull_request", False)])
    def test_a_job_of_that_name_in_another_file_is_a_double_only_on_a_push(self, github, bot, event, merges):
        pr = github.open_pr(checks=SKIPPED)
        pr.run_checks(GREEN, workflow="other.yml", event=event)
        bot.tick()
        assert pr.merged == merges

    def test_another_workflows_job_of_that_name_does_not_excuse_a_drafts_skip(self, github, bot):
        pr = github.open_pr(draft=True, checks=SKIPPED)
        pr.run_checks(GREEN, workflow="docs.yml", event="push")
        bot.tick(3)
        assert bot.verdict(pr) == "checking: test has no result from outside the draft"


class TestReleasing:
    def released(self, github, bot, **on_draft):
        pr = github.open_pr(draft=True, checks=GREEN)
        for name, results in on_draft.items():
            pr.run_checks(results, workflow=f"{name}.yml")
        bot.tick(3, after=5)
        assert (pr.draft, pr.merged) == (False, False)
        return pr

    @pytest.mark.parametrize(
        ("types", "job", "on_draft"),
        [
            (USUAL, UNLESS_DRAFT, {"e2e": {"e2e": "skipped"}}),
            (USUAL, f"steps: [{{run: test, {UNLESS_DRAFT}}}]", {"e2e": {"e2e": with_steps(Check="skipped")}}),
            (USUAL, "if: github.event.action == 'ready_for_review'", {"e2e": {"e2e": "skipped"}}),
            (USUAL, "uses: other/repo/.github/workflows/e2e.yml@v1", {"e2e": {"e2e / run": "success"}}),
            (USUAL, "steps: [{uses: ./.github/actions/e2e}]", {"e2e": {"e2e": "success"}}),
            ("ready_for_review", "runs-on: any", {}),
        ],
    )
    @pytest.mark.parametrize(("result", "state"), [("success", "merged"), ("failure", "needs-fix")])
    def test_an_optional_run_that_it_starts_is_awaited(self, github, bot, types, job, on_draft, result, state):
        add_workflow(github, "e2e.yml", types, job)
        pr = self.released(github, bot, **on_draft)
        assert bot.verdict(pr) == "checking: e2e.yml has not run since the draft was released"
        pr.run_checks({"e2e": result}, workflow="e2e.yml")
        bot.tick()
        assert (bot.state(pr), github.count("MarkDraft")) == (state, 0)

    def test_a_required_job_whose_steps_a_draft_skips_has_not_passed(self, github, bot):
        add_workflow(github, "ci.yml", job=f"steps: [{{run: test, {UNLESS_DRAFT}}}]")
        pr = self.released(github, bot)
        pr.run_checks(GREEN)
        bot.tick()
        assert pr.merged

    def test_so_is_a_workflow_that_the_pull_request_adds(self, github, bot):
        pr = github.open_pr(
            {".github/workflows/new.yml": "on: {pull_request: {types: ready_for_review}}"}, draft=True, checks=GREEN
        )
        bot.tick(3)
        assert bot.verdict(pr) == "checking: new.yml has not run since the draft was released"

    @pytest.mark.parametrize("job", ["runs-on: any", "concurrency: a-${{ github.event.pull_request.draft }}"])
    def test_one_that_the_draft_did_not_change_is_not(self, github, bot, job):
        add_workflow(github, "ci.yml", job=job)
        pr = github.open_pr(draft=True, checks=GREEN)
        bot.tick(2)
        assert pr.merged

    def test_a_draft_release_has_nothing_to_do_with_it(self, github, bot):
        add_workflow(github, "ci.yml", "opened, synchronize", "steps: [{uses: a/release@v1, with: {draft: true}}]")
        pr = github.open_pr(draft=True, checks={**GREEN, "release": "skipped"})
        bot.tick(2)
        assert pr.merged

    def test_nor_is_one_that_is_switched_off(self, github, bot):
        add_workflow(github, "e2e.yml", "ready_for_review")
        github.run_on_main(GREEN, workflow="e2e.yml")
        github.disabled_workflows.add("e2e.yml")
        pr = github.open_pr(draft=True, checks=GREEN)
        bot.tick(2)
        assert pr.merged

    def test_nor_on_a_head_that_was_pushed_later(self, github, bot, clock):
        add_workflow(github, "e2e.yml", "ready_for_review")
        pr = self.released(github, bot)
        clock.sleep(10 * MINUTE)
        pr.push(checks=GREEN)
        bot.tick()
        assert pr.merged

    def test_one_that_a_filter_may_leave_out_gets_two_minutes(self, github, bot):
        add_workflow(github, "e2e.yml", "ready_for_review", filters="paths: [web/**]")
        pr = self.released(github, bot)
        bot.tick(after=2 * MINUTE)
        assert (pr.merged, github.count("MarkDraft")) == (True, 0)

    def test_one_that_never_comes_is_retriggered_once_and_then_a_question(self, github, bot):
        add_workflow(github, "e2e.yml")
        pr = self.released(github, bot, e2e={"e2e": "skipped"})
        bot.tick(5, after=15 * MINUTE)
        assert (pr.merged, github.count("MarkDraft")) == (False, 1)
        assert bot.questions[0].context == "e2e.yml has not run since the draft was released"

    def test_a_labels_run_is_not_taken_for_the_releases(self, github, bot):
        add_workflow(github, "e2e.yml", f"{USUAL}, labeled")
        pr = self.released(github, bot, e2e={"e2e": "skipped", "gate": "success"})
        bot.clock.sleep(70)
        pr.label("size:small")
        pr.run_checks({"e2e": "skipped", "gate": "success"}, workflow="e2e.yml")
        bot.tick()
        assert not pr.merged
        pr.run_checks({"e2e": "success", "gate": "success"}, workflow="e2e.yml")
        bot.tick()
        assert pr.merged

    def test_cheap_checks_need_not_run_twice(self, github, bot):
        bot.configure(required=["lint", "test"])
        add_workflow(github, "ci.yml")
        pr = github.open_pr(draft=True, checks={"lint": "success", **SKIPPED})
        bot.tick(after=5)
        pr.run_checks({"lint": "skipped", **GREEN})
        bot.tick()
        assert pr.merged

    @pytest.mark.parametrize("text", ["on: [", "- a", "[" * 5000, "a: &a [x, x]\nb: &b [*a, *a]\non: *b\njobs: *b"])
    def test_a_file_that_is_no_workflow_stops_nothing(self, github, bot, text):
        pr = github.open_pr({".github/workflows/odd.yml": text}, draft=True, checks=GREEN)
        bot.tick(2)
        assert pr.merged


class TestConvertToDraft:
    @pytest.fixture(params=["owner", "bot"], ids=["by a person", "by the person whose token it is"])
    def pr(self, request, github, bot):
        pr = github.open_pr(checks={"test": "pending"})
        bot.tick()
        pr.to_draft(by=request.param)
        pr.run.report(GREEN)
        bot.tick(3, after=5 * MINUTE)
        return pr

    def test_is_a_hold_that_outlasts_a_push_and_a_restart(self, bot, pr):
        pr.push(checks=GREEN)
        bot.restart()
        bot.tick(2, after=5 * MINUTE)
        assert (pr.draft, bot.state(pr)) == (True, "held")

    @pytest.mark.parametrize("lift", [lambda pr: pr.ready(), lambda pr: (pr.unlabel(MERGE), pr.label(MERGE))])
    def test_until_a_person_lifts_it(self, bot, pr, lift):
        assert not pr.merged
        lift(pr)
        bot.tick(2)
        assert pr.merged

    def test_or_adds_it_again(self, bot, pr):
        Pulls(bot.workspace).add_to_queue([pr.number], [])
        bot.tick(2)
        assert pr.merged

    def test_or_answers_the_question_that_it_becomes(self, bot, pr):
        bot.tick(after=3 * DAY)
        bot.answer("release")
        bot.tick(2)
        assert pr.merged

    def test_it_leaves_the_merge_queue(self, github, bot):
        github.protection.merge_queue = True
        pr = github.open_pr(checks=GREEN)
        bot.tick(2)
        pr.to_draft()
        bot.tick()
        assert not pr.enqueued

    def test_our_own_is_no_hold_even_if_it_was_cut_short(self, github, bot):
        pr = github.open_pr(draft=True, checks=SKIPPED)
        bot.tick()
        github.fail("MarkDraft", applied=True)
        bot.tick(after=3 * MINUTE)
        assert pr.draft
        bot.restart()
        bot.tick()
        assert not pr.draft

        pr.to_draft(by="bot")
        bot.tick()
        assert (pr.draft, bot.state(pr)) == (True, "held")

    def test_a_persons_just_before_ours_stands(self, github, bot):
        pr = github.open_pr(draft=True, checks=SKIPPED)
        bot.tick()
        github.before("PullHandle", lambda: pr.to_draft(by="bot"))
        bot.tick(3, after=3 * MINUTE)
        assert (pr.draft, bot.state(pr)) == (True, "held")


class TestOurOwnLabels:
    def runs_of_a_red_one(self, github, bot, workflow):
        github.use(workflow)
        pr = github.open_pr({"new.txt": "BAD"})
        before = len(github.runs_on[pr.head])
        for _ in range(10):
            github.finish_runs()
            bot.tick(2)
        assert len(pr.comments) == 1
        return pr, len(github.runs_on[pr.head]) - before

    def test_none_is_set_where_it_would_run_all_of_ci_again(self, github, bot):
        pr, runs = self.runs_of_a_red_one(
            github, bot, Workflow({"test": "! grep BAD *.txt"}, on_labels="run", slow=True)
        )
        assert (runs, pr.labels, bot.state(pr)) == (0, [MERGE], "needs-fix")

    def test_it_is_set_once_where_its_run_is_skipped(self, github, bot):
        pr, runs = self.runs_of_a_red_one(
            github, bot, Workflow({"test": "! grep BAD *.txt"}, on_labels="skip", slow=True)
        )
        assert (runs, pr.labels, bot.state(pr)) == (1, [MERGE, NEEDS_FIX], "needs-fix")

    def test_it_does_not_flap_where_the_files_do_not_show_that_it_starts_a_run(self, github, bot):
        workflow = Workflow({"test": "! grep BAD *.txt"}, on_labels="run", slow=True)
        github.workflow = workflow
        pr = github.open_pr({"new.txt": "BAD"})
        for _ in range(10):
            github.finish_runs()
            bot.tick(2)
        assert len(github.runs_on[pr.head]) == 3  # its opening, its approval, and needs-fix


class TestGitHubsOwnWorkflows:
    @pytest.mark.parametrize("fine_grained", [False, True])
    @pytest.mark.parametrize("result", ["failure", "pending"])
    def test_copilots_review_neither_blocks_nor_needs_a_fix(self, github, bot, result, fine_grained):
        github.token.fine_grained = fine_grained
        pr = github.open_pr(checks=GREEN)
        pr.run_checks({"Agent": result}, workflow=COPILOT, event="dynamic")
        bot.tick()
        assert (pr.merged, pr.labels) == (True, [MERGE])

    def test_if_it_is_required_its_failure_goes_to_the_owner(self, github, bot):
        bot.configure(required=["test", "Agent"])
        pr = github.open_pr(checks=GREEN)
        pr.run_checks({"Agent": "failure"}, workflow=COPILOT, event="dynamic")
        bot.tick()
        assert (bot.state(pr), "no commit can cure it" in bot.questions[0].context) == ("needs-owner", True)

    def test_codeql_is_about_the_code(self, github, bot):
        pr = github.open_pr(checks=GREEN)
        pr.run_checks({"Analyze (python)": "failure"}, workflow=CODEQL, event="dynamic")
        bot.tick()
        assert bot.verdict(pr) == "needs-fix: Analyze (python) failed"

    def test_pages_does_not_make_main_red_by_sharing_a_jobs_name(self, github, bot):
        github.run_on_main(RED, workflow="pages/pages-build-deployment", event="dynamic")
        pr = github.open_pr(checks=GREEN)
        bot.tick()
        assert pr.merged
