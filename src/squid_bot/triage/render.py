"""A digest as text, for a terminal, a comment or a brief."""

from squid_bot.text import printable
from squid_bot.triage.model import Digest, Failure


def render(digest: Digest) -> str:
    heading = [f"#{digest.number} HEAD {(digest.head_sha or '')[:8]}"] if digest.number else []
    body = [line for failure in digest.failed for line in _lines(failure)] or ["  nothing failed"]
    return printable("\n".join([*heading, *body]))


def _lines(failure: Failure) -> list[str]:
    lines = [f"  check: {failure.check} ({failure.conclusion})", f"  triage: {failure.triage} ({failure.reason})"]
    sections = {
        "failed tests": failure.tests[:10],
        "error": failure.errors,
        "local repro": filter(None, [failure.repro]),
    }
    for title, entries in sections.items():
        if indented := [f"    {entry}" for entry in entries]:
            lines += [f"  {title}:", *indented]
    return lines
