"""Every run ends with a handoff: the agent's own, or one that the supervisor makes from what it can see."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from squid_bot.files import write_atomically
from squid_bot.store.work import Handoff, Run
from squid_bot.text import listing, one_line


@dataclass(frozen=True)
class RunFacts:
    """What the supervisor knows of an ended run without asking the agent."""

    commit: str | None  # holds the files as it left them; None while they have conflict markers
    changed_files: Sequence[str]
    last_edit_at: float
    last_steps: Sequence[str]
    worktree: str
    branch: str | None


def conclude(run: Run, written: Handoff | None, previous: Handoff | None, facts: RunFacts) -> Handoff:
    """The agent's claim of a level is tied to the run's commit only if no file changed after it was made."""
    handoff = written or _from_facts(run, previous, facts)
    if written and run.outcome == "failed":  # which the agent could not know
        handoff = replace(handoff, blockers=f"The run failed: {run.detail}. {written.blockers}".strip())
    claimed = previous or Handoff()
    if written and written.level != "none" and facts.commit and written.written_at >= facts.last_edit_at:
        claimed = replace(written, commit=facts.commit)
    return replace(handoff, level=claimed.level, commit=claimed.commit, worktree=facts.worktree, branch=facts.branch)


def _from_facts(run: Run, previous: Handoff | None, facts: RunFacts) -> Handoff:
    changes = f"Changed {listing(facts.changed_files, 20)}." if facts.changed_files else "Changed no file."
    steps = "".join(f"\n- {one_line(step, 200)}" for step in facts.last_steps)
    finished = run.outcome == "done"
    carry_on = previous.next_step if previous and previous.by_agent else "Read `git diff HEAD`, and carry on."
    if run.spoiled:
        carry_on = "Its changes were set aside, so make them afresh."
    return Handoff(
        summary=changes + (f" Its last steps:\n{steps}" if steps else ""),
        blockers="" if finished else f"The run was cut off: {run.detail}",
        next_step="" if finished else carry_on,
        by_agent=False,
        written_at=run.ended_at or 0,
    )


def render(run: Run) -> str:
    handoff = run.handoff or Handoff()
    facts = {
        "Written by": run.agent if handoff.by_agent else "the supervisor, from git and the event stream",
        "Worktree": handoff.worktree,
        "Branch": handoff.branch or "none yet",
        "Background PIDs": f"{listing(map(str, handoff.pids), 20)} (ended with the run)" if handoff.pids else "none",
        "Claimed verification level": handoff.level + (f", at commit {handoff.commit}" if handoff.commit else ""),
        "Blockers": handoff.blockers or "none",
        "Next step": handoff.next_step or "none",
    }
    lines = "\n".join(f"- {name}: {one_line(value, 2000)}" for name, value in facts.items())
    return f"Handoff of run {run.id} on issue {run.issue}\n\n{lines}\n\n{handoff.summary}".rstrip() + "\n"


def file_away(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / f"handoff-{run.issue}-{run.id}.md", f"# {render(run)}".encode())
