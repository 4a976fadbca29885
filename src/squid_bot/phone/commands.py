"""What the owner can type. Every reply comes from the store, so none waits for a pass or for the forge."""

import re
from collections import Counter

from squid_bot.clock import HOUR, duration
from squid_bot.config.source import whole_number
from squid_bot.errors import Refused
from squid_bot.phone.fleet import Fleet
from squid_bot.phone.mailbag import REPLY, Letter, Mailbag
from squid_bot.phone.ntfy import Message
from squid_bot.phone.questions import PhoneQuestions
from squid_bot.store.questions import plain
from squid_bot.store.store import LIVE
from squid_bot.text import counted, listing, one_line

STALE_SECONDS = HOUR
MOST_WORKERS = 1000
LISTED = 8
HELP = """status: the fleet now
owner: what waits on you
pause, resume: stop and start launches
workers N: how many run at once
To answer question 3: “3 retry”, or “3 retry: a note”"""
_ANSWER = re.compile(r"\s*(?:answer|question|q)?\s*([0-9]{1,9})[\s.:,]+(\S.*)", re.IGNORECASE | re.DOTALL)
_SWITCHES = ("pause", "resume", "workers")


class Commands:
    def __init__(self, fleet: Fleet, outbox: Mailbag, questions: PhoneQuestions) -> None:
        self._fleet = fleet
        self._store = fleet.store
        self._outbox = outbox
        self._questions = questions

    def obey(self, message: Message) -> bool:
        """Returns whether a switch of the fleet's was moved."""
        if answer := _ANSWER.fullmatch(message.message):
            self._questions.answer(int(answer[1]), answer[2])
            return False
        words = plain(message.message).split()
        moves_a_switch = bool(words) and words[0] in _SWITCHES
        if moves_a_switch and (age := self._fleet.clock.now() - message.time) > STALE_SECONDS:
            raise Refused(f"`{words[0]}` was sent {duration(age)} ago, while nothing listened; send it again")
        self._outbox.post(Letter(REPLY, *self._carry_out(words)))
        return moves_a_switch

    def _carry_out(self, words: list[str]) -> tuple[str, str]:
        """The reply's title and text."""
        match words:
            case ["status"]:
                return f"Status of {self._fleet.name}", self._status()
            case ["owner"]:
                self._questions.send_again()
                return "What waits on you", self._waiting_on_owner()
            case ["pause"]:
                self._store.controls.pause()
                return "Paused", "Nothing more launches. Runs in progress finish, and merging goes on."
            case ["resume"]:
                self._store.controls.resume()
                return "Resumed", self._what_still_holds()
            case ["workers", count]:
                self._store.controls.set_workers(whole_number("workers", count, 0, MOST_WORKERS))
                return f"Workers: {self._workers()}", "Runs in progress finish."
        return "Commands", HELP

    def _workers(self) -> int:
        return self._store.controls.get().workers_or(self._fleet.max_workers)

    def _what_still_holds(self) -> str:
        gate = self._store.gate.get()
        if not self._fleet.is_launching():
            return "But `squid-bot up` is not running."
        if self._workers() == 0:
            return "But the number of workers is 0."
        if gate.paused and gate.cause not in ("paused", "failures", "logged-out", "no-workers"):
            return f"But {gate.reason}."
        return "Launches go on."

    def _status(self) -> str:
        items, pulls = self._store.items.on(LIVE), self._store.pulls.on(LIVE)
        running = [item for item in items if item.state == "running"]
        states = Counter(pull.state for pull in pulls)
        lines = [
            self._launching(),
            f"Running: {len(running)} of {self._workers()}",
            *(f"• #{item.issue} {one_line(item.title, 60)}" for item in running[:LISTED]),
            f"Queued: {sum(item.state == 'queued' for item in items)}",
            f"PRs: {listing(f'{count} {state}' for state, count in states.most_common()) or 0}",
            f"Main: {self._store.main.get().health}",
            f"Questions for you: {len(self._store.questions.open())}",
        ]
        return "\n".join(filter(None, lines))

    def _launching(self) -> str:
        gate, now = self._store.gate.get(), self._fleet.clock.now()
        if not self._fleet.is_launching():
            return "`squid-bot up` is not running."
        if self._store.controls.get().paused:  # which the gate learns only at the next pass
            return "You paused launches."
        if not gate.paused or gate.cause == "paused":
            return ""
        left = (gate.until or now) - now
        return f"Launches wait{f' for {duration(left)}' if left > 0 else ''}: {gate.reason}"

    def _waiting_on_owner(self) -> str:
        questions, agents = self._store.questions.open(), self._store.agents.all()
        held = [f"#{pull.number}" for pull in self._store.pulls.on(LIVE) if pull.state == "held"]
        lines = [
            *(f"Question {question.id}: {one_line(question.question, 120)}" for question in questions),
            *(f"Log {agent.name} in again." for agent in agents if agent.trouble == "logged_out"),
            *([f"{counted(len(held), 'PR')} on hold: {listing(held)}"] if held else []),
            *(["Launches are paused; send `resume`."] if self._store.controls.get().paused else []),
        ]
        return "\n".join(lines) or "Nothing."
