"""One odd issue, record or check stops nothing else, and nothing waits in silence."""

import json
import sys
import threading

import pytest

from squid_bot import files
from squid_bot.clock import HOUR
from squid_bot.errors import ServiceError
from squid_bot.fleet import setbacks
from squid_bot.fleet.daemon import Daemon
from squid_bot.jobs.job import Job
from tests.support.fleet import BOTH, answer, files_on, held_back, only_question, runs, settle, tick
from tests.support.repository import Repository
from tests.support.waiting import eventually

QUEUED = ["squid:ready"]


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(setbacks, "FIRST_BACKOFF_SECONDS", 0.05)


def test_a_name_that_is_no_text_is_edited_reviewed_resolved_and_merged(repo):
    name = "\"$(printf 'caf\\351.txt')\""
    repo.configure(promoter='review = "agent"', more="[supervisor]\nheavy_slots = 4")
    for words in ("one", "two"):
        repo.queue(f'[ "$SQUID_BOT_TASK" = review ] && echo "VERDICT: approve" || echo {words} > {name}')
    settle(repo)
    assert [item.state for item in repo.project().store.items.all()] == ["merged", "merged"]
    assert ("caf\\xe9.txt",) in [run.start.conflicts for run in runs(repo)]


def test_half_an_emoji_in_an_agents_result_is_no_fault(repo):
    repo.commit({"result.json": json.dumps({"type": "result", "subtype": "success", "result": "Done \ud83d"}) + "\n"})
    agents = "[agents.claude]\ncommand = 'echo hi > new.txt; cat result.json'"
    repo.configure(promoter='review = "checks"', agents=agents)
    repo.queue("")
    settle(repo)
    assert (runs(repo)[0].message, repo.show("new.txt")) == ("Done \ufffd", "hi")


def test_a_file_where_copy_files_needs_a_folder_stops_no_check(repo):
    repo.write({"config/.env": "", ".git/info/exclude": "config/\n"})
    repo.configure(promoter='copy_files = ["config/.env"]')
    repo.queue("rm -r config; echo flat > config")
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert ("new.txt" in files_on(repo), only_question(repo).number) == (True, 3)


def test_a_check_that_cannot_start_fails_only_its_own_pull_request(repo, monkeypatch):
    def copy_files(_settings, _root, checkout):
        if (checkout / "bad.txt").exists() and checkout.name.startswith("checks-"):
            raise NotADirectoryError("no such folder")

    monkeypatch.setattr("squid_bot.jobs.checkouts.copy_files", copy_files)
    repo.configure()
    repo.queue("echo hi > bad.txt")
    repo.queue("echo hi > new.txt")
    settle(repo)
    context = only_question(repo).context
    assert ("new.txt" in files_on(repo), "could not be prepared" in context) == (True, True), context


def test_an_emptied_spec_loses_no_result(repo):
    repo.configure()
    project = repo.project()
    project.local_checks.take_turn(project.heads_on_the_local_forge())
    Job(project.paths.checks / "1.1").wait()
    (project.paths.checks / "1.1/spec.json").write_text("")
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert repo.show("new.txt") == "hi"


def test_a_record_with_an_unknown_state_parks_its_issue_and_its_pull_request(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    (repo.path / "new.txt").unlink()
    unknown = "UPDATE records SET body = json_set(body, '$.state', 'pondering') WHERE kind = 'item'"
    repo.project().store.database.execute(unknown)
    repo.queue("echo hi > other.txt")
    settle(repo)
    assert files_on(repo) & {"new.txt", "other.txt"} == {"other.txt"}
    assert ("cannot be read" in only_question(repo).context, repo.run("status").returncode) == (True, 0)


def test_a_file_that_cannot_be_deleted_holds_up_no_pull_request(repo, monkeypatch):
    def remove_tree(path, real=files.remove_tree):
        if (path / "new.txt").exists():
            raise PermissionError("immutable")
        real(path)

    monkeypatch.setattr(files, "remove_tree", remove_tree)
    repo.configure()
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert (repo.show("new.txt"), repo.project().store.ledger.of_kind("fault")) == ("hi", [])


@pytest.mark.parametrize("body", ["Depends on #999", "Depends on #3"])
def test_an_issue_that_can_never_launch_is_asked_about_beside_other_questions(repo, body):
    repo.configure()
    repo.queue("true")
    repo.queue("true", body=body)
    repo.queue("true", body="Depends on #2")
    settle(repo)
    assert sorted(question.topic for question in repo.project().store.questions.open()) == [
        "promoter:1",
        "promoter:obstacles",
    ]


def test_a_deleted_branch_is_asked_about(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    repo.git("branch", "-D", "squid/issue-1")
    (repo.path / "new.txt").unlink()
    settle(repo)
    assert "branch of PR #2 was deleted" in only_question(repo).context
    answer(repo, "retry")
    assert repo.show("new.txt") == "hi"


@pytest.mark.parametrize("obstacle", ["rebase", "index.lock"])
def test_a_merge_goes_ahead_as_soon_as_the_owners_git_is_done(repo, monkeypatch, obstacle):
    repo.configure()
    if obstacle == "rebase":
        repo.git("-c", "sequence.editor=sed -i 1s/pick/edit/", "rebase", "-i", "HEAD~1")
    else:
        (repo.path / ".git/index.lock").touch()
    repo.queue("echo hi > new.txt")
    assert ("rebasing main" if obstacle == "rebase" else "index.lock exists") in settle(repo)
    repo.git("rebase", "--continue") if obstacle == "rebase" else (repo.path / ".git/index.lock").unlink()
    settle(repo)
    assert repo.show("new.txt") == "hi"


def test_a_brief_template_that_goes_missing_is_one_question(repo):
    repo.configure(promoter='brief_template = "gone.md"')
    for _ in range(3):
        repo.queue("echo hi > new.txt")
    settle(repo)
    assert "gone.md" in only_question(repo).context


def test_up_starts_while_the_forge_is_unreachable(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    issue = github.open_issue(body="RUN echo hi > new.txt", labels=QUEUED)
    github.fail("", None, times=float("inf"))
    up = repo.start("up")
    assert "cannot reach" in up.stdout.readline()
    github.heal()
    eventually(lambda: issue.state == "closed")
    up.terminate()
    assert "Stopped." in up.communicate()[0]


def test_a_run_is_collected_during_an_outage(repo, github, tmp_path):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.open_issue(body=f"RUN until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo hi > new.txt", labels=QUEUED)
    up = repo.start("up")
    eventually(lambda: runs(repo))
    github.fail("", None, times=float("inf"))
    (tmp_path / "go").touch()
    assert eventually(lambda: runs(repo)[0].outcome) == "done"
    up.terminate()
    up.communicate()


def test_unknown_mergeability_puts_no_turn_to_sleep(repo, clock, github):
    repo.write({"squid-bot.toml": '[shepherd]\nrequired_checks = ["test"]'})
    github.start().mergeability_lag = 99
    prs = [github.open_pr(checks={"test": "success"}) for _ in range(12)]
    github.push_main()
    began, project = clock.now(), repo.project(clock)
    tick(project, "integrase")
    assert (project.store.pulls.get(prs[-1].number).state, clock.now()) == ("mergeability-unknown", began)


def test_a_log_that_is_slow_to_come_holds_up_no_other_merge(repo, github, monkeypatch):
    repo.write({"squid-bot.toml": '[shepherd]\nrequired_checks = ["test"]'})
    github.start().open_pr(checks={"test": "failure"})
    green, arrived = github.open_pr(checks={"test": "success"}), threading.Event()
    monkeypatch.setattr(type(repo.project().forge.ci), "job_log", lambda *_: iter([b"" * arrived.wait()]))
    github.on_merge = lambda _: arrived.set()
    Daemon(repo.project(), ["integrase"], lambda _: None).run(until_idle=True)
    assert green.merged


def test_git_uses_the_token_of_the_moment(repo, github, monkeypatch):
    remote = repo.project().clone.remote
    before = remote.env()
    monkeypatch.setenv("GH_TOKEN", "another-dummy")
    assert remote.env() != before


def test_issue_add_in_a_worktree_reaches_the_fleets_own_queue_unless_an_agent_runs_it(repo):
    repo.configure()
    repo.queue("squid-bot issue add Mine 2> refusal.txt; comms-bot ask Which?")
    settle(repo)
    worktree = Repository(repo.project().paths.worktrees / "issue-1")
    assert "an agent cannot operate the fleet" in (worktree.path / "refusal.txt").read_text()
    worktree.squid("issue", "add", "By hand")
    assert [issue["title"] for issue in repo.json("issue", "list")] == ["Edit", "By hand"]


def test_an_outage_is_asked_about_once(repo, clock):
    def unreachable(**_):
        raise ServiceError("502")

    repo.configure()
    project = repo.project(clock)
    project.forge.snapshot = unreachable
    for _ in range(6):
        tick(project)
        clock.sleep(HOUR)
        for question in project.store.questions.open():
            project.store.questions.answer(question.id, "ok")
    assert (project.store.questions.get(1).state, project.store.questions.get(2)) == ("applied", None)


def test_a_fault_that_the_ledger_has_no_room_for_is_shown_once(repo):
    repo.configure()
    project, shown = repo.project(), []
    project.store.database.execute("PRAGMA max_page_count = 1")
    daemon = Daemon(project, BOTH, shown.append)

    def fill_to_the_last_byte(**_):
        while True:
            project.store.ledger.add("note", None, "word " * 100)

    project.forge.snapshot = fill_to_the_last_byte
    project.store.ledger.add_unless_repeated = lambda *_: fill_to_the_last_byte()
    for _ in range(3):
        daemon.one_pass()
    assert [event.kind for event in shown] == ["fault"]


def test_a_command_that_hangs_in_its_slot_is_no_sign_of_life(repo):
    repo.configure(promoter="max_silent_minutes = 0.02")
    repo.queue("heavy-run sleep 600")
    settle(repo)
    assert "showed no sign of life" in only_question(repo).context


def test_another_system_is_refused(monkeypatch, capsys):
    from squid_bot.cli.exits import exit_code_of

    monkeypatch.setattr(sys, "platform", "darwin")
    assert (exit_code_of("squid-bot", lambda: 0), "only on Linux" in capsys.readouterr().err) == (2, True)
