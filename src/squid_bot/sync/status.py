"""How each file stands."""

from dataclasses import dataclass, replace

from squid_bot.sync.bridge import Bridge, File
from squid_bot.sync.carry import carry, has_changed, sides_agree
from squid_bot.sync.doubts import doubt_about
from squid_bot.sync.model import SIDES, WHERE, Side

IN_SYNC = "in sync"


@dataclass(frozen=True)
class Standing:
    state: str
    note: str | None = None


def standing(bridge: Bridge, file: File) -> Standing:
    """The note is what would stop a pull or a push, if anything."""
    changed = [side for side in SIDES if has_changed(file, side)]
    if not changed or sides_agree(file) or (len(changed) == 2 and _same_change_on_both(file)):
        return Standing(IN_SYNC, None if sides_agree(file) else "with differences that are not carried")
    conflicts = (carry(file, side, doubt=doubt_about(bridge, file, side)).conflict for side in changed)
    state = "changed on both" if len(changed) == 2 else _one_sided(file, changed[0])
    return Standing(state, next(filter(None, conflicts), None))


def _one_sided(file: File, side: Side) -> str:
    verb = "new" if file.record is None else "changed" if file.now[side] else "deleted"
    return f"{verb} {WHERE[side]}"


def _same_change_on_both(file: File) -> bool:
    """As after a patch was applied upstream: a pull would only take note, and leave nothing to push."""
    step = carry(file, "upstream")
    return step.action == "record" and not has_changed(replace(file, record=step.record), "local")
