"""Requests that fail, some of them after taking effect, and a disk that is full."""

import errno

import pytest

from squid_bot.errors import NoRoom, ServiceError
from squid_bot.forge import labels
from squid_bot.jobs.job import Job
from tests.support.fleet import daemon_of, tick

QUEUED = ["squid:ready"]


@pytest.fixture
def project(repo, github, clock):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    return repo.project(clock)


def edit(project, github, name):
    """An issue whose run has ended, and is yet to be collected."""
    issue = github.open_issue(body=f"RUN echo hi > {name}", labels=QUEUED)
    tick(project, "promoter")
    Job(project.paths.runs / str(project.store.items.get(issue.number).run)).wait()
    return issue


def test_a_failed_request_for_one_issue_neither_stops_the_next_nor_counts_against_it(project, github):
    first = edit(project, github, "a.txt")
    second = github.open_issue(body="RUN true", labels=QUEUED)
    github.fail("POST .*/pulls$", applied=True)

    with pytest.raises(ServiceError, match="502"):
        daemon_of(project, "promoter").once()

    assert project.store.items.get(second.number).state == "running"
    tick(project, "promoter")
    (pr,) = github.pulls
    assert (project.store.items.get(first.number).pr, project.store.setbacks.all()) == (pr.number, [])


def test_a_pull_request_whose_opening_seemed_to_fail_is_closed_with_its_issue(project, github):
    issue = edit(project, github, "a.txt")
    github.fail("POST .*/pulls$", applied=True)
    with pytest.raises(ServiceError):
        daemon_of(project, "promoter").once()
    issue.close()

    tick(project, "promoter")

    assert [pr.state for pr in github.pulls] == ["closed"]


def test_a_full_disk_is_charged_to_no_issue(project, github, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    issue = edit(project, github, "a.txt")
    with monkeypatch.context() as patched:
        patched.setattr(project.runner, "collect", no_room)
        for _ in range(6):
            with pytest.raises(NoRoom):
                daemon_of(project, "promoter").once()

    tick(project, "promoter")
    assert (project.store.items.get(issue.number).state, project.store.questions.open()) == ("in_pr", [])


@pytest.mark.parametrize("use", ["none", "pushed to", "built on"])
def test_a_merged_branch_is_deleted_unless_someone_uses_it(project, github, use):
    issue = edit(project, github, "a.txt")
    tick(project, "promoter")
    (pr,) = github.pulls
    pr.merge()
    if use == "pushed to":
        github.bare.move(pr.branch, github.bare.commit_files(pr.head, {"more.txt": "more\n"}, "More"))
    elif use == "built on":
        github.open_pr(base=pr.branch, labels=())

    tick(project, "promoter")

    assert (project.store.items.get(issue.number).state, bool(github.bare.tip(pr.branch))) == ("merged", use != "none")


def test_git_reads_again_after_a_server_error_and_never_repeats_a_push(repo, github):
    clone = repo.project().clone
    github.start()
    github.fail("git-upload-pack", times=2)
    tip = clone.fetch("main")
    github.fail("POST .*git-receive-pack", applied=True)

    with pytest.raises(ServiceError):
        clone.push(tip, "topic")

    assert (clone.remote_tip("topic"), github.count("POST .*git-receive-pack")) == (tip, 1)


def test_a_label_that_cannot_be_made_just_now_does_not_keep_the_fleet_from_starting(project, github):
    github.fail("POST .*/labels$")
    project.forge.prepare()
    assert len(github.labels) == len(labels.APPEARANCE) - 1
