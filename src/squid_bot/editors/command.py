"""Any program as an editor: `[agents.NAME] command = ...`."""

from squid_bot.config.schema import Command
from squid_bot.editors.editor import Editor, Ended, Invocation, cut_short, tail
from squid_bot.editors.outcome import Outcome


class CommandEditor(Editor):
    def command(self, invocation: Invocation) -> Command:
        return self.settings.command or self.name

    def outcome(self, ended: Ended) -> Outcome:
        """A codemod often exits 1 after good work, so only the codes that mean it was cut short count."""
        return cut_short(ended.exit_code) or Outcome("done", f"exit {ended.exit_code}", tail(ended.output))
