"""Who is in the fleet. Each member keeps a note on the server: a workflow that nobody runs, and that soon expires."""

import time
from datetime import timedelta

import msgspec
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from squid_bot.cluster.connection import RPC_TIMEOUT
from squid_bot.cluster.wire import Names
from squid_bot.store.launching import Host

NOTE = "SquidHost"
COORDINATOR = "(coordinator)"


async def announce(client: Client, names: Names, host: Host, lasts_seconds: float) -> None:
    await client.start_workflow(
        NOTE,
        id=f"{names.fleet}@{host.name}",
        task_queue=names.presence_queue,
        memo={"host": msgspec.json.encode(msgspec.structs.replace(host, seen_at=time.time())).decode()},
        execution_timeout=timedelta(seconds=lasts_seconds),
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
        rpc_timeout=RPC_TIMEOUT,
    )


async def members(client: Client, names: Names, lasts_seconds: float) -> dict[str, Host]:
    """By name. The listing lags, so a note that has just been replaced still counts."""
    newest: dict[str, Host] = {}
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - lasts_seconds))
    query = f"TaskQueue = '{names.presence_queue}' AND StartTime > '{since}'"  # a fleet's name has no quote in it
    async for note in client.list_workflows(query, rpc_timeout=RPC_TIMEOUT):
        host = msgspec.json.decode(await note.memo_value("host"), type=Host)
        newest[host.name] = max(host, newest.get(host.name, host), key=lambda it: it.seen_at)
    return dict(sorted(newest.items()))
