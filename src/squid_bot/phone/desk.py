"""One repository's part of the phone: its questions, its commands, its digest and its letters."""

import hashlib
from datetime import datetime, timezone

import msgspec
from msgspec.structs import replace

from squid_bot.api.operator import Operator
from squid_bot.errors import Refused
from squid_bot.phone.commands import Commands
from squid_bot.phone.errands import Errands
from squid_bot.phone.letters import Alerts, Envelope, Letter, LetterQueue
from squid_bot.phone.programs import output_of
from squid_bot.phone.questions import Notes, PhoneQuestions
from squid_bot.phone.recap import Recaps


class Desk:
    def __init__(self, operator: Operator, name: str, is_one_of_several: bool) -> None:
        self.operator = operator
        self.name = name
        self.is_one_of_several = is_one_of_several
        prefix = f"{name}/" if is_one_of_several else ""
        self.outbox = LetterQueue(operator)
        self.questions = PhoneQuestions(operator, self.outbox, prefix)
        self.digests = Recaps(operator, self.outbox, skips_quiet_days=is_one_of_several)
        self.alerts = Alerts(operator, self.outbox)
        self.errands = Errands(operator, self.outbox, prefix)
        self.commands = Commands(operator, self.outbox, self.questions, self.errands, prefix)
        self._notes = Notes(operator) if operator.pulls.others_read_along else None

    def signed(self, letter: Letter) -> Letter:
        """It names its repository, and takes the place of no other's."""
        if not self.is_one_of_several or letter.is_about_all:
            return letter
        is_named = letter.title.startswith(f"Question {self.name}/")
        own = hashlib.sha256(self.operator.paths.root.name.encode()).hexdigest()[:8]
        title = letter.title if is_named else f"{self.name}: {letter.title}"
        return replace(letter, title=title, thread=letter.thread and f"{letter.thread}-{own}")

    def page_for(self, letter: Letter) -> str | None:
        settings = self.operator.config.comms
        return settings.web_url if letter.is_about_all else settings.page_of(self.name, letter.number)

    def write_notes(self) -> None:
        if self._notes:
            self._notes.follow()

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
        link = {"url": page} if (page := self.page_for(letter)) else {}
        return msgspec.json.encode({**fields, "title": letter.title, "message": letter.message, **link}) + b"\n"
