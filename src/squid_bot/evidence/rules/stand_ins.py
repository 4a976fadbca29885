"""Finds tests that do not try the changed code: they replace it, copy it, or read its text."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from tree_sitter import Node

from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.changes import Source
from squid_bot.evidence.reading.syntax import CALLS, arguments, callee, field, text, walk
from squid_bot.evidence.reading.written_tests import WrittenTest

READS_A_FILE = re.compile(r"(^|\.)(open|read_text|read_bytes|readFile|readFileSync)$")
_PATCHES = re.compile(r"(^|\.)(patch|patch\.object|setattr|spyOn|stub|method|replaceProperty)$")
_MOCKS_A_MODULE = re.compile(r"""\b(?:jest|vi|mock)\.(?:mock|doMock|module)\(\s*["']([^"']+)""")
_FINDS_A_MODULES_FILE = re.compile(r"""(\w+)\.__file__|require\.resolve\(["'][./\w]*?(\w+)["']""")
_TAKES_A_FUNCTIONS_TEXT = re.compile(
    r"getsource(?:lines)?\([\w.]*?(\w+)\)|(\w+)\.(?:__code__|toString\(\))|\bString\((\w+)\)"
)


def stand_ins(test: WrittenTest, sources: Sequence[Source]) -> Iterator[str]:
    calls = [node for root in test.reach for node in walk(root) if node.type in CALLS]
    changed = {function.own_name for source in sources for function in source.functions}
    replaced = changed.intersection(_replaced_and_called(test, calls, sources))
    if (changed - replaced).isdisjoint(callee(call).rpartition(".")[2] for call in calls):  # or that is its subject
        yield from (f"replaces {name}, and then tests the replacement" for name in sorted(replaced))
    for name in sorted(changed.intersection(map(callee, calls))):
        if _has_its_own_copy(test, name, sources):
            yield f"tests its own copy of {name}"
    if _reads_the_source(test, calls, sources, changed):
        yield "reads the text of the changed code"


def _replaced_and_called(test: WrittenTest, calls: list[Node], sources: Sequence[Source]) -> Iterator[str]:
    assignments = (it for root in test.reach for it in walk(root) if it.type in ("assignment", "assignment_expression"))
    targets = {text(field(it, "left")) for it in assignments}
    called = set(map(callee, calls)) - {it for it in targets if "." not in it}  # or it may be the original, put aside
    replaced = [it for it in targets if "." in it and not it.startswith(("self.", "this."))]
    for patch in (call for call in calls if _PATCHES.search(callee(call)) and _replaces(call)):
        replaced += [syntax.string_value(it) for it in arguments(patch)[:2] if it.type == "string"]
    if not re.search("requireActual|importActual|importOriginal", text(test.file.root)):
        mocked = {PurePosixPath(it).stem for it in _MOCKS_A_MODULE.findall(text(test.file.root))}
        modules = (source for source in sources if PurePosixPath(source.path).stem in mocked)
        replaced += [function.own_name for source in modules for function in source.functions]
    return (it.rpartition(".")[2] for it in replaced if any(_may_call(call, it) for call in called))


def _replaces(patch: Node) -> bool:
    """A spy lets the real function run."""
    if callee(patch).endswith("spyOn"):
        whole = next((it for it in syntax.ancestors(patch) if it.type not in (*CALLS, "member_expression")), patch)
        return bool(re.search(r"\.mock(Return|Implementation|Resolved)", text(whole)))
    is_nodes_spy = callee(patch).endswith("method") and len(arguments(patch)) < 3
    return not is_nodes_spy and not re.search(r"\bwraps\s*=", text(patch))


def _may_call(called: str, patched: str) -> bool:
    """`app.main()` is not `cli.main`, though `thing.run()` may well be `Thing.run`."""
    (through, name), (owner, wanted) = (f".{it}".split(".")[-2:] for it in (called, patched))
    return name == wanted and (not through or not owner.islower() or through == owner)


def _has_its_own_copy(test: WrittenTest, name: str, sources: Sequence[Source]) -> bool:
    """A helper may share a name with the product, but hardly its parameters too."""
    if f".{name}(" in text(test.file.root):
        return False
    copies = [it.parameters for it in syntax.functions(test.file.definitions.get(name)) if it.name == name]
    originals = (it.parameters for source in sources for it in source.functions if it.name == name)
    return any(parameters and parameters in copies for parameters in originals)


def _reads_the_source(test: WrittenTest, calls: list[Node], sources: Sequence[Source], changed: set[str]) -> bool:
    files = [source.path for source in sources if source.functions]
    modules = {PurePosixPath(path).stem for path in files}
    code = " ".join(map(syntax.code_of, test.reach))
    if not (changed | modules).isdisjoint(map("".join, _TAKES_A_FUNCTIONS_TEXT.findall(code))):
        return True
    named = {literal.strip("'").lstrip("./") for node in test.reach for literal in syntax.literals(node)}
    names_a_file = any(f"/{path}".endswith(f"/{name}") for name in named if "." in name for path in files)
    names_a_module = not modules.isdisjoint(map("".join, _FINDS_A_MODULES_FILE.findall(code)))
    reads = any(READS_A_FILE.search(callee(call)) for call in calls) and "write" not in code
    return reads and (names_a_file or names_a_module)
