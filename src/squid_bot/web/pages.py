"""Each page, at its address. Reading one changes nothing in the fleet."""

from contextlib import suppress
from typing import Any

from flask import Blueprint, Response, g, render_template, request

from squid_bot.api.board import Board, Card
from squid_bot.api.everywhere import explained
from squid_bot.api.recap import headline_of_all
from squid_bot.api.stories import LIMITS, facts_of
from squid_bot.clock import DAY
from squid_bot.errors import NotFound, Refused, SquidError
from squid_bot.redaction import redact
from squid_bot.web import transcripts
from squid_bot.web.reader import Reader, Subject

pages = Blueprint("pages", __name__)

REPOSITORY = "/r/<repo>"
ISSUE = f"{REPOSITORY}/issues/<int(max=999999999):number>"
COLUMNS = ("queued", "editing", "checking", "waiting", "merged")
ENDINGS = ("merged", "undone", "dropped")
RECAP_DAYS, CHART_DAYS = (1, 7), (30, 7, 90)  # the first is the default
HISTORY_ROWS = 50


def reader_of(repo: str) -> Reader:
    reader: Reader = g.repositories.named(repo)
    g.repo = repo
    return reader


@pages.app_context_processor
def _for_every_page() -> dict[str, Any]:
    names = []
    with suppress(SquidError):  # the page about a damaged list of repositories needs its frame too
        names = g.repositories.names()
    repo = g.repo or (None if g.repositories.are_all else names[0])
    return {"repo": repo, "names": names, "are_all": g.repositories.are_all}


def _choice(name: str, choices: tuple[int, ...]) -> int:
    chosen = request.args.get(name, type=int)
    return chosen if chosen in choices else choices[0]


def _page_number(count: int) -> int:
    return max(1, min(count, request.args.get("page", 1, type=int)))


@pages.get("/")
def start() -> str:
    if not g.repositories.are_all:
        return home(g.repositories.names()[0])
    boards, faults, days = {}, {}, _choice("days", RECAP_DAYS)
    for name in g.repositories.names():
        try:
            boards[name] = g.repositories.named(name).board(days * DAY)
        except Exception as fault:  # it stays with its repository
            faults[name] = redact(explained(fault))
    return _home(boards, faults, days)


@pages.get(f"{REPOSITORY}/")
def home(repo: str) -> str:
    days = _choice("days", RECAP_DAYS)
    return _home({repo: reader_of(repo).board(days * DAY)}, {}, days)


def _home(boards: dict[str, Board], faults: dict[str, str], days: int) -> str:
    columns: dict[str, list[tuple[str, Card]]] = {column: [] for column in COLUMNS}
    for name, board in boards.items():
        for card in board.cards:
            columns[card.column].append((name, card))
    columns["merged"].sort(key=lambda pair: -(pair[1].at or 0))
    return render_template(
        "home.html",
        boards=boards,
        faults=faults,
        columns=columns,
        days=days,
        questions=[(name, it) for name, board in boards.items() for it in board.recap.questions],
        notices=[(name, it) for name, board in boards.items() for it in board.notices],
        headline=headline_of_all([board.recap for board in boards.values()], with_questions=False),
    )


@pages.get(f"{REPOSITORY}/history")
def history(repo: str) -> str:
    text, state = request.args.get("q", "")[:200], request.args.get("state", "")
    wanted = COLUMNS[:-1] if state == "open" else (state,) if state in ENDINGS else (*COLUMNS, *ENDINGS)
    cards = [card for card in reader_of(repo).search(text) if card.column in wanted]
    count = max(1, -(-len(cards) // HISTORY_ROWS))
    page = _page_number(count)
    shown = cards[(page - 1) * HISTORY_ROWS : page * HISTORY_ROWS]
    return render_template(
        "history.html", cards=shown, total=len(cards), text=text, state=state, page=page, count=count
    )


@pages.get(f"{REPOSITORY}/charts")
def charts(repo: str) -> str:
    days = _choice("days", CHART_DAYS)
    return render_template("charts.html", charts=reader_of(repo).charts(days), days=days, spans=sorted(CHART_DAYS))


@pages.get(f"{REPOSITORY}/issues/new")
def new_issue(repo: str) -> str:
    issues = reader_of(repo).operator.issues
    return render_template("new_issue.html", choices=issues.choices())


def _about(reader: Reader, subject: Subject, template: str, **more: object) -> str:
    running = next((run for run in subject.story.runs[-1:] if run.ended_at is None), None)
    so_far = reader.usd_so_far(running) if running else None
    return render_template(template, **vars(subject), running=running, so_far=so_far, **more)


@pages.get(ISSUE)
def issue(repo: str, number: int) -> str:
    reader = reader_of(repo)
    subject = reader.subject(number)
    facts = facts_of(subject.story.receipt) if subject.story.receipt else {}
    return _about(reader, subject, "story.html", receipt_facts=facts, receipt_limits=LIMITS)


@pages.get(f"{ISSUE}/diff")
def diff(repo: str, number: int) -> str:
    reader = reader_of(repo)
    subject = reader.subject(number)
    found = reader.diff(subject)
    return _about(reader, subject, "diff.html", diff=found, page=_page_number(found.page_count))


@pages.get(f"{ISSUE}/diff.patch")
def patch(repo: str, number: int) -> Response:
    reader = reader_of(repo)
    return Response(reader.diff(reader.subject(number)).patch, mimetype="text/plain")


@pages.get(f"{ISSUE}/output")
def output(repo: str, number: int) -> str:
    reader = reader_of(repo)
    subject, before = reader.subject(number), request.args.get("before", type=int)
    runs = subject.story.runs
    run = next((it for it in runs if it.id == request.args.get("run", type=int)), runs[-1] if runs else None)
    before = before if before and 1 < before < 10**9 else None
    lines = reader.output(run, before) if run else []
    return _about(reader, subject, "output.html", run=run, lines=lines, before=before)


@pages.get(f"{ISSUE}/runs/<int:run_id>.log")
def log(repo: str, number: int, run_id: int) -> Response:
    runs = reader_of(repo).operator.runs
    if (run := next((it for it in runs.of(number) if it.id == run_id), None)) is None:
        raise NotFound(f"#{number} has no run {run_id}")
    return Response(transcripts.whole(runs.transcript(run)), mimetype="text/plain")


@pages.get(f"{ISSUE}/edit")
def edit_issue(repo: str, number: int) -> str:
    subject = reader_of(repo).subject(number)
    if subject.texts is None or subject.texts.issue is None:
        raise Refused(subject.outage or f"#{number} is a pull request, and only an issue can be edited here")
    return render_template("edit_issue.html", issue=subject.texts.issue)


@pages.get(f"{ISSUE}/undo")
def undo(repo: str, number: int) -> str:
    reader = reader_of(repo)
    subject = reader.subject(number)
    return render_template("undo.html", why=subject.why, plan=reader.undo_plan(subject.story))
