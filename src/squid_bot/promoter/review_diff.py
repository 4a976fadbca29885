"""Fits a change into a reviewer's brief, so that no file is passed over in silence. Pure."""

import re
from collections.abc import Sequence

from squid_bot.git.objects import Change
from squid_bot.text import clean, counted, fenced, one_line, within

DIFF_BYTES = 120_000
_CUT_NOTE = "A diff that ends in … was cut. Read those files in this folder, and ask if that is not enough."


def for_review(changes: Sequence[Change], diff: str) -> str:
    names = "\n".join(f"{_fate(change)}: {one_line(clean(change.path))}" for change in changes)
    patches = re.split(r"^(?=diff --git )", clean(diff), flags=re.MULTILINE)
    limit = _fair_share([len(patch.encode()) for patch in patches])
    shown = [within(patch, limit) for patch in patches]
    whole = "\n".join(patch.removesuffix("\n") for patch in shown if patch)
    note = _CUT_NOTE if shown != patches else ""
    parts = (f"It touches {counted(len(changes), 'file')}:", fenced(names), fenced(whole), note)
    return "\n\n".join(filter(None, parts))


def _fate(change: Change) -> str:
    return "deleted" if change.after is None else "added" if change.before is None else "changed"


def _fair_share(sizes: Sequence[int]) -> int:
    """The most bytes that one file may take. Small files are shown whole, and the large ones share the rest."""
    room = DIFF_BYTES
    for position, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - position)
        if size > share:
            return max(share, 8)
        room -= size
    return DIFF_BYTES
