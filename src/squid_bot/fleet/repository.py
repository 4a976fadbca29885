"""One repository's parts: its config, state, clone and forge, and the loops that work on it."""

import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from squid_bot.agents.local_runner import LocalRunner
from squid_bot.box.slots import Pool
from squid_bot.box.status import read_box
from squid_bot.checks.check_jobs import OWN_CHECKS, CheckJobs
from squid_bot.checks.fork_sightings import ForkSightings
from squid_bot.checks.heads import Heads, on_the_local_forge
from squid_bot.checks.joined import IDS_ABOVE, JoinedForge
from squid_bot.checks.local_checks import LocalChecks
from squid_bot.checks.results import TreeResults
from squid_bot.checks.statuses import StatusPosts
from squid_bot.checks.trials import Trials
from squid_bot.clock import MINUTE, Clock
from squid_bot.config.fleet_file import fleet_file, load_fleet_config
from squid_bot.config.load import load_config
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import STATUS_PREFIX, RepositorySettings
from squid_bot.config.source import MAX_BYTES, app_key_file, find_config, from_environment, home
from squid_bot.config.supervisor import load_host_settings
from squid_bot.errors import UsageError, refuse_an_agent
from squid_bot.files import read_untrusted
from squid_bot.fleet.gate import Box
from squid_bot.fleet.registry import Registration, Registry, usual_name
from squid_bot.fleet.shares import Shares
from squid_bot.forge.accounts import Accounts
from squid_bot.forge.catalog import find_hosting
from squid_bot.forge.local.forge import Branches, LocalForge, LocalHistory
from squid_bot.forge.local.records import LocalRecords
from squid_bot.forge.protocol import Forge, History
from squid_bot.git.checkout import Checkout, committer
from squid_bot.git.clone import Clone, Remote
from squid_bot.git.private_repository import OWNERS_CHECKOUT
from squid_bot.jobs.bell import Bell
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.handed_over import HandedOver
from squid_bot.jobs.sandbox.policy import Sandbox
from squid_bot.lazy import cached_property
from squid_bot.store.states import Cause
from squid_bot.store.store import Store
from squid_bot.text import one_line

if TYPE_CHECKING:
    from squid_bot.agents.runner import Runner
    from squid_bot.fleet.launch import Launcher
    from squid_bot.integrase.turns import Integrase
    from squid_bot.promoter.turn import Promoter
    from squid_bot.triage.flakes import FlakeHistory

_OVERRIDES = ("SQUID_BOT_REPO", "SQUID_BOT_STATE")


class NoRepository(UsageError):
    pass


class Repository:
    """Each part is made on first use, and the slow ones imported then, so that a query pays only for what it needs."""

    def __init__(
        self,
        folder: Path,
        clock: Clock | None = None,
        accounts: Accounts | None = None,
        settings: RepositorySettings | None = None,
    ) -> None:
        """`settings` stand in for `[repository]`, while `init` has yet to write it."""
        self.clock = clock or Clock()
        self.accounts = accounts or Accounts()
        self.checkout = Checkout.containing(folder)
        if self.checkout and _is_the_fleets_own(self.checkout):
            folder = _owners_folder(self.checkout)
            self.checkout = Checkout.containing(folder)
        self.folder = folder
        self.root = self.checkout.root if self.checkout else folder
        self.config_path = self.nearest_config()
        self.sources = sources_of(self.config_path, fleet_file())  # first, so that no change goes unseen
        self.fleet, own = load_fleet_config(), load_config(self.config_path)
        self.config = replace(own, comms=self.fleet.comms_for(own.comms), repository=settings or own.repository)
        self.host = load_host_settings(str(self.config_path) if self.config_path else None)
        self.hosting = find_hosting(self.config.repository, self.checkout, self.clock)
        if self.posts_statuses:  # one name everywhere, which no check of the forge's own can be taken for
            checks = {STATUS_PREFIX + name: check for name, check in self.config.checks.items()}
            self.config = replace(self.config, checks=checks)
        if self.hosting:
            name, self.identity = self.hosting.place.slug.lower(), self.hosting.place.identity
        elif self.checkout:
            name, self.identity = re.sub(r"\.git$", "", self.checkout.root.name), str(self.checkout.root)
        else:
            raise NoRepository(
                f"{folder} is not in a git repository; change to one, make one with `git init`, "
                "or name one on a forge with [repository] slug or SQUID_BOT_REPO"
            )
        self.paths = StatePaths.for_repository(name, self.identity)
        self.bell = Bell(self.paths.bell)
        root = self.checkout.root if self.checkout else None
        self.environment = JobEnvironment(Pool(self.host), root, self.config.promoter.pass_env, self._secret_files())
        self.sandbox = Sandbox(self.config.promoter, self.paths, self.environment)
        self.stop_files = [self.paths.stop_file, *([root / ".squid-bot" / "stop"] if root else [])]
        # Never a path of this box.
        self.public_name = self.hosting.place.slug if self.hosting else one_line(self.root.name)
        HandedOver(self.config.promoter, root).secrets()  # so that nothing this process prints or posts shows them

    def nearest_config(self) -> Path | None:
        found = find_config(str(self.folder)) or find_config(str(self.root))
        return Path(found) if found else None

    def _secret_files(self) -> tuple[Path, ...]:
        chosen = self.config.shepherd.state_path
        database = [Path(chosen).with_suffix(suffix) for suffix in (".db", ".db-wal")] if chosen else []
        keys = filter(None, (self.config.temporal.key_file, self.config.temporal.api_key_file, app_key_file()))
        return (*database, *map(Path, keys), *self.config.comms.secret_paths(self.config_path))

    @property
    def is_hosted(self) -> bool:
        """Whether its forge is a server, and not the local one."""
        return self.hosting is not None

    @property
    def posts_statuses(self) -> bool:
        """Whether `[checks]` run on this box for a hosted forge."""
        if (chosen := self.config.repository.run_checks) is not None:
            return self.is_hosted and chosen
        return bool(self.hosting and self.hosting.place.runs_checks_by_default and self.config.checks)

    @cached_property
    def name(self) -> str:
        """In this box's fleet."""
        return Registry().name_of(self.identity) or usual_name(self.root)

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.paths, self.fleet.promoter, self.clock)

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
        if self.hosting:
            return self.hosting.remote()
        assert self.checkout
        fill_in = {"GIT_NO_LAZY_FETCH": "0"}  # a partial clone must fetch what it lacks before it can serve it
        object_format = self.checkout.setting("extensions.objectFormat") or "sha1"
        return Remote(str(self.checkout.root), fill_in.copy, object_format, self.checkout.branches)

    @cached_property
    def forge(self) -> Forge:
        if self.local_checks is None:
            return self._hosted_forge
        if self.status_posts:
            parts = (self._hosted_forge, self.local_checks, self.status_posts, self.fork_sightings)
            return JoinedForge(*parts, self.config.shepherd.verify_forks)
        records, lock = LocalRecords(self.store.database), self.paths.root / "forge.lock"
        return LocalForge(records, self._branches, self.local_checks, lock, self.clock)

    @cached_property
    def _hosted_forge(self) -> Forge:
        assert self.hosting
        return self.hosting.forge(self)

    @cached_property
    def _branches(self) -> Branches:
        assert self.checkout
        base = self.config.repository.base or self.checkout.default_branch()
        if base is None:
            raise UsageError(f"cannot tell the default branch of {self.root}; set [repository] base in squid-bot.toml")
        return Branches(self.checkout, self.clone, base)

    @cached_property
    def check_jobs(self) -> CheckJobs:
        return CheckJobs(self.config.promoter, self.paths, self.clone, self.environment)

    @cached_property
    def tree_results(self) -> TreeResults:
        return TreeResults(self.config, self.check_jobs, self.store, self.clock)

    @cached_property
    def local_checks(self) -> LocalChecks | None:
        """None where only the forge's own CI checks."""
        if self.is_hosted and not self.posts_statuses:
            return None
        records, width = LocalRecords(self.store.database), self.environment.pool.size
        parts = (records, self.clone, self.check_jobs, self.tree_results, self.store.ledger, self.clock)
        return LocalChecks(self.config.checks, *parts, width, ids_above=IDS_ABOVE if self.is_hosted else 0)

    def heads_on_the_local_forge(self) -> Heads:
        return on_the_local_forge(self._branches, LocalRecords(self.store.database))

    @cached_property
    def status_posts(self) -> StatusPosts | None:
        if not (self.posts_statuses and self.local_checks):
            return None
        if (statuses := self._hosted_forge.statuses) is None:
            raise UsageError(f"{self._hosted_forge.name} takes no statuses; set [repository] run_checks = false")
        return StatusPosts(statuses, self.local_checks, self.config, self.store.database, self.clock)

    @cached_property
    def fork_sightings(self) -> ForkSightings:
        return ForkSightings(self.store.database)

    def history(self, max_requests: float = math.inf) -> History:
        if self.hosting:
            return self.hosting.history(max_requests)
        return LocalHistory(self.store.database, self.forge.base_branch)

    @cached_property
    def flake_history(self) -> "FlakeHistory":
        from squid_bot.triage.flakes import FlakeHistory

        return FlakeHistory(self.forge, self.store, self.config, self.clock)

    @cached_property
    def integrase(self) -> "Integrase":
        from squid_bot.integrase.fixers import Fixers
        from squid_bot.integrase.turns import Integrase

        environment = self.hosting.environment_for_others if self.hosting else os.environ.copy
        fixers = Fixers(
            self.config, self.paths, self.root, environment, partial(read_box, self.host), self.store.ledger
        )
        trials, slots = Trials(self.check_jobs, self.tree_results, self.store), self.environment.pool.size
        return Integrase(self.config, self.forge, self.store, self.clone, trials, slots, fixers, self.clock)

    @cached_property
    def promoter(self) -> "Promoter":
        from squid_bot.promoter.turn import Promoter

        runner, read_its_box = self._where_runs_go
        parts = (self.config, self.paths, self.forge, self.store, self.clone, runner, self.check_jobs)
        return Promoter(*parts, self.tree_results, lambda: read_its_box().verdict == "RED", self.clock)

    @cached_property
    def launcher(self) -> "Launcher":
        from squid_bot.fleet.launch import Launcher
        from squid_bot.fleet.sharing import Sharing

        sharing = Sharing(self.name, self.config, self.store, self.shares, self.clock)
        return Launcher(self.config, self.store, self._where_runs_go[1], self.stop_files, sharing, self.clock)

    @cached_property
    def runner(self) -> LocalRunner:
        return LocalRunner(self.config, self.paths, self.clone, self.environment)

    @cached_property
    def _where_runs_go(self) -> "tuple[Runner, Callable[[], Box]]":
        if self.config.temporal.address:
            from squid_bot.fleet.cluster import coordinate

            return coordinate(self)
        return self.runner, self.box_for_launching

    def box_for_launching(self) -> Box:
        """A slot that the fleet's own checks hold counts as free, so that a one-slot box does not throttle itself."""
        gate, now = self.store.gate.get(), self.clock.now()
        is_stalled = gate.cause in (Cause.BOX_RED, Cause.BOX_YELLOW) and now - (gate.starved_since or now) > MINUTE
        sample_seconds = 0.5 if is_stalled else 0  # to name what loads the box
        box = read_box(self.host, [self.paths.root], sample_seconds)
        box = box.without(lambda holder: holder.label.startswith(OWN_CHECKS))
        return Box(box.verdict, "; ".join(box.reasons), box.free_slots)


def sources_of(*files: Path | None) -> tuple[bytes, ...]:
    """What a config was read from. A file that is too large to be one is not read twice."""
    return tuple(read_untrusted(path.resolve(), MAX_BYTES) or b"" for path in files if path)


def open_registered(entry: Registration, accounts: Accounts | None = None) -> Repository:
    folder = Path(entry.folder)
    repository = Repository(folder, accounts=accounts) if folder.is_dir() else None
    if repository is None or repository.root != folder:
        remedy = f"run `squid-bot repo add` where it is now, or `squid-bot repo remove {entry.name}`"
        raise UsageError(f"{folder} is missing, or is no repository any more; {remedy}")
    return repository


def has_overrides() -> bool:
    return from_environment(*_OVERRIDES) is not None


def require_no_overrides(consequence: str) -> None:
    """Those would make one repository of them all."""
    if found := from_environment(*_OVERRIDES):
        raise UsageError(f"{consequence} while {found[0]} is set; put that in the repository's squid-bot.toml instead")


def _is_the_fleets_own(checkout: Checkout) -> bool:
    return checkout.root.is_relative_to(Path(home()).resolve()) and "clone.git" in checkout.root.parts


def _owners_folder(worktree: Checkout) -> Path:
    """A command that is typed in one of the fleet's worktrees is about the repository that the fleet serves."""
    refuse_an_agent()
    if not (folder := worktree.setting(OWNERS_CHECKOUT)) or not Path(folder, ".git").exists():
        raise UsageError("this is one of the fleet's own worktrees; run that in your own checkout")
    return Path(folder)
