"""Makes the checkout for a run or a trial, from what earlier jobs left where that gives the same files."""

import hashlib
import os
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import PromoterSettings
from squid_bot.files import read_if_there
from squid_bot.git.clone import Clone
from squid_bot.git.command import GitError
from squid_bot.git.inventory import fingerprint, shows_every_change, take_inventory
from squid_bot.git.spares import NO_PRODUCTS, Contents, Spares
from squid_bot.git.submodules import fill_submodules
from squid_bot.git.worktree import Worktree
from squid_bot.jobs.environment import JobEnvironment, JobKind
from squid_bot.jobs.job import KeepProducts, LentProducts, SetupPlan
from squid_bot.jobs.preparation import copy_files, files_to_copy
from squid_bot.jobs.products import Products, Shelf, Unfit
from squid_bot.jobs.sandbox.home import owners

FEWEST_FILES = 200  # a smaller checkout is as quickly made afresh


class Checkouts:
    def __init__(
        self, kind: JobKind, settings: PromoterSettings, paths: StatePaths, clone: Clone, environment: JobEnvironment
    ) -> None:
        self._kind = kind
        self._settings = settings
        self._paths = paths
        self._clone = clone
        self._environment = environment
        self._spares = Spares(paths.spares, paths.warm_scratch)
        self._shelf = Shelf(paths.products, paths.warm_scratch)

    def make(self, worktree: Worktree, head: str, tree: str, *, for_setup: bool, is_main: bool) -> SetupPlan | None:
        """Returns what the job's process must know to run `setup` there. `is_main` vouches for the files."""
        if not self._may_reuse():
            worktree.create(head, tree)
            self._fill(worktree)
            return None
        tree, git_settings = self._clone.tree_of(tree), self._git_settings()
        recipe = self._recipe(git_settings) if for_setup and self._settings.setup else None
        found = self._products_for(recipe, tree) if recipe else None
        products = None if found and found.is_declined else found
        try:
            self._make(worktree, head, tree, git_settings, products)
        except (Unfit, OSError):
            if products is None:
                raise
            self._shelf.throw_away(products.folder)
            found = products = None
            self._make(worktree, head, tree, git_settings, None)
        if products:
            return LentProducts(str(products.folder), tuple(products.origin.products))
        if recipe and is_main and not found:
            places = (self._paths.products, self._paths.warm_scratch, self._paths.homes / worktree.path.name)
            return KeepProducts(recipe, tree, *map(str, places))
        return None

    def release(self, worktree: Worktree) -> None:
        self._spares.put(worktree)

    def _may_reuse(self) -> bool:
        if not self._settings.reuse_checkouts:
            return False
        with suppress(OSError):
            self._paths.warm_scratch.mkdir(parents=True, exist_ok=True)
            return shows_every_change(self._paths.warm_scratch)
        return False

    def _make(self, worktree: Worktree, head: str, tree: str, git_settings: str, products: Products | None) -> None:
        conversions = cache(lambda: _digest(git_settings, self._clone.attribute_files(tree)))
        products_id = products.id if products else NO_PRODUCTS
        with nullcontext() if self._spares.is_empty() else self._spares.take(conversions(), products_id) as spare:
            try:
                worktree.create(head, tree, spare.used if spare else None)
            except (GitError, OSError):
                if spare is None:
                    raise
                spare = None
                worktree.create(head, tree)
        tracked = take_inventory(worktree.path, apart_from=products.origin.products if products else frozenset())
        self._fill(worktree)
        lent = products.lend(worktree.path, spare.lent if spare else {}) if products else {}
        if len(tracked) + len(lent) >= FEWEST_FILES:
            for path in worktree.filtered_files():  # what a filter gives may depend on a key, or on anything else
                tracked.pop(os.fsencode(path), None)
            self._spares.enrol(worktree, Contents(conversions(), tracked, products_id, lent))

    def _fill(self, worktree: Worktree) -> None:
        fill_submodules(worktree, self._environment.owner_root)
        copy_files(self._settings, self._environment.owner_root, worktree.path)

    def _products_for(self, recipe: str, tree: str) -> Products | None:
        """Those whose `setup` would have met the very same files in this tree."""
        for products in self._shelf.made_by(recipe):
            with suppress(GitError):  # git has pruned their tree
                if not any(map(products.origin.would_notice, self._clone.changes(products.origin.tree, tree))):
                    return products
        return None

    def _git_settings(self) -> str:
        """With the machine's boot, since a power cut can lose a file's content and keep its times."""
        conventions = self._clone.conventions()
        config = {name: value for name, value in conventions.config.items() if name.startswith(("core.", "filter."))}
        attributes = Path(conventions.settings().get("core.attributesfile") or owners(".config/git/attributes"))
        files = (attributes, Path("/etc/gitattributes"), Path("/proc/sys/kernel/random/boot_id"))
        return _digest(config, conventions.attributes, self._clone.lfs_settings(), *map(read_if_there, files))

    def _recipe(self, git_settings: str) -> str:
        """Stands for all that `setup` is given, apart from the repository's files."""
        root = self._environment.owner_root
        copied = [Path(root or "", path).resolve() for path in files_to_copy(self._settings, root)]
        facts = [take_inventory(it) if it.is_dir() else fingerprint(bytes(it)) for it in copied if it.exists()]
        variables = sorted(self._environment.inherited(self._settings.setup_env).items())
        caches = None if self._settings.sandbox in ("off", False) else self._kind
        return _digest(git_settings, self._settings, variables, copied, facts, caches)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
