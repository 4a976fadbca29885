"""What an editor is told."""

from squid_bot.store.work import Item, Run
from squid_bot.text import fenced, one_line


def write_brief(item: Item, run: Run) -> str:
    parts = [f"# Issue {item.issue}: {one_line(item.title)}", item.body.strip(), *item.notes]
    if run.start.conflicts:
        parts += ["## Conflicts", "Resolve the conflicts in these files:", fenced("\n".join(run.start.conflicts))]
    elif run.task.report:
        parts += ["## What failed", "Your earlier edit is in place, and it failed. Fix it.", fenced(run.task.report)]
    parts += [
        "## How to work here",
        "Edit the files in this folder. Leave git to the fleet: it commits what you change.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
