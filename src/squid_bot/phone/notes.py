"""Tells the forge's readers that the owner's decision is awaited, and then that it was made. Never what it is."""

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.errors import NotFound, Refused

MARKER = "<!-- squid-bot:decision -->"
AWAITED = "An owner decision is awaited."
MADE = "The owner decision was made."
LAPSED = "An owner decision is no longer needed."


class _Note(Struct, frozen=True):
    number: int
    question: int  # the latest
    says: str = ""


class Notes:
    """One comment on each issue or pull request, which is edited."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._notes = operator.notebook.table("decision-note", _Note, key=lambda note: note.number)

    def follow(self) -> None:
        awaited = {question.number: question.id for question in self._operator.inbox.open() if question.number}
        for number, question_id in awaited.items():
            note = self._notes.get(number) or _Note(number, 0)
            if note.question != question_id:
                self._notes.put(replace(note, question=question_id))
        for note in self._notes.all():
            if note.number not in awaited:
                question = self._operator.inbox.get(note.question)
                self._write(note.number, MADE if question and question.answer else LAPSED)
                self._notes.delete(note.number)
            elif note.says != AWAITED:
                self._write(note.number, AWAITED)
                self._notes.put(replace(note, says=AWAITED))

    def _write(self, number: int, words: str) -> None:
        try:
            self._operator.pulls.keep_note(number, MARKER, words)
        except (NotFound, Refused) as refusal:  # deleted or locked, which no retry cures
            self._operator.notebook.log_fault(f"#{number} took no note about the owner's decision: {refusal}", number)
