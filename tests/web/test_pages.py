"""The real `squid-bot web`, without a browser: what it asks of a forge, and how it refuses."""

from markupsafe import Markup

from squid_bot.api import limits
from tests.support.fleet import settle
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


def test_bad_input_is_refused_in_words_and_changes_nothing(repo):
    repo.configure()
    repo.queue("true", title="As it was")
    edit = {"title_was": "As it once was", "body_was": "RUN true", "description": "RUN true"}
    refusals = [
        ("issues", {"title": " "}, "The title is empty"),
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
    repo.queue("printf 'the key is ghp_%036d\\n' 7; echo hi > new.txt")
    settle(repo)
    with served(repo) as page, page.client() as client:
        for path in ("output", "runs/1.log"):
            text = client.get(f"{HOME}/issues/1/{path}").text
            assert ("the key is" in text, "ghp_0" in text) == (True, False)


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
