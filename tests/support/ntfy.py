"""The real ntfy on loopback, started from the config that `comms-bot setup` wrote, and an owner who uses it."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import httpx

from squid_bot.phone.ntfy import Tokens
from tests.support.tools import tool
from tests.support.waiting import eventually

ALERTS, COMMANDS, ANSWERS = "squid-alerts", "squid-commands", "squid-answers"


def program():
    return tool("ntfy/env/bin/ntfy")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def hanging_pass(github, start_up):
    """Starts `up`, whose first pass gets no reply from GitHub until the block ends."""
    hangs, released = threading.Event(), threading.Event()
    github.before("POST /graphql Issues", lambda: (hangs.set(), released.wait()))
    up = start_up()
    try:
        hangs.wait()
        yield up
    finally:
        released.set()


class Server:
    def __init__(self, repo, *flags):
        """`ntfy` must be on PATH."""
        self.url = f"http://127.0.0.1:{free_port()}"
        self.printed = repo.run("setup", "--address", self.url, *flags, program="comms-bot", check=True).stdout
        if "--all" not in flags:
            repo.commit({"squid-bot.toml": (repo.path / "squid-bot.toml").read_text()}, "Add the phone")
        project = repo.project()
        self.paths = project.config.comms.secret_paths(project.config_path)
        self.config = self.paths.server_dir / "server.yml"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=None)
        self._process = None

    @property
    def tokens(self):
        return Tokens.read(self.paths)

    @property
    def owner(self):
        return "owner", (self.paths.server_dir / "owner.password").read_text().strip()

    def start(self, *flags):
        self._process = subprocess.Popen([program(), "serve", "--config", self.config, "--log-level=error", *flags])
        eventually(self._is_up)
        return self

    def _is_up(self):
        assert self._process.poll() is None, "ntfy did not start"
        with suppress(httpx.TransportError):
            return self.http.get("/v1/health").is_success

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()

    def restart(self, *flags):
        self.stop()
        self.start(*flags)

    def grant(self, account, topic, right):
        """Takes effect without a restart."""
        self._administer("access", account, topic, right)

    def take_tier_from(self, account):
        """As on a server that `setup` did not make."""
        self._administer("user", "change-tier", account, "-")

    def _administer(self, command, *arguments):
        subprocess.run([program(), command, "--config", self.config, *arguments], check=True, capture_output=True)

    def post(self, topic, text, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self.http.post(f"/{topic}", content=text, headers=headers)

    # The owner's phone

    def type(self, text):
        self.http.post(f"/{COMMANDS}", content=text, auth=self.owner).raise_for_status()

    def tap(self, message, label):
        """Exactly the request that the button holds, with none of the phone's own login."""
        (action,) = (action for action in message["actions"] if action["label"] == label)
        request = {"headers": action["headers"], "content": action["body"], "trust_env": False}
        httpx.request(action["method"], action["url"], **request).raise_for_status()

    def received(self):
        reply = self.http.get(f"/{ALERTS}/json?poll=1", auth=self.owner).raise_for_status()
        return [json.loads(line) for line in reply.content.splitlines()]

    def titles(self):
        return [message["title"] for message in self.received()]

    def wait_for(self, words):
        """The first message whose title holds them."""
        return eventually(lambda: [message for message in self.received() if words in message["title"]])[0]
