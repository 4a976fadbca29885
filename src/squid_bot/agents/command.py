"""Any program as an agent: `[agents.NAME] command = ...`."""

import re
import signal
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from squid_bot.agents.agent import Agent, Ended, Invocation, Meter, cut_short
from squid_bot.agents.outbox import reported_cost
from squid_bot.agents.outcome import Outcome
from squid_bot.config.schema import Command
from squid_bot.files import tail
from squid_bot.text import one_line

# What a runtime prints when nothing catches an error. A linter's findings look like none of these.
_CRASH = re.compile(
    "|".join(
        (
            r"^\W*(Exception Group )?Traceback \(most recent call last\):|^Fatal Python error: ",
            r"^ +at .*:\d+:\d+\)?( \{)?$|^Node\.js v\d",
            r"^\S+:\d+:in [`'].*\([A-Z][\w:]*\)$",  # Ruby
            r"^goroutine \d+ \[running\]:",
            r"^thread '.*'( \(\d+\))? panicked at ",  # Rust
            r'^Exception in thread "|^Unhandled exception\. ',  # Java, .NET
            r"^\S+: .*(No such file or directory|Permission denied)\Z|^Rejected hunk #|FAILED -- saving rejects",
            r"^(PHP )?Fatal error: ",
            r" at \S+ line \d+(, <\w*> line \d+)?\.\Z",  # Perl
            r"^(\S+: )?((line )?\d+: )?(\d+ )?(Segmentation fault|Aborted|Bus error|Killed)\b",  # a shell, of its child
            r"^\S+: (line )?\d+: .*(: (command )?not found|[Ss]yntax error.*|unbound variable|parameter not set)$",
        )
    ),
    re.MULTILINE,
)
# A pipe or a later command hides the exit code, but the traceback is still the last thing printed.
_ENDS_IN_A_TRACEBACK = re.compile(r'^  File ".*", line \d+.*\n(    .*\n){0,9}[\w.]+(: .*)?\Z', re.MULTILINE)
_FINDING = re.compile(r"[\w)]:\d+\b|^ +\d+:\d+ ", re.MULTILINE)  # a place in a file, as linters give it
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_TIMED_OUT = 124  # timeout(1)


class CommandAgent(Agent):
    def command(self, invocation: Invocation) -> Command:
        return self.settings.command or self.name

    def meter(self, output: Path, outbox: Path, find_own: Callable[[str], Path]) -> Meter:
        return lambda: reported_cost(outbox)

    def outcome(self, ended: Ended) -> Outcome:
        """A linter exits 1 after good fixes, so the exit code alone does not make a run unfinished."""
        code, output = ended.exit_code, tail(ended.output)
        if stopped := cut_short(code):
            return replace(stopped, spoiled=code - 128 in _FATAL_SIGNALS)
        if code == _TIMED_OUT or (_CRASH if code else _ENDS_IN_A_TRACEBACK).search(output):
            last_line = one_line(output.rpartition("\n")[2], 160)
            return Outcome("failed", f"it crashed (exit {code}): {last_line}", output, spoiled=True)
        is_suspect = bool(_CRASH.search(output) or (code and not _FINDING.search(output)))
        return Outcome("done", f"exit {code}", output, may_have_crashed=is_suspect)
