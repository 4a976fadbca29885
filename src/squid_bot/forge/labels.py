"""The labels through which people steer the fleet on a forge."""

import difflib
import re
from collections.abc import Sequence

from squid_bot.errors import UsageError

MERGE = "shepherd:merge"
HOLD = "shepherd:hold"
MATRIX = "shepherd:matrix"
FIXES_MAIN = "shepherd:fixes-main"
NEEDS_FIX = "shepherd:needs-fix"
WAITING_ON_MAIN = "shepherd:waiting-on-main"
PREFIX = "shepherd:"
PLAN = "squid:plan"
AGENT = "squid:agent:"  # and its name
FLEET_BRANCH_PREFIX = "squid/"

# Each label's colour and description.
APPEARANCE = {
    MERGE: ("0e8a16", "Release the draft when its cheap checks pass; merge when green"),
    HOLD: ("b60205", "No release and no merge"),
    MATRIX: ("5319e7", "Run the matrix workflow on this head before merging"),
    FIXES_MAIN: ("1d76db", "May merge while the base branch is red"),
    NEEDS_FIX: ("d93f0b", "Set by the bot: a real failure or a conflict"),
    WAITING_ON_MAIN: ("fbca04", "Set by the bot: the base branch is at fault"),
}
TIER_APPEARANCE = ("006b75", "Queues this issue for the fleet")


def check_spelling(label: str, tiers: Sequence[str]) -> None:
    """A mistyped hold or tier would be set like any other label, and do nothing."""
    known = [*APPEARANCE, *tiers, PLAN]
    near = difflib.get_close_matches(label.lower(), known, n=1, cutoff=0.85)
    if near and label not in known and label.lower().startswith((PREFIX, "squid:")):
        raise UsageError(f"the label {label} means nothing to the fleet; the nearest is {near[0]}")


def canonical(name: str) -> str:
    """`Shepherd:Hold` must hold too."""
    return name.lower() if name.lower().startswith(PREFIX) else name


def agent_in(label: str) -> str:
    """Empty for any other label."""
    return label[len(AGENT) :].strip() if label.casefold().startswith(AGENT) else ""


def issue_of_branch(branch: str) -> int | None:
    found = re.match(rf"{FLEET_BRANCH_PREFIX}issue-([0-9]{{1,9}})", branch)
    return int(found[1]) if found else None
