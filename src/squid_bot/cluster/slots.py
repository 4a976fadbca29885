"""Lets a worker ask for work only while it has room and its box is GREEN."""

import asyncio
import threading
from collections.abc import Callable

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)

WAIT_SECONDS = 0.05


class GreenSlots(CustomSlotSupplier):
    """A slot is reserved before the poll that fills it, so the attempt looks at the box again."""

    def __init__(self, capacity: int, is_green: Callable[[], bool]) -> None:
        self._free = threading.Semaphore(capacity)  # Temporal gives slots back from its own threads
        self._is_green = is_green

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while not (permit := self.try_reserve_slot(ctx)):
            await asyncio.sleep(WAIT_SECONDS)
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return SlotPermit() if self._is_green() and self._free.acquire(blocking=False) else None

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        """Reserved and used are the same here."""

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._free.release()
