"""The lines that `top` shows. Each is a rich `Text`, so a title's brackets are never read as markup."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any, NamedTuple

from rich.text import Text

from squid_bot.api.views import Entry, Host, IssueState, OpenQuestion, PullState, Worker, state_in_words
from squid_bot.clock import duration
from squid_bot.text import one_line, printable
from squid_bot.top.source import RecapPage, View

GOOD, WARNING, BAD, QUIET, ACCENT, YOURS = "#7ccf8a", "#f0b429", "#ff8a65", "#9ea7b3", "#8ccbf0", "#d2a8ff"
_VERDICTS = {"GREEN": GOOD, "YELLOW": WARNING, "RED": BAD}
_STATES: dict[str, str] = {PullState.NEEDS_FIX: BAD, PullState.MERGING: GOOD}
_STATES |= dict.fromkeys((IssueState.ASKING, PullState.BLOCKED, PullState.WAITING_ON_MAIN), WARNING)
_STATES |= {IssueState.SPLIT: ACCENT, IssueState.TAKEN: YOURS, IssueState.UNDONE: BAD}
_RECAP_SECTIONS = {"Worth a look": WARNING, "Undone": _STATES[IssueState.UNDONE]}
_SHOWN_WHEN_EMPTY = ("Workers", "Pull requests", "Queue")
MOST_SLOTS_DRAWN = 12


class Row(NamedTuple):
    key: str  # stays the same from one reading to the next
    line: Text
    detail: str = ""  # empty for a row that cannot be chosen
    number: int | None = None
    question: OpenQuestion | None = None
    repository: str = ""  # its name, on a board of several

    @property
    def subject(self) -> str:
        return f"{self.repository} #{self.number}".lstrip()


def summary(view: View) -> Text:
    status = view.status
    state = ("running", GOOD) if status.running else ("not running", WARNING)
    work = f"  workers {len(status.workers)}/{view.max_workers}  today ${view.spent_today:.2f}"
    lines = [Text.assemble((one_line(status.repository.rpartition("/")[2], 30), "bold"), "  ", state, work)]
    return Text("\n").join([*lines, *box_lines(status.box), *warnings(view)])


def warnings(view: View) -> list[Text]:
    status = view.status
    lines = [Text(one_line(status.complaint), BAD)] if status.complaint else []
    if status.silent_since:
        lines.append(Text(f"the daemon has not been heard from for {duration(view.now - status.silent_since)}", BAD))
    lines += [Text(one_line(str(trouble)), WARNING) for trouble in status.setbacks[:2]]
    if status.paused:
        lines.append(Text(one_line(str(status.paused)), WARNING))
    return lines


def box_lines(box: dict[str, Any]) -> list[Text]:
    reasons = [Text(one_line("; ".join(box["reasons"])), QUIET)] if box["reasons"] else []
    return [_box(box), *reasons]


def _box(box: dict[str, Any]) -> Text:
    held, slots = box["slots_held"], box["slots"]
    drawn = "■" * held + "□" * (slots - held) + " " if slots <= MOST_SLOTS_DRAWN else ""
    parts = [f"slots {drawn}{held}/{slots}" + (f" +{len(box['waiting'])} waiting" if box["waiting"] else "")]
    parts += [f"load {box['load1']:.1f}/{box['cores']}"] if box["load1"] is not None else []
    parts += [f"free {box['mem_avail_gb']:.1f} GB"] if box["mem_avail_gb"] is not None else []
    parts += [f"cpu pressure {box['cpu_psi']:.0f}%"] if box["cpu_psi"] is not None else []
    return Text.assemble("box ", (box["verdict"], f"bold {_VERDICTS[box['verdict']]}"), "  ", "  ".join(parts))


def rows(view: View, width: int) -> Iterator[Row]:
    return under_headings(sections(view, width))


def sections(view: View, width: int) -> dict[str, list[Row]]:
    """What needs the owner comes first, and the queue, which can be long, last."""
    status = view.status
    shown_elsewhere = {worker.number for worker in status.workers}
    queue = [entry for entry in status.queue if entry.number not in shown_elsewhere]
    return {
        "Questions": [_question(question) for question in status.questions],
        "Hosts": [_host(host, view.now, width) for host in status.hosts],
        "Workers": [_worker(worker, view, width) for worker in status.workers],
        "Pull requests": _entries("pr", status.prs, width),
        "Queue": _entries("issue", queue, width),
    }


def under_headings(by_heading: dict[str, list[Row]]) -> Iterator[Row]:
    for name, section in by_heading.items():
        if section or name in _SHOWN_WHEN_EMPTY:
            yield Row(name, Text.assemble((name, f"bold {ACCENT}"), (f" {len(section)}", QUIET)))
            yield from section


def recap_rows(page: RecapPage) -> Iterator[Row]:
    """A merge's row has the number of its pull request, which means that one merge."""
    for heading, entries in page.sections:
        yield Row(heading, Text(heading, f"bold {ACCENT}"))
        for line, pr in entries:
            yield Row(line, Text(indent(printable(line), "  "), _RECAP_SECTIONS.get(heading, "")), line, pr)


def _question(question: OpenQuestion) -> Row:
    line = Text.assemble((f" {question.id:>5} ", f"bold {WARNING}"), one_line(question.question))
    detail = one_line(f"{question.question} {question.context}")
    return Row(f"question-{question.id}", line, detail, question.number, question)


def _host(host: Host, now: float, width: int) -> Row:
    line = Text.assemble(
        " " * 7,
        _cell(host.name, width // 4),
        _cell(host.verdict, 7, _VERDICTS.get(host.verdict, "")),
        (f"{host.running}/{host.capacity} running, seen {duration(max(0, now - host.seen_at))} ago", QUIET),
    )
    return Row(f"host-{host.name}", line)


def _worker(worker: Worker, view: View, width: int) -> Row:
    cost = view.costs.get(worker.run)
    spent = f"{'~' if cost.estimated else ''}${cost.usd:.2f}" if cost else ""
    place = f" on {worker.host}" if worker.host else ""
    age = duration(view.now - worker.started_at)
    line = Text.assemble(
        _number(worker.number),
        _cell(worker.title, width // 4),
        _cell(worker.agent, 7, ACCENT),
        _cell(worker.host or "", width // 10) if view.status.hosts else "",
        f"{age:>7} {spent:>7}  ",
        (one_line(worker.activity), QUIET),
    )
    about = f"#{worker.number} {worker.title} ({worker.task}, run {worker.run}{place})"
    detail = f"{one_line(about)}\n{one_line(worker.activity)}"
    return Row(f"issue-{worker.number}", line, detail, worker.number)


def _entries(kind: str, entries: list[Entry], width: int) -> list[Row]:
    state_width = max((len(state_in_words(entry.state, entry.pr)) for entry in entries), default=0)
    return [
        Row(
            f"{kind}-{entry.number}",
            Text.assemble(
                _number(entry.number),
                _cell(entry.title, width // 4),
                _cell(state_in_words(entry.state, entry.pr), state_width + 1, _STATES.get(entry.state, "")),
                (one_line(entry.reason), QUIET),
            ),
            f"#{entry.number} {one_line(entry.title)}\n{one_line(entry.reason)}",
            entry.number,
        )
        for entry in entries
    ]


def _number(number: int) -> str:
    return f"#{number} ".rjust(7)


def _cell(text: str, width: int, style: str = "") -> Text:
    cell = Text(one_line(text), style)
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell + " "
