"""Triage, loaded at the first failure. Its patterns are slow to compile, and `status` seldom needs them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.forge.model import Base, CommitChecks, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.lazy import cached_property
from squid_bot.store.store import Store
from squid_bot.triage.model import Digest

if TYPE_CHECKING:
    from squid_bot.triage.digests import Digests


@dataclass
class LazyDigests:
    forge: Forge
    store: Store
    config: Config
    clock: Clock

    def of(self, pr: PullRequest, base: Base) -> Digest:
        return self._digests.of(pr, base)

    def of_commit(self, commit: CommitChecks) -> Digest:
        return self._digests.of_commit(commit)

    @cached_property
    def _digests(self) -> "Digests":
        from squid_bot.triage.digests import Digests

        return Digests(self.forge, self.store, self.config, self.clock)
