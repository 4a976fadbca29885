"""What a merge costs in requests to GitHub, and that nothing is missed for the saving."""

import pytest

from squid_bot.errors import Refused
from squid_bot.forge import lookups
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.forge import GitHubForge
from squid_bot.forge.protocol import Stale
from squid_bot.jobs.job import Job
from tests.support.fleet import daemon_of, tick
from tests.support.github.bot import Bot
from tests.support.github.rest import Reply

GREEN = {"test": "success"}
OWN_BRANCH = "squid/issue-1"
RUNS_ON_LABELS = "on:\n  pull_request:\n    types: [labeled]\njobs:\n  test: {}\n"


@pytest.fixture
def forge(github, clock):
    github.start(GREEN)
    return GitHubForge(Address.find(github.slug, None), clock, required=["test"])


@pytest.fixture
def project(repo, github, clock):
    repo.configure(checks="")
    github.host(repo, {"lint": "true", "test": "true"}, on_drafts=["lint"])
    return repo.project(clock)


def take_turns(project, clock, until):
    """Each run ends between two passes, however busy the machine is."""
    for _ in range(12):
        clock.sleep(1)
        tick(project)
        for run in project.store.runs.all():
            Job(project.paths.runs / str(run.id)).wait()
        if until():
            return
    raise AssertionError(project.store.items.all())


def queue(github, name):
    return github.open_issue(body=f"RUN echo hi > {name}.txt", labels=["squid:ready"])


class TestTheFleet:
    def test_the_requests_of_a_merge_by_kind(self, project, github, clock):
        first = queue(github, "first")  # which also pays for what is asked only once
        take_turns(project, clock, until=lambda: not first.labels)
        before, issue = github.requests_by_kind(), queue(github, "second")

        take_turns(project, clock, until=lambda: not issue.labels)

        assert (issue.state, github.pulls[-1].merged, len(github.pulls[-1].comments)) == ("closed", True, 1)
        assert github.requests_by_kind() - before == {
            "POST /graphql Issues": 5,  # the readings, which all issues share
            "POST /graphql Pass": 5,
            "POST /issues/N/labels": 2,
            "GET /issues/N/comments": 1,
            "GET /pulls": 1,
            "POST /pulls": 1,
            "POST /graphql OnePull": 4,  # once open, before the merge, after it, and for the receipt
            "POST /issues/N/comments": 1,
            "POST /graphql MarkReady": 1,
            "POST /graphql BeforeMerging": 1,
            "PUT /pulls/N/merge": 1,
            "PATCH /issues/comments/N": 1,
            "POST /graphql Unlabel": 1,
        }

    def test_a_reading_that_is_wanted_anyway_needs_no_look_for_change(self, project, github):
        reader = daemon_of(project).turns.reader
        assert reader.read_if_due()
        assert github.count("GET .*/issues$") == 0

    @pytest.mark.parametrize("write", ["POST .*/pulls$", "POST .*/comments", "MarkReady", "PATCH", "Unlabel"])
    def test_a_write_whose_reply_is_lost_is_not_doubled(self, project, github, clock, write):
        issue = queue(github, "new")
        github.fail(write, None, applied=True)

        take_turns(project, clock, until=lambda: project.store.items.get(issue.number).state == "merged")

        (pr,) = github.pulls
        assert (github.count(write), len(pr.comments), issue.labels) == (1, 1, [])

    @pytest.mark.parametrize(
        "objection",
        [
            lambda issue, pr: pr.comment("/squid fix the name"),
            lambda issue, pr: issue.unlabel("squid:ready"),
            lambda issue, pr: issue.close(),
        ],
    )
    def test_an_objection_after_the_shared_reading_stops_the_merge(self, project, github, clock, objection):
        issue = queue(github, "new")
        take_turns(project, clock, until=lambda: github.pulls and not github.pulls[0].draft)
        (pr,) = github.pulls
        github.before("OnePull", lambda: objection(issue, pr))
        looks = github.count("OnePull")

        tick(project)

        assert (github.count("OnePull") - looks, pr.merged) == (1, False)


class TestWhatComesWithAReading:
    def test_a_command_behind_many_comments_is_found(self, github, forge):
        pr = github.open_pr(branch=OWN_BRANCH)
        for text in (*["Hmm"] * 10, "/squid fix the name"):
            pr.comment(text)
        requests, _ = lookups.requests_on(forge, forge.pull_request(pr.number), ())
        assert list(requests.values()) == [*["owner wrote: Hmm"] * 10, "owner asks: the name"]

    def test_a_strangers_command_counts_for_nothing(self, github, forge):
        github.open_pr(branch=OWN_BRANCH).comment("/squid fix the name", by="stranger")
        (pr,) = forge.snapshot(with_comments=True).pull_requests
        assert (len(pr.comments), lookups.requests_on(forge, pr, ())) == (1, ({}, []))

    def test_another_issue_that_it_closes_is_not_taken_for_its_own(self, github, forge):
        other, own = github.open_issue(), github.open_issue()
        pr = forge.pull_request(github.open_pr(branch=OWN_BRANCH, body=f"Closes #{other.number}").number)
        assert (pr.issue.number, lookups.issue_of(forge, pr, own.number).number) == (other.number, own.number)

    def test_a_fault_in_its_issue_spoils_neither(self, github, forge):
        issue = github.open_issue()
        issue.blocked_by.append(github.open_elsewhere("private/b#1"))
        pr = forge.pull_request(github.open_pr(branch=OWN_BRANCH, body="Closes #1").number)
        assert (pr.checks.unreadable, lookups.issue_of(forge, pr, 1)) == (None, forge.issue(1))

    def test_a_full_page_with_comments_costs_one_point(self, github, forge):
        for _ in range(19):
            github.open_pr(labels=())
        forge.snapshot()
        before = github.charged["graphql"]
        forge.snapshot(with_comments=True)
        assert github.charged["graphql"] - before == 1

    def test_workflows_are_listed_again_only_when_they_change(self, github, forge):
        def labels_start_jobs(files):
            github.push_main(files)
            return forge.ci.label_starts_jobs(forge.snapshot().base.tip)

        changes = ({"a.txt": "a"}, {"b.txt": "b"}, {".github/workflows/ci.yml": RUNS_ON_LABELS})
        assert list(map(labels_start_jobs, changes)) == [False, False, True]
        assert github.count("workflows$") == 2

    def test_a_folder_that_a_reading_fails_to_show_is_not_taken_as_absent(self, github, forge):
        def spoil(serve):
            reply, path = serve(), ["repository", "ref", "target", "workflowFolder"]
            reply.body["data"]["repository"]["ref"]["target"]["workflowFolder"] = None
            return Reply(200, {**reply.body, "errors": [{"message": "Something went wrong", "path": path}]})

        github.push_main({".github/workflows/ci.yml": RUNS_ON_LABELS})
        github.intercept("Pass", spoil)
        assert forge.ci.label_starts_jobs(forge.snapshot().base.tip)


def test_a_result_that_went_and_came_back_is_noticed_after_a_reading_without_a_look(github, forge):
    pr = github.open_pr(checks=GREEN)
    pr.status("coverage", "failure")
    forge.snapshot()
    forge.poll()
    forge.snapshot()
    pr.status("coverage", "pending")
    forge.snapshot()
    pr.status("coverage", "failure")
    assert [forge.poll(), forge.poll()] == [True, False]


def test_a_refused_release_is_a_fault_only_if_it_is_still_a_draft(github, forge):
    pr = github.open_pr(draft=True)
    seen = forge.pull_request(pr.number)
    github.intercept("MarkReady", lambda _: Reply(200, {"errors": [{"type": "UNPROCESSABLE", "message": "No"}]}), 2)
    with pytest.raises(Refused):
        forge.release_draft(seen)
    pr.ready()
    forge.release_draft(seen)


class TestTheLimitOnWrites:
    def merge(self, github, forge, pr):
        forge.merge(pr.number, pr.head, github.main, "squash", "Title", "")

    def test_a_merge_does_not_wait_behind_comments(self, github, forge, clock):
        pr, began = github.open_pr(), clock.now()
        for _ in range(60):
            forge.add_comment(pr.number, "Hello")
        self.merge(github, forge, pr)
        assert (pr.merged, clock.now()) == (True, began)

    def test_a_merge_that_had_to_wait_is_judged_again(self, github, forge):
        pr = github.open_pr()
        with forge._client.for_merging():
            for _ in range(75):
                forge.add_comment(pr.number, "Hello")
        with pytest.raises(Stale, match="limit on writes"):
            self.merge(github, forge, pr)
        assert not pr.merged
        self.merge(github, forge, pr)
        assert pr.merged

    def test_nothing_is_read_for_a_merge_while_another_hangs(self, github, forge, clock, tmp_path):
        bot, pr = Bot(tmp_path, clock), github.open_pr(checks=GREEN)
        with bot.integrase.merge_lock.held(0):
            bot.tick()
        assert (github.count("OnePull"), pr.merged) == (0, False)
        bot.tick()
        assert pr.merged


def test_a_scan_for_flakes_does_not_ask_about_each_day_without_runs(github, forge, clock, tmp_path):
    Bot(tmp_path, clock).workspace.flake_history.refresh()
    assert github.count("actions/runs$") == 4
