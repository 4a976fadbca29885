"""The `[comms]` section: the channel to the owner's phone."""

from msgspec import field

from squid_bot.config.section import Amount, Command, Name, Section


class Comms(Section, frozen=True):
    server: Name | None = None  # no default, so that nothing is ever sent to a public server
    phone_url: Name | None = None
    alerts_topic: Name = "squid-alerts"
    commands_topic: Name = "squid-commands"
    answers_topic: Name = "squid-answers"
    wake_delay_seconds: Amount = 120
    token_file: Name | None = None
    button_token_file: Name | None = None
    counters: dict[str, Command] = field(default_factory=dict)
