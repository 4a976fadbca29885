"""What a repository's recent merges show about its checks. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from squid_bot.forge.model import CommitChecks


@dataclass(frozen=True)
class Habits:
    required: tuple[str, ...] = ()  # passed every time
    tolerated: tuple[str, ...] = ()  # failing on something that was merged anyway


def habits_of(heads: Sequence[CommitChecks]) -> Habits:
    """`heads` are newest first. A check counts from when it first appeared, so a newly added one can be required."""
    checked = [head for head in heads if head.checks]
    names = dict.fromkeys(check.name for head in checked for check in head.checks)
    required, tolerated = [], []
    for name in names:
        results = [{check.state for check in head.named(name)} for head in checked]
        since_added = results[: max(age for age, states in enumerate(results) if states) + 1]
        if "failure" in set().union(*results):
            tolerated.append(name)
        elif len(since_added) >= min(3, len(checked)) and all(states == {"success"} for states in since_added):
            required.append(name)
    return Habits(tuple(required), tuple(tolerated))
