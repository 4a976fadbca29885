"""What people ask for is not forgotten, and no wait is without a way out."""

from tests.support.fleet import answer, held_back, only_question, settle, tick
from tests.support.waiting import eventually

SAYS_PLEASE = 'grep -q "say [p]lease" "$SQUID_BOT_BRIEF"'


def test_a_push_does_not_make_the_fleet_forget_a_change_that_was_asked_for(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    repo.squid("pr", "comment", 2, "/squid fix this drops the customers table")
    (repo.path / "new.txt").unlink()
    settle(repo)
    assert "changed nothing" in only_question(repo).context

    repo.commit_on("squid/issue-1", {"formatted.txt": "by a formatter bot"})
    output = settle(repo)
    assert repo.project().forge.state_of(2) == "open", output


def test_an_edit_made_afresh_keeps_the_changes_that_were_asked_for(repo):
    repo.configure()
    edit = f"if {SAYS_PLEASE}; then echo please; else echo rude; fi > new.txt; echo mine > notes.txt"
    held_back(repo, f'[ "$SQUID_BOT_TASK" = resolve ] || {{ {edit}; }}')
    repo.squid("pr", "comment", 2, "/squid fix say please")
    settle(repo)
    assert repo.show("new.txt", "squid/issue-1") == "please"

    (repo.path / "new.txt").unlink()
    repo.commit({"notes.txt": "theirs\n"})
    output = settle(repo)
    assert repo.show("new.txt") == "please", output


def test_a_pull_request_that_the_owner_took_out_of_the_queue_stays_out(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt; echo mine > notes.txt")
    assert repo.run("drop", 2, program="integrase-bot").returncode == 0
    (repo.path / "new.txt").unlink()
    settle(repo)
    assert repo.project().forge.state_of(2) == "open"

    repo.commit({"notes.txt": "theirs\n"})
    output = settle(repo)
    assert repo.project().forge.state_of(2) == "open", output


def test_the_pull_request_of_a_closed_issue_does_not_merge_before_the_promoter_has_looked(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    repo.squid("issue", "close", 1)
    (repo.path / "new.txt").unlink()
    output = repo.run("run", "--once", program="integrase-bot").stdout
    assert repo.project().forge.state_of(2) != "merged", output


def test_an_objection_that_lasts_is_told_once(repo):
    repo.configure()
    held_back(repo, "echo hi > new.txt")
    repo.squid("issue", "close", 1)
    (repo.path / "new.txt").unlink()
    project = repo.project()
    for _ in range(4):
        tick(project, "integrase")
    assert sum("was closed" in event.message for event in project.store.ledger.after(0)) == 1


def test_one_failed_read_does_not_let_a_pull_request_merge_past_a_fix_command(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.protection.approvals = 1
    github.open_issue(body="RUN echo line >> new.txt", labels=["squid:ready"])
    settle(repo)
    (pr,) = github.pulls
    for _ in range(10):  # so that they do not all come with a reading
        pr.comment("Hmm")
    pr.comment("/squid fix this drops the customers table")
    github.protection.approvals = 0
    head = pr.head
    github.fail("issues/2/comments", times=4)
    output = settle(repo)
    assert not (pr.merged and pr.head == head), output


def test_try_again_gets_a_pull_request_through_once_main_has_what_it_lacked(repo):
    repo.configure(checks='[checks.test]\nrun = "test ! -e new.txt || test -e helper.txt"')
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert "changed nothing" in only_question(repo).context

    repo.commit({"helper.txt": "what the edit needed"})
    output = answer(repo, "retry")
    assert repo.project().forge.state_of(2) == "merged", output


def test_a_check_that_failed_by_chance_on_each_try_of_main_does_not_stop_the_fleet_for_ever(repo, tmp_path):
    fails_at_first = f"echo >> {tmp_path}/tries; test $(wc -l < {tmp_path}/tries) -gt 3"
    repo.configure(checks=f'[checks.test]\nrun = "{fails_at_first} || {{ echo AssertionError; exit 1; }}"')
    output = settle(repo)
    number = repo.queue("echo hi > new.txt")
    settle(repo)
    assert "the repair is stuck, so main's failed checks are run again" in output
    assert repo.project().forge.state_of(number) == "closed", output


def test_issues_that_can_never_launch_are_asked_about(repo):
    repo.configure()
    repo.queue("touch a.txt", body="Depends on #2")
    repo.queue("touch b.txt", body="Depends on #1")
    repo.queue("touch c.txt", body="Depends on #99")
    output = settle(repo)
    assert repo.project().store.questions.open(), output


def test_a_new_folder_with_a_repository_of_its_own_is_not_silently_lost(repo):
    repo.configure()
    repo.queue("git init -q app; echo work > app/main.txt; echo 'see app/' >> notes.txt")
    output = settle(repo)
    assert repo.git("ls-files", "app") == "app/main.txt", output


def test_setting_the_label_answers_a_request_for_approval(repo):
    repo.configure(promoter="review = 'owner'")
    repo.queue("echo hi > new.txt")
    settle(repo)
    repo.project().forge.add_label(2, "shepherd:merge")
    settle(repo)
    assert (repo.show("new.txt"), repo.project().store.questions.open()) == ("hi", [])


def test_a_persons_push_during_a_run_survives_an_edit_made_afresh(repo, tmp_path):
    repo.configure()
    push = tmp_path / "push.sh"  # stands for a person who pushes while the fix run is going
    push.write_text(
        f"git clone -q -b squid/issue-1 '{repo.path}' {tmp_path}/theirs && cd {tmp_path}/theirs && touch by-hand.txt"
        " && git add . && git -c user.name=P -c user.email=p@example.com commit -qm 'By hand' && git push -q"
    )
    repo.queue(f'if [ "$SQUID_BOT_TASK" = fix ]; then sh {push}; else echo hi > new.txt; echo mine > notes.txt; fi')
    repo.write({"new.txt": "in the way of the merge"})
    settle(repo)
    repo.squid("pr", "comment", 2, "/squid fix tidy it")
    (repo.path / "new.txt").unlink()
    repo.commit({"notes.txt": "theirs\n"})
    output = settle(repo)
    assert (tmp_path / "theirs/by-hand.txt").exists()
    assert (repo.project().forge.state_of(2), repo.git("ls-files", "by-hand.txt")) == ("merged", "by-hand.txt"), output
    assert "redo" not in [run.task.kind for run in repo.project().store.runs.all()]


def waiting_for_a_review(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.protection.approvals = 1
    issue = github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    settle(repo)
    return issue, github.pulls[0]


def test_a_pull_request_that_a_person_closed_and_reopened_has_lost_the_fleets_approval(repo, github):
    _, pr = waiting_for_a_review(repo, github)
    pr.close()
    settle(repo)
    github.protection.approvals = 0
    pr.reopen()
    pr.push({".github/workflows/extra.yml": "work in progress"})
    output = settle(repo)
    assert not pr.merged, output


def test_assigning_an_issue_leaves_its_finished_pull_request_open(repo, github):
    issue, pr = waiting_for_a_review(repo, github)
    issue.assignees.append("writer")
    issue.touch()
    output = settle(repo)
    assert pr.state == "open", output


def test_a_label_from_an_older_head_does_not_approve_a_protected_change(repo):
    repo.configure()
    repo.queue("echo hi > new.txt")
    repo.write({"new.txt": "in the way of the merge"})
    settle(repo)
    repo.commit_on("squid/issue-1", {"AGENTS.md": "pushed after the approval"})
    (repo.path / "new.txt").unlink()
    output = settle(repo)
    assert repo.project().forge.state_of(2) == "open", output


def test_the_pull_request_of_an_unlabelled_issue_does_not_merge_before_the_promoter_has_looked(repo):
    repo.configure()
    repo.queue("echo hi > new.txt")
    repo.write({"new.txt": "in the way of the merge"})
    settle(repo)
    repo.project().forge.remove_label(1, "squid:ready")
    (repo.path / "new.txt").unlink()
    output = repo.run("run", "--once", program="integrase-bot").stdout
    assert repo.project().forge.state_of(2) != "merged", output


def test_a_persons_work_in_a_parked_worktree_is_saved_when_its_issue_is_closed(repo):
    repo.configure()
    repo.queue("echo half > half.txt; comms-bot ask 'Which way?'")
    settle(repo)
    project = repo.project()
    (project.paths.worktrees / "issue-1" / "by-hand.txt").write_text("the rest")
    project.forge.close_issue(1)
    settle(repo)
    assert project.clone.read("refs/squid/work/issue-1/leftover", "by-hand.txt") == "the rest"


def test_a_label_taken_off_during_a_fix_run_is_not_put_back(repo):
    repo.configure()
    held_back(repo, "echo hi >> new.txt")
    project = repo.project()
    project.forge.add_comment(2, "/squid fix more")
    tick(project, "promoter")
    project.forge.remove_label(2, "shepherd:merge")
    (repo.path / "new.txt").unlink()
    settle(repo)
    assert only_question(repo).question.startswith("May PR #2")


def test_a_triagers_label_neither_approves_nor_stands_in_the_way(repo, github):
    repo.configure(checks="", promoter="review = 'owner'")
    github.host(repo, {"test": "true"})
    github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    settle(repo)
    (pr,) = github.pulls
    pr.label("shepherd:merge", by="triager")
    answer(repo, "approve")
    assert pr.merged


def test_lessons_wait_for_the_owner_in_any_rules_file_and_are_proposed_once(repo):
    repo.configure(promoter="rules_file = 'CONTRIBUTING.md'")
    repo.project().promoter.lessons.inbox.add(f"Lesson {n}" for n in range(5))
    settle(repo)
    answer(repo, "approve")
    assert [item.state for item in repo.project().store.items.all()] == ["merged"]


def approved_on_github(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    project = repo.project()
    eventually(lambda: tick(project, "promoter") and project.store.items.get(1).approved_head)
    return project, github.pulls[0]


def test_a_triager_cannot_undo_the_owners_no(repo, github):
    _, pr = approved_on_github(repo, github)
    pr.unlabel("shepherd:merge")
    pr.label("shepherd:merge", by="triager")
    pr.push({"more.txt": "by a formatter bot"})
    settle(repo)
    assert only_question(repo).question.startswith("May PR #2")


def test_a_fix_command_takes_it_out_of_the_merge_queue_before_the_promoter_has_looked(repo, github):
    github.protection.merge_queue = True
    project, pr = approved_on_github(repo, github)
    eventually(lambda: tick(project, "integrase") and pr.enqueued)
    pr.comment("/squid fix this drops the table")
    tick(project, "integrase")
    assert not pr.enqueued
