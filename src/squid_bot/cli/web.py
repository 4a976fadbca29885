"""`squid-bot web`, and the same page beside `up` and the demo."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from squid_bot.cli.common import Command, all_option, everywhere, open_repository
from squid_bot.cli.output import say
from squid_bot.errors import UsageError, refuse_an_agent

if TYPE_CHECKING:
    from squid_bot.fleet.repository import Repository

LOOPBACK = "127.0.0.1"
PORT = click.IntRange(0, 65535)


@click.command("web", cls=Command)
@click.option("--port", type=PORT, help="Default: 8377, or any free one if that is taken. 0 is any free one.")
@click.option("--host", metavar="ADDRESS", default=LOOPBACK, show_default=True, help="Another is for a VPN or a proxy.")
@all_option
def command(port: int | None, host: str, of_all: bool) -> None:
    """Serve the fleet's web page. The first line has the address to open."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), page(None if of_all else open_repository(), host, port):
        say("Whoever has that address can approve merges. Ctrl-C stops the page.")
        while True:
            signal.pause()


@contextmanager
def page(repository: "Repository | None", host: str = LOOPBACK, port: int | None = None) -> Iterator[None]:
    """Of that repository, or else of all that are registered."""
    refuse_an_agent()
    if not all(map(find_spec, ("flask", "waitress", "matplotlib"))):
        raise UsageError("the web page needs more libraries; install squid-bot with its `web` extra")
    from squid_bot.api.following import Following  # `--help` needs none of these
    from squid_bot.config.fleet_file import load_fleet_config
    from squid_bot.web.repositories import Repositories
    from squid_bot.web.server import serving

    if repository:
        shown = Repositories(
            Following(repository), {repository.folder: repository.name}, repository.config.comms.web_url
        )
    else:
        everywhere().registered()
        shown = Repositories(Following(), None, load_fleet_config().comms.web_url)
    with serving(shown, host, port) as access:
        say(f"The page is at {access.address}", bold=True)
        if access.public_address:
            say(f"From your phone, it is at {access.public_address}")
        yield
