"""The coordinator's side: starts each run as a workflow, and brings its result home."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from squid_bot import __version__
from squid_bot.agents.outcome import Outcome
from squid_bot.agents.runner import Checkpoint, RunReport, RunState
from squid_bot.cluster import connection
from squid_bot.cluster.connection import RPC_TIMEOUT, connect, unreachable
from squid_bot.cluster.wire import RUN_WORKFLOW, Beat, Names, Order, Result, SharedRefs
from squid_bot.config.schema import Config
from squid_bot.errors import Refused, ServiceError
from squid_bot.git.command import GitError
from squid_bot.jobs.bell import Bell
from squid_bot.store.launching import Host
from squid_bot.store.work import Run

T = TypeVar("T")
CALL_SECONDS = 60
LOOK_SECONDS = 5  # between two looks at who is in the fleet


class RemoteRunner:
    """Plain blocking methods, over an event loop in a thread of its own."""

    def __init__(self, config: Config, names: Names, refs: SharedRefs, bell: Bell) -> None:
        self._config = config
        self._settings = config.temporal
        self._names = names
        self._refs = refs
        self._bell = bell
        self._client: Client | None = None
        self._watchers: dict[object, asyncio.Task[None]] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def hosts(self) -> list[Host]:
        """From the first call on, the workers can see the coordinator, and a change among them wakes it."""
        self._call(lambda client: self._watch("hosts", lambda: self._ring_on_change(client)))
        return self._call(self._hosts)

    def start(self, run: Run, inputs: dict[str, str]) -> None:
        self._refs.put_start(run)
        caps = self._config.promoter
        order = Order(run, inputs, caps.max_run_usd, caps.max_run_minutes, self._settings.checkpoint_seconds)
        try:
            self._call(
                lambda client: client.start_workflow(
                    RUN_WORKFLOW,
                    args=[msgspec.json.encode(order).decode(), self._settings.heartbeat_timeout_seconds],
                    id=self._names.workflow_id(run.issue),
                    task_queue=self._names.run_queue(),
                    memo={"run": _identity(run)},
                    rpc_timeout=RPC_TIMEOUT,
                )
            )
        except WorkflowAlreadyStartedError:
            if self.state(run) == "unstarted":
                raise Refused(f"another coordinator is running #{run.issue}; a fleet has one `up`") from None

    def state(self, run: Run) -> RunState:
        return self._call(lambda client: self._state(client, run))

    def host_of(self, run: Run) -> str | None:
        beat = self._call(lambda client: self._last_beat(client, run))
        return beat.host if beat else None

    def stop(self, run: Run) -> None:
        self._call(lambda client: client.get_workflow_handle(self._id(run)).cancel(rpc_timeout=RPC_TIMEOUT))

    def notify(self, run: Run, notice: str | None) -> None:
        """Each worker tells its own agents about its own box."""

    def checkpoint(self, run: Run) -> Checkpoint | None:
        beat = self._call(lambda client: self._last_beat(client, run))
        return (
            Checkpoint(self._refs.get(run, beat.attempt).tree, beat.output_bytes)
            if beat and beat.checkpointed
            else None
        )

    def collect(self, run: Run) -> RunReport:
        try:
            encoded = self._call(
                lambda client: client.get_workflow_handle(self._id(run)).result(rpc_timeout=RPC_TIMEOUT)
            )
        except WorkflowFailureError as error:
            return self._salvage(run, str(error.cause.__cause__ or error.cause))
        result = msgspec.json.decode(encoded, type=Result)
        saved = self._refs.get(run, result.attempt)
        if saved.commit != result.commit:
            return self._salvage(run, "its result is not the one on the shared remote")
        return replace(result.report, tree=saved.tree)

    def release(self, issue: int) -> None:
        with suppress(GitError):  # they are only copies, and the issue's next release tries again
            self._refs.clear(issue)

    def _salvage(self, run: Run, why: str) -> RunReport:
        outcome = Outcome("killed", f"no box finished it: {why}")
        if saved := self._refs.latest(run):
            return RunReport(outcome, saved.tree, saved.notes.outbox, host=saved.notes.host)
        return RunReport(outcome, run.task.tree or run.start.tree)

    def _id(self, run: Run) -> str:
        return self._names.workflow_id(run.issue)

    def _call(self, action: Callable[[Client], Awaitable[T]]) -> T:
        async def connected() -> T:
            self._client = self._client or await connect(self._settings, connection.COORDINATOR)
            return await action(self._client)

        try:
            return asyncio.run_coroutine_threadsafe(asyncio.wait_for(connected(), CALL_SECONDS), self._loop).result()
        except TimeoutError:
            raise ServiceError(f"Temporal at {self._settings.address} did not answer in {CALL_SECONDS} s") from None
        except RPCError as error:
            raise unreachable(self._settings, error) from None

    async def _describe(self, client: Client, run: Run) -> WorkflowExecutionDescription | None:
        """None unless the issue's latest workflow is this very run."""
        try:
            found = await client.get_workflow_handle(self._id(run)).describe(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return None
        return found if await found.memo_value("run", None) == _identity(run) else None

    async def _state(self, client: Client, run: Run) -> RunState:
        found, handle = await self._describe(client, run), client.get_workflow_handle(self._id(run))
        if found is None:
            return "unstarted"
        if found.status != WorkflowExecutionStatus.RUNNING:
            return "ended"
        if found.task_queue != self._names.run_queue() and not await self._is_served(client, found.task_queue):
            await handle.terminate(reason="the fleet was upgraded", rpc_timeout=RPC_TIMEOUT)
            return "ended"
        await self._watch(run.id, handle.result)
        return "running"

    async def _is_served(self, client: Client, queue: str) -> bool:
        return any(self._names.run_queue(host.version) == queue for host in await self._hosts(client))

    async def _last_beat(self, client: Client, run: Run) -> Beat | None:
        found = await self._describe(client, run)
        for pending in found.raw_description.pending_activities if found else ():
            for encoded in await client.data_converter.decode(pending.heartbeat_details.payloads):
                return msgspec.json.decode(encoded, type=Beat)
        return None

    async def _hosts(self, client: Client) -> list[Host]:
        members = await connection.members(client, self._names, self._settings.heartbeat_timeout_seconds)
        return [host for name, host in members.items() if name != connection.COORDINATOR]

    async def _watch(self, key: object, waiting: Callable[[], Awaitable[object]]) -> None:
        """Rings the bell when that ends, however it ends."""

        async def ring_after() -> None:
            with suppress(Exception):  # the turn that this wakes meets the fault again, and watches anew
                await waiting()
            del self._watchers[key]
            self._bell.ring()

        if key not in self._watchers:
            self._watchers[key] = asyncio.create_task(ring_after())

    async def _ring_on_change(self, client: Client) -> None:
        lasts, known, announced_at = self._settings.heartbeat_timeout_seconds, None, float("-inf")
        while True:
            if self._loop.time() >= announced_at + lasts / 3:
                await connection.announce(client, self._names, Host(connection.COORDINATOR, __version__), lasts)
                announced_at = self._loop.time()
            current = [replace(host, seen_at=0) for host in await self._hosts(client)]
            if current != known:
                self._bell.ring()
            known = current
            await asyncio.sleep(min(LOOK_SECONDS, lasts / 6))


def _identity(run: Run) -> str:
    return f"{run.id} of {run.started_at}"
