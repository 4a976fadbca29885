"""Finds an editor by its name in the config."""

import sys

from squid_bot.config.schema import Agent, Config
from squid_bot.editors.claude import Claude
from squid_bot.editors.codex import Codex
from squid_bot.editors.command import CommandEditor
from squid_bot.editors.cursor import Cursor
from squid_bot.editors.editor import Editor
from squid_bot.editors.gemini import Gemini
from squid_bot.editors.stream import StreamEditor
from squid_bot.errors import UsageError

ADAPTERS: dict[str, type[StreamEditor]] = {"claude": Claude, "codex": Codex, "gemini": Gemini, "cursor": Cursor}
AGENTS_VARIABLES = tuple(pattern for adapter in ADAPTERS.values() for pattern in adapter.variables)
SCRIBE = "squid-bot"  # the fleet's own editor, which writes lessons into the repository's rules


def editor_named(name: str, config: Config) -> Editor:
    if name == SCRIBE:
        arguments = (config.promoter.rules_file, str(config.promoter.max_lessons_bytes))
        return CommandEditor(name, Agent((sys.executable, "-m", "squid_bot.memory.scribe", *arguments)))
    settings = config.agents.get(name, Agent())
    if adapter := ADAPTERS.get(settings.kind or name.lower()):
        return adapter(name, settings)
    if settings.command:
        return CommandEditor(name, settings)
    known = ", ".join({**ADAPTERS, **{other: agent for other, agent in config.agents.items() if other != name}})
    raise UsageError(f"unknown agent {name!r}; choose from {known}, or give it a `command` under [agents.{name}]")
