"""Finds out which changed lines run, by writing a small call before each in a scratch copy.

That needs no coverage tool and no source map, slows no other line, and works in the processes that tests start.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from squid_bot.evidence.edit import Version
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Source
from squid_bot.evidence.reading.syntax import ancestors, field, line_of, parts, walk
from squid_bot.evidence.trees import Tree

HITS = b"@squid-hits@"  # stands for the folder in which each mark that runs makes a file
# The functions are bound at once, since tests replace them.
_PYTHON_RECORDER = (
    b"__squid__ = (lambda open_, close, seen: lambda n: None if n in seen else "
    b"seen.add(n) or close(open_('%s/%%d' %% n, 64)))(__import__('os').open, __import__('os').close, set())\n" % HITS
)
_PYTHON_STATEMENTS = {
    f"{it}_statement" for it in ("expression", "return", "raise", "assert", "delete", "break", "continue")
}
_PYTHON_HEADERS = {
    "if_statement": "condition",
    "elif_clause": "condition",
    "while_statement": "condition",
    "for_statement": "right",
    "match_statement": "subject",
}
_OTHER_STATEMENTS = {
    *(
        f"{it}_statement"
        for it in ("expression", "return", "throw", "if", "for", "for_in", "while", "switch", "break", "continue")
    ),
    *("lexical_declaration", "variable_declaration", "short_var_declaration", "assignment_statement", "inc_statement"),
}
_HOLDS_STATEMENTS = {
    "program",
    "statement_block",
    "switch_case",
    "switch_default",
    "block",
    "statement_list",
    "expression_case",
    "default_case",
}


@dataclass(frozen=True)
class Mark:
    path: str
    node: Node  # a statement, or the expression that is all of a function
    is_changed: bool
    function: str | None  # the changed function that it shows to have been entered

    @property
    def line(self) -> int:
        return line_of(self.node)


def marks_for(sources: Sequence[Source]) -> list[Mark]:
    """A mark's number is its place in this list."""
    return [mark for source in sources if source.is_for_tests_to_reach for mark in _marks_in(source)]


def _marks_in(source: Source) -> Iterator[Mark]:
    language = syntax.language_of(source.path)
    if language == "rust" or source.new is None or source.new.has_error:
        return
    places = {node.id: node for node in walk(source.new) if _is_a_place(node, language)}
    words = (
        it
        for it in walk(source.new, syntax.TYPES)
        if it.child_count == 0 and it.is_named and it.type not in syntax.COMMENTS
    )
    changed = {place.id for word in words if _lines_of(word) & source.lines and (place := place_of(word, places))}
    entries = {}
    for function in source.functions:
        inside = (it for it in walk(function.body, syntax.FUNCTIONS | syntax.CLASSES) if it.id in places)
        if first := next(inside, None):
            entries[first.id] = function.name
    # That a file is heard to load shows that its marks can be heard at all, which in a browser they cannot.
    statements = (it for it in parts(source.new) if it.type != "hash_bang_line" and not syntax.is_docstring(it))
    if language == "javascript" and (changed or entries) and (opening := next(statements, None)):
        yield Mark(source.path, opening, is_changed=False, function=None)
    for key, node in places.items():
        if key in changed or key in entries:
            yield Mark(source.path, node, key in changed, entries.get(key))


def _lines_of(node: Node) -> set[int]:
    return set(range(line_of(node), node.end_point[0] + 2))


def place_of(word: Node, places: dict[int, Node]) -> Node | None:
    """The innermost place that must run for this word to. None in a docstring, an import or a signature."""
    for node in (word, *ancestors(word)):
        if node.id in places:
            return node
        if node.type in ("block", "statement_block", "class_body") or node.type in syntax.FUNCTIONS:
            return None
    return None


def _is_a_place(node: Node, language: syntax.Language | None) -> bool:
    parent = node.parent
    if parent is None or syntax.is_docstring(node):
        return False
    if language == "python":
        is_idle = node.type == "expression_statement" and (
            parts(node)[0].type == "ellipsis"
            or (parts(node)[0].type == "assignment" and not field(parts(node)[0], "right"))
        )
        return node.type in _PYTHON_HEADERS or (node.type in _PYTHON_STATEMENTS and not is_idle)
    if parent.type == "arrow_function":
        return node == field(parent, "body") and node.type != "statement_block"
    if node.type == "export_statement":
        return any(it.type == "lexical_declaration" for it in parts(node))
    is_a_branch = node in (field(parent, "consequence"), field(parent, "body")) or parent.type == "else_clause"
    return node.type in _OTHER_STATEMENTS and (
        parent.type in _HOLDS_STATEMENTS or (is_a_branch and parent.type != "labeled_statement")
    )


def marked(tree: Tree, marks: Sequence[Mark]) -> Tree:
    """Go is left as it is, since its toolchain measures coverage."""
    changed: Tree = {}
    for path in {mark.path for mark in marks if not mark.path.endswith(".go")}:
        version, own = tree[path], [(number, mark) for number, mark in enumerate(marks) if mark.path == path]
        assert version
        insertions = _in_python(own, version.content) if path.endswith(".py") else _in_javascript(own, path)
        changed[path] = Version(
            syntax.with_replacements(version.content, ((at, at, new) for at, new in insertions)), version.mode
        )
    return tree | changed


def _in_python(marks: Sequence[tuple[int, Mark]], content: bytes) -> Iterator[tuple[int, bytes]]:
    module = list(ancestors(marks[0][1].node))[-1]
    first = next(it for it in parts(module) if not syntax.is_docstring(it) and it.type != "future_import_statement")
    yield first.start_byte, _PYTHON_RECORDER
    for number, mark in marks:
        if header := field(mark.node, _PYTHON_HEADERS.get(mark.node.type, "")):
            yield from ((header.start_byte, b"(__squid__(%d) or (" % number), (header.end_byte, b"))"))
        else:
            yield mark.node.start_byte, b"__squid__(%d); " % number


def _in_javascript(marks: Sequence[tuple[int, Mark]], path: str) -> Iterator[tuple[int, bytes]]:
    """The call is to a function that the probe gives each process."""
    everything = b"(globalThis as any)" if "t" in path.rpartition(".")[2] else b"globalThis"
    opening, closing = [], []
    for number, mark in marks:
        node, call = mark.node, b"%s.process?.__squid?.(%d)" % (everything, number)
        holder = node.parent.type if node.parent else ""
        if holder == "arrow_function":
            before, after = b"(%s, ", b")"
        elif holder in _HOLDS_STATEMENTS:
            before, after = b";%s;", b""
        else:  # a branch without braces
            before, after = b"{%s;", b"}"
        opening.append((node.start_byte, before % call))
        closing.append((node.end_byte, after))
    yield from (*reversed(closing), *opening)
