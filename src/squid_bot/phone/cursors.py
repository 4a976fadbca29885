"""How far each topic has been read.

A cursor is a time, not a message's id: given an id that has expired, the server replays its whole cache.
"""

from msgspec import Struct, field

from squid_bot.api.history import Notebook
from squid_bot.clock import HOUR
from squid_bot.phone.ntfy import Message

OVERLAP_SECONDS = HOUR  # read again each time, in case the server's clock stepped back


class TopicCursor(Struct, frozen=True):
    topic: str
    since: int
    handled: dict[str, int] = field(default_factory=dict)  # the ids from then on, with their times


class Cursors:
    def __init__(self, notebook: Notebook) -> None:
        self._table = notebook.table("cursor", TopicCursor, key=lambda cursor: cursor.topic)

    def since(self, topic: str) -> int | None:
        cursor = self._table.get(topic)
        return cursor.since if cursor else None

    def start_at(self, topic: str, instant: int) -> None:
        self._table.put(TopicCursor(topic, instant))

    def is_new(self, topic: str, message: Message) -> bool:
        cursor = self._table.get(topic)
        return cursor is not None and message.time >= cursor.since and message.id not in cursor.handled

    def advance(self, topic: str, message: Message) -> None:
        """Call in the transaction that makes the message's effect, so that it happens once."""
        cursor = self._table.get(topic) or TopicCursor(topic, message.time)
        since = max(cursor.since, message.time - OVERLAP_SECONDS)
        handled = {**cursor.handled, message.id: message.time}
        self._table.put(TopicCursor(topic, since, {key: time for key, time in handled.items() if time >= since}))
