"""What the owner can type. The replies here come from the store, so none waits for a pass or for the forge."""

import re
from collections import Counter

from squid_bot.api.operator import MOST_WORKERS, PAUSED, Operator
from squid_bot.api.views import Cause, IssueState, Overview, PullState
from squid_bot.clock import HOUR, duration
from squid_bot.config.source import whole_number
from squid_bot.errors import Refused
from squid_bot.phone.errands import Errands, errand_in
from squid_bot.phone.letters import REPLY, Letter, LetterQueue
from squid_bot.phone.ntfy import Message
from squid_bot.phone.questions import PhoneQuestions
from squid_bot.text import capitalised, counted, listing, one_line, plain

STALE_SECONDS = HOUR
LISTED = 8
HELP = """status: the fleet now
owner: what waits on you
pause, resume: stop and start launches
workers N: how many run at once
recap: the last 24 hours
why N, diff N: where it stands; its files
steer N TEXT: tell its agent something
undo N: take a merge back, once you confirm
accept ID, decline ID: a proposal
To answer question 3: “3 retry”, or “3 retry: a note”"""
NAMING = "\nName the repository: “web/3 retry”, “why web/12”, “pause web”, or “pause all”"
_ANSWER = re.compile(r"\s*(?:answer|question|q)?\s*([0-9]{1,9})[\s.:,]+(\S.*)", re.IGNORECASE | re.DOTALL)
_SWITCHES = ("pause", "resume", "workers")


def answer_in(typed: str) -> tuple[int, str] | None:
    """The question's number, and the reply."""
    found = _ANSWER.fullmatch(typed)
    return (int(found[1]), found[2]) if found else None


def needs_a_repository(typed: str) -> bool:
    """Unlike what only gets the help text."""
    return errand_in(typed) is not None or plain(typed).partition(" ")[0] in _SWITCHES


class Commands:
    def __init__(
        self, operator: Operator, outbox: LetterQueue, questions: PhoneQuestions, errands: Errands, prefix: str
    ) -> None:
        self._prefix = prefix
        self._operator = operator
        self._outbox = outbox
        self._questions = questions
        self._errands = errands

    def obey(self, message: Message) -> None:
        if answer := answer_in(message.message):
            self._questions.answer(*answer)
            return
        words, age = plain(message.message).split(), self._operator.clock.now() - message.time
        errand = errand_in(message.message)
        goes_stale = errand.goes_stale if errand else bool(words) and words[0] in _SWITCHES
        if goes_stale and age > STALE_SECONDS:
            raise Refused(f"`{words[0]}` was sent {duration(age)} ago, while nothing listened; send it again")
        if errand:
            self._errands.add(errand)
        else:
            self._outbox.post(Letter(REPLY, *self._carry_out(words)))

    def _carry_out(self, words: list[str]) -> tuple[str, str]:
        """The reply's title and text."""
        controls, fleet = self._operator.controls, self._operator.status.overview()
        match words:
            case ["status"]:
                return f"Status of {self._operator.name}", self._status(fleet)
            case ["owner"]:
                self._questions.send_again()
                return "What waits on you", self._waiting_on_owner(fleet) or "Nothing."
            case ["pause"]:
                controls.pause()
                return "Paused", PAUSED
            case ["resume"]:
                still = controls.resume()
                still = still if fleet.is_launching else "`squid-bot up` is not running"
                return "Resumed", f"But {still}." if still else "Launches go on."
            case ["workers", count]:
                workers = controls.set_workers(whole_number("workers", count, 0, MOST_WORKERS))
                return f"Workers: {workers}", "Runs in progress finish."
        return "Commands", HELP + (NAMING if self._prefix else "")

    def survey(self, command: str) -> str:
        """Its part of the reply to `status` or `owner` for all repositories. Empty if it has nothing to say."""
        fleet = self._operator.status.overview()
        if command == "owner":
            self._questions.send_again()
            return self._waiting_on_owner(fleet)
        is_quiet = not (fleet.issues or fleet.prs or self._launching(fleet)) and fleet.main != "red"
        return "" if is_quiet and not self._operator.inbox.open() else self._status(fleet)

    def _status(self, fleet: Overview) -> str:
        running = [entry for entry in fleet.issues if entry.state == IssueState.RUNNING]
        states = Counter(entry.state for entry in fleet.prs)
        lines = [
            self._launching(fleet),
            *(one_line(str(trouble), 160) for trouble in self._operator.status.troubles()[:3]),
            f"Running: {len(running)} of {fleet.max_workers}",
            *(f"• #{entry.number} {one_line(entry.title, 60)}" for entry in running[:LISTED]),
            f"Queued: {sum(entry.state == IssueState.QUEUED for entry in fleet.issues)}",
            f"PRs: {listing(f'{count} {state}' for state, count in states.most_common()) or 0}",
            f"{capitalised(fleet.base_branch)}: {fleet.main}",
            f"Questions for you: {len(self._operator.inbox.open())}",
        ]
        return "\n".join(filter(None, lines))

    def _launching(self, fleet: Overview) -> str:
        gate, now = fleet.gate, self._operator.clock.now()
        if not fleet.is_launching:
            return "`squid-bot up` is not running."
        if fleet.control.paused:  # which the gate learns only in its next turn
            return "You paused launches."
        if not gate.paused or gate.cause == Cause.PAUSED:
            return ""
        left = (gate.until or now) - now
        return f"Launches wait{f' for {duration(left)}' if left > 0 else ''}: {gate.reason}"

    def _waiting_on_owner(self, fleet: Overview) -> str:
        held = [f"#{entry.number}" for entry in fleet.prs if entry.state == PullState.HELD]
        lines = [
            *(f"Question {self._prefix}{it.id}: {one_line(it.question, 120)}" for it in self._operator.inbox.open()),
            *(f"Log {agent.name} in again." for agent in fleet.agents if agent.trouble == "logged_out"),
            *([f"{counted(len(held), 'PR')} on hold: {listing(held)}"] if held else []),
            *(["Launches are paused; send `resume`."] if fleet.control.paused else []),
        ]
        return "\n".join(lines)
