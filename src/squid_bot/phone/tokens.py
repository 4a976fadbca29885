"""The ntfy tokens of the box and of the buttons. No message ever quotes one."""

import re
from dataclasses import dataclass
from pathlib import Path

from squid_bot.config.comms import SecretPaths
from squid_bot.config.source import from_environment, read_text
from squid_bot.errors import UsageError


@dataclass(frozen=True, repr=False)
class Tokens:
    box: str
    button: str

    @classmethod
    def read(cls, paths: SecretPaths) -> "Tokens":
        return cls(
            _token("SQUID_BOT_NTFY_TOKEN", paths.token), _token("SQUID_BOT_NTFY_BUTTON_TOKEN", paths.button_token)
        )


def _token(variable: str, path: Path) -> str:
    found = from_environment(variable)
    if not found and not path.exists():
        raise UsageError(f"no ntfy token in {path} or {variable}; `comms-bot setup` makes one")
    origin, token = found or (str(path), read_text(str(path)).strip())
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{origin} must hold one ntfy token and nothing else")
    return token
