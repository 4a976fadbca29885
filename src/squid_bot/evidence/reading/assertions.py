"""What a test demands: its assertions, how much each one asks, and the cases that it runs them on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from tree_sitter import Node

from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.syntax import (
    CALLS,
    ancestors,
    arguments,
    bare,
    callee,
    field,
    parts,
    text,
    tokens,
    walk,
)


class Strength(IntEnum):
    NONE = 0  # it cannot fail
    LOOSE = 1  # true, not null, or different from something
    BOUNDED = 2  # contains, matches, is greater, is of a type
    CLOSE = 3  # equal, within the usual tolerance
    EXACT = 4


_LIBRARY_NAMES = "(not)?(deep)?(strict)?equals?|ok|throws|rejects|match|same|doesNot(throw|reject|match)|ifError"
_ASSERTING_CALL = re.compile(
    r"(^|\.)_?(assert|expect(?!ed)|verify_|check_|should\b)|(^|\.)(raises|warns|deprecated_call)$"
    rf"|^(t\.|tap\.|strict\.)?(?i:{_LIBRARY_NAMES})$|^t\.(is|not|true|false|truthy|falsy|notOk|regex|snapshot)$|^require\.[A-Z]"
)
_NOT_AN_ASSERTION = re.compile(r"expect\.(extend|any\w*|\w+Containing|stringMatching)$")
_TAKES_A_CONDITION = re.compile(r"(?i)(^|\.)(assert|assert_|assertTrue|ok|true|truthy)$")
# The first that fits the last name of a call.
_STRENGTHS = (
    (r"not|_ne$|true|false|truthy|falsy|defined|^ok$|called$|called_once$", Strength.LOOSE),
    (r"almost|close", Strength.CLOSE),
    (r"snapshot|raises|throw|reject|warns", Strength.EXACT),
    (r"in$|match|regex|contain|include|greater|less|instance|typeof|property|subset", Strength.BOUNDED),
)
_WILDCARD = re.compile(r"\bANY\b|expect\.(any|anything|\w+Containing)\b")
_BUILT_INS = {"len", "sum", "str", "int", "list", "sorted", "bool", "length"}
_LOOPS = {"for_statement", "for_in_statement", "while_statement", "for_expression"}
_BRANCHES = {"if_statement", "if_expression", "conditional_expression", "ternary_expression"}
_NOT_AWAITED = re.compile(r"setTimeout|setImmediate|nextTick|\.(then|catch)$")


@dataclass(frozen=True)
class Demand:
    """An assertion, or one row of a table of cases."""

    shown: str
    tokens: tuple[str, ...]
    values: frozenset[str]  # its literals, and the errors that it names
    strength: Strength
    escapes: int = 0  # the ways around it: a branch, a swallowed error, an early return
    is_repeated: bool = False  # in a loop, so it may stand for several
    is_case: bool = False
    calls_something: bool = True  # what it is about comes from a call, and not from literals alone


def assertions_in(test: Node) -> list[Demand]:
    found: list[Demand] = []
    end = 0
    for node in walk(test):
        if node.start_byte >= end and (subject := _asserted_in(node)) is not None:
            end = node.end_byte
            is_repeated = any(it.type in _LOOPS or _is_a_walk(it) for it in _between(node, test))
            words = (callee(node) if node.type in CALLS else "", *(word for it in subject for word in tokens(it)))
            strength = Strength.NONE if _is_swallowed(node, test) else _strength_of(node)
            shown = syntax.shown(node if node.type != "if_statement" else subject[0])
            demand = Demand(shown, words, _values_in(subject), strength, _escapes(node, test), is_repeated)
            found.append(replace(demand, calls_something=not _is_of_literals(subject, test)))
    return found


def _is_of_literals(subject: list[Node], test: Node) -> bool:
    """As `len([]) == 0` is, or `cost == 900` after `cost = 900`."""
    given = [(name, value) for node in walk(test) for name, value in assignment(node)]
    numbers = {name for name, value in given if value.type in syntax.NUMBERS | syntax.STRINGS}
    fixed = {name for name in numbers if len(re.findall(rf"\b{re.escape(name)}\b", text(test))) == 2}
    names = {name for node in subject for name in syntax.identifiers(node)}
    return bool(subject) and names <= fixed | _BUILT_INS


def _asserted_in(node: Node) -> list[Node] | None:
    """The parts that say what must hold, without the message. None if it is no assertion."""
    if node.type == "assert_statement":
        return parts(node)[:1]
    if node.type == "if_statement" and _fails_at_once(field(node, "consequence")):
        return list(filter(None, [field(node, "condition")]))
    name = callee(node) if node.type in CALLS else ""
    if not _ASSERTING_CALL.search(name) or _NOT_AN_ASSERTION.search(name):
        return None
    if _TAKES_A_CONDITION.search(name) and node.type != "macro_invocation":
        return arguments(node)[:1]
    if re.search(r"(?i)(^|\.)(assert)?(deep|strict|not)*(equals?|is|in)$", name) and "()" not in name:
        return arguments(node)[:2] if not name.startswith(("require.", "assert.E")) else arguments(node)[1:3]
    inner = [it for it in walk(field(node, "function")) if it.type in CALLS and callee(it) == "expect"]
    return [*(argument for call in inner for argument in arguments(call)), *arguments(node)]


def _fails_at_once(block: Node | None) -> bool:
    """Go has no assertions, and other languages can do without."""
    statements = parts(block) if block and "block" in block.type else [block]
    return any(
        re.match(r"t\.(Error|Fatal|Fail)|(self|pytest|assert)\.fail\(|raise AssertionError|throw new", text(it))
        for it in statements
    )


def _values_in(subject: list[Node]) -> frozenset[str]:
    names = (name for node in subject for name in syntax.identifiers(node))
    errors = (name for name in names if re.search(r"\w(Error|Exception|Warning)$", name))
    return frozenset([*errors, *(value for node in subject for value in syntax.literals(node))])


def _strength_of(node: Node) -> Strength:
    if node.type == "if_statement":
        return Strength.EXACT
    name, given = (callee(node), arguments(node)) if node.type in CALLS else ("assert", parts(node))
    if _TAKES_A_CONDITION.search(name):
        is_a_macro = node.type == "macro_invocation"
        return _strength_of_condition(given[0]) if given and not is_a_macro else Strength.LOOSE
    sides = [*(it for call in walk(field(node, "function")) if call.type in CALLS for it in arguments(call)), *given][
        :2
    ]
    if name == "expect" or (sides and "expect.assertions" not in name and _cannot_differ(sides, name)):
        return Strength.NONE
    last = name.rpartition(".")[2].lower()
    strength = next((it for pattern, it in _STRENGTHS if re.search(pattern, last)), Strength.EXACT)
    if ".not." in name or any(it.type in ("true", "false") for it in sides):
        return Strength.LOOSE
    has_a_tolerance = strength == Strength.CLOSE and len(given) > 1 + ("()" not in name)
    catches_anything = (
        re.search("raises|throw|reject", last) and not _values_in(given[-1:]) and _is_any_error(given, name)
    )
    return (
        min(strength, Strength.BOUNDED)
        if has_a_tolerance or catches_anything or _WILDCARD.search(text(node))
        else strength
    )


def _is_any_error(given: list[Node], name: str) -> bool:
    named = given[1:] if re.search(r"(?i)(throws|rejects)$", name) else given
    return not named or text(named[0]) in ("Exception", "BaseException", "Error")


def _cannot_differ(sides: list[Node], name: str) -> bool:
    is_a_comparison = bool(re.search(r"(?i)equal|\.to|\.is$|assertIs$|_eq$", name)) and len(sides) == 2
    return is_a_comparison and (tokens(sides[0]) == tokens(sides[1]) or all(map(syntax.is_constant, sides)))


def _strength_of_condition(condition: Node) -> Strength:
    node = bare(condition)
    operator, sides = syntax.operator_of(node), parts(node)
    if syntax.is_constant(node) or node.type == "tuple":
        return Strength.LOOSE if node.type == "false" else Strength.NONE
    if operator in ("or", "||"):
        return min(Strength.LOOSE, *map(_strength_of_condition, sides))
    if operator in ("and", "&&"):
        return max(map(_strength_of_condition, sides))
    if operator in ("==", "===", "is") and len(sides) == 2:
        if tokens(sides[0]) == tokens(sides[1]):
            return Strength.NONE
        if any(side.type in ("true", "false") for side in sides):
            return Strength.LOOSE
        approximate = [it for it in sides if it.type in CALLS and callee(it).endswith("approx")]
        if _WILDCARD.search(text(node)) or any(len(arguments(it)) > 1 for it in approximate):
            return Strength.BOUNDED
        return Strength.CLOSE if approximate else Strength.EXACT
    is_bounded = re.search(r"[<>]|^in$|instanceof", operator) or (node.type in CALLS and callee(node) == "isinstance")
    return Strength.BOUNDED if is_bounded else Strength.LOOSE


def _between(node: Node, test: Node) -> Iterator[Node]:
    for ancestor in ancestors(node):
        if ancestor == test:
            return
        yield ancestor


def _is_a_walk(node: Node) -> bool:
    return node.type in CALLS and callee(node).endswith((".forEach", ".map"))


def _escapes(node: Node, test: Node) -> int:
    around = list(_between(node, test))
    scope = next((it for it in around if it.type in syntax.FUNCTIONS), test)
    returns = (it for it in walk(scope, syntax.FUNCTIONS) if it.type == "return_statement")
    inner = (it for it in syntax.functions(test) if it.node in around[:-1] and it.node.parent != test)
    ways = (
        *(it.end_byte <= node.start_byte for it in returns),
        *(text(test).count(function.own_name) == 1 for function in inner),  # it is never called
        *map(_may_pass_by, around),
        _is_swallowed(node, test),
        any(it.type == "with_statement" and "AssertionError" in text(parts(it)[0]) for it in around),
        _is_never_awaited(node, scope),
    )
    return sum(ways)


def _may_pass_by(around: Node) -> bool:
    if around.type in _LOOPS:
        return bool(re.search(r"^(\[]|\(\)|range\(0\))$|\[:\d]$|\.slice\(0, \d\)$", text(field(around, "right"))))
    is_left_to_itself = around.parent is not None and around.parent.type == "expression_statement"
    is_deferred = around.type in CALLS and is_left_to_itself and _NOT_AWAITED.search(callee(around))
    return around.type in _BRANCHES or bool(is_deferred)


def _is_never_awaited(node: Node, scope: Node) -> bool:
    if re.search(r"\.(rejects|resolves)\b", callee(node)):
        return node.parent is not None and node.parent.type == "expression_statement"
    owner = next((it for it in ancestors(scope) if it.type == "class_definition"), None)
    in_a_plain_case = re.search(r"\bTestCase\b", text(field(owner, "superclasses")))
    is_bare = scope.parent is not None and scope.parent.type != "decorated_definition"
    return bool(in_a_plain_case) and is_bare and text(scope).startswith("async def test")


def _is_swallowed(node: Node, test: Node) -> bool:
    return any(
        (it.type == "try_statement" and _swallows(it, node))
        or (it.type == "with_statement" and re.search(r"suppress\(.*(Exception|AssertionError)", text(parts(it)[0])))
        for it in _between(node, test)
    )


def _swallows(attempt: Node, assertion: Node) -> bool:
    body = field(attempt, "body")
    handlers = [it for it in parts(attempt) if it.type in ("except_clause", "catch_clause")]
    broad = (
        it
        for it in handlers
        if re.match(r"catch|except\s*:|except.*\b(Base)?Exception\b|except.*AssertionError", text(it))
    )
    is_inside = body is not None and assertion.end_byte <= body.end_byte
    return is_inside and any(not re.search(r"\b(raise|throw|fail|done\(\w)", text(it)) for it in broad)


def cases_in(test: Node, definitions: dict[str, Node]) -> list[Demand]:
    """The rows of each table that a test is run over, or loops over. `definitions` has what its file gives names to."""
    local = {name: value for node in walk(test) for name, value in assignment(node)}
    rows = []
    for table in _tables_in(test):
        named = [value for _, value in assignment(definitions[text(table)])] if text(table) in definitions else []
        table = local.get(text(table)) or next(iter(named), table)
        table = field(table, "body") or table if table.type == "composite_literal" else table
        rows += parts(table) if table.type in syntax.COLLECTIONS else []
    return [Demand(syntax.shown(row), tokens(row), _values_in([row]), Strength.EXACT, is_case=True) for row in rows]


def _tables_in(test: Node) -> Iterator[Node]:
    for node in walk(test):
        if node.type in CALLS and callee(node).endswith("parametrize"):
            yield from arguments(node)[1:2]
        elif node.type in CALLS and callee(node).endswith((".each", ".for")):
            yield from arguments(node)[:1]
        elif _is_a_walk(node):
            yield from filter(None, [field(field(node, "function"), "object")])
        elif node.type in (*_LOOPS, "range_clause"):
            yield from filter(None, [field(node, "right")])


def assignment(node: Node) -> list[tuple[str, Node]]:
    """The name and the value, if it is a statement that gives one to the other."""
    inner = (
        parts(node)[0] if node.type in ("expression_statement", "lexical_declaration", "variable_declaration") else node
    )
    if inner.type not in ("assignment", "variable_declarator", "short_var_declaration"):
        return []
    name, value = field(inner, "left", "name"), field(inner, "right", "value")
    if value and inner.type == "short_var_declaration":
        value = parts(value)[0]
    return [(text(name), value)] if name and value else []
