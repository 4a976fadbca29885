"""The live view and its keys."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static
from textual.widgets.option_list import Option

from squid_bot.clock import MINUTE
from squid_bot.errors import ServiceError, SquidError
from squid_bot.text import one_line
from squid_bot.top import fleet_rows, rows
from squid_bot.top.fleet_source import FleetSource, FleetView
from squid_bot.top.screens import Answering, Choosing, Confirming, Prompt, RecapScreen, TextScreen
from squid_bot.top.source import Source, View

REFRESH_SECONDS = 2
TAKING = "Its agent is stopped, and its work becomes a branch in a worktree of yours. `g` gives it back."


class Target(NamedTuple):
    """What a key acts on. It is fixed when the key is pressed, since the board goes on changing."""

    source: Source
    number: int
    row: rows.Row


class Board(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("l", "log", "Log"),
        ("d", "digest", "Digest"),
        ("f", "diff", "Diff"),
        ("c", "recap", "Recap"),
        ("a", "answer", "Answer"),
        ("s", "steer", "Steer"),
        ("t", "take", "Take"),
        Binding("g", "give", "Give", show=False),  # there is no room in 80 columns, and taking tells of it
        ("p", "pause", "Pause"),
        ("r", "resume", "Resume"),
        ("q", "app.quit", "Quit"),
        Binding("escape", "choose_nothing", show=False),
    ]

    def __init__(self, source: Source | FleetSource) -> None:
        super().__init__()
        self._source = source
        self._is_of_all = isinstance(source, FleetSource)
        self._rows: list[rows.Row] = []
        self._refused_notes: dict[str, str] = {}  # so that they need not be typed again
        self._summary = Static("Reading…", id="summary", classes="bar")
        self._fault = Static(id="fault")
        self._list = OptionList(id="rows")
        self._detail = Static(id="detail")

    def compose(self) -> ComposeResult:
        yield from (self._summary, self._fault, self._list, self._detail, Footer(compact=True))

    def on_mount(self) -> None:
        self._read()

    @work(thread=True)
    def _read(self, keep_on: bool = True) -> None:
        """The next reading is timed from the end of this one, so that a slow forge does not pile them up."""
        pause = REFRESH_SECONDS
        try:
            self.app.call_from_thread(self._show, self._source.view())
        except (SquidError, OSError) as error:
            self.app.call_from_thread(self._show_fault, error)
            pause = MINUTE if isinstance(error, ServiceError) else pause
        if keep_on:
            self.app.call_from_thread(self.set_timer, pause, self._read)

    def _show_fault(self, error: Exception) -> None:
        self._fault.update(Text(one_line(f"Not up to date: {error}")))
        self._fault.display = True

    def _show(self, view: View | FleetView) -> None:
        self._fault.display = False
        chosen, before, width = self._chosen, self._rows, self.app.size.width
        if isinstance(view, FleetView):
            self._summary.update(fleet_rows.summary(view))
            self._rows = list(fleet_rows.all_rows(view, width))
        else:
            self._summary.update(rows.summary(view))
            self._rows = list(rows.rows(view, width))
        if [row.key for row in before] == [row.key for row in self._rows]:  # in place, which keeps the scrolling
            for position, (old, new) in enumerate(zip(before, self._rows, strict=True)):
                if old.line != new.line:
                    self._list.replace_option_prompt_at_index(position, new.line)
        else:
            self._list.clear_options().add_options([Option(row.line, disabled=not row.detail) for row in self._rows])
            positions = {row.key: position for position, row in enumerate(self._rows) if row.detail}
            # Among several, the next key must not meet a repository that the owner did not choose.
            fallback = None if self._is_of_all else min(positions.values(), default=None)
            self._list.highlighted = positions.get(chosen.key if chosen else "", fallback)
        self._show_detail()

    @property
    def _chosen(self) -> rows.Row | None:
        return None if self._list.highlighted is None else self._rows[self._list.highlighted]

    @on(OptionList.OptionHighlighted)
    def _show_detail(self) -> None:
        nothing = "Nothing is queued. Add work with `squid-bot issue add TITLE`."
        hint = "Choose a row with the arrows. A key acts on that row's repository." if self._is_of_all else nothing
        self._detail.update(Text(self._chosen.detail if self._chosen else hint))

    def action_choose_nothing(self) -> None:
        if self._is_of_all:
            self._list.highlighted = None
            self._show_detail()

    @on(OptionList.OptionSelected)
    def _open(self) -> None:
        if self._chosen and self._chosen.question:
            self.action_answer()
        elif self._chosen and self._chosen.key.startswith("pr-"):
            self.action_digest()
        else:
            self.action_log()

    def _source_of(self, repository: str) -> Source | None:
        source = self._source.of(repository) if isinstance(self._source, FleetSource) else self._source
        if source is None:
            self.notify(f"{repository} cannot be read.", severity="error", markup=False)
        return source

    def _target(self) -> Target | None:
        row = self._chosen
        if row is None or not row.number:
            self.notify("Choose an issue or a pull request first.")
            return None
        source = self._source_of(row.repository)
        return Target(source, row.number, row) if source else None

    def _with_a_repository(self, verb: str, action: Callable[[Source, str], object]) -> None:
        """The chosen row's. Without one, the owner is asked which."""

        def go_on(repository: str | None) -> None:
            if repository is not None and (source := self._source_of(repository)):
                action(source, repository)

        if isinstance(self._source, FleetSource) and self._chosen is None:
            self.app.push_screen(Choosing(f"{verb} which repository?", self._source.names()), go_on)
        else:
            go_on(self._chosen.repository if self._chosen else "")

    def action_log(self) -> None:
        self._open_reader("Log", Source.log, follow=True)

    def action_digest(self) -> None:
        self._open_reader("Digest", Source.digest)

    def action_diff(self) -> None:
        self._open_reader("Diff", Source.diff)

    def action_recap(self) -> None:
        self._with_a_repository("Recap", lambda source, name: self.app.push_screen(RecapScreen(source, name)))

    def _open_reader(self, name: str, read: Callable[[Source, int], str], follow: bool = False) -> None:
        if target := self._target():
            source, number, row = target
            self.app.push_screen(TextScreen(f"{name} of {row.subject}", partial(read, source, number), follow))

    def action_steer(self) -> None:
        if not (target := self._target()):
            return
        source, number, row = target

        def steer(note: str) -> str:
            self._refused_notes[row.subject] = note
            promise = source.steer(number, note)
            self._refused_notes.pop(row.subject, None)
            return promise

        def send(note: str | None) -> None:
            if note:
                self._act(partial(steer, note), row.repository)

        hint, draft = "A note for its agent. Enter sends it.", self._refused_notes.get(row.subject, "")
        self.app.push_screen(Prompt(f"Steer {row.subject}", row.detail, hint, draft), send)

    def action_take(self) -> None:
        if not (target := self._target()):
            return
        source, number, row = target

        def take(consent: str | None) -> None:
            if consent is not None:
                self.app.push_screen(TextScreen(f"Taking {row.subject}", partial(source.take, number)))

        self.app.push_screen(Confirming(f"Take {row.subject} over?", TAKING), take)

    def action_give(self) -> None:
        if target := self._target():
            self._act(partial(target.source.give, target.number), target.row.repository)

    def action_answer(self) -> None:
        """The chosen question, or else the oldest in the chosen row's repository."""
        chosen = self._chosen
        candidates = (
            [chosen, *(it for it in self._rows if it.repository == chosen.repository)] if chosen else self._rows
        )
        row = next((it for it in candidates if it.question), None)
        if row is None or row.question is None:
            place = f" in {chosen.repository}" if chosen and chosen.repository else ""
            self.notify(f"There is no open question{place}.", markup=False)
            return
        question, source = row.question, self._source_of(row.repository)

        def send(reply: tuple[str, str] | None) -> None:
            if reply and source:
                self._act(partial(source.answer, question.id, *reply), row.repository)

        if source:
            self.app.push_screen(Answering(question, row.repository), send)

    def action_pause(self) -> None:
        self._with_a_repository("Pause", lambda source, name: self._act(source.pause, name))

    def action_resume(self) -> None:
        self._with_a_repository("Resume", lambda source, name: self._act(source.resume, name))

    @work(thread=True)
    def _act(self, action: Callable[[], str], repository: str) -> None:
        prefix = repository and f"{repository}: "
        try:
            self.notify(prefix + one_line(action()), markup=False)
        except (SquidError, OSError) as error:
            self.notify(prefix + one_line(str(error)), severity="error", markup=False)
        self.app.call_from_thread(self._read, keep_on=False)


class Top(App[None]):
    TITLE = "squid-bot top"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    .bar { background: $panel; padding: 0 1; }
    #summary, #rows { text-wrap: nowrap; text-overflow: ellipsis; }
    #fault { display: none; color: $text-error; padding: 0 1; max-height: 2; }
    #rows { height: 1fr; max-height: 100%; border: none; background: $background; background-tint: transparent; }
    #recap, #names { height: 1fr; max-height: 100%; border: none; }
    #rows > .option-list--option-disabled, #recap > .option-list--option-disabled { color: $foreground; }
    #rows > .option-list--option-highlighted { background: $primary 40%; text-style: none; }
    #detail { height: 4; padding: 0 1; border-top: solid $panel; }
    #choices { height: auto; max-height: 10; }
    VerticalScroll { padding: 0 1; }
    """

    def __init__(self, source: Source | FleetSource) -> None:
        super().__init__()
        self._source = source

    def on_mount(self) -> None:
        self.push_screen(Board(self._source))
