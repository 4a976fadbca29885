"""The ntfy server's three accounts, made with ntfy's own command."""

import os
import secrets
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from squid_bot.config.comms import Comms
from squid_bot.errors import UsageError
from squid_bot.phone.probe import granted
from squid_bot.programs import run_program
from squid_bot.text import decoded, one_line

KEEP_MESSAGES = "168h"
TIER = "squid-bot"
_PASSWORD_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # easy to read, and to type on a phone


@dataclass(frozen=True, repr=False)
class Accounts:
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
