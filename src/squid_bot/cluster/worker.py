"""`squid-bot worker`: lends this machine to a fleet whose coordinator is elsewhere."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import msgspec
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError
from temporalio.service import RPCError
from temporalio.worker import (
    CustomSlotSupplier,
    FixedSizeSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
    UnsandboxedWorkflowRunner,
    Worker,
    WorkerTuner,
)

from squid_bot import __version__
from squid_bot.cluster import connection
from squid_bot.cluster.connection import connect, unreachable
from squid_bot.cluster.room import Room
from squid_bot.cluster.wire import ATTEMPT_ACTIVITY, HANDED_BACK, RUN_WORKFLOW, Names, Order, Result
from squid_bot.cluster.worker_box import Attempt, WorkerBox
from squid_bot.config.schema import Temporal
from squid_bot.errors import ServiceError, SquidError, UsageError
from squid_bot.store.launching import Host

MOST_FAILURES = 5
LONGEST_PAUSE_SECONDS = 60

WAIT_SECONDS = 0.05

LOOK_SECONDS = 1
REST_AFTER_FAILURE_SECONDS = 30


@workflow.defn(name=RUN_WORKFLOW)
class RunWorkflow:
    """Attempts on any box until one reaches the run's end. It must replay, so it does nothing else."""

    @workflow.run
    async def run(self, order: str, heartbeat_seconds: float) -> str:
        # Counted here, because Temporal's own count of attempts would include those that were handed back.
        attempt = failures = 0
        while True:
            attempt += 1
            try:
                return await _attempt(order, attempt, heartbeat_seconds)
            except ActivityError as error:
                handed_back = isinstance(error.cause, ApplicationError) and error.cause.type == HANDED_BACK
                failures += not handed_back
                if isinstance(error.cause, CancelledError) or failures >= MOST_FAILURES:
                    raise
            # A box that has failed at the run hands it back for a while, and meanwhile another can take it.
            await asyncio.sleep(min(attempt, LONGEST_PAUSE_SECONDS))


async def _attempt(order: str, attempt: int, heartbeat_seconds: float) -> str:
    result: str = await workflow.execute_activity(
        ATTEMPT_ACTIVITY,
        args=[order, attempt],
        start_to_close_timeout=timedelta(days=30),  # the worker keeps the run's own time limit
        heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
        retry_policy=RetryPolicy(maximum_attempts=1),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return result


class GreenSlots(CustomSlotSupplier):
    """Lets a worker ask for work only while it has room and its box is GREEN.

    A slot is reserved before the poll that fills it, so the attempt looks at the box and its room again.
    """

    def __init__(self, capacity: int, may_ask: Callable[[], bool]) -> None:
        self._free = threading.Semaphore(capacity)  # Temporal gives slots back from its own threads
        self._may_ask = may_ask

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while not (permit := self.try_reserve_slot(ctx)):
            await asyncio.sleep(WAIT_SECONDS)
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return SlotPermit() if self._may_ask() and self._free.acquire(blocking=False) else None

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        """Reserved and used are the same here."""

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._free.release()


@dataclass
class FleetWorker:
    """Works for one repository."""

    settings: Temporal
    names: Names
    box: WorkerBox
    capacity: int  # the most of the room that this repository may take
    room: Room
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        self._attempts: dict[int, tuple[Attempt, asyncio.Future[Result]]] = {}  # by issue
        self._complaint: str | None = None
        self._failed_at: dict[int, float] = {}  # by issue
        self._threads = ThreadPoolExecutor(self.capacity)  # its own, or runs would crowd out its signs of life

    async def serve(self, stopped: asyncio.Event) -> None:
        fleet = (self.settings.address, self.settings.namespace, self.names.fleet)
        if fleet in self.room.fleets:  # each would take the other's runs
            raise UsageError(f"another repository's fleet is called {self.names.fleet} too; set [temporal] fleet")
        self.room.fleets.add(fleet)
        try:
            with self.box.alone():
                await self._work(stopped)
        finally:
            self.room.fleets.remove(fleet)

    async def _work(self, stopped: asyncio.Event) -> None:
        client = await connect(self.settings, self.box.host)
        self.room.capacity = max(self.room.capacity, self.capacity)
        self.say(f"{self.box.host} works for {self.names.fleet}: {self.capacity} at once, while this box is GREEN")
        async with self._worker(client):
            present = asyncio.create_task(self._stay_present(client))
            try:
                await stopped.wait()
            finally:
                present.cancel()
        with suppress(RPCError):
            await connection.announce(client, self.names, Host(self.box.host, __version__, "GONE"), 1)

    def _worker(self, client: Client) -> Worker:
        slots = GreenSlots(self.capacity, lambda: self.room.free > 0 and self.box.status.verdict == "GREEN")
        few = FixedSizeSlotSupplier(4)
        return Worker(
            client,
            task_queue=self.names.run_queue(),
            workflows=[RunWorkflow],
            activities=[self._attempt],
            tuner=WorkerTuner.create_composite(
                workflow_supplier=few, activity_supplier=slots, local_activity_supplier=few, nexus_supplier=few
            ),
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_cached_workflows=0,  # or a workflow would wait for the box that last saw it
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=self._beat_seconds),
        )

    @property
    def _beat_seconds(self) -> float:
        return min(5, self.settings.heartbeat_timeout_seconds / 6)

    @activity.defn(name=ATTEMPT_ACTIVITY)
    async def _attempt(self, encoded: str, number: int) -> str:
        order = msgspec.json.decode(encoded, type=Order)
        run = order.run
        if objection := self._objection(order):
            self.say(f"#{run.issue} handed back: {objection}")
            raise ApplicationError(objection, type=HANDED_BACK)
        self.say(f"#{run.issue} run {run.id}, attempt {number}: {run.agent} started")
        attempt = self.box.attempt(order, number)
        self._attempts[run.issue] = (attempt, asyncio.wrap_future(self._threads.submit(attempt.run)))
        self.room.running += 1
        try:
            result = await self._see_through(*self._attempts[run.issue])
        except (SquidError, OSError) as error:
            self.say(f"#{run.issue} failed here: {error}")
            self._failed_at[run.issue] = time.monotonic()
            raise ApplicationError(f"on {self.box.host}: {error}") from None
        finally:
            del self._attempts[run.issue]
            self.room.running -= 1
        self.say(f"#{run.issue} run {run.id} ended: {result.report.outcome.kind}")
        return msgspec.json.encode(result).decode()

    def _objection(self, order: Order) -> str | None:
        if earlier := self._attempts.get(order.run.issue):  # the server has given up on it
            earlier[0].stopping.set()
            return "an earlier attempt is still ending here"
        if time.monotonic() < self._failed_at.get(order.run.issue, -math.inf) + REST_AFTER_FAILURE_SECONDS:
            return "it has just failed here"
        if order.run.agent not in self.box.agents:
            return f"this box's config names no agent {order.run.agent!r}"
        if self.room.free <= 0:
            return "this box is busy with another repository's runs"
        status = self.box.look()
        return None if status.verdict == "GREEN" else f"this box is {status.verdict}: {'; '.join(status.reasons)}"

    async def _see_through(self, attempt: Attempt, running: "asyncio.Future[Result]") -> Result:
        """Once cancelled, it still ends the agent and saves its files before it lets go."""
        while not running.done():
            activity.heartbeat(attempt.beat())
            try:
                await asyncio.wait([running], timeout=self._beat_seconds)
            except asyncio.CancelledError:
                attempt.stopping.set()
        why = activity.cancellation_details()
        if attempt.stopping.is_set() and not (why and why.cancel_requested):
            self.say(f"#{attempt.order.run.issue}: its agent is ended, and the run goes on elsewhere")
            raise ApplicationError("the box stopped, or was cut off", type=HANDED_BACK) from running.exception()
        return running.result()

    async def _stay_present(self, client: Client) -> None:
        lasts, announced, announced_at = self.settings.heartbeat_timeout_seconds, None, 0.0
        while True:
            status = await asyncio.to_thread(self.box.look)
            capacity = min(self.capacity, len(self._attempts) + self.room.free)  # less what the others have taken
            host = Host(self.box.host, __version__, status.verdict, capacity, len(self._attempts), self.box.agents)
            if host != announced or time.monotonic() >= announced_at + lasts / 3:
                try:
                    await connection.announce(client, self.names, host, lasts)
                    self._check_version(await connection.members(client, self.names, lasts))
                    announced, announced_at = host, time.monotonic()
                except (RPCError, ServiceError) as error:
                    self._complain(str(unreachable(self.settings, error)))
            await asyncio.sleep(LOOK_SECONDS)

    def _check_version(self, members: dict[str, Host]) -> None:
        theirs = members[connection.COORDINATOR].version if connection.COORDINATOR in members else __version__
        differs = f"the coordinator runs squid-bot {theirs} and this is {__version__}, so no work comes"
        self._complain(differs if theirs != __version__ else None)

    def _complain(self, complaint: str | None) -> None:
        if complaint and complaint != self._complaint:
            self.say(complaint)
        self._complaint = complaint
