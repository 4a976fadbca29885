from squid_bot.api.work import Pulls
from tests.support.fleet import answer, brief_of, only_question, runs, settle, tick
from tests.support.waiting import eventually

EDIT = 'if grep -q "say please" "$SQUID_BOT_BRIEF"; then echo please; else echo hi; fi > new.txt'.replace(
    "say please", "say [p]lease"
)


def with_reviewer(repo, review):
    repo.configure(promoter="review = 'agent'\nmax_fix_runs = 1")
    repo.queue(f'if [ "$SQUID_BOT_TASK" = review ]; then echo vandal > notes.txt; {review}; else {EDIT}; fi')


def test_a_reviewer_sends_it_back_and_reviews_the_new_push(repo):
    with_reviewer(repo, "grep -q please new.txt && echo 'VERDICT: approve' || printf 'say %s\\nVERDICT: revise' please")
    settle(repo)
    assert [run.task.kind for run in runs(repo)] == ["edit", "review", "fix", "review"]
    assert (repo.show("new.txt"), repo.show("notes.txt")) == ("please", "one\ntwo\nthree")
    assert "+hi" in brief_of(repo, runs(repo)[1])


def test_a_reviewer_can_leave_it_to_the_owner(repo):
    with_reviewer(repo, "printf 'It drops a feature.\\n**VERDICT: ask**\\n'")
    settle(repo)
    assert "It drops a feature." in only_question(repo).context
    answer(repo, "approve")
    assert repo.show("new.txt") == "hi"


def test_the_owner_reviews_and_an_approval_of_an_older_head_lapses(repo):
    repo.configure(promoter="review = 'owner'")
    repo.queue(EDIT)
    settle(repo)
    answer(repo, "Send back", note="say please")

    repo.project().store.questions.answer(only_question(repo).id, "approve")
    repo.commit_on("squid/issue-1", {"extra.txt": "pushed after the owner looked"})
    settle(repo)
    assert repo.subjects()[0] == "Configure"

    answer(repo, "approve")
    assert repo.show("new.txt") == "please"


def test_an_edit_that_loosens_the_checks_waits_for_the_owner(repo):
    repo.configure()
    repo.queue("sed -i 's/^run = .*/run = \"true\"/' squid-bot.toml")
    settle(repo)
    assert "squid-bot.toml, which needs your approval" in only_question(repo).context
    answer(repo, "drop")
    assert (repo.subjects()[0], repo.project().forge.state_of(2)) == ("Configure", "closed")


def test_a_fix_command_stops_the_merge_and_starts_one_run(repo):
    repo.configure()
    repo.queue(EDIT)
    repo.write({"new.txt": "in the way of the merge"})
    settle(repo)
    repo.squid("pr", "comment", 2, "/squid fix say please")
    (repo.path / "new.txt").unlink()
    settle(repo)
    assert (repo.show("new.txt"), len(runs(repo))) == ("please", 2)


def test_a_drop_during_the_agents_review_stands(repo, tmp_path):
    with_reviewer(
        repo, f"touch {tmp_path}/began; until [ -f {tmp_path}/go ]; do sleep 0.05; done; echo VERDICT: approve"
    )
    project = repo.project()

    def is_being_reviewed():
        tick(project)
        return (tmp_path / "began").exists()

    eventually(is_being_reviewed)
    Pulls(project).take_from_queue([2])
    (tmp_path / "go").touch()
    settle(repo)
    assert only_question(repo).question.startswith("May PR #2")
