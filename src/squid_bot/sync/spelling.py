"""Translates text between the sides' spellings."""

import re
from collections.abc import Iterable

from squid_bot.sync.model import OTHER, Both, Side, Version

_LINE = re.compile(rb"[^\r\n]+")


class Translator:
    """Literal replacements in one pass, so that none sees another's output. The longest match wins, then the first."""

    def __init__(self, rewrites: Iterable[Both[str]], source: Side) -> None:
        self._rules: dict[bytes, tuple[bytes, Both[str]]] = {}
        for rewrite in rewrites:
            for ending in ("\n", "\r\n"):
                old, new = (rewrite[side].replace("\n", ending).encode() for side in (source, OTHER[source]))
                self._rules.setdefault(old, (new, rewrite))
        texts = sorted(self._rules, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, texts)) or b"(?!)")

    def __call__(self, version: Version | None) -> Version | None:
        return Version(self.text(version.content), version.kind) if version and version.is_text else version

    def text(self, content: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._rules[match[0]][0], content)

    def used_on(self, content: bytes) -> set[Both[str]]:
        return {self._rules[found][1] for found in self._pattern.findall(content)}


class Respeller:
    """Gives translated lines the spelling that the target really has.

    Where a rewrite does not reverse, a line that nobody touched translates into something the target never said.
    A merge would take that for an edit, and conflict with a change beside it.
    """

    def __init__(self, rewrites: Iterable[Both[str]], source: Side, synced: Both[Version | None]) -> None:
        forth, back = Translator(rewrites, source), Translator(rewrites, OTHER[source])
        sources, targets = _lines(synced[source]), _lines(synced[OTHER[source]])
        origins = {back.text(line): line for line in sorted(targets)}
        self._real = {
            translated: origins[line]
            for line in sorted(sources & origins.keys())
            if (translated := forth.text(line)) not in targets
        }

    def __call__(self, version: Version | None) -> Version | None:
        if not (self._real and version and version.is_text):
            return version
        return Version(_LINE.sub(lambda line: self._real.get(line[0], line[0]), version.content), version.kind)


def _lines(version: Version | None) -> set[bytes]:
    return set(_LINE.findall(version.content)) if version and version.is_text else set()
