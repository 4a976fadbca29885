"""Finds an agent by its name in the config."""

import sys

from squid_bot.agents.agent import Agent
from squid_bot.agents.claude import Claude
from squid_bot.agents.codex import Codex
from squid_bot.agents.command import CommandAgent
from squid_bot.agents.cursor import Cursor
from squid_bot.agents.gemini import Gemini
from squid_bot.agents.stream import StreamAgent
from squid_bot.config.schema import AgentSettings, Config
from squid_bot.errors import UsageError

ADAPTERS: dict[str, type[StreamAgent]] = {"claude": Claude, "codex": Codex, "gemini": Gemini, "cursor": Cursor}
AGENTS_VARIABLES = tuple(pattern for adapter in ADAPTERS.values() for pattern in adapter.variables)
SCRIBE = "squid-bot"  # the fleet's own agent, which writes lessons into the repository's rules


def agent_named(name: str, config: Config) -> Agent:
    if name == SCRIBE:
        arguments = (config.promoter.rules_file, str(config.promoter.max_lessons_bytes))
        return CommandAgent(name, AgentSettings((sys.executable, "-m", "squid_bot.agents.scribe", *arguments)))
    settings = config.agents.get(name, AgentSettings())
    if adapter := ADAPTERS.get(settings.kind or name.lower()):
        return adapter(name, settings)
    if settings.command:
        return CommandAgent(name, settings)
    known = ", ".join({**ADAPTERS, **{other: agent for other, agent in config.agents.items() if other != name}})
    raise UsageError(f"unknown agent {name!r}; choose from {known}, or give it a `command` under [agents.{name}]")
