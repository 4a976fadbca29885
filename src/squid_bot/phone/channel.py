"""The channel's work, as steps that each return once they are done. `service.py` repeats them."""

from collections.abc import Callable
from datetime import datetime, timezone

import msgspec
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.clock import MINUTE, duration
from squid_bot.errors import Refused, ServiceError, SquidError, UsageError
from squid_bot.phone import alerts
from squid_bot.phone.alerts import SERVER_TROUBLE, Alerts
from squid_bot.phone.commands import Commands
from squid_bot.phone.cursors import Cursors
from squid_bot.phone.link import Link, Unsafe
from squid_bot.phone.mailbag import REPLY, Envelope, Letter, Mailbag
from squid_bot.phone.notes import Notes
from squid_bot.phone.ntfy import Message
from squid_bot.phone.probe import faults_bearing_on
from squid_bot.phone.programs import output_of
from squid_bot.phone.questions import PhoneQuestions
from squid_bot.phone.recap import Recaps

LATE_SECONDS = 5 * MINUTE


class Channel:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.outbox = Mailbag(operator)
        self.questions = PhoneQuestions(operator, self.outbox)
        self.digests = Recaps(operator, self.outbox)
        self._alerts = Alerts(operator, self.outbox)
        self._commands = Commands(operator, self.outbox, self.questions)
        self._cursors = Cursors(operator.notebook)
        self._notes = Notes(operator) if operator.pulls.others_read_along else None
        self.link = (
            Link(operator, self._cursors, self.questions.renew_buttons) if operator.config.comms.server else None
        )
        self.topics = (operator.config.comms.commands_topic, operator.config.comms.answers_topic) if self.link else ()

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
        """The effect, its reply and the cursor are stored together, so a kill neither loses nor repeats one."""
        with self.operator.notebook.transaction():
            if not self._cursors.is_new(topic, message):
                return
            self._cursors.advance(topic, message)
            self._act_on(topic, message)
        self.outbox.news.set()
        self.questions.wake_if_due()

    def _act_on(self, topic: str, message: Message) -> None:
        try:
            if topic == self.operator.config.comms.commands_topic:
                self._commands.obey(message)
            else:
                self.questions.tap(message.message)
        except (Refused, UsageError) as refusal:
            self.outbox.post(Letter(REPLY, "Nothing was changed", str(refusal)))

    def raise_alerts(self) -> None:
        self._alerts.follow([*alerts.present(self.operator), *(self.link.alerts() if self.link else ())])

    def write_notes(self) -> None:
        if self._notes:
            self._notes.follow()

    def send_to_phone(self) -> None:
        """A server that is not private is told that, and nothing else."""
        if (link := self.link) is None:
            return
        link.tend()
        for envelope in self.outbox.due("phone"):
            if link.usable or (link.can_warn and envelope.letter.kind == SERVER_TROUBLE):
                self._publish(link, envelope)

    def _publish(self, link: Link, envelope: Envelope) -> None:
        letter, age = envelope.letter, self.operator.clock.now() - envelope.written_at
        if age >= LATE_SECONDS:
            letter = replace(letter, message=f"(From {duration(age)} ago.) {letter.message}")
        try:
            link.server.publish(letter)
        except (Refused, ServiceError) as fault:
            if isinstance(fault, ServiceError) and link.trusted:
                link.fail(fault)
            else:
                self.outbox.postpone(envelope, str(fault))
        else:
            self.outbox.delivered(envelope)

    def send_to_hook(self) -> None:
        hook = self.operator.config.comms.hook
        if hook is None:
            return
        for envelope in self.outbox.due("hook"):
            try:
                output_of(hook, self.operator.folder, self._as_json(envelope))
            except Refused as failure:
                self.outbox.postpone(envelope, f"the [comms] hook failed: {failure}")
            else:
                self.outbox.delivered(envelope)

    def _as_json(self, envelope: Envelope) -> bytes:
        letter, at = envelope.letter, datetime.fromtimestamp(int(envelope.written_at), timezone.utc)
        fields = {"id": envelope.id, "repository": self.operator.name, "at": at, "kind": letter.kind}
        return msgspec.json.encode({**fields, "title": letter.title, "message": letter.message}) + b"\n"


def _require_private(link: Link, topic: str) -> None:
    """Rights can change without a restart, so the last probe says too little about this message."""
    if faults := faults_bearing_on(link.server, topic):
        raise Unsafe(faults)
