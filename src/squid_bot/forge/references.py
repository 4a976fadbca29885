"""Finds what a text depends on and what it closes, as a reader of the rendered page would."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from squid_bot.forge.model import Reference

if TYPE_CHECKING:
    from markdown_it.token import Token

_SLUG = r"[\w.-]{1,99}/[\w.-]{1,99}"
_PARTS = re.compile(
    rf"https?://(?:www\.)?(?P<host>[\w.:-]{{1,255}})/(?P<linked>{_SLUG})/(?:issues|pulls?)/(?P<page>\d{{1,9}})\b[\w/?#=&%-]*"
    rf"|(?:(?<![\w./-])(?P<named>{_SLUG})#|(?<![\w&])#|\bGH-)(?P<number>\d{{1,9}})\b",
    re.IGNORECASE,
)
_REFERENCE = "(?:" + re.sub(r"\?P<\w+>", "?:", _PARTS.pattern) + ")"
_NAMED = rf"(?:(?:issue|PR|pull request)s? )?{_REFERENCE}(?: \([^()]{{0,200}}\))?"
_SEVERAL = re.compile(rf"{_NAMED}(?:(?:[\s,;&/+]|and\b){{1,9}}{_NAMED})*", re.IGNORECASE)
_DEPENDS_ON = re.compile(r"\bdepends[\s-]{1,9}(?:up)?on\b", re.IGNORECASE)
_LEAD_IN = re.compile(r"(?:[\s:]|(?:the following|these)(?: (?:issues|PRs|pull requests))?){0,20}", re.IGNORECASE)
CLOSING_WORD = re.compile(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=[\s:]{{1,9}}({_REFERENCE}))", re.IGNORECASE)
_ITEM = "\0"  # begins the line of a list's item. Markdown has no such character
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
            lead_in = _LEAD_IN.match(line, phrase.end())
            start = lead_in.end() if lead_in else phrase.end()
            if named := _SEVERAL.match(line, start):
                yield named[0]
            elif start == len(line):
                yield from _listed(lines[position + 1 :])


def _listed(lines: list[str]) -> Iterator[str]:
    for line in lines:
        if not (line.startswith(_ITEM) or _SEVERAL.match(line)):
            return
        yield line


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
    own_host, _, own_slug = (home or "").lower().partition("/")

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
            lines += [_ITEM + words.replace("\n", " ")] if depth else words.splitlines()
    return "\n".join(filter(None, map(str.strip, lines)))


def _words_of(parts: "Iterable[Token]", with_code_spans: bool) -> Iterator[str]:
    in_link = False
    for part in parts:
        if part.type == "link_open" and _PARTS.match(address := str(part.attrs["href"])):
            in_link = True
            yield address
        elif part.type == "link_close":
            in_link = False
        elif part.type in ("softbreak", "hardbreak"):
            yield "\n"
        elif part.type in ("text", "code_inline") and not in_link:
            yield part.content if part.type == "text" or with_code_spans else "…"


def _without_tags(html: str) -> str:
    html = re.sub(r"<!--.*?(-->|\Z)", "", html, flags=re.DOTALL)
    html = re.sub(r"<(pre|code)\b.*?(</\1>|\Z)", "…", html, flags=re.DOTALL | re.IGNORECASE)
    return re.sub(r"<[^<>]*>", "", html)
