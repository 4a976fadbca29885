"""Puts the inbox's questions on the phone, takes the answers, and says what became of them."""

import secrets

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.api.views import Question
from squid_bot.clock import HOUR, duration
from squid_bot.errors import NotFound, Refused
from squid_bot.phone.letters import LOUD, NORMAL, QUIET, REPLY, Button, Letter, LetterQueue
from squid_bot.text import one_line, within

TITLE_CHARACTERS = 160
CONTEXT_BYTES = 1000  # `squid-bot inbox` has the rest
MOST_BUTTONS = 3  # ntfy shows no more; any other choice is typed
PAUSE = "pause"

MARKER = "<!-- squid-bot:decision -->"
AWAITED = "An owner decision is awaited."
MADE = "The owner decision was made."
LAPSED = "An owner decision is no longer needed."


class _Sent(Struct, frozen=True):
    question: int
    nonces: tuple[str, ...]  # one for each choice. They are spent when the question is no longer open
    at: float  # the last time
    reminders: int = 0
    answered_here: bool = False
    settled: bool = False  # the owner has been told its end


class _Wake(Struct, frozen=True):
    at: float | None = None


class PhoneQuestions:
    def __init__(self, operator: Operator, outbox: LetterQueue, prefix: str) -> None:
        self._operator = operator
        self._outbox = outbox
        self._prefix = prefix  # of each question's number
        self._wake = operator.notebook.cell("wake", _Wake)
        self._sent = operator.notebook.table(
            "sent-question",
            _Sent,
            key=lambda sent: sent.question,
            shelf=lambda sent: "settled" if sent.settled else "live",
        )

    def follow(self) -> None:
        """Sends what is new or due for a reminder, reports what has ended, and wakes the fleet when it is time."""
        ids = {question.id for question in self._operator.inbox.open()}
        for question_id in sorted(ids | {sent.question for sent in self._sent.on("live")}):
            if self._has_news(question_id):  # looked at twice, so that a quiet round takes no write lock
                with self._operator.notebook.transaction():
                    if question := self._has_news(question_id):
                        (self._send if question.state == "open" else self._settle)(question)
        self.wake_if_due()

    def _has_news(self, question_id: int) -> Question | None:
        question, sent = self._operator.inbox.get(question_id), self._sent.get(question_id)
        if question is None or sent is None:
            return question if question and question.state == "open" else None
        if question.state == "open":
            gap = self._operator.config.comms.remind_hours * HOUR * 2**sent.reminders
            return question if gap and self._operator.clock.now() >= sent.at + gap else None
        return None if question.state == "answered" and sent.answered_here else question

    def _send(self, question: Question) -> None:
        now, before = self._operator.clock.now(), self._sent.get(question.id)
        nonces = before.nonces if before else _new_nonces(question)
        sent = self._sent.put(_Sent(question.id, nonces, now, before.reminders + 1 if before else 0))
        self._outbox.post(_asking(question, sent, self._prefix))

    def _settle(self, question: Question) -> None:
        sent = self._sent.get(question.id)
        assert sent
        self._sent.put(replace(sent, settled=True))
        self._outbox.recall(_thread(question))
        self._outbox.post(_ending(question, NORMAL if sent.answered_here else QUIET, self._prefix))
        self._forget_the_pruned()

    def _forget_the_pruned(self) -> None:
        """Until the inbox forgets a question, a late tap on it is still told what became of it."""
        for sent in self._sent.all():
            if self._operator.inbox.get(sent.question) is None:
                self._sent.delete(sent.question)

    def send_again(self) -> None:
        """For an owner who has swiped them away."""
        for question in self._operator.inbox.open():
            if sent := self._sent.get(question.id):
                self._outbox.post(replace(_asking(question, sent, self._prefix), kind=REPLY))

    def renew_buttons(self) -> None:
        """Makes every button so far worthless, and asks again."""
        for question in self._operator.inbox.open():
            self._sent.delete(question.id)
            self._send(question)

    def choice_for(self, body: str) -> tuple[int, str] | None:
        """The question and the key. A nonce is looked up here, so a tap does only what its button promised."""
        number, _, nonce = body.strip().partition(" ")
        sent = self._sent.get(int(number)) if number.isascii() and number.isdigit() and len(number) < 10 else None
        question = sent and self._operator.inbox.get(sent.question)
        for choice, known in zip(question.choices, sent.nonces, strict=True) if sent and question else ():
            if secrets.compare_digest(known.encode(), nonce.encode()):
                return int(number), choice.key
        return None

    def tap(self, body: str) -> None:
        if chosen := self.choice_for(body):
            self.answer(*chosen)

    def may_be_meant(self, question_id: int) -> bool:
        """By its number alone. The owner may not have seen yet that it has just been withdrawn."""
        if (question := self._operator.inbox.get(question_id)) is None:
            return False
        is_recent = (question.closed_at or 0) > self._operator.clock.now() - HOUR
        return question.state == "open" or (question.state == "withdrawn" and question.answer is None and is_recent)

    def answer(self, question_id: int, reply: str) -> None:
        now = self._operator.clock.now()
        question = self._operator.inbox.answer(question_id, reply, wake=False)
        assert question.answer
        sent = self._sent.get(question_id) or _Sent(question_id, _new_nonces(question), now)
        self._sent.put(replace(sent, answered_here=True))
        delay = 0 if question.answer.key == PAUSE else self._operator.config.comms.wake_delay_seconds
        self._wake.put(_Wake(now + delay))
        when = f"In {duration(delay)} the fleet" if delay else "The fleet"
        who = when if self._operator.status.overview().is_launching else "The next `squid-bot up`"
        self._outbox.recall(_thread(question))
        title = f"Question {self._prefix}{question_id}: got “{question.answer.label}”"
        self._outbox.post(Letter(REPLY, title, f"{who} will {question.answer.effect}.", QUIET, _thread(question)))

    def wake_if_due(self) -> None:
        wake = self._wake.get()
        if wake.at is not None and self._operator.clock.now() >= wake.at:
            self._operator.controls.wake()
            with self._operator.notebook.transaction():
                if self._wake.get() == wake:  # else a tap has just come in
                    self._wake.put(_Wake())


def _new_nonces(question: Question) -> tuple[str, ...]:
    return tuple(secrets.token_urlsafe(18) for _ in question.choices)


def _thread(question: Question) -> str:
    return f"question-{question.id}"


def _asking(question: Question, sent: _Sent, prefix: str) -> Letter:
    name = f"{prefix}{question.id}"
    heading = f"Question {name}: {question.question}"
    promises = "\n".join(f"• {choice.label}: {choice.effect}" for choice in question.choices)
    example = "and your own words" if question.choice_for_own_words else question.choices[0].key
    parts: tuple[str, ...] = (
        question.question if len(heading) > TITLE_CHARACTERS else "",
        within(question.context, CONTEXT_BYTES),
        promises,
        f"Or type {name} {example}",
    )
    pairs = list(zip(question.choices, sent.nonces, strict=True))
    if len(pairs) > MOST_BUTTONS:
        pairs.sort(key=lambda pair: pair[0].key == PAUSE)  # it gives way first, as it settles nothing
        parts = (*parts[:-1], f"{parts[-1]}, or {name} {pairs[-1][0].key}")
    buttons = tuple(Button(choice.label, f"{question.id} {nonce}") for choice, nonce in pairs[:MOST_BUTTONS])
    title = one_line(heading, TITLE_CHARACTERS)
    message = "\n\n".join(filter(None, parts))
    return Letter("question", title, message, LOUD, _thread(question), buttons, number=question.number)


def _ending(question: Question, priority: int, prefix: str) -> Letter:
    """It takes the question's place on the phone, and so removes its buttons."""
    label = question.answer.label if question.answer else ""
    if question.state == "applied":
        title, message = f"done, “{label}”", question.outcome
    elif question.state == "answered":
        title, message = f"answered at the terminal, “{label}”", question.question
    else:
        title = f"“{label}” was not applied" if label else "no answer is needed"
        message = f"It no longer stands: {question.outcome}"
    title = f"Question {prefix}{question.id}: {title}"
    return Letter(REPLY, title, message, priority, _thread(question), number=question.number)


class _Note(Struct, frozen=True):
    number: int
    question: int  # the latest
    says: str = ""


class Notes:
    """Tells the forge's readers that the owner's decision is awaited, and then that it was made.

    Never what it is. One comment on each issue or pull request, which is edited.
    """

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._notes = operator.notebook.table("decision-note", _Note, key=lambda note: note.number)

    def follow(self) -> None:
        awaited = {question.number: question.id for question in self._operator.inbox.open() if question.number}
        for number, question_id in awaited.items():
            note = self._notes.get(number) or _Note(number, 0)
            if note.question != question_id:
                self._notes.put(replace(note, question=question_id))
        for note in self._notes.all():
            if note.number not in awaited:
                question = self._operator.inbox.get(note.question)
                self._write(note.number, MADE if question and question.answer else LAPSED)
                self._notes.delete(note.number)
            elif note.says != AWAITED:
                self._write(note.number, AWAITED)
                self._notes.put(replace(note, says=AWAITED))

    def _write(self, number: int, words: str) -> None:
        try:
            self._operator.pulls.keep_note(number, MARKER, words)
        except (NotFound, Refused) as refusal:  # deleted or locked, which no retry cures
            self._operator.notebook.log_fault(f"#{number} took no note about the owner's decision: {refusal}", number)
