"""Reruns main's checks when they failed for no fault of the code."""

from msgspec import Struct, field
from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import Shepherd
from squid_bot.forge.model import CommitChecks
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.failure_rules import REQUEST_SECONDS
from squid_bot.integrase.recovery.noise import Sorted
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import RerunRequest
from squid_bot.store.questions import Choice
from squid_bot.store.store import Store
from squid_bot.store.table import Cell

TOPIC = "recovery:reruns"
RETRY = Choice("retry", "Try again", "run those checks again, with a fresh budget")


class Requests(Struct, frozen=True):
    commit: str = ""
    made: dict[int, RerunRequest] = field(default_factory=dict)  # by workflow run
    forgiven: dict[int, int] = field(default_factory=dict)


class MainReruns:
    def __init__(self, settings: Shepherd, forge: Forge, store: Store, clock: Clock) -> None:
        self._spacing = settings.rerun_spacing_seconds
        self._forge = forge
        self._store = store
        self._clock = clock
        self._cell = Cell(store.database, "main_reruns", Requests)

    def forgiven(self, commit: CommitChecks) -> dict[int, int]:
        return self._requests(commit).forgiven

    def tend(self, commit: CommitChecks, failures: Sorted) -> Outlook:
        self._ask_or_apply(commit, failures)
        outlooks = []
        for run in (run for run in commit.runs if run.id in failures.to_rerun and run.finished):
            requests, now = self._requests(commit), self._clock.now()
            last = requests.made.get(run.id)
            due = last.at + (REQUEST_SECONDS if last.attempt == run.attempt else self._spacing) if last else now
            if now >= due:
                self._cell.put(replace(requests, made={**requests.made, run.id: RerunRequest(run.attempt, now)}))
                self._forge.ci.rerun_failed(run.id)
                failure = failures.to_rerun[run.id]
                self._store.ledger.add("rerunning", None, f"main's {failure.check} is run again: {failure.reason}")
            outlooks.append(Outlook(True, due))
        return Outlook.joined(outlooks)

    def settle(self) -> None:
        if TOPIC in self._store.questions.live():
            self._store.questions.withdraw(TOPIC, "main no longer fails that way")

    def _ask_or_apply(self, commit: CommitChecks, failures: Sorted) -> None:
        question = self._store.questions.live().get(TOPIC)
        if not failures.hopeless:
            self.settle()
        elif question and question.answer:
            with self._store.transaction():
                self._cell.put(Requests(commit.sha, forgiven={run.id: run.attempt - 1 for run in commit.runs}))
                self._store.questions.mark_applied(question, "main's checks get a fresh budget of reruns")
            for run_id in {failure.run_id for failure in failures.hopeless if failure.needs_owner and failure.run_id}:
                self._forge.ci.rerun_failed(run_id)
        else:
            context = "\n".join(f"{failure.check}: {failure.reason}" for failure in failures.hopeless)
            self._store.questions.ask(TOPIC, "Main's checks cannot run. Try them again?", (RETRY,), context=context)

    def _requests(self, commit: CommitChecks) -> Requests:
        requests = self._cell.get()
        return requests if requests.commit == commit.sha else Requests(commit.sha)
