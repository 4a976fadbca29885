"""What is remembered of main's health."""

from collections.abc import Sequence

from msgspec import Struct

from squid_bot.forge.model import Base, CommitChecks
from squid_bot.integrase.facts import ran_to_its_end, results_on
from squid_bot.store.store import Store
from squid_bot.store.table import Cell
from squid_bot.triage.model import Digest


class Incident(Struct, frozen=True):
    started_at: float
    digest: Digest  # of the red commit that the remedy in hand is for
    culprit: str | None = None
    revert: int | None = None  # a pull request
    reverted: bool = False
    issue: int | None = None
    repairs: int = 0
    rechecked_after: int | None = None  # the repair's run whose getting stuck had the checks run again


class MainHistory(Struct, frozen=True):
    greens: tuple[str, ...] = ()  # the last two commits that CI passed, the newest first
    incident: Incident | None = None

    def unmended(self, base: Base) -> tuple[str, ...]:
        """A failure goes out of view while it is run again, or behind newer commits, but main is no less red."""
        if self.incident is None or not any(commit.checks or commit.runs for commit in base.commits):
            return ()
        digest, shas = self.incident.digest, [commit.sha for commit in base.commits]
        since = base.commits[: shas.index(digest.head_sha) + 1] if digest.head_sha in shas else base.commits
        return tuple(failure.check for failure in digest.failed if failure.run_id and _is_open(failure.check, since))


def _is_open(name: str, commits: Sequence[CommitChecks]) -> bool:
    """The check has no result on any of these, and it is not that main has stopped running it."""
    if any(results_on(commit, name) for commit in commits):
        return False
    began = any(check.state != "skipped" for commit in commits for check in commit.named(name))
    return began or not any(map(ran_to_its_end, commits))


def main_history(store: Store) -> Cell[MainHistory]:
    return Cell(store.database, "main_history", MainHistory)
