"""Reaches the Temporal server, with TLS and an API key if the config has them, and finds who else is in the fleet.

Each member keeps a note on the server: a workflow that nobody runs, and that soon expires.
"""

import time
from datetime import timedelta
from pathlib import Path

import msgspec
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RetryConfig, TLSConfig

from squid_bot.cluster.wire import Names
from squid_bot.config.schema import Temporal
from squid_bot.config.source import from_environment
from squid_bot.errors import ServiceError
from squid_bot.store.launching import Host

RPC_TIMEOUT = timedelta(seconds=10)

NOTE = "SquidHost"
COORDINATOR = "(coordinator)"


async def connect(settings: Temporal, identity: str) -> Client:
    found = from_environment("SQUID_BOT_TEMPORAL_API_KEY")
    key = found[1] if found else (_read(settings.api_key_file) or b"").decode("utf-8-sig").strip() or None
    files = (settings.ca_file, settings.cert_file, settings.key_file)
    tls = settings.tls if settings.tls is not None else bool(key or any(files))
    ca, certificate, private_key = map(_read, files)
    secure = TLSConfig(ca, settings.server_name, certificate, private_key)
    try:
        return await Client.connect(
            settings.address or "",
            namespace=settings.namespace,
            identity=identity,
            api_key=key,
            tls=secure if tls else False,
            retry_config=RetryConfig(max_retries=2),
        )
    except (RuntimeError, ValueError) as error:
        raise unreachable(settings, error) from None


def unreachable(settings: Temporal, error: Exception) -> ServiceError:
    cause = str(error).rpartition("message: ")[2].strip('"}) ')[:200]
    return ServiceError(f"cannot use the Temporal server at {settings.address}: {cause}. Queued work waits.")


def _read(path: str | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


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
