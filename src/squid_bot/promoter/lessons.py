"""Gathers the agents' lessons, and proposes them for the repository's rules through an ordinary issue and PR."""

from collections.abc import Iterable

from squid_bot.agents.lessons import LessonInbox, as_bullets, bullets_in, newest_within
from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import Refused
from squid_bot.forge.model import Issue
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.promoter.description import inert
from squid_bot.promoter.queue import LESSONS_LABEL
from squid_bot.store.work import IssueRecord

PROPOSE_AT = 5
MOST_FROM_ONE_RUN = 5


class Lessons:
    def __init__(self, settings: PromoterSettings, forge: Forge, clone: Clone, inbox: LessonInbox) -> None:
        self._settings = settings
        self._forge = forge
        self._clone = clone
        self.inbox = inbox

    def learn(self, lessons: list[str], base: str) -> list[str]:
        """Returns those that neither the inbox nor the rules already had."""
        if not lessons:
            return []
        rules = self._clone.read(base, self._settings.rules_file) or ""
        return self.inbox.add(map(inert, lessons[:MOST_FROM_ONE_RUN]), rules)

    def propose_if_due(self, queued: Iterable[Issue], live: Iterable[IssueRecord]) -> bool:
        on_their_way = any(LESSONS_LABEL in it.labels for it in queued) or any(it.role == "lessons" for it in live)
        return not on_their_way and len(self.inbox.read()) >= PROPOSE_AT and bool(self._open_issue())

    def propose(self) -> int:
        """Returns the number of the issue that carries them."""
        if pending := [issue for issue in self._forge.issues(self._settings.tiers) if LESSONS_LABEL in issue.labels]:
            raise Refused(f"lessons are already on their way in issue #{pending[0].number}")
        if not self.inbox.read():
            raise Refused("there are no lessons to promote")
        return self._open_issue()

    def _open_issue(self) -> int:
        settings = self._settings
        body = as_bullets(newest_within(self.inbox.read(), settings.max_lessons_bytes))
        title = f"Add the agents' lessons to {settings.rules_file}"
        return self._forge.create_issue(title, body, (LESSONS_LABEL, settings.tiers[-1]))

    def settle(self, item: IssueRecord) -> None:
        """Merged or declined, they have had their hearing, and the issue keeps their text."""
        if item.role == "lessons":
            self.inbox.remove(bullets_in(item.body))
