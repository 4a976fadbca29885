"""An agent's log, as it may leave the box: without secrets."""

from collections.abc import Iterable, Iterator

from squid_bot.redaction import redact, without_private_keys
from squid_bot.text import printable

LONGEST_LINE = 1000
LONGEST_KEY = 20_000  # characters, beyond which no end of a key is looked for


def whole(lines: Iterable[str]) -> Iterator[str]:
    return (f"{redact(line)}\n" for line in without_keys(lines))


def without_keys(lines: Iterable[str]) -> Iterator[str]:
    """A private key spans lines, so those from its beginning are held back and masked together."""
    held: list[str] = []
    room = 0
    for line in lines:
        if "PRIVATE KEY" in line:
            is_in_a_key = line.rfind("-----BEGIN") > line.rfind("-----END")
            room = len(line) + LONGEST_KEY if is_in_a_key else 0
        held.append(line)
        room -= len(line) + 1
        if room <= 0:
            yield from _masked(held)
            held = []
    yield from _masked(held)


def _masked(lines: list[str]) -> list[str]:
    return without_private_keys("\n".join(lines)).split("\n") if len(lines) > 1 else lines


def shortened(line: str) -> str:
    """A secret is masked before the cut, which could leave half of one."""
    shown = redact(printable(line[: 2 * LONGEST_LINE]))
    return shown if len(line) <= LONGEST_LINE else f"{shown[:LONGEST_LINE]} … ({len(line):,} characters in all)"
