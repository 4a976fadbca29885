"""A forge's token, and how git is given it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from squid_bot.forge.protocol import Denied


@dataclass(frozen=True)
class Token:
    secret: str
    source: str  # for messages

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]+", self.secret):
            raise Denied(f"{self.source} holds spaces or characters that no token has; set it to the token alone")

    def __repr__(self) -> str:
        return f"Token(from {self.source})"


def git_login(server: str, authorization: str, more: Mapping[str, str] | None = None) -> dict[str, str]:
    """Variables that make git send this header to that server alone. No file or command line then holds it."""
    header = f"http.{server}/.extraHeader"
    settings = [("credential.helper", ""), (header, ""), (header, f"Authorization: {authorization}")]  # "" resets
    settings += (more or {}).items()
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for position, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{position}": key, f"GIT_CONFIG_VALUE_{position}": value}
    return env
