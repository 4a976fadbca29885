"""fleet.toml: the caps and the phone of all of a box's repositories."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import replace

from squid_bot.config.comms import Comms
from squid_bot.config.source import resolve_path
from squid_bot.config.typed_toml import Count, PositiveAmount, Section, read_typed
from squid_bot.errors import UsageError

_PATHS = ("token_file", "button_token_file", "server_dir")


class FleetCaps(Section, frozen=True):
    """None is no cap. A repository's own hold inside these."""

    max_workers: Count | None = None
    max_day_usd: PositiveAmount | None = None
    max_usage: Annotated[float, Meta(gt=0, le=1)] | None = None

    @property
    def are_contested(self) -> bool:
        """Whether one repository's launch can keep another's from happening."""
        return self.max_workers is not None or self.max_day_usd is not None


class FleetConfig(Section, frozen=True):
    promoter: FleetCaps = FleetCaps()
    comms: Comms = field(default_factory=Comms)

    def comms_for(self, own: Comms) -> Comms:
        """The fleet's phone serves every repository, and each keeps its own hook, counters and page."""
        web_url, hook = own.web_url or self.comms.web_url, own.hook or self.comms.hook
        is_the_fleets = self.comms.server is not None or (self.comms.in_use and not own.in_use)
        return replace(self.comms if is_the_fleets else own, hook=hook, counters=own.counters, web_url=web_url)


def fleet_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "squid-bot", "fleet.toml").expanduser()


def load_fleet_config() -> FleetConfig:
    path = fleet_file()
    if not path.exists():
        return FleetConfig()
    config = read_typed(path, FleetConfig)
    if config.comms.counters:
        raise UsageError(f"{path}: [comms.counters] count in one repository, so put them in its squid-bot.toml")
    given = {key: value for key in _PATHS if (value := getattr(config.comms, key))}
    paths = {key: resolve_path(value, str(path)) for key, value in given.items()}
    return replace(config, comms=replace(config.comms, **paths))
