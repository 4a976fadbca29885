"""What the owner has said holds, whatever happens before the fleet next looks."""

import pytest

from squid_bot.clock import HOUR
from tests.support.fleet import answer, brief_of, files_on, finish_checks, held_back, only_question, runs, settle, tick

ANSWERED = 'grep -q "owner [a]nswered" "$SQUID_BOT_BRIEF"'
ASKS = f"if {ANSWERED}; then echo hi > new.txt; else comms-bot ask Which? --option A --option B --option C; fi"
NO_FIX = '[ "$SQUID_BOT_TASK" = fix ] || echo BAD > new.txt'


def reply(repo, words):
    repo.squid("answer", only_question(repo).id, words)


def test_drop_beats_a_push_that_comes_before_the_next_turn(repo):
    repo.configure()
    repo.queue(NO_FIX)
    settle(repo)
    reply(repo, "drop")
    repo.commit_on("squid/issue-1", {"new.txt": "good\n"})
    settle(repo)
    assert repo.project().forge.state_of(2) == "closed"


def test_a_note_with_send_back_survives_a_push(repo):
    repo.configure(promoter='review = "owner"')
    repo.queue("echo hi >> new.txt")
    settle(repo)
    reply(repo, "retry: use tabs")
    repo.commit_on("squid/issue-1", {"formatted.txt": "by a bot\n"})
    settle(repo)
    assert "use tabs" in brief_of(repo, runs(repo)[-1])


def test_a_dropped_pull_request_does_not_merge_before_the_promoter_has_looked(repo, tmp_path):
    repo.configure(f"[checks.test]\nrun = 'test ! -e new.txt || test -e {tmp_path}/mended'")
    repo.queue(NO_FIX)
    settle(repo)
    reply(repo, "drop")
    (tmp_path / "mended").touch()
    forge = repo.project().forge
    forge.ci.rerun_failed(forge.pull_request(2).checks.runs[0].id)
    finish_checks(forge)
    repo.run("run", "--once", program="integrase-bot")
    assert "new.txt" not in files_on(repo)


def test_drop_is_an_answer_to_a_question_with_three_options(repo):
    repo.configure()
    repo.queue(ASKS)
    settle(repo)
    answer(repo, "drop")
    assert (repo.project().store.items.get(1).state, len(runs(repo))) == ("dropped", 1)


@pytest.mark.parametrize("words", ["drop, not needed", "pause", "Drop this one please"])
def test_words_that_are_meant_for_the_fleet_do_not_go_to_the_agent(repo, words):
    repo.configure()
    repo.queue(ASKS)
    settle(repo)
    assert repo.run("answer", 1, words).returncode == 2


def test_a_dependency_that_the_owner_reverted_is_not_done(repo):
    repo.configure()
    repo.queue("echo hi > first.txt")
    settle(repo)
    repo.git("revert", "--no-edit", "HEAD")
    repo.queue("echo hi > new.txt", body="Depends on #1")
    settle(repo)
    assert "closed without being done" in only_question(repo).context


def test_retrying_an_issue_puts_no_word_in_the_owners_mouth(repo):
    repo.configure()
    repo.queue(ASKS)
    settle(repo)
    repo.squid("issue", "retry", 1)
    settle(repo)
    assert "answered:\nUse your own judgement." in brief_of(repo, runs(repo)[1])


@pytest.fixture
def orphaned(repo):
    """Issue 2 depends on issue 1, which got stuck and was closed."""
    repo.configure()
    repo.queue("true")
    repo.queue("echo hi > new.txt", body="Depends on #1")
    settle(repo)
    repo.squid("issue", "close", 1)
    settle(repo)
    return repo


@pytest.mark.parametrize(("choice", "merges"), [("Go ahead", True), ("drop", False)])
def test_a_dependency_that_was_closed_undone_is_asked_about(orphaned, choice, merges):
    assert (len(runs(orphaned)), "#1, which was closed without being done" in only_question(orphaned).context) == (
        1,
        True,
    )
    answer(orphaned, choice)
    assert ("new.txt" in files_on(orphaned)) == merges


def test_a_dependency_that_is_opened_again_is_waited_for_again(orphaned):
    orphaned.project().forge.reopen_issue(1)
    settle(orphaned)
    item = orphaned.project().store.items.get(2)
    assert (item.state, item.reason, item.run) == ("queued", "depends on #1", None)


@pytest.mark.parametrize(("reason", "launches"), [("completed", True), ("not_planned", False)])
def test_on_github_a_person_says_whether_their_own_issue_was_done(repo, github, reason, launches):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.open_issue(body="by hand").close(reason)
    github.open_issue(body="Depends on #1\nRUN echo hi > new.txt", labels=["squid:ready"])
    settle(repo)
    assert bool(runs(repo)) == launches


def test_a_move_between_tiers_in_two_steps_keeps_the_pull_request(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    forge = repo.project().forge
    forge.remove_label(1, "squid:ready")
    (repo.path / "new.txt").unlink()
    settle(repo)
    assert forge.state_of(2) == "open"
    forge.add_label(1, "squid:urgent")
    settle(repo)
    assert (forge.state_of(2), len(runs(repo))) == ("merged", 1)


def test_an_issue_that_stays_without_its_label_is_dropped(repo, clock):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    project = repo.project(clock)
    project.forge.remove_label(1, "squid:ready")
    tick(project, "promoter")
    clock.sleep(HOUR)
    tick(project, "promoter")
    assert (project.forge.state_of(2), project.store.items.get(1).state) == ("closed", "dropped")


def test_one_flake_on_main_reverts_nothing(repo, tmp_path):
    on_main = f'[ -e {tmp_path}/armed ] && [ "$(git log -1 --format=%s)" = Good ] && mkdir {tmp_path}/flaked'
    check = f"[checks.test]\nrun = 'if {on_main}; then echo AssertionError; exit 1; fi'"
    repo.configure(check, more='[shepherd]\non_red_main = "revert"')
    settle(repo)
    (tmp_path / "armed").touch()
    tip = repo.commit({"good.txt": "good\n"}, "Good")
    settle(repo)
    assert ((tmp_path / "flaked").exists(), repo.git("rev-parse", "main")) == (True, tip)


def test_an_issue_whose_merge_was_reverted_is_not_closed_by_a_late_promoter(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    (repo.path / "new.txt").unlink()
    repo.run("run", "--once", program="integrase-bot")
    repo.git("revert", "--no-edit", "HEAD")
    project = repo.project()
    project.forge.reopen_issue(1)
    tick(project, "promoter")
    assert project.forge.state_of(1) == "open"


def test_a_verify_comment_shows_no_secret_and_no_path_of_this_box(repo, github, monkeypatch, tmp_path):
    monkeypatch.setenv("DEPLOY_WORDS", "correct horse battery")
    fail = 'echo "Error: no login with $DEPLOY_WORDS in $PWD/new.txt, see $HOME/.netrc and $SQUID_BOT_HOME"; exit 1'
    verify = f"[shepherd]\nverify = 'if [ -e new.txt ] && [ -e rival.txt ]; then {fail}; fi'"
    repo.configure(checks="", promoter='pass_env = ["DEPLOY_WORDS"]', more=verify)
    github.host(repo, {"test": "true"})
    github.protection.approvals = 1
    github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    settle(repo)
    github.push_main({"rival.txt": "x\n"})
    github.protection.approvals = 0
    settle(repo)
    _, comment = repo.project().forge.comments(2)  # the first is its receipt
    assert "no login with [redacted] in new.txt" in comment.body
    assert str(tmp_path.parent) not in comment.body
