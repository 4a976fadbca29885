"""A pull request's title and body, from what its agent proposed."""

import re

from squid_bot.config.schema import PullRequestStyle
from squid_bot.redaction import for_strangers
from squid_bot.store.work import IssueRecord
from squid_bot.text import one_line, printable, within

_UNSEEN = "\u200b"
_MENTION = re.compile(r"(?<![\w`])@(?=\w)")
# What a forge, or integrase, would take as an order.
_KEYWORD = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|depends\s{1,9}on)(?=[\s:]{1,9}(?:#\d|[\w.-]{1,99}/[\w.-]{1,99}#\d|https?://))",
    re.IGNORECASE,
)


def inert(text: str) -> str:
    """An agent's words, which leak no secret, notify nobody and close no issue."""
    text = for_strangers(printable(text))
    return _MENTION.sub(f"@{_UNSEEN}", _KEYWORD.sub(lambda found: found[0] + _UNSEEN, text))


def describe(item: IssueRecord, agent: str, style: PullRequestStyle) -> tuple[str, str]:
    proposed_title, _, proposed_body = inert(item.proposal).strip().partition("\n")
    values = {
        "title": proposed_title.lstrip("# ").strip() or item.title,
        "issue_title": item.title,
        "issue": item.issue,
    }
    title = re.sub(r"\{(\w+)\}", lambda field: str(values[field[1]]), style.title)
    parts = (f"Closes #{item.issue}", within(proposed_body.strip(), 20_000), f"Edited by {agent}, run by squid-bot.")
    return one_line(title, 200), "\n\n".join(filter(None, parts))
