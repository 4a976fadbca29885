"""Lessons: one-line facts about a repository, which gather in an inbox until they are promoted to its rules."""

import re
from collections.abc import Iterable
from pathlib import Path

from squid_bot.files import locked, write_atomically
from squid_bot.text import decoded, one_line

LONGEST_LESSON = 300
HEADING = "## Lessons"
_SECTION = re.compile(rf"^{HEADING}[ \t]*\r?\n(.*?)(?=^#{{1,2}} |\Z)", re.MULTILINE | re.DOTALL)


def bullets_in(text: str) -> list[str]:
    return [line.strip()[2:].strip() for line in text.splitlines() if line.strip().startswith("- ")]


def as_bullets(lessons: Iterable[str]) -> str:
    return "".join(f"- {lesson}\n" for lesson in lessons)


def fresh(lessons: Iterable[str], known: Iterable[str]) -> list[str]:
    """Those that say something new. Case, spacing and punctuation do not make a lesson new."""
    seen = {"", *map(_gist, known)}
    kept = []
    for lesson in (one_line(lesson, LONGEST_LESSON) for lesson in lessons):
        if _gist(lesson) not in seen:
            seen.add(_gist(lesson))
            kept.append(lesson)
    return kept


def _gist(lesson: str) -> str:
    return " ".join(re.findall(r"\w+", lesson.casefold()))


def newest_within(lessons: list[str], limit: int) -> list[str]:
    while len(as_bullets(lessons).encode()) > limit:
        lessons = lessons[1:]
    return lessons


def with_lessons(rules: str, lessons: Iterable[str], limit: int) -> str:
    """The rules with these in their lessons section. Past the limit the oldest make way; other text is untouched."""
    newline = "\r\n" if "\r\n" in rules else "\n"
    if not _SECTION.search(rules):
        rules = f"{rules.rstrip()}{newline * 2}{HEADING}{newline}".lstrip()
    section = next(_SECTION.finditer(rules))
    kept = newest_within([*bullets_in(section[1]), *fresh(lessons, bullets_in(rules))], limit)
    prose = [line for line in section[1].splitlines() if line.strip() and not line.strip().startswith("- ")]
    after = rules[section.end() :]
    lines = ["", *prose, *([""] if prose else []), *as_bullets(kept).splitlines(), *([""] if after else [])]
    return rules[: section.start(1)] + "".join(line + newline for line in lines) + after


class LessonInbox:
    """A Markdown list that the owner may edit."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> list[str]:
        return bullets_in(self._text())

    def add(self, lessons: Iterable[str], rules: str = "") -> list[str]:
        """Returns those that were new."""
        with locked(self.path.with_suffix(".lock")):
            new = fresh(lessons, [*self.read(), *bullets_in(rules)])
            if new:
                self._write((self._text().rstrip() or "# Lessons not yet in the rules\n") + f"\n{as_bullets(new)}")
        return new

    def remove(self, lessons: Iterable[str]) -> None:
        gone = set(map(_gist, lessons))
        with locked(self.path.with_suffix(".lock")):
            lines = self._text().splitlines(keepends=True)
            self._write("".join(line for line in lines if not gone.intersection(map(_gist, bullets_in(line)))))

    def _text(self) -> str:
        return decoded(self.path.read_bytes()) if self.path.exists() else ""

    def _write(self, text: str) -> None:
        write_atomically(self.path, text.encode())
