"""Carries the base's tests along when an edit renames or moves what they use, so that they can still judge it."""

import difflib
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

from tree_sitter import Node

from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.reading.written_tests import TestFile, WrittenTest, read_tests


class Renames:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._gone: set[str] = set()  # from the source files, or of them
        self._fresh: set[str] = set()
        for source in changes.sources:
            stem = {PurePosixPath(source.path).stem}
            old, new = (syntax.identifiers(root) | stem if root else set() for root in (source.old, source.new))
            borrowed = _words_in(read_tests(source.path, source.change.old).imports)
            self._gone |= old - new - (borrowed - stem)
            self._fresh |= new - old

    @cached_property
    def names(self) -> dict[str, str]:
        """Each that the source has lost, with the new one that the tests now have in its place."""
        found = {}
        files = ((syntax.tokens(old.root), syntax.tokens(new.root)) for old, new in self._pairs)
        for before, after in (*files, *((old.tokens, new.tokens) for old, new in self._moved_tests)):
            for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
                if tag == "replace" and end - start == new_end - new_start:
                    swaps = zip(before[start:end], after[new_start:new_end], strict=True)
                    found.update({was: now for was, now in swaps if was in self._gone and now in self._fresh})
        return found

    @cached_property
    def carried(self) -> dict[str, tuple[str, bytes]]:
        """For each old file of tests that needs it: its new path, and its old text with the new names and imports."""
        found = {}
        for old, new in self._pairs:
            content = self._changes.edit.old(old.path) or b""
            if _words_in(old.imports) & self._gone:
                homes = [new, *(now.file for was, now in self._moved_tests if was.file.path == old.path)]
                renamed = read_tests(old.path, self._renamed(content))
                found[old.path] = new.path, _with_imports_of(homes, renamed, self._gone)
            elif self._renamed(content) != content:
                found[old.path] = new.path, self._renamed(content)
        return found

    def id_now(self, test: str) -> str:
        """That of an old test, once it has been carried along."""
        path, separator, rest = test.partition("::")
        if path not in self.carried:
            return test
        return self.carried[path][0] + separator + self._renamed(rest.encode()).decode()

    def _renamed(self, content: bytes) -> bytes:
        names = {was.encode(): now.encode() for was, now in self.names.items()}
        return re.sub(rb"[\w$]+", lambda word: names.get(word[0], word[0]), content)

    @cached_property
    def _pairs(self) -> list[tuple[TestFile, TestFile]]:
        return list(self._files_before_and_after()) if self._gone else []

    @cached_property
    def _moved_tests(self) -> list[tuple[WrittenTest, WrittenTest]]:
        """In Python, where another file's imports work in this one too."""
        own = {test.name: test for test in self._changes.own_tests if self._gone and test.file.path.endswith(".py")}
        namesakes = ((old, own[old.name]) for old in self._changes.touched_tests if old.name in own)
        return [(old, new) for old, new in namesakes if old.file.path != new.file.path]

    def _files_before_and_after(self) -> Iterator[tuple[TestFile, TestFile]]:
        files = [pair for path, pair in self._changes.test_files.items() if not path.endswith((".go", ".rs"))]
        added = [new for old, new in files if new.root and not old.root]
        for old, new in (pair for pair in files if pair[0].root):
            names = {test.name for test in old.tests}
            moved = (it for it in added if names and names <= {test.name for test in it.tests})
            if heir := new if new.root else next(moved, None):
                yield old, heir


def _words_in(nodes: list[Node]) -> set[str]:
    return {word for node in nodes for word in re.findall(r"[\w$-]+", syntax.text(node))}


def _with_imports_of(files: list[TestFile], old: TestFile, gone: set[str]) -> bytes:
    """An old import stays if the old tests need something of it that the new ones no longer import."""
    new = [node for file in files for node in file.imports]
    missing = _words_in([it for it in syntax.parts(old.root) if it not in old.imports]) - _words_in(new)
    kept = [it for it in old.imports if syntax.identifiers(it) & missing and not _words_in([it]) & gone]
    imports = b"\n".join(dict.fromkeys(node.text or b"" for node in (*new, *kept)))
    spans = [(node.start_byte, node.end_byte, b"" if number else imports) for number, node in enumerate(old.imports)]
    return syntax.with_replacements(old.content, spans)
