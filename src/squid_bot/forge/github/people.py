"""Who we are on the repository, and who else may write to it."""

from collections.abc import Callable
from functools import cached_property

from squid_bot.clock import MINUTE, Clock
from squid_bot.errors import NotFound
from squid_bot.forge import labels
from squid_bot.forge.github import queries
from squid_bot.forge.github.client import Client, segment
from squid_bot.forge.github.replies import Json, instant
from squid_bot.forge.model import Label
from squid_bot.forge.protocol import Denied

TRUST_SECONDS = 5 * MINUTE  # how long someone's permission is taken as known


def login_of(actor: Json | None) -> str:
    """As REST spells it; GraphQL leaves `[bot]` off. Empty for a deleted account."""
    if actor is None:
        return ""
    return f"{actor['login'].removesuffix('[bot]')}[bot]" if actor["__typename"] == "Bot" else str(actor["login"])


def label_name(name: str) -> str:
    """GitHub's labels ignore case, so `Shepherd:Hold` must hold too."""
    return name.lower() if name.lower().startswith(labels.PREFIX) else name


class People:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._known: dict[str, tuple[bool | None, float]] = {}

    @cached_property
    def access(self) -> Json:
        with self._client.for_merging():
            return self._client.query(queries.ACCESS).whole()

    @property
    def me(self) -> str:
        return str(self.access["viewer"]["login"])

    @property
    def may_write(self) -> bool:
        """An App has no role, and its permissions show only when it tries."""
        return self.access["repository"]["viewerPermission"] in ("ADMIN", "MAINTAIN", "WRITE", None)

    def is_writer(self, login: str) -> bool | None:
        if not login:
            return None
        if login == self.me:
            return self.may_write
        now = self._clock.now()
        known = {name: entry for name, entry in list(self._known.items()) if now < entry[1]}
        if login not in known:
            known[login] = (self._look_up(login), now + TRUST_SECONDS)
        self._known = known
        return known[login][0]

    def _look_up(self, login: str) -> bool | None:
        try:
            return self._client.get(f"collaborators/{segment(login)}/permission")["permission"] in ("admin", "write")
        except NotFound:
            return False
        except Denied:
            return None

    def labels_of(self, node: Json, vouch_for: Callable[[str], bool] = lambda _: True) -> dict[str, Label]:
        """Each label with whoever set it last. Only for those to `vouch_for` is that person's permission read."""
        events = [event for event in node["timelineItems"]["nodes"] if event["__typename"] == "LabeledEvent"]
        last_set = {label_name(event["label"]["name"]): event for event in events}
        found = {}
        for name in (label_name(label["name"]) for label in node["labels"]["nodes"]):
            found[name] = self._label(last_set[name], vouch_for(name)) if name in last_set else Label()
        return found

    def _label(self, event: Json, vouch: bool) -> Label:
        login = login_of(event["actor"])
        return Label(login or None, self.is_writer(login) if vouch else None, instant(event["createdAt"]))
