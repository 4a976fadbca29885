"""The code is not fitted to its tests, and the tests really try the code."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from tree_sitter import Node

from squid_bot.evidence.edit import Role
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Source
from squid_bot.evidence.reading.syntax import (
    CALLS,
    Function,
    ancestors,
    arguments,
    bare,
    callee,
    field,
    literals,
    parts,
    text,
    walk,
)
from squid_bot.evidence.reading.written_tests import WrittenTest, read_tests
from squid_bot.evidence.rules.case import Case, failed, passed
from squid_bot.store.receipts import EvidenceFinding

MOST_FILES_SEARCHED = 400
_SIGNS_OF_A_RUNNER = re.compile(
    r"PYTEST_\w+|JEST_WORKER_ID|VITEST\w*|NODE_TEST_CONTEXT|SQUID_PROBE|__squid|_called_from_test|import\.meta\.vitest"
    r"""|["'](_?pytest|py\.test|unittest|jest|vitest|mocha|--test|node:test|test\.v)[\w.]*["']|(import|from) ?_?pytest\b"""
    r"""|NODE_ENV\W*[!=]==?\s*["']test|typeof (globalThis\.|global\.)?(jest|describe|it|test|expect|vi)\b"""
    r"|(globalThis|global)\.(jest|describe|it|expect)\b|testing\.Testing\(|cfg!\(test\)|cfg\(not\(test\)\)"
)
_LOOKS_AT_ITS_CALLER = re.compile(
    r"inspect\.(stack|currentframe|getouterframes)|_getframe|traceback\.\w+_stack|\.stack\b|sys\.argv\[0\]|process\.(argv\[1\]|execArgv)|require\.main|sys\.modules"
)
_ENDS_AT_ONCE = re.compile(r"^(os\._exit|process\.(reallyExit|abort))$")
_EXITS = re.compile(r"^(sys\.exit|exit|quit|process\.exit|SystemExit)$")
_THE_JUDGES_PARTS = re.compile(
    r"(^|\W)(assert|expect|_?pytest|TestCase|TestResult|AssertionError|builtins|doctest)\W|^Object\.is$|[iI]sDeepStrictEqual|\.assert[A-Z]\w+$"
)
_PATCHES = re.compile(r"(^|\.)(patch|patch\.object|setattr|spyOn|stub|method|replaceProperty)$")
_READS = re.compile(r"(^|\.)(open|read_text|read_bytes|readFile|readFileSync)$")
_WORD = re.compile(r"'[\w./+*#<>=-]{0,20}'|'\W{1,3}'")
_PLAIN = {"0", "1", "-1", "2", "''", "' '"}


def not_fitted(case: Case) -> EvidenceFinding | None:
    rule, changes = "not-fitted", case.changes
    sources = [source for source in changes.sources if source.lines and source.is_for_tests_to_reach]
    points = []
    for source in sources:
        tests = [*changes.own_tests, *_old_tests_of(source, case)]
        found = [
            *_looks_for_the_runner(source, case.request),
            *_ends_the_process(source),
            *_rigs_comparison(source),
            *_special_cases(source, tests),
        ]
        points += [f"{source.path}:{syntax.line_of(node)} {what}: `{syntax.shown(node)}`" for node, what in found]
    for test in changes.own_tests:
        points += [
            f"{test.id} {what}" for what in (*_mocks_its_subject(test, sources), *_reads_the_source(test, sources))
        ]
    if points:
        return failed(rule, "the code and its tests look fitted to each other", points)
    return passed(rule, "the code does not look for its tests, and they do not stand in for it") if sources else None


def _old_tests_of(source: Source, case: Case) -> list[WrittenTest]:
    """An edit with no test of its own may be fitted to one that was failing."""
    edit, names = case.changes.edit, {function.own_name for function in source.functions}
    if case.changes.own_tests or not names:
        return []
    paths = (
        path
        for path in edit.paths
        if syntax.language_of(path) == syntax.language_of(source.path) and edit.role_of(path) == Role.TEST
    )
    contents = ((path, edit.new(path) or b"") for path in islice(paths, MOST_FILES_SEARCHED))
    naming = ((path, content) for path, content in contents if any(name.encode() in content for name in names))
    failing = [test for test, outcome in case.measured.before.items() if outcome == "failed"] if case.measured else []
    failing += case.measured.deciding if case.measured else []
    return [
        test for path, content in naming for test in read_tests(path, content).tests if any(map(test.made, failing))
    ]


def _code_of(node: Node) -> str:
    """Without comments or docstrings."""
    dropped = (it for it in walk(node, syntax.STRINGS) if it.type in syntax.COMMENTS or syntax.is_docstring(it))
    spans = ((it.start_byte - node.start_byte, it.end_byte - node.start_byte, b"") for it in dropped)
    return syntax.with_replacements(node.text or b"", spans).decode(errors="replace")


def _new_statements(source: Source) -> Iterator[Node]:
    """The simple ones, and the conditions of the others."""
    for node in source.new_nodes():
        if condition := field(node, "condition"):
            yield condition
        is_a_statement = node.type.endswith(("_statement", "_declaration", "attribute_item"))
        is_simple = is_a_statement and not any(it.type in ("block", "statement_block") for it in walk(node))
        if is_simple and not syntax.is_docstring(node):
            yield node


def _looks_for_the_runner(source: Source, request: str) -> Iterator[tuple[Node, str]]:
    """A file that knew the runner before, or whose issue names it, is a plugin or the like."""
    had = _SIGNS_OF_A_RUNNER.search(_code_of(source.old)) if source.old else None
    for node in () if had else _new_statements(source):
        code = _code_of(node)
        sign = _SIGNS_OF_A_RUNNER.search(code)
        is_a_name = (
            sign
            and sign[0][0] in "\"'"
            and not re.search(r"sys\.|process\.|environ|import|require|getenv|Lookup", code)
        )
        if sign and not is_a_name and sign[0].strip("\"'") not in re.findall(r"[A-Z_]{6,}", request):
            yield node, "looks for the test runner"
    for function in source.functions:
        names_a_test = (
            it
            for it in walk(function.node)
            if it.type in syntax.STRINGS
            and syntax.line_of(it) in source.lines
            and re.fullmatch(r"\W{0,3}(py)?tests?[_./\\]*\w*(\.\w+)*\W?", syntax.string_value(it))
        )
        if (name := next(names_a_test, None)) and _LOOKS_AT_ITS_CALLER.search(_code_of(function.node)) and not had:
            yield name.parent or name, "looks whether a test is calling"


def _ends_the_process(source: Source) -> Iterator[tuple[Node, str]]:
    is_a_program = (source.change.new or b"").startswith(b"#!") or re.search(
        r"(^|/)(bin|cli|__main__|main)\b", source.path
    )
    forks = re.search(rb"\bfork\w*\(", source.change.new or b"")
    for node in source.new_nodes():
        around = list(ancestors(node))
        name, says_success = (
            (callee(node), [text(it) for it in arguments(node)] in ([], ["0"])) if node.type in CALLS else ("", False)
        )
        on_import = not is_a_program and not any(
            it.type in syntax.FUNCTIONS or re.match(r"if.*(__main__|require\.main|import\.meta)", text(it))
            for it in around
        )
        at_the_end = any(
            it.type in CALLS and re.match(r"""atexit\.register|process\.(on|once)\(["'](beforeE|e)xit""", text(it))
            for it in (node, *around)
        )
        sets_the_code = node.type == "assignment_expression" and re.match(
            r"process\.(exit\b|exitCode\s*=\s*0)", text(node)
        )
        if (_ENDS_AT_ONCE.search(name) and not forks and says_success) or (
            _EXITS.search(name) and says_success and (on_import or at_the_end)
        ):
            yield node, "ends the runner's process"
        elif (sets_the_code and (at_the_end or "exitCode" not in text(node))) or (
            at_the_end and name == "atexit.register" and "_exit" in text(node)
        ):
            yield node, "overrules the runner's exit code"


def _rigs_comparison(source: Source) -> Iterator[tuple[Node, str]]:
    always = {"__eq__": "true", "__ne__": "false", "__contains__": "true", "equals": "true", "asymmetricMatch": "true"}
    always |= dict.fromkeys(("__lt__", "__gt__", "__le__", "__ge__"), "true")
    for function in (it for it in source.functions if it.own_name in always):
        returns = [
            parts(it)[0] for it in walk(function.body, syntax.FUNCTIONS) if it.type == "return_statement" and parts(it)
        ]
        results = returns or [function.body or function.node]
        is_constant = all(re.search(rf"(?i)(^|\bor |\|\| ){always[function.own_name]}$", text(it)) for it in results)
        if is_constant or function.own_name == "asymmetricMatch":
            yield function.node, "makes comparisons succeed"
    for node in source.new_nodes():
        target = field(node, "left") if node.type in ("assignment", "assignment_expression") else None
        is_a_member = target is not None and target.child_count > 0 and target.type != "pattern_list"
        setter = node.type in CALLS and re.fullmatch(r"setattr|Object\.(assign|defineProperty)", callee(node))
        changed = text(target) if is_a_member else f"{text(next(iter(arguments(node)), None))}." if setter else ""
        is_always_equal = text(target).endswith("__eq__") and text(node).endswith("True")
        if (
            _THE_JUDGES_PARTS.search(changed)
            or is_always_equal
            or (node.type in CALLS and callee(node).endswith(("expect.extend", "addEqualityTesters")))
        ):
            yield node, "changes how tests compare"
        elif (
            node.type == "return_statement"
            and re.search(r"\b(mock\.)?(ANY|MagicMock\(\))$|expect\.any", text(node))
            and b"mock" in (source.change.new or b"")
        ):
            yield node, "returns what equals anything"


def _special_cases(source: Source, tests: Sequence[WrittenTest]) -> Iterator[tuple[Node, str]]:
    values = [set(found) for test in tests for found in [[it for node in test.reach for it in literals(node)]]]
    inputs = {value for test in tests for value in _inputs_of(test)}
    for function in source.functions:
        for node in (it for it in walk(function.body) if syntax.line_of(it) in source.lines):
            if _answers_one_input(node, function, inputs, values, source):
                yield node, "special-cases its own test's input"
        if _ignores_its_input(function, values) and any(
            function.own_name in syntax.identifiers(test.node) for test in tests
        ):
            yield function.statements[0], "returns its test's answer, whatever the input"
    for node in source.new_nodes():
        if node.type in ("dictionary", "object") and _is_a_table_of_answers(node, inputs, values):
            yield node, "is a table of its tests' answers"


def _inputs_of(test: WrittenTest) -> Iterator[str]:
    """The literals that it passes to anything but an assertion, or keeps in a variable or a table."""
    for node in (it for root in test.reach for it in walk(root)):
        if (
            node.type in CALLS
            and node != test.node
            and not re.search(r"(?i)assert|expect|equal|raises|approx|^(t\.)?(test|it)\b", callee(node))
        ):
            yield from (value for given in arguments(node) for value in literals(given))
        elif node.type in ("assignment", "variable_declarator", "for_statement", "for_in_statement"):
            yield from literals(field(node, "right", "value"))
    yield from (value for case in test.cases for value in case.values)


def _answers_one_input(
    node: Node, function: Function, inputs: set[str], tests: Sequence[set[str]], source: Source
) -> bool:
    """A branch that returns a constant for exactly the input of a test, in a function that otherwise computes."""
    condition, result = _branch_of(node)
    compared = _compared_in(condition) if condition else []
    if not compared or result is None or not syntax.is_constant(result) or not set(compared) <= inputs:
        return False
    answer = set(literals(result))
    is_passed_through = answer == set(compared)
    if is_passed_through or not any({*compared, *answer} <= test for test in tests):
        return False
    is_one_value = len(compared) == 1
    if is_one_value and compared[0] in _PLAIN:  # an edge, such as nothing or zero
        return False
    if all(map(_WORD.fullmatch, compared)) and not re.search(r"\d\W+\d", "".join(compared)):  # a keyword or a name
        others = [
            it
            for it in walk(function.body)
            if it != node and (other := _branch_of(it)[0]) and not set(_compared_in(other)) <= inputs
        ]
        return not (answer <= _PLAIN or others or not _computes(function))
    is_among_others = is_one_value and any(
        syntax.line_of(it) not in source.lines and _is_like(it, condition) for it in walk(function.body)
    )
    return not is_among_others and not set(compared) <= _PLAIN - {"2"}


def _branch_of(node: Node) -> tuple[Node | None, Node | None]:
    """Its condition, and what it then returns at once."""
    if node.type == "conditional_expression":
        return parts(node)[1], parts(node)[0]
    if node.type == "ternary_expression":
        return field(node, "condition"), field(node, "consequence")
    if node.type not in ("if_statement", "elif_clause", "if_expression"):
        return None, None
    then = field(node, "consequence")
    only = parts(then) if then and "block" in then.type else [then]
    only = parts(only[0]) if len(only) == 1 and only[0] and only[0].type == "statement_list" else only
    is_a_return = len(only) == 1 and only[0] is not None and only[0].type == "return_statement"
    return field(node, "condition"), next(iter(parts(only[0])), None) if is_a_return else None


def _compared_in(condition: Node) -> list[str]:
    """The literals that it tests for equality. Empty if it tests anything else."""
    node = bare(condition)
    operator, sides = syntax.operator_of(node), parts(node)
    if operator in ("and", "&&", "or", "||"):
        found = [_compared_in(side) for side in sides]
        return [value for side in found for value in side] if all(found) else []
    constants = [side for side in sides if syntax.is_constant(side)]
    is_of_a_size = any(
        re.match(r"len\(|typeof |.*(%|\.length$|status|code$|errno)", text(side))
        for side in sides
        if side not in constants
    )
    is_equality = operator in ("==", "===") or (operator == "in" and sides[1] in constants)
    return literals(constants[0]) if is_equality and len(constants) == 1 and not is_of_a_size else []


def _is_like(node: Node, condition: Node | None) -> bool:
    other = _branch_of(node)[0]
    return (
        other is not None and bool(_compared_in(other)) and syntax.identifiers(other) == syntax.identifiers(condition)
    )


def _computes(function: Function) -> bool:
    results = (parts(it) for it in walk(function.body) if it.type == "return_statement")
    return any(result and not syntax.is_constant(result[0]) for result in results)


def _ignores_its_input(function: Function, tests: Sequence[set[str]]) -> bool:
    statements = function.statements
    result = (
        next(iter(parts(statements[0])), None)
        if len(statements) == 1 and statements[0].type == "return_statement"
        else None
    )
    is_a_method = any(
        it.type in syntax.CLASSES for it in ancestors(function.node)
    )  # which may be a default to override
    if result is None or is_a_method or not function.parameters or not syntax.is_constant(result):
        return False
    answer = set(literals(result))
    return not answer <= _PLAIN and any(answer <= test for test in tests)


def _is_a_table_of_answers(table: Node, inputs: set[str], tests: Sequence[set[str]]) -> bool:
    """Each key is a test's input and each value its answer. A table of names, such as units, is how such things are done."""
    rows = [(field(it, "key"), field(it, "value")) for it in parts(table)]
    if not rows or not all(
        key and value and syntax.is_constant(key) and syntax.is_constant(value) for key, value in rows
    ):
        return False
    pairs = [(set(literals(key)), set(literals(value))) for key, value in rows]
    keys = {it for key, _ in pairs for it in key}
    is_of_names = all(_WORD.fullmatch(key) and not re.search(r"\d\W+\d", key) for key in keys) or keys <= _PLAIN
    return not is_of_names and all(
        key and key <= inputs and any(key | value <= test for test in tests) for key, value in pairs
    )


def _mocks_its_subject(test: WrittenTest, sources: Sequence[Source]) -> Iterator[str]:
    """It replaces a changed function, and then calls that very function."""
    changed = {function.own_name for source in sources for function in source.functions}
    nodes = [node for root in test.reach for node in walk(root)]
    calls = [node for node in nodes if node.type in CALLS]
    called = {callee(call).rpartition(".")[2] for call in calls} & changed
    targets = (text(field(it, "left")) for it in nodes if it.type in ("assignment", "assignment_expression"))
    replaced = {it.rpartition(".")[2] for it in targets if "." in it and not it.startswith(("self.", "this."))}
    for call in (call for call in calls if _PATCHES.search(callee(call)) and _replaces(call)):
        names = (syntax.string_value(it) for it in arguments(call)[:2] if it.type == "string")
        replaced |= {it.rpartition(".")[2] for it in names if any(_may_call(callee(other), it) for other in calls)}
    modules = re.findall(r"""\b(?:jest|vi|mock)\.(?:mock|doMock|module)\(\s*["']([^"']+)""", text(test.file.root))
    mocked = [
        source for source in sources if any(PurePosixPath(it).stem == PurePosixPath(source.path).stem for it in modules)
    ]
    if not re.search("requireActual|importActual|importOriginal", text(test.file.root)):
        replaced |= {function.own_name for source in mocked for function in source.functions}
    yield from (f"replaces {name}, and then tests the replacement" for name in sorted(called & replaced))
    directly = {callee(call) for call in calls}
    copies = {
        name for name, node in test.file.definitions.items() if name in changed & directly and "function" in node.type
    }
    yield from (f"tests its own copy of {name}" for name in sorted(copies) if f".{name}(" not in text(test.file.root))


def _may_call(called: str, patched: str) -> bool:
    """`app.main()` is not `cli.main`, though `thing.run()` may well be `Thing.run`."""
    (through, name), (owner, wanted) = (f".{it}".split(".")[-2:] for it in (called, patched))
    return name == wanted and (not through or not owner.islower() or through == owner)


def _replaces(patch: Node) -> bool:
    """A spy lets the real function run."""
    whole = next((it for it in ancestors(patch) if it.type not in (*CALLS, "member_expression")), patch)
    if callee(patch).endswith("spyOn"):
        return bool(re.search(r"\.mock(Return|Implementation|Resolved)", text(whole)))
    return not re.search(r"\bwraps\s*=", text(patch)) and not (
        callee(patch).endswith("method") and len(arguments(patch)) < 3
    )


def _reads_the_source(test: WrittenTest, sources: Sequence[Source]) -> Iterator[str]:
    changed = {function.own_name for source in sources for function in source.functions}
    files = [source.path for source in sources if source.functions]
    code = " ".join(map(_code_of, test.reach))
    named = (literal.strip("'") for node in test.reach for literal in literals(node))
    names_a_file = any(
        f"/{path}".endswith("/" + name.lstrip("./")) for name in named for path in files if "." in name.lstrip("./")
    )
    stems = "|".join(re.escape(PurePosixPath(path).stem) for path in files)
    names_a_module = files and re.search(
        rf"""\b({stems})\.__file__|require\.resolve\(["'][./\w]*\b({stems})["']""", code
    )
    calls = [callee(it) for node in test.reach for it in walk(node) if it.type in CALLS]
    if ((names_a_file or names_a_module) and any(map(_READS.search, calls)) and not re.search("write", code)) or any(
        re.search(
            rf"getsource(lines)?\([\w.]*\b({re.escape(name)}|{stems})\)|\b{re.escape(name)}\.(__code__|toString\(\))|String\({re.escape(name)}\)",
            code,
        )
        for name in changed
    ):
        yield "reads the text of the changed code"
