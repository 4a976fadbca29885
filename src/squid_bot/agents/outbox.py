"""What an agent leaves for the fleet. Agents never open the database: they write files for the supervisor."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from squid_bot.agents.outcome import Cost
from squid_bot.files import read_untrusted, write_atomically
from squid_bot.store.work import AgentQuestion, Handoff
from squid_bot.text import decoded

T = TypeVar("T")
HANDOFF = "handoff.json"
QUESTION = "question.json"
LESSONS = "lessons.txt"
PROPOSAL = "pull-request.md"
PLAN = "plan.json"
NOTICED = "noticed.txt"
COST = "cost.json"
# Papers that the supervisor puts beside the brief.
LAST_HANDOFF = "last-handoff.md"
KNOWN_LESSONS = "lessons.md"


@dataclass(frozen=True)
class Outbox:
    """The agent's side."""

    folder: Path

    @classmethod
    def of_this_run(cls) -> "Outbox | None":
        folder = os.environ.get("SQUID_BOT_OUTBOX")
        return cls(Path(folder)) if folder else None

    def leave_handoff(self, handoff: Handoff) -> None:
        write_atomically(self.folder / HANDOFF, msgspec.json.encode(handoff))

    def leave_question(self, question: AgentQuestion) -> None:
        write_atomically(self.folder / QUESTION, msgspec.json.encode(question))

    def leave_lesson(self, lesson: str) -> None:
        self._add_line(LESSONS, lesson)

    def leave_proposal(self, text: str) -> None:
        self._add_line(NOTICED, text)

    def _add_line(self, name: str, line: str) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    def paper(self, name: str) -> str:
        path = self.folder.parent / name
        return path.read_text(encoding="utf-8") if path.exists() else ""


@dataclass(frozen=True)
class Left:
    """The supervisor's side. What does not parse was not left."""

    handoff: Handoff | None
    question: AgentQuestion | None
    lessons: list[str]
    proposal: str

    @classmethod
    def parse(cls, files: Mapping[str, str]) -> "Left":
        handoff, question = _decode(files.get(HANDOFF), Handoff), _decode(files.get(QUESTION), AgentQuestion)
        return cls(handoff, question, files.get(LESSONS, "").splitlines(), files.get(PROPOSAL, "").strip())


def reported_cost(outbox: Path) -> Cost | None:
    """What a command says that its run has cost so far."""
    report = _decode(decoded(read_untrusted(outbox / COST, 4000) or b""), Cost)
    return Cost(report.usd) if report and report.usd >= 0 else None


def _decode(text: str | None, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(text or "", type=shape)
    except msgspec.DecodeError:
        return None
