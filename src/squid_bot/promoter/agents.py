"""Which agent can be used, given how each one's service last answered. Pure."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from squid_bot.agents.outcome import SERVICE_TROUBLE, Outcome
from squid_bot.clock import HOUR, MINUTE
from squid_bot.store.launching import AgentStanding, Gate
from squid_bot.store.states import Cause

GUESSED_LIMIT_SECONDS = HOUR
LOGIN_RETRY_SECONDS = 30 * MINUTE
LONGEST_BACKOFF_SECONDS = 15 * MINUTE
PROVEN_AFTER_SECONDS = 10 * MINUTE  # longer than any of the programs takes to give up on its service


def after_run(standing: AgentStanding, outcome: Outcome, started_at: float, now: float) -> AgentStanding:
    windows = tuple((window.share, window.resets_at) for window in outcome.windows) or standing.windows
    if outcome.kind in SERVICE_TROUBLE:
        reason, until = _pause_for(outcome, standing, now)
        return AgentStanding(
            standing.name, outcome.kind, reason, max(until, standing.until), standing.setbacks + 1, windows
        )
    if started_at >= standing.until:  # a run from before the trouble says nothing about its end
        return AgentStanding(standing.name, windows=windows)
    return replace(standing, windows=windows)


def _pause_for(outcome: Outcome, standing: AgentStanding, now: float) -> tuple[str, float]:
    name = standing.name
    match outcome.kind:
        case "usage_limit" if outcome.resets_at and outcome.resets_at > now:
            return f"{name} is at its usage limit", outcome.resets_at
        case "usage_limit":
            return f"{name} is at its usage limit and gave no end, so the pause is a guess", now + GUESSED_LIMIT_SECONDS
        case "logged_out":
            return f"{name} cannot use its account: {outcome.detail}", now + LOGIN_RETRY_SECONDS
    backoff = min(MINUTE * 2 ** min(standing.setbacks, 8), LONGEST_BACKOFF_SECONDS)
    return f"{name}'s service is {'unreachable' if outcome.kind == 'offline' else 'overloaded'}", now + backoff


def obstacle(standing: AgentStanding, run_ages: Collection[float], max_usage: float, now: float) -> Gate | None:
    """`run_ages` are the seconds for which each of this agent's runs has been going."""
    if standing.trouble and now < standing.until:
        return Gate(Cause[standing.trouble.upper()], standing.reason, standing.until, paused=True)
    if used := [(resets_at, share) for share, resets_at in standing.windows if share >= max_usage and resets_at > now]:
        resets_at, share = max(used)
        return Gate(Cause.MAX_USAGE, f"{standing.name} has used {share:.0%} of its allowance", resets_at, paused=True)
    trials = [age for age in run_ages if now - age >= standing.until]
    if standing.trouble and trials and max(trials) < PROVEN_AFTER_SECONDS:
        return Gate(Cause.TRIAL, f"one run is finding out whether {standing.name} works again")
    return None


def choose(obstacles: Sequence[tuple[str, Gate | None]]) -> str | Gate:
    """The first agent with no obstacle, else the obstacle that ends soonest by itself."""
    if usable := next((name for name, gate in obstacles if gate is None), None):
        return usable
    gates = [gate for _, gate in obstacles if gate]
    soonest = min(gates, key=lambda gate: (gate.cause == Cause.LOGGED_OUT, gate.until or 0))
    return replace(soonest, reason="; ".join(gate.reason for gate in gates))
