"""What the policy would have said about a pull request that has already merged. Pure."""

from msgspec.structs import replace

from squid_bot.config.schema import Shepherd
from squid_bot.forge import labels
from squid_bot.forge.model import Base, CommitChecks, Label, PullRequest
from squid_bot.integrase.decisions import Merge
from squid_bot.integrase.facts import Facts
from squid_bot.integrase.policy import decide
from squid_bot.store.pulls import PullRecord


def refusal_of(pr: PullRequest, settings: Shepherd, base: Base, now: float) -> str | None:
    """Had it been labelled, with main green: main's state at the time can no longer be read."""
    labelled = {labels.MERGE: Label(by_writer=True, at=now)}
    as_it_was = replace(pr, state="open", labels=labelled, mergeable=True, obstacle=None, enqueued=False)
    record = PullRecord(pr.number, pr.title, pr.head, head_seen_at=0)
    facts = Facts(now, settings, replace(base, commits=(CommitChecks(base.tip),)), {pr.number: record})
    decision = decide(replace(as_it_was, ready_at=None), facts)
    return None if isinstance(decision, Merge) else decision.reason
