"""A real Temporal server on loopback, a coordinator, and workers as processes with homes of their own."""

import os
import socket
import subprocess
import sys

from tests.support.repository import SCRIPTED_EDITOR, Repository
from tests.support.tools import tool
from tests.support.waiting import eventually

TLS_PROXY = """
import asyncio, ssl, sys
port, target, certificate, key = sys.argv[1:]
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
context.load_cert_chain(certificate, key)
context.verify_mode = ssl.CERT_REQUIRED
context.set_alpn_protocols(["h2"])

async def pipe(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()

async def serve(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
    await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", port, ssl=context)
    print("listening")
    await server.serve_forever()

asyncio.run(main())
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    def __init__(self, folder, repo, heartbeat_seconds=8):
        self.folder, self.repo, self.port = folder, repo, free_port()
        self.processes = {}
        self.section = f"""
            [temporal]
            address = "127.0.0.1:{self.port}"
            heartbeat_timeout_seconds = {heartbeat_seconds}
            checkpoint_seconds = 0.5
        """

    def share(self, promoter="", **config):
        """Configures the coordinator's repository, and gives it the remote that the boxes share."""
        self.repo.configure(promoter=f"max_workers = 8\nmax_open_prs = 99\n{promoter}", more=self.section, **config)
        self.repo.git("clone", "--quiet", "--bare", ".", str(self.folder / "shared.git"))
        self.repo.git("remote", "add", "origin", str(self.folder / "shared.git"))

    def _start(self, name, command, cwd, env):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=cwd, env={**os.environ, **env}, stdout=log, stderr=log, start_new_session=True
            )
        return self.processes[name]

    def start_server(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", "temporal.db"]
        command = [tool("temporal/env/bin/temporal"), "server", "start-dev", *options, "--log-level", "error"]
        self._start("server", command, self.folder, {"TEMPORAL_VERSION_CHECK_DISABLED": "1"})
        eventually(lambda: "Server: " in self.log("server") and self._listens())

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def has_given_up_on(self, issue):
        """Whether the server has timed out an attempt at that issue. A box's presence may lapse before that."""
        command = [tool("temporal/env/bin/temporal"), "workflow", "show", "--address", f"127.0.0.1:{self.port}"]
        command += ["--workflow-id", f"shared#{issue}", "--output", "json"]
        return "ACTIVITY_TASK_TIMED_OUT" in subprocess.run(command, capture_output=True, text=True).stdout

    def start_tls_proxy(self, certificate, key):
        port = free_port()
        arguments = map(str, (port, self.port, certificate, key))
        self._start("proxy", [sys.executable, "-u", "-c", TLS_PROXY, *arguments], self.folder, {})
        eventually(lambda: "listening" in self.log("proxy"))
        return port

    def box(self, name, agents=SCRIPTED_EDITOR):
        """That box's own checkout."""
        checkout = Repository(self.folder / name / "checkout")
        if not checkout.path.exists():
            self.repo.git("clone", "--quiet", str(self.folder / "shared.git"), str(checkout.path))
            checkout.configure(agents=agents, promoter="pass_env = ['BOX']", more=self.section)
        return checkout

    def start_worker(self, name, version=None):
        pretend = f"import squid_bot; squid_bot.__version__ = {version!r}; " if version else ""
        program = [sys.executable, "-c", f"{pretend}from squid_bot.cli.main import main; main()"]
        env = {"HOME": str(self.folder / name), "SQUID_BOT_HOME": str(self.folder / name / "state"), "BOX": name}
        return self._start(name, [*program, "worker", "--name", name, "--runs", "1"], self.box(name).path, env)

    def start_coordinator(self, *flags):
        return self._start("up", ["squid-bot", "up", "--until-idle", *flags], self.repo.path, {})

    def start_worker_for_all(self, name, environment):
        return self._start(name, ["squid-bot", "worker", "--name", name, "--runs", "1"], self.folder, environment)

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def close(self):
        for name in self.processes:
            self.kill(name)
