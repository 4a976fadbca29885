"""Who may write the repository's code. Gitea tells that plainly only to administrators, so it is pieced together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from squid_bot.clock import MINUTE, Clock
from squid_bot.errors import NotFound, Refused
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.client import Client, Remembered
from squid_bot.forge.http import segment
from squid_bot.forge.labels import canonical
from squid_bot.forge.model import Comment, Label
from squid_bot.forge.protocol import Denied
from squid_bot.lazy import cached_property

TRUST_SECONDS = MINUTE  # how long someone's permission is taken as known


@dataclass(frozen=True)
class Roster:
    writers: frozenset[str]
    uncertain: frozenset[str] = frozenset()  # they have access, and may only be reading
    has_triagers: bool = False  # some who cannot write code may be able to edit others' issues and comments


class People:
    def __init__(self, client: Client, clock: Clock, trusted_bots: Iterable[str] = ()) -> None:
        self.roster = Remembered(self._read_roster, TRUST_SECONDS, clock)
        self._client = client
        self._trusted_bots = {name.strip().lower() for name in trusted_bots}

    @cached_property
    def me(self) -> str:
        return self._client.get("/user", replies.User).login

    @property
    def may_write(self) -> bool:
        return self._client.repo().permissions.push

    def is_writer(self, login: str) -> bool | None:
        if not login:
            return None
        if login == self.me:
            return self.may_write
        roster = self.roster()
        return None if login in roster.uncertain else login in roster.writers

    def vouches_for(self, comment: replies.Comment) -> bool | None:
        """An edited comment keeps its author, whoever edited it."""
        by_writer = self.is_writer(comment.author)
        is_in_doubt = by_writer and comment.updated_at != comment.created_at and self.roster().has_triagers
        return None if is_in_doubt else by_writer

    def comment(self, it: replies.Comment) -> Comment:
        ours = it.author == self.me
        return Comment(it.id, it.body, it.author, self.vouches_for(it), ours, it.created_at.timestamp())

    def labels_of(self, item: replies.Item, events: Sequence[replies.Event]) -> dict[str, Label]:
        """Each label with whoever set it last. The events are read after the item, so one may have gone since."""
        latest = {event.label.id: event for event in events if event.type == "label" and event.label}
        return {canonical(label.name): self._label(latest.get(label.id)) for label in item.labels or ()}

    def _label(self, event: replies.Event | None) -> Label:
        if event is None or event.body != "1":  # which means added
            return Label()
        counts = event.author.lower() in self._trusted_bots or self.is_writer(event.author)
        return Label(event.author or None, counts, event.created_at.timestamp())

    def _read_roster(self) -> Roster:
        """Those who can be assigned are the writers, and in an organisation also the teams that only read."""
        assignable = frozenset(user.login for user in self._client.get_list("assignees", replies.User))
        try:
            teams = self._client.get_list("teams", replies.Team)
        except Refused:  # it is a user's repository
            return Roster(assignable)
        except Denied:
            return self._told_apart(frozenset(), assignable, has_triagers=True)
        reading = [team for team in teams if not team.writes("code")]
        has_triagers = any(team.writes("issues") or team.writes("pulls") for team in reading)
        readers = [self._members(team) for team in reading]
        doubted = assignable if None in readers else frozenset().union(*filter(None, readers))
        writing = (self._members(team) for team in teams if doubted and team.writes("code"))
        writers = (assignable - doubted).union(*filter(None, writing))
        return self._told_apart(writers, doubted - writers, has_triagers)

    def _told_apart(self, writers: frozenset[str], doubted: frozenset[str], has_triagers: bool) -> Roster:
        """A member of a team that only reads may be a writer in their own right."""
        if self._client.repo().permissions.admin:
            writers |= frozenset(filter(self._writes_in_own_right, doubted))
        return Roster(writers, doubted - writers, has_triagers)

    def _writes_in_own_right(self, login: str) -> bool:
        with suppress(Denied, NotFound):
            found = self._client.get(f"collaborators/{segment(login)}/permission", replies.Permission)
            return found.permission in ("write", "admin", "owner")
        return False

    def _members(self, team: replies.Team) -> frozenset[str] | None:
        with suppress(Denied, NotFound):
            return frozenset(user.login for user in self._client.get_all(f"/teams/{team.id}/members", replies.User))
        return None
