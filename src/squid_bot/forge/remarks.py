"""Which words on a forge are meant for an agent. Only writers' count: a stranger's are left out."""

import re
from collections.abc import Iterable, Sequence

from squid_bot.forge.model import Comment, ReviewNote

MARKER = "<!-- squid-bot"  # begins each of the bot's own comments. Its account may be the owner's too
_MARKERS = re.compile(rf"\s*{MARKER}[^>]*-->\s*")
_COMMAND = re.compile(r"\s*/squid\s+(?:fix|steer)\b[:\s]*(.*)", re.IGNORECASE | re.DOTALL)
_FOR_ANOTHER_BOT = re.compile(r"\s*(/(?!squid\b)[a-z-]+(\s.*)?|@[\w-]+ [a-z-]+)\s*", re.IGNORECASE)
_COURTESY = re.compile(
    r"([^\w?]|lgtm|sgtm|ok(ay)?|thanks?( you)?|thx|ty|nice|great|good|perfect|cool|approved?|ship( it)?|looks|to me"
    r"|work|job|\+1|:\w{1,20}:){0,24}",
    re.IGNORECASE,
)


def is_the_bots(comment: Comment) -> bool:
    return comment.body.startswith(MARKER)


def without_markers(text: str) -> str:
    return _MARKERS.sub("\n", text).strip("\n") if MARKER in text else text


def command_in(comment: Comment) -> str | None:
    """What follows `/squid steer` or `/squid fix`."""
    command = _COMMAND.match(comment.body) if comment.by_writer else None
    return (command[1].strip() or "see to the open threads") if command else None


def note_in(comment: Comment) -> str | None:
    """None for what asks nothing, such as "thanks", or another bot's `/rebase`."""
    if command := command_in(comment):
        return f"{comment.author} asks: {command}"
    body = comment.body.strip()
    is_idle = _COURTESY.fullmatch(body) or _FOR_ANOTHER_BOT.fullmatch(body)
    return f"{comment.author} wrote: {body}" if comment.by_writer and not (is_idle or is_the_bots(comment)) else None


def notes_after(comments: Iterable[Comment], last_told: int) -> list[str]:
    return [note for comment in comments if comment.id > last_told and (note := note_in(comment))]


def new_requests(comments: Iterable[Comment], notes: Sequence[ReviewNote], handled: Sequence[str]) -> dict[str, str]:
    """What has been said on a pull request that no run has been given yet, by an id."""
    requests = {id_of(comment): note for comment in comments if (note := note_in(comment))}
    reviews = (note for note in notes if note.by_writer and note.requests_changes)
    requests |= {f"review-{note.id}": f"{note.author} asks for changes: {note.body.strip()}" for note in reviews}
    return {key: text for key, text in requests.items() if key not in handled}


def id_of(comment: Comment) -> str:
    return f"comment-{comment.id}"


def open_threads(notes: Iterable[ReviewNote]) -> list[str]:
    threads = (note for note in notes if note.by_writer and not note.requests_changes)
    return [
        f"{note.author} on {note.path or 'the change'}{f':{note.line}' if note.line else ''}: {note.body}"
        for note in threads
    ]
