"""Where the forge merges only branches that are up to date, pull requests are updated one at a time. Pure.

Each merge puts all others behind again. So only the first in line is updated, and nothing else merges until it has.
"""

from collections.abc import Iterable

from squid_bot.clock import DAY, HOUR
from squid_bot.forge.model import PullRequest
from squid_bot.integrase.check_rules import REQUEST_SECONDS
from squid_bot.integrase.decisions import Decision, UpdateBranch, Wait
from squid_bot.integrase.facts import Facts, Line, fixes_main
from squid_bot.store.pulls import PullRecord
from squid_bot.store.states import PullState, WaitsFor

LOOK_AGAIN_SECONDS = 5


def line_of(records: Iterable[PullRecord], now: float) -> Line:
    """One that is overdue loses its place, so that it holds up no other."""
    timely = [it for it in records if it.patience is None or now < it.since + it.patience]
    first = min((record.number for record in timely if record.first_in_line), default=None)
    return Line(first, tuple(record.number for record in timely if record.state == PullState.BEHIND))


def is_first_after(record: PullRecord, decision: Decision) -> bool:
    if isinstance(decision, UpdateBranch) and decision.to_merge:
        return True
    needs_someone = decision.state.waits_for in (WaitsFor.AGENT, WaitsFor.REVIEW, WaitsFor.PERSON)
    return record.first_in_line and not needs_someone


def behind(pr: PullRequest, facts: Facts) -> Decision | None:
    record, line = facts.record(pr), facts.line
    goes_first = record.first_in_line or fixes_main(pr)
    if line.first is not None and not goes_first:
        return behind_another(line.first, facts)
    if pr.mergeable is None and record.state == PullState.BEHIND:  # as after each merge. It keeps its place
        return Wait(PullState.BEHIND, record.reason, DAY, moves_alone=True, until=facts.now + LOOK_AGAIN_SECONDS)
    if not pr.must_update:
        return None
    if (oldest := min((*line.waiting, pr.number))) != pr.number and not goes_first:
        return behind_another(oldest, facts)
    asked_at, main = record.update_requested_at, facts.base.name
    if asked_at is not None and facts.now < asked_at + REQUEST_SECONDS:
        reason = f"its branch has not yet taken in {main}"
        return Wait(PullState.UPDATING, reason, HOUR, moves_alone=True, until=asked_at + REQUEST_SECONDS)
    return UpdateBranch(f"it is next to merge, and must be up to date with {main}", to_merge=True)


def behind_another(number: int, facts: Facts) -> Wait:
    reason = f"{facts.base.name} takes only branches that are up to date, and #{number} goes first"
    return Wait(PullState.BEHIND, reason, patience=DAY, common_cause="line")
