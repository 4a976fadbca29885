"""One step's output, as the parsers see it."""

import re
from collections.abc import Iterator
from itertools import islice

from squid_bot.redaction import without_private_keys
from squid_bot.triage.logs.cleaning import without_relay_prefixes
from squid_bot.triage.logs.paths import is_inside, relative_to_checkout
from squid_bot.triage.logs.steps import LoggedStep

MAX_MATCHES = 5000  # of one pattern
MAX_LINES = 100_000
_FLAG = "##[error]"
_STEP_END = r'Process completed with exit code|The command ".*exited with|ERROR: Job failed'
_PNPM_FOLDER = r"\n([\w./-]{1,200}):\n\W{0,3}ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL"


class Output:
    def __init__(self, step: LoggedStep, root: str | None = None) -> None:
        self.script = relative_to_checkout(step.script, root) if step.script else None
        self.text = relative_to_checkout(without_relay_prefixes(without_private_keys(step.output)), root)
        marked = self.text.split("\n")
        marked[MAX_LINES // 2 : -MAX_LINES // 2] = []
        self.flagged = {number for number, line in enumerate(marked) if line.startswith(_FLAG)}
        self.lines = [line.removeprefix(_FLAG) for line in marked]
        self._pnpm_folders = re.findall(_PNPM_FOLDER, self.text)

    def grep(self, needle: str, pattern: str, limit: int | None = MAX_MATCHES) -> Iterator[tuple[int, re.Match[str]]]:
        """Each line that holds `needle` and starts with `pattern`, with its number. The needle makes it fast."""
        if needle not in self.text:
            return iter(())
        match = re.compile(pattern).match
        found = ((number, match(line)) for number, line in enumerate(self.lines) if needle in line)
        return islice(((number, matched) for number, matched in found if matched), limit)

    def below(self, number: int, until: str, limit: int = 200) -> list[str]:
        """The lines after this one, up to the first that starts with `until`."""
        stops = re.compile(f"{until}|{_STEP_END}").match
        lines = self.lines[number + 1 : number + 1 + limit]
        return lines[: next((offset for offset, line in enumerate(lines) if stops(line)), limit)]

    def above(self, number: int, until: str, limit: int = 200) -> list[str]:
        """The lines before this one, back to the nearest that starts with `until`."""
        stops = re.compile(until).match
        lines = self.lines[max(0, number - limit) : number]
        return lines[next((offset for offset in range(len(lines), 0, -1) if stops(lines[offset - 1])), 0) :]

    def option(self, pattern: str) -> str | None:
        """A part of the step's script, such as a flag that the repro needs too."""
        found = re.search(pattern, self.script or "")
        return found[0] if found else None

    def folder(self, hint: str | None = None) -> str | None:
        """Where the tool ran, if not at the root: by the tool's own word, its launcher's, or the script's `cd`."""
        launched = [found[1] for _, found in self.grep("@", r"> \S+@\S* [\w:-]+ (\S+)$")]
        moves = re.findall(r"(?:^|[;&(] ?)(?:cd|pushd) +(\"[^\"$\n]+\"|'[^'\n]+'|[\w./-]+)", self.script or "", re.M)
        moved = "/".join(move.strip("\"'") for move in moves)
        candidates = [hint, *self._pnpm_folders[:1], *launched[-1:], moved]
        chosen = next((folder for folder in candidates if folder and is_inside(folder)), ".")
        return None if chosen == "." else chosen.replace("\\", "/")
