"""An edit's kind of work, which decides what evidence it needs."""

import re
from collections.abc import Iterable
from functools import cache
from typing import get_args

from squid_bot.config.schema import KindLabels
from squid_bot.evidence.edit import Edit, Role
from squid_bot.store.receipts import WorkKind

KINDS: tuple[WorkKind, ...] = get_args(WorkKind)  # the strictest first
NEEDS_PROOF = ("fix", "feature")
KIND_LINE = re.compile(r"^[*_ ]*Kind[*_: ]+(\w+)[*_. \r]*$\n?", re.IGNORECASE | re.MULTILINE)
_PREFIXES: dict[str, WorkKind] = {
    **{kind: kind for kind in KINDS},
    "feat": "feature",
    "bug": "fix",
    "test": "tests",
    "doc": "docs",
    "perf": "refactor",
    "style": "refactor",
    "build": "chore",
    "ci": "chore",
}


def kind_by_label(labels: Iterable[str], settings: KindLabels) -> WorkKind | None:
    kinds = filter(None, (_kinds_by_label(settings).get(label.casefold()) for label in labels))
    return min(kinds, key=KINDS.index, default=None)


@cache
def _kinds_by_label(settings: KindLabels) -> dict[str, WorkKind]:
    return {label.casefold(): kind for kind in reversed(KINDS) for label in getattr(settings, kind)}


def kind_claimed_in(text: str) -> WorkKind | None:
    """By a line `Kind: fix`, or a title such as `fix(parser): ...`."""
    found = KIND_LINE.search(text) or re.match(r"[#\s]*(\w+)(?:\([^)]*\))?!?:", text)
    return kind_named(found[1]) if found else None


def kind_named(word: str) -> WorkKind | None:
    return _PREFIXES.get(word.strip().lower())


def kind_by_its_files(edit: Edit) -> WorkKind:
    """A change to the product that nobody has explained must show that it does something."""
    if edit.changed(Role.SOURCE):
        return "fix"
    if edit.changed(Role.TEST):
        return "tests"
    return "chore" if edit.changed(Role.SUPPORT, Role.MANIFEST) else "docs"
