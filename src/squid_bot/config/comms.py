"""The `[comms]` section: the channel to the owner's phone."""

import os
from pathlib import Path
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Meta, field

from squid_bot.config.source import resolve_path
from squid_bot.config.typed_toml import Amount, Command, Name, Section

Url = Annotated[str, Meta(pattern=r"^https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w./-]*)?$")]
Topic = Annotated[str, Meta(pattern=r"^[-_A-Za-z0-9]{1,60}$")]
TimeOfDay = Annotated[str, Meta(pattern=r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|off)$")]


class SecretPaths(NamedTuple):
    """What no agent may read."""

    token: Path
    button_token: Path
    server_dir: Path


class Comms(Section, frozen=True):
    server: Url | None = None  # no default, so that nothing is ever sent to a public server
    phone_url: Url | None = None
    web_url: Url | None = None  # the web page, as the phone reaches it
    alerts_topic: Topic = "squid-alerts"
    commands_topic: Topic = "squid-commands"
    answers_topic: Topic = "squid-answers"
    wake_delay_seconds: Amount = 120
    remind_hours: Amount = 6
    digest_at: TimeOfDay = "07:00"
    timezone: Name | None = None
    hook: Command | None = None
    token_file: Name | None = None
    button_token_file: Name | None = None
    server_dir: Name | None = None
    counters: dict[str, Command] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len({self.alerts_topic, self.commands_topic, self.answers_topic}) < 3:
            raise ValueError("the three topics must differ, because each has its own writer")
        try:
            self.zone()
        except (KeyError, ValueError, OSError):
            raise ValueError(f"timezone {self.timezone!r} is not a name such as Europe/Oslo") from None

    @property
    def in_use(self) -> bool:
        return bool(self.server or self.hook)

    def page_of(self, repository: str, number: int | None) -> str | None:
        """Never with the token, which the ntfy server must not learn."""
        if self.web_url is None:
            return None
        return f"{self.web_url.rstrip('/')}/r/{repository}/" + (f"issues/{number}" if number else "")

    def zone(self) -> ZoneInfo | None:
        """None is this machine's."""
        return ZoneInfo(self.timezone) if self.timezone else None

    def secret_paths(self, config_path: Path | None) -> SecretPaths:
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "squid-bot").expanduser()

        def place(chosen: str | None, name: str) -> Path:
            return Path(resolve_path(chosen, str(config_path or ""))) if chosen else usual / name

        return SecretPaths(
            place(self.token_file, "ntfy.token"),
            place(self.button_token_file, "ntfy-button.token"),
            place(self.server_dir, "ntfy"),
        )
