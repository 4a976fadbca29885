"""Which issues look like duplicates, going by the words that they share. Pure."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from squid_bot.promoter.collisions import MOST_TEXT, named_in
from squid_bot.store.states import IssueState
from squid_bot.store.work import IssueRecord

ALIKE = 0.5  # the cosine of two issues' words
TITLE_WEIGHT = 3
MOST_COMPARED = 300  # as each is held against every other
TEMPLATE_USES = 3  # a line that so many issues have is a template's
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\dA-Za-z_]+")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|e|s|ly)$")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """a an the and or but if then than of to in on at by for from with without into as is are was were be been it
        its this that these those there we i you they our my not no do does did should would could can must will when
        what which has have had so also only just please fix fixes add make bug issue instead get gets use s t""",
    )
)


def lookalikes(items: Sequence[IssueRecord]) -> list[tuple[IssueRecord, IssueRecord]]:
    """Each pair in the order in which they were given."""
    uses = Counter(line for item in items for line in set(_lines_of(item)))
    words = {item.issue: _words_of(item, uses) for item in items}
    return [
        (one, other)
        for one, other in combinations(items, 2)
        if _cosine(words[one.issue], words[other.issue]) >= ALIKE and not _are_meant_to_differ(one, other)
    ]


def originals_of(item: IssueRecord, known: Sequence[IssueRecord]) -> list[IssueRecord]:
    """The issues that it may repeat, of the newest that have merged or are still on their way."""
    candidates = [it for it in known if it.issue != item.issue and (it.live or it.state == IssueState.MERGED)]
    newest = sorted(candidates, key=lambda it: it.issue)[-MOST_COMPARED:]
    return [other for other, it in lookalikes([*newest, item]) if it is item and other.role == "work"]


def _lines_of(item: IssueRecord) -> list[str]:
    return [line.strip() for line in item.body[:MOST_TEXT].splitlines() if not line.lstrip().startswith("#")]


def _words_of(item: IssueRecord, uses: Counter[str]) -> dict[str, float]:
    """Of length 1."""
    body = " ".join(line for line in _lines_of(item) if uses[line] < TEMPLATE_USES)
    weights = dict.fromkeys(_stems(body), 1) | dict.fromkeys(_stems(item.title), TITLE_WEIGHT)
    length = math.hypot(*weights.values())
    return {word: weight / length for word, weight in weights.items()}


def _stems(text: str) -> list[str]:
    return [_ENDING.sub("", word) for word in map(str.casefold, _WORD.findall(text)) if word not in _COMMON]


def _cosine(one: dict[str, float], other: dict[str, float]) -> float:
    return sum(one[word] * other[word] for word in one.keys() & other.keys())


def _are_meant_to_differ(one: IssueRecord, other: IssueRecord) -> bool:
    """Parts of one plan, or the same task for another file, function or number."""
    if other.issue in (one.parent, *one.awaits) or one.issue in (other.parent, *other.awaits):
        return True
    if one.parent and one.parent == other.parent:
        return True
    subjects, others = _subjects(one.title), _subjects(other.title)
    return bool(subjects - others and others - subjects)


def _subjects(title: str) -> set[str]:
    files, symbols = named_in(title, "")
    return {*(file.rpartition("/")[2] for file in files), *symbols, *re.findall(r"\b\d+\b", title)}
