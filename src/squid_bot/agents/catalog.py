"""Finds an agent by its name in the config."""

import sys

from squid_bot.agents.acp import KNOWN_ACP, Acp
from squid_bot.agents.agent import Agent
from squid_bot.agents.claude import Claude
from squid_bot.agents.codex import Codex
from squid_bot.agents.command import CommandAgent
from squid_bot.agents.cursor import Cursor
from squid_bot.agents.gemini import Gemini
from squid_bot.agents.stream import StreamAgent
from squid_bot.config.schema import AgentSettings, Config, Review
from squid_bot.errors import UsageError

ADAPTERS: dict[str, type[StreamAgent]] = {"claude": Claude, "codex": Codex, "gemini": Gemini, "cursor": Cursor}
CLOUD_KEYS = ("AWS_SECRET_*", "AWS_SESSION_TOKEN", "AWS_BEARER_*", "AZURE_CLIENT_SECRET")
SCRIBE = "squid-bot"  # the fleet's own agent, which writes lessons into the repository's rules


def agent_named(name: str, config: Config) -> Agent:
    if name == SCRIBE:
        arguments = (config.promoter.rules_file, str(config.promoter.max_lessons_bytes))
        return CommandAgent(name, AgentSettings((sys.executable, "-m", "squid_bot.agents.scribe", *arguments)))
    settings = config.agents.get(name, AgentSettings())
    if not (settings.command or (settings.kind or name.lower()) in ADAPTERS or name in KNOWN_ACP):
        others = [other for other in config.agents if other != name]
        known = ", ".join(dict.fromkeys([*ADAPTERS, *KNOWN_ACP, *others]))
        raise UsageError(f"unknown agent {name!r}; choose from {known}, or give it a `command` under [agents.{name}]")
    return agent_from(name, settings)


def agent_from(name: str, settings: AgentSettings) -> Agent:
    is_acp = settings.kind == "acp" or (name in KNOWN_ACP and not (settings.kind or settings.command))
    return (Acp if is_acp else ADAPTERS.get(settings.kind or name.lower(), CommandAgent))(name, settings)


def agents_in(config: Config) -> list[Agent]:
    """Those that edit, then the reviewer."""
    return [agent_named(name, config) for name in dict.fromkeys((*config.agent_names, *config.reviewer_names))]


def reviewers_for(config: Config, picked: str = "") -> tuple[str, ...]:
    """`picked` is the agent that an issue's label names. A model reviews its own work where no other could."""
    is_the_only_model = picked and not config.promoter.reviewer and not _is_a_model(config.agent_names[0], config)
    return (picked,) if is_the_only_model else config.reviewer_names


def _is_a_model(name: str, config: Config) -> bool:
    return flaw_in_name(name, config) is None and agent_named(name, config).is_model


def flaw_in_name(name: str, config: Config) -> str | None:
    try:
        agent_named(name if name != SCRIBE else "", config)
    except UsageError as error:
        return str(error)
    return None


def reviewer_of(config: Config, picked: str = "") -> Review:
    first = agent_named(config.agent_names[0], config)
    has_a_reviewer = config.promoter.reviewer or first.is_model or _is_a_model(picked, config)
    return config.promoter.review or ("agent" if has_a_reviewer else "checks")


def keys_of_agents(config: Config) -> tuple[str, ...]:
    """Patterns for every variable that some agent may be given."""
    theirs = (pattern for settings in config.agents.values() for pattern in settings.pass_env)
    built_in = (pattern for adapter in ADAPTERS.values() for pattern in adapter.variables)
    return (*built_in, *Acp.variables, *CLOUD_KEYS, *theirs)
