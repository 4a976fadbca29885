"""Comparing and shortening messages."""

import re

from squid_bot.redaction import redact
from squid_bot.text import printable

# What differs between two runs of the same failure. Small numbers stay: `1 != 2` is not `1 != 3`.
_INCIDENTAL = re.compile(
    r"0x[0-9a-fA-F]+|\b[0-9a-f][0-9a-f-]{11,63}\b|\b\d{5,20}\b|\b\d{1,9}(?:\.\d{1,9})? ?(?:[mµn]?s|sec(?:ond)?s?)\b"
    r"|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:[.,]\d+)?|/tmp/\S+|(?<=[A-Za-z]):\d+(?::\d+)?|\(\d+,\d+\)|:\[\d+,\d+\]|line \d+"
)


def shape(message: str) -> str:
    """The message without its line numbers, times, addresses and ids."""
    return " ".join(_INCIDENTAL.sub("#", message).split())


def safe(text: str) -> str:
    """Escapes go first, or one in the middle of a token would hide it."""
    return redact(printable(text))


def clipped(text: str, limit: int) -> str:
    """At most `limit` bytes. The middle goes, since a long error often ends with its cause."""
    data = text.encode()
    if len(data) <= limit:
        return text
    tail = (limit - 5) // 3
    return f"{data[: limit - 5 - tail].decode(errors='ignore')} … {data[len(data) - tail :].decode(errors='ignore')}"
