"""The typed commands that may need git or the forge, which no transaction may wait for.

Each is stored when it arrives, carried out in a thread of its own, and deleted as its reply is stored.
"""

import re
import threading
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.api import undo
from squid_bot.api.operator import Operator
from squid_bot.api.views import UndoPlan
from squid_bot.clock import DAY, HOUR
from squid_bot.errors import Refused, SquidError, UsageError
from squid_bot.phone.letters import REFUSAL, REPLY, Letter, LetterQueue
from squid_bot.phone.recap import in_one_message, title_of
from squid_bot.text import counted, first_lines, one_line, plain

Verb = Literal["recap", "why", "diff", "steer", "undo", "undo-yes", "accept", "decline"]

OFFER_SECONDS = HOUR  # for which an undo that was shown may be confirmed
MOST_FILES, MOST_EVENTS, MOST_OF_A_PLAN = 25, 4, 6
_NUMBER = r"\s+#?(?P<number>[0-9]{1,9})"
_END = r"[\s.!?]*"
_FORMS: dict[Verb, str] = {
    "recap": rf"recap{_END}",
    "why": rf"why{_NUMBER}{_END}",
    "diff": rf"diff{_NUMBER}{_END}",
    "steer": rf"steer{_NUMBER}(?:\s*[:,]\s*|\.?\s+)(?P<text>[^\s:,].*)",
    "undo": rf"undo{_NUMBER}{_END}",
    "undo-yes": rf"undo{_NUMBER}\s+yes(?:[\s.!]*|\s*:(?P<text>.*))",
    "accept": rf"accept{_NUMBER}{_END}",
    "decline": rf"decline{_NUMBER}{_END}",
}
_USAGE = {
    "why": "`why N`",
    "diff": "`diff N`",
    "steer": "`steer N TEXT`",
    "undo": "`undo N`, and then `undo N yes: a reason`",
    "accept": "`accept ID`, with a proposal's number",
    "decline": "`decline ID`, with a proposal's number",
}


class Errand(Struct, frozen=True):
    verb: Verb
    number: int = 0
    text: str = ""  # as it was typed
    id: int = 0

    @property
    def goes_stale(self) -> bool:
        """It was meant for the work as it stood when it was sent."""
        return self.verb in ("steer", "undo-yes")


class _Offer(Struct, frozen=True):
    """An undo that the owner has been shown."""

    number: int
    shown: list[str]
    at: float


def errand_in(typed: str) -> Errand | None:
    for verb, form in _FORMS.items():
        if found := re.fullmatch(form, typed.strip(), re.IGNORECASE | re.DOTALL):
            parts = found.groupdict()
            return Errand(verb, int(parts.get("number") or 0), (parts.get("text") or "").strip())
    if usage := _USAGE.get(plain(typed).partition(" ")[0]):
        raise UsageError(f"send that as {usage}")
    return None


class Errands:
    def __init__(self, operator: Operator, outbox: LetterQueue, prefix: str) -> None:
        self._prefix = prefix  # of each number that the owner is to type
        self._operator = operator
        self._outbox = outbox
        self._waiting = operator.notebook.table("errand", Errand, key=lambda errand: errand.id)
        self._offers = operator.notebook.table("undo-offer", _Offer, key=lambda offer: offer.number)
        self.news = threading.Event()  # set once a new one has been committed

    def add(self, errand: Errand) -> None:
        self._waiting.put(replace(errand, id=self._operator.notebook.next_number("errand")))

    def run(self) -> None:
        """In the order in which they came. After a kill, the one in hand is begun again, which each can bear."""
        for errand in sorted(self._waiting.all(), key=lambda errand: errand.id):
            try:
                self._carry_out(errand)
            except (Refused, UsageError) as refusal:
                self._reply(errand, REFUSAL, str(refusal))
            except Exception as fault:  # it must not hold up those behind it
                cause = str(fault) if isinstance(fault, SquidError) else f"{type(fault).__name__}: {fault}"
                self._reply(errand, f"`{errand.verb.replace('-', ' ')}` failed", f"{cause}\nSend it again.")
            self._outbox.news.set()

    def _reply(self, errand: Errand, title: str, message: str) -> None:
        with self._operator.notebook.transaction():
            if self._waiting.get(errand.id):
                self._waiting.delete(errand.id)
                self._outbox.post(Letter(REPLY, title, message))

    def _carry_out(self, errand: Errand) -> None:
        operator, number = self._operator, errand.number
        match errand.verb:
            case "recap":
                recap = operator.recap(operator.clock.now() - DAY)
                self._reply(errand, title_of(recap, operator.name), in_one_message(recap, "In the last 24 h."))
            case "why":
                self._reply(errand, *self._why(number))
            case "diff":
                self._reply(errand, *self._diff(number))
            case "steer":
                self._steer(errand)
            case "undo" | "undo-yes":
                self._undo(errand)
            case "accept":
                self._reply(errand, f"Proposal {number} accepted", f"Queued as #{operator.proposals.accept(number)}.")
            case "decline":
                operator.proposals.decline(number)
                self._reply(errand, f"Proposal {number} declined", "It is not made again.")

    def _why(self, number: int) -> tuple[str, str]:
        why = self._operator.why(number)
        cost = f", for {why.bill}" if why.bill.usd or why.bill.runs_of_unknown_cost else ""
        lines = [f"{why.state}: {one_line(why.reason, 400)}", f"Next: {one_line(why.next, 400)}"]
        if why.bill.runs:
            lines.append(f"So far: {counted(why.bill.runs, 'run')}{cost}")
        lines += [f"Question {self._prefix}{it.id}: {one_line(it.question, 160)}" for it in why.questions]
        lines += [f"• {one_line(event.message, 160)}" for event in why.events[-MOST_EVENTS:]]
        return f"#{number} {one_line(why.title, 80)}", "\n".join(lines)

    def _diff(self, number: int) -> tuple[str, str]:
        """No line of the code leaves the machine."""
        size = self._operator.steering.size_of_diff(number)
        if not size.paths:
            return f"#{number}: no change", "Nothing has been changed for it."
        return f"#{number}: {size}", "\n".join(first_lines([one_line(path, 120) for path in size.paths], MOST_FILES))

    def _steer(self, errand: Errand) -> None:
        """A note is the one thing that would count twice, so it is stored in the transaction that ends the errand."""

        def reply(promise: str) -> None:
            if self._waiting.get(errand.id) is None:
                raise Refused("the process that took the channel over has passed it on")
            self._reply(errand, f"#{errand.number} steered", promise)

        self._operator.steering.steer(errand.number, errand.text, record=reply)

    def _undo(self, errand: Errand) -> None:
        """A yes counts only for what the owner has just been shown. Otherwise they are shown it now."""
        number, now = errand.number, self._operator.clock.now()
        plan, offer = self._operator.undo.plan(number), self._offers.get(number)
        is_current = offer is not None and offer.shown == _substance_of(plan) and now - offer.at <= OFFER_SECONDS
        if plan.was_done:
            self._reply(errand, REFUSAL, undo.in_words(number, plan))
        elif errand.verb == "undo-yes" and is_current:
            asked = self._operator.undo.ask_for(number, errand.text)
            self._reply(errand, f"Undoing #{number}", undo.promise(number, plan, asked))
        else:
            caveat = (
                "Nothing was changed: this is not what you were last shown.\n\n" if errand.verb == "undo-yes" else ""
            )
            yes = f"undo {self._prefix}{number} yes"
            how = f"To go ahead, send “{yes}”, or “{yes}: a reason”."
            with self._operator.notebook.transaction():
                self._offers.put(_Offer(number, _substance_of(plan), now))
                self._reply(
                    errand, f"Undo #{number}?", f"{caveat}{undo.in_words(number, plan, MOST_OF_A_PLAN)}\n\n{how}"
                )


def _substance_of(plan: UndoPlan) -> list[str]:
    return [*plan.merges, *plan.built_on, *plan.conflicts]
