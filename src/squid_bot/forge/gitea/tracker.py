"""Gitea's issues, labels and comments."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from squid_bot.errors import NotFound, Refused, UsageError
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.client import Client, ServerFault
from squid_bot.forge.gitea.edits import Edits
from squid_bot.forge.gitea.people import People
from squid_bot.forge.gitea.timelines import Timelines
from squid_bot.forge.http import segment, timestamp
from squid_bot.forge.labels import APPEARANCE, canonical
from squid_bot.forge.lookups import about
from squid_bot.forge.model import Comment, Issue, ItemState, Label, Reference
from squid_bot.forge.protocol import Denied

PLAIN_APPEARANCE = ("ededed", "")


def state_of(item: replies.Item) -> ItemState:
    if item.pull_request and item.pull_request.merged:
        return "merged"
    return "open" if item.state == "open" else "closed"


class GiteaTracker:
    def __init__(self, client: Client, people: People, edits: Edits, tiers: Sequence[str]) -> None:
        self._client = client
        self._people = people
        self._edits = edits
        self._tiers = tiers
        self._timelines = Timelines(client)
        self._making_labels = threading.Lock()  # Gitea would let two have one name

    def state_of(self, number: int) -> ItemState:
        return state_of(self._item(number))

    def state_elsewhere(self, reference: str) -> ItemState:
        """Gitea does not ask why an issue is closed, so any closed one counts as done."""
        if not (found := re.fullmatch(r"([\w.-]+)/([\w.-]+)#(\d+)", reference)):
            raise NotFound(f"{reference} is not on {self._client.address.url}")
        try:
            item = self._client.get(f"/repos/{segment(found[1])}/{segment(found[2])}/issues/{found[3]}", replies.Item)
        except Denied as denial:
            raise NotFound(str(denial)) from None
        return "merged" if item.state != "open" and not item.pull_request else state_of(item)

    def issues(self, labels: Sequence[str] = (), closed_too: bool = False) -> list[Issue]:
        """Sifted here. The server's filter wants all the labels, and matches everything if it does not know one."""
        self._require_issues()
        listed = list(self._client.get_all("issues", replies.Item, state="all" if closed_too else "open"))
        open_pulls = {it.number for it in listed if it.pull_request and it.state == "open"}
        issues = {it.number: it for it in listed if it.pull_request is None}
        if not issues:  # as it also looks when they have just been switched off
            self._client.repo.forget()
            self._require_issues()
        wanted = (it for _, it in sorted(issues.items()) if not labels or not _label_names(it).isdisjoint(labels))
        return [self._issue(it, self._events_of(it, open_pulls)) for it in wanted]

    def issue(self, number: int) -> Issue:
        item = self._plain_issue(number)
        return self._issue(item, self._timelines.fresh(item))

    def create_issue(self, title: str, body: str, labels: Sequence[str]) -> int:
        self._require_issues()
        if labels and not self._people.may_write:  # Gitea would drop the labels without a word
            raise Refused(f"{self._people.me} has no write access to {self._client.address.slug}, so cannot label")
        ids = self._made_labels({name: APPEARANCE.get(name, PLAIN_APPEARANCE) for name in labels})
        return self._client.write_for(replies.Item, "POST", "issues", title=title, body=body, labels=ids).number

    def edit_issue(self, number: int, title: str | None, body: str | None) -> None:
        changes = {"title": title, "body": body}
        self._change_issue(number, **{name: text for name, text in changes.items() if text is not None})

    def close_issue(self, number: int) -> None:
        self._change_issue(number, state="closed")

    def reopen_issue(self, number: int) -> None:
        self._change_issue(number, state="open")

    def add_label(self, number: int, label: str) -> None:
        ids = self._made_labels({label: APPEARANCE.get(label, PLAIN_APPEARANCE)})
        with about(f"issue or pull request #{number}"):
            self._client.write("POST", f"issues/{number}/labels", labels=ids)

    def remove_label(self, number: int, label: str) -> None:
        self._remove_labels(number, [label])

    def remove_labels(self, issue: Issue, labels: Sequence[str]) -> None:
        if shown := [name for name in labels if name in issue.labels]:
            self._remove_labels(issue.number, shown)

    def comments(self, number: int) -> list[Comment]:
        with self._of_an_item(number):
            listed = self._client.get_list(f"issues/{number}/comments", replies.Comment)
        return list(map(self._people.comment, listed))

    def recent_comments(self, since: float) -> list[tuple[int, Comment]]:
        listed = self._client.get_all("issues/comments", replies.Comment, since=timestamp(since))
        placed = ((it.issue_url or it.pull_request_url, it) for it in listed)
        return [(int(url.rpartition("/")[2]), self._people.comment(it)) for url, it in placed if url]

    def add_comment(self, number: int, body: str) -> None:
        with self._of_an_item(number):
            self._client.write("POST", f"issues/{number}/comments", body=body)

    def edit_comment(self, comment_id: int, body: str) -> None:
        with about(f"comment {comment_id}"):
            self._client.write("PATCH", f"issues/comments/{comment_id}", body=body)

    def _require_issues(self) -> None:
        repo = self._client.repo()
        if not repo.has_issues or repo.external_tracker:
            self._client.repo.forget()
            raise UsageError(f"the issues of {repo.full_name} are switched off; enable them in its settings")

    def _item(self, number: int) -> replies.Item:
        with about(f"issue or pull request #{number}"):
            return self._client.get(f"issues/{number}", replies.Item)

    def _plain_issue(self, number: int) -> replies.Item:
        with suppress(NotFound):
            if (item := self._item(number)).pull_request is None:
                return item
        self._client.repo.forget()
        self._require_issues()  # switching them off hides them all, which must not pass for their deletion
        raise NotFound(f"there is no issue #{number}")

    @contextmanager
    def _of_an_item(self, number: int) -> Iterator[None]:
        try:
            with about(f"issue or pull request #{number}"):
                yield
        except ServerFault:
            self._item(number)  # raises if that was the cause
            raise

    def _change_issue(self, number: int, **changes: str) -> None:
        self._plain_issue(number)
        self._client.write("PATCH", f"issues/{number}", **changes)

    def _remove_labels(self, number: int, names: Sequence[str]) -> None:
        for label in self._item(number).labels or ():
            if canonical(label.name) in names:
                self._client.write("DELETE", f"issues/{number}/labels/{label.id}")

    def _made_labels(self, appearances: dict[str, tuple[str, str]]) -> list[int]:
        """The ids of these labels, each made if there is none. Gitea would ignore an unknown name."""
        with self._making_labels:
            ids = self._labels_at("labels") if appearances else {}
            if appearances.keys() - ids.keys():
                with suppress(NotFound, Denied):  # a user has no labels
                    ids = self._labels_at(f"/orgs/{self._client.address.slug.partition('/')[0]}/labels") | ids
            for name, (colour, description) in appearances.items():
                if name not in ids:
                    label = {"name": name, "color": f"#{colour}", "description": description}
                    ids[name] = self._client.write_for(replies.Label, "POST", "labels", **label).id
            return [ids[name] for name in appearances]

    def _labels_at(self, path: str) -> dict[str, int]:
        return {canonical(label.name): label.id for label in self._client.get_all(path, replies.Label)}

    def _events_of(self, item: replies.Item, open_pulls: set[int]) -> list[replies.Event]:
        """An issue is not marked as changed when a pull request that would close it ends, or is reopened."""
        events = self._timelines.recent(item)
        are_current = all((state == "open") == (it in open_pulls) for it, state in self._closers(events).items())
        return events if are_current else self._timelines.fresh(item)

    def _closers(self, events: Sequence[replies.Event]) -> dict[int, ItemState]:
        return {it.ref_issue.number: state_of(it.ref_issue) for it in events if it.ref_issue and self._closes(it)}

    def _issue(self, item: replies.Item, events: Sequence[replies.Event]) -> Issue:
        labels = self._people.labels_of(item, events)
        closers = self._closers(events)
        return Issue(
            number=item.number,
            title=item.title,
            body=item.body,
            author=item.author,
            url=item.html_url,
            state=state_of(item),
            labels=labels,
            assignees=tuple(person.login for person in item.assignees or ()),
            open_prs=tuple(number for number, state in closers.items() if state == "open"),
            merged_prs=tuple(number for number, state in closers.items() if state == "merged"),
            blocked_by=tuple(map(self._reference_to, self._timelines.blockers(item, events))),
            closed_as_done=item.state != "open",
            created_at=item.created_at.timestamp(),
            edited_by_stranger_at=self._last_edit_by_stranger(item, labels),
            comment_count=item.comments,
        )

    def _closes(self, event: replies.Event) -> bool:
        source = event.ref_issue
        is_a_pull_here = bool(source and source.pull_request and isinstance(self._reference_to(source), int))
        return event.ref_action == "closes" and is_a_pull_here

    def _reference_to(self, item: replies.Item) -> Reference:
        slug = item.repository.full_name.lower() if item.repository else "a hidden repository"
        return item.number if slug == self._client.address.slug.lower() else f"{slug}#{item.number}"

    def _last_edit_by_stranger(self, item: replies.Item, labels: dict[str, Label]) -> float | None:
        """Gitea does not say who edited. So where a stranger could have, any edit is taken for a stranger's."""
        if self._people.is_writer(item.author) and not self._people.roster().has_triagers:
            return None
        queued_at = max((it.at or 0 for name, it in labels.items() if name in self._tiers and it.by_writer), default=0)
        return self._edits.latest_possible(item, queued_at)

    def _note_texts(self, changed: Sequence[replies.Item]) -> None:
        """Of issues that are not queued, so that an edit within the very second of a later label still shows."""
        for item in changed:
            if item.pull_request is None and _label_names(item).isdisjoint(self._tiers):
                self._last_edit_by_stranger(item, {})


def _label_names(item: replies.Item) -> set[str]:
    return {canonical(label.name) for label in item.labels or ()}
