"""What an edit changes, in terms of its code: which functions and lines, and which tests."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from squid_bot.evidence.edit import Edit, FileChange, Role
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.syntax import Function, tokens
from squid_bot.evidence.reading.written_tests import TestFile, WrittenTest, inline_test_modules, read_tests

_GENERATED = re.compile(rb"(?i)@generated|do not edit|auto-?generated")
_NOT_THE_PRODUCT = re.compile(
    r"^((setup|bench\w*)\.py|(scripts?|tools|bench\w*|dist|build|vendor)/)|\.(d|min|tst|test-d)\.[cm]?[jt]s$|(^|/)\.|\.config\."
)


@dataclass(frozen=True)
class Source:
    """A changed file of the product, in a language that can be read."""

    path: str
    change: FileChange
    moved: frozenset[tuple[str, ...]]  # every function that the edit's files had before

    @property
    def old(self) -> Node | None:
        return syntax.parse(self.path, without_inline_tests(self.path, self.change.old))

    @property
    def new(self) -> Node | None:
        return syntax.parse(self.path, without_inline_tests(self.path, self.change.new))

    @cached_property
    def differs(self) -> bool:
        """In more than comments, types and layout."""
        return tokens(self.old) != tokens(self.new)

    @property
    def is_for_tests_to_reach(self) -> bool:
        return not (_NOT_THE_PRODUCT.search(self.path) or _GENERATED.search((self.change.new or b"")[:600]))

    @cached_property
    def lines(self) -> set[int]:
        """The new ones, apart from those of a function that has only moved or been laid out anew."""
        old, new = ([line.strip() for line in (it or b"").split(b"\n")] for it in (self.change.old, self.change.new))
        blocks = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > 2000).get_opcodes()
        added = {line + 1 for tag, _, _, start, end in blocks if tag != "equal" for line in range(start, end)}
        for function in syntax.functions(self.new):
            if tokens(function.node) in self.moved:
                added -= set(range(syntax.line_of(function.node), function.node.end_point[0] + 2))
        return added if self.differs else set()

    @cached_property
    def functions(self) -> list[Function]:
        """Those whose own code is new, leaving aside the named functions inside them."""
        before = {_own_tokens(function) for function in syntax.functions(self.old)}
        found = syntax.functions(self.new)
        return [it for it in found if tokens(it.node) not in self.moved and _own_tokens(it) not in before]

    def new_nodes(self) -> Iterator[Node]:
        return (node for node in syntax.walk(self.new) if syntax.line_of(node) in self.lines)


def _own_tokens(function: Function) -> tuple[str, ...]:
    inner = [it.node for it in syntax.functions(function.node) if it.node != function.node]
    leaves = (
        it for it in syntax.walk(function.node, syntax.STRINGS) if it.child_count == 0 or it.type in syntax.STRINGS
    )
    own = (leaf for leaf in leaves if not any(it.start_byte <= leaf.start_byte < it.end_byte for it in inner))
    return tuple(word for leaf in own for word in tokens(leaf)) if inner else tokens(function.node)


def without_inline_tests(path: str, content: bytes | None) -> bytes | None:
    """The lines keep their numbers."""
    if content is None or not path.endswith(".rs"):
        return content
    spans = inline_test_modules(syntax.parse(path, content))
    return syntax.with_replacements(content, ((a, b, b"\n" * content.count(b"\n", a, b)) for a, b in spans))


class Changes:
    def __init__(self, edit: Edit) -> None:
        self.edit = edit

    @cached_property
    def sources(self) -> list[Source]:
        code = {path: it for path, it in self.edit.changed(Role.SOURCE).items() if syntax.language_of(path)}
        roots = (syntax.parse(path, change.old) for path, change in code.items())
        moved = frozenset(tokens(function.node) for root in roots for function in syntax.functions(root))
        return [Source(path, change, moved) for path, change in code.items()]

    @cached_property
    def test_files(self) -> dict[str, tuple[TestFile, TestFile]]:
        """Before and after, for each changed file that holds tests or helpers."""
        with_tests = self.edit.changed(Role.TEST, Role.SUPPORT) | {
            it.path: it.change for it in self.sources if it.path.endswith(".rs")
        }
        readable = {path: change for path, change in with_tests.items() if syntax.language_of(path)}
        return {path: (read_tests(path, it.old), read_tests(path, it.new)) for path, it in readable.items()}

    @cached_property
    def own_tests(self) -> list[WrittenTest]:
        """Those that the edit adds, moves or changes."""
        return [test for old, new in self.test_files.values() for test in _not_in(old, new.tests)]

    @cached_property
    def touched_tests(self) -> list[WrittenTest]:
        """The old tests and helpers that it removes, moves or changes, as they were."""
        pairs = ((old, new) for path, (old, new) in self.test_files.items())
        return [test for old, new in pairs for test in _not_in(new, [*old.tests, *self._helpers_of(old)])]

    def _helpers_of(self, file: TestFile) -> list[WrittenTest]:
        return [] if self.edit.role_of(file.path) == Role.SOURCE else file.helpers

    def author_of(self, test_id: str, after: bool) -> WrittenTest | None:
        """The written test that a runner's id comes from, before or after the edit."""
        path = test_id.partition("::")[0]
        file = read_tests(path, self.edit.new(path) if after else self.edit.old(path))
        return next((test for test in file.tests if test.made(test_id)), None)


def _not_in(file: TestFile, tests: list[WrittenTest]) -> list[WrittenTest]:
    def essence(test: WrittenTest) -> object:
        return test.names, test.tokens, tuple(case.tokens for case in test.cases), test.skips

    kept = {essence(test) for test in (*file.tests, *file.helpers)}
    return [test for test in tests if essence(test) not in kept]
