"""How much of the day's money a run may have. Pure.

A run's budget is reserved before it starts, and it is stopped there. An edit is worth nothing until it is reviewed, so
editing runs leave enough for the reviews and a fix of the work that is in hand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from squid_bot.config.schema import PromoterSettings

FIRST_GUESS_AT_A_REVIEW_USD = 2


@dataclass(frozen=True)
class Purse:
    settings: PromoterSettings
    spent: float = 0  # today. A run of unknown cost counts as its budget
    overshoot: float = 0  # the part of that by which runs' last replies passed their budgets
    reserved: float = 0  # for runs that are going
    edits: Sequence[float] = ()  # what recent ones cost
    reviews: Sequence[float] = ()
    kept_elsewhere: float = 0  # for other repositories' reviews
    is_the_fleets: bool = False

    @property
    def cap_in_words(self) -> str:
        cap = f"${self.settings.max_day_usd:g}"
        return f"the fleet's {cap} for the day" if self.is_the_fleets else f"the day's {cap}"

    @property
    def left(self) -> float:
        return self.settings.max_day_usd - self.spent - self.reserved

    @property
    def for_one_review(self) -> float:
        day = self.settings.max_day_usd
        guess = 1.5 * max(self.reviews) if self.reviews else min(FIRST_GUESS_AT_A_REVIEW_USD, day / 10)
        return min(guess, self.settings.max_run_usd, day / 4)

    def kept_for(self, reviews: int) -> float:
        """With some to spare, for one that fails and is run again."""
        spare = max(self.for_one_review, 0.03 * self.settings.max_day_usd)
        return reviews * self.for_one_review + spare if reviews else 0


def for_a_review(purse: Purse, other_reviews: int) -> float | None:
    """What was kept back for it is its own, even if an edit's last reply has eaten into that."""
    available = purse.left + purse.overshoot
    wanted = max(purse.for_one_review, purse.left - purse.kept_for(other_reviews + 1))
    enough = min(median(purse.reviews or [purse.for_one_review]), purse.for_one_review)
    return _if_enough(min(wanted, available, purse.settings.max_run_usd), enough)


def for_an_edit(purse: Purse, reviews: int, free_workers: int, keeps_a_fix: bool) -> float | None:
    """`reviews` includes its own. None if so little is left that it would most likely be cut off."""
    most, whole_day = purse.settings.max_run_usd, purse.settings.max_day_usd - purse.kept_for(reviews)
    usual = median(purse.edits) if purse.edits else most / 4
    available = (
        purse.left - purse.kept_elsewhere - purse.kept_for(reviews) - (usual if keeps_a_fix and purse.edits else 0)
    )
    wanted = max(available / max(free_workers, 1), 2 * max(purse.edits, default=most))
    return _if_enough(min(wanted, available, most), enough=min(usual, most, whole_day / 2))


def for_a_command(purse: Purse, reviews: int, free_workers: int) -> float | None:
    """For one that has cost nothing so far, as most never do. In case this run does, each worker gets a share."""
    share = (purse.left - purse.kept_elsewhere - purse.kept_for(reviews)) / max(free_workers, 1)
    return _if_enough(min(share, purse.settings.max_run_usd), enough=0)


def _if_enough(usd: float, enough: float) -> float | None:
    usd = round(usd, 6)
    return usd if usd > 0 and usd >= round(enough, 6) else None
