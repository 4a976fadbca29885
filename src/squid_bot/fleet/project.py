"""A workspace with the fleet's loops wired to it."""

from functools import cached_property
from typing import TYPE_CHECKING

from squid_bot.agents.local_runner import LocalRunner
from squid_bot.box.status import read_box
from squid_bot.checks.check_jobs import OWN_CHECKS
from squid_bot.clock import MINUTE
from squid_bot.fleet.pressure import PressureSampler
from squid_bot.fleet.workspace import Workspace
from squid_bot.jobs.sandbox import Sandbox
from squid_bot.promoter.gate import Box

if TYPE_CHECKING:  # the loops are slow to import, and a command that only reads the store needs none
    from squid_bot.integrase.loop import Integrase
    from squid_bot.promoter.housekeeping import Housekeeping
    from squid_bot.promoter.loop import Promoter


class Project(Workspace):
    @cached_property
    def integrase(self) -> "Integrase":
        return self.make_integrase()

    @cached_property
    def promoter(self) -> "Promoter":
        from squid_bot.promoter.loop import Promoter

        stop_files = [self.paths.stop_file, *([self.checkout.root / ".squid-bot" / "stop"] if self.checkout else [])]
        parts = (self.config, self.paths, self.forge, self.store, self.clone)
        if self.config.temporal.address:
            from squid_bot.fleet.cluster import coordinate

            return Promoter(*parts, *coordinate(self), stop_files, self.clock)
        return Promoter(*parts, self.runner, self.box_for_launching, stop_files, self.clock)

    @cached_property
    def housekeeping(self) -> "Housekeeping":
        from squid_bot.promoter.housekeeping import Housekeeping

        return Housekeeping(
            self.config.promoter, self.paths, self.forge, self.store, self.clone, self.runner, self.clock
        )

    @cached_property
    def pressure(self) -> PressureSampler:
        return PressureSampler(self.store.database, lambda: read_box(self.host), self.clock)

    @cached_property
    def runner(self) -> LocalRunner:
        return LocalRunner(self.config, self.paths, self.clone, self.environment)

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(self.config.promoter, self.paths, self.environment)

    def box_for_launching(self) -> Box:
        """A slot that the fleet's own checks hold counts as free, so that a one-slot box does not throttle itself."""
        gate, now = self.store.gate.get(), self.clock.now()
        is_stalled = gate.cause in ("box-red", "box-yellow") and now - (gate.starved_since or now) > MINUTE
        sample_seconds = 0.5 if is_stalled else 0  # to name what loads the box
        box = read_box(self.host, [self.paths.root], sample_seconds)
        box = box.without(lambda holder: holder.label.startswith(OWN_CHECKS))
        return Box(box.verdict, "; ".join(box.reasons), box.free_slots)
