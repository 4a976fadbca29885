"""Finds what a text depends on and what it closes, as a reader of the rendered page would."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from squid_bot.forge.model import Reference

if TYPE_CHECKING:
    from markdown_it.token import Token

_SLUG = r"[\w.-]{1,99}/[\w.-]{1,99}"
_SERVER = r"[\w.:-]{1,255}(?:/[\w.~-]{1,99}){0,4}?"  # it may be under a sub-path
_PARTS = re.compile(
    rf"https?://(?:www\.)?(?P<host>{_SERVER})/(?P<linked>{_SLUG})/(?:issues|pulls?)/(?P<page>\d{{1,9}})\b[\w/?#=&%-]*"
    rf"|(?:(?<![\w./-])(?P<named>{_SLUG})#|(?<![\w&])#|\bGH-)(?P<number>\d{{1,9}})\b",
    re.IGNORECASE,
)
_REFERENCE = "(?:" + re.sub(r"\?P<\w+>", "?:", _PARTS.pattern) + ")"
_NAMED = rf"(?:(?:issue|PR|pull request)s? )?{_REFERENCE}(?: \([^()]{{0,200}}\))?"
_SEVERAL = re.compile(rf"{_NAMED}(?:(?:[\s,;&/+]|and\b){{1,9}}{_NAMED})*", re.IGNORECASE)
_DEPENDS_ON = re.compile(r"\bdepends[\s-]{1,9}(?:up)?on\b", re.IGNORECASE)
_PUNCTUATION = re.compile(r"[\s:(|\u2013\u2014-]*")
# Where the phrase opens a sentence it is meant as a notice, and a few words may stand before the first reference.
_OPENS_A_SENTENCE = re.compile(r"(^|[.!?:]\s)\W*((this|it)( \w+){0,2} )?$", re.IGNORECASE)
_A_FEW_WORDS = re.compile(r"(?:[\w'-]+[\s:(]+){0,5}?(?=" + _REFERENCE + ")", re.IGNORECASE)
_CLOSES = r"(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)"
CLOSING_WORD = re.compile(rf"\b{_CLOSES}(?=[\s:]{{1,9}}({_REFERENCE}))", re.IGNORECASE)
# Only some forges obey `fixes !3` and `reopens #3`. So they are never read as orders, and never passed on.
_WITH_A_BANG = rf"(?:{_SLUG})?!\d"
OTHER_ORDER = re.compile(
    rf"(?<![a-z])(?:{_CLOSES}(?=[\W_]{{1,9}}{_WITH_A_BANG})"
    rf"|reopen(?:s|ed)?(?=[\W_]{{1,9}}(?:{_WITH_A_BANG}|{_REFERENCE})))",
    re.IGNORECASE,
)
_ITEM = "\0"  # begins the line of a list's item, once for each level. Markdown has no such character
_ANCHOR = re.compile(r"""<a [^<>]*?href=["']([^"'<>]*)""")
_MARKUP = re.compile(r"[`~*_<\[\\\t]|^ {4}|^[-+>]", re.MULTILINE)


def dependencies_in(body: str, home: str | None) -> tuple[Reference, ...]:
    """What follows `Depends on`, on its line or in a list below it. `home` is the repository, as `host/owner/repo`."""
    if "depends" not in body.lower():  # far quicker than the rest, over thousands of issues
        return ()
    return _references(" ".join(_after_depends_on(_prose(body, with_code_spans=True))), home)


def _after_depends_on(text: str) -> Iterator[str]:
    lines = text.split("\n")
    for position, line in enumerate(lines):
        for phrase in _DEPENDS_ON.finditer(line):
            rest = _PUNCTUATION.sub("", line[phrase.end() :], count=1)
            is_a_notice = _OPENS_A_SENTENCE.search(line[: phrase.start()][-100:])
            if (
                is_a_notice
                and (words := _A_FEW_WORDS.match(rest))
                and not CLOSING_WORD.search(rest, 0, words.end() + 9)
            ):
                rest = rest[words.end() :]
            named, below = _SEVERAL.match(rest), _listed_below(lines, position)
            if named:
                yield named[0]
            if named and named.end() == len(rest):
                yield from (item for item in below if item.startswith(_ITEM) and _SEVERAL.match(item.lstrip(_ITEM)))
            elif not rest or (is_a_notice and rest.endswith(":")):
                yield from below


def _listed_below(lines: list[str], position: int) -> Iterator[str]:
    """The items of a list that belongs to that line, or lines that begin with a reference."""
    depth = lines[position].count(_ITEM)
    return takewhile(lambda line: line.count(_ITEM) > depth or _SEVERAL.match(line), islice(lines, position + 1, None))


def closed_by(body: str, home: str | None = None) -> tuple[Reference, ...]:
    """What `Closes #3`, `fixes owner/repo#4` and the like name in Markdown. In code and comments they do not count."""
    return closed_by_message(_prose(body), home)


def closed_by_message(text: str, home: str | None = None) -> tuple[Reference, ...]:
    """In a commit's message they count everywhere."""
    return _references(" ".join(it[1] for line in text.splitlines() for it in CLOSING_WORD.finditer(line)), home)


def spelled(reference: Reference) -> str:
    return f"#{reference}" if isinstance(reference, int) else reference


def absence_of(reference: Reference) -> str:
    """What to say of one that was not found."""
    return "does not exist" if isinstance(reference, int) else "cannot be read from here"


def _references(text: str, home: str | None) -> tuple[Reference, ...]:
    parts = (home or "").lower().split("/")
    own_host, own_slug = "/".join(parts[:-2]), "/".join(parts[-2:])

    def resolved(found: re.Match[str]) -> Reference:
        slug, number = (found["linked"] or found["named"] or own_slug).lower(), int(found["page"] or found["number"])
        if slug == own_slug:
            return number
        is_on_our_forge = (found["host"] or own_host).lower() == own_host
        return f"{slug}#{number}" if is_on_our_forge else found[0]

    return tuple(dict.fromkeys(map(resolved, _PARTS.finditer(text))))


@lru_cache(maxsize=256)
def _prose(markdown: str, with_code_spans: bool = False) -> str:
    """The words that the page shows, a line for each of its lines. A link to an issue gives its address."""
    if not _MARKUP.search(markdown):  # spares `status` the parser, which is slow to load
        return "\n".join(filter(None, map(str.strip, markdown.splitlines())))
    from markdown_it import MarkdownIt

    lines, depth = [], 0
    for block in MarkdownIt().parse(markdown):
        depth += block.nesting * block.type.startswith("list_item")
        if block.type == "html_block":
            lines += _without_tags(block.content).splitlines()
        if words := "".join(_words_of(block.children or (), with_code_spans)):
            lines += [_ITEM * depth + words.replace("\n", " ")] if depth else words.splitlines()
    return "\n".join(filter(None, map(str.strip, lines)))


def _words_of(parts: "Iterable[Token]", with_code_spans: bool) -> Iterator[str]:
    is_hidden = False  # inside a link to an issue, or inside <code>
    for part in parts:
        tag = part.content.lower() if part.type == "html_inline" else ""
        address = (
            part.attrs["href"] if part.type == "link_open" else "".join(_ANCHOR.findall(part.content) if tag else ())
        )
        if _PARTS.match(str(address)) or (tag.startswith("<code") and not with_code_spans):
            is_hidden = True
            yield str(address) or "…"
        elif part.type == "link_close" or tag in ("</a>", "</code>"):
            is_hidden = False
        elif part.type in ("softbreak", "hardbreak"):
            yield "\n"
        elif part.type in ("text", "code_inline") and not is_hidden:
            yield part.content if part.type == "text" or with_code_spans else "…"


def _without_tags(html: str) -> str:
    """A link becomes its address: in another project's release notes, the text `#1` is not our issue."""
    html = re.sub(r"<!--.*?(-->|\Z)", "", html, flags=re.DOTALL)
    html = re.sub(r"<(pre|code)\b.*?(</\1>|\Z)", "…", html, flags=re.DOTALL | re.IGNORECASE)
    return re.sub(r"<[^<>]*>", "", re.sub(rf"{_ANCHOR.pattern}[^<>]*>[^<>]*", r"\1", html))
