"""Which of the box's repositories use which phone. Those on the same topics must be served together, by one process."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from squid_bot.api.operator import Operator
from squid_bot.config.comms import Comms
from squid_bot.config.paths import FleetPaths, StatePaths
from squid_bot.config.source import from_environment, home
from squid_bot.errors import UsageError
from squid_bot.files import is_locked, read_if_there, write_atomically

LOOP = "comms"  # the lock of a repository whose phone is being served


class User(Struct, frozen=True):
    state: str  # its folder in SQUID_BOT_HOME
    folder: str
    server: str
    topics: tuple[str, ...]
    needs_its_environment: bool  # a variable names it, so no other process can open it

    @classmethod
    def of(cls, operator: Operator) -> "User":
        settings, folder = operator.config.comms, operator.config_path.parent if operator.config_path else None
        is_overridden = from_environment("SQUID_BOT_REPO", "SQUID_BOT_STATE") is not None
        topics = (settings.alerts_topic, settings.commands_topic, settings.answers_topic)
        place = folder if folder and folder.is_relative_to(operator.folder) else operator.folder
        return cls(operator.paths.root.name, str(place), _server_of(settings), topics, is_overridden)

    @property
    def phone(self) -> str:
        """The same for all who share one. A hook alone is shared with nobody."""
        key = (self.server, self.topics) if self.server else self.state
        return hashlib.sha256(repr(key).encode()).hexdigest()[:16]

    @property
    def lock(self) -> Path:
        return StatePaths(Path(home(), self.state)).loop_lock(LOOP)

    def conflict_with(self, other: "User") -> UsageError | None:
        if not self.server or self.server != other.server or not set(self.topics) & set(other.topics):
            return None
        if self.topics != other.topics:
            return UsageError(
                f"{other.folder} uses some of this repository's ntfy topics, so an answer could reach the wrong one; "
                "give them the same three topics, or none in common"
            )
        if self.needs_its_environment or other.needs_its_environment:
            return UsageError(
                f"{other.folder} uses the same ntfy topics, and one that SQUID_BOT_REPO or SQUID_BOT_STATE names "
                "cannot share them; put that in its squid-bot.toml, or give it topics of its own"
            )
        return None


def _server_of(settings: Comms) -> str:
    """However its address is spelled."""
    if settings.server is None:
        return ""
    url = urlsplit(settings.server)
    host = "localhost" if url.hostname in ("127.0.0.1", "::1") else url.hostname
    return f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}{url.path.rstrip('/')}"


def all_users() -> Iterator[User]:
    for path in sorted(_folder().glob("*.json")):
        with suppress(msgspec.DecodeError):
            user = msgspec.json.decode(read_if_there(path), type=User)
            if not user.needs_its_environment or is_locked(user.lock):
                yield user


def note(user: User) -> None:
    path, content = _folder() / f"{user.state}.json", msgspec.json.encode(user)
    if read_if_there(path) != content:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, content)


def forget(state: str) -> None:
    (_folder() / f"{state}.json").unlink(missing_ok=True)


def _folder() -> Path:
    return FleetPaths().phones
