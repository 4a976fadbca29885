"""What the loops rely on, held against every forge. tests/real runs the same tests on a real Gitea."""

import pytest

from squid_bot.errors import NotFound, Refused
from squid_bot.forge.protocol import Stale
from tests.support.fleet import finish_checks

JOBS = {"lint": "true", "test": "! grep BAD *.txt"}
LOCAL_CHECKS = f"[checks.lint]\nrun = 'true'\ndraft = true\n[checks.test]\nrun = '{JOBS['test']}'"


class Site:
    """A forge, and its owner's ways of pushing."""

    prefix = ""  # of its checks' names

    def __init__(self, repo, remote):
        self.repo, self.remote = repo, remote
        self.project = repo.project()
        self.forge = self.project.forge

    def push(self, files, branch="topic"):
        head = self.repo.commit(files) if branch == "main" else self.repo.commit_on(branch, files)
        if self.remote:
            self.repo.git("push", "--quiet", "origin", branch)
        return head

    def open_ready(self, files, body=""):
        head, number = self.push(files), self.forge.open_draft("topic", "Change", body)
        self.forge.set_draft(number, False)
        return number, head

    def finish_checks(self):
        finish_checks(self.forge)

    def results(self, number):
        self.finish_checks()
        checks = self.forge.pull_request(number).checks.checks
        return {check.name.removeprefix(self.prefix): check.state for check in checks}


@pytest.fixture(params=["local", "github"])
def site(request, repo):
    if request.param == "local":
        repo.configure(LOCAL_CHECKS)
    else:
        request.getfixturevalue("github").host(repo, JOBS, on_drafts=["lint"])
    return Site(repo, remote=request.param == "github")


def test_issues_are_listed_by_label_with_who_set_it_and_their_pull_requests(site):
    forge = site.forge
    first, second, third = (
        forge.create_issue(f"“{n}” $(id)", "Body", labels) for n, labels in enumerate(["a", "b", ""])
    )
    number, _ = site.open_ready({"new.txt": "fine"}, f"Closes #{second}")
    assert [issue.number for issue in forge.issues()] == [first, second, third]
    assert [(it.title, it.open_prs) for it in forge.issues(["b", "a"])] == [("“0” $(id)", ()), ("“1” $(id)", (number,))]
    assert (forge.issue(first).labels["a"].by_writer, forge.issue(first).edited_by_stranger_at) == (True, None)

    forge.close_issue(first)
    assert (forge.state_of(first), forge.issue(first).state, forge.issues(["a"])) == ("closed", "closed", [])


def test_a_number_of_the_wrong_kind_or_of_nothing_is_not_found(site):
    forge = site.forge
    issue, (pr, _) = forge.create_issue("Title", "", []), site.open_ready({"new.txt": "fine"})
    calls = [(forge.issue, pr), (forge.close_issue, pr), (forge.pull_request, issue), (forge.diff, issue)]
    calls += [(forge.state_of, 99), (forge.comments, 99), (forge.add_label, 99, "a"), (forge.remove_label, 99, "a")]
    calls += [(forge.edit_comment, 99, "text"), (forge.ci.jobs, 99), (lambda job: list(forge.ci.job_log(job)), 99)]
    for call, *arguments in calls:
        with pytest.raises(NotFound):
            call(*arguments)
    assert forge.snapshot(only=99).pull_requests == ()


@pytest.mark.parametrize("label", ["a/b?c#d %41 🦑", ".."])
def test_labels_of_any_name_can_be_added_and_removed_twice(site, label):
    number = site.forge.create_issue("Title", "", [])
    for change, expected in ((site.forge.add_label, [label]), (site.forge.remove_label, [])):
        change(number, label)
        change(number, label)
        assert list(site.forge.issue(number).labels) == expected


def test_several_labels_come_off_at_once_and_the_others_stay(site):
    number = site.forge.create_issue("Title", "", ["a", '"} 🦑', "kept"])
    for _ in range(2):
        site.forge.remove_labels(site.forge.issue(number), ["a", '"} 🦑', "absent"])
        assert list(site.forge.issue(number).labels) == ["kept"]


def test_our_comment_is_known_as_ours_and_can_be_edited(site):
    number = site.forge.create_issue("Title", "", [])
    site.forge.add_comment(number, "First")
    site.forge.edit_comment(site.forge.comments(number)[0].id, "Second")
    assert [(it.body, it.ours, it.by_writer) for it in site.forge.comments(number)] == [("Second", True, True)]


def test_a_draft_gets_the_cheap_checks_then_all_and_a_rerun_repeats_what_failed(site):
    forge, head = site.forge, site.push({"new.txt": "BAD"})
    number = forge.open_draft("topic", "Change", "")
    assert site.results(number) == {"lint": "success", "test": "skipped"}
    assert forge.pull_request(number).checks.runs[0].on_draft
    with pytest.raises(Refused, match="draft"):
        forge.merge(number, head, forge.snapshot().base.tip, "squash", "Change", "")

    forge.set_draft(number, False)
    assert site.results(number) == {"lint": "success", "test": "failure"}
    checks = forge.pull_request(number).checks
    (run,), (failed,) = checks.runs, checks.named(f"{site.prefix}test")
    assert (run.on_draft, run.finished, run.head) == (False, True, head)
    assert b"new.txt:BAD" in b"".join(forge.ci.job_log(failed.job_id))
    assert forge.ci.job_details(failed.job_id).annotations == ()

    forge.ci.rerun_failed(run.id)
    site.results(number)
    jobs = [(job.name.removeprefix(site.prefix), job.attempt) for job in forge.ci.jobs(run.id)]
    assert jobs == [("lint", 1), ("test", 1), ("test", 2)]
    assert {it.id: it.attempt for it in forge.ci.workflow_runs(run.created_at, run.created_at + 1)}[run.id] == 2
    assert run.id not in [it.id for it in forge.ci.workflow_runs(0, run.created_at)]


def test_a_merge_is_pinned_squashes_and_closes_the_issue(site):
    forge = site.forge
    issue = forge.create_issue("Add", "", [])
    number, judged = site.open_ready({"new.txt": "fine"}, f"Closes #{issue}")
    head = site.push({"new.txt": "slipped in"})
    with pytest.raises(Stale):
        forge.merge(number, judged, forge.snapshot().base.tip, "squash", "Add it", "")
    assert "+slipped in" in forge.diff(number)

    before = forge.snapshot().base.tip
    forge.merge(number, head, forge.snapshot().base.tip, "squash", "Add it", "Why")
    pr, snapshot = forge.find_pull_request("topic"), forge.snapshot()
    assert (pr.state, forge.state_of(number), forge.state_of(issue)) == ("merged", "merged", "closed")
    assert [commit.sha for commit in snapshot.base.commits[:2]] == [pr.merge_commit, before]
    assert (snapshot.pull_requests, site.project.clone.fetch("main")) == ((), pr.merge_commit)


def test_a_conflict_is_unmergeable_and_closing_is_not_merging(site):
    number, head = site.open_ready({"notes.txt": "theirs\n"})
    site.push({"notes.txt": "ours\n"}, "main")
    assert site.forge.snapshot().pull_requests[0].mergeable is False
    with pytest.raises(Refused):
        site.forge.merge(number, head, site.forge.snapshot().base.tip, "squash", "Change", "")
    with pytest.raises(Refused):
        site.forge.open_draft("topic", "Again", "")

    site.forge.close_pull_request(number)
    assert (site.forge.state_of(number), site.forge.find_pull_request("other")) == ("closed", None)


def test_only_the_forges_own_merge_of_main_is_a_branch_update(site):
    forge, (number, first) = site.forge, site.open_ready({"new.txt": "fine"})
    second = site.push({"new.txt": "more"})
    site.push({"other.txt": "main"}, "main")
    with pytest.raises(Stale):
        forge.update_branch(number, first)
    forge.update_branch(number, second)
    updated = forge.pull_request(number).head
    assert [forge.is_branch_update(*pair) for pair in ((second, updated), (first, second))] == [True, False]


def test_a_diff_keeps_its_line_endings(site):
    number, _ = site.open_ready({"new.txt": "one\r\ntwo\r\n"})
    assert site.forge.diff(number).endswith("+one\r\n+two\r")
