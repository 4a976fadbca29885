"""Which repository a typed message is for. Pure. It is never guessed: either the words say, or the owner is asked."""

import re
from collections.abc import Sequence

from squid_bot.errors import UsageError
from squid_bot.text import listing, plain

EVERY = "all"
FOR_ANY_NUMBER = ("pause", "resume", "recap", "status", "owner")  # these may be sent to all
_NAMED_NUMBER = re.compile(r"\s*((?:[a-z]+\s+)?)([\w.-]+)\s?/\s?#?([0-9]{1,9}\b.*)", re.IGNORECASE | re.DOTALL)
_NAME_FIRST = re.compile(r"\s*([\w.-]+)[\s:,]+(\S.*)", re.DOTALL)
_NAME_LAST = re.compile(rf"({'|'.join(FOR_ANY_NUMBER)}|workers \S+) (\S+)")


def addressed(typed: str, names: Sequence[str]) -> tuple[str | None, str]:
    """The name, if there is one, and the message without it."""
    known = {name.casefold(): name for name in names}
    if found := _NAMED_NUMBER.fullmatch(typed):
        return _known(found[2], known), found[1] + found[3]
    if (found := _NAME_LAST.fullmatch(plain(typed))) and (len(known) > 1 or found[2] in (*known, EVERY)):
        is_for_all = found[2] == EVERY and found[1] in FOR_ANY_NUMBER
        return EVERY if is_for_all else _known(found[2], known), found[1]
    if (found := _NAME_FIRST.fullmatch(typed)) and found[1].casefold() in known:
        return known[found[1].casefold()], found[2]
    return None, typed


def _known(name: str, known: dict[str, str]) -> str:
    if name.casefold() not in known:
        raise UsageError(f"no repository on this phone is named {name}; choose from {listing(known.values(), 30)}")
    return known[name.casefold()]


def which(typed: str, names: Sequence[str]) -> UsageError:
    """For a command that names none."""
    verb, *rest = plain(typed).split()
    if verb in (*FOR_ANY_NUMBER, "workers"):
        example = f"`{plain(typed)} {names[0]}`" + (f" or `{verb} {EVERY}`" if verb in FOR_ANY_NUMBER else "")
    else:
        example = f"`{verb} {names[0]}/{rest[0].strip('#:,') if rest else 'N'}{' …' if len(rest) > 1 else ''}`"
    return UsageError(f"In which repository: {listing(names, 30)}? Send it again as {example}.")
