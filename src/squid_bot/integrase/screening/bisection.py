"""Which tree to verify next, and what the results so far prove. Pure."""

from collections.abc import Sequence

from msgspec import Struct

from squid_bot.checks.trials import TrialResult, has_passed

Attempts = Sequence[TrialResult]


class Test(Struct, frozen=True):
    position: int  # in the chain; 0 is main alone


class Cleared(Struct, frozen=True):
    position: int  # the pull requests up to here may merge


class FirstIsGuilty(Struct, frozen=True):
    pass


class MainIsBad(Struct, frozen=True):
    """It fails alone, or `verify` cannot run on it. No pull request is to blame."""


Finding = Test | Cleared | FirstIsGuilty | MainIsBad


def examine(chain: Sequence[Attempts], first_repairs_main: bool = False) -> Finding:
    """`chain` has each link's attempts. What passes merges at once, so a culprit works its way to the front."""
    links = range(1, len(chain))
    if passed := [position for position in links if has_passed(chain[position])]:
        return Cleared(passed[-1])
    first_bad = next((position for position in links if chain[position]), None)
    if first_bad is None:
        return Test(len(chain) - 1)
    if first_bad > 1:
        return Test(first_bad // 2)
    return _retry_or_blame(chain[1], after=0) if first_repairs_main else _first_or_main(chain[0], chain[1])


def _first_or_main(main: Attempts, first: Attempts) -> Finding:
    if any(attempt.verdict == "failed" for attempt in first):
        return _retry_or_blame(first, after=0) if has_passed(main) else judge_main(main)
    # It could not run. That is its own fault only if main alone ran between two such attempts.
    since = [attempt for attempt in main if attempt.serial > first[0].serial]
    if has_passed(since):
        return _retry_or_blame(first, after=since[-1].serial)
    return judge_main(since)


def _retry_or_blame(attempts: Attempts, after: int) -> Finding:
    return FirstIsGuilty() if len(attempts) >= 2 and attempts[-1].serial > after else Test(1)


def judge_main(attempts: Attempts) -> Test | MainIsBad:
    """Of a main that has not passed. One retry guards against a flake."""
    return MainIsBad() if len(attempts) >= 2 else Test(0)
