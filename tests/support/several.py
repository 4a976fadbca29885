"""Several repositories on one box."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.repository import Repository


def registered(folder, name, **config):
    repo = Repository.create(folder / name)
    repo.commit({"name.txt": name})
    repo.configure(**config)
    repo.squid("repo", "add")
    return repo


def write_fleet_file(text):
    path = Path.home() / ".config/squid-bot/fleet.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def anywhere(*arguments):
    """A command, run outside any repository."""
    return Repository(Path.home()).run(*arguments)


def json_from_anywhere(*arguments):
    result = anywhere(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextmanager
def running(repo, *arguments):
    """Gives a function that reads what it has printed."""
    log = Path.home() / f"up-{os.urandom(4).hex()}.log"
    with log.open("w") as output:
        up = repo.start(*arguments, stdout=output)
    try:
        yield log.read_text
    finally:
        up.terminate()
        try:
            up.wait(60)
        except subprocess.TimeoutExpired:
            up.kill()
            raise
