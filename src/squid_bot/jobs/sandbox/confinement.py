"""What one step may reach. bubblewrap and Landlock each enforce the same description."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Literal

from msgspec import Struct, field

Mechanism = Literal["bubblewrap", "Landlock"]
Mode = Literal["closed", "list", "read", "write"]  # "list" shows the names in a folder, and none of the files

HINT_BEGINS = "the sandbox "  # each explanation of a failure, by which a digest finds it in a log
_REFUSAL = re.compile(
    r"permission denied|read-only file|not permitted|EACCES|EROFS|(not|n't|to) (create|touch|write|make)", re.IGNORECASE
)
_ABSENCE = re.compile(r"no such file|not found|not exist|ENOENT|(can ?not|can't|could not) \w+", re.IGNORECASE)
_PATH_BEGINS = re.compile(r"""(?:^|(?<=[\s'"`‘(=\[])|(?<=unix://)|(?<=file://))/(?=[\w.])""")  # noqa: RUF001
_PATH_MAY_END = re.compile(r"""[\s'"`’):,;\]\\]|\.(?=\s|$)|$""")  # noqa: RUF001
_OF_THE_SYSTEM = ("/proc", "/dev", "/sys")


class Confinement(Struct, frozen=True):
    mechanism: Mechanism
    rules: dict[str, Mode]  # by real path. The deepest rule above a path decides, and with none it is closed
    links: dict[str, str]  # the symbolic links on the way to what is open
    home: str  # the job's own
    owners_home: str
    scratch: str  # its own folder for temporary files
    lent: dict[str, str] = field(default_factory=dict)  # links of its home that lead elsewhere in each step
    landlock_version: int = 0

    def mode_of(self, real_path: str | PurePath) -> Mode:
        place = PurePath(real_path)
        modes = (self.rules.get(str(it)) for it in (place, *place.parents))
        return next((mode for mode in modes if mode and mode != "list"), "closed")

    def explain(self, output: str) -> str | None:
        """If the output complains of a path that the sandbox withholds: which, and the setting that opens it."""
        for line in reversed(output.splitlines()):
            is_refusal = bool(_REFUSAL.search(line))
            for path in _paths_in(line[:1000]) if is_refusal or _ABSENCE.search(line) else ():
                if hint := self._why_withheld(path, is_refusal):
                    return hint
        return None

    def _why_withheld(self, path: Path, is_refusal: bool) -> str | None:
        is_in_own_home = path.is_relative_to(self.home)
        meant = self.owners_home / path.relative_to(self.home) if is_in_own_home else path
        real = Path(os.path.realpath(meant))
        mode, exists = self.mode_of(real), os.path.exists(real)
        if mode == "write" or str(real).startswith(_OF_THE_SYSTEM):
            return None
        if is_in_own_home and os.path.exists(path) and self.mode_of(os.path.realpath(path)) == "write":
            return None
        shown = f"~/{meant.relative_to(self.owners_home)}" if meant.is_relative_to(self.owners_home) else meant
        if exists and mode == "closed" and not real.is_socket():
            return f"the sandbox closes {shown}; open it with [promoter] sandbox_readable or sandbox_writable"
        if (is_refusal and os.path.isdir(real.parent)) or (exists and mode == "closed"):
            return f"the sandbox lets no job write {shown}; open it, or its folder, with [promoter] sandbox_writable"
        return None


def _paths_in(line: str) -> Iterator[Path]:
    """A path may hold spaces, so each is taken as far as it names something, or else a new name in a folder."""
    for start in _PATH_BEGINS.finditer(line):
        rest = line[start.start() :]
        readings = [rest[: end.start()] for end in _PATH_MAY_END.finditer(rest)]
        in_a_folder = [it for it in readings if os.path.isdir(os.path.dirname(it))]
        existing = [it for it in in_a_folder if os.path.exists(it)]
        deepest = max(in_a_folder, key=lambda it: it.count("/"), default=readings[0])
        yield Path(os.path.normpath(max([deepest, *existing], key=len)))
