"""The forge at one time, which every subject's turn shares."""

from collections.abc import Mapping
from dataclasses import dataclass

from squid_bot.forge.model import Issue, Snapshot


@dataclass(frozen=True)
class Reading:
    serial: int
    issues: Mapping[int, Issue]  # those that are queued
    snapshot: Snapshot
    issues_fault: Exception | None = None  # why `issues` is empty. That stops no merge
    merges: int = 0  # the merge lock's count as it began
