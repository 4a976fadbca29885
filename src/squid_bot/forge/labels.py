"""The labels and phrases through which people steer the fleet on a forge."""

import re

MERGE = "shepherd:merge"
HOLD = "shepherd:hold"
MATRIX = "shepherd:matrix"
FIXES_MAIN = "shepherd:fixes-main"
NEEDS_FIX = "shepherd:needs-fix"
WAITING_ON_MAIN = "shepherd:waiting-on-main"
PREFIX = "shepherd:"
FLEET_BRANCH_PREFIX = "squid/"

_NUMBER = r"#(\d{1,9})\b"
_DEPENDS_ON = re.compile(r"\bdepends[ \t]+on[ \t:]+(#\d{1,9}\b(?:(?:[ \t,&]|and\b){1,9}#\d{1,9}\b)*)", re.IGNORECASE)
_CLOSES = re.compile(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)[ \t:]+{_NUMBER}", re.IGNORECASE)


def dependencies_in(body: str) -> tuple[int, ...]:
    """The numbers in `Depends on #3` and `Depends on #3, #4 and #5`."""
    return tuple(dict.fromkeys(int(n) for numbers in _DEPENDS_ON.findall(body) for n in re.findall(_NUMBER, numbers)))


def closed_by(body: str) -> tuple[int, ...]:
    """The numbers in `Closes #3`, `fixes #4` and the like."""
    return tuple(dict.fromkeys(map(int, _CLOSES.findall(body))))
