"""A Gitea for `squid-bot demo`, which is thrown away afterwards."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from squid_bot.errors import ServiceError, UsageError
from squid_bot.forge.gitea.address import TOKEN_VARIABLES, Address
from squid_bot.forge.gitea.scratch_server import ADMINISTRATOR, START_SECONDS, ScratchServer
from squid_bot.forge.hosting import DemoServer
from squid_bot.git.command import Git

BOT = "squid-bot"
NAME = "pantry"
SLUG = f"{ADMINISTRATOR}/{NAME}"


@contextmanager
def serving() -> Iterator[DemoServer]:
    """From here on, this process has the scratch server's token in place of any real one."""
    program = shutil.which("gitea")
    if program is None:
        raise UsageError("there is no `gitea` program on PATH; install it, for example from conda-forge")
    with ScratchServer(Path(program).absolute()) as server:
        server.add_user(BOT)
        server.ask("POST", "user/repos", {"name": NAME, "default_branch": "main"})
        server.ask("PUT", f"repos/{SLUG}/collaborators/{BOT}", {"permission": "write"})
        os.environ[TOKEN_VARIABLES[0]] = server.new_token(BOT)
        login = f"To take part, sign in as {ADMINISTRATOR} with the password {server.password}"
        yield DemoServer(
            settings={"forge": "gitea", "url": server.url, "slug": SLUG},
            invitation=f"Gitea is at {server.url}/{SLUG}/pulls?state=all\n{login}",
            receive=lambda git: _push(git, server),
        )


def _push(git: Git, server: ScratchServer) -> None:
    remote = Address(server.url, SLUG).remote()
    git("remote", "add", "origin", remote.url)
    git("push", "--quiet", "--no-verify", "origin", "main", env=remote.env())
    deadline = time.monotonic() + START_SECONDS
    while server.ask("GET", f"repos/{SLUG}")["empty"]:  # it takes in a first push a little later
        if time.monotonic() > deadline:
            raise ServiceError("Gitea did not take in the sample")
        time.sleep(0.1)
