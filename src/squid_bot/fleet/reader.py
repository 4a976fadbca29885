"""Polls the forge once for everyone, and reads it when there is reason to."""

from collections.abc import Callable

from squid_bot.fleet.repository import Repository
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest, Reading
from squid_bot.store.subjects import Kind, Subject


class ForgeReader:
    def __init__(self, repository: Repository, with_issues: bool, with_merges: bool) -> None:
        self._repository = repository
        self._with_issues = with_issues
        self._with_merges = with_merges
        self._read_at = 0.0
        self.longest_gap = repository.config.shepherd.poll_interval_seconds
        self.on_first_contact: Callable[[], object] | None = None  # what could not be done at the start, in an outage
        self.watches = True  # a single pass has no use for knowing what changes next
        self.is_wanted = True  # whether or not the forge shows a change
        self.idle_seconds = 0.0  # the least between two polls, while it has no work
        self.serial = 0  # of the last reading that was begun
        self.latest: Reading | None = None

    @property
    def issues_fault(self) -> Exception | None:
        return self.latest.issues_fault if self.latest else None

    @property
    def seconds_to_next(self) -> float:
        is_idle = self.latest is not None and not (
            self.latest.issues or any(map(_is_ours, self.latest.snapshot.pull_requests))
        )
        return min(max(self._repository.forge.poll_seconds, self.idle_seconds * is_idle), self.longest_gap)

    def read_if_due(self) -> Reading | None:
        repository, forge = self._repository, self._repository.forge
        was_wanted, self.is_wanted = self.is_wanted, False
        try:
            repository.store.database.require_usable()
            if self.on_first_contact:
                self.on_first_contact()
                self.on_first_contact = None
            is_due = was_wanted or repository.clock.now() >= self._read_at + self.longest_gap
            has_changed = self._should_poll(is_due) and forge.poll()
            return self._read() if has_changed or is_due or self.issues_fault else None
        except Exception:
            self.is_wanted = True
            raise

    def _should_poll(self, is_due: bool) -> bool:
        """A poll before a reading that is due anyway only keeps the next poll from reporting the same news.

        That pays for a lone reading, but not while issues are worked on, when one reading follows another.
        """
        if self._repository.forge.home is None:  # the local forge's poll also takes in what happened in git
            return True
        return self.watches and not (is_due and self._with_issues)

    def _read(self) -> Reading:
        repository, forge = self._repository, self._repository.forge
        self.serial += 1
        self._read_at = repository.clock.now()
        if self._with_merges and self.serial == 1:
            repository.integrase.forget_denials()
        merges = repository.integrase.merge_lock.count if self._with_merges else 0
        issues, fault = [], None
        try:
            # Before the pull requests: a merge closes its issue, and must not be mistaken for a person doing so.
            issues = forge.issues(repository.config.promoter.tiers) if self._with_issues else []
        except Exception as error:
            fault = error
        snapshot = forge.snapshot(with_comments=self._with_issues)
        repository.fork_sightings.note(snapshot, self._read_at)
        self.latest = Reading(self.serial, {issue.number: issue for issue in issues}, snapshot, fault, merges)
        return self.latest

    def changed_since(self, before: Reading | None) -> list[Subject]:
        """Issues that have come or gone, and pull requests with a new head."""
        if before is None or self.latest is None:
            return []
        old, new = ({(pr.number, pr.head) for pr in it.snapshot.pull_requests} for it in (before, self.latest))
        issues = (Subject(Kind.ISSUE, number) for number in before.issues.keys() ^ self.latest.issues.keys())
        return [*issues, *(Subject(Kind.PR, number) for number, _ in old ^ new)]


def _is_ours(pr: PullRequest) -> bool:
    return pr.branch.startswith(labels.FLEET_BRANCH_PREFIX) or any(it.startswith(labels.PREFIX) for it in pr.labels)
