"""The real `squid-bot web`, without a browser: what it asks of a forge, and how it refuses."""

from unittest import mock

import pytest
from markupsafe import Markup

from squid_bot.api import limits
from squid_bot.api.operator import Operator
from squid_bot.errors import NotFound
from squid_bot.web import memory
from squid_bot.web.reader import FORGE_SECONDS, Reader
from tests.support.fleet import settle, tick
from tests.support.page import served
from tests.support.waiting import eventually

HOME = "/r/my-project"


def test_home_and_history_ask_the_forge_nothing_and_a_story_asks_once(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.open_issue("Say hello", "RUN echo hi > new.txt", ["squid:ready"])
    settle(repo)
    with served(repo) as page, page.client() as client:
        github.requests.clear()
        assert ["Say hello" in client.get(path).text for path in ("/", f"{HOME}/history?q=HELLO")] == [True, True]
        assert github.requests == []

        first = client.get(f"{HOME}/issues/1")
        spent = len(github.requests)
        again = client.get(f"{HOME}/issues/1", headers={"X-Seen": first.headers["X-Seen"]})
        assert (again.status_code, len(github.requests)) == (204, spent)
        assert "new.txt" in client.get(f"{HOME}/issues/2/diff").text

        github.fail("POST .*/issues$", applied=True)
        assert "look before you try again" in client.post(f"{HOME}/issues", data={"title": "Greet"}).json()["message"]


def test_a_tab_left_on_a_missing_issue_does_not_spend_the_forges_quota(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    reader = Reader(Operator(repo.project()))
    spent = []
    with mock.patch.object(memory, "time", mock.Mock(monotonic=lambda: 1000)):
        for _ in range(2):
            with pytest.raises(NotFound):
                reader.subject(99)
            spent.append(github.count())
    assert spent[0] == spent[1] > 0


def test_the_diff_is_never_older_than_the_head_that_approve_would_send(repo, github):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    pr = github.open_pr({"new.txt": "as reviewed\n"}, labels=())
    reader, clock = Reader(Operator(repo.project())), mock.Mock()

    def look_at(second):
        clock.monotonic.return_value = second
        subject = reader.subject(pr.number)
        return subject.texts.pull.head, reader.diff(subject).patch

    with mock.patch.object(memory, "time", clock):
        clock.monotonic.return_value = 0
        reader.subject(pr.number)  # its story is opened a while before its diff
        look_at(FORGE_SECONDS - 1)
        pr.push({"new.txt": "slipped in\n"})
        head, patch = look_at(FORGE_SECONDS + 1)
    assert (head, b"+slipped in" in patch) == (pr.head, True)


def test_bad_input_is_refused_in_words_and_changes_nothing(repo):
    repo.configure()
    repo.queue("true", title="As it was")
    edit = {"title_was": "As it once was", "body_was": "RUN true", "description": "RUN true"}
    refusals = [
        ("issues", {"title": " "}, "The title is empty"),
        ("issues", {"title": "\x00"}, "The title is empty"),
        ("issues", {"title": "x" * (limits.TITLE + 1)}, f"shorten it to {limits.TITLE}"),
        ("issues/1/edit", edit | {"title": "Mine"}, "has been changed since you began"),
        ("issues/1/undo", {}, "#1"),
        ("issues/99/steer", {"note": "Go on"}, "#99"),
        ("workers", {"count": "many"}, "whole number"),
        ("questions/4", {"choice": "drop"}, "question 4"),
    ]
    with served(repo) as page, page.client() as client:
        for action, form, words in refusals:
            reply = client.post(f"{HOME}/{action}", data=form)
            assert (reply.is_client_error, words in reply.json()["message"]) == (True, True), reply.text
        for path in ("/nowhere", "/r/other/", f"{HOME}/issues/99", f"{HOME}/issues/{10**30}"):
            reply = client.get(path)
            assert (reply.status_code, "There is no such page" in reply.text) == (404, True)
        for path in ("history?page=-1&state=x", "issues/1/diff?page=9", "issues/1/output?run=x&before=-4"):
            assert client.get(f"{HOME}/{path}").status_code == 200
    assert [issue["title"] for issue in repo.json("issue", "list")] == ["As it was"]


def test_a_secret_that_an_agent_prints_reaches_neither_the_page_nor_its_download(repo):
    repo.configure()
    pem = "printf -- '-----%s PRIVATE KEY-----\\n%s\\n' BEGIN DummyDummyDummyDummy END 'and after it'"
    repo.queue(f"printf 'the key is ghp_%036d\\n' 7; {pem}; echo hi > new.txt")
    settle(repo)
    with served(repo) as page, page.client() as client:
        for path in ("output", "runs/1.log"):
            text = client.get(f"{HOME}/issues/1/{path}").text
            assert ("the key is" in text, "ghp_0" in text) == (True, False)
            assert ("and after it" in text, "Dummy" in text) == (True, False)


def test_approving_covers_only_the_head_that_was_shown(repo):
    repo.configure()
    seen = repo.commit_on("topic", {"new.txt": "as reviewed\n"})
    forge = repo.project().forge
    number = forge.open_draft("topic", "A person's", "")
    forge.set_draft(number, False)
    pushed = repo.commit_on("topic", {"new.txt": "slipped in\n"})
    with served(repo) as page, page.client() as client:
        assert client.post(f"{HOME}/pulls/{number}/approve", data={"head": seen}).status_code == 409
        assert client.post(f"{HOME}/pulls/{number}/approve").is_client_error
        assert repo.json("pr", "show", number)["labels"] == []
        assert client.post(f"{HOME}/pulls/{number}/approve", data={"head": pushed}).is_success


def test_the_page_follows_the_config_and_outlasts_a_broken_one(repo):
    repo.configure()
    sound = (repo.path / "squid-bot.toml").read_text()
    with served(repo) as page, page.client() as client:
        repo.write({"squid-bot.toml": "[promoter"})
        assert client.post(f"{HOME}/pause").is_success
        repo.write({"squid-bot.toml": sound.replace("[promoter]", "[promoter]\nmax_day_usd = 77")})
        eventually(lambda: "$0.00 of $77.00" in Markup(client.get("/").text).striptags())


def test_a_card_masks_a_secret_in_its_agents_latest_line(repo, tmp_path):
    done = tmp_path / "done"
    repo.configure()
    repo.queue(f"printf 'the key is ghp_%036d\\n' 7; until [ -e '{done}' ]; do sleep 0.1; done")
    project = repo.project()
    tick(project)
    board = Operator(project).board
    (card,) = eventually(lambda: [card for card in board.now(0).cards if "the key is" in card.reason])
    done.touch()
    assert card.reason == "the key is [redacted]"
