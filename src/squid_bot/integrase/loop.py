"""One pass of integrase: observe, decide, apply."""

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.errors import NotFound, ServiceError, SquidError
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.deadlines import Deadlines
from squid_bot.integrase.decisions import MERGEABILITY_UNKNOWN, Decision, Merge
from squid_bot.integrase.effects import Effects
from squid_bot.integrase.facts import Facts
from squid_bot.integrase.observer import Observer, Reading
from squid_bot.integrase.policy import decide, plan
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import PullRecord
from squid_bot.store.store import LIVE, Store
from squid_bot.triage.digests import Digests

MERGEABILITY_PAUSES = (0, 1, 2, 3, 4)  # seconds before each reading
RETRY_SECONDS = 30


class Integrase:
    name = "integrase"

    def __init__(self, config: Config, forge: Forge, store: Store, clock: Clock) -> None:
        self._forge = forge
        self._store = store
        self._clock = clock
        self._observer = Observer(config.shepherd, forge, store, Digests(forge, store, config), clock)
        self._effects = Effects(forge, store)
        self._deadlines = Deadlines(forge, store, clock)

    def plan(self) -> list[tuple[PullRequest, Decision]]:
        """What a pass would do now, without doing it."""
        reading = self._observer.read()
        return plan(reading.prs, reading.facts)

    def tick(self) -> Outlook:
        reading = self._read()
        if self._deadlines.apply_answers(reading.prs):
            reading = self._read()
        return Outlook.joined([self._handle(*planned, reading.facts) for planned in plan(reading.prs, reading.facts)])

    def _read(self) -> Reading:
        reading = self._observer.read()
        gone = [record for record in self._store.pulls.on(LIVE) if record.number not in reading.facts.records]
        merged = [record for record in gone if self._retire(record)]
        if merged:  # they count toward the cap on unverified merges, so the facts are out of date
            reading = self._observer.read()
        self._note_main(reading)
        return reading

    def _note_main(self, reading: Reading) -> None:
        before, name = self._store.main.get(), reading.facts.base.name
        with self._store.transaction():
            self._store.main.put(reading.main)
            if "red" in (before.health, reading.main.health) and before.health != reading.main.health:
                self._store.ledger.add(f"main-{reading.main.health}", None, f"{name} is {reading.main.health}")

    def _handle(self, pr: PullRequest, decision: Decision, facts: Facts) -> Outlook:
        """A fault with one pull request does not stop the others."""
        try:
            if isinstance(decision, Merge) or decision.state == MERGEABILITY_UNKNOWN:
                return self._merge_if_still_right(pr)
            self._effects.apply(pr, decision, facts)
            return self._deadlines.follow(pr, decision)
        except SquidError as error:
            if isinstance(error, ServiceError) and error.retry_at:
                raise
            self._store.ledger.add_unless_repeated("fault", pr.number, f"PR #{pr.number}: {error}")
            return Outlook(busy=True, wake_at=self._clock.now() + RETRY_SECONDS)

    def _merge_if_still_right(self, stale: PullRequest) -> Outlook:
        """Each merge rests on a reading of its own, because the merges before it have moved main."""
        for pause in MERGEABILITY_PAUSES:
            self._clock.sleep(pause)
            reading = self._observer.read(only=stale.number)
            if not reading.prs:
                return Outlook(busy=True, wake_at=self._clock.now())
            pr, decision = reading.prs[0], decide(reading.prs[0], reading.facts)
            if decision.state != MERGEABILITY_UNKNOWN:
                break
        try:
            self._effects.apply(pr, decision, reading.facts)
        finally:  # an error does not mean that it did not merge
            merged = isinstance(decision, Merge) and self._retire_if_merged(pr.number)
        return Outlook() if merged else self._deadlines.follow(pr, decision)

    def _retire_if_merged(self, number: int) -> bool:
        pr, record = self._forge.pull_request(number), self._store.pulls.get(number)
        if record and pr.state == "merged":
            self._close_record(record, pr)
        return pr.state == "merged"

    def _retire(self, record: PullRecord) -> bool:
        """Ends the record of a pull request that has left the queue. Whether it merged."""
        try:
            pr = self._forge.pull_request(record.number)
        except NotFound:
            pr = None
        self._close_record(record, pr)
        return pr is not None and pr.state == "merged"

    def _close_record(self, record: PullRecord, pr: PullRequest | None) -> None:
        number, main = record.number, self._store.main.get()
        with self._store.transaction():
            self._store.pulls.put(
                replace(record, state="merged" if pr and pr.state == "merged" else "closed", reason="")
            )
            self._deadlines.withdraw(number, "the pull request left the queue")
            if pr and pr.state == "merged":
                commit = pr.merge_commit or pr.head
                self._store.main.put(replace(main, unverified_merges=(*main.unverified_merges, commit)))
                message = f"PR #{number} merged into {pr.base} as {commit[:8]}: {pr.title}"
                self._store.ledger.add("merged", number, message, commit=commit, head=pr.head)
