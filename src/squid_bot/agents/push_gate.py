"""What may not leave this box in a commit: secrets and junk. Pure."""

import base64
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from squid_bot.config.protection import protected_among
from squid_bot.git.conventions import ENCRYPTING_FILTER
from squid_bot.redaction import keys_in
from squid_bot.text import clean, one_line

MEGABYTE = 1 << 20
LARGEST_BINARY = MEGABYTE
LARGEST_FILE = 10 * MEGABYTE
DUMMY_MARKS = ("squid-bot:allow", "gitleaks:allow", "pragma: allowlist secret")


@dataclass(frozen=True)
class OutgoingFile:
    """A file that the edit adds or changes, as git would store it."""

    path: str
    size: int = 0
    size_before: int = 0
    text: str = ""  # empty if it is too large to read
    text_before: str = ""
    is_new_gitlink: bool = False  # or one that was moved to a commit made in the worktree
    was_moved: bool = False  # the same content was already in the repository
    missed_filter: str | None = None  # the attributes call for this filter, and it was not applied


@dataclass(frozen=True)
class Objection:
    path: str
    reason: str  # never holds the secret
    secret: str = ""

    def __str__(self) -> str:
        return f"{one_line(clean(self.path), 200)} {self.reason}"


def findings(
    files: Sequence[OutgoingFile],
    handed_over: Mapping[str, str],
    allowed_paths: Sequence[str],
    is_public: Callable[[str], bool],
) -> list[Objection]:
    """At most one for each file. `is_public` says whether the repository held a text before the edit."""
    found = []
    for file in files:
        candidates = [*_clear_text(file), *_handed_over_secrets(file, handed_over)]
        if not protected_among([file.path], allowed_paths):
            candidates += [*_junk(file), *_well_known_keys(file)]
        if first := next((it for it in candidates if not (it.secret and is_public(it.secret))), None):
            found.append(first)
    return found


def _clear_text(file: OutgoingFile) -> Iterator[Objection]:
    if file.missed_filter and ENCRYPTING_FILTER.search(file.missed_filter):
        yield Objection(file.path, f"would be stored in the clear, without the filter {file.missed_filter}")


def _handed_over_secrets(file: OutgoingFile, handed_over: Mapping[str, str]) -> Iterator[Objection]:
    for value, source in handed_over.items():
        encoded = base64.b64encode(os.fsencode(value)).decode()
        for form in (value, encoded[: len(encoded.rstrip("=")) // 4 * 4]):  # whatever follows changes the last letters
            if form in file.path or (form in file.text and form not in file.text_before):
                yield Objection(file.path, f"holds a secret from {source}", form)


def _well_known_keys(file: OutgoingFile) -> Iterator[Objection]:
    for key in keys_in(file.text):
        line_start = file.text.rfind("\n", 0, key.start()) + 1
        line = file.text[line_start : key.end() + 200].partition("\n")[0]
        if key[0] not in file.text_before and not any(mark in line for mark in DUMMY_MARKS):
            number = file.text.count("\n", 0, key.start()) + 1
            reason = f"holds what looks like a key on line {number} (mark a test's dummy with `{DUMMY_MARKS[0]}`)"
            yield Objection(file.path, reason, max(key[0].splitlines(), key=len))


def _junk(file: OutgoingFile) -> Iterator[Objection]:
    megabytes = f"{file.size / MEGABYTE:.1f} MB"
    if file.is_new_gitlink:
        yield Objection(file.path, "is a nested repository, which would merge as a link to a commit that nobody has")
    elif file.was_moved:
        return
    elif file.size > LARGEST_FILE >= file.size_before:
        yield Objection(file.path, f"is {megabytes}, and no new file may be over 10 MB")
    elif file.size > LARGEST_BINARY >= file.size_before and "\0" in file.text:
        yield Objection(file.path, f"is a binary of {megabytes}, and one over 1 MB belongs in Git LFS")
