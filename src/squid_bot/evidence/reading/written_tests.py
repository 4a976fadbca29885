"""The tests that a file declares, as they are written. Only a run shows which of them are collected."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tree_sitter import Node

from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.assertions import Demand, assertions_in, assignment, cases_in
from squid_bot.evidence.reading.syntax import CALLS, ancestors, arguments, callee, field, parts, text, tokens, walk

_JS_TEST = re.compile(r"([xf]?(it|test)|specify|(t|tap)\.test)(\.(?!before|after|mock|describe|suite|extend)\w+|\(\))*")
_JS_GROUP = re.compile(r"((test\.)?[xf]?describe|suite|context)(\.\w+|\(\))*")
_SKIP = re.compile(
    r"\b(mark\.(skip|skipif|xfail)|(unittest\.|@)(skip\w*|expectedFailure)|skipTest|SkipTest|pytest\.(skip|xfail|importorskip)"
    r"|__test__ ?= ?False|x(it|test|describe)\(|(skip|todo): ?(?!false))"
    r"|\.(skip|skipIf|todo|failing|fails)\b|\bt\.Skip|#\[ignore"
)
_ONLY = re.compile(r"\.only\b|\bf(it|describe)\(|only: ?true")
_IMPORTS = {"import_statement", "import_from_statement", "import_declaration", "use_declaration"}
ANY_NAME = "…"  # stands for a part of a name that is only known at run time


@dataclass(frozen=True, eq=False)
class WrittenTest:
    file: "TestFile"
    names: tuple[str, ...]  # of the classes or groups around it, then its own
    node: Node  # with its decorators
    is_helper: bool = False  # no test, but a function that asserts for tests

    @property
    def id(self) -> str:
        return "::".join((self.file.path, *self.names))

    @property
    def name(self) -> str:
        return self.names[-1]

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        """Apart from its name."""
        return tuple(word for word in tokens(self.node) if word not in (self.name, repr(self.name)))

    @cached_property
    def assertions(self) -> list[Demand]:
        return assertions_in(self.node)

    @cached_property
    def cases(self) -> list[Demand]:
        return cases_in(self.with_its_loops, self.file.definitions)

    @cached_property
    def with_its_loops(self) -> Node:
        """In JavaScript, a loop around a test makes one of each case."""
        loops = [it for it in ancestors(self.node) if it.type == "for_in_statement" or callee(it).endswith(".forEach")]
        return loops[-1] if loops else self.node

    @cached_property
    def reach(self) -> list[Node]:
        """Itself, and the helpers, fixtures and tables of its file that it names, or that those do."""
        found = [self.with_its_loops]
        for node in found:
            named = (
                self.file.definitions.get(name) for name in sorted(syntax.identifiers(node) | {"setUp", "setup_method"})
            )
            found += [it for it in named if it is not None and it not in found]
        return found

    @cached_property
    def skips(self) -> int:
        """How many marks there are on it, in it or around it, that may keep it from running."""
        around = [
            text(it)[: text(it).find("class ")] for it in ancestors(self.node) if it.type == "decorated_definition"
        ]
        groups = [text(field(it, "function")) + "(" for it in ancestors(self.node) if it.type in CALLS]
        module = text(self.file.definitions.get("pytestmark"))
        code = "".join(
            text(it) for it in walk(self.node, syntax.STRINGS) if it.child_count == 0 and it.type not in syntax.COMMENTS
        )
        is_left_out = self.file.has_only and not any(_ONLY.search(it) for it in (code, *groups))
        return is_left_out + len(_SKIP.findall(" ".join([code, *around, *groups, module, *_attributes_of(self.node)])))

    def made(self, test_id: str) -> bool:
        """Whether a runner's test is this one, a case of it, or a test inside it."""
        return self._ids.match(test_id) is not None

    @cached_property
    def _ids(self) -> re.Pattern[str]:
        # In Python a subclass inherits tests, and in Rust the runner's names begin with the file's module.
        is_exact = syntax.language_of(self.file.path) == "javascript" or any(
            it.name == self.name and it is not self for it in self.file.tests
        )
        names = "::".join(self.names if is_exact else self.names[-1:])
        pattern = re.escape(names).replace(ANY_NAME, ".*")
        return re.compile(rf"{re.escape(self.file.path)}::(.*::)?{pattern}($|::|\[|/)", re.DOTALL)


class TestFile:
    __test__ = False

    def __init__(self, path: str, content: bytes | None) -> None:
        self.path = path
        self.content = content or b""
        self.root = root = syntax.parse(path, content)
        self.imports = [node for node in parts(root) if _is_an_import(node)]
        self._declared = list(self._declarations())
        self.tests = [test for test in self._declared if not _is_shadowed(test, self._declared)]
        self.has_only = any(_ONLY.search(f"{callee(it)}(") for it in walk(root) if it.type in CALLS)

    def _declarations(self) -> Iterator[WrittenTest]:
        language, end = syntax.language_of(self.path), 0
        for node in walk(self.root):
            if node.start_byte >= end and (names := _names_of(node, language)):
                whole = node.parent if node.parent and node.parent.type == "decorated_definition" else node
                end = whole.end_byte
                yield WrittenTest(self, names, whole)

    @cached_property
    def beside_the_tests(self) -> list[Node]:
        """Its other statements, at the top and in its classes and groups."""
        found, ahead = [], parts(self.root)
        while ahead:
            node = ahead.pop()
            inside = [it for it in self._declared if node.start_byte <= it.node.start_byte < node.end_byte]
            if not inside:
                found.append(node)
            elif all(it.node != node for it in inside):
                ahead += parts(node)
        return [node for node in reversed(found) if not syntax.is_docstring(node)]

    @cached_property
    def definitions(self) -> dict[str, Node]:
        found: dict[str, Node] = {}
        for node in self.beside_the_tests:
            inner = field(node, "definition", "declaration") or node
            found |= {name: inner for name, _ in assignment(inner)}
            found |= {text(field(inner, "name")): node} if field(inner, "name") and field(inner, "body") else {}
        return found

    @cached_property
    def helpers(self) -> list[WrittenTest]:
        """Those that assert."""
        return [helper for name in self.definitions if (helper := self.helper(name)) and helper.assertions]

    def helper(self, name: str) -> WrittenTest | None:
        return WrittenTest(self, (name,), self.definitions[name], is_helper=True) if name in self.definitions else None

    def only_adds_to(self, earlier: "TestFile") -> bool:
        """Whether the tests that both have, word for word, must behave as they did."""
        old, new = (
            {tokens(it): it for it in file.beside_the_tests if not _is_an_import(it)} for file in (earlier, self)
        )
        fresh = [node for name, node in self.definitions.items() if name not in earlier.definitions]
        used_before = syntax.identifiers(earlier.root) | {
            "pytestmark",
            "setUp",
            "setUpClass",
            "setUpModule",
            "__test__",
        }
        inert = [
            node
            for node in fresh
            if _is_inert(node) and text(field(field(node, "definition") or node, "name")) not in used_before
        ]
        added = (node for words, node in new.items() if words not in old and node not in inert)
        has_twins = len({test.names for test in self._declared}) < len(self._declared)
        return old.keys() <= new.keys() and all(map(_only_names_a_group, added)) and not (self.has_only or has_twins)


@lru_cache(maxsize=128)
def read_tests(path: str, content: bytes | None) -> TestFile:
    return TestFile(path, content)


def _is_shadowed(test: WrittenTest, declared: list[WrittenTest]) -> bool:
    """In Python, a later function of the same name takes its place."""
    twins = (it for it in declared if it.names == test.names and it.node.start_byte > test.node.start_byte)
    return test.file.path.endswith(".py") and any(it.node.parent == test.node.parent for it in twins)


def _is_an_import(node: Node) -> bool:
    is_required = any(re.match(r"require\(|await import\(", text(value)) for _, value in assignment(node))
    return node.type in _IMPORTS or is_required


def _is_inert(definition: Node) -> bool:
    """A function that nothing calls by itself."""
    return "function" in (field(definition, "definition") or definition).type and "autouse" not in text(definition)


def _only_names_a_group(node: Node) -> bool:
    return node.type in ("identifier", "string", "formal_parameters", "argument_list")


def _names_of(node: Node, language: syntax.Language | None) -> tuple[str, ...]:
    """Empty unless it declares a test."""
    if language == "javascript":
        if node.type != "call_expression" or not _JS_TEST.fullmatch(callee(node)) or not _has_a_body(node):
            return ()
        groups = [it for it in ancestors(node) if it.type in CALLS and _JS_GROUP.fullmatch(callee(it))]
        return tuple(map(_title_of, [*reversed(groups), node]))
    name = text(field(node, "name")) if node.type in syntax.FUNCTIONS else ""
    if language == "rust":
        is_a_test = bool(name) and any(re.match(r"#\[(\w+::)*(rs)?test\b", it) for it in _attributes_of(node))
    else:
        is_a_test = bool(re.match("test" if language == "python" else r"(Test(?!Main$)|Example|Fuzz)", name))
    around = list(ancestors(node)) if is_a_test else []
    if not is_a_test or any(it.type in syntax.FUNCTIONS for it in around) or _is_a_fixture(node):
        return ()
    return (*(text(field(it, "name")) for it in reversed(around) if it.type in ("class_definition", "mod_item")), name)


def _is_a_fixture(function: Node) -> bool:
    return any(it.type == "decorator" and re.match(r"@(\w+\.)*fixture\b", text(it)) for it in parts(function.parent))


def _has_a_body(call: Node) -> bool:
    """Unlike `test(pattern)`, or the `test.each(rows)` that only leads to one."""
    is_called_again = call.parent is not None and field(call.parent, "function") == call
    return not is_called_again and (len(arguments(call)) > 1 or callee(call).endswith("todo"))


def _title_of(call: Node) -> str:
    title = next(iter(arguments(call)), None)
    if title is None or title.type not in ("string", "template_string"):
        return ANY_NAME
    varying = r"\$\{.*\}|\\." + (r"|%\w|%#|\$[\w.]+" if "()" in callee(call) else "")
    return re.sub(varying, ANY_NAME, syntax.string_value(title))


def _attributes_of(node: Node) -> Iterator[str]:
    """Rust's, which stand before what they are about."""
    before = node.prev_named_sibling
    while before and before.type in ("attribute_item", *syntax.COMMENTS):
        yield text(before)
        before = before.prev_named_sibling


def inline_test_modules(root: Node | None) -> list[tuple[int, int]]:
    """Where a Rust file has its `#[cfg(test)]` items."""
    spans = []
    for attribute in (it for it in parts(root) if it.type == "attribute_item" and text(it) == "#[cfg(test)]"):
        item = attribute.next_named_sibling
        while item and item.type in ("attribute_item", *syntax.COMMENTS):
            item = item.next_named_sibling
        spans.append((attribute.start_byte, (item or attribute).end_byte))
    return spans


def examples_in(root: Node | None) -> dict[str, Node]:
    """Python's docstrings that hold examples, by what they document."""
    return {
        name: docstring
        for name, (_, docstring) in docstrings_in(root).items()
        if docstring and ">>>" in text(docstring)
    }


def docstrings_in(root: Node | None) -> dict[str, tuple[Node, Node | None]]:
    """For the module and each class and function: its first statement, and that again if it is a docstring."""
    found = {}
    for node in (it for it in walk(root) if it.type in ("module", "class_definition", "function_definition")):
        if statements := parts(field(node, "body") or node):
            names = (text(field(it, "name")) for it in (node, *ancestors(node)) if it.type.endswith("_definition"))
            first = statements[0]
            found[".".join(reversed(list(filter(None, names))))] = first, first if syntax.is_docstring(first) else None
    return found
