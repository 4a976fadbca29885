"""Nothing rides along: no secret, no junk, and no dependency that the issue does not name."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from squid_bot.agents import push_gate
from squid_bot.evidence.edit import Edit, Role
from squid_bot.evidence.rules.case import Case, failed, passed
from squid_bot.store.receipts import EvidenceFinding
from squid_bot.text import decoded

_LEFTOVER = re.compile(r"(\.(bak|orig|rej|swp)|~)$|^(debug_|scratch|repro(duce)?(\b|_))\w*\.(py|[cm]?js|sh)$")
_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)")


def nothing_stray(case: Case) -> EvidenceFinding:
    rule, edit = "nothing-stray", case.changes.edit
    before = {name for path, change in edit.changes.items() for name in dependencies_in(path, change.old)}
    manifests = {
        path: it
        for path, it in edit.changes.items()
        if not re.search(r"(^|/)(tests?|fixtures|testdata|examples?)/.*/|node_modules/", path)
    }
    added = [
        (path, name)
        for path, change in manifests.items()
        for name in sorted(dependencies_in(path, change.new) - before)
    ]
    added = [(path, name) for path, name in added if name not in _declared_elsewhere(edit, path)]
    points = [
        f"{path} adds the dependency {name}, which the issue does not name"
        for path, name in added
        if not _is_named(name, case.request)
    ]
    points += map(
        str, push_gate.findings(list(_files_of(edit)), {}, case.allowed_paths, lambda secret: _was_there(secret, edit))
    )
    points += [f"{path} looks like a leftover" for path in edit.changes if _is_a_leftover(path, edit, case.request)]
    if points:
        return failed(rule, "something rides along", points)
    return passed(rule, "no secret, junk or unnamed dependency", (f"{path} adds {name}" for path, name in added))


def _is_a_leftover(path: str, edit: Edit, request: str) -> bool:
    """A new backup or scratch script, which neither the issue nor another changed file names."""
    if edit.changes[path].before or edit.role_of(path) != Role.SOURCE or not _LEFTOVER.search(path):
        return False
    name = PurePosixPath(path).name.removesuffix(".py")
    others = (change.new or b"" for other, change in edit.changes.items() if other != path)
    return name not in request and not any(os.fsencode(name) in content for content in others)


def _files_of(edit: Edit) -> Iterator[push_gate.OutgoingFile]:
    earlier = {change.old for change in edit.changes.values()}
    for path, change in edit.changes.items():
        if (new := change.new) is not None:
            old = change.old or b""
            yield push_gate.OutgoingFile(
                path, len(new), len(old), os.fsdecode(new), os.fsdecode(old), was_moved=new in earlier
            )


def _was_there(secret: str, edit: Edit) -> bool:
    return any(os.fsencode(secret) in (edit.old(path) or b"") for path in {*edit.paths, *edit.changes})


def _declared_elsewhere(edit: Edit, path: str) -> set[str]:
    """In the base's other manifests, as when a second package of a workspace comes to need it."""
    others = (
        it
        for it in edit.paths
        if it not in edit.changes and _reader_for(it) and PurePosixPath(it).name == PurePosixPath(path).name
    )
    return {name for other in others for name in dependencies_in(other, edit.old(other))}


def _is_named(dependency: str, request: str) -> bool:
    short = re.sub(r"^(@types/|types-|python-|py(?=\w{4})|node-)|-stubs$|/v\d+$", "", dependency)
    spellings = {dependency, short, short.rpartition("/")[2]}
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", _normal(request)) for name in spellings)


def _normal(name: str) -> str:
    return name.lower().replace("_", "-")


def dependencies_in(path: str, content: bytes | None) -> set[str]:
    read = _reader_for(path)
    with suppress(ValueError, TypeError, AttributeError):  # a manifest that is broken fails the checks
        return set(map(_normal, read(decoded(content)))) - {"python"} if read and content else set()
    return set()


def _reader_for(path: str) -> Callable[[str], Iterable[str]] | None:
    name = PurePosixPath(path).name
    if re.search(r"requirements[^/]*\.(txt|in)$|(^|/)requirements/[^/]*\.(txt|in)$", path):
        return _in_requirements
    readers = {
        "pyproject.toml": _in_toml,
        "Cargo.toml": _in_toml,
        "Pipfile": _in_toml,
        "package.json": _in_package_json,
    }
    patterns = {
        "go.mod": r"^(?:require)?\s+(\S+\.\S+) v\S+\s*$",
        "Gemfile": r"""^\s*gem\s+["']([\w-]+)""",
        "pom.xml": r"<artifactId>([^<]+)",
    }
    if name in ("setup.py", "setup.cfg"):
        return _in_setup
    return partial(re.findall, patterns[name], flags=re.MULTILINE) if name in patterns else readers.get(name)


def _requirements(lines: Iterable[object]) -> Iterator[str]:
    return (found[1] for line in lines if isinstance(line, str) and (found := _NAME.match(line)))


def _in_requirements(text: str) -> Iterator[str]:
    """A compiled list is a lock file, which also has what its packages need."""
    lines = [] if "# via" in text else text.splitlines()
    return _requirements(line for line in lines if not line.lstrip().startswith(("#", "-")))


def _in_toml(text: str) -> Iterator[str]:
    document = tomlkit.parse(text).unwrap()
    own = _normal(document.get("project", {}).get("name", ""))  # one extra may ask for another
    return (name for name in _under_dependency_keys(document) if _normal(name) != own)


def _under_dependency_keys(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if key in ("optional-dependencies", "dependency-groups") and isinstance(value, dict):
            yield from (name for group in value.values() for name in _requirements(group))
        elif re.fullmatch(r"((dev|build|extra)-)?(dependencies|packages)|requires", key) and (
            key != "packages" or (isinstance(value, dict) and "find" not in value)
        ):
            yield from _requirements(value)
        elif isinstance(value, dict):
            yield from _under_dependency_keys(value)


def _in_package_json(text: str) -> Iterator[str]:
    sections = (
        value
        for key, value in json.loads(text).items()
        if key.lower().endswith("dependencies") and isinstance(value, dict)
    )
    return (
        name for section in sections for name, version in section.items() if not str(version).startswith("workspace:")
    )


def _in_setup(text: str) -> Iterator[str]:
    for listed, indented in re.findall(
        r"(?:install_requires|tests_require)\s*=[ \t]*(?:\[([^\]]*)\]|((?:\r?\n[ \t]+\S.*)+))", text
    ):
        yield from _requirements(re.findall(r"""["']([A-Za-z][^"']*)["']\s*(?:,|$)""", listed) or indented.splitlines())
