"""Keeps a mutant from doing harm. It is faulty code, and may delete the very file that the real code spares."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from squid_bot.jobs.sandbox import landlock
from squid_bot.jobs.sandbox.confinement import Confinement, Mode

_CACHES = ("~/.cache", "~/.npm")  # without which launchers such as `uv run` do not start


def can_contain() -> bool:
    return landlock.why_unavailable() is None


def contained(argv: Sequence[str], checkout: Path, scratch: Path) -> tuple[str, ...]:
    """A command that runs this one, and lets it write only in those two folders."""
    return (*own_program(__name__), str(checkout), str(scratch), *argv)


def own_program(module: str) -> tuple[str, ...]:
    """Runs its `main`. The edit controls the working directory and PYTHONPATH, so no module may come from those."""
    return sys.executable, "-E", "-c", f"import sys; sys.path.remove(''); from {module} import main; main()"


def main() -> None:
    checkout, scratch, *argv = sys.argv[1:]
    rules: dict[str, Mode] = {"/": "read"}
    rules |= {os.path.realpath(os.path.expanduser(path)): "write" for path in (checkout, scratch, *_CACHES)}
    confinement = Confinement("Landlock", rules, {}, "", "", scratch, landlock_version=landlock.version())
    landlock.enter(landlock.make_ruleset(confinement, ()))
    os.execvpe(argv[0], argv, os.environ | {"TMPDIR": scratch})
