from itertools import count

import pytest

from squid_bot.api.operator import Operator
from squid_bot.api.status import StatusQueries
from squid_bot.phone.channel import Channel
from squid_bot.phone.link import Cursors
from squid_bot.phone.ntfy import Message
from tests.support.repository import CALM_BOX


class Phone:
    """The channel with no server behind it: messages are handed in, and letters taken from the outbox."""

    def __init__(self, project):
        self.project, self.store, self.clock = project, project.store, project.clock
        self.channel = Channel({"app": Operator(project)})
        self._ids = count()
        for topic in self.channel.topics:
            Cursors([self.channel.desks[0].operator.notebook]).start_at(topic, 0)

    def deliver(self, topic, text, age=0):
        message = Message(f"id{next(self._ids)}", int(self.clock.now() - age), message=text)
        self.channel.receive(f"squid-{topic}", message)
        return message

    def type(self, text, age=0):
        self.deliver("commands", text, age)
        return self.read()[-1]

    def tap(self, letter, label):
        self.deliver("answers", next(button.body for button in letter.buttons if button.label == label))
        return self.read()[-1]

    def read(self, after=0):
        """What arrives once that many seconds have passed."""
        self.clock.sleep(after)
        self.channel.desks[0].errands.run()
        self.channel.desks[0].questions.follow()
        self.channel.raise_alerts()
        envelopes = self.channel.desks[0].outbox.due("phone")
        for envelope in envelopes:
            self.channel.desks[0].outbox.delivered(envelope)
        return [envelope.letter for envelope in envelopes]

    def titles(self, after=0):
        return [letter.title for letter in self.read(after)]


@pytest.fixture
def connect(repo, clock, monkeypatch):
    monkeypatch.setenv("SQUID_BOT_NTFY_TOKEN", "tk_box")
    monkeypatch.setenv("SQUID_BOT_NTFY_BUTTON_TOKEN", "tk_button")

    def connect(settings="", is_launching=lambda: True):
        monkeypatch.setattr(StatusQueries, "running", lambda _: ["promoter"] * is_launching())
        repo.write({"squid-bot.toml": f'{CALM_BOX}\n[comms]\nserver = "http://127.0.0.1:1"\n{settings}'})
        return Phone(repo.project(clock))

    return connect


@pytest.fixture
def phone(connect):
    return connect()
