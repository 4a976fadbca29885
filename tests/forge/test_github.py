"""What is GitHub's own: addresses, tokens, limits, paging, and noticing change."""

import pytest

from squid_bot.clock import DAY
from squid_bot.errors import NotFound, ServiceError, UsageError
from squid_bot.fleet.repository import Repository
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.forge import GitHubForge
from squid_bot.forge.model import Annotation
from tests.support.github.ci import Failed, Run
from tests.support.github.rest import Reply
from tests.support.github.server import TOKEN, Token

GREEN, PENDING = {"test": "success"}, {"test": "pending"}


@pytest.fixture
def forge(github, clock):
    github.start(GREEN)
    return GitHubForge(Address.find(github.slug, None), clock, required=["test"])


class TestAddress:
    @pytest.mark.parametrize(
        "origin",
        ["https://github.com/a/b.c", "git@github.com:a/b.c.git", "ssh://git@ssh.github.com:443/a/b.c.git/"],
    )
    def test_the_slug_comes_from_the_origin(self, origin):
        expected = Address("a/b.c", "https://api.github.com", "https://api.github.com/graphql", "https://github.com")
        assert Address.find(None, origin) == expected

    @pytest.mark.parametrize("origin", [None, "/srv/a/b", "git@gitlab.com:a/b", "https://github.com.example.org/a/b"])
    def test_another_origin_is_no_github(self, origin):
        assert Address.find(None, origin) is None

    @pytest.mark.parametrize(
        ("variable", "value", "api", "graphql"),
        [
            ("GH_HOST", "git.example", "https://git.example/api/v3", "https://git.example/api/graphql"),
            ("GH_HOST", "x.ghe.com", "https://api.x.ghe.com", "https://api.x.ghe.com/graphql"),
            (
                "GITHUB_API_URL",
                "https://git.example/api/v3/",
                "https://git.example/api/v3",
                "https://git.example/api/graphql",
            ),
        ],
    )
    def test_enterprise_hosts(self, monkeypatch, variable, value, api, graphql):
        monkeypatch.setenv(variable, value)
        address = Address.find("a/b", None)
        assert (address.api, address.graphql) == (api, graphql)
        assert Address.find(None, f"git@{address.host}:a/b.git") == address

    def test_the_token_comes_from_the_environment_else_from_gh(self, monkeypatch, tmp_path):
        (tmp_path / "gh").write_text('#!/bin/sh\necho "for-$4"')
        (tmp_path / "gh").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        found = [Address.find("a/b", None).token().secret]
        for name in ("GH_ENTERPRISE_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"):
            monkeypatch.setenv(name, name)
            found.append(Address.find("a/b", None).token().secret)
        assert found == ["for-github.com", "for-github.com", "GITHUB_TOKEN", "GH_TOKEN"]

    def test_git_gets_the_token_through_its_environment_alone(self, github, tmp_path):
        github.start()
        clone = Repository(tmp_path).clone
        tip = clone.fetch("main")
        clone.push(tip, "squid/copy")
        assert (github.bare.tip("squid/copy"), clone.remote.url) == (tip, f"{github.url}/acme/widgets.git")
        assert TOKEN not in (clone.path / "config").read_text()


class TestFaults:
    @pytest.mark.parametrize("status", [502, None])
    def test_a_read_is_repeated_and_a_write_is_not(self, github, forge, status):
        issue = github.open_issue()
        github.fail("GET .*/comments", status, times=2)
        assert forge.comments(issue.number) == []

        github.fail("POST .*/comments", status, applied=True)
        with pytest.raises(ServiceError):
            forge.add_comment(issue.number, "Once")
        assert len(issue.comments) == 1

    def test_a_page_that_times_out_is_asked_for_in_halves(self, github, forge):
        for _ in range(12):
            github.open_pr(labels=[])
        github.fail("Pass", 504, times=2)
        assert [pr.number for pr in forge.snapshot().pull_requests] == list(range(1, 13))
        assert github.count("Pass") == 2 + 3

    @pytest.mark.parametrize(
        ("reply", "pause"),
        [
            (Reply(429, {"message": "Slow down"}, {"Retry-After": "30"}), 30),
            (Reply(403, {"message": "You have exceeded a secondary rate limit."}), 60),
            (Reply(200, {"errors": [{"type": "RATE_LIMIT", "message": "API rate limit exceeded"}]}), 60),
        ],
    )
    def test_nothing_is_sent_during_a_secondary_limit(self, github, forge, clock, reply, pause):
        github.intercept("graphql", lambda _: reply)
        for _ in range(2):
            with pytest.raises(ServiceError, match="secondary rate limit") as raised:
                forge.issues()
        assert (raised.value.retry_at, github.count()) == (clock.now() + pause, 1)
        clock.sleep(pause)
        assert forge.issues() == []

    def test_a_burst_of_writes_stays_under_the_secondary_limit(self, github, forge, clock):
        issue, began = github.open_issue(), clock.now()
        for _ in range(61):
            forge.add_comment(issue.number, "Hello")
        assert [note.at - began for note in issue.comments[-2:]] == [0, 60]

    def test_a_new_token_is_picked_up_after_the_old_one_is_rejected(self, github, forge, monkeypatch):
        forge.issues()
        github.tokens = {"renewed": Token()}
        monkeypatch.setenv("GH_TOKEN", "renewed")
        with pytest.raises(ServiceError, match="rejects the token"):
            forge.issues()
        assert forge.issues() == []

    def test_a_missing_base_branch_is_named(self, github, forge, clock):
        with pytest.raises(UsageError, match="no branch 'trunk'"):
            GitHubForge(Address.find(github.slug, None), clock, base="trunk").snapshot()

    def test_a_server_without_run_attempt_is_asked_through_rest(self, github, forge):
        github.open_pr(checks={"test": "failure"}).run.rerun_failed()
        unknown = {"errors": [{"message": "Field 'runAttempt' doesn't exist on type 'WorkflowRun'"}]}
        github.intercept("Pass", lambda _: Reply(200, unknown))
        assert forge.snapshot().pull_requests[0].checks.runs[0].attempt == 2

    def test_the_free_plan_has_no_rules_and_no_drafts(self, github, forge):
        github.protection.free_plan = True
        github.open_pr(branch="topic").close()
        forge.open_draft("topic", "Change", "")
        assert [pr.draft for pr in forge.snapshot().pull_requests] == [False]


class TestReading:
    def test_a_forks_branch_of_the_same_name_is_not_ours(self, github, forge):
        github.open_pr(branch="squid/issue-1", fork=True, by="stranger")
        assert forge.find_pull_request("squid/issue-1") is None

    def test_two_jobs_of_one_name_in_one_run_both_count(self, github, forge):
        run = github.open_pr(checks={"test": "failure"}).run
        run.add_job("test").conclusion = "success"
        assert [check.state for check in forge.pull_request(1).checks.checks] == ["failure", "success"]

    def test_the_commits_of_a_merged_branch_are_not_mains_history(self, github, forge):
        before, pr = github.main, github.open_pr(checks={"test": "failure"})
        pr.merge(method="merge")
        assert [commit.sha for commit in forge.snapshot().base.commits] == [pr.merge_commit, before]

    def test_an_issue_tells_who_labelled_it_and_when_a_stranger_last_changed_it(self, github, forge, clock):
        issue = github.open_issue(by="stranger")
        issue.label("ready", by="triager")
        for change in ({"body": "Other"}, {"title": "Other"}):
            clock.sleep(10)
            issue.edit(**change, by="stranger")
            clock.sleep(10)
            issue.edit(**change, by="owner")
            assert forge.issue(1).edited_by_stranger_at == clock.now() - 10
        assert (forge.issue(1).labels["ready"].by, forge.issue(1).labels["ready"].by_writer) == ("triager", False)

    def test_lists_are_read_to_their_last_page(self, github, forge):
        issues = [github.open_issue() for _ in range(30)]
        for n in range(130):
            issues[0].comment(str(n), by="stranger")
        assert (len(forge.issues()), [(it.body, it.by_writer) for it in forge.comments(1)][-1]) == (30, ("129", False))

    def test_review_notes_are_standing_requests_and_unresolved_threads(self, github, forge):
        pr = github.open_pr(by="stranger")
        pr.review("APPROVED", by="writer")
        pr.review("CHANGES_REQUESTED", "Rename it")
        pr.thread("Settled", resolved=True)
        pr.thread("Typo", line=3, by="stranger")
        notes = [(it.body, it.requests_changes, it.by_writer, it.line) for it in forge.review_notes(pr.number)]
        assert notes == [("Rename it", True, True, None), ("Typo", False, False, 3)]

    def test_a_log_is_fetched_from_a_host_that_refuses_tokens_until_it_expires(self, github, forge):
        job = github.open_pr(checks={"test": Failed("It broke", ("A note",))}).run.job("test")
        assert b"Z It broke" in b"".join(forge.ci.job_log(job.id))
        assert forge.ci.job_details(job.id).annotations == (Annotation("failure", "A note", ".github", 1),)
        job.log = None
        with pytest.raises(NotFound, match="expired"):
            list(forge.ci.job_log(job.id))

    def test_a_window_of_more_than_1000_runs_is_split(self, github, forge, clock):
        clock.sleep(1)
        since, made = clock.now(), []
        for _ in range(1010):
            made.append(Run(github, "0" * 40, "topic").id)
            clock.sleep(60)
        assert [run.id for run in forge.ci.workflow_runs(since, since + DAY)] == made


class TestNoticingChange:
    def settle(self, forge):
        forge.poll()
        forge.snapshot()
        assert not forge.poll()

    @pytest.mark.parametrize(
        "change",
        [
            lambda github, pr: pr.run.report(GREEN),
            lambda github, pr: pr.label("shepherd:hold"),
            lambda github, pr: pr.push(),
            lambda github, pr: github.push_main(),
            lambda github, pr: github.open_issue(),
        ],
    )
    def test_a_change_is_noticed_once(self, github, forge, clock, change):
        pr = github.open_pr(checks=PENDING)
        self.settle(forge)
        clock.sleep(1)
        change(github, pr)
        assert [forge.poll(), forge.poll()] == [True, False]

    @pytest.mark.parametrize("as_check_run", [False, True])
    def test_a_third_partys_result_is_noticed_even_straight_after_a_reading(self, github, forge, as_check_run):
        pr = github.open_pr(checks=GREEN)
        pr.status("coverage", "pending", as_check_run=as_check_run)
        forge.poll()
        forge.snapshot()
        pr.status("coverage", "success", as_check_run=as_check_run)
        assert [forge.poll(), forge.poll()] == [True, False]

    def test_a_slow_run_is_noticed_behind_a_hundred_newer_ones(self, github, forge):
        pr = github.open_pr(checks=PENDING)
        for _ in range(100):
            Run(github, "0" * 40, "other")
        self.settle(forge)
        pr.run.report(GREEN)
        assert forge.poll()

    def test_a_fault_half_way_through_loses_no_news(self, github, forge):
        pr = github.open_pr(checks=PENDING)
        self.settle(forge)
        pr.label("shepherd:hold")
        github.fail("actions/runs", times=3)
        with pytest.raises(ServiceError):
            forge.poll()
        assert forge.poll()

    def test_no_change_costs_no_quota(self, github, forge):
        github.open_pr(checks=GREEN).status("coverage", "pending")
        self.settle(forge)
        before = github.charged.copy()
        assert (forge.poll(), github.charged) == (False, before)
