"""What a new user reads, on a repository whose base branch is master."""

import re

import pytest

from squid_bot.agents.local_runner import LocalRunner
from squid_bot.fleet import setbacks
from squid_bot.fleet.loop_locks import PROMOTER
from tests.promoter.test_plans import leaves, part
from tests.support.fleet import brief_of, only_question, runs, settle, tick
from tests.support.repository import Repository
from tests.support.waiting import eventually

COLLECT = LocalRunner.collect
FAILS_AT_FIRST = 'if [ "$SQUID_BOT_TASK" = fix ]; then echo hello; else echo BAD; fi > greeting.txt'


@pytest.fixture
def repo(tmp_path):
    return Repository.create(tmp_path / "my project", branch="master")


def reviewed(script):
    return f'if [ "$SQUID_BOT_TASK" = review ]; then echo "VERDICT: approve"; else {script}; fi'


def test_a_night_speaks_of_master_and_says_nothing_twice(repo):
    repo.configure(promoter="review = 'agent'\nmax_workers = 4", more="[supervisor]\nheavy_slots = 4")
    repo.queue(reviewed(FAILS_AT_FIRST), "Greet")
    for word in ("TWO", "zwei"):  # neither ends before both have begun, so they conflict
        meet = f'touch "$HOME/{word}"; until [ -e "$HOME/TWO" -a -e "$HOME/zwei" ]; do sleep 0.1; done'
        repo.queue(reviewed(f"{meet}; echo {word} > word.txt"), f"Say {word}")
    repo.queue(leaves(part("a", [], reviewed("echo a > a.txt")), part("b", [1], reviewed("echo b > b.txt"))), "Build")

    night = repo.up()
    repo.squid("undo", 1)
    morning = [repo.up(), *(repo.squid(name) for name in ("recap", "status")), repo.squid("why", 2)]

    assert {run.task.kind for run in runs(repo)} == {"edit", "review", "fix", "resolve"}
    everything = "\n".join([night, *morning, *(brief_of(repo, run) for run in runs(repo))])
    assert re.findall(r"(?im)^.*\bmain\b.*$", everything.replace(str(repo.path.parent), "")) == []
    assert re.findall(r"unreviewed|queued: PR|gave no reasons", night) == []
    assert re.fullmatch(r"merged as PR #\d+", morning[-1].splitlines()[1])
    assert morning[1].count("#1 Greet") == 1  # as undone, and not also as merged
    revert = repo.json("issue", "list", "--all")[-1]
    assert (revert["title"], repo.json("why", revert["number"])["next"]) == ("Revert “Greet”", "nothing")


def test_an_issue_that_waits_for_its_fix_is_not_shown_as_queued(repo):
    repo.configure()
    repo.queue(FAILS_AT_FIRST)
    project = repo.project()
    eventually(lambda: (tick(project, PROMOTER), runs(repo))[1])
    repo.squid("promoter-bot", "workers", 0)
    settle(repo)

    assert repo.json("issue", "show", 1)["progress"] == "queued"
    status = repo.squid("status")
    assert "#1  in PR #2  Edit  it needs a fix; the number of workers is 0" in status
    assert "launches wait: the number of workers is 0" in status
    assert "paused" not in status
    assert repo.squid("issue", "list").startswith("#1  in PR #2  Edit")
    assert "\nin PR #2: it needs a fix" in repo.squid("why", 1)


def test_what_waits_for_the_owner_does_not_send_them_to_start_the_fleet(repo):
    repo.configure()
    repo.queue("echo This was fixed long ago")
    settle(repo)
    assert repo.json("why", 1)["next"] == "it waits for your answer"

    repo.squid("answer", 1, "drop")
    assert repo.json("why", 1)["next"] == "start `squid-bot up`; then your answer is acted on"
    assert "#1 dropped: the owner dropped it" in settle(repo).splitlines()  # with no word of work that is kept


def test_logs_tell_the_agents_words_from_the_rest(repo):
    repo.configure(promoter="setup = 'echo Installing'", more="[pull_request]\nbefore_commit = 'echo Formatting'")
    repo.queue("echo hi > new.txt; echo I greeted")
    settle(repo)
    assert repo.json("logs", 1)[0]["lines"] == ["[setup] Installing", "I greeted", "[before_commit] Formatting"]


def test_an_unknown_cost_is_not_shown_as_nothing(repo):
    repo.configure()
    repo.queue('echo hi > new.txt; echo unreadable > "$SQUID_BOT_OUTBOX/cost.json"')
    settle(repo)
    card = repo.squid("promoter-bot", "scorecard", "--days", 2)
    assert "an unknown amount (1 run of unknown cost)" in card
    assert "$" not in card + repo.squid("recap") + repo.squid("why", 1)


def test_an_issue_that_is_stuck_without_a_pull_request_offers_to_close_none(repo, monkeypatch):
    monkeypatch.setattr(setbacks, "FIRST_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr(LocalRunner, "collect", lambda *_: 1 / 0)
    repo.configure()
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert "is stuck" in only_question(repo).question
    assert repo.json("inbox")[0]["effects"]["drop"] == "keep any work, and unqueue the issue"

    monkeypatch.setattr(LocalRunner, "collect", COLLECT)
    repo.squid("answer", 1, "drop")
    settle(repo)
    assert repo.json("why", 1)["state"] == "dropped"


@pytest.mark.parametrize(("kind", "words"), [("issue", "No open issues.\n"), ("pr", "No open pull requests.\n")])
def test_an_empty_list_says_so_but_not_into_a_pipe(repo, kind, words):
    repo.configure()
    listed = repo.run(kind, "list")
    assert (listed.stdout, listed.stderr) == ("", words)
