"""One repository: its config, state, clone and forge."""

import re
from functools import cached_property
from pathlib import Path

from squid_bot.clock import Clock
from squid_bot.config.load import load_config
from squid_bot.config.paths import StatePaths
from squid_bot.config.source import find_config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.errors import UsageError
from squid_bot.forge.local.branches import Branches
from squid_bot.forge.local.forge import LocalForge
from squid_bot.forge.protocol import Forge
from squid_bot.git.checkout import Checkout, Identity
from squid_bot.git.clone import Clone, Remote, lock_of
from squid_bot.host.bell import Bell
from squid_bot.host.environment import JobEnvironment
from squid_bot.host.slots import Pool
from squid_bot.store.store import Store


class Workspace:
    def __init__(self, folder: Path, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self.checkout = Checkout.containing(folder)
        found = find_config(str(folder)) or (find_config(str(self.checkout.root)) if self.checkout else None)
        self.config_path = Path(found) if found else None
        self.config = load_config(self.config_path)
        self.host = load_host_settings(found)
        if self.checkout is None:
            raise UsageError(f"{folder} is not in a git repository; change to one, or make one with `git init`")
        self.identity = str(self.checkout.root)
        self.paths = StatePaths.for_repository(re.sub(r"\.git$", "", self.checkout.root.name), self.identity)
        self.bell = Bell(self.paths.bell)
        self.environment = JobEnvironment(Pool(self.host), self.checkout.root, self.config.promoter.pass_env)

    @cached_property
    def store(self) -> Store:
        chosen = self.config.shepherd.state_path
        self.paths.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Store(Path(chosen).with_suffix(".db") if chosen else self.paths.database, self.identity, self.clock)

    @cached_property
    def clone(self) -> Clone:
        assert self.checkout
        remote = Remote(str(self.checkout.root), object_format=self.checkout.git("rev-parse", "--show-object-format"))
        return Clone(self.paths.clone, remote, self.checkout.identity() if self.checkout else Identity())

    @cached_property
    def forge(self) -> Forge:
        assert self.checkout
        base = self.config.repository.base or self.checkout.default_branch()
        branches = Branches(Checkout(self.checkout.root, lock_of(self.paths.clone)), self.clone, base)
        return LocalForge(self.config, self.paths, self.store, branches, self.environment, self.clock)
