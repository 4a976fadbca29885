"""GitHub's issues, labels and comments, and who may write them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from msgspec.structs import replace

from squid_bot.clock import MINUTE, Clock
from squid_bot.errors import NotFound, Refused
from squid_bot.forge.github import queries
from squid_bot.forge.github.client import Client, segment
from squid_bot.forge.github.replies import Json, instant
from squid_bot.forge.labels import APPEARANCE, PREFIX
from squid_bot.forge.model import Comment, Issue, ItemState, Label
from squid_bot.forge.protocol import Denied

TRUST_SECONDS = 5 * MINUTE  # how long someone's permission is taken as known


def login_of(actor: Json | None) -> str:
    """As REST spells it; GraphQL leaves `[bot]` off. Empty for a deleted account."""
    if actor is None:
        return ""
    return f"{actor['login'].removesuffix('[bot]')}[bot]" if actor["__typename"] == "Bot" else str(actor["login"])


def label_name(name: str) -> str:
    """GitHub's labels ignore case, so `Shepherd:Hold` must hold too."""
    return name.lower() if name.lower().startswith(PREFIX) else name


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


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Names what was not found in the user's words, rather than by a URL."""
    try:
        yield
    except NotFound:
        raise NotFound(f"there is no {subject}") from None


class GitHubTracker:
    def __init__(self, client: Client, people: People, clock: Clock) -> None:
        self._client = client
        self._people = people
        self._clock = clock
        self._labels_made: set[str] = set()

    def state_of(self, number: int) -> ItemState:
        with about(f"issue or pull request #{number}"), self._client.for_merging():
            item = self._client.get(f"issues/{number}")
        if item.get("pull_request", {}).get("merged_at"):
            return "merged"
        return "open" if item["state"] == "open" else "closed"

    def issues(self, labels: Sequence[str] = (), closed_too: bool = False) -> list[Issue]:
        issues: list[Issue] = []
        wanted = {"labels": list(labels) or None, "states": ["OPEN", "CLOSED"] if closed_too else ["OPEN"]}
        position = {"hasNextPage": True, "endCursor": None}
        while position["hasNextPage"]:
            answer = self._client.query(queries.ISSUES, **wanted, after=position["endCursor"])
            page = answer.whole()["repository"]["issues"]
            issues += map(self._issue, page["nodes"])
            position = page["pageInfo"]
        return issues

    def issue(self, number: int) -> Issue:
        with about(f"issue #{number}"):
            issue = self._issue(self._client.query(queries.ONE_ISSUE, number=number).whole()["repository"]["issue"])
        if issue.state == "open":
            return issue
        return replace(issue, closed_as_done=self._item(number).get("state_reason") in ("completed", None))

    def create_issue(self, title: str, body: str, labels: Sequence[str]) -> int:
        if labels and not self._people.may_write:  # GitHub would drop the labels without a word
            raise Refused(f"{self._people.me} has no write access to {self._client.address.slug}, so cannot label")
        return int(self._client.write("POST", "issues", title=title, body=body, labels=list(labels))["number"])

    def close_issue(self, number: int) -> None:
        self._set_issue_state(number, "closed")

    def reopen_issue(self, number: int) -> None:
        self._set_issue_state(number, "open")

    def _set_issue_state(self, number: int, state: str) -> None:
        if "pull_request" in self._item(number):
            raise NotFound(f"there is no issue #{number}")
        self._client.write("PATCH", f"issues/{number}", state=state)

    def add_label(self, number: int, label: str) -> None:
        if label in APPEARANCE:  # GitHub makes any other by itself, in grey
            self._create_label(label, *APPEARANCE[label])
        with about(f"issue or pull request #{number}"):
            self._client.write("POST", f"issues/{number}/labels", labels=[label])

    def remove_label(self, number: int, label: str) -> None:
        try:
            self._client.write("DELETE", f"issues/{number}/labels/{segment(label)}")
        except NotFound:
            self._item(number)  # an absent label is harmless; an absent issue is not

    def comments(self, number: int) -> list[Comment]:
        with about(f"issue or pull request #{number}"):
            return [self._comment(node) for node in self._client.get_all(f"issues/{number}/comments")]

    def add_comment(self, number: int, body: str) -> None:
        with about(f"issue or pull request #{number}"):
            self._client.write("POST", f"issues/{number}/comments", body=body)

    def edit_comment(self, comment_id: int, body: str) -> None:
        with about(f"comment {comment_id}"):
            self._client.write("PATCH", f"issues/comments/{comment_id}", body=body)

    def _item(self, number: int) -> Json:
        with about(f"issue or pull request #{number}"):
            return dict(self._client.get(f"issues/{number}"))

    def _create_label(self, name: str, colour: str, description: str) -> None:
        present = {label["name"].lower() for label in self._people.access["repository"]["labels"]["nodes"]}
        if name not in present | self._labels_made:
            with suppress(Refused):  # it is there already
                self._client.write("POST", "labels", name=name, color=colour, description=description)
            self._labels_made.add(name)

    def _comment(self, node: Json) -> Comment:
        author = (node["user"] or {}).get("login", "")
        by_writer, ours = self._people.is_writer(author), author == self._people.me
        return Comment(node["id"], node.get("body") or "", author, by_writer, ours, instant(node["created_at"]))

    def _issue(self, node: Json) -> Issue:
        closers = node["closedByPullRequestsReferences"]["nodes"]
        return Issue(
            number=node["number"],
            title=node["title"],
            body=node["body"],
            author=login_of(node["author"]),
            url=node["url"],
            state=node["state"].lower(),
            labels=self._people.labels_of(node),
            assignees=tuple(person["login"] for person in node["assignees"]["nodes"]),
            open_prs=tuple(pr["number"] for pr in closers if pr and pr["state"] == "OPEN"),
            merged_prs=tuple(pr["number"] for pr in closers if pr and pr["state"] == "MERGED"),
            created_at=instant(node["createdAt"]),
            edited_by_stranger_at=self._last_edit_by_stranger(node),
        )

    def _last_edit_by_stranger(self, node: Json) -> float | None:
        history = node["userContentEdits"]
        renames = [event for event in node["timelineItems"]["nodes"] if event["__typename"] == "RenamedTitleEvent"]
        edits = [(edit["editedAt"], edit["editor"]) for edit in history["nodes"]]
        if history["totalCount"] > len(edits):  # those cut off could be anyone's
            edits.append((node["lastEditedAt"], None))
        edits += [(event["createdAt"], event["actor"]) for event in renames]
        return max((instant(at) for at, actor in edits if not self._people.is_writer(login_of(actor))), default=None)
