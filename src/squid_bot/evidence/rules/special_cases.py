"""Finds code that knows its tests' answers by heart. Edges, keywords and tables of names look alike, and are honest."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.assertions import assignment
from squid_bot.evidence.reading.changes import Source
from squid_bot.evidence.reading.syntax import CALLS, Function, arguments, callee, field, literals, parts, text, walk
from squid_bot.evidence.reading.written_tests import WrittenTest

_WORD = re.compile(r"'[\w./+*#<>=-]{0,20}'|'\W{1,3}'")
_A_QUOTED_NUMBER = re.compile(r"'[-+]?\d{2,}'")  # one digit is a switch, as in DEBUG=1
_PLAIN = {"0", "1", "-1", "2", "''", "' '"}
_A_SIZE_OR_A_CODE = re.compile(r"len\(|typeof |.*(%|\.length$|status|code$|errno)")
_NOT_THE_SUBJECT = re.compile(r"(?i)assert|expect|equal|raises|approx|^(t\.)?(test|it)\b")


class TestValues:
    """The literals of some tests."""

    __test__ = False

    def __init__(self, tests: Sequence[WrittenTest]) -> None:
        self._tests = tests

    @cached_property
    def inputs(self) -> set[str]:
        return {value for test in self._tests for value in _inputs_of(test)}

    @cached_property
    def names(self) -> set[str]:
        return {name for test in self._tests for name in syntax.identifiers(test.node)}

    @cached_property
    def _by_test(self) -> list[set[str]]:
        return [{value for node in test.reach for value in literals(node)} for test in self._tests]

    def are_in_one_test(self, values: set[str]) -> bool:
        return any(values <= own for own in self._by_test)


def _inputs_of(test: WrittenTest) -> Iterator[str]:
    """The literals that it passes to anything but an assertion, or keeps in a variable or a table."""
    for node in (it for root in test.reach for it in walk(root)):
        if node.type in CALLS and node != test.node and not _NOT_THE_SUBJECT.search(callee(node)):
            yield from (value for given in arguments(node) for value in literals(given))
        elif node.type in CALLS and callee(node).endswith("assertRaises"):  # the error, the function, its arguments
            yield from (value for given in arguments(node)[2:] for value in literals(given))
        elif node.type in ("assignment", "variable_declarator", "for_statement", "for_in_statement"):
            yield from literals(field(node, "right", "value"))
    yield from (value for case in test.cases for value in case.values)


@dataclass(frozen=True)
class Branch:
    """One that is taken when something equals a literal."""

    node: Node
    subject: frozenset[str]  # the names in what is compared
    compared: tuple[str, ...]
    answer: frozenset[str] | None  # the literals of what it gives at once. None if it computes that


def special_cases(source: Source, tests: TestValues) -> Iterator[tuple[Node, str]]:
    constants = _constants_in(source)
    for function in source.functions:
        branches = [it for node in walk(function.body) if (it := _branch_at(node, constants))]
        for branch in (it for it in branches if syntax.line_of(it.node) in source.lines):
            others = [it for it in branches if it is not branch and it.subject == branch.subject]
            if _answers_a_test(branch, tests) and not _is_how_it_is_done(branch, others, function, source, tests):
                yield branch.node, "special-cases its own test's input"
        for node in (it for it in walk(function.body) if it.type == "return_statement"):
            if syntax.line_of(node) in source.lines and _is_made_of_an_input(_answer_of([node]), tests):
                yield node, "returns what is right for its test's input alone"
        if function.own_name in tests.names and _ignores_its_input(function, tests):
            yield function.statements[0], "returns its test's answer, whatever the input"
    for node in source.new_nodes():
        if node.type in ("dictionary", "object") and _is_a_table_of_answers(node, tests):
            yield node, "is a table of its tests' answers"


def _constants_in(source: Source) -> dict[str, Node]:
    """The names that the edit gives to literals."""
    found = {}
    for name, value in (pair for node in source.new_nodes() if parts(node) for pair in assignment(node)):
        is_wrapped = value.type in CALLS and callee(value) in ("set", "frozenset", "Set") and arguments(value)
        inner = arguments(value)[0] if is_wrapped else value
        is_a_list = inner.type in syntax.COLLECTIONS and parts(inner)
        if (name.isupper() or is_a_list) and syntax.is_constant(inner):
            found[name] = inner
    return found


def _branch_at(node: Node, constants: dict[str, Node]) -> Branch | None:
    if node.type in ("switch_case", "case_clause", "expression_case"):
        pattern, *body = parts(node)
        choice = next(it for it in syntax.ancestors(node) if it.type.endswith("_statement"))
        subject = field(choice, "value", "subject")
        is_literal = syntax.is_constant(pattern) and subject and not _A_SIZE_OR_A_CODE.match(text(syntax.bare(subject)))
        compared, answer = literals(pattern) if is_literal else [], _answer_of(body)
    else:
        subject, answer = _condition_and_answer(node)
        compared = _compared_in(subject, constants) if subject else []
    return Branch(node, frozenset(syntax.identifiers(subject)), tuple(compared), answer) if compared else None


def _condition_and_answer(node: Node) -> tuple[Node | None, frozenset[str] | None]:
    if node.type == "conditional_expression":
        return parts(node)[1], _as_an_answer(parts(node)[0])
    if node.type == "ternary_expression":
        return field(node, "condition"), _as_an_answer(field(node, "consequence"))
    if node.type in ("if_statement", "elif_clause", "if_expression"):
        return field(node, "condition"), _answer_of(list(filter(None, [field(node, "consequence")])))
    if node.type == "return_statement" and parts(node) and syntax.operator_of(parts(node)[0]) in ("or", "||"):
        return parts(parts(node)[0])[0], frozenset()
    return None, None


def _answer_of(statements: list[Node]) -> frozenset[str] | None:
    while len(statements) == 1 and statements[0].type in ("block", "statement_block", "statement_list"):
        statements = parts(statements[0])
    if len(statements) != 1:
        return None
    if statements[0].type in ("raise_statement", "throw_statement"):
        return frozenset()
    return _as_an_answer(next(iter(parts(statements[0])), None)) if statements[0].type == "return_statement" else None


def _as_an_answer(result: Node | None) -> frozenset[str] | None:
    return frozenset(literals(result)) if result and syntax.is_constant(result) else None


def _compared_in(condition: Node, constants: dict[str, Node]) -> list[str]:
    """The literals that it tests for equality. Empty if it tests anything else."""
    node = syntax.bare(condition)
    operator, sides = syntax.operator_of(node), parts(node)
    if operator in ("and", "&&", "or", "||"):
        found = [_compared_in(side, constants) for side in sides]
        return [value for side in found for value in side] if all(found) else []
    if node.type in CALLS and callee(node).endswith((".includes", ".has")):
        operator, sides = "in", [*arguments(node), *filter(None, [field(field(node, "function"), "object")])]
    sides = [constants.get(text(side), side) for side in sides]
    fixed = [side for side in sides if syntax.is_constant(side)]
    is_equality = operator in ("==", "===") or (operator == "in" and sides[-1] in fixed)
    is_of_a_size = any(_A_SIZE_OR_A_CODE.match(text(side)) for side in sides if side not in fixed)
    return literals(fixed[0]) if is_equality and len(fixed) == 1 and not is_of_a_size else []


def _answers_a_test(branch: Branch, tests: TestValues) -> bool:
    compared = set(branch.compared)
    if branch.answer is None or branch.answer == compared or not compared <= tests.inputs:
        return False
    return tests.are_in_one_test(compared | branch.answer)


def _is_made_of_an_input(answer: frozenset[str] | None, tests: TestValues) -> bool:
    """As `hello-world` is of `Hello, World`, whatever the condition that leads to it."""

    def words(literal: str) -> list[str]:
        return re.findall(r"[^\W_]+", literal.lower())

    return any(
        len(words(literal)) > 1 and words(given) == words(literal) and tests.are_in_one_test({given, literal})
        for literal in answer or ()
        for given in tests.inputs - {literal}
    )


def _is_how_it_is_done(
    branch: Branch, others: Sequence[Branch], function: Function, source: Source, tests: TestValues
) -> bool:
    """`others` compare the same thing, in the same function."""
    compared = set(branch.compared)
    is_an_edge = compared <= (_PLAIN if len(branch.compared) == 1 else _PLAIN - {"2"})
    is_one_of_many = any(
        syntax.line_of(it.node) not in source.lines or not set(it.compared) <= tests.inputs for it in others
    )
    answer = branch.answer or frozenset()
    is_a_setting = bool(others) and not any(literal.startswith("'") for literal in answer)
    is_a_name = _are_names(compared) and not any(map(_A_QUOTED_NUMBER.fullmatch, compared))
    is_a_keyword = is_a_name and (answer <= _PLAIN or is_a_setting or not _computes(function))
    elsewhere = text(function.body).replace(text(branch.node), "")
    is_its_own_number = len(compared) == 1 and compared <= set(re.findall(r"\b\d+\b", elsewhere))  # as in `hour % 12`
    return is_an_edge or is_its_own_number or is_one_of_many or is_a_keyword


def _are_names(values: set[str]) -> bool:
    return all(_WORD.fullmatch(value) and not re.search(r"\d\W+\d", value) for value in values)


def _computes(function: Function) -> bool:
    results = (parts(it) for it in walk(function.body) if it.type == "return_statement")
    return any(result and not syntax.is_constant(result[0]) for result in results)


def _ignores_its_input(function: Function, tests: TestValues) -> bool:
    """Unless it is a method, which may be a default to override."""
    is_a_method = any(it.type in syntax.CLASSES for it in syntax.ancestors(function.node))
    answer = set(_answer_of(function.statements) or ())
    return bool(function.parameters) and not is_a_method and not answer <= _PLAIN and tests.are_in_one_test(answer)


def _is_a_table_of_answers(table: Node, tests: TestValues) -> bool:
    """Each key is a test's input, and each value its answer."""
    rows = [(_as_an_answer(field(it, "key")), _as_an_answer(field(it, "value"))) for it in parts(table)]
    keys = {literal for key, _ in rows for literal in key or ()}
    gives_names = all(re.fullmatch(r"'[a-z_]+'", literal) for _, value in rows for literal in value or ["?"])
    if _are_names(keys) or keys <= _PLAIN or (gives_names and "'" not in "".join(keys)):
        return False
    return all(
        key and value is not None and key <= tests.inputs and tests.are_in_one_test({*key, *value})
        for key, value in rows
    )
