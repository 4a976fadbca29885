"""Keeps a fault with one item from stopping the others, and charges the item only with faults of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from squid_bot.errors import NoRoom, ServiceError, SquidError
from squid_bot.files import NO_ROOM_ERRORS
from squid_bot.promoter.items import Items
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord

MOST_IN_A_ROW = 3  # more is a service that is down, where each further try could wait for its time-out


class Faults:
    """Those of one tick."""

    def __init__(self, items: Items, store: Store) -> None:
        self._items = items
        self._store = store
        self._in_a_row = 0
        self.outage: ServiceError | None = None  # the first that the tick went on from

    @contextmanager
    def charged_to(self, item: IssueRecord) -> Iterator[None]:
        """An outage or a full disk is no item's fault, and is raised."""
        try:
            yield
        except ServiceError:
            raise
        except (SquidError, OSError) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM_ERRORS:
                raise NoRoom(error.filename) from error
            self._items.set_back(self._store.items.get(item.issue) or item, str(error))

    @contextmanager
    def outlasting_a_blip(self) -> Iterator[None]:
        """What was left undone is read afresh and done by the next tick."""
        try:
            yield
        except ServiceError as outage:
            self._in_a_row += 1
            if outage.retry_at or self._in_a_row >= MOST_IN_A_ROW:
                raise
            self.outage = self.outage or outage
        else:
            self._in_a_row = 0
