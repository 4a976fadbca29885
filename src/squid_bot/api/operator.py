"""The handle that a front end holds, with the owner's switches and answers. So every front end acts alike."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from squid_bot.api.board import BoardQueries
from squid_bot.api.history import Notebook, Past
from squid_bot.api.preview import preview
from squid_bot.api.recap import recap
from squid_bot.api.runs import RunQueries
from squid_bot.api.status import StatusQueries
from squid_bot.api.steering import SteeringActions
from squid_bot.api.undo import UndoActions
from squid_bot.api.views import Explanation, OpenQuestion, Preview, Recap
from squid_bot.api.why import explain
from squid_bot.api.work import Issues, LessonActions, Proposals, Pulls, ReceiptQueries
from squid_bot.errors import UsageError
from squid_bot.fleet.loop_locks import PROMOTER, running_loops
from squid_bot.fleet.repository import Repository
from squid_bot.store.questions import FOR_THE_RECORD, OPTION, OWN_WORDS, Choice, Question
from squid_bot.store.states import Cause
from squid_bot.text import one_line

if TYPE_CHECKING:
    from squid_bot.api.stories import Stories

MOST_WORKERS = 1000
PAUSED = "Nothing more launches. Runs in progress finish, and merging goes on."


class FleetControls:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def pause(self) -> None:
        self._repository.store.controls.pause()
        self.wake()

    def resume(self, despite_limits: bool = False) -> str | None:
        """Returns what still holds launches back, if anything."""
        repository, gate = self._repository, self._repository.store.gate.get()
        repository.store.controls.resume(despite_limits)
        self.wake()
        if stop_file := next((path for path in repository.stop_files if path.exists()), None):
            return f"the stop file {stop_file} exists"
        if repository.max_workers == 0:
            return "the number of workers is 0"
        lifted = (Cause.STOP_FILE, Cause.NO_WORKERS, *([Cause.USAGE_LIMIT, Cause.MAX_USAGE] if despite_limits else []))
        is_current = PROMOTER in running_loops(repository.paths) or (gate.until or 0) > repository.clock.now()
        holds = gate.paused and gate.cause and not gate.cause.ends_with_resume and gate.cause not in lifted
        return gate.reason if holds and is_current else None

    def set_workers(self, count: int | None) -> int:
        """None goes back to the config's number. Returns the number now in force."""
        self._repository.store.controls.set_workers(count)
        self.wake()
        return self._repository.max_workers

    def wake(self) -> None:
        self._repository.store.database.after_commit(self._repository.bell.ring)


class Inbox:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def open(self) -> list[Question]:
        return self._repository.store.questions.open()

    def views(self) -> list[OpenQuestion]:
        return list(map(OpenQuestion.of, self.open()))

    def get(self, question_id: int) -> Question | None:
        return self._repository.store.questions.get(question_id)

    def answer(self, question_id: int, reply: str, note: str = "", wake: bool = True) -> Question:
        """The subject that asked applies it in its own turn."""
        if reply == OWN_WORDS.key and not note:
            raise UsageError("there are no words to pass on; write them in the note")
        answered = self._repository.store.questions.answer(question_id, reply, note)
        if wake:
            FleetControls(self._repository).wake()
        return answered

    def promise(self, answered: Question) -> str:
        """What to tell the owner who has just answered."""
        if answered.topic.startswith(FOR_THE_RECORD):
            return "Recorded."
        who = "The fleet" if running_loops(self._repository.paths) else "The next `squid-bot up`"
        return f"{who} will {answered.answer.effect if answered.answer else 'act on it'}."

    def ask(self, question: str, options: Sequence[str], context: str) -> Question:
        """For a script of the owner's. The answer is only recorded."""
        labels = map(one_line, options or ("Yes", "No"))
        choices = tuple(Choice(f"{OPTION}{n}", label, "record this answer") for n, label in enumerate(labels, 1))
        topic = FOR_THE_RECORD + hashlib.sha256(repr((question, options, context)).encode()).hexdigest()[:16]
        return self._repository.store.questions.ask(topic, one_line(question), choices, context=context)


class Operator:
    """An action validates, writes, wakes the scheduler and returns a view. A query changes nothing."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self.identity = repository.identity
        self.name = repository.public_name
        self.folder = repository.root
        self.config = repository.config
        self.config_path = repository.config_path
        self.has_the_fleets_phone = repository.fleet.comms.server is not None
        self.paths = repository.paths
        self.clock = repository.clock
        self.status = StatusQueries(repository)
        self.controls = FleetControls(repository)
        self.inbox = Inbox(repository)
        self.issues = Issues(repository)
        self.pulls = Pulls(repository)
        self.receipts = ReceiptQueries(repository)
        self.runs = RunQueries(repository)
        self.lessons = LessonActions(repository)
        self.proposals = Proposals(repository)
        self.steering = SteeringActions(repository)
        self.undo = UndoActions(repository)
        self.board = BoardQueries(repository, self.status)
        self.past = Past(repository)
        self.notebook = Notebook(repository)

    @property
    def name_in_the_fleet(self) -> str:
        return self._repository.name

    @property
    def stories(self) -> "Stories":
        from squid_bot.api.stories import Stories  # slow to import

        return Stories(self._repository, self.issues, self.pulls, self.steering)

    def why(self, number: int) -> Explanation:
        return explain(self._repository, self.status, number)

    def recap(self, since: float) -> Recap:
        return recap(self._repository, since)

    def preview(self) -> Preview:
        return preview(self._repository, self.status)
