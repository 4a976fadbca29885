"""Every front end acts through the same API, so the same acts leave the same history."""

import asyncio
from itertools import count

import pytest

from squid_bot.api.operator import Operator
from squid_bot.phone.channel import Channel
from squid_bot.phone.link import Cursors
from squid_bot.phone.ntfy import Message
from squid_bot.promoter.questions import RETRY
from squid_bot.store.questions import DROP
from squid_bot.top.app import Top
from squid_bot.top.source import Source
from tests.fleet.test_top import Terminal
from tests.support.fleet import settle
from tests.support.page import served
from tests.support.waiting import eventually


def by_the_command_line(repo):
    for words in (("promoter-bot", "pause"), ("promoter-bot", "resume"), ("answer", 1, "retry")):
        repo.squid(*words)


def by_top(repo):
    async def story():
        async with Top(Source(Operator(repo.project()))).run_test(notifications=True) as pilot:
            terminal = Terminal(pilot)
            await terminal.shows("What now?")
            for key, reply in (("p", "Paused."), ("r", "Resumed."), ("a", "retry: give"), ("enter", "will give")):
                await terminal.press(key)
                await terminal.shows(reply)

    asyncio.run(story())


def by_the_phone(repo):
    operator, ids = Operator(repo.project()), count()
    channel, topic = Channel({"app": operator}), operator.config.comms.commands_topic
    Cursors([operator.notebook]).start_at(topic, 0)
    for words in ("pause", "resume", "1 retry"):
        channel.receive(topic, Message(str(next(ids)), int(operator.clock.now()), message=words))


def by_the_page(repo):
    with served(repo) as page, page.client() as client:
        for action in ("pause", "resume", "questions/1"):
            client.post(f"/r/my-project/{action}", data={"choice": "retry"}).raise_for_status()


@pytest.mark.parametrize("act", [by_the_command_line, by_top, by_the_phone, by_the_page])
def test_pause_resume_and_answer_leave_the_same_ledger(repo, act):
    repo.configure()
    store = repo.project().store
    store.questions.ask("promoter:7", "What now?", (RETRY, DROP), number=7)
    act(repo)
    assert [(event.kind, event.number, event.message) for event in store.ledger.after(1)] == [
        ("control", None, "the owner paused launches"),
        ("control", None, "the owner resumed launches"),
        ("answered", 7, "question 1 answered: Try again"),
    ]


def test_why_and_status_ask_the_forge_nothing_while_up_runs(repo, github, monkeypatch):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.protection.approvals = 1
    github.open_issue(body="RUN echo hi > new.txt", labels=["squid:ready"])
    settle(repo)
    up = repo.start("up")
    eventually(lambda: len(repo.json("status")["running"]) == 2)
    monkeypatch.setenv("GH_TOKEN", "which GitHub would refuse")  # so any request by these commands would fail them
    states = [repo.json("why", number)["state"] for number in (1, 2, 99)]
    assert (states, repo.json("status")["prs"][0]["number"]) == (["review-required"] * 2 + ["unqueued"], 2)
    up.terminate()
    up.communicate()
