import asyncio
import html
import json
import re

from msgspec.structs import replace

from squid_bot.agents.run_folder import RunFolder
from squid_bot.api.operator import Operator
from squid_bot.api.views import Worker
from squid_bot.files import locked
from squid_bot.store.launching import Host
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import Choice
from squid_bot.store.work import IssueRecord, Run, Start, Task
from squid_bot.top.app import Top
from squid_bot.top.rows import rows
from squid_bot.top.source import Source, View

CHOICES = (Choice("retry", "Retry", "try again"), Choice("drop", "Drop", "drop [/it]"))


class Terminal:
    def __init__(self, pilot):
        self.press = pilot.press
        self._app = pilot.app

    async def shows(self, *texts):
        """Waits as long as it takes; pytest's own time limit ends a hang."""
        while not all(text in self.text() for text in texts):
            await asyncio.sleep(0.05)

    def text(self):
        picture = self._app.export_screenshot(simplify=True)
        return html.unescape("".join(re.findall(r"<text[^>]*>([^<]*)</text>", picture))).replace("\xa0", " ")


def watch(project, story):
    """At 80x24, with the loops' locks held as `up` holds them."""

    async def run():
        async with Top(Source(Operator(project))).run_test(size=(80, 24), notifications=True) as pilot:
            await story(Terminal(pilot))

    with locked(project.paths.loop_lock("promoter")), locked(project.paths.loop_lock("integrase")):
        asyncio.run(run())


def start_worker(project):
    project.store.items.put(IssueRecord(1, "[red]x[/b] \x1b[2J<&>", "", 0, 0, state="running", run=1, pr=2))
    project.store.runs.put(Run(1, 1, Task(), "claude", Start("", "", (), ""), project.clock.now()))
    content = [{"type": "text", "text": "First [/]"}, {"type": "text", "text": "Reading dates"}]
    reply = {"id": "a", "usage": {"output_tokens": 100_000}, "content": content}
    folder = RunFolder.of(project.paths, 1)
    folder.path.mkdir(parents=True)
    folder.output.write_text(json.dumps({"type": "assistant", "message": reply}) + "\n")


def test_top_shows_work_as_text_and_opens_a_log_and_a_digest(repo):
    project = repo.project()
    start_worker(project)
    project.store.pulls.put(PullRecord(2, "Fix", "abc", 0, "needs-fix", "test failed", report="test_leap[/29] failed"))
    for number in range(3, 60):
        project.store.items.put(IssueRecord(number, "Later", "", 1, number))

    async def story(terminal):
        await terminal.shows("[red]x[/b] <&>", "Reading dates", "~$", "needs-fix", "test failed", "Queue 57", "slots")
        await terminal.press("l")
        await terminal.shows("Log of #1", "First [/]")
        await terminal.press("escape", "down", "enter")
        await terminal.shows("Digest of #2", "test_leap[/29] failed")
        await terminal.press("escape", "end", "d")
        await terminal.shows("#59 has no pull request yet")
        assert "Queue" not in terminal.text()

    watch(project, story)


def test_keys_answer_a_question_pause_and_resume(repo):
    project = repo.project()
    question = project.store.questions.ask("promoter:1", "What now?", CHOICES, context="It failed [twice]")

    async def story(terminal):
        await terminal.shows("What now?")
        await terminal.press("a")
        await terminal.shows("It failed [twice]", "drop: drop [/it]")
        await terminal.press("tab", "q", "enter", "down", "enter")
        await terminal.shows("The fleet will drop [/it].")
        await terminal.press("p")
        await terminal.shows("Paused.")
        assert project.store.controls.get().paused
        await terminal.press("r")
        await terminal.shows("Resumed.")

    watch(project, story)
    answered = project.store.questions.get(question.id)
    assert (answered.answer.key, answered.note, project.store.controls.get().paused) == ("drop", "q", False)


def test_a_fleet_on_several_machines_shows_each_host(repo):
    view = Source(Operator(repo.project())).view()
    worker = Worker(1, "Edit", "claude", "edit", 1, view.now, "", "attic")
    status = replace(view.status, hosts=(Host("attic", "1", "RED", 2, 1, seen_at=view.now - 30),), workers=[worker])
    lines = [" ".join(row.line.plain.split()) for row in rows(View(status, view.now, 2, 0, {}), 80)]
    assert lines[:4] == ["Hosts 1", "attic RED 1/2 running, seen 30 s ago", "Workers 1", "#1 Edit claude attic 0 s"]


def test_without_the_fleet_top_asks_github_only_once_a_minute(repo, clock, github):
    github.start()
    source = Source(Operator(repo.project(clock)))
    source.view()
    asked = github.count()
    clock.sleep(59)
    source.view()
    assert github.count() == asked
    clock.sleep(1)
    source.view()
    assert github.count() > asked


def test_without_a_terminal_top_points_to_status(repo):
    result = repo.run("top")
    assert (result.returncode, "squid-bot status" in result.stderr) == (2, True)
