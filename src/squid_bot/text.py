"""Makes text of what enters from outside, and keeps it inert on a terminal and in Markdown."""

import json
import re
from collections.abc import Iterable
from typing import Any

UNSEEN = "\u200b"  # breaks a mention or a keyword, and shows as nothing
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def decoded(content: bytes) -> str:
    """For what a program or a person wrote, whose encoding nobody has promised."""
    return content.decode("utf-8-sig", errors="replace")


def is_garbled(text: str) -> bool:
    """Whether it was decoded from something other than UTF-8, such as UTF-16 or a Windows code page."""
    return "\0" in text or "\ufffd" in text


def clean(name: str) -> str:
    """A file's name, or git's output, fit to store and show. A byte that is no text becomes `\\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def parsed_json(content: str | bytes) -> Any:
    """JSON can spell half an emoji, which no file or database takes. It becomes U+FFFD."""
    text = decoded(content) if isinstance(content, bytes) else content
    value = json.loads(text)
    if "\\ud" in text or "\\uD" in text:
        return json.loads(_LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def printable(text: str) -> str:
    """The text without anything that a terminal would obey, other than newlines and tabs."""
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(printable(text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def fenced(text: str) -> str:
    """A Markdown code block that the text cannot close, so mentions and markup in it stay text."""
    text = printable(text).rstrip()
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{text}\n{fence}"


def listing(names: Iterable[str], limit: int = 5) -> str:
    """`a, b, c and 4 more`."""
    items = list(names)
    shown = ", ".join(items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def first_lines(lines: list[str], count: int) -> list[str]:
    return lines if len(lines) <= count else [*lines[:count], f"and {len(lines) - count} more"]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def within(text: str, limit: int) -> str:
    """At most `limit` bytes of it, cut at the end of a line where there is one."""
    if len(text.encode()) <= limit:
        return text
    kept = text.encode()[: limit - 4].decode(errors="ignore")
    return (kept.rpartition("\n")[0] or kept) + "\n…"


def plain(typed: str) -> str:
    """Without the capital, the stray spaces and the full stop that a phone's keyboard adds."""
    return " ".join(typed.split()).rstrip(".!? ").casefold()
