"""GitHub's issues, labels and comments, and who may write them."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from squid_bot.clock import MINUTE, Clock
from squid_bot.errors import NotFound, Refused
from squid_bot.forge.github import queries
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.replies import Answer, Json, instant
from squid_bot.forge.http import segment, timestamp
from squid_bot.forge.labels import APPEARANCE, canonical
from squid_bot.forge.lookups import about
from squid_bot.forge.model import Comment, Issue, IssueHandles, ItemState, Label, Reference
from squid_bot.forge.protocol import Denied
from squid_bot.lazy import cached_property

ISSUE_PAGES = [{"size": size} for size in (24, 6, 1)]
HIDDEN_BLOCKER = "an issue in a private repository"
TRUST_SECONDS = 5 * MINUTE  # how long someone's permission is taken as known


def login_of(actor: Json | None) -> str:
    """As REST spells it; GraphQL leaves `[bot]` off. Empty for a deleted account."""
    if actor is None:
        return ""
    return f"{actor['login'].removesuffix('[bot]')}[bot]" if actor["__typename"] == "Bot" else str(actor["login"])


class People:
    def __init__(self, client: Client, clock: Clock, trusted_bots: Iterable[str] = ()) -> None:
        self._client = client
        self._clock = clock
        names = (name.strip().lower().removeprefix("app/").removesuffix("[bot]") for name in trusted_bots)
        self._trusted_bots = {f"{name}[bot]" for name in names}
        self._known: dict[str, tuple[bool | None, float]] = {}

    @cached_property
    def access(self) -> Json:
        with self._client.for_merging():
            return self._client.query(queries.ACCESS).whole()

    @property
    def me(self) -> str:
        login = str(self.access["viewer"]["login"])
        return f"{login.removesuffix('[bot]')}[bot]" if self._client.address.app else login

    @property
    def is_an_app(self) -> bool:
        return self.me.endswith("[bot]")

    @property
    def may_write(self) -> bool:
        """An App has no role, and its permissions show only when it tries."""
        return self.access["repository"]["viewerPermission"] in ("ADMIN", "MAINTAIN", "WRITE", None)

    def is_writer(self, login: str) -> bool | None:
        if not login:
            return None
        if login == self.me:
            return self.may_write
        if login.endswith("[bot]"):  # no collaborator, so GitHub does not say what its App may do
            return False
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

    def comment_by(self, author: str, comment_id: int, body: str, created_at: str) -> Comment:
        return Comment(comment_id, body, author, self.is_writer(author), author == self.me, instant(created_at))

    def labels_of(self, node: Json, vouch_for: Callable[[str], bool] = lambda _: True) -> dict[str, Label]:
        """Each label with whoever set it last. Only for those to `vouch_for` is that person's permission read."""
        events = [event for event in node["timelineItems"]["nodes"] if event["__typename"] == "LabeledEvent"]
        last_set = {canonical(event["label"]["name"]): event for event in events}
        found = {}
        for name in (canonical(label["name"]) for label in node["labels"]["nodes"]):
            found[name] = self._label(last_set[name], vouch_for(name)) if name in last_set else Label()
        return found

    def _label(self, event: Json, vouch: bool) -> Label:
        login = login_of(event["actor"])
        counts = (login.lower() in self._trusted_bots or self.is_writer(login)) if vouch else None
        return Label(login or None, counts, instant(event["createdAt"]))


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

    def state_elsewhere(self, reference: str) -> ItemState:
        if not (found := re.fullmatch(r"([\w.-]+/[\w.-]+)#(\d+)", reference)):
            raise NotFound(f"{reference} is not on {self._client.address.host}")
        try:
            item = self._client.get_elsewhere(found[1], f"issues/{found[2]}")
        except Denied as denial:
            raise NotFound(str(denial)) from None
        if item["state"] == "open":
            return "open"
        is_done = item["pull_request"]["merged_at"] if "pull_request" in item else _was_completed(item)
        return "merged" if is_done else "closed"

    def issues(self, labels: Sequence[str] = (), closed_too: bool = False) -> list[Issue]:
        wanted = {"labels": list(labels) or None, "states": ["OPEN", "CLOSED"] if closed_too else ["OPEN"]}
        pages = self._client.pages(queries.ISSUES, "issues", ISSUE_PAGES, lambda _: wanted)
        return [self._issue(node) for page in pages for node in _despite_hidden_blockers(page)["issues"]["nodes"]]

    def issue(self, number: int) -> Issue:
        with about(f"issue #{number}"):
            return self._issue(_despite_hidden_blockers(self._client.query(queries.ONE_ISSUE, number=number))["issue"])

    def create_issue(self, title: str, body: str, labels: Sequence[str]) -> int:
        if labels and not self._people.may_write:  # GitHub would drop the labels without a word
            raise Refused(f"{self._people.me} has no write access to {self._client.address.slug}, so cannot label")
        return int(self._client.write("POST", "issues", title=title, body=body, labels=list(labels))["number"])

    def edit_issue(self, number: int, title: str | None, body: str | None) -> None:
        changes = {"title": title, "body": body}
        self._change_issue(number, **{name: text for name, text in changes.items() if text is not None})

    def close_issue(self, number: int) -> None:
        self._change_issue(number, state="closed")

    def reopen_issue(self, number: int) -> None:
        self._change_issue(number, state="open")

    def _change_issue(self, number: int, **changes: str) -> None:
        if "pull_request" in self._item(number):
            raise NotFound(f"there is no issue #{number}")
        self._client.write("PATCH", f"issues/{number}", **changes)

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

    def remove_labels(self, issue: Issue, labels: Sequence[str]) -> None:
        assert issue.handles, "every issue that is read here has them"
        if unwanted := [handle for name, handle in issue.handles.labels.items() if name in labels]:
            self._client.mutate(queries.UNLABEL, id=issue.handles.issue, labels=unwanted)

    def comments(self, number: int) -> list[Comment]:
        with about(f"issue or pull request #{number}"):
            return [self._comment(node) for node in self._client.get_all(f"issues/{number}/comments")]

    def recent_comments(self, since: float) -> list[tuple[int, Comment]]:
        """Only commands are vouched for, as each person's permission takes a request."""
        nodes = self._client.get_all("issues/comments", since=timestamp(since))
        return [(int(node["issue_url"].rpartition("/")[2]), self._recent_comment(node)) for node in nodes]

    def _recent_comment(self, node: Json) -> Comment:
        if "/squid" in (node.get("body") or "").lower():
            return self._comment(node)
        return Comment(node["id"], "", "", None, False, instant(node["created_at"]))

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
        return self._people.comment_by(author, node["id"], node.get("body") or "", node["created_at"])

    def _issue(self, node: Json) -> Issue:
        closers = node["closedByPullRequestsReferences"]["nodes"]
        label_handles = {canonical(label["name"]): label["id"] for label in node["labels"]["nodes"]}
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
            blocked_by=self._blockers(node["blockedBy"]) if "blockedBy" in node else (),
            closed_as_done=node["state"] == "CLOSED" and node["stateReason"] in ("COMPLETED", None),
            created_at=instant(node["createdAt"]),
            edited_by_stranger_at=self._last_edit_by_stranger(node),
            comment_count=node["comments"]["totalCount"],
            handles=IssueHandles(node["id"], label_handles),
        )

    def _blockers(self, listed: Json | None) -> tuple[Reference, ...]:
        seen = [
            (it["repository"]["nameWithOwner"].lower(), it["number"]) for it in (listed or {}).get("nodes") or () if it
        ]
        own = self._client.address.slug.lower()
        blockers: list[Reference] = [number if slug == own else f"{slug}#{number}" for slug, number in seen]
        is_whole = listed is not None and listed["totalCount"] <= len(seen)
        return tuple(blockers if is_whole else [*blockers, HIDDEN_BLOCKER])

    def _last_edit_by_stranger(self, node: Json) -> float | None:
        history = node["userContentEdits"]
        renames = [event for event in node["timelineItems"]["nodes"] if event["__typename"] == "RenamedTitleEvent"]
        edits = [(edit["editedAt"], edit["editor"]) for edit in history["nodes"]]
        if history["totalCount"] > len(edits):  # those cut off could be anyone's
            edits.append((node["lastEditedAt"], None))
        edits += [(event["createdAt"], event["actor"]) for event in renames]
        return max((instant(at) for at, actor in edits if not self._people.is_writer(login_of(actor))), default=None)


def _was_completed(closed_issue: Json) -> bool:
    return closed_issue.get("state_reason") in ("completed", None)


def _despite_hidden_blockers(answer: Answer) -> Json:
    """A blocker that cannot be read holds up its own issue, and no other."""
    errors = [error for error in answer.errors if "blockedBy" not in (error.get("path") or ())]
    return dict(Answer(answer.data, errors).whole()["repository"])
