"""A workspace with the fleet's loops wired to it."""

from functools import cached_property, partial

from squid_bot.editors.local_runner import LocalRunner
from squid_bot.fleet.workspace import Workspace
from squid_bot.host.box import read_box
from squid_bot.integrase.loop import Integrase
from squid_bot.promoter.loop import Promoter


class Project(Workspace):
    @cached_property
    def integrase(self) -> Integrase:
        return Integrase(self.config, self.forge, self.store, self.clock)

    @cached_property
    def promoter(self) -> Promoter:
        runner = LocalRunner(self.config, self.paths, self.clone, self.environment)
        stop_files = [self.paths.stop_file, *([self.checkout.root / ".squid-bot" / "stop"] if self.checkout else [])]
        box = partial(read_box, self.host)
        return Promoter(self.config, self.forge, self.store, self.clone, runner, box, stop_files, self.clock)
