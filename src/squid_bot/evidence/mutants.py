"""Small deliberate faults in the changed lines. Tests that notice none of them show little."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from tree_sitter import Node

from squid_bot.evidence.containment import can_contain
from squid_bot.evidence.edit import Version
from squid_bot.evidence.marks import Mark
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Source
from squid_bot.evidence.reading.syntax import ancestors, callee, field, line_of, parts, text, walk
from squid_bot.evidence.trees import Tree
from squid_bot.text import decoded, one_line

MOST_ON_A_LINE = 3
_PAIRS = (
    *(("==", "!="), ("===", "!=="), ("<", ">="), (">", "<="), ("is", "is not"), ("in", "not in")),
    *(("and", "or"), ("&&", "||"), ("True", "False"), ("true", "false"), ("+", "-"), ("*", "/"), ("+=", "-=")),
    *(("min", "max"), ("any", "all"), ("some", "every"), ("floor", "ceil"), ("lower", "upper")),
    *(("toLowerCase", "toUpperCase"), ("startswith", "endswith"), ("startsWith", "endsWith")),
)
_OPPOSITES = {**dict(_PAIRS), **{second: first for first, second in _PAIRS}, "//": "*", "*=": "+="}
_HAS_NO_VALUE_TO_CHANGE = {
    *syntax.STRINGS,
    *syntax.TYPES,
    *("block", "statement_block", "class_body", "raise_statement", "throw_statement"),
}
_GIVES_A_NAME = ("assignment", "keyword_argument", "variable_declarator", "pair")
_OPERATIONS = {
    "comparison_operator",
    "boolean_operator",
    "binary_operator",
    "binary_expression",
    "augmented_assignment",
    "augmented_assignment_expression",
}
# Tests rarely pin these, and should not have to.
_DULL_CALL = re.compile(
    r"(?i)(^|\.)_?(log\w*|console|print|debug|warn\w*|sleep|setTimeout|TypeVar|cast|lru_cache|require|import)(\.|$)|(Error|Exception)$"
)
_DULL_NAME = re.compile(r"(?i)^__\w+__$|version|timeout|^help$|^description$|^stacklevel$|^(msg|message)$")
# A fault in code that does these could do harm, even where its writes are contained.
_DESTRUCTIVE = re.compile(
    r"\b(rmtree|unlink\w*|rmdir\w*|rmSync|rm|os\.remove\w*|rimraf|kill\w*|terminate|system|exec\w*|spawn\w*"
    r"|subprocess|Popen)\b[.(]"
)


@dataclass(frozen=True)
class Mutant:
    path: str
    node: Node
    replacement: str

    @property
    def described(self) -> str:
        whole = self.node.parent if self.node.child_count == 0 and self.node.parent else self.node
        start, end = (it - whole.start_byte for it in (self.node.start_byte, self.node.end_byte))
        after = syntax.with_replacements(whole.text or b"", [(start, end, self.replacement.encode())])
        was, becomes = one_line(text(whole), 50), one_line(decoded(after), 50)
        return f"{self.path}:{line_of(self.node)} `{was}` as `{becomes}`"

    def applied_to(self, tree: Tree) -> Tree:
        version = tree[self.path]
        assert version
        replacement = (self.node.start_byte, self.node.end_byte, self.replacement.encode())
        return tree | {self.path: Version(syntax.with_replacements(version.content, [replacement]), version.mode)}


def mutants_of(sources: Sequence[Source], marks: Sequence[Mark], reached: Collection[int]) -> list[Mutant]:
    """Of the changed lines that ran. Each line has one before any has two."""
    changed_lines = {source.path: source.lines for source in sources}
    by_line: dict[tuple[str, int], list[Mutant]] = defaultdict(list)
    for number, mark in enumerate(marks):
        if mark.is_changed and number in reached and not mark.path.endswith(".go") and not _is_dangerous(mark.node):
            on_new_lines = [it for it in _of_values(mark) if line_of(it.node) in changed_lines[mark.path]]
            by_line[mark.path, mark.line] += on_new_lines[:MOST_ON_A_LINE] or _of_the_whole(mark)
    # What runs on import alone, such as a table of constants, says least about the tests.
    lines = sorted(filter(None, by_line.values()), key=lambda line: not _is_in_a_function(line[0].node))
    return list(filter(None, chain.from_iterable(zip_longest(*lines))))


def _is_in_a_function(node: Node) -> bool:
    return any(it.type in syntax.FUNCTIONS for it in ancestors(node))


def _is_dangerous(place: Node) -> bool:
    """With no containment, even a function that only chooses what another will delete."""
    scopes = [it for it in ancestors(place) if it.type in syntax.FUNCTIONS or not (it.parent or can_contain())]
    return _DESTRUCTIVE.search(text(scopes[-1] if scopes else place)) is not None


def _of_values(mark: Mark) -> Iterator[Mutant]:
    """These change a result and keep its type, so a test that only calls the code does not notice them."""
    if mark.node.type in _HAS_NO_VALUE_TO_CHANGE:
        return
    is_a_statement = mark.node.type.endswith(("_statement", "_clause"))
    header = field(mark.node, "condition", "right", "subject", "value") if is_a_statement else None
    nodes = [it for it in walk(header or mark.node, _HAS_NO_VALUE_TO_CHANGE) if not _is_dull(it, mark.node)]
    found = [Mutant(mark.path, node, new) for node in nodes if (new := _opposite_of(node))]
    condition = field(mark.node, "condition")
    if condition and not any(it.node.parent == syntax.bare(condition) for it in found):
        negated = f"not ({text(condition)})" if mark.path.endswith(".py") else f"(!{text(condition)})"
        found.insert(0, Mutant(mark.path, condition, negated))
    yield from sorted(found, key=lambda mutant: mutant.node.type in syntax.STRINGS)


def _opposite_of(node: Node) -> str | None:
    word, parent = text(node), node.parent
    assert parent
    if node.type in ("integer", "number", "float") and re.fullmatch(r"\d+(\.\d+)?", word):
        return str(int(word) + 1) if word.isdecimal() else str(float(word) + 1)
    if (
        node.type in ("string", "template_string")
        and parent.type not in ("subscript", "subscript_expression", "concatenated_string")
        and node != field(parent, "key")
    ):
        opening = node.children[0].end_byte - node.start_byte
        return f"{word[:opening]}XX{word[opening:]}"
    if not node.is_named and parent.type in _OPERATIONS:
        joins_text = word in ("+", "+=", "*") and any(
            it.type in syntax.STRINGS | syntax.COLLECTIONS for it in walk(parent)
        )
        is_javascripts_in = word == "in" and parent.type == "binary_expression"
        return None if joins_text or is_javascripts_in else _OPPOSITES.get(word)
    is_called = any(field(it.parent, "function") == it for it in (node, parent)) and node != field(parent, "object")
    return _OPPOSITES.get(word) if node.type in ("true", "false") or (is_called and node.child_count == 0) else None


def _is_dull(node: Node, place: Node) -> bool:
    for around in ancestors(node):
        is_named_so = around.type in _GIVES_A_NAME and _DULL_NAME.search(text(field(around, "left", "name", "key")))
        if is_named_so or (around.type in syntax.CALLS and _DULL_CALL.search(callee(around))):
            return True
        if around == place:
            break
    return False


def _of_the_whole(mark: Mark) -> list[Mutant]:
    """For a line with no value to change: it is left out, or returns nothing."""
    node, is_python = mark.node, mark.path.endswith(".py")
    if not _is_in_a_function(node):  # to lose an export shows only that its name is used
        return []
    inner = syntax.bare(parts(node)[0]) if parts(node) else node
    if node.type == "return_statement" and inner != node and inner.type not in syntax.CONSTANTS:
        return [Mutant(mark.path, inner, "None" if is_python else "undefined")]
    is_an_action = (
        node.type == "expression_statement" and inner.type in syntax.CALLS and not _DULL_CALL.search(callee(inner))
    )
    sets_a_field = node.type == "expression_statement" and re.search(r"[.\[]", text(field(inner, "left")))
    if is_an_action or sets_a_field or node.type in ("raise_statement", "throw_statement"):
        return [Mutant(mark.path, node, "pass" if is_python else ";")]
    return []
