"""Tells the forge's readers that the owner's decision is awaited, and then that it was made. Never what it is."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.errors import NotFound, Refused
from squid_bot.forge.protocol import Forge
from squid_bot.store.store import Store
from squid_bot.store.table import Table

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

    def __init__(self, store: Store, forge: Callable[[], Forge]) -> None:
        self._store = store
        self._forge = forge
        self._notes = Table(store.database, "decision-note", _Note, key=lambda note: note.number)

    def follow(self) -> None:
        awaited = {question.number: question.id for question in self._store.questions.open() if question.number}
        for number, question_id in awaited.items():
            note = self._notes.get(number) or _Note(number, 0)
            if note.question != question_id:
                self._notes.put(replace(note, question=question_id))
        for note in self._notes.all():
            if note.number not in awaited:
                question = self._store.questions.get(note.question)
                self._write(note.number, MADE if question and question.answer else LAPSED)
                self._notes.delete(note.number)
            elif note.says != AWAITED:
                self._write(note.number, AWAITED)
                self._notes.put(replace(note, says=AWAITED))

    def _write(self, number: int, words: str) -> None:
        """Reads first, because a write that seemed to fail may have happened."""
        forge, body = self._forge(), f"{MARKER}\n{words}"
        try:
            ours = next((c for c in forge.comments(number) if c.ours and c.body.startswith(MARKER)), None)
            if ours is None:
                forge.add_comment(number, body)
            elif ours.body != body:
                forge.edit_comment(ours.id, body)
        except (NotFound, Refused) as refusal:  # deleted or locked, which no retry cures
            self._store.ledger.add("fault", number, f"#{number} took no note about the owner's decision: {refusal}")
