"""The events of issues and pull requests, and what they tell."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from squid_bot.clock import MINUTE
from squid_bot.errors import NotFound
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.client import Client

DRAFT_PREFIX = "WIP: "
_DRAFT_PREFIXES = re.compile(r"(?:\s*(?:WIP:|\[WIP\])\s*)+", re.IGNORECASE)
KEEP_SECONDS = 5 * MINUTE
MOST_KEPT = 4096


class Kept(NamedTuple):
    item: replies.Item
    events: list[replies.Event]
    until: float


class Timelines:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._kept: dict[int, Kept] = {}

    def recent(self, item: replies.Item) -> list[replies.Event]:
        """Read again only if the item has changed."""
        kept = self._kept.get(item.number)
        return kept.events if kept and kept.item == item and self._client.server_time < kept.until else self.fresh(item)

    def fresh(self, item: replies.Item) -> list[replies.Event]:
        now = self._client.server_time
        events = self._client.get_list(f"issues/{item.number}/timeline", replies.Event)
        has_settled = item.updated_at.timestamp() < now - 1  # a second change within one second would not show
        if len(self._kept) >= MOST_KEPT:
            self._kept.clear()
        self._kept[item.number] = Kept(item, events, now + KEEP_SECONDS if has_settled else 0)
        return events

    def blockers(self, item: replies.Item, events: Sequence[replies.Event]) -> list[replies.Item]:
        if any(event.type == "add_dependency" for event in events):
            with suppress(NotFound):  # dependencies have been switched off
                return list(self._client.get_all(f"issues/{item.number}/dependencies", replies.Item))
        return []


def is_draft(pull: replies.Pull) -> bool:
    return pull.draft or is_draft_title(pull.title)


def is_draft_title(title: str) -> bool:
    return _DRAFT_PREFIXES.match(title) is not None


def plain_title(title: str) -> str:
    prefixes = _DRAFT_PREFIXES.match(title)
    return title[prefixes.end() :] if prefixes else title


def last_turned(events: Sequence[replies.Event], to_draft: bool) -> replies.Event | None:
    """The last change of title that made a pull request a draft, or ready."""
    retitlings = (event for event in reversed(events) if event.type == "change_title")
    turns = (it for it in retitlings if is_draft_title(it.old_title) != is_draft_title(it.new_title) == to_draft)
    return next(turns, None)


def pushed_at(events: Sequence[replies.Event], head: str) -> float | None:
    """When this became the head. The event comes a little after the push, and until then that is unknown."""
    last = next((event for event in reversed(events) if event.type == "pull_push"), None)
    with suppress(msgspec.DecodeError):
        if last and head in (msgspec.json.decode(last.body, type=replies.Push).commit_ids or [])[-1:]:
            return last.created_at.timestamp()
    return None
