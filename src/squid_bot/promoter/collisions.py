"""Which issues are likely to collide with work in hand, so that others launch first. Pure."""

import re
from collections.abc import Container, Sequence
from functools import lru_cache

from squid_bot.store.states import IssueState
from squid_bot.store.work import IssueRecord
from squid_bot.text import listing, one_line

MOST_TEXT = 20_000
_URL = re.compile(r"\w+://\S+")
_FILE = re.compile(r"(?<![\w./-])(?:[\w.-]{1,80}/){0,12}[\w-]{2,80}(?:\.[\w-]{1,40}){0,3}\.[A-Za-z]\w{0,5}(?![\w(/])")
# What prose does not have: snake_case, camelCase, a call, or a name in backticks.
_SYMBOL = re.compile(r"\b_*[A-Za-z][A-Za-z\d]*_\w*[a-z\d]\b|\b[a-z]{2,}[A-Z]\w+|\b\w{3,}(?=\(\))|(?<=`)\w{4,}(?=[`(])")


def put_off(
    ready: Sequence[IssueRecord], items: Sequence[IssueRecord], launching: Container[int] = ()
) -> dict[int, str]:
    """Why each of these new issues lets other work go first. With none waiting, it is launched all the same."""
    in_hand = [item for item in items if item.issue in launching or _is_in_hand(item)]
    new = [item for item in ready if item.run is None and item.role == "work"]
    reasons = {
        item.issue: f"it takes turns with #{other.issue} on {shared}, so other work goes first"
        for item in new
        for other in reversed(in_hand)
        if (shared := shared_with(item, other))
    }
    most_urgent_free = min((item.tier for item in new if item.issue not in reasons), default=None)
    if most_urgent_free is None:
        return {}
    return {item.issue: reasons[item.issue] for item in new if item.issue in reasons and most_urgent_free <= item.tier}


def names_a_file(item: IssueRecord) -> bool:
    return bool(named_in(item.title, item.body)[0])


def _is_in_hand(item: IssueRecord) -> bool:
    return item.state == IssueState.RUNNING or (item.pr is not None and not item.state.is_parked)


def shared_with(item: IssueRecord, other: IssueRecord) -> str:
    """The files or symbols on which they are likely to collide, if any."""
    (files, symbols), (its_files, its_symbols) = named_in(item.title, item.body), named_in(other.title, other.body)
    in_common = {file for file in files for path in (*its_files, *other.files) if _may_be_the_same(file, path)}
    return one_line(listing(sorted(in_common) or sorted(symbols & its_symbols), 2), 120)


def _may_be_the_same(one: str, other: str) -> bool:
    """People leave out the first folders of a path."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


@lru_cache(maxsize=2048)
def named_in(title: str, body: str) -> tuple[frozenset[str], frozenset[str]]:
    """The files, and the symbols."""
    text = _URL.sub(" ", f"{title}\n{body[:MOST_TEXT]}")
    files = frozenset(file.removeprefix("./") for file in _FILE.findall(text)[:50])
    return files, frozenset(_SYMBOL.findall(_FILE.sub(" ", text)))
