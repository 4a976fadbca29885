"""Whether a failed check names a test that the edit itself adds or changes. If that flakes, the edit is at fault."""

import re
from pathlib import PurePosixPath

from squid_bot.evidence.edit import Edit, Role
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.reading.written_tests import ANY_NAME, WrittenTest
from squid_bot.git.objects import Objects
from squid_bot.triage.model import Failure

_FILE = re.compile(r"[\w./-]+\.(?:py|[cm]?[jt]sx?|go|rs)\b(?!\.)")


def fails_its_own_test(objects: Objects, base: str, head: str, failure: Failure) -> bool:
    changes = Changes(Edit.between(objects, base, head))
    files = [path for path, change in changes.edit.changed(Role.TEST).items() if change.after]
    if not failure.tests:  # as from a script, which at most names the file that it ran
        return any(_mentions(error, PurePosixPath(path).name) for path in files for error in failure.errors)
    unread = [PurePosixPath(path).stem for path in files if not syntax.language_of(path)]
    return any(
        any(_is_written_as(test, own) for own in changes.own_tests) or any(_mentions(test, stem) for stem in unread)
        for test in failure.tests
    )


def _is_written_as(test: str, written: WrittenTest) -> bool:
    """Runners spell ids in many ways, but each has the test's name, and most have its file."""
    file = _FILE.match(test)
    is_elsewhere = file is not None and not f"/{written.file.path}".endswith(f"/{file[0].removeprefix('./')}")
    name = re.escape(written.name).replace(ANY_NAME, ".*")
    return not is_elsewhere and re.search(rf"(^|::|[./#]| [›>] ){name}($|[\[/(]| [›>(\[])", test) is not None  # noqa: RUF001


def _mentions(text: str, word: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) is not None
