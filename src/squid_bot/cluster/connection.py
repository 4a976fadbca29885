"""Reaches the Temporal server, with TLS and an API key if the config has them."""

from datetime import timedelta
from pathlib import Path

from temporalio.client import Client
from temporalio.service import RetryConfig, TLSConfig

from squid_bot.config.schema import Temporal
from squid_bot.config.source import from_environment
from squid_bot.errors import ServiceError

RPC_TIMEOUT = timedelta(seconds=10)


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
