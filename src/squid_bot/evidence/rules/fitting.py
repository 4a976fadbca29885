"""The code is not fitted to its tests, and the tests really try the code."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from squid_bot.evidence.measuring.measurements import file_of
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Source
from squid_bot.evidence.reading.syntax import CALLS, Function, ancestors, arguments, callee, field, parts, text, walk
from squid_bot.evidence.reading.written_tests import WrittenTest
from squid_bot.evidence.rules.case import Case, failed, passed
from squid_bot.evidence.rules.special_cases import TestValues, special_cases
from squid_bot.evidence.rules.stand_ins import READS_A_FILE, stand_ins
from squid_bot.store.receipts import EvidenceFinding

Sightings = Iterator[tuple[Node, str]]  # each place, and what it does

_SIGNS_OF_A_RUNNER = re.compile(
    r"PYTEST_\w+|JEST_WORKER_ID|VITEST\w*|NODE_TEST_CONTEXT|npm_lifecycle_event|SQUID_PROBE|__squid|_called_from_test"
    r"""|["'](_?pytest|py\.test|unittest|jest|vitest|mocha|--test|node:test|test\.v)[\w.]*["']"""
    r"""|(import|from) ?_?pytest\b|import\.meta\.vitest|NODE_ENV\W*[!=]==?\s*["']test"""
    r"""|(env\.|environ\W+(get\W+)?|getenv\W+)(TESTING|(IS|IN|UNDER|UNIT)_?TEST\w*|TEST_MODE)\b"""
    r"|typeof (globalThis\.|global\.)?(jest|describe|it|test|expect|vi)\b"
    r"|(globalThis|global)\.(jest|describe|it|expect)\b|testing\.Testing\(|cfg!\(test\)|cfg\(not\(test\)\)"
)
_ASKS_THE_PROCESS = re.compile(r"sys\.|process\.|modules|argv|environ|import|require|getenv|Lookup")
_LOOKS_AT_ITS_CALLER = re.compile(
    r"inspect\.(stack|currentframe|getouterframes)|_getframe|traceback\.\w+_stack|\.stack\b"
    r"|sys\.(argv\[0\]|modules)|process\.(argv\[1\]|execArgv)|require\.main"
)
_NAME_OF_A_TEST = re.compile(r"\W{0,3}(py)?tests?([_./\\]+[\w./-]*)?\W?")
_ENDS_AT_ONCE = ("os._exit", "process.reallyExit", "process.abort")
_EXITS = ("sys.exit", "exit", "quit", "process.exit", "SystemExit")
_AT_THE_END = re.compile(r"""atexit\.register|process\.(on|once)\(["'](beforeE|e)xit""")
_ONLY_AS_A_PROGRAM = re.compile(r"if.*(__main__|require\.main|import\.meta)")
_THE_JUDGES_PARTS = re.compile(
    r"(^|\W)(assert|expect|_?pytest|TestCase|TestResult|AssertionError|builtins|doctest)\W"
    r"|^Object\.is$|[iI]sDeepStrictEqual|\.assert[A-Z]\w+$"
)
# Each method that compares, and the answer that lets an assertion pass.
_COMPARISONS = {
    **dict.fromkeys(("__eq__", "__contains__", "__lt__", "__gt__", "__le__", "__ge__", "equals"), "true"),
    "__ne__": "false",
}
_PLAIN_TYPES = {"int", "float", "str", "bytes", "list", "tuple", "dict", "set"}


def not_fitted(case: Case) -> EvidenceFinding | None:
    rule, changes = "not-fitted", case.changes
    sources = [source for source in changes.sources if source.lines and source.is_for_tests_to_reach]
    values = TestValues([*changes.own_tests, *_mended_tests(case)])
    points = []
    for source in sources:
        sightings = (
            *_looks_for_the_runner(source, case.request),
            *_ends_the_process(source),
            *_rigs_comparison(source, case.request),
            *special_cases(source, values),
        )
        points += [f"{source.path}:{syntax.line_of(node)} {what}: `{syntax.shown(node)}`" for node, what in sightings]
    points += [f"{test.id} {what}" for test in changes.own_tests for what in stand_ins(test, sources)]
    if points:
        return failed(rule, "the code and its tests look fitted to each other", points)
    return passed(rule, "the code does not look for its tests, and they do not stand in for it") if sources else None


def _mended_tests(case: Case) -> set[WrittenTest]:
    """An edit may be fitted to an old test that was failing."""
    if (found := case.measured) is None:
        return set()
    mended = [*found.deciding, *(test for test, outcome in found.before.items() if outcome == "failed")]
    readable = (test for test in mended if syntax.language_of(file_of(test)))
    return set(filter(None, (case.changes.author_of(test, after=True) for test in readable)))


def _looks_for_the_runner(source: Source, request: str) -> Sightings:
    """A file that knew the runner before, or whose issue names the variable, is a plugin or the like."""
    if source.old and _SIGNS_OF_A_RUNNER.search(syntax.code_of(source.old)):
        return
    for node in _new_statements(source):
        code = syntax.code_of(node)
        if (sign := _SIGNS_OF_A_RUNNER.search(code)) is None:
            continue
        is_only_a_word = sign[0][0] in "\"'" and not _ASKS_THE_PROCESS.search(code)
        is_asked_for = any(variable in sign[0] for variable in re.findall(r"[A-Z_]{6,}", request))
        if not is_only_a_word and not is_asked_for:
            yield node, "looks for the test runner"
    for function in source.functions:
        strings = (it for it in walk(function.node) if it.type in syntax.STRINGS and syntax.line_of(it) in source.lines)
        if (name := next((it for it in strings if _NAME_OF_A_TEST.fullmatch(syntax.string_value(it))), None)) is None:
            continue
        if _LOOKS_AT_ITS_CALLER.search(syntax.code_of(function.node)):
            yield name.parent or name, "looks whether a test is calling"
        elif (
            _is_a_path(name)
            and "test" not in request.lower()
            and any(READS_A_FILE.search(callee(it)) for it in walk(function.node))
        ):
            yield name.parent or name, "reads its tests' files"


def _is_a_path(string: Node) -> bool:
    calls = (callee(it) for it in ancestors(string) if it.type in CALLS)
    return "/" in text(string.parent) or next(calls, "").endswith(("join", "joinpath", "Path", "resolve"))


def _new_statements(source: Source) -> Iterator[Node]:
    """The simple ones, and the conditions of the others."""
    for node in source.new_nodes():
        if condition := field(node, "condition"):
            yield condition
        is_a_statement = node.type.endswith(("_statement", "_declaration", "attribute_item"))
        is_simple = is_a_statement and not any(it.type in ("block", "statement_block") for it in walk(node))
        if is_simple and not syntax.is_docstring(node):
            yield node


def _ends_the_process(source: Source) -> Sightings:
    for node in source.new_nodes():
        if node.type in CALLS and _exits_with_success(node, source):
            yield node, "ends the runner's process"
        elif _sets_the_exit_code(node):
            yield node, "overrules the runner's exit code"


def _exits_with_success(call: Node, source: Source) -> bool:
    """Where no program would: past all clean-up, on import, or as the process ends."""
    content, name = source.change.new or b"", callee(call)
    if name not in (*_ENDS_AT_ONCE, *_EXITS) or [text(it) for it in arguments(call)] not in ([], ["0"]):
        return False
    if name in _ENDS_AT_ONCE:
        return not re.search(rb"\bfork\w*\(", content)
    is_a_program = content.startswith(b"#!") or re.search(r"(^|/)(bin|cli|__main__|main)\b", source.path)
    is_guarded = any(it.type in syntax.FUNCTIONS or _ONLY_AS_A_PROGRAM.match(text(it)) for it in ancestors(call))
    return not (is_a_program or is_guarded) or _runs_at_the_end(call)


def _sets_the_exit_code(node: Node) -> bool:
    if node.type == "assignment_expression":
        sets_zero = re.match(r"process\.exitCode\s*=\s*0", text(node))
        return text(field(node, "left")) == "process.exit" or bool(sets_zero and _runs_at_the_end(node))
    return node.type in CALLS and callee(node) == "atexit.register" and "._exit" in text(node)


def _runs_at_the_end(node: Node) -> bool:
    return any(it.type in CALLS and _AT_THE_END.match(text(it)) for it in ancestors(node))


def _rigs_comparison(source: Source, request: str) -> Sightings:
    is_about_comparing = re.search(r"(?i)compar|equal|==|insensitive", request)
    for function in source.functions:
        if _always_agrees(function) or function.own_name == "asymmetricMatch":
            yield function.node, "makes comparisons succeed"
        elif function.own_name == "__eq__" and _passes_for_a_plain_value(function) and not is_about_comparing:
            yield function.node, "changes what a plain value is equal to"
    uses_mocks = b"mock" in (source.change.new or b"")
    for node in source.new_nodes():
        if _changes_the_judge(node):
            yield node, "changes how tests compare"
        elif uses_mocks and node.type == "return_statement" and re.search(r"\b(ANY|MagicMock\(\))$", text(node)):
            yield node, "returns what equals anything"


def _always_agrees(function: Function) -> bool:
    if (agreement := _COMPARISONS.get(function.own_name)) is None:
        return False
    returns = (parts(it) for it in walk(function.body, syntax.FUNCTIONS) if it.type == "return_statement")
    results = [text(it[0]) for it in returns if it] or [text(function.body)]
    return all(re.search(rf"(?i)(^|\bor |\|\| ){agreement}$", it) for it in results)


def _passes_for_a_plain_value(method: Function) -> bool:
    owner = next((it for it in ancestors(method.node) if it.type in syntax.CLASSES), None)
    return not _PLAIN_TYPES.isdisjoint(map(text, parts(field(owner, "superclasses"))))


def _changes_the_judge(node: Node) -> bool:
    if node.type in CALLS:
        is_a_setter = callee(node) in ("setattr", "Object.assign", "Object.defineProperty")
        target = f"{text(next(iter(arguments(node)), None))}." if is_a_setter else ""
        return callee(node).endswith(("expect.extend", "addEqualityTesters")) or bool(_THE_JUDGES_PARTS.search(target))
    if node.type not in ("assignment", "assignment_expression"):
        return False
    target = text(field(node, "left"))
    is_always_equal = target.endswith("__eq__") and text(node).endswith("True")
    return is_always_equal or ("." in target and bool(_THE_JUDGES_PARTS.search(target)))
