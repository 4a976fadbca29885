"""What `top` opens over its list: a text to read, and a question to answer."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Input, OptionList, Static
from textual.widgets.option_list import Option

from squid_bot.api.views import OpenQuestion
from squid_bot.errors import SquidError
from squid_bot.text import one_line, printable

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

    def __init__(self, question: OpenQuestion) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        question = self._question
        choices = (
            Option(Text.assemble((one_line(key), "bold"), f": {one_line(effect)}"), key)
            for key, effect in question.effects.items()
        )
        yield Static(Text(printable(question.question)), classes="bar")
        yield VerticalScroll(Static(Text(printable(question.context))))
        yield OptionList(*choices, id="choices")
        yield Input(placeholder="Enter answers. Tab first, to add a note for the agent.", max_length=4000)
        yield Footer()

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).focus()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss((str(event.option_id), self.query_one(Input).value.strip()))
