"""Each form's action. It answers with what to tell the owner, and the page to go to if that is another."""

from flask import Blueprint, Response, g, jsonify, request, url_for

from squid_bot.api import limits, undo
from squid_bot.api.operator import MOST_WORKERS, PAUSED, Operator
from squid_bot.config.source import whole_number
from squid_bot.errors import Refused, UsageError
from squid_bot.web import markup
from squid_bot.web.pages import ISSUE, REPOSITORY, reader_of

actions = Blueprint("actions", __name__)
ID = "<int(max=999999999):number>"


def _operator(repo: str) -> Operator:
    g.reader = reader_of(repo)
    operator: Operator = g.reader.operator
    return operator


@actions.teardown_request
def _read_afresh(_fault: BaseException | None) -> None:
    if reader := g.get("reader"):
        reader.memory.forget()


def _done(message: str, go: str | None = None) -> Response:
    return jsonify(message=message, go=go)


def _typed(name: str) -> str:
    return markup.as_in_a_form(request.form.get(name, ""))


def _text(name: str, limit: int, required: bool = True) -> str:
    text = _typed(name)
    if required and not text:
        raise UsageError(f"the {name} is empty; write one first")
    if len(text) > limit:
        raise UsageError(f"the {name} has {len(text):,} characters; shorten it to {limit:,}")
    return text


def _page_of(repo: str, number: int) -> str:
    return url_for("pages.issue", repo=repo, number=number)


@actions.post(f"{REPOSITORY}/questions/{ID}")
def answer(repo: str, number: int) -> Response:
    inbox, note = _operator(repo).inbox, _text("note", limits.NOTE, required=False)
    return _done(inbox.promise(inbox.answer(number, _typed("choice"), note)))


@actions.post(f"{REPOSITORY}/proposals/{ID}/accept")
def accept(repo: str, number: int) -> Response:
    return _done(f"Queued as #{_operator(repo).proposals.accept(number)}.")


@actions.post(f"{REPOSITORY}/proposals/{ID}/decline")
def decline(repo: str, number: int) -> Response:
    _operator(repo).proposals.decline(number)
    return _done("Declined.")


@actions.post(f"{REPOSITORY}/pause")
def pause(repo: str) -> Response:
    _operator(repo).controls.pause()
    return _done(f"Paused. {PAUSED}")


@actions.post(f"{REPOSITORY}/resume")
def resume(repo: str) -> Response:
    still = _operator(repo).controls.resume()
    return _done(f"Resumed, but {still}." if still else "Resumed.")


@actions.post(f"{REPOSITORY}/workers")
def workers(repo: str) -> Response:
    count = whole_number("workers", _typed("count"), 0, MOST_WORKERS) if _typed("count") else None
    return _done(f"Workers: {_operator(repo).controls.set_workers(count)}. Runs in progress finish.")


@actions.post(f"{REPOSITORY}/issues")
def add_issue(repo: str) -> Response:
    title, body = _text("title", limits.TITLE), _text("description", limits.BODY, required=False)
    labels = [label for label in request.form.getlist("label") if label]
    if any(len(label) > limits.LABEL for label in labels):
        raise UsageError(f"a label may have {limits.LABEL} characters")
    number = _operator(repo).issues.add(title, body, labels)
    return _done(f"Queued as #{number}.", _page_of(repo, number))


@actions.post(f"{ISSUE}/edit")
def edit_issue(repo: str, number: int) -> Response:
    issues, changes = _operator(repo).issues, {}
    typed = {"title": _text("title", limits.TITLE), "body": _text("description", limits.BODY, required=False)}
    current = issues.get(number)
    for name, text in typed.items():
        was, now = _typed(f"{name}_was"), markup.as_in_a_form(getattr(current, name))
        if text != was and now not in (was, text):
            raise Refused(f"#{number} has been changed since you began; copy your text, and reload to see how")
        changes[name] = text if text != was else None
    if any(text is not None for text in changes.values()):
        issues.edit(number, **changes)
    return _done(f"Saved #{number}.", _page_of(repo, number))


@actions.post(f"{ISSUE}/steer")
def steer(repo: str, number: int) -> Response:
    return _done(_operator(repo).steering.steer(number, _text("note", limits.NOTE)))


@actions.post(f"{ISSUE}/retry")
def retry(repo: str, number: int) -> Response:
    _operator(repo).issues.retry(number)
    return _done(f"Queued #{number} again.")


@actions.post(f"{ISSUE}/drop")
def drop(repo: str, number: int) -> Response:
    _operator(repo).issues.close(number)
    return _done(f"Closed #{number}. Its work is kept.")


@actions.post(f"{ISSUE}/undo")
def ask_for_undo(repo: str, number: int) -> Response:
    undoing = _operator(repo).undo
    before = undoing.plan(number)
    asked = undoing.ask_for(number, _text("reason", limits.REASON, required=False))
    return _done(undo.promise(number, before, asked), _page_of(repo, asked.issue or number))


@actions.post(f"{REPOSITORY}/pulls/{ID}/approve")
def approve(repo: str, number: int) -> Response:
    _operator(repo).pulls.approve(number, _typed("head"))
    return _done(f"PR #{number} is approved, and merges once nothing else holds it.")


@actions.post(f"{REPOSITORY}/pulls/{ID}/hold")
def hold(repo: str, number: int) -> Response:
    _operator(repo).pulls.hold(number)
    return _done(f"PR #{number} is on hold, and does not merge until you release it.")


@actions.post(f"{REPOSITORY}/pulls/{ID}/release")
def release(repo: str, number: int) -> Response:
    _operator(repo).pulls.hold(number, release=True)
    return _done(f"PR #{number} is no longer on hold.")
