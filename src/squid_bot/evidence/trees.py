"""Puts one side's code together with the other side's tests. A tree is told by how its changed files stand."""

import json
import textwrap
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit

from squid_bot.evidence.edit import Edit, Role, Version
from squid_bot.evidence.reading import syntax
from squid_bot.evidence.reading.written_tests import docstrings_in, examples_in, inline_test_modules
from squid_bot.text import decoded

Tree = dict[str, Version | None]
_RUNNERS_KEYS = ("scripts", "jest", "mocha", "ava", "c8", "nyc", "vitest")


def base_of(edit: Edit) -> Tree:
    return {path: change.before for path, change in edit.changes.items()}


def head_of(edit: Edit) -> Tree:
    return {path: change.after for path, change in edit.changes.items()}


def with_tests_of(tests: Tree, code: Tree, edit: Edit) -> Tree:
    """The code of one tree, under all that judges it in the other."""
    tree: Tree = {}
    for path, own in code.items():
        role, theirs = edit.role_of(path), tests[path]
        if role in (Role.TEST, Role.SUPPORT):
            tree[path] = theirs
        elif own and (mix := _mixer_for(path, role)):
            tree[path] = Version(mix(path, own.content, theirs.content if theirs else b""), own.mode)
        else:
            tree[path] = own
    return tree


def _mixer_for(path: str, role: Role) -> Callable[[str, bytes, bytes], bytes] | None:
    """For files that hold both code and what judges it."""
    if role == Role.MANIFEST:
        return _with_settings
    return {"python": _with_examples, "rust": _with_test_modules}.get(syntax.language_of(path) or "")


def _with_settings(path: str, code: bytes, tests: bytes) -> bytes:
    with suppress(ValueError, TypeError, AttributeError):  # a file that is broken is tried as it is
        if path.endswith(".json"):
            own, theirs = json.loads(decoded(code)), json.loads(decoded(tests) or "{}")
            return json.dumps(own, indent=2).encode() if _take(_RUNNERS_KEYS, own, theirs) else code
        document, tools = tomlkit.parse(decoded(code)), tomlkit.parse(decoded(tests)).get("tool", {})
        return tomlkit.dumps(document).encode() if _take(("pytest",), document.setdefault("tool", {}), tools) else code
    return code


def _take(keys: tuple[str, ...], own: MutableMapping[str, Any], theirs: MutableMapping[str, Any]) -> bool:
    """Whether that changed anything."""
    differing = [key for key in keys if own.get(key) != theirs.get(key)]
    for key in differing:
        own.pop(key, None)
        own.update({key: theirs[key]} if key in theirs else {})
    return bool(differing)


def _with_examples(path: str, code: bytes, tests: bytes) -> bytes:
    """Examples in docstrings are tests too."""
    if b">>>" not in code and b">>>" not in tests:
        return code
    root = syntax.parse(path, code)
    own, theirs, replacements = examples_in(root), examples_in(syntax.parse(path, tests)), []
    for name, (first, docstring) in docstrings_in(root).items():
        indent = " " * first.start_point[1]
        if name in theirs:
            moved = textwrap.indent(
                textwrap.dedent(" " * theirs[name].start_point[1] + syntax.text(theirs[name])), indent
            )
            words = syntax.text(theirs[name]) if theirs[name].start_point[1] == len(indent) else moved.lstrip()
            end, after = (first.end_byte, "") if docstring else (first.start_byte, f"\n{indent}")
            replacements.append((first.start_byte, end, (words + after).encode()))
        elif name in own:
            replacements.append((first.start_byte, first.end_byte, (first.text or b"").replace(b">>>", b"   ")))
    return syntax.with_replacements(code, replacements)


def _with_test_modules(path: str, code: bytes, tests: bytes) -> bytes:
    own = [code[start:end] for start, end in inline_test_modules(syntax.parse(path, code))]
    theirs = [tests[start:end] for start, end in inline_test_modules(syntax.parse(path, tests))]
    if own == theirs:
        return code
    bare = syntax.with_replacements(code, ((*span, b"") for span in inline_test_modules(syntax.parse(path, code))))
    return b"\n".join([bare, *theirs, b""])
