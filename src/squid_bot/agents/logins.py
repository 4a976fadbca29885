"""An agent's login, which a confined run has a copy of. Either side may renew a token, so the two are kept alike."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from squid_bot.files import read_if_there, read_untrusted, write_atomically
from squid_bot.text import parsed_json

if TYPE_CHECKING:
    from secretstorage import Item

LARGEST_LOGIN = 1 << 20
SESSION_BUS = "DBUS_SESSION_BUS_ADDRESS"


class Login(Protocol):
    def read(self) -> bytes:
        """Empty if there is none."""

    def write(self, content: bytes) -> None: ...


@dataclass(frozen=True)
class LoginFile:
    path: Path

    def read(self) -> bytes:
        return read_if_there(self.path)

    def write(self, content: bytes) -> None:
        write_atomically(self.path.resolve(), content)


@dataclass(frozen=True)
class KeychainEntry:
    """The keychain stays closed to jobs: it holds every other password too, and its bus can start programs."""

    attributes: Mapping[str, str]

    def read(self) -> bytes:
        with self._item() as item:
            return item.get_secret() if item else b""

    def write(self, content: bytes) -> None:
        with self._item() as item:
            if item:
                item.set_secret(content)

    @contextmanager
    def _item(self) -> Iterator["Item | None"]:
        """None also where there is no keychain, or it is locked."""
        import secretstorage  # slow to import

        try:
            bus = secretstorage.dbus_init()
            items = [it for it in secretstorage.search_items(bus, dict(self.attributes)) if not it.is_locked()]
        except secretstorage.SecretStorageException:
            yield None
            return
        with closing(bus):
            yield next(iter(items), None)


class LoginCopy:
    def __init__(self, original: Login, copy: Path) -> None:
        self._original = original
        self._copy = copy
        self._agreed = original.read()
        if self._agreed:
            write_atomically(copy, self._agreed)

    def give_back(self) -> None:
        """A renewal often voids the old token, so without this the owner would be logged out."""
        renewed = read_untrusted(self._copy, LARGEST_LOGIN)
        if renewed and renewed != self._agreed and _is_a_renewal(self._agreed, renewed):
            self._original.write(renewed)
            self._agreed = renewed

    def refresh(self) -> None:
        if (latest := self._original.read()) not in (b"", self._agreed):
            write_atomically(self._copy, latest)
            self._agreed = latest


def _is_a_renewal(before: bytes, after: bytes) -> bool:
    """Only tokens and their times may be new, and nothing may be gone.

    Some of these files can also name a program to run, or a server.
    """
    with suppress(ValueError):
        old, new = (dict(_leaves(parsed_json(content))) for content in (before, after))
        changed = (place[-1].lower() for place, value in new.items() if value != old.get(place))
        words = ("token", "refresh", "access", "expir", "scope", "subscription", "tier")
        return bool(old) and old.keys() <= new.keys() and all(any(word in name for word in words) for name in changed)
    return False


def _leaves(value: object, place: tuple[str, ...] = ("",)) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, dict):
        yield from (leaf for name, inner in value.items() for leaf in _leaves(inner, (*place, name)))
    else:
        yield place, value
