"""One phone for several repositories: each message acts on exactly one, or asks which."""

from itertools import count

import pytest

from squid_bot.api.following import Following
from squid_bot.api.operator import Operator
from squid_bot.phone.channel import Channel
from squid_bot.phone.exchange import Exchange
from squid_bot.phone.link import Cursors
from squid_bot.phone.ntfy import Message
from squid_bot.store.questions import Choice
from tests.support.repository import Repository
from tests.support.several import anywhere, registered

CHOICES = (Choice("merge", "Merge", "merge it"), Choice("drop", "Drop", "drop it"))


class SharedPhone:
    def __init__(self, projects, clock):
        self.projects, self.clock, self._ids = projects, clock, count()
        self.serve(*projects)
        for topic in self.channel.topics:
            Cursors([desk.operator.notebook for desk in self.channel.desks]).start_at(topic, 0)

    def serve(self, *names, **absent):
        self.channel = Channel({name: Operator(self.projects[name]) for name in names}, absent)

    def ask(self, *names):
        for name in names:
            self.projects[name].store.questions.ask("test:1", "Shall it?", CHOICES)
        return self.read()

    def deliver(self, topic, text):
        self.last = Message(f"id{next(self._ids)}", int(self.clock.now()), message=text)
        self.channel.receive(f"squid-{topic}", self.last)
        return self.read()

    def type(self, text):
        return self.deliver("commands", text)[-1]

    def read(self):
        letters = []
        for desk in self.channel.desks:
            desk.errands.run()
            desk.questions.follow()
            for envelope in desk.outbox.due("phone"):
                desk.outbox.delivered(envelope)
                letters.append(desk.signed(envelope.letter))
        return letters

    def answers(self):
        asked = {name: project.store.questions.get(1) for name, project in self.projects.items()}
        return {name: question.answer.key for name, question in asked.items() if question and question.answer}

    def paused(self):
        return [name for name, project in self.projects.items() if project.store.controls.get().paused]


@pytest.fixture
def phone(tmp_path, clock, monkeypatch):
    monkeypatch.setenv("SQUID_BOT_NTFY_TOKEN", "tk_box")
    monkeypatch.setenv("SQUID_BOT_NTFY_BUTTON_TOKEN", "tk_button")
    comms = '[comms]\nserver = "http://127.0.0.1:1"'
    return SharedPhone({name: registered(tmp_path, name, more=comms).project(clock) for name in ("api", "web")}, clock)


def test_each_question_names_its_repository_and_takes_the_place_of_no_other(phone):
    api, web = phone.ask("api", "web")
    assert (api.title, web.title) == ("Question api/1: Shall it?", "Question web/1: Shall it?")
    assert ("Or type web/1 merge" in web.message, api.thread == web.thread) == (True, False)


def test_a_number_that_two_have_asked_answers_neither(phone):
    phone.ask("api", "web")
    assert ("api/1, web/1" in phone.type("1 1").message, phone.answers()) == (True, {})


@pytest.mark.parametrize("typed", ["web/1 2", "Web / 1 drop", "web 1 drop", "WEB: 1 drop", "answer web/#1 drop"])
def test_a_named_answer_reaches_that_repository_alone(phone, typed):
    phone.ask("api", "web")
    assert (phone.type(typed).title, phone.answers()) == ("Question web/1: got “Drop”", {"web": "drop"})


def test_a_number_that_only_one_has_asked_needs_no_name(phone):
    phone.ask("web")
    phone.type("1 1")
    assert phone.answers() == {"web": "merge"}


def test_a_number_is_in_doubt_while_a_repository_cannot_be_read(phone):
    phone.ask("api", "web")
    phone.serve("api", web="its config is broken")
    assert "api/1, web/1" in phone.type("1 1").message
    assert ("its config is broken" in phone.type("web/1 1").message, phone.answers()) == (True, {})


def test_an_answer_to_a_question_just_withdrawn_does_not_reach_anothers(phone):
    phone.ask("api", "web")
    phone.projects["api"].store.questions.withdraw(1, "the issue was closed")
    assert ("api/1, web/1" in phone.type("1 1").message, phone.answers()) == (True, {})


def test_a_tap_reaches_the_repository_whose_button_it_is(phone):
    _, web = phone.ask("api", "web")
    phone.deliver("answers", web.buttons[0].body)
    assert phone.answers() == {"web": "merge"}


def test_a_message_stays_handled_when_its_repository_has_left(phone):
    phone.ask("web")
    phone.type("1 1")
    phone.serve("api")
    phone.ask("api")
    phone.channel.receive("squid-commands", phone.last)
    assert phone.answers() == {"web": "merge"}


@pytest.mark.parametrize(
    ("typed", "paused"), [("pause web", ["web"]), ("api pause", ["api"]), ("Pause ALL", ["api", "web"])]
)
def test_a_command_acts_where_it_says(phone, typed, paused):
    assert (phone.type(typed).title, phone.paused()) == (f"{paused[-1]}: Paused", paused)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("pause", "`pause api` or `pause all`"),
        ("workers 2", "`workers 2 api`"),
        ("undo 12", "`undo api/12`"),
        ("steer 12 use web fonts", "`steer api/12 …`"),
        ("pause cli", "choose from api, web"),
        ("cli/1 merge", "choose from api, web"),
        ("7 merge", "no repository has an open question 7"),
    ],
)
def test_a_command_that_names_no_repository_is_asked_which(phone, typed, advice):
    reply = phone.type(typed)
    assert (advice in reply.message, phone.paused()) == (True, []), reply


def test_status_and_owner_cover_all(phone):
    phone.ask("api", "web")
    assert all(name in phone.type("status").message for name in ("api\n", "web\n"))
    replies = "\n".join(letter.message for letter in phone.deliver("commands", "owner"))
    assert ("Question api/1" in replies, "Question web/1" in replies) == (True, True)


def test_a_command_for_all_names_those_that_it_did_not_reach(phone):
    phone.serve("api", web="its config is broken")
    missed, paused = phone.deliver("commands", "pause all")
    assert ("did not reach web" in missed.message, paused.title) == (True, "api: Paused")


def test_a_repository_that_is_removed_leaves_the_phone(phone):
    def served_with(name):
        exchange = Exchange(Following(), lambda: [phone.projects[name].folder])
        return [sorted(party.operators) for party in exchange.parties(joining=True).values()]

    assert (served_with("web"), served_with("api")) == ([["web"]], [["api", "web"]])
    anywhere("repo", "remove", "web")
    assert served_with("api") == [["api"]]


def test_a_neighbour_does_not_run_the_hook_of_a_branch_that_is_only_checked_out(phone):
    def party_of(name):
        (party,) = Exchange(Following(), lambda: [phone.projects[name].folder]).parties(joining=True).values()
        return party

    party_of("web")
    web = Repository(phone.projects["web"].folder)
    web.git("switch", "--quiet", "--create", "a-strangers-branch")
    web.configure(more='[comms]\nserver = "http://127.0.0.1:1"\nhook = "touch planted"')
    assert (list(party_of("api").operators), "is not main's" in party_of("api").absent["web"]) == (["api"], True)
