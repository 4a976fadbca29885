"""The lines of `top --all`: each repository's own rows, under shared headings and with its name in front."""

from collections.abc import Iterator

from rich.text import Text

from squid_bot.text import counted, one_line
from squid_bot.top import rows
from squid_bot.top.fleet_source import FleetView
from squid_bot.top.rows import BAD, GOOD, QUIET, WARNING, Row
from squid_bot.top.source import View

_HEADINGS = ("Cannot be read", "Questions", "Hosts", "Workers", "Pull requests", "Repositories", "Queue")


def summary(fleet: FleetView) -> Text:
    count = len(fleet.views) + len(fleet.errors) + len(fleet.awaited)
    lines = [Text.assemble((f"{count} {'repository' if count == 1 else 'repositories'}", "bold"), f"  {fleet.usage}")]
    if troubled := sum(bool(rows.warnings(view)) for view in fleet.views.values()):
        lines[0].append(f"  {counted(troubled, 'warning')}", WARNING)
    if view := next(iter(fleet.views.values()), None):
        lines += rows.box_lines(view.status.box)
    return Text("\n").join(lines)


def all_rows(fleet: FleetView, width: int) -> Iterator[Row]:
    """Names are never cut short, as two could then look alike."""
    name_width = max(map(len, [*fleet.views, *fleet.errors, *fleet.awaited]))
    sections: dict[str, list[Row]] = {heading: [] for heading in _HEADINGS}
    for name, error in fleet.errors.items():
        row = Row("repository", Text(f" {one_line(error)}", BAD), one_line(error))
        sections["Cannot be read"].append(_named(row, name, name_width))
    for name, view in fleet.views.items():
        own = rows.sections(view, width - name_width) | {"Repositories": [_repository(view)]}
        for heading, section in own.items():
            sections[heading] += [_named(row, name, name_width) for row in section]
    for name in fleet.awaited:
        sections["Repositories"].append(_named(Row("repository", Text(" reading…", QUIET)), name, name_width))
    return rows.under_headings(sections)


def _repository(view: View) -> Row:
    status, warnings = view.status, Text("; ").join(rows.warnings(view))
    state = (" running    ", GOOD) if status.running else (" not running", WARNING)
    work = f"  workers {len(status.workers)}/{view.max_workers}  today ${view.spent_today:.2f}  "
    detail = f"{one_line(status.repository)}\n{warnings.plain}"
    return Row("repository", Text.assemble(state, (work, QUIET), warnings), detail)


def _named(row: Row, name: str, name_width: int) -> Row:
    if row.question:
        line = Text.assemble((f" {name}/{row.question.id} ", f"bold {WARNING}"), one_line(row.question.question))
    else:
        line = Text.assemble((f" {name:<{name_width}}", "bold"), row.line)
    detail = row.detail and f"{name}: {row.detail}"
    return row._replace(key=f"{row.key}@{name}", line=line, detail=detail, repository=name)
