"""What `top` opens over its list: a text to read, a question to answer, a line to type, and the recap."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Input, OptionList, Static
from textual.widgets.option_list import Option

from squid_bot.api import limits
from squid_bot.api.views import OpenQuestion
from squid_bot.errors import SquidError
from squid_bot.text import one_line, printable
from squid_bot.top import rows
from squid_bot.top.source import RecapPage, Source

FOLLOW_SECONDS = 2
BACK = Binding("escape,q", "dismiss", "Back", key_display="esc")


class TextScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [BACK]

    def __init__(self, heading: str, read: Callable[[], str], follow: bool = False) -> None:
        super().__init__()
        self._heading = heading
        self._read = read
        self._follow = follow

    def compose(self) -> ComposeResult:
        yield Static(Text(self._heading), classes="bar")
        yield VerticalScroll(Static("Reading…", id="text"))
        yield Footer()

    def on_mount(self) -> None:
        self._load()

    @work(thread=True)
    def _load(self) -> None:
        try:
            text, again = self._read(), self._follow
        except (SquidError, OSError) as error:
            text, again = str(error), False
        self.app.call_from_thread(self._show, text, again)

    def _show(self, text: str, again: bool) -> None:
        for page in self.query(VerticalScroll):  # none, if it was closed meanwhile
            at_end = page.is_vertical_scroll_end
            page.query_one(Static).update(Text(printable(text)))
            if again:
                self.set_timer(FOLLOW_SECONDS, self._load)
            if again and at_end:
                page.scroll_end(animate=False)


class Answering(Screen[tuple[str, str] | None]):
    """Ends with the choice and the note, or with nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [BACK]
    AUTO_FOCUS = "OptionList"

    def __init__(self, question: OpenQuestion, repository: str) -> None:
        super().__init__()
        self._prefix = repository and f"{repository}/{question.id}: "
        self._question = question

    def compose(self) -> ComposeResult:
        question = self._question
        choices = (
            Option(Text.assemble((one_line(key), "bold"), f": {one_line(effect)}"), key)
            for key, effect in question.effects.items()
        )
        yield Static(Text(self._prefix + printable(question.question)), classes="bar")
        yield VerticalScroll(Static(Text(printable(question.context))))
        yield OptionList(*choices, id="choices")
        yield Input(placeholder="Enter answers. Tab first, to add a note for the agent.", max_length=limits.NOTE)
        yield Footer()

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss((str(event.option_id), self.query_one(Input).value.strip()))


class Choosing(Screen[str | None]):
    """Ends with one of the names, or with nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [BACK]
    AUTO_FOCUS = "OptionList"

    def __init__(self, question: str, names: list[str]) -> None:
        super().__init__()
        self._question = question
        self._names = names

    def compose(self) -> ComposeResult:
        yield Static(Text(self._question), classes="bar")
        yield OptionList(*(Option(Text(name), name) for name in self._names), id="names")
        yield Footer()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(event.option_id)


class Prompt(Screen[str | None]):
    """Ends with the line that was typed, which may be empty, or with nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back", key_display="esc")]
    AUTO_FOCUS = "Input"

    def __init__(self, heading: str, text: str, hint: str, draft: str = "") -> None:
        super().__init__()
        self._heading = heading
        self._text = text
        self._input = Input(draft, placeholder=hint, max_length=limits.NOTE, select_on_focus=False)

    def compose(self) -> ComposeResult:
        yield Static(Text(self._heading), classes="bar")
        yield VerticalScroll(Static(Text(printable(self._text))))
        yield self._input
        yield Footer()

    def on_input_submitted(self) -> None:
        self.dismiss(self._input.value.strip())


class Confirming(Screen[str | None]):
    """Ends with the reason, if one is asked for, or with nothing. Only `y` goes ahead, so no stray Enter does."""

    BINDINGS: ClassVar[list[BindingType]] = [
        ("y", "confirm", "Yes, go ahead"),
        Binding("escape,q,n", "dismiss", "No", key_display="esc"),
    ]
    AUTO_FOCUS = "VerticalScroll"

    def __init__(self, question: str, text: str, takes_a_reason: bool = False) -> None:
        super().__init__()
        self._question = question
        self._text = text
        self._reason = Input(placeholder="y goes ahead. Tab first, to give a reason.", max_length=limits.REASON)
        self._reason.display = takes_a_reason

    def compose(self) -> ComposeResult:
        yield Static(Text(self._question), classes="bar")
        yield VerticalScroll(Static(Text(printable(self._text))))
        yield self._reason
        yield Footer()

    def on_input_submitted(self) -> None:
        self.query_one(VerticalScroll).focus()

    def action_confirm(self) -> None:
        self.dismiss(self._reason.value.strip())


class RecapScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("f", "diff", "Diff"), ("u", "undo", "Undo"), BACK]

    def __init__(self, source: Source, repository: str) -> None:
        super().__init__()
        self._prefix = repository and f"{repository}: "
        self._source = source
        self._rows: list[rows.Row] = []
        self._headline = Static("Reading…", classes="bar")
        self._list = OptionList(id="recap")

    def compose(self) -> ComposeResult:
        yield from (self._headline, self._list, Footer())

    def on_mount(self) -> None:
        self._load()

    @work(thread=True)
    def _load(self) -> None:
        try:
            self.app.call_from_thread(self._show, self._source.recap())
        except (SquidError, OSError) as error:
            self.app.call_from_thread(self._headline.update, Text(one_line(str(error))))

    def _show(self, page: RecapPage) -> None:
        self._rows = list(rows.recap_rows(page))
        self._headline.update(Text.assemble((self._prefix + page.headline, "bold"), ("  in the last 24 h", rows.QUIET)))
        self._list.add_options([Option(row.line, disabled=not row.detail) for row in self._rows])
        self._list.highlighted = next((position for position, row in enumerate(self._rows) if row.detail), None)

    def _chosen_merge(self) -> int | None:
        number = None if self._list.highlighted is None else self._rows[self._list.highlighted].number
        if number is None:
            self.notify("Choose a merge first.")
        return number

    def action_diff(self) -> None:
        if number := self._chosen_merge():
            self.app.push_screen(TextScreen(f"{self._prefix}Diff of #{number}", partial(self._source.diff, number)))

    def action_undo(self) -> None:
        if number := self._chosen_merge():
            self._plan_undo(number)

    @work(thread=True)
    def _plan_undo(self, number: int) -> None:
        try:
            self.app.call_from_thread(self._confirm_undo, number, self._source.undo_plan(number))
        except (SquidError, OSError) as error:
            self.notify(one_line(str(error)), severity="error", markup=False)

    def _confirm_undo(self, number: int, plan: str) -> None:
        def undo(reason: str | None) -> None:
            if reason is not None:
                heading = f"{self._prefix}Undo of PR #{number}"
                self.app.push_screen(TextScreen(heading, partial(self._source.undo, number, reason)))

        if self.is_active:  # else the owner has moved on, and their next key is meant for something else
            self.app.push_screen(Confirming(f"{self._prefix}Undo PR #{number}?", plan, takes_a_reason=True), undo)
