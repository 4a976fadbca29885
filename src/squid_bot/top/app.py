"""The live view and its keys."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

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
from squid_bot.top import rows
from squid_bot.top.screens import Answering, Confirming, Prompt, RecapScreen, TextScreen
from squid_bot.top.source import Source, View

REFRESH_SECONDS = 2
TAKING = "Its agent is stopped, and its work becomes a branch in a worktree of yours. `g` gives it back."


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
    ]

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._rows: list[rows.Row] = []
        self._refused_notes: dict[int, str] = {}  # so that they need not be typed again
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

    def _show(self, view: View) -> None:
        self._fault.display = False
        self._summary.update(rows.summary(view))
        chosen, before, self._rows = self._chosen, self._rows, list(rows.rows(view, self.app.size.width))
        if [row.key for row in before] == [row.key for row in self._rows]:  # in place, which keeps the scrolling
            for position, (old, new) in enumerate(zip(before, self._rows, strict=True)):
                if old.line != new.line:
                    self._list.replace_option_prompt_at_index(position, new.line)
        else:
            self._list.clear_options().add_options([Option(row.line, disabled=not row.detail) for row in self._rows])
            positions = {row.key: position for position, row in enumerate(self._rows) if row.detail}
            self._list.highlighted = positions.get(chosen.key if chosen else "", min(positions.values(), default=None))
        self._show_detail()

    @property
    def _chosen(self) -> rows.Row | None:
        return None if self._list.highlighted is None else self._rows[self._list.highlighted]

    @on(OptionList.OptionHighlighted)
    def _show_detail(self) -> None:
        nothing = "Nothing is queued. Add work with `squid-bot issue add TITLE`."
        self._detail.update(Text(self._chosen.detail if self._chosen else nothing))

    @on(OptionList.OptionSelected)
    def _open(self) -> None:
        if self._chosen and self._chosen.question:
            self.action_answer()
        elif self._chosen and self._chosen.key.startswith("pr-"):
            self.action_digest()
        else:
            self.action_log()

    def action_log(self) -> None:
        self._open_reader("Log", self._source.log, follow=True)

    def action_digest(self) -> None:
        self._open_reader("Digest", self._source.digest)

    def action_diff(self) -> None:
        self._open_reader("Diff", self._source.diff)

    def action_recap(self) -> None:
        self.app.push_screen(RecapScreen(self._source))

    def _open_reader(self, name: str, read: Callable[[int], str], follow: bool = False) -> None:
        if number := self._chosen_number():
            self.app.push_screen(TextScreen(f"{name} of #{number}", partial(read, number), follow))

    def _chosen_number(self) -> int | None:
        number = self._chosen.number if self._chosen else None
        if not number:
            self.notify("Choose an issue or a pull request first.")
        return number

    def action_steer(self) -> None:
        if not (number := self._chosen_number()) or self._chosen is None:
            return

        def steer(note: str) -> str:
            self._refused_notes[number] = note
            promise = self._source.steer(number, note)
            self._refused_notes.pop(number, None)
            return promise

        def send(note: str | None) -> None:
            if note:
                self._act(partial(steer, note))

        hint, draft = "A note for its agent. Enter sends it.", self._refused_notes.get(number, "")
        self.app.push_screen(Prompt(f"Steer #{number}", self._chosen.detail, hint, draft), send)

    def action_take(self) -> None:
        if not (number := self._chosen_number()):
            return

        def take(consent: str | None) -> None:
            if consent is not None:
                self.app.push_screen(TextScreen(f"Taking #{number}", partial(self._source.take, number)))

        self.app.push_screen(Confirming(f"Take #{number} over?", TAKING), take)

    def action_give(self) -> None:
        if number := self._chosen_number():
            self._act(partial(self._source.give, number))

    def action_answer(self) -> None:
        """The chosen question, or else the oldest."""
        question = next((row.question for row in (self._chosen, *self._rows) if row and row.question), None)
        if question is None:
            self.notify("There is no open question.")
            return

        def send(reply: tuple[str, str] | None) -> None:
            if reply:
                self._act(partial(self._source.answer, question.id, *reply))

        self.app.push_screen(Answering(question), send)

    def action_pause(self) -> None:
        self._act(self._source.pause)

    def action_resume(self) -> None:
        self._act(self._source.resume)

    @work(thread=True)
    def _act(self, action: Callable[[], str]) -> None:
        try:
            self.notify(one_line(action()), markup=False)
        except (SquidError, OSError) as error:
            self.notify(one_line(str(error)), severity="error", markup=False)
        self.app.call_from_thread(self._read, keep_on=False)


class Top(App[None]):
    TITLE = "squid-bot top"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    .bar { background: $panel; padding: 0 1; }
    #summary, #rows { text-wrap: nowrap; text-overflow: ellipsis; }
    #fault { display: none; color: $text-error; padding: 0 1; max-height: 2; }
    #rows { height: 1fr; max-height: 100%; border: none; background: $background; background-tint: transparent; }
    #recap { height: 1fr; max-height: 100%; border: none; }
    #rows > .option-list--option-disabled, #recap > .option-list--option-disabled { color: $foreground; }
    #rows > .option-list--option-highlighted { background: $primary 40%; text-style: none; }
    #detail { height: 4; padding: 0 1; border-top: solid $panel; }
    #choices { height: auto; max-height: 10; }
    VerticalScroll { padding: 0 1; }
    """

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source

    def on_mount(self) -> None:
        self.push_screen(Board(self._source))
