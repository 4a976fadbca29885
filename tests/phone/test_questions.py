"""Questions on the phone, and what becomes of taps and typed answers."""

import pytest

from squid_bot.clock import HOUR
from squid_bot.errors import ServiceError
from squid_bot.promoter.policy import CLOSE
from squid_bot.promoter.questions import APPROVE, PAUSE, RETRY, SEND_BACK
from squid_bot.store.questions import DROP, GO_ON, Choice

STUCK = (RETRY, DROP, PAUSE)
OPTIONS = (Choice("option-1", "2", "tell it"), Choice("option-2", "Drop", "tell it"), DROP)


def ask(phone, choices=STUCK, **details):
    phone.store.questions.ask("promoter:7", "Try again?", choices, **details)
    (letter,) = phone.read()
    return letter


def question(phone):
    return phone.store.questions.get(1)


def test_a_question_says_what_each_button_does_and_keeps_its_context_short_and_free_of_secrets(phone):
    letter = ask(phone, context=f"token ghp_{'a' * 30}\n" + "a line\n" * 1000)
    assert [button.label for button in letter.buttons] == ["Try again", "Drop", "Pause"]
    assert all(f"{choice.label}: {choice.effect}" in letter.message for choice in STUCK)
    assert (len(letter.message) < 1500, "ghp_" in letter.message) == (True, False)


def test_pause_gives_its_button_up_to_a_fourth_choice(phone):
    letter = ask(phone, (*STUCK, CLOSE))
    assert [button.label for button in letter.buttons] == ["Try again", "Drop", "Close it"]
    assert letter.message.endswith("Or type 1 retry, or 1 pause")
    phone.tap(letter, "Close it")
    assert question(phone).answer == CLOSE


def test_a_tap_is_stored_with_its_promise_and_acknowledged_after_it_took_effect(phone):
    receipt = phone.tap(ask(phone), "Drop")
    assert (question(phone).answer, receipt.message) == (DROP, f"In 2 min the fleet will {DROP.effect}.")
    assert phone.titles(after=60) == []

    phone.store.questions.mark_applied(question(phone), "#7 is dropped")
    (done,) = phone.read()
    assert (done.title, done.message, phone.read()) == ("Question 1: done, “Drop”", "#7 is dropped", [])


def test_a_second_tap_is_refused_with_the_reason(phone):
    letter = ask(phone)
    phone.tap(letter, "Try again")
    for label in ("Try again", "Drop"):
        assert phone.tap(letter, label).message == "question 1 was already answered: Try again"
    assert question(phone).answer == RETRY


def test_a_tap_on_a_question_whose_pull_request_has_a_new_head_is_refused_with_the_reason(phone):
    old = ask(phone, (APPROVE, DROP))
    phone.store.questions.withdraw("promoter:7", "PR #8 has a new head")
    assert phone.titles() == ["Question 1: no answer is needed"]
    ask(phone, (APPROVE, DROP))
    assert phone.tap(old, "Approve").message == "question 1 no longer stands: PR #8 has a new head"
    assert len(phone.store.questions.open()) == 1


def test_a_tap_that_a_new_head_overtakes_is_reported_as_not_applied(phone):
    phone.tap(ask(phone), "Try again")
    phone.store.questions.withdraw("promoter:7", "PR #8 has a new head")
    assert phone.titles() == ["Question 1: “Try again” was not applied"]


def test_forged_taps_change_nothing(phone):
    nonce = ask(phone).buttons[0].body.split()[1]
    phone.store.questions.ask("promoter:9", "Another?", STUCK)
    phone.read()
    for body in ("1 retry", "1", "", f"2 {nonce}", f"1 {nonce}x", "1 🦑", f"{'9' * 30} x", "² x", "pause"):
        phone.deliver("answers", body)
        assert phone.titles() == ["Nothing was changed"]
    assert len(phone.store.questions.open()) == 2


def test_a_burst_of_taps_wakes_the_fleet_once_two_minutes_after_the_last(phone):
    for number in (1, 2):
        phone.store.questions.ask(f"promoter:{number}", "Again?", STUCK)
    for letter in phone.read():
        phone.tap(letter, "Try again")
        phone.read(after=100)
    assert phone.project.bell.last_ring() == b""
    phone.read(after=20)
    ring = phone.project.bell.last_ring()
    phone.read(after=500)
    assert phone.project.bell.last_ring() == ring != b""


def test_the_pause_button_wakes_the_fleet_at_once(phone):
    phone.tap(ask(phone), "Pause")
    assert phone.project.bell.last_ring()


def test_reminders_grow_rarer_and_stop_once_the_question_is_answered(phone):
    first = ask(phone)
    assert [len(phone.read(after=hours * HOUR)) for hours in (5, 1, 11, 1)] == [0, 1, 0, 1]
    phone.tap(first, "Drop")
    assert phone.read(after=1000 * HOUR) == []


def test_a_question_answered_at_the_terminal_while_the_server_is_down_is_never_asked(phone):
    phone.store.questions.ask("promoter:7", "Try again?", STUCK)
    phone.channel.desks[0].questions.follow()
    phone.store.questions.answer(1, "drop")
    assert phone.titles() == ["Question 1: answered at the terminal, “Drop”"]


@pytest.mark.parametrize(
    ("choices", "typed", "key", "note"),
    [
        (STUCK, " 1  Try Again. ", "retry", ""),
        (STUCK, "Answer 1 retry: Use UTC: always.\nThanks", "retry", "Use UTC: always.\nThanks"),
        (STUCK, "q1: 2", "drop", ""),
        ((GO_ON, DROP), "1 Drop the old column too", "retry", "Drop the old column too"),
        (OPTIONS, "1 Neither", "option-own", "Neither"),
        (OPTIONS, "1 2", "option-1", ""),
        (OPTIONS, "1 drop", "drop", ""),
        (OPTIONS, "1 dorp", None, ""),
        (OPTIONS, "1 drop it", None, ""),
        ((APPROVE, SEND_BACK, DROP), "1 looks good", None, ""),
        (STUCK, "2 retry", None, ""),
    ],
)
def test_a_typed_reply_is_understood_or_refused_but_never_guessed(phone, choices, typed, key, note):
    ask(phone, choices)
    reply, stored = phone.type(typed), question(phone)
    assert (stored.answer and stored.answer.key, stored.note) == (key, note)
    assert (reply.title == "Nothing was changed") == (key is None)


def test_github_gets_one_neutral_note_even_when_a_reply_is_lost(github, connect):
    issue = github.start().open_issue()
    phone = connect()
    ask(phone, number=issue.number)
    github.fail("POST .*/comments", applied=True)
    with pytest.raises(ServiceError):
        phone.channel.desks[0].write_notes()
    phone.channel.desks[0].write_notes()
    assert [note.body for note in issue.comments] == ["<!-- squid-bot:decision -->\nAn owner decision is awaited."]

    phone.type("1 drop")
    phone.channel.desks[0].write_notes()
    requests = github.count()
    phone.channel.desks[0].write_notes()
    assert [note.body for note in issue.comments] == ["<!-- squid-bot:decision -->\nThe owner decision was made."]
    assert github.count() == requests


def test_a_buttons_label_is_redacted(phone):
    letter = ask(phone, (Choice("option-1", f"Use ghp_{'a' * 30}", "tell it"), DROP))
    assert letter.buttons[0].label == "Use [redacted]"


def test_a_fourth_choice_is_typed_as_the_phone_has_three_buttons(phone):
    letter = ask(phone, (*(Choice(f"option-{n}", f"Way {n}", "tell it") for n in (1, 2, 3)), DROP))
    assert (len(letter.buttons), letter.message.endswith("or 1 drop")) == (3, True)


def test_a_sent_question_is_forgotten_once_the_inbox_has_forgotten_it(phone):
    for _ in range(3):
        ask(phone)
        phone.store.questions.prune(before=phone.clock.now() - 1.5 * HOUR)
        phone.store.questions.withdraw("promoter:7", "it has ended")
        phone.read()
        phone.clock.sleep(HOUR)
    assert phone.store.database.execute("SELECT key FROM records WHERE kind = 'sent-question'") == [(2,), (3,)]
