"""Which part of a batch to test next, what may merge, and who is to blame. Pure."""

from collections.abc import Container, Sequence

from msgspec import Struct

from squid_bot.checks.results import TRIES, Attempts, has_passed


class Test(Struct, frozen=True):
    position: int  # in the chain; 0 is main alone


class Cleared(Struct, frozen=True):
    position: int  # the pull requests up to here may merge


class FirstIsGuilty(Struct, frozen=True):
    pass


class MainIsBad(Struct, frozen=True):
    """It fails alone, or `verify` cannot run on it. No pull request is to blame."""


Finding = Test | Cleared | FirstIsGuilty | MainIsBad


def examine(
    chain: Sequence[Attempts], first_repairs_main: bool = False, tries: int = TRIES, may_be_flakes: Container[int] = ()
) -> Finding:
    """`chain` has each link's attempts. What passes merges at once, so a culprit works its way to the front.

    A link among `may_be_flakes` is tried again before it is halved.
    """
    links = range(1, len(chain))
    if passed := [position for position in links if has_passed(chain[position])]:
        return Cleared(passed[-1])
    first_bad = next((position for position in links if chain[position]), None)
    if first_bad is None:
        return Test(len(chain) - 1)
    if first_bad > 1:
        return Test(first_bad if first_bad in may_be_flakes and len(chain[first_bad]) == 1 else first_bad // 2)
    if first_repairs_main:
        return _retry_or_blame(chain[1], tries)
    return _first_or_main(chain[0], chain[1], tries)


def _first_or_main(main: Attempts, first: Attempts, tries: int) -> Finding:
    if any(attempt.verdict == "failed" for attempt in first):
        return _retry_or_blame(first, tries) if has_passed(main) else judge_main(main, tries)
    # It could not run. That is its own fault only if main alone ran between two such attempts.
    since = [attempt for attempt in main if attempt.serial > first[0].serial]
    if has_passed(since):
        return _retry_or_blame(first, TRIES, after=since[-1].serial)
    return judge_main(since, tries)


def _retry_or_blame(attempts: Attempts, tries: int, after: int = 0) -> Finding:
    return FirstIsGuilty() if len(attempts) >= tries and attempts[-1].serial > after else Test(1)


def judge_main(attempts: Attempts, tries: int = TRIES) -> Test | MainIsBad:
    """Of a main that has not passed."""
    return MainIsBad() if len(attempts) >= tries_on_main(tries) else Test(0)


def tries_on_main(tries: int) -> int:
    """A false alarm stops every merge and wakes the owner, so main gets one more than a pull request."""
    return tries + 1
