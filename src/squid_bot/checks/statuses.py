"""Tells a hosted forge what the checks on this box have found, as commit statuses."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.checks.heads import Heads
from squid_bot.checks.local_checks import LocalChecks
from squid_bot.clock import DAY, Clock
from squid_bot.config.schema import Config
from squid_bot.errors import NotFound, Refused, ServiceError
from squid_bot.forge.model import Check, CheckState
from squid_bot.forge.protocol import Denied, Statuses
from squid_bot.outlook import Outlook
from squid_bot.redaction import for_strangers
from squid_bot.store.database import Database
from squid_bot.store.table import Table
from squid_bot.text import one_line, printable

KEEP_SECONDS = 30 * DAY
GIVE_UP_SECONDS = DAY  # on a commit that nothing waits for any more
MOST_FAULTS_IN_A_TURN = 3  # more are an outage, and each may take its whole time limit
LONGEST_DESCRIPTION = 140
_UNSETTLED = "unsettled"
_WORST_FIRST: tuple[CheckState, ...] = ("failure", "cancelled", "pending", "success")


class Post(Struct, frozen=True):
    """The last status of one name on one commit. It is stored before it is sent, and again once it was heard."""

    commit: str
    name: str
    pr: int | None
    state: CheckState
    job_id: int | None
    at: float
    heard: bool = False


class _Result(NamedTuple):
    pr: int | None
    check: Check


class StatusPosts:
    def __init__(
        self, statuses: Statuses, checks: LocalChecks, config: Config, database: Database, clock: Clock
    ) -> None:
        self._statuses = statuses
        self._checks = checks
        self._config = config
        self._clock = clock
        self._transaction = database.transaction
        self._posts = Table(database, "status_post", Post, lambda it: _key(it.commit, it.name), _shelf)
        self._prune_at = 0.0

    def has_posted(self, commit: str, name: str) -> bool:
        return self._posts.get(_key(commit, name)) is not None

    def has_heard_of_a_pass(self, commit: str, name: str) -> bool:
        post = self._posts.get(_key(commit, name))
        return post is not None and post.heard and post.state == "success"

    def take_turn(self, heads: Heads, base_commits: Iterable[str]) -> Outlook:
        """Sends whatever the forge has yet to hear. One that it declines keeps no other from being sent."""
        current = [*((pull.head, pull.number) for pull in heads.pulls), *((commit, None) for commit in base_commits)]
        in_use = {commit for commit, _ in current}
        due = self._note_what_is_due(current)
        faults: list[ServiceError | Refused | NotFound] = []
        for post, check in sorted(due, key=lambda it: it[0].commit not in in_use):
            try:
                self._send(post, check)
            except (ServiceError, Refused, NotFound) as fault:
                if post.commit not in in_use and self._is_hopeless(post, fault):
                    self._posts.delete(_key(post.commit, post.name))
                    continue
                faults.append(fault)
                if len(faults) == MOST_FAULTS_IN_A_TURN or getattr(fault, "retry_at", None):
                    break
        if faults:
            raise _for_the_owner(faults[0])
        self._prune(in_use)
        return Outlook(has_news=any(post.pr and post.state == "success" for post, _ in due))

    def _note_what_is_due(self, current: list[tuple[str, int | None]]) -> list[tuple[Post, Check]]:
        results = self._results_on(current)
        for old in self._posts.on(_UNSETTLED):  # even if it has left the reading, so that none stays pending
            place = (old.commit, old.name)
            if place not in results:
                cut_off = _Result(old.pr, Check(old.name, "cancelled"))
                results[place] = self._results_on([(old.commit, old.pr)]).get(place, cut_off)
        due = []
        for (commit, name), (pr, check) in results.items():
            post = self._posts.get(_key(commit, name))
            if post is None or not _says_the_same(post, check):
                post = self._posts.put(Post(commit, name, pr, check.state, check.job_id, self._clock.now()))
            if not post.heard:
                due.append((post, check))
        return due

    def _results_on(self, commits: Iterable[tuple[str, int | None]]) -> dict[tuple[str, str], _Result]:
        """Where two pull requests share a head, the worse result is the commit's. A skipped check has none."""
        found: dict[tuple[str, str], list[_Result]] = {}
        for commit, pr in commits:
            for check in self._checks.results(commit, pr).checks:
                if check.state in _WORST_FIRST:
                    found.setdefault((commit, check.name), []).append(_Result(pr, check))
        return {place: min(each, key=lambda it: _WORST_FIRST.index(it.check.state)) for place, each in found.items()}

    def _send(self, post: Post, check: Check) -> None:
        # Redacted before it is cut, since half a secret is no longer recognised.
        description = one_line(for_strangers(printable(self._describe(check))), LONGEST_DESCRIPTION)
        self._statuses.post(post.commit, post.name, post.state, description)
        self._posts.put(replace(post, heard=True))

    def _describe(self, check: Check) -> str:
        if check.state == "pending":
            return "Queued or running"
        if check.state == "success":
            return "Passed"
        if check.state == "cancelled":
            return "Stopped before it had a result"
        if check.conclusion == "timed_out":
            return "Timed out"
        if not (check.url and Path(check.url).is_file()):
            return "Failed"
        from squid_bot.triage.classify import digest_log  # slow to import

        failure = digest_log(Path(check.url), check.name, self._config)
        others = len(failure.tests) + failure.more_tests - 1
        tests = [failure.tests[0] + (f" and {others} more" if others > 0 else "")] if failure.tests else []
        return ": ".join(["Failed", *tests, *failure.errors[:1]])

    def _is_hopeless(self, post: Post, fault: Exception) -> bool:
        return not isinstance(fault, ServiceError) or self._clock.now() - post.at > GIVE_UP_SECONDS

    def _prune(self, in_use: set[str]) -> None:
        now = self._clock.now()
        if now < self._prune_at:
            return
        self._prune_at = now + DAY
        with self._transaction():
            for post in self._posts.all():
                if post.at < now - KEEP_SECONDS and post.commit not in in_use:
                    self._posts.delete(_key(post.commit, post.name))


def _key(commit: str, name: str) -> str:
    return f"{commit}:{name}"


def _shelf(post: Post) -> str:
    return "" if post.heard and post.state != "pending" else _UNSETTLED


def _says_the_same(post: Post, check: Check) -> bool:
    """Another job's failure may have another cause."""
    return post.state == check.state and (check.state != "failure" or post.job_id == check.job_id)


def _for_the_owner(fault: Exception) -> Exception:
    """An outage is waited out. A missing permission is not, so it becomes a question at once."""
    if isinstance(fault, ServiceError) and not isinstance(fault, Denied):
        return fault
    return Refused(f"cannot post the results of checks: {fault}")
