"""Source code as trees, in each language that evidence understands."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from pathlib import PurePosixPath
from typing import Literal

import tree_sitter
from tree_sitter import Node

from squid_bot.text import decoded, one_line

Language = Literal["python", "javascript", "go", "rust"]
LARGEST_SOURCE = 1 << 20  # anything larger was not written by hand

# By suffix: the language, and its grammar's module and function.
_GRAMMARS: dict[str, tuple[Language, str, str]] = {
    ".py": ("python", "python", "language"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), ("javascript", "javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("javascript", "typescript", "language_typescript")),
    ".tsx": ("javascript", "typescript", "language_tsx"),
    ".go": ("go", "go", "language"),
    ".rs": ("rust", "rust", "language"),
}
COMMENTS = {"comment", "line_comment", "block_comment"}
STRINGS = {
    *("string", "concatenated_string", "template_string", "regex"),
    *("interpreted_string_literal", "raw_string_literal", "string_literal"),
}
NUMBERS = {"integer", "float", "number", "int_literal", "float_literal", "integer_literal"}
CONSTANTS = {"true", "false", "none", "null", "undefined", "nil", "boolean_literal"}
COLLECTIONS = {"list", "tuple", "set", "dictionary", "array", "object", "literal_value", "expression_list"}
CALLS = {"call", "call_expression", "new_expression", "macro_invocation"}
CLASSES = {"class_definition", "class_declaration", "class", "abstract_class_declaration"}
FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration", "method_definition"),
    *("function_expression", "generator_function", "arrow_function", "method_declaration", "function_item"),
}
TYPES = {
    "type",
    "type_annotation",
    "type_parameters",
    "type_arguments",
    "interface_declaration",
    "type_alias_declaration",
}
_PUNCTUATION = {",", ";", "(", ")", ":", "->", "\\", "line_continuation"}


def language_of(path: str) -> Language | None:
    grammar = _GRAMMARS.get(PurePosixPath(path).suffix.lower())
    return grammar[0] if grammar else None


@lru_cache(maxsize=128)
def parse(path: str, content: bytes | None) -> Node | None:
    """None for a file that is absent, too large, or in another language."""
    grammar = _GRAMMARS.get(PurePosixPath(path).suffix.lower())
    if grammar is None or content is None or len(content) > LARGEST_SOURCE:
        return None
    return tree_sitter.Parser(_load(*grammar[1:])).parse(content).root_node


@cache
def _load(module: str, function: str) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(import_module(f"tree_sitter_{module}"), function)())


def walk(root: Node | None, apart_from: Iterable[str] = ()) -> Iterator[Node]:
    """In the order of the text. It does not enter the given types of node, unless one is the root."""
    ahead, closed = [root] if root else [], set(apart_from)
    while ahead:
        node = ahead.pop()
        yield node
        if node == root or node.type not in closed:
            ahead += reversed(node.children)


def ancestors(node: Node) -> Iterator[Node]:
    while parent := node.parent:
        yield parent
        node = parent


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type not in COMMENTS] if node else []


def field(node: Node | None, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None) if node else None


def text(node: Node | None) -> str:
    return decoded(node.text or b"") if node else ""


def code_of(node: Node) -> str:
    """Its text without comments or docstrings."""
    dropped = (it for it in walk(node, STRINGS) if it.type in COMMENTS or is_docstring(it))
    spans = ((it.start_byte - node.start_byte, it.end_byte - node.start_byte, b"") for it in dropped)
    return decoded(with_replacements(node.text or b"", spans))


def shown(node: Node) -> str:
    return one_line(text(node), 100)


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def bare(node: Node) -> Node:
    """Without the brackets or the `await` around it."""
    while node.type in ("parenthesized_expression", "await", "await_expression") and len(parts(node)) == 1:
        node = parts(node)[0]
    return node


def operator_of(node: Node) -> str:
    return " ".join(text(child) for child in node.children if not child.is_named)


def callee(call: Node) -> str:
    """Such as `pytest.raises` or `expect().not.toBe`: the names that lead to a call, without any arguments."""
    names, node = [], field(call, "function", "constructor", "macro")
    while node:
        if node.type in CALLS:
            names.append("()")
            node = field(node, "function", "constructor")
        elif member := field(node, "attribute", "property", "field"):
            names.append(f".{text(member)}")
            node = field(node, "object", "operand", "value")
        else:
            names.append(text(node) if node.child_count == 0 or node.type == "scoped_identifier" else "_")
            break
    return "".join(reversed(names))


def arguments(call: Node) -> list[Node]:
    return parts(field(call, "arguments") or (call.children[-1] if call.type == "macro_invocation" else None))


def is_docstring(node: Node) -> bool:
    """Or any other string that stands alone, as `"use strict"` does."""
    return node.type == "expression_statement" and [it.type for it in parts(node)] in (
        ["string"],
        ["concatenated_string"],
    )


def string_value(node: Node) -> str:
    """As written, but without its quotes or escaped letters, so that a formatter's choice of them is no change."""
    if node.type == "concatenated_string":
        return "".join(map(string_value, parts(node)))
    found = re.fullmatch(r"""[a-zA-Z]{0,2}#*(\"\"\"|'''|["'`/])(.*)\1[a-z#]*""", text(node), re.DOTALL)
    written = re.sub(r"""\\(["'])""", r"\1", found[2] if found else text(node)).replace("\r\n", "\n")
    return re.sub(r"\\u((?![dD][89a-fA-F])[0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), written)


def tokens(root: Node | None) -> tuple[str, ...]:
    """What the code does: not its comments, docstrings, types, layout or style of quotes."""
    found: list[str] = []
    ahead: list[Node | None] = [root] if root else []
    while ahead:
        node = ahead.pop()
        if node is None:
            found.append("}")
        elif node.type in STRINGS:
            found.append(repr(string_value(node)))
        elif node.type in COMMENTS or node.type in TYPES or node.type in _PUNCTUATION or is_docstring(node):
            continue
        elif node.child_count == 0:
            found.append(text(node))
        else:  # where a block or an operation ends is shown by layout or brackets alone
            if node.type == "block" or "binary" in node.type or node.type == "boolean_operator":
                ahead.append(None)
            ahead += reversed(node.children)
    return tuple(found)


def literals(root: Node | None) -> list[str]:
    """Its numbers, and its strings in quotes."""
    found = []
    for node in walk(root, STRINGS):
        if node.type in STRINGS and not (node.parent and is_docstring(node.parent)):
            found.append(repr(string_value(node)))
        elif node.type in NUMBERS:
            is_negative = node.parent is not None and "unary" in node.parent.type and operator_of(node.parent) == "-"
            found.append(("-" if is_negative else "") + re.sub(r"\.0*$", "", text(node).replace("_", "").lower()))
    return found


def is_constant(node: Node) -> bool:
    """Whether it is made of literals alone."""
    keys = ("property_identifier",)
    names = (it for it in walk(node) if it.type.endswith("identifier") and it.type not in keys)
    return next(names, None) is None and not any(it.type in CALLS or it.type == "this" for it in walk(node))


def identifiers(root: Node | None) -> set[str]:
    return {text(node) for node in walk(root) if "identifier" in node.type}


@dataclass(frozen=True)
class Function:
    name: str  # with those of the classes and functions around it
    node: Node

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def body(self) -> Node | None:
        return field(self.node, "body")

    @property
    def statements(self) -> list[Node]:
        return [it for it in parts(self.body) if not is_docstring(it)]

    @property
    def parameters(self) -> set[str]:
        named = walk(field(self.node, "parameters", "parameter"), TYPES)
        return {text(it) for it in named if "identifier" in it.type} - {"self", "cls"}


def functions(root: Node | None) -> list[Function]:
    """Those that have a name. A callback is a part of the function around it."""
    found = []
    for node in walk(root):
        if node.type in FUNCTIONS and node.is_named and (name := _name_of(node)):
            around = (_name_of(it) for it in ancestors(node) if it.type in FUNCTIONS | CLASSES)
            found.append(Function(".".join([*filter(None, reversed(list(around))), name]), node))
    return found


def _name_of(node: Node) -> str:
    holder = node.parent
    if name := field(node, "name"):
        return text(name)
    if holder and holder.type in (
        "variable_declarator",
        "pair",
        "assignment_expression",
        "field_definition",
        "public_field_definition",
    ):
        return text(field(holder, "name", "key", "left", "property")).rpartition(".")[2]
    return "default" if holder and holder.type == "export_statement" else ""


def with_replacements(content: bytes, replacements: Iterable[tuple[int, int, bytes]]) -> bytes:
    """Each is a start, an end and what goes between. Of two at one place, the earlier comes first."""
    pieces, position = [], 0
    for start, end, new in sorted(replacements, key=lambda it: it[:2]):
        if start >= position:
            pieces += [content[position:start], new]
            position = end
    return b"".join([*pieces, content[position:]])
