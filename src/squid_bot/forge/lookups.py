"""A pull request's comments, requests and issue. The forge is asked only for what the reading does not hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from squid_bot.errors import NotFound
from squid_bot.forge.model import Comment, Issue, PullRequest, ReviewNote
from squid_bot.forge.protocol import Forge
from squid_bot.forge.remarks import new_requests


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Names what was not found in the user's words, rather than by a URL."""
    try:
        yield
    except NotFound:
        raise NotFound(f"there is no {subject}") from None


def issue_of(forge: Forge, pr: PullRequest, number: int) -> Issue:
    return pr.issue if pr.issue and pr.issue.number == number else forge.issue(number)


def is_queued(forge: Forge, number: int, tiers: Sequence[str]) -> bool:
    """Read by itself, as a listing can lag."""
    try:
        issue = forge.issue(number)
    except NotFound:
        return False
    return issue.state == "open" and not issue.assignees and bool(issue.labels.keys() & tiers)


def comments_on(forge: Forge, pr: PullRequest) -> Sequence[Comment]:
    return forge.comments(pr.number) if pr.comments is None else pr.comments


def requests_on(forge: Forge, pr: PullRequest, handled: Sequence[str]) -> tuple[dict[str, str], list[ReviewNote]]:
    """Its `new_requests`, and the review notes that go with them. A thread alone requests nothing."""
    comments = comments_on(forge, pr)
    may_have_requests = pr.checks.unreadable or pr.review == "changes_requested" or new_requests(comments, (), handled)
    notes = forge.review_notes(pr.number) if may_have_requests else []
    return new_requests(comments, notes, handled), notes
