"""Rules about whether a pull request's green checks still say anything about main as it is now."""

from squid_bot.clock import HOUR
from squid_bot.forge import labels
from squid_bot.forge.model import PullRequest
from squid_bot.integrase.decisions import Decision, Wait
from squid_bot.integrase.facts import Facts, fixes_main
from squid_bot.integrase.failure_rules import needs_fix
from squid_bot.store.states import PullState


def blamed(pr: PullRequest, facts: Facts) -> Decision | None:
    """It stands until a new head, or until someone approves this one again."""
    blame = facts.screen.blames.get(pr.number) if facts.screen else None
    approval = pr.labels.get(labels.MERGE)
    if blame is None or blame.head != pr.head or (approval and (approval.at or 0) > blame.at):
        return None
    return needs_fix(blame.digest.failed[0].reason, blame.digest, pr, facts)


def unscreened(pr: PullRequest, facts: Facts) -> Wait | None:
    screen = facts.screen
    if screen is None:
        return None
    turn = [(link.number, link.head) for link in screen.cleared]
    if turn[:1] == [(pr.number, pr.head)]:
        return None
    if (pr.number, pr.head) in turn:
        return Wait(PullState.SCREENED, f"verified, and merges after #{turn[0][0]}", HOUR, moves_alone=True)
    if is_tested_on_tip(pr, facts, screen.tip_since):
        if fixes_main(pr) or not (turn or screen.has_priority):
            return None
        if pr.fork and not facts.settings.verify_forks:
            return Wait(PullState.QUEUED, "a batch that is being verified merges first", 6 * HOUR, moves_alone=True)
    if pr.fork and not facts.settings.verify_forks:
        reason = f"{facts.base.name} has moved, and a fork's code is not run here; update it, or set verify_forks"
        return Wait(PullState.BLOCKED, reason, patience=HOUR)
    if screen.trouble:
        return Wait(PullState.SCREENING, screen.trouble, patience=0, common_cause="verify")
    reason = f"it is being verified together with {facts.base.name} as it is now"
    return Wait(PullState.SCREENING, reason, patience=6 * HOUR, moves_alone=True, common_cause="verify")


def is_tested_on_tip(pr: PullRequest, facts: Facts, tip_since: float) -> bool:
    required = [check for name in facts.required for check in pr.checks.named(name) if check.state == "success"]
    for check in required:
        run = pr.checks.run_of(check)
        if run and run.tested_base:
            on_tip = run.tested_base == facts.base.tip
        elif run:  # a run for a push tests the branch without main
            on_tip = run.event != "push" and run.created_at > tip_since
        else:
            on_tip = (pr.checks.first_seen_at or 0) > tip_since
        if not on_tip:
            return False
    return bool(required)
