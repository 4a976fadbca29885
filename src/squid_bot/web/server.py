"""Listens, in threads beside whatever else the process does."""

import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from waitress.server import create_server

from squid_bot.errors import UsageError
from squid_bot.web.access import Access, make_token
from squid_bot.web.app import make_app
from squid_bot.web.repositories import Repositories

USUAL_PORT = 8377
THREADS = 12  # so that a few requests which wait for a forge hold up no others
MOST_REQUEST_BYTES = 2_000_000  # an issue's longest body, twice, when every character must be escaped


@contextmanager
def serving(repositories: Repositories, host: str, port: int | None) -> Iterator[Access]:
    web_url = repositories.web_url
    try:
        listener = _listen(host, port, may_move=port is None and web_url is None)
    except OSError as error:
        place = f"{host}, port {USUAL_PORT if port is None else port}"
        raise UsageError(f"the page cannot listen on {place}: {error.strerror}; choose another") from None
    access = Access(make_token(lasting=web_url is not None), host, listener.getsockname()[1], web_url)
    logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns whenever a request waits for a thread
    server = create_server(
        make_app(repositories, access),
        sockets=[listener],
        threads=THREADS,
        url_prefix=access.prefix,
        max_request_body_size=MOST_REQUEST_BYTES,
        asyncore_use_poll=True,  # a daemon may have more files open than select() can name
        ident="squid-bot",
    )
    threading.Thread(target=server.run, name="web", daemon=True).start()
    try:
        yield access
    finally:
        server.close()


def _listen(host: str, port: int | None, may_move: bool) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if may_move and error.errno == errno.EADDRINUSE:  # another repository's page, most likely
            return socket.create_server((host, 0), family=family)
        raise
