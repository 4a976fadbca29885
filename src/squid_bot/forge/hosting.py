"""Where a repository lives when its forge is a server. Knowing that takes no request, and no slow import."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from squid_bot.config.schema import Config
from squid_bot.forge.accounts import Accounts
from squid_bot.forge.protocol import Forge, History
from squid_bot.git.clone import Clone, Remote
from squid_bot.git.command import Git
from squid_bot.store.store import Store


class Parts(Protocol):
    """What a forge may use of its repository. Each is made only if it is asked for."""

    @property
    def config(self) -> Config: ...

    @property
    def accounts(self) -> Accounts: ...

    @property
    def clone(self) -> Clone: ...

    @property
    def store(self) -> Store: ...

    @property
    def posts_statuses(self) -> bool: ...


@dataclass(frozen=True)
class Place:
    slug: str
    identity: str  # its state goes by this, from whichever folder it is reached
    page: str  # its address in a browser
    settings: Mapping[str, str]  # the keys of `[repository]` that lead to it
    runs_checks_by_default: bool = False
    advice: str = ""  # for `init` to give about its CI
    untold: str = ""  # what a report must do without, in a sentence or two


@dataclass(frozen=True)
class DemoServer:
    """A forge that runs on this box for as long as the demo does, with one empty repository."""

    settings: Mapping[str, str]  # the keys of `[repository]` that lead to it
    invitation: str  # how to reach it in a browser
    receive: Callable[[Git], None]  # takes that checkout's main


class Hosting(Protocol):
    @property
    def place(self) -> Place: ...

    def remote(self) -> Remote: ...

    def environment_for_others(self) -> dict[str, str]:
        """For a command of the owner's that needs to push."""

    def forge(self, parts: Parts) -> Forge: ...

    def history(self, max_requests: float) -> History: ...
