"""Logins that are kept in the desktop's keychain: a real bus of the test's own, and a stand-in for the keychain."""

import hashlib
import json
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from jeepney import HeaderFields, MessageType, new_error, new_method_return
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from tests.support.fleet import settle
from tests.support.repository import Repository
from tests.support.tools import tool

BUS = """<busconfig><listen>unix:path={}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
CONFINED = "sandbox = 'auto'\nreview = 'checks'"


class Keychain:
    """Holds one entry."""

    attributes, secret = None, b""

    def serve(self, bus):
        with suppress(OSError), bus:
            while call := bus.receive():
                if call.header.message_type == MessageType.method_call:
                    bus.send(self.answer(call))

    def answer(self, call):
        match call.header.fields[HeaderFields.member], *call.body:
            case "OpenSession", "plain", _:
                return new_method_return(call, "vo", (("s", ""), "/session"))
            case "SearchItems", attributes:
                return new_method_return(call, "aoao", (["/item"] * (attributes == self.attributes), []))
            case "Get", _, name:
                return new_method_return(call, "v", (("b", False) if name == "Locked" else ("s", ""),))
            case "GetSecret", session:
                return new_method_return(call, "(oayays)", ((session, b"", self.secret, "text/plain"),))
            case "SetSecret", (_, _, secret, _):
                self.secret = secret
                return new_method_return(call)
        return new_error(call, "org.freedesktop.DBus.Error.NotSupported")


@pytest.fixture
def keychain(tmp_path_factory, monkeypatch):
    folder, keychain = tmp_path_factory.mktemp("bus"), Keychain()
    (folder / "bus.conf").write_text(BUS.format(folder / "bus"))
    command = [tool("dbus/env/bin/dbus-daemon"), f"--config-file={folder}/bus.conf", "--print-address"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", daemon.stdout.readline().strip())
        bus = open_dbus_connection()
        bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.secrets"))
        threading.Thread(target=keychain.serve, args=(bus,), daemon=True).start()
        yield keychain
        daemon.terminate()


def test_codex_gets_its_login_and_a_renewal_goes_back(repo, keychain):
    Repository(Path.home()).write({".codex/config.toml": 'cli_auth_credentials_store = "keyring"'})
    account = "cli|" + hashlib.sha256(bytes(Path.home() / ".codex")).hexdigest()[:16]
    keychain.attributes, keychain.secret = {"service": "Codex Auth", "username": account}, b'{"token": "old"}'
    agent = "[agents.codex]\ncommand = 'sed -i s/old/new/ ~/.codex/auth.json && echo hi > new.txt'"
    repo.configure("[checks.test]\nrun = '! cat ~/.codex/auth.json && ! env | grep DBUS'", CONFINED, agent)
    repo.queue("")
    settle(repo)
    assert (repo.show("new.txt"), keychain.secret) == ("hi", b'{"token": "new"}')


def test_gemini_gets_its_key_and_not_the_bus(repo, keychain):
    keychain.attributes = {"service": "gemini-cli-api-key", "account": "default-api-key"}
    keychain.secret = json.dumps({"token": {"accessToken": "made-up"}}).encode()
    agent = (
        "[agents.gemini]\ncommand = 'test $GEMINI_API_KEY = made-up && echo \"hi$DBUS_SESSION_BUS_ADDRESS\" > new.txt'"
    )
    repo.configure("[checks.test]\nrun = '! env | grep GEMINI'", CONFINED, agent)
    repo.queue("")
    settle(repo)
    assert repo.show("new.txt") == "hi"
