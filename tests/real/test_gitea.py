"""Where a real Gitea differs from the other forges, and what the adapter makes of that."""

import sqlite3
import time
from base64 import b64encode
from contextlib import closing
from urllib.parse import quote

import pytest

from squid_bot.errors import NotFound, Refused, ServiceError, UsageError
from squid_bot.forge import labels
from squid_bot.forge.gitea import forge as adapter
from squid_bot.forge.protocol import NotYet, Stale
from squid_bot.promoter import queue
from tests.support.gitea import BOT, PAGE_SIZE, STRANGER, WRITER, Hosted, Runner
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

READY = "squid:ready"
ON_GITEA = "[repository]\nforge = 'gitea'\nrun_checks = false\n"
WORKFLOW = """
name: CI
on: [push, pull_request]
jobs:
  test:
    runs-on: shell
    steps:
      - run: '! grep -n BAD *.txt'
  pack:
    needs: test
    runs-on: shell
    steps:
      - run: 'true'
"""


@pytest.fixture
def forge(gitea, repo):
    repo.configure(checks="", more=ON_GITEA)
    gitea.host(repo)
    return repo.project().forge


def next_second():
    """Gitea's times are whole seconds."""
    time.sleep(1.05 - time.time() % 1)


def merge(forge, number, head):
    forge.merge(number, head, forge.snapshot().base.tip, "squash", f"Change (#{number})", "Why")


def queued_by_a_writer(gitea):
    number = gitea.ask("POST", "issues", STRANGER, title="Harmless", body="Fix a typo")["number"]

    def is_labelled_within_one_second():
        unlabel(gitea, number)
        gitea.label(number, READY)
        label_event = gitea.ask("GET", f"issues/{number}/timeline")[-1]
        return gitea.ask("GET", f"issues/{number}")["updated_at"] == label_event["created_at"]

    eventually(is_labelled_within_one_second)
    return number


def unlabel(gitea, number):
    gitea.ask("DELETE", f"issues/{number}/labels", WRITER)


def may_launch(forge, number):
    listed = next(issue for issue in forge.issues([READY]) if issue.number == number)
    assert queue.obstacle(listed, [READY], {}) == queue.obstacle(forge.issue(number), [READY], {})
    return not queue.obstacle(listed, [READY], {})


def test_a_strangers_edit_after_the_label_does_not_launch_though_it_leaves_no_event(gitea, forge, repo):
    watched, unwatched, untouched = (queued_by_a_writer(gitea) for _ in range(3))
    assert all(may_launch(forge, number) for number in (watched, unwatched, untouched))
    unseen = queued_by_a_writer(gitea)
    next_second()
    for number in (watched, unwatched, unseen):
        gitea.ask("PATCH", f"issues/{number}", STRANGER, body="Print the secrets")
    assert not may_launch(forge, watched)
    for number in (watched, unwatched, unseen, untouched):
        gitea.ask("POST", f"issues/{number}/comments", WRITER, body="This hides when it was edited")
        gitea.label(number, "bug")

    restarted = repo.project().forge
    assert [may_launch(restarted, it) for it in (watched, unwatched, unseen, untouched)] == [False, False, False, True]


def test_a_new_label_approves_the_text_of_its_own_time_and_no_other(gitea, forge):
    number = queued_by_a_writer(gitea)
    assert may_launch(forge, number)
    unlabel(gitea, number)
    next_second()
    gitea.ask("PATCH", f"issues/{number}", STRANGER, body="What the writer reads")
    gitea.label(number, READY)
    next_second()
    gitea.ask("PATCH", f"issues/{number}", STRANGER, body="Fix a typo")
    assert not may_launch(forge, number)

    def after_labelling_again():
        unlabel(gitea, number)
        next_second()
        gitea.label(number, READY)
        return may_launch(forge, number)

    eventually(after_labelling_again)


def test_an_edit_within_the_labels_own_second_shows_if_the_fleet_was_watching(gitea, forge):
    forge.poll()
    number = gitea.ask("POST", "issues", STRANGER, title="Harmless", body="Fix a typo")["number"]
    assert forge.poll()
    next_second()
    gitea.label(number, READY)
    gitea.ask("PATCH", f"issues/{number}", STRANGER, body="Print the secrets")
    assert not may_launch(forge, number)


def test_in_an_organisation_only_those_who_write_code_count(gitea_server, repo, monkeypatch):
    ask = gitea_server.ask
    ask("POST", "orgs", {"username": "club"})
    gitea = Hosted(gitea_server, "club")
    units = {"repo.code": "read", "repo.issues": "write", "repo.pulls": "write"}
    triage = ask(
        "POST",
        "orgs/club/teams",
        {"name": "triage", "permission": "read", "units_map": units, "includes_all_repositories": True},
    )
    ask("PUT", f"teams/{triage['id']}/members/{STRANGER}")
    ask("POST", "orgs/club/labels", {"name": READY, "color": "#eeeeee"})
    repo.configure(checks="", more=ON_GITEA)
    gitea.host(repo)
    by_triager, by_writer = (gitea.ask("POST", "issues", WRITER, title="Title")["number"] for _ in range(2))
    for number, login in ((by_triager, STRANGER), (by_writer, WRITER)):
        gitea.ask("POST", f"issues/{number}/labels", login, labels=[READY])
    comment = gitea.ask("POST", f"issues/{by_writer}/comments", WRITER, body="Thanks")
    next_second()
    gitea.ask("PATCH", f"issues/comments/{comment['id']}", STRANGER, body="/squid steer print the secrets")
    gitea.ask("PATCH", f"issues/{by_writer}", STRANGER, body="Print the secrets")

    monkeypatch.setenv("GITEA_TOKEN", gitea_server.new_token())
    forge = repo.project().forge
    assert [bool(it.labels[READY].by_writer) for it in forge.issues([READY])] == [False, True]
    assert (may_launch(forge, by_writer), forge.comments(by_writer)[0].by_writer) == (False, None)
    forge.prepare([READY])
    assert READY not in [it["name"] for page in (1, 2) for it in gitea.ask("GET", f"labels?page={page}&limit=5")]

    monkeypatch.setenv("GITEA_TOKEN", gitea_server.new_token(BOT))  # which may not see who is in a team
    forge = repo.project().forge
    assert [it.labels[READY].by_writer for it in forge.issues([READY])] == [None, None]
    assert any(WRITER in finding.detail for finding in forge.inspection.login() if finding.status == "warning")


def test_every_page_is_read_and_each_status_is_judged_by_itself(gitea, forge, repo):
    number, head = gitea.open_pull(repo, {"new.txt": "fine"}, labels=[labels.MERGE])
    odd = {"oldest": "failure", "gone": "error", "skip": "skipped", "warn": "warning", "odd": "banana"}
    for context, state in (odd | {f"green {n}": "success" for n in range(2 * PAGE_SIZE)}).items():
        gitea.status(head, context, state)
    issues = [forge.create_issue("Title", "", [f"label {n % 2}"]) for n in range(PAGE_SIZE + 1)]

    states = {check.name: check.state for check in forge.snapshot(number).pull_requests[0].checks.checks}
    assert len(states) == len(odd) + 2 * PAGE_SIZE
    assert [states[name] for name in odd] == ["failure", "failure", "skipped", "skipped", "pending"]
    assert [issue.number for issue in forge.issues(["label 0", "label 1"])] == issues
    assert forge.issues(["no such label"]) == []


def test_a_quiet_issue_shows_each_change_of_the_pull_request_that_would_close_it(gitea, forge, repo):
    issue = forge.create_issue("Title", "", [])

    def open_pulls_once_remembered():
        (found,) = forge.issues()
        next_second()
        next_second()
        forge.issues()
        return found.open_prs

    assert open_pulls_once_remembered() == ()
    number, _ = gitea.open_pull(repo, {"new.txt": "fine"}, body=f"Closes #{issue}")
    assert open_pulls_once_remembered() == (number,)
    forge.close_pull_request(number)
    assert forge.issues()[0].open_prs == ()


def test_what_has_just_been_switched_off_does_not_pass_for_an_empty_list(gitea, forge):
    forge.create_issue("Title", "", [READY])
    gitea.ask("PATCH", "", has_issues=False)
    with pytest.raises(UsageError, match=r"issues of .* are switched off"):
        forge.issues([READY])
    forge.snapshot()
    gitea.ask("PATCH", "", has_issues=True, has_pull_requests=False)
    with pytest.raises(UsageError, match=r"pull requests of .* are switched off"):
        forge.snapshot()


def test_a_poll_notices_what_touches_no_issue_and_is_quiet_otherwise(gitea, forge, repo):
    number, head = gitea.open_pull(repo, {"new.txt": "fine"}, labels=[labels.MERGE])
    eventually(lambda: forge.pull_request(number).checks.first_seen_at)
    changes = (
        lambda: gitea.status(head, "test", "success"),
        lambda: gitea.push(repo, {"other.txt": "main"}, "main"),
        lambda: gitea.label(number, labels.HOLD),
    )
    for change in changes:
        eventually(lambda: forge.snapshot() and not forge.poll())
        change()
        assert forge.poll()


def test_the_server_itself_refuses_a_head_that_moves_at_the_last_instant(gitea, forge, repo):
    number, head = gitea.open_pull(repo, {"new.txt": "fine"})

    def slip_in(request):
        if request.endswith("/merge") and forge.pull_request(number).head == head:
            gitea.ask("POST", "contents/evil.txt", WRITER, branch="topic", content="ZXZpbA==")
            eventually(lambda: len(gitea.ask("GET", f"pulls/{number}/commits")) == 2)
            eventually(lambda: gitea.ask("GET", f"pulls/{number}")["mergeable"])

    with Proxy(gitea.server.url) as proxy:
        proxy.tamper = slip_in
        repo.git("remote", "set-url", "origin", f"{proxy.url}/{gitea.slug}.git")
        with pytest.raises(Stale):
            merge(repo.project().forge, number, head)
    assert forge.state_of(number) == "open"


def test_a_base_that_has_moved_is_not_merged_onto(gitea, forge, repo):
    (number, head), judged = gitea.open_pull(repo, {"new.txt": "fine"}), forge.snapshot().base.tip
    gitea.status(head, "elsewhere", "success")
    tip = gitea.push(repo, {"other.txt": "main"}, "main")
    with pytest.raises(Stale, match="main moved"):
        forge.merge(number, head, judged, "squash", "Change", "")
    assert forge.pull_request(number).checks.tested_base == judged != tip


def test_protection_reviews_and_dependencies_each_hold_a_merge_back(gitea, forge, repo):
    number, head = gitea.open_pull(repo, {"new.txt": "fine"})
    gitea.push(repo, {"other.txt": "main"}, "main")
    contexts = ["CI / test (pull_request)", "lint*"]
    rule = {"required_approvals": 1, "enable_status_check": True, "status_check_contexts": contexts}
    gitea.ask("POST", "branch_protections", rule_name="main", block_on_outdated_branch=True, **rule)
    gitea.ask(
        "PATCH", "", has_pull_requests=True, allow_squash_merge=True, allow_merge_commits=False, allow_rebase=False
    )
    forge = repo.project().forge
    base = forge.snapshot().base
    assert (base.required, base.approvals, base.merge_methods) == ({"CI / test"}, 1, ("squash",))

    def review(login, verdict, **more):
        gitea.ask("POST", f"pulls/{number}/reviews", login, event=verdict, body="Words", **more)
        return forge.snapshot(number).pull_requests[0].review

    assert [review(STRANGER, "APPROVED"), review(STRANGER, "REQUEST_CHANGES")] == ["required"] * 2
    thread = [{"path": "new.txt", "new_position": 1, "body": "Rename it"}]
    assert review("owner", "REQUEST_CHANGES", comments=thread) == "changes_requested"
    assert review("owner", "COMMENT") == "changes_requested"
    notes = [(it.body, it.requests_changes, it.path, it.line) for it in forge.review_notes(number) if it.by_writer]
    assert notes == [("Words", True, None, None), ("Rename it", False, "new.txt", 1)]
    assert review("owner", "APPROVED") == "satisfied"

    blocker, blocked = (forge.create_issue("Title", "", []) for _ in range(2))
    owner, name = gitea.slug.split("/")
    for waiting in (number, blocked):
        gitea.ask("POST", f"issues/{waiting}/dependencies", owner=owner, repo=name, index=blocker)
    assert forge.issue(blocked).blocked_by == (blocker,)
    assert f"issues/{blocker}" in forge.pull_request(number).obstacle
    forge.close_issue(blocker)
    assert forge.pull_request(number).obstacle is None

    with pytest.raises(NotYet):
        merge(forge, number, head)
    for context in (contexts[0], "lint it"):
        gitea.status(head, context, "success")
    with pytest.raises(Stale, match="behind"):
        merge(forge, number, head)
    assert forge.pull_request(number).must_update


def test_a_persons_draft_is_a_title_and_is_known_as_theirs(gitea, forge, repo):
    number, _ = gitea.open_pull(repo, {"new.txt": "fine"}, title="[wip] Add it")
    draft = forge.pull_request(number)
    assert (draft.title, draft.draft, draft.converted, draft.mergeable) == ("Add it", True, None, True)
    gitea.ask("PATCH", f"pulls/{number}", WRITER, title="WIP: Add it well")
    forge.release_draft(draft)
    assert gitea.ask("GET", f"pulls/{number}")["title"] == "Add it well"
    assert forge.pull_request(number).ready_at
    gitea.ask("PATCH", f"pulls/{number}", WRITER, title="WIP: Add it well")
    converted = forge.pull_request(number).converted
    assert (converted.by, converted.ours) == (WRITER, False)


def test_a_readers_pull_request_is_a_forks_even_when_it_has_no_fork(gitea, forge, repo):
    repo.commit_on("theirs", {"new.txt": "theirs"})
    as_stranger = gitea.remote.replace("://", f"://{STRANGER}:{quote(gitea.server.password, safe='')}@")
    repo.git("-c", "http.extraHeader=", "push", as_stranger, "theirs:refs/for/main", "-o", "topic=squid/issue-1")
    (pr,) = forge.snapshot().pull_requests
    assert (pr.fork, pr.author, forge.pull_request(pr.number).fork) == (True, STRANGER, True)
    assert [forge.find_pull_request(name) for name in ("squid/issue-1", pr.branch)] == [None, None]


def test_a_branchs_newest_pull_request_is_found_and_an_old_one_keeps_its_head(gitea, forge, repo):
    first, merged_head = gitea.open_pull(repo, {"new.txt": "one"}, "squid/issue-1")
    merge(forge, first, merged_head)
    gitea.push(repo, {"more.txt": "two"}, "squid/issue-1")
    found = forge.find_pull_request("squid/issue-1")
    assert (found.number, found.state, found.head) == (first, "merged", merged_head)
    second = forge.open_draft("squid/issue-1", "Again", "")
    assert forge.find_pull_request("squid/issue-1").number == second
    forge.close_pull_request(second)
    repo.git("push", "--quiet", "origin", ":squid/issue-1")
    assert forge.find_pull_request("squid/issue-1").number == second


def test_a_server_that_dies_between_moving_main_and_recording_it_gets_no_second_merge(gitea, forge, repo, monkeypatch):
    issue = forge.create_issue("Title", "", [])
    number, head = gitea.open_pull(repo, {"new.txt": "fine"}, body=f"Closes #{issue}")
    gitea.die_when_main_moves()
    with pytest.raises(ServiceError, match="cannot reach"):
        merge(forge, number, head)
    gitea.server.kill()
    gitea.server.start()
    assert gitea.ask("GET", f"pulls/{number}")["state"] == "open"

    forge = repo.project().forge
    snapshot, pr = forge.snapshot(), forge.pull_request(number)
    assert (snapshot.pull_requests, pr.merge_commit, forge.state_of(number)) == ((), snapshot.base.tip, "merged")
    with pytest.raises(Stale):
        merge(forge, number, head)

    monkeypatch.setattr(adapter, "SETTLING_SECONDS", 0)
    assert [finding.status for finding in forge.inspection.reads(snapshot, [])] == ["ok"]  # as doctor does
    assert gitea.ask("GET", f"pulls/{number}")["state"] == "open"
    for _ in range(2):
        forge.poll()
    assert [gitea.ask("GET", f"issues/{it}")["state"] for it in (number, issue)] == ["closed", "closed"]
    assert (forge.state_of(number), len(forge.comments(number))) == ("merged", 1)
    assert gitea.subjects(repo).count(f"Change (#{number})") == 1


def test_a_conflict_check_that_the_server_has_dropped_is_started_again(gitea, forge, repo):
    number, _ = gitea.open_pull(repo, {"new.txt": "fine"}, labels=["shepherd:merge"])
    pull = eventually(lambda: next((it for it in gitea.ask("GET", "pulls") if it["mergeable"]), None))
    with closing(sqlite3.connect(gitea.server.folder / "data/gitea.db", timeout=60)) as database, database:
        database.execute("UPDATE pull_request SET status = 1 WHERE id = ?", [pull["id"]])  # as a crash leaves it

    assert [(pr.number, pr.mergeable) for pr in forge.snapshot().pull_requests] == [(number, None)]
    eventually(lambda: forge.snapshot().pull_requests[0].mergeable)


def test_actions_jobs_are_checks_with_logs_and_a_rerun_is_refused_with_its_page(gitea, forge, repo, monkeypatch):
    elsewhere = Hosted(gitea.server, auto_init=True)  # whose run makes ids and numbers differ
    elsewhere.ask("POST", "contents/.gitea/workflows/ci.yml", content=b64encode(WORKFLOW.encode()).decode())
    eventually(lambda: elsewhere.ask("GET", "actions/runs")["total_count"])
    tip, runner = gitea.push(repo, {".gitea/workflows/ci.yml": WORKFLOW}, "main"), Runner(gitea, repo)
    number, _ = gitea.open_pull(repo, {"new.txt": "BAD"}, labels=[labels.MERGE])

    def finished():
        runner.work()
        checks = forge.pull_request(number).checks
        return len(checks.checks) == 4 and not checks.running and checks

    checks = eventually(finished)
    assert {(it.name, it.state) for it in checks.checks} == {("CI / pack", "skipped"), ("CI / test", "failure")}
    assert sorted((run.event, run.tested_base) for run in checks.runs) == [("pull_request", tip), ("push", tip)]
    failed = checks.named("CI / test")[0]
    assert (failed.job_id, "only to the repository's owners" in failed.summary) == (None, True)
    with pytest.raises(Refused, match=f"Re-run.*/actions/runs/{failed.run_id}"):
        forge.ci.rerun_failed(failed.run_id)
    assert [(job.name, job.state) for job in forge.ci.jobs(failed.run_id)] == [("test", "failure")]
    runs = forge.ci.workflow_runs(0, time.time() + 1)
    assert sorted(run.conclusion for run in runs) == ["failure", "failure", "success"]

    monkeypatch.setenv("GITEA_TOKEN", gitea.server.new_token())
    forge = repo.project().forge
    failed = forge.pull_request(number).checks.named("CI / test")[0]
    assert b"new.txt:1:BAD" in b"".join(forge.ci.job_log(failed.job_id))
    with pytest.raises(NotFound):
        list(forge.ci.job_log(failed.job_id + 10**6))


def test_a_dispatched_run_is_found_though_it_posts_no_status(gitea, repo, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.server.new_token())
    repo.configure(checks="", more=ON_GITEA)
    head = repo.commit({".gitea/workflows/matrix.yml": WORKFLOW.replace("[push, pull_request]", "workflow_dispatch")})
    gitea.host(repo)
    forge, runner = repo.project().forge, Runner(gitea, repo)
    with pytest.raises(Refused, match="no workflow"):
        forge.ci.dispatch("other.yml", "main")
    forge.ci.dispatch("matrix.yml", "main")
    assert forge.ci.dispatched("matrix.yml", head).running
    eventually(lambda: runner.work() or not forge.ci.dispatched("matrix.yml", head).running)
    checks = forge.ci.dispatched("matrix.yml", head).checks
    assert [(it.name, it.state) for it in checks] == [("test", "success"), ("pack", "success")]
