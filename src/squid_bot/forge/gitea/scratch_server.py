"""A Gitea of one's own on loopback, in a temporary folder. The demo and the tests run on one."""

import configparser
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from squid_bot.errors import ServiceError
from squid_bot.forge.gitea.address import SCOPES
from squid_bot.text import one_line

ADMINISTRATOR = "owner"
START_SECONDS = 180
# With these it reaches out to nothing.
_SETTINGS = {
    "server": {"HTTP_ADDR": "127.0.0.1", "OFFLINE_MODE": "true", "DISABLE_SSH": "true"},
    "database": {"DB_TYPE": "sqlite3", "SQLITE_JOURNAL_MODE": "WAL", "SQLITE_TIMEOUT": "20000"},
    "security": {"INSTALL_LOCK": "true"},
    "service": {"DISABLE_REGISTRATION": "true"},
    "cron.update_checker": {"ENABLED": "false"},
    "picture": {"DISABLE_GRAVATAR": "true"},
    "actions": {"DEFAULT_ACTIONS_URL": "self"},
}


class ScratchServer:
    def __init__(self, program: Path, settings: Mapping[str, Mapping[str, str]] | None = None) -> None:
        """`settings` are further sections of its app.ini."""
        self.folder = Path(tempfile.mkdtemp(prefix="squid-bot-gitea-"))
        self.log = self.folder / "server.log"
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.password = secrets.token_urlsafe(12)  # of every account
        self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # Gitea refuses to run as root
        self._program = Path(shutil.copy(program, self.folder)) if self._user else program  # where it can reach
        self._process: subprocess.Popen[bytes] | None = None
        self._http = httpx.Client(base_url=f"{self.url}/api/", timeout=60, trust_env=False)
        self._configure(settings or {})

    def __enter__(self) -> "ScratchServer":
        try:
            self._run("migrate")
            self._create_the_administrator()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._http.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        self._process = self._spawn("web")
        deadline = time.monotonic() + START_SECONDS
        while self.is_running and time.monotonic() < deadline:
            with suppress(httpx.RequestError):
                if self._http.get("healthz").is_success:
                    return
            time.sleep(0.1)
        raise self._failure("did not start")

    def kill(self) -> None:
        """Without warning, as a crash would."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    def ask(self, method: str, path: str, body: object = None, login: str = ADMINISTRATOR) -> Any:
        """A request to its API, with an account's password."""
        response = self._http.request(method, f"v1/{path}", json=body, auth=(login, self.password))
        if response.is_error:
            raise ServiceError(f"Gitea answered {response.status_code} to {method} {path}: {response.text}")
        return response.json() if response.content else None

    def add_user(self, login: str) -> None:
        account = {"username": login, "email": f"{login}@example.com", "password": self.password}
        self.ask("POST", "admin/users", account | {"must_change_password": False})

    def new_token(self, login: str = ADMINISTRATOR, scopes: Sequence[str] = SCOPES) -> str:
        wanted = {"name": secrets.token_hex(4), "scopes": list(scopes)}
        return str(self.ask("POST", f"users/{login}/tokens", wanted, login)["sha1"])

    def _create_the_administrator(self) -> None:
        """Gitea picks the first password, so that none shows on a command line."""
        account = ("--username", ADMINISTRATOR, "--email", f"{ADMINISTRATOR}@example.com")
        self._run("admin", "user", "create", "--admin", *account, "--random-password", "--must-change-password=false")
        self.password = self.log.read_text().partition("generated random password is '")[2].partition("'\n")[0]
        self.log.unlink()

    def _configure(self, more: Mapping[str, Mapping[str, str]]) -> None:
        ini = configparser.ConfigParser(interpolation=None)
        ini.optionxform = str  # type: ignore[assignment, method-assign]  # its keys are in capitals
        for sections in (_SETTINGS, {"server": {"HTTP_PORT": str(self.port), "ROOT_URL": f"{self.url}/"}}, more):
            ini.read_dict(sections)
        path = self.folder / "custom" / "conf" / "app.ini"
        path.parent.mkdir(parents=True)
        with path.open("w") as file:
            ini.write(file)
        if self._user:
            for made in (self.folder, *self.folder.rglob("*")):
                os.chown(made, self._user.pw_uid, self._user.pw_gid)

    def _run(self, *arguments: str) -> None:
        if self._spawn(*arguments).wait():
            raise self._failure(f"failed in `gitea {arguments[0]}`")

    def _spawn(self, *arguments: str) -> "subprocess.Popen[bytes]":
        user = self._user or pwd.getpwuid(os.geteuid())
        places = dict.fromkeys(("HOME", "GITEA_WORK_DIR"), str(self.folder))
        env = {"PATH": f"{os.environ.get('PATH', '')}{os.pathsep}{os.defpath}", "USER": user.pw_name, **places}
        as_user: dict[str, Any] = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if self._user else {}
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [self._program, "--config", self.folder / "custom" / "conf" / "app.ini", *arguments],
                cwd=self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **as_user,
            )

    def _failure(self, what: str) -> ServiceError:
        return ServiceError(f"Gitea {what}: {one_line(self.log.read_text(errors='replace')[-600:])}")


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
