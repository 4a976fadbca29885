"""Decisions that are the owner's. Any loop asks; the inbox answers; the loop that asked applies the answer."""

import difflib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound, Refused, UsageError
from squid_bot.store.database import Database
from squid_bot.store.ledger import Ledger
from squid_bot.store.table import Table
from squid_bot.text import one_line, plain

QuestionState = Literal["open", "answered", "applied", "withdrawn"]


class Choice(Struct, frozen=True):
    key: str  # what the owner types, and what the code acts on
    label: str  # a button's text
    effect: str  # what it promises


# The choices of a question that an agent or a script worded. Such a question also takes the owner's own words.
OPTION = "option-"
GO_ON = Choice("retry", "Go on", "let the agent go on, with your note or else its own judgement")
OWN_WORDS = Choice(f"{OPTION}own", "In my own words", "pass your words on")
DROP = Choice("drop", "Drop", "save the work, close the PR and unqueue the issue")
DROP_UNPUSHED = Choice(DROP.key, DROP.label, "keep any work, and unqueue the issue")
APPROVAL = "approve"  # the key of the one choice that lets a pull request merge
GRAVE = (DROP.key, "close", "waive")  # the keys of choices that end work, or overrule the evidence
FOR_THE_RECORD = "record:"  # topics that no loop acts on, so an answer closes them


class Question(Struct, frozen=True):
    id: int
    topic: str  # "<loop>:<subject>"; a topic has one live question at most
    question: str
    context: str
    choices: tuple[Choice, ...]
    number: int | None
    asked_at: float
    state: QuestionState = "open"
    answer: Choice | None = None
    note: str = ""  # the owner's own words, given with the answer
    outcome: str = ""  # what the answer did, or why the question lapsed
    closed_at: float | None = None

    @property
    def is_answered_with_a_drop(self) -> bool:
        return self.answer is not None and self.answer.key == DROP.key

    @property
    def choice_for_own_words(self) -> Choice | None:
        """None for the fleet's own questions, where "looks good" must not be guessed to mean any button."""
        if GO_ON in self.choices:
            return GO_ON
        return OWN_WORDS if any(choice.key.startswith(OPTION) for choice in self.choices) else None


class Questions:
    def __init__(self, database: Database, ledger: Ledger, clock: Clock) -> None:
        self._database = database
        self._ledger = ledger
        self._clock = clock
        self._table = Table(database, "question", Question, key=lambda q: q.id, shelf=lambda q: q.state)

    def get(self, question_id: int) -> Question | None:
        return self._table.get(question_id)

    def open(self) -> list[Question]:
        return self._table.on("open")

    def is_open(self, topic: str) -> bool:
        return any(question.topic == topic for question in self.open())

    def live(self) -> dict[str, Question]:
        """By topic, those that are open or whose answer is yet to be applied."""
        return {question.topic: question for question in (*self.open(), *self._table.on("answered"))}

    def ask(
        self, topic: str, question: str, choices: tuple[Choice, ...], *, context: str = "", number: int | None = None
    ) -> Question:
        """Asks, unless this topic already has a live question."""
        with self._database.transaction():
            if existing := self.live().get(topic):
                return existing
            question_id = self._database.next_number("question")
            self._ledger.add("asked", number, f"question {question_id} for you: {question}", question=question_id)
            return self._table.put(Question(question_id, topic, question, context, choices, number, self._clock.now()))

    def ask_again(self, old: Question) -> Question:
        return self.ask(old.topic, old.question, old.choices, context=old.context, number=old.number)

    def answer(self, question_id: int, reply: str, note: str = "") -> Question:
        """Stores the choice that `reply` names by its key, label or position. Words after a colon are a note."""
        with self._database.transaction():
            question = self.get(question_id)
            if question is None:
                raise NotFound(f"there is no question {question_id}; `squid-bot inbox` lists the open ones")
            if question.state != "open":
                raise Refused(f"question {question_id} {_fate(question)}")
            choice, words = _understood(question, reply)
            note = "\n".join(filter(None, [words, note]))
            self._ledger.add("answered", question.number, f"question {question_id} answered: {choice.label}")
            answered = self._table.put(replace(question, state="answered", answer=choice, note=note))
            if question.topic.startswith(FOR_THE_RECORD):
                self.mark_applied(answered, "the answer is recorded")
            return answered

    def mark_applied(self, question: Question, outcome: str) -> None:
        """Call in the transaction that makes the answer's effect, so that it happens once."""
        self._close(question, "applied", outcome)

    def withdraw(self, topic: str, why: str) -> None:
        with self._database.transaction():
            if question := self.live().get(topic):
                self._close(question, "withdrawn", why)

    def prune(self, before: float) -> None:
        """Forgets those that were closed before then. The ledger keeps their words."""
        with self._database.transaction():
            for question in (*self._table.on("applied"), *self._table.on("withdrawn")):
                if (question.closed_at or question.asked_at) < before:
                    self._table.delete(question.id)

    def _close(self, question: Question, state: QuestionState, outcome: str) -> None:
        self._table.put(replace(question, state=state, outcome=outcome, closed_at=self._clock.now()))
        self._ledger.add(state, question.number, f"question {question.id} {state}: {outcome}", question=question.id)


def _fate(question: Question) -> str:
    if question.answer and question.state != "withdrawn":
        return f"was already answered: {question.answer.label}"
    return f"no longer stands: {question.outcome}"


def _understood(question: Question, reply: str) -> tuple[Choice, str]:
    """The choice, and the owner's words that go with it."""
    names = _names_of(question.choices)
    if reply == OWN_WORDS.key and question.choice_for_own_words:  # a button's, with the words as the note
        return question.choice_for_own_words, ""
    for name, _, words in ((reply, "", ""), reply.partition(":")):
        if choice := names.get(plain(name)):
            return choice, words.strip()
    if question.choice_for_own_words and plain(reply) and not _resembles_a_key(reply, question.choices):
        return question.choice_for_own_words, reply.strip()
    keys = ", ".join(choice.key for choice in question.choices)
    raise UsageError(
        f"{one_line(reply, 80)!r} is not an answer to question {question.id}; choose one of {keys}, "
        "and put any note after a colon"
    )


def _names_of(choices: tuple[Choice, ...]) -> dict[str, Choice]:
    """An agent may label an option "2" or "Drop", so a key beats a label and a label beats a position."""
    about_an_issue = any(choice.key == "drop" for choice in choices)  # so "retry" is meant for the fleet
    return {
        **({GO_ON.key: GO_ON} if about_an_issue else {}),
        **{str(position): choice for position, choice in enumerate(choices, 1)},
        **{plain(choice.label): choice for choice in choices},
        **{choice.key: choice for choice in choices},
    }


def _resembles_a_key(reply: str, choices: Iterable[Choice]) -> bool:
    """A short reply such as "dorp" or "drop it" was meant for the fleet, not as words for the agent."""
    first, *rest = plain(reply).split()
    keys = [choice.key for choice in choices]
    stands_alone = not rest or first[-1] in ",;.!" or rest[0] in ("-", "it", "this")  # unlike "drop the old column"
    if "drop" in keys and stands_alone and first.rstrip(",;.!") in ("drop", "pause", "stop", "cancel"):
        return True
    return len(rest) < 2 and bool(difflib.get_close_matches(first, keys, cutoff=0.75))
