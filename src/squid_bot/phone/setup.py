"""Writes a private ntfy server's config, its three accounts' secrets, and the `[comms]` keys that point at it."""

import ipaddress
import json
import os
import re
import secrets
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import tomlkit

from squid_bot.config.comms import Comms, SecretPaths, Url
from squid_bot.errors import Refused, UsageError
from squid_bot.files import write_atomically
from squid_bot.phone.ntfy import granted
from squid_bot.programs import run_program
from squid_bot.text import decoded, one_line

PORT = 2586
IOS_RELAY = "https://ntfy.sh"
_HOST_AND_PORT = re.compile(r"(?:http://)?(?:\[(?P<v6>[^]]+)\]|(?P<host>[^:/]+))(?::(?P<port>[0-9]{1,5}))?/?")

KEEP_MESSAGES = "168h"
TIER = "squid-bot"
_PASSWORD_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # easy to read, and to type on a phone


@dataclass(frozen=True)
class ListenAddress:
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def parse(cls, text: str) -> "ListenAddress":
        """Only one that the internet cannot reach."""
        advice = "give --address this machine's IP address on your VPN, such as 100.64.0.7:2586, or 127.0.0.1"
        found = _HOST_AND_PORT.fullmatch(text.strip().replace("localhost", "127.0.0.1"))
        try:
            host = ipaddress.ip_address(found["v6"] or found["host"] if found else text.strip())
        except ValueError:
            raise UsageError(f"{text!r} is not an IP address; {advice}") from None
        port = int(found["port"] or PORT) if found else PORT
        if host.is_global or host.is_unspecified or host.is_multicast:
            raise UsageError(f"a server on {host} could be reached from the internet; {advice}")
        if not 0 < port < 65536:
            raise UsageError(f"{port} is not a port; use 1 to 65535")
        return cls(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.host.version == 6 else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class ServerFiles:
    paths: SecretPaths

    @property
    def config(self) -> Path:
        return self.paths.server_dir / "server.yml"

    @property
    def password(self) -> Path:
        return self.paths.server_dir / "owner.password"

    @property
    def _cache_database(self) -> Path:
        return self.paths.server_dir / "cache.db"

    @property
    def _auth_database(self) -> Path:
        return self.paths.server_dir / "auth.db"

    def write(self, settings: Comms, address: ListenAddress, ios: bool, replace: bool) -> None:
        """The config goes last, so that a setup that was cut short shows no working server."""
        existing = [path for path in (self.config, self.paths.token, self.paths.button_token) if path.exists()]
        if existing and not replace:
            raise Refused(f"{existing[0]} exists and was left as it is; --force replaces every password and token")
        accounts = Accounts.generate()
        self._create_databases()
        accounts.keep_apart(self._auth_database)  # which can fail, so it comes before any secret is replaced
        options = {**self._serving(settings, address, ios), **accounts.options(settings)}
        _write_secret(self.password, accounts.owner_password)
        _write_secret(self.paths.token, accounts.tokens["box"])
        _write_secret(self.paths.button_token, accounts.tokens["button"])
        _write_secret(self.config, "\n".join(f"{key}: {_yaml(value)}" for key, value in options.items()))

    def _create_databases(self) -> None:
        """Or ntfy would make them readable by all."""
        self.paths.server_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        for database in (self._cache_database, self._auth_database):
            database.touch(mode=0o600)

    def _serving(self, settings: Comms, address: ListenAddress, ios: bool) -> dict[str, object]:
        return {
            "base-url": (settings.phone_url or f"http://{address}").rstrip("/"),
            "listen-http": str(address),
            "cache-file": str(self._cache_database),  # without which a restart loses every tap
            "cache-duration": KEEP_MESSAGES,
            "auth-file": str(self._auth_database),  # without which deny-all is ignored
            "auth-default-access": "deny-all",
            "visitor-request-limit-exempt-hosts": str(address.host),
            **({"upstream-base-url": IOS_RELAY} if ios else {}),
        }


def _yaml(value: object) -> str:
    """JSON is YAML, and quotes everything."""
    return json.dumps(value, ensure_ascii=False, indent=2).replace("\n]", "\n  ]")


def _write_secret(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, f"{text}\n".encode())  # with the mode 0600


def with_phone_url(settings: Comms, url: str | None) -> Comms:
    try:
        return msgspec.structs.replace(settings, phone_url=msgspec.convert(url.strip(), Url)) if url else settings
    except msgspec.ValidationError:
        raise UsageError(f"--phone-url must look like https://box.example:2586, not {url!r}") from None


def point_config_at(path: Path, server: str, phone_url: str | None) -> None:
    """Keeps the rest of the file as it is."""
    document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else "")
    name = next((key for key in document if key.strip().lower() == "comms"), "comms")
    section = document.setdefault(name, tomlkit.table())
    for key, value in {"server": server, "phone_url": phone_url}.items():
        if value:
            section[next((had for had in section if had.lower().replace("-", "_") == key), key)] = value
    path.write_bytes(tomlkit.dumps(document).encode())


@dataclass(frozen=True, repr=False)
class Accounts:
    """The ntfy server's three accounts, made with ntfy's own command."""

    owner_password: str
    tokens: dict[str, str]
    hashes: dict[str, str]  # of each account's password

    @classmethod
    def generate(cls) -> "Accounts":
        password = "-".join("".join(secrets.choice(_PASSWORD_LETTERS) for _ in range(5)) for _ in range(4))
        tokens = {"box": _new_token(), "button": _new_token()}
        passwords = {"owner": password, **{account: secrets.token_urlsafe(24) for account in tokens}}
        return cls(password, tokens, {account: _hashed(word) for account, word in passwords.items()})

    def options(self, settings: Comms) -> dict[str, object]:
        """For the server's config."""
        rights = [
            ("owner", settings.alerts_topic, "read-only"),
            ("owner", settings.commands_topic, "read-write"),
            *((access.account, access.topic, f"{access.right}-only") for access in granted(settings)),
        ]
        access = [f"{who}:{name}:{right}" for who, topic, right in rights for name in _names(topic, settings)]
        return {
            "auth-users": [f"{account}:{hashed}:user" for account, hashed in self.hashes.items()],
            "auth-tokens": [f"{account}:{token}" for account, token in self.tokens.items()],
            "auth-access": access,
        }

    def keep_apart(self, database: Path) -> None:
        """Gives each account a tier, which the server's config cannot do.

        Without one, ntfy keeps a single login for each address, and judges a request that overlaps another by the
        other's rights. A tier's time for keeping messages replaces the server's.
        """
        there = ("--config", os.devnull, "--auth-file", str(database))
        tier, user = partial(_ntfy, "tier", *there), partial(_ntfy, "user", *there)
        tier("add", "--ignore-exists", f"--message-expiry-duration={KEEP_MESSAGES}", TIER)
        for account, hashed in self.hashes.items():
            user("add", "--ignore-exists", account, variables={"NTFY_PASSWORD_HASH": hashed})
            user("change-tier", account, TIER)


def _names(topic: str, settings: Comms) -> list[str]:
    """With a pattern for further repositories, which add a suffix, unless it would also cover another topic."""
    topics = (settings.alerts_topic, settings.commands_topic, settings.answers_topic)
    return [topic] if any(other.startswith(f"{topic}-") for other in topics) else [topic, f"{topic}-*"]


def _new_token() -> str:
    return _ntfy("token", "generate")


def _hashed(password: str) -> str:
    return _ntfy("user", "hash", stdin=f"{password}\n{password}\n")


def _ntfy(*arguments: str, stdin: str = "", variables: dict[str, str] | None = None) -> str:
    """The last word that the command printed."""
    if shutil.which("ntfy") is None:
        raise UsageError(
            "`ntfy` is not on PATH; install the server, for example with `conda install -c conda-forge ntfy`"
        )
    # The owner's own NTFY_ variables would aim the command at another server's database, or choose a password.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NTFY_")}
    result = run_program(["ntfy", *arguments], stdin=(stdin or "").encode(), env=environment | (variables or {}))
    if result.code or not result.out.split():
        said = one_line(decoded(result.err), 200)
        raise UsageError(f"`ntfy {arguments[0]}` failed ({said}); it takes a recent ntfy, built with its server")
    return decoded(result.out).split()[-1]
