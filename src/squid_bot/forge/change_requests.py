"""What people with write access have asked to have changed in a pull request."""

import re
from collections.abc import Iterable, Sequence

from squid_bot.forge.model import Comment, ReviewNote

_FIX_COMMAND = re.compile(r"\s*/squid\s+fix\b[:\s]*(.*)", re.IGNORECASE | re.DOTALL)


def new_requests(comments: Iterable[Comment], notes: Sequence[ReviewNote], handled: Sequence[str]) -> dict[str, str]:
    """Writers' requests for changes that no run has been given yet, by an id. Strangers' words are left out."""
    commands = ((comment, _FIX_COMMAND.match(comment.body)) for comment in comments if comment.by_writer)
    asked = ((comment, command[1].strip() or "see to the open threads") for comment, command in commands if command)
    requests = {f"comment-{comment.id}": f"{comment.author} asks: {words}" for comment, words in asked}
    reviews = (note for note in notes if note.by_writer and note.requests_changes)
    requests |= {f"review-{note.id}": f"{note.author} asks for changes: {note.body.strip()}" for note in reviews}
    return {key: text for key, text in requests.items() if key not in handled}


def open_threads(notes: Iterable[ReviewNote]) -> list[str]:
    threads = (note for note in notes if note.by_writer and not note.requests_changes)
    return [
        f"{note.author} on {note.path or 'the change'}{f':{note.line}' if note.line else ''}: {note.body}"
        for note in threads
    ]
