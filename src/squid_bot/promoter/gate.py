"""Whether another run may start now. Pure, and it spends no tokens."""

from dataclasses import dataclass

from squid_bot.config.schema import Promoter
from squid_bot.store.work import Gate


@dataclass(frozen=True)
class Conditions:
    now: float
    settings: Promoter
    running: int
    last_launch_at: float = 0
    box_verdict: str = "GREEN"
    box_reason: str = ""
    stop_file: str | None = None


def gate(now: Conditions) -> Gate:
    if now.stop_file:
        return Gate("stop-file", f"the stop file {now.stop_file} exists", paused=True)
    if now.box_verdict == "RED":
        return Gate("box-red", f"the box is RED: {now.box_reason}", paused=True)
    if now.running >= now.settings.max_workers:
        return Gate("full", f"all {now.settings.max_workers} workers are busy")
    if now.now < (until := now.last_launch_at + now.settings.ramp_seconds):
        return Gate("ramp", "launches are spaced out, so that their load can show", until)
    return Gate()
