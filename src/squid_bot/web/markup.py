"""How text and times are written into a page. Whatever an issue, a log or an agent says stays text."""

import re
import time
from collections.abc import Callable
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markupsafe import Markup, escape

from squid_bot.api.views import without_markers
from squid_bot.clock import DAY, MINUTE, duration, local_time
from squid_bot.text import capitalised, counted, one_line, printable


def _tame(state: StateCore) -> None:
    for token in state.tokens:
        token.attrs.pop("style", None)  # of a table's cells; the content security policy forbids it
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h3"  # below the page's own
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {"rel": "noreferrer", "target": "_blank"}


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


# An image would be a request to a host that the text's author chose, so it shows as a link.
_MARKDOWN = _Markdown("js-default", {"html": False, "breaks": True}).disable("image")
_MARKDOWN.core.ruler.push("tame", _tame)


@lru_cache(maxsize=64)
def markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(printable(without_markers(text))))


def with_code(text: str) -> Markup:
    """The fleet's own sentences put commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def sentence(text: str) -> Markup:
    """Of a reason, which is written to follow a colon. A first word that may be a name stays as it is."""
    first = text.partition(" ")[0]
    return with_code(capitalised(text) if first.rstrip(",;:").isalpha() else text)


def ago(instant: float) -> Markup:
    seconds = time.time() - instant
    return _time(instant, "just now" if seconds < 2 * MINUTE else f"{duration(seconds)} ago")


def since(instant: float) -> str:
    """It changes at most once a minute, so that an idle page stays as it is."""
    seconds = time.time() - instant
    return "under 2 min" if seconds < 2 * MINUTE else duration(seconds)


def clock(instant: float) -> Markup:
    return _time(instant, local_time(instant, "%H:%M" if time.time() - instant < DAY / 2 else "%b %d %H:%M"))


def _time(instant: float, words: str) -> Markup:
    exact = datetime.fromtimestamp(int(instant), timezone.utc).isoformat()
    title = local_time(instant, "%a %b %d %Y, %H:%M:%S %Z")
    return Markup('<time datetime="{}" title="{}">{}</time>').format(exact, title, words)


def dollars(usd: float) -> str:
    return f"${usd:,.2f}"


def as_in_a_form(text: str) -> str:
    """What a browser sends back of a text that was put in a field and left alone."""
    return printable(text).strip()


def is_a_web_address(url: str | None) -> bool:
    """A check's link is whatever its poster chose."""
    return (url or "").lower().startswith(("http://", "https://"))


def inert(value: object) -> object:
    """Applied to all that a template prints. It takes out what would reorder the text around it."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_FILTERS = (markdown, with_code, sentence, ago, since, clock, dollars, counted, one_line, capitalised)
FILTERS: dict[str, Callable[..., Any]] = {it.__name__: it for it in _FILTERS}
