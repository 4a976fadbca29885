"""What the clients of all forges do alike over HTTP."""

import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime, timezone
from typing import TypeVar
from urllib.parse import quote

import httpx

from squid_bot import __version__
from squid_bot.clock import Clock
from squid_bot.errors import ServiceError, UsageError
from squid_bot.programs import TooSlow

T = TypeVar("T")
TIMEOUT = httpx.Timeout(30, connect=10)
RETRY_PAUSES = (0.5, 2)
DOWNLOAD_SECONDS = 120


class Unavailable(ServiceError):
    """A time-out, a broken connection or a server error: a read may be repeated."""


def new_client(headers: Mapping[str, str], tls: ssl.SSLContext, follow_redirects: bool) -> httpx.Client:
    headers = {"User-Agent": f"squid-bot/{__version__}", **headers}
    try:
        return httpx.Client(headers=headers, timeout=TIMEOUT, follow_redirects=follow_redirects, verify=tls)
    except (ValueError, httpx.InvalidURL):
        schemes = "http://, https://, socks5:// or socks5h://"
        raise UsageError(f"a proxy variable such as ALL_PROXY is not an address; begin it with {schemes}") from None


def segment(text: str) -> str:
    """Any text as one part of a URL's path. Dots too, or a label named `..` would climb out of it."""
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def unreachable(api: str, error: httpx.RequestError) -> Unavailable:
    return Unavailable(f"cannot reach {api}: {str(error) or type(error).__name__}")


def patiently(read: Callable[[], T], clock: Clock) -> T:
    for pause in RETRY_PAUSES:
        with suppress(Unavailable):
            return read()
        clock.sleep(pause)
    return read()


def chunks_of(response: httpx.Response, name: str) -> Iterator[bytes]:
    """A streamed reply's body. The client's own limit is on each chunk, so a trickle needs another."""
    deadline = time.monotonic() + DOWNLOAD_SECONDS
    with closing(response):
        for chunk in response.iter_bytes():
            if time.monotonic() > deadline:
                raise TooSlow(f"{name} did not arrive in {DOWNLOAD_SECONDS} s")
            yield chunk
