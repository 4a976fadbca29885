"""Which commits are to be checked on this box."""

from collections.abc import Iterable
from typing import NamedTuple

from squid_bot.forge import labels
from squid_bot.forge.local.forge import Branches
from squid_bot.forge.local.records import LocalRecords
from squid_bot.forge.model import PullRequest, Snapshot
from squid_bot.store.pulls import PullRecord


class PullHead(NamedTuple):
    number: int
    branch: str
    head: str
    draft: bool
    may_start: bool = True  # if not, a run that it already has goes on, and it gets no other
    fixes_main: bool = False


class Heads(NamedTuple):
    base: str
    tip: str
    pulls: tuple[PullHead, ...]


def on_the_local_forge(branches: Branches, records: LocalRecords) -> Heads:
    tips = branches.tips()
    pulls = (pull for pull in records.pulls.on("open") if pull.branch in tips)
    heads = tuple(
        PullHead(pull.number, pull.branch, tips[pull.branch], pull.draft, fixes_main=labels.FIXES_MAIN in pull.labels)
        for pull in pulls
    )
    return Heads(branches.base, tips[branches.base], heads)


def in_snapshot(snapshot: Snapshot, verify_forks: bool, records: Iterable[PullRecord] = ()) -> Heads:
    """A pull request that could not be read whole may be a fork's, or may be as it was.

    What a fork pushes after its approval has been read by nobody. `records` know which push was the bot's own update.
    """
    updates = {(record.number, record.head) for record in records if record.inherits_approval}
    base, heads = snapshot.base, []
    for pr in snapshot.pull_requests:
        if pr.checks.unreadable:
            heads.append(PullHead(pr.number, pr.branch, pr.head, pr.draft, may_start=False))
        elif is_wanted(pr, base.name) and why_not_run(pr, verify_forks) is None:
            is_trusted = not pr.fork or pr.is_older_than_its_approval or (pr.number, pr.head) in updates
            fixes_main = pr.has_from_a_writer(labels.FIXES_MAIN)
            heads.append(PullHead(pr.number, pr.branch, pr.head, pr.draft, is_trusted, fixes_main))
    return Heads(base.name, base.tip, tuple(heads))


def is_wanted(pr: PullRequest, base: str) -> bool:
    """The fleet's own, and those that it has been asked to look after."""
    is_the_fleets = pr.branch.startswith(labels.FLEET_BRANCH_PREFIX) and not pr.fork
    is_labelled = any(name.startswith(labels.PREFIX) for name in pr.labels)
    return pr.state == "open" and pr.base == base and (is_the_fleets or is_labelled)


def why_not_run(pr: PullRequest, verify_forks: bool) -> str | None:
    if not pr.fork:
        return None
    if not verify_forks:
        return "a fork's code is not run on this box; set verify_forks, or push it to a branch of the repository"
    if not pr.has_from_a_writer(labels.MERGE):
        return f"a fork's code is run only once someone with write access has set {labels.MERGE}"
    return None
