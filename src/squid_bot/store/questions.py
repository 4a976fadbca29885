"""Decisions that are the owner's. Any loop asks; the inbox answers; the loop that asked applies the answer."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound, Refused, UsageError
from squid_bot.store.database import Database
from squid_bot.store.ledger import Ledger
from squid_bot.store.table import Table

QuestionState = Literal["open", "answered", "applied", "withdrawn"]


class Choice(Struct, frozen=True):
    key: str  # what the owner types, and what the code acts on
    label: str  # a button's text
    effect: str  # what it promises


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
        """Stores the choice that `reply` names by its key, label or position."""
        with self._database.transaction():
            question = self.get(question_id)
            if question is None:
                raise NotFound(f"there is no question {question_id}; `squid-bot inbox` lists the open ones")
            if question.state != "open":
                raise Refused(f"question {question_id} {_fate(question)}")
            choice = _choice_named(question, reply)
            self._ledger.add("answered", question.number, f"question {question_id} answered: {choice.label}")
            return self._table.put(replace(question, state="answered", answer=choice, note=note))

    def mark_applied(self, question: Question, outcome: str) -> None:
        """Call in the transaction that makes the answer's effect, so that it happens once."""
        self._close(question, "applied", outcome)

    def withdraw(self, topic: str, why: str) -> None:
        with self._database.transaction():
            if question := self.live().get(topic):
                self._close(question, "withdrawn", why)

    def _close(self, question: Question, state: QuestionState, outcome: str) -> None:
        self._table.put(replace(question, state=state, outcome=outcome, closed_at=self._clock.now()))
        self._ledger.add(state, question.number, f"question {question.id} {state}: {outcome}", question=question.id)


def _fate(question: Question) -> str:
    if question.answer and question.state != "withdrawn":
        return f"was already answered: {question.answer.label}"
    return f"no longer stands: {question.outcome}"


def _choice_named(question: Question, reply: str) -> Choice:
    wanted = " ".join(reply.split()).rstrip(".").casefold()
    for position, choice in enumerate(question.choices, 1):
        if wanted in (choice.key.casefold(), choice.label.casefold(), str(position)):
            return choice
    keys = ", ".join(choice.key for choice in question.choices)
    raise UsageError(f"{reply!r} is not an answer to question {question.id}; choose one of {keys}")
