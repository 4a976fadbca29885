"""A merge is taken back by a checked pull request, and one that was reverted by hand is noticed."""

import pytest

from tests.promoter.test_plans import leaves, part, progress
from tests.support.fleet import answer, brief_of, files_on, only_question, runs, settle


def merged(repo, *scripts, **config):
    repo.configure(**config)
    for script in scripts:
        repo.queue(script)
        settle(repo)


def reverts(repo):
    return len(repo.project().store.ledger.of_kind("reverted"))


def test_an_undo_needs_no_agent_and_reopens_the_issue_unlaunched(repo):
    merged(
        repo, "echo new > new.txt; printf 'def test_it():\\n    assert 1\\n' > test_new.py", "echo other > other.txt"
    )
    repo.squid("undo", 1, "--dry-run")
    assert repo.json("issue", "list") == []

    asked = repo.json("undo", 1, "--reason", "It slowed the parser")
    assert repo.json("undo", 2)["issue"] == asked["issue"]
    settle(repo)
    assert (files_on(repo) & {"new.txt", "test_new.py", "other.txt"}, len(runs(repo))) == ({"other.txt"}, 2)
    assert [(it["number"], it["progress"]) for it in repo.json("issue", "list")] == [(1, "undone")]
    assert repo.json("lesson", "list") == ["“Edit” was undone: It slowed the parser"]
    recap = repo.json("recap")
    assert ([it["pr"] for it in recap["undone"]], len(recap["merged"]), reverts(repo)) == ([2], 2, 1)

    tip = repo.git("rev-parse", "HEAD")
    assert "already undone by PR #6" in repo.squid("undo", 1)
    settle(repo)
    assert repo.git("rev-parse", "HEAD") == tip

    repo.squid("issue", "retry", 1)
    settle(repo)
    assert "The owner's reason: It slowed the parser" in brief_of(repo, runs(repo)[-1])
    assert repo.json("why", 1)["state"] == "merged"


def test_a_revert_that_breaks_the_checks_does_not_merge(repo):
    merged(
        repo, "touch needed.txt", "touch user.txt", checks="[checks.test]\nrun = 'test ! -e user.txt || cat needed.txt'"
    )
    repo.squid("undo", 1)
    settle(repo)
    assert ("needed.txt" in files_on(repo), runs(repo)[-1].task.kind) == (True, "fix")


def test_it_says_what_builds_on_the_change_and_a_conflict_goes_to_an_agent(repo):
    agent = """
        [agents.script]
        command = 'if grep -q "^<<<" notes.txt; then echo later > notes.txt; else eval "$(sed -n "s/^RUN //p")"; fi'
    """
    merged(repo, "echo first >> notes.txt", "echo later >> notes.txt", agents=agent)
    said = repo.squid("undo", 1)
    assert said.index("(#4)” also changes notes.txt") < said.index("conflicts in notes.txt") < said.index("Queued")
    settle(repo)
    assert (repo.show("notes.txt"), progress(repo)[1]) == ("later", "undone")


def test_a_conflict_that_the_agent_leaves_is_a_question_and_a_dropped_undo_can_be_asked_for_again(repo):
    merged(repo, "echo first >> notes.txt", "echo later >> notes.txt")
    first = repo.json("undo", 1)["issue"]
    settle(repo)
    assert "left conflicts" in only_question(repo).context
    answer(repo, "drop")
    assert (progress(repo)[1], repo.json("undo", 1)["issue"]) == ("merged", first + 1)


def test_undoing_a_parent_takes_back_its_parts(repo):
    merged(repo, f"echo 0 > a.txt; {leaves(part('a', script='echo 1 >> a.txt'), part('b', [1]))}")
    repo.squid("undo", 1)
    settle(repo)
    assert files_on(repo) & {"a.txt", "b.txt"} == set()
    assert ([(it["number"], it["progress"]) for it in repo.json("issue", "list")], reverts(repo)) == (
        [(1, "undone")],
        3,
    )


def test_a_merge_that_added_nothing_takes_nobody_elses_change_back(repo):
    repo.configure(promoter="max_workers = 2")
    for _ in range(2):
        repo.queue(
            'touch same.txt "$HOME/$SQUID_BOT_ISSUE"; until [ -e "$HOME/1" -a -e "$HOME/2" ]; do sleep 0.05; done'
        )
    settle(repo)
    empty = next(merge for merge in repo.project().store.merges.all() if merge.onto == merge.commit)
    repo.squid("undo", empty.issue)
    settle(repo)
    assert "same.txt" in files_on(repo)


@pytest.mark.parametrize(("number", "code", "cause"), [(1, 1, "nothing has merged"), (99, 2, "no issue")])
def test_what_has_not_merged_cannot_be_undone(repo, number, code, cause):
    repo.configure()
    repo.queue("true")
    result = repo.run("undo", number)
    assert (result.returncode, cause in result.stderr) == (code, True)


@pytest.mark.parametrize("how", [("revert", "--no-edit", "HEAD"), ("reset", "--hard", "HEAD^"), None])
def test_a_revert_by_hand_is_noticed_once(repo, how):
    merged(repo, "echo other > other.txt", "echo four >> notes.txt")
    repo.git(*how) if how else repo.commit({"notes.txt": "one\ntwo\nthree\n"}, "Never mind")
    assert repo.json("why", 3)["state"] == "undone"
    for _ in range(2):
        settle(repo)
        repo.commit({"more.txt": repo.git("rev-parse", "HEAD")})
    assert (progress(repo), reverts(repo)) == ({1: "merged", 3: "undone"}, 1)


def test_a_change_that_is_reworded_or_built_on_is_not_taken_for_undone(repo):
    merged(repo, "echo four >> notes.txt")
    repo.git("commit", "--amend", "--message", "Better words")
    settle(repo)
    repo.commit({"notes.txt": "one\ntwo\nthree\n4\n"})
    settle(repo)
    assert (progress(repo), reverts(repo)) == ({1: "merged"}, 0)


@pytest.mark.parametrize("method", ["squash", "merge", "rebase"])
def test_on_github_all_of_a_pull_requests_commits_are_taken_back(repo, github, method):
    repo.configure(checks="", more=f"[shepherd]\nmerge_method = '{method}'")
    github.host(repo, {"test": "! grep -r BAD --include=*.txt ."})
    script = (
        "if [ $SQUID_BOT_TASK = fix ]; then rm bad.txt; echo 2 > b.txt; else echo BAD > bad.txt; echo 1 > a.txt; fi"
    )
    issue = github.open_issue(body=f"RUN {script}", labels=["squid:ready"])
    settle(repo)
    repo.squid("undo", 1, "--reason", "Ask @everyone; fixes #1")
    settle(repo)
    assert github.bare.git("ls-tree", "--name-only", "main").split() == ["notes.txt", "squid-bot.toml"]
    assert (issue.state, issue.labels, "@everyone" in issue.comments[-1].body) == ("open", [], False)


def test_an_undo_that_cures_a_red_main_merges(repo):
    merged(repo, "touch old.txt", checks="[checks.test]\nrun = 'if ls old.txt new.txt; then echo Clash; exit 1; fi'")
    repo.commit({"new.txt": "clashes"})
    settle(repo)
    repo.squid("undo", 1)
    output = settle(repo)
    assert "old.txt" not in files_on(repo), output


def test_a_revert_that_was_itself_reverted_undoes_nothing(repo):
    merged(repo, "echo four >> notes.txt")
    for _ in range(2):
        repo.git("revert", "--no-edit", "HEAD")
    repo.commit({"notes.txt": "one\ntwo\nthree\n4\n"})
    settle(repo)
    assert progress(repo) == {1: "merged"}
