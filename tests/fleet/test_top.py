import asyncio
import html
import json
import re
import threading

from msgspec.structs import replace
from rich.console import Console

from squid_bot.agents.run_folder import RunFolder
from squid_bot.api.everywhere import Everywhere
from squid_bot.api.operator import Operator
from squid_bot.api.views import Entry, Worker
from squid_bot.files import locked
from squid_bot.store.launching import Host
from squid_bot.store.pulls import PullRecord
from squid_bot.store.questions import Choice
from squid_bot.store.work import IssueRecord, Run, Start, Task
from squid_bot.top.app import Top
from squid_bot.top.fleet_source import FleetSource
from squid_bot.top.rows import rows
from squid_bot.top.source import Source, View
from tests.promoter.test_steering import in_mid_run
from tests.promoter.test_undo import merged
from tests.support.several import registered, write_fleet_file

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
    with locked(project.paths.loop_lock("promoter")), locked(project.paths.loop_lock("integrase")):
        watch_without_up(project, story)


def watch_without_up(project, story):
    watch_source(Source(Operator(project)), story)


def watch_source(source, story):
    async def run():
        async with Top(source).run_test(size=(80, 24), notifications=True) as pilot:
            await story(Terminal(pilot))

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


def test_keys_show_the_edit_so_far_steer_take_and_give(repo, tmp_path):
    in_mid_run(repo, tmp_path)
    store = repo.project().store

    async def story(terminal):
        await terminal.shows("Workers 1", "Steer", "Quit")
        await terminal.press("f")
        await terminal.shows("Diff of #1", "+half")
        await terminal.press("escape", "s", "n", "o", "escape", "s", "enter", "s", *"Be [q]uick", "enter")
        await terminal.shows("Its agent is stopped")
        assert [request.text for request in store.requests.all()] == ["Be [q]uick"]
        await terminal.press("t")
        await terminal.shows("Take #1 over?")
        await terminal.press("enter", "n", "g")
        await terminal.shows("you do not have #1")
        await terminal.press("t", "y")
        await terminal.shows("#1 is yours")
        assert (tmp_path / "my project-1/new.txt").read_text() == "half\n"
        await terminal.press("escape")
        await terminal.shows("taken")
        await terminal.press("g")
        await terminal.shows("#1 is the fleet's again.")

    watch_without_up(repo.project(), story)
    assert [request.kind for request in store.requests.all()] == ["give"]


def test_a_note_that_is_refused_need_not_be_typed_again(repo):
    repo.configure()
    repo.project().store.questions.ask("promoter:9", "What now?", CHOICES, number=9)

    async def story(terminal):
        await terminal.shows("What now?")
        await terminal.press("s", *"Use UTC", "enter")
        await terminal.shows("#9")
        await terminal.press("s")
        await terminal.shows("Steer #9", "Use UTC")

    watch_without_up(repo.project(), story)


def test_a_merge_is_undone_from_the_recap_once_its_plan_is_confirmed(repo):
    merged(repo, "echo new > new.txt", "echo other > other.txt")
    repo.commit({"other.txt": "later\n"}, "Build [on] it")
    undos = repo.project().store.undos

    async def story(terminal):
        await terminal.press("c")
        await terminal.shows("Merged 2.", "#3 Edit (PR #4")
        await terminal.press("down", "u")
        await terminal.shows("Undo PR #4?", "Build [on] it", "conflicts in other.txt")
        await terminal.press("enter", "escape", "u")
        await terminal.shows("Undo PR #4?")
        assert undos.all() == []
        await terminal.press("tab", *"Very slow", "enter", "y")
        await terminal.shows("Queued as #5")

    watch_without_up(repo.project(), story)
    assert [(undo.prs, undo.reason) for undo in undos.all()] == [((4,), "Very slow")]


def test_split_and_taken_issues_stand_out_from_the_queue(repo):
    view = Source(Operator(repo.project())).view()
    queue = [Entry(number, "Edit", state, "") for number, state in enumerate(("queued", "split", "taken"), 1)]
    lines = [row.line for row in rows(View(replace(view.status, queue=queue), view.now, 2, 0, {}), 80) if row.number]
    colours = {
        line.get_style_at_offset(Console(), line.plain.index(it.state)).color
        for line, it in zip(lines, queue, strict=True)
    }
    assert len(colours) == 3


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


def test_on_the_board_of_all_each_key_acts_on_the_chosen_rows_repository(tmp_path):
    write_fleet_file("[promoter]\nmax_workers = 3\nmax_day_usd = 40")
    repos = [registered(tmp_path, name) for name in ("api", "web")]
    api, web = (repo.project().store for repo in repos)
    for repo, store in zip(repos, (api, web), strict=True):
        repo.queue("true", "Tidy up")
        store.questions.ask("promoter:1", "What now?", CHOICES)

    def paused():
        return [bool(store.controls.get().paused) for store in (api, web)]

    async def story(terminal):
        await terminal.shows("api/1 What now?", "web/1 What now?", "0 of 3 running, $0.00 of $40", "Queue 2")
        await terminal.press("p")
        await terminal.shows("Pause which repository?")
        await terminal.press("down", "enter")
        await terminal.shows("web: Paused.")
        assert paused() == [False, True]
        await terminal.press("end", "r")
        await terminal.shows("web: Resumed.")
        await terminal.press("s", *"Hi", "enter")
        while not web.requests.all():
            await asyncio.sleep(0.05)
        await terminal.press("a")
        await terminal.shows("web/1: What now?")
        await terminal.press("escape", "home", "down", "enter", "down", "enter")
        await terminal.shows("Questions 1")
        await terminal.press("p")  # the chosen row has gone, and no other takes its place
        await terminal.shows("Pause which repository?")

    watch_source(FleetSource(Everywhere()), story)
    assert (paused(), api.requests.all(), web.requests.all()[0].text) == ([False, False], [], "Hi")
    assert (api.questions.get(1).answer, web.questions.get(1).answer.key) == (None, "drop")


def test_a_repository_that_is_broken_or_hangs_delays_no_other_on_the_board(tmp_path):
    broken, _, sound = (registered(tmp_path, name) for name in ("broken", "hanging", "sound"))
    broken.write({"squid-bot.toml": "["})
    released = threading.Event()

    class WithAHang(Everywhere):
        def open(self, entry):
            if entry.name == "hanging":
                released.wait()
            return super().open(entry)

    async def story(terminal):
        await terminal.shows("Cannot be read 2", "it has not answered", "Repositories 1")
        await terminal.press("home", "p")
        await terminal.shows("not valid TOML", "broken cannot be read")
        sound.queue("true", "Came later")
        await terminal.shows("Came later")
        released.set()
        broken.git("checkout", "squid-bot.toml")
        await terminal.shows("Repositories 3")
        assert "Cannot be read" not in terminal.text()

    watch_source(FleetSource(WithAHang()), story)
