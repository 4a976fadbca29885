"""One server's topics, and the repositories that share them. Each message reaches exactly the one it is for."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from squid_bot.api.history import Notebook
from squid_bot.api.operator import Operator
from squid_bot.clock import MINUTE, duration
from squid_bot.errors import NotFound, Refused, ServiceError, SquidError, UsageError
from squid_bot.phone import letters
from squid_bot.phone.addressing import EVERY, addressed, which
from squid_bot.phone.commands import answer_in, needs_a_repository
from squid_bot.phone.desk import Desk
from squid_bot.phone.letters import REFUSAL, REPLY, SERVER_TROUBLE, Alert, Envelope, Letter
from squid_bot.phone.link import Cursors, Link, Unsafe
from squid_bot.phone.ntfy import Message, faults_bearing_on
from squid_bot.redaction import redact
from squid_bot.text import listing, plain

LATE_SECONDS = 5 * MINUTE
LEFT_OUT_PATIENCE_SECONDS = 5 * MINUTE  # the owner may be editing its config
Action = Callable[[Desk], None]


class Channel:
    def __init__(self, operators: Mapping[str, Operator], absent: Mapping[str, str] | None = None) -> None:
        """Both are by name. `absent` has why each of the others on this phone cannot be read."""
        self._absent = absent or {}
        self._names = sorted([*operators, *self._absent])
        several = len(self._names) > 1 or any(it.has_the_fleets_phone for it in operators.values())
        self.desks = [Desk(operator, name, several) for name, operator in operators.items()]
        self.news = threading.Event()  # set once a letter that should not wait has been committed
        for desk in self.desks:
            desk.outbox.news = self.news
        first = self.desks[0].operator
        self._settings = first.config.comms
        self._cursors = Cursors([desk.operator.notebook for desk in self.desks])
        self.link = Link(first, self._cursors, self._renew_buttons) if self._settings.server else None
        self.topics = (self._settings.commands_topic, self._settings.answers_topic) if self.link else ()
        for topic in self.topics:
            self._cursors.agree(topic)

    def _renew_buttons(self) -> None:
        for desk in self.desks:
            with desk.operator.notebook.transaction():
                desk.questions.renew_buttons()

    def catch_up(self) -> None:
        """Takes in what the owner sent while nothing listened."""
        if self.link:
            self.link.tend()
        for topic in self.topics:
            self.listen(topic, follow=False)

    def listen(self, topic: str, follow: bool, wanted: Callable[[], bool] = lambda: True) -> None:
        link, since = self.link, self._cursors.since(topic)
        if link is None or since is None or not link.usable:
            return
        try:
            for message in link.server.messages(topic, since, follow):
                if not (link.trusted and wanted()):
                    return
                if self._cursors.is_new(topic, message):
                    _require_private(link, topic)
                    self.receive(topic, message)
        except SquidError as fault:
            if wanted():
                link.fail(fault)

    def receive(self, topic: str, message: Message) -> None:
        """A cursor is stored with each effect, so a kill neither loses one, nor lets it reach another repository."""
        if not self._cursors.is_new(topic, message):
            return
        try:
            desks, action = self._tap(message) if topic == self._settings.answers_topic else self._typed(message)
        except (Refused, UsageError) as refusal:
            desks, action = self._reply(REFUSAL, str(refusal))
        for desk in desks:
            with self._cursors.handling(desk.operator.notebook, topic, message) as is_new, _refusing(desk):
                if is_new:
                    action(desk)
            desk.errands.news.set()
            desk.questions.wake_if_due()
        self.news.set()
        self._cursors.agree(topic)

    def _tap(self, message: Message) -> tuple[list[Desk], Action]:
        if desks := [desk for desk in self.desks if desk.questions.choice_for(message.message)]:
            return desks[:1], lambda desk: desk.questions.tap(message.message)
        raise Refused("that is not a current button of any question; send `owner` for those that are open")

    def _typed(self, message: Message) -> tuple[list[Desk], Action]:
        name, words = addressed(message.message, self._names)
        if len(self._names) > 1 and name in (None, EVERY) and plain(words) in ("status", "owner"):
            return self.desks[:1], lambda desk: self._survey(plain(words))
        if name is None and len(self._names) > 1 and (answer := answer_in(words)):
            name = self._asker_of(answer[0])
        elif name is None and len(self._names) > 1 and needs_a_repository(words):
            raise which(words, self._names)
        if name and name in self._absent:
            raise Refused(f"{name} cannot be read: {self._absent[name]}")
        desks = [desk for desk in self.desks if name in (desk.name, EVERY)] or self.desks[:1]

        def obey(desk: Desk) -> None:
            if name == EVERY and self._absent and desk is desks[0]:
                missed = f"`{plain(words)}` did not reach {listing(self._absent, 30)}, which cannot be read."
                desk.outbox.post(Letter(REPLY, "Not all were reached", missed, is_about_all=True))
            desk.commands.obey(replace(message, message=words))

        return desks, obey

    def _asker_of(self, question_id: int) -> str:
        """One that cannot be read may have asked it too."""
        names = [*(desk.name for desk in self.desks if desk.questions.may_be_meant(question_id)), *self._absent]
        if len(names) == 1:
            return names[0]
        if not names:
            raise NotFound(f"no repository has an open question {question_id}; send `owner` for those that are open")
        choices = listing((f"{name}/{question_id}" for name in sorted(names)), 30)
        raise UsageError(f"Which question {question_id}? Send it again, beginning with one of {choices}.")

    def _survey(self, command: str) -> None:
        """It changes nothing, so it needs no name."""
        parts = [f"{name}\nIt cannot be read: {why}" for name, why in self._absent.items()]
        quiet = []
        for desk in self.desks:
            text = desk.commands.survey(command)
            if text:
                parts.append(f"{desk.name}\n{text}")
            else:
                quiet.append(desk.name)
        if quiet:
            parts.append(f"Nothing in {listing(quiet, 30)}.")
        title = "Status of the fleet" if command == "status" else "What waits on you"
        self.desks[0].outbox.post(Letter(REPLY, title, "\n\n".join(parts), is_about_all=True))

    def _reply(self, title: str, text: str) -> tuple[list[Desk], Action]:
        return self.desks[:1], lambda desk: desk.outbox.post(Letter(REPLY, title, text, is_about_all=True))

    def raise_alerts(self) -> None:
        """What is wrong with the box, or with an agent's account, is told once and not for each repository."""
        told = set[tuple[str, str]]()
        about_all = [*(self.link.alerts() if self.link else ()), *map(_left_out, self._absent.items())]
        for desk in self.desks:
            with surviving(desk.operator.notebook):
                alerts = [it for it in letters.current_alerts(desk.operator) if (it.kind, it.subject) not in told]
                told |= {(it.kind, it.subject) for it in alerts if it.is_about_all}
                desk.alerts.follow([*alerts, *about_all])
                about_all = []

    def send_to_phone(self) -> None:
        """A server that is not private is told that, and nothing else."""
        if (link := self.link) is None:
            return
        link.tend()
        for desk in self.desks:
            with surviving(desk.operator.notebook):
                for envelope in desk.outbox.due("phone"):
                    if link.usable or (link.can_warn and envelope.letter.kind == SERVER_TROUBLE):
                        _publish(link, desk, envelope)


def _left_out(absence: tuple[str, str]) -> Alert:
    name, why = absence
    return Alert(letters.LEFT_OUT, f"{name} cannot be read", why, name, LEFT_OUT_PATIENCE_SECONDS, is_about_all=True)


def _publish(link: Link, desk: Desk, envelope: Envelope) -> None:
    letter, age = desk.signed(envelope.letter), desk.operator.clock.now() - envelope.written_at
    if age >= LATE_SECONDS:
        letter = replace(letter, message=f"(From {duration(age)} ago.) {letter.message}")
    try:
        link.server.publish(letter, desk.page_for(letter))
    except (Refused, ServiceError) as fault:
        if isinstance(fault, ServiceError) and link.trusted:
            link.fail(fault)
        else:
            desk.outbox.postpone(envelope, str(fault))
    else:
        desk.outbox.delivered(envelope)


@contextmanager
def _refusing(desk: Desk) -> Iterator[None]:
    try:
        yield
    except (Refused, UsageError) as refusal:
        desk.outbox.post(Letter(REPLY, REFUSAL, str(refusal)))


@contextmanager
def surviving(notebook: Notebook) -> Iterator[list[Exception]]:
    """Logs a fault, and puts it in the list."""
    faults: list[Exception] = []
    try:
        yield faults
    except Exception as error:
        faults.append(error)
        cause = str(error) if isinstance(error, SquidError) else f"{type(error).__name__}: {error}"
        with suppress(Exception):  # the fault may be the store's
            notebook.log_fault(f"the phone channel: {redact(cause)}")


def _require_private(link: Link, topic: str) -> None:
    """Rights can change without a restart, so the last probe says too little about this message."""
    if faults := faults_bearing_on(link.server, topic):
        raise Unsafe(faults)
