"""Asks Gitea for a merge of exactly what was judged, and makes sense of its answer."""

import re

from squid_bot.clock import Clock
from squid_bot.config.schema import MergeMethod
from squid_bot.errors import NotFound, Refused, SquidError
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.client import Client
from squid_bot.forge.gitea.landings import Landing, Landings
from squid_bot.forge.gitea.reader import Reader
from squid_bot.forge.gitea.timelines import is_draft
from squid_bot.forge.protocol import Denied, NotYet, Stale
from squid_bot.git.clone import Clone

PATIENCE_SECONDS = 15  # for Gitea to work out again whether a pull request merges, as it does after every merge
PAUSE_SECONDS = 1
_STILL_CHECKING = "try again later"
_BEHIND = "behind the base"
_PASSING_REFUSAL = re.compile(rf"out of date|PushRejected|conflict|already.* merged|{_BEHIND}", re.IGNORECASE)
_CHECK_UNFINISHED = re.compile(r"status checks?", re.IGNORECASE)


class Merger:
    def __init__(self, client: Client, reader: Reader, landings: Landings, clone: Clone, clock: Clock) -> None:
        self._client = client
        self._reader = reader
        self._landings = landings
        self._clone = clone
        self._clock = clock

    def merge(self, number: int, head: str, base_tip: str, method: MergeMethod, title: str, message: str) -> None:
        self._clone.bring(base_tip)
        self._clone.bring(head)
        merged = self._clone.merge(base_tip, head)
        if merged.conflicts:
            raise Stale(f"#{number} conflicts with {self._reader.base_branch}")
        # `head_commit_id` is the pin. GitHub's name for it would be ignored.
        order = {"Do": method, "head_commit_id": head, "MergeTitleField": title, "MergeMessageField": message}
        deadline = self._clock.now() + PATIENCE_SECONDS
        pull = self._reader.pull(number)
        as_judged = self._what_people_said(pull)
        while True:
            self._require_as_judged(pull, head, base_tip)
            if self._ask(Landing(number, head, base_tip, merged.tree, self._clock.now()), order):
                return
            self._clock.sleep(PAUSE_SECONDS)
            pull = self._reader.pull(number)
            if self._clock.now() > deadline or self._what_people_said(pull) != as_judged:
                raise Stale(f"Gitea is still working out whether #{number} merges")

    def _what_people_said(self, pull: replies.Pull) -> object:
        return pull.title, pull.body, pull.labels, pull.comments, self._reader.reviews(pull.number)

    def _require_as_judged(self, pull: replies.Pull, head: str, base_tip: str) -> None:
        base = self._reader.base_branch
        if pull.state != "open" or pull.head.sha != head:
            raise Stale(f"#{pull.number} has been closed, or its head moved")
        if is_draft(pull):
            raise Refused(f"#{pull.number} is still a draft")
        if pull.base.label != base:
            raise Stale(f"#{pull.number} is now aimed at {pull.base.label}")
        tip = self._reader.branch().commit.id  # Gitea cannot pin it, so it is read last of all
        if tip != base_tip or self._landings.unrecorded(pull, tip):
            raise Stale(f"{base} moved")

    def _ask(self, landing: Landing, order: dict[str, str]) -> bool:
        """False while Gitea is still checking. The record outlives any error that leaves the outcome open."""
        records = self._landings.records
        earlier = records.get(landing.number)  # that request may still be on its way
        records.put(landing)
        try:
            self._client.write("POST", f"pulls/{landing.number}/merge", **order)
        except (Refused, NotFound, Denied) as refusal:
            if earlier:
                records.put(earlier)
            else:
                records.delete(landing.number)
            if _STILL_CHECKING in str(refusal):
                return False
            if _BEHIND in str(refusal):
                self._reader.wants_branches_up_to_date = True
            raise _by_its_cause(refusal) from None
        return True


def _by_its_cause(refusal: SquidError) -> SquidError:
    words = str(refusal)
    if isinstance(refusal, NotFound) or _PASSING_REFUSAL.search(words):
        return Stale(words)
    return NotYet(words) if _CHECK_UNFINISHED.search(words) else refusal
