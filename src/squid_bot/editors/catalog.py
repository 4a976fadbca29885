"""Finds an editor by its name in the config."""

from squid_bot.config.schema import Config
from squid_bot.editors.command import CommandEditor
from squid_bot.editors.editor import Editor
from squid_bot.errors import UsageError


def editor_named(name: str, config: Config) -> Editor:
    agent = config.agents.get(name)
    if agent and agent.command:
        return CommandEditor(name, agent.command)
    known = ", ".join(config.agents) or "none"
    raise UsageError(
        f'unknown agent {name!r} (defined: {known}); add [agents.{name}] command = "..." to squid-bot.toml'
    )
