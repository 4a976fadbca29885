"""One repository: its config, state, clone and forge."""

import re
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from squid_bot.box.slots import Pool
from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.clock import Clock
from squid_bot.config.load import load_config
from squid_bot.config.paths import StatePaths
from squid_bot.config.source import find_config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.errors import UsageError
from squid_bot.forge.github.address import Address
from squid_bot.forge.local.branches import Branches
from squid_bot.forge.local.forge import LocalForge
from squid_bot.forge.protocol import Forge
from squid_bot.git.checkout import Checkout, committer
from squid_bot.git.clone import Clone, Remote, lock_of
from squid_bot.jobs.bell import Bell
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.handed_over import HandedOver
from squid_bot.store.store import Store

if TYPE_CHECKING:
    from squid_bot.integrase.loop import Integrase


class Workspace:
    def __init__(self, folder: Path, clock: Clock | None = None) -> None:
        self.folder = folder
        self.clock = clock or Clock()
        self.checkout = Checkout.containing(folder)
        self.root = self.checkout.root if self.checkout else folder
        found = find_config(str(folder)) or find_config(str(self.root))
        self.config_path = Path(found) if found else None
        self.config = load_config(self.config_path)
        self.host = load_host_settings(found)
        self._origin = self.checkout.setting("remote.origin.url") if self.checkout else None
        self.github = self._find_github()
        if self.github:  # one state for the repository, from whichever folder it is reached
            name, self.identity = self.github.slug.lower(), f"{self.github.host}/{self.github.slug}".lower()
        elif self.checkout:
            name, self.identity = re.sub(r"\.git$", "", self.checkout.root.name), str(self.checkout.root)
        else:
            raise UsageError(
                f"{folder} is not in a git repository; change to one, make one with `git init`, "
                "or name one on GitHub with [repository] slug or SQUID_BOT_REPO"
            )
        self.paths = StatePaths.for_repository(name, self.identity)
        self.bell = Bell(self.paths.bell)
        root = self.checkout.root if self.checkout else None
        self.environment = JobEnvironment(Pool(self.host), root, self.config.promoter.pass_env, self._secret_files())
        HandedOver(self.config.promoter, root).secrets()  # so that nothing this process prints or posts shows them

    def _secret_files(self) -> tuple[Path, ...]:
        chosen = self.config.shepherd.state_path
        database = [Path(chosen).with_suffix(suffix) for suffix in (".db", ".db-wal")] if chosen else []
        keys = filter(None, (self.config.temporal.key_file, self.config.temporal.api_key_file))
        return (*database, *map(Path, keys), *self.config.comms.secret_paths(self.config_path))

    def _find_github(self) -> Address | None:
        chosen = self.config.repository
        address = None if chosen.forge == "local" else Address.find(chosen.slug, self._origin)
        if address is None and chosen.forge == "github":
            raise UsageError(
                "no origin remote is on GitHub; set [repository] slug, and GH_HOST for an Enterprise server"
            )
        return address

    @property
    def database_path(self) -> Path:
        chosen = self.config.shepherd.state_path
        return Path(chosen).with_suffix(".db") if chosen else self.paths.database

    @property
    def max_workers(self) -> int:
        """The config's number, unless the owner has set another since."""
        return self.store.controls.get().workers_or(self.config.promoter.max_workers)

    @cached_property
    def store(self) -> Store:
        self.paths.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Store(self.database_path, self.identity, self.clock)

    @cached_property
    def clone(self) -> Clone:
        identity = committer(self.config.pull_request, self.checkout)
        return Clone(self.paths.clone, self._remote(), identity, self.environment.owner_root)

    def _remote(self) -> Remote:
        if self.github:
            on_disk = self._origin and self._origin.startswith(("/", "file://"))  # as a test server's repository is
            return Remote(self._origin) if self._origin and on_disk and self.github.is_local else self.github.remote()
        assert self.checkout
        fill_in = {"GIT_NO_LAZY_FETCH": "0"}  # a partial clone must fetch what it lacks before it can serve it
        return Remote(str(self.checkout.root), fill_in, self.checkout.git("rev-parse", "--show-object-format"))

    @cached_property
    def forge(self) -> Forge:
        if self.github:
            from squid_bot.forge.github.forge import GitHubForge  # httpx is slow to import

            required = self.config.shepherd.required_checks
            return GitHubForge(self.github, self.clock, self.config.repository.base, required)
        assert self.checkout
        base = self.config.repository.base or self.checkout.default_branch()
        if base is None:
            raise UsageError(f"cannot tell the default branch of {self.root}; set [repository] base in squid-bot.toml")
        branches = Branches(Checkout(self.checkout.root, lock_of(self.paths.clone)), self.clone, base)
        return LocalForge(self.config, self.paths, self.store, branches, self.environment, self.clock)

    def make_integrase(self) -> "Integrase":
        """Here rather than with the other loops, because it runs without them."""
        from squid_bot.box.status import read_box
        from squid_bot.integrase.fixers import Fixers
        from squid_bot.integrase.loop import Integrase

        fixers = Fixers(self.config, self.paths, self.root, partial(read_box, self.host), self.store.ledger)
        jobs = CheckJobs(self.config.promoter, self.paths, self.clone, self.environment)
        return Integrase(self.config, self.forge, self.store, self.clone, jobs, fixers, self.clock)
