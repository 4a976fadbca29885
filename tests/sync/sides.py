"""Two real repositories with a bridge between them."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from click.testing import CliRunner

from squid_bot.cli.sync import command
from squid_bot.errors import SquidError
from tests.support.repository import Repository

HOST_LOCKS, OUR_LOCKS = "/tmp/gitgalaxy-locks", "/tmp/squid-bot/locks"
CONFIG = f"""upstream = "../the host"
[[files]]
upstream = "tools/"
local = "src/"
[[rewrites]]
upstream = "{HOST_LOCKS}"
local = "{OUR_LOCKS}"
"""


class Sides:
    def __init__(self, folder):
        self.host = Repository.create(Path(folder, "the host"))
        self.package = Repository.create(Path(folder, "package"))
        self.up, self.here = self.host.path / "tools", self.package.path / "src"
        self.up.mkdir()
        self.here.mkdir()
        self.config = self.package.path / "sync.toml"
        self.config.write_text(CONFIG)

    def configure(self, more):
        self.config.write_text(CONFIG + more)

    def run(self, *arguments):
        result = CliRunner().invoke(command, [*map(str, arguments), "--config", str(self.config)])
        error = result.exception
        if error and not isinstance(error, SquidError | SystemExit):
            raise error
        code, message = (error.exit_code, str(error)) if isinstance(error, SquidError) else (result.exit_code, "")
        return SimpleNamespace(code=code, out=result.stdout, raw=result.stdout_bytes, err=result.stderr + message)

    def sync(self, *arguments):
        result = self.run(*arguments)
        assert result.code == 0, result.out + result.err
        return result

    def refuses(self, *arguments, code=1):
        before = self.snapshot()
        result = self.run(*arguments)
        assert (result.code, self.snapshot()) == (code, before), result.out + result.err
        return result.out + result.err

    def states(self):
        files = json.loads(self.sync("status", "--json").out)["files"]
        return {file["local"].removeprefix("src/"): file["state"] for file in files}

    def snapshot(self):
        """Every file on both sides, the state included."""
        paths = [*self.host.path.rglob("*"), *self.package.path.rglob("*")]
        return {
            path: os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode)
            for path in paths
            if ".git" not in path.parts and (path.is_symlink() or path.is_file())
        }


def edit(path, old, new):
    content = path.read_bytes()
    assert old.encode() in content
    path.write_bytes(content.replace(old.encode(), new.encode()))


def commit_all(repository):
    repository.git("add", "--all")
    repository.git("commit", "--quiet", "--allow-empty", "--message", "Change")
