"""Reads the plan that an agent has left, and says why it cannot be used. Pure."""

import re
from graphlib import CycleError, TopologicalSorter

import msgspec
from msgspec import Struct

from squid_bot.agents.outbox import PLAN
from squid_bot.agents.run_folder import MOST_OUTBOX_BYTES
from squid_bot.evidence.kinds import KINDS, NEEDS_PROOF, kind_named
from squid_bot.store.work import IssueRecord, Part, Run
from squid_bot.text import is_garbled, one_line

MOST_PARTS = 12
NO_PARTS = '{"parts":[]}'  # withdraws an earlier plan
_JSON_BLOCK = re.compile(r"^```(?:json)?[ \t]*\r?\n(\s*\{.*?)^```", re.DOTALL | re.MULTILINE)
_ONLY_A_PART = re.compile(r"\bpart \d+ (of|/) \d+\b|\b(do not|don't|should not|must not) close\b", re.IGNORECASE)


class BrokenPlan(Exception):
    """Its message goes back to the agent."""


class _WrittenPart(Struct):
    title: str
    body: str | None = None
    kind: str | None = None
    after: list[int] | None = None


class _WrittenPlan(Struct):
    parts: list[_WrittenPart]


def plan_of(item: IssueRecord, run: Run, file: str | None, proposal: str) -> tuple[Part, ...]:
    """The issue's plan after this run. Empty if it has none, and none is due."""
    if item.plan and run.tree != run.start.tree and re.sub(r"\s", "", file or "") == NO_PARTS:
        return ()
    if file is None and run.task.kind == "plan":  # an agent that may only read cannot write even this
        file = next(reversed(_JSON_BLOCK.findall(run.message)), None)
    if file is not None:
        return _fit_for(item, parsed(file), has_an_edit=item.pr is not None or run.tree != run.start.tree)
    if run.task.kind == "plan" or (run.task.plan_flaw and not run.task.retried and not run.task.is_only_suspected):
        raise BrokenPlan(f"there is no {PLAN}")
    if (words := _ONLY_A_PART.search(proposal)) and not (item.parent or item.plan or run.task.plan_flaw):
        raise BrokenPlan(f"{Part.SUSPECTED} “{words[0]}”, but there is no {PLAN}, so the issue would close")
    return item.plan


def parsed(text: str) -> tuple[Part, ...]:
    if len(text.encode()) >= MOST_OUTBOX_BYTES - 3:
        raise BrokenPlan(f"it is longer than {MOST_OUTBOX_BYTES:,} bytes")
    if is_garbled(text):
        raise BrokenPlan("it is not UTF-8 text")
    try:
        written = msgspec.json.decode(text, type=_WrittenPlan).parts
    except msgspec.DecodeError as error:
        raise BrokenPlan(one_line(f"it is not the JSON of a plan: {error}", 300)) from None
    if not 1 <= len(written) <= MOST_PARTS:
        raise BrokenPlan(f"it has {len(written) or 'no'} parts, and must have 1 to {MOST_PARTS}")
    parts = tuple(_part(it, position, len(written)) for position, it in enumerate(written, 1))
    in_order(parts)
    return parts


def _part(written: _WrittenPart, position: int, count: int) -> Part:
    title, kind = one_line(written.title, 200), kind_named(written.kind or "")
    if not title:
        raise BrokenPlan(f"part {position} has no title")
    if written.kind and kind is None:
        raise BrokenPlan(f"part {position} has the kind {one_line(written.kind, 30)!r}; choose from {', '.join(KINDS)}")
    if unknown := [other for other in written.after or () if not 1 <= other <= count]:
        raise BrokenPlan(f"part {position} comes after part {unknown[0]}, but the parts are counted from 1 to {count}")
    return Part(title, (written.body or "").strip(), kind, tuple(dict.fromkeys(written.after or ())))


def in_order(parts: tuple[Part, ...]) -> list[int]:
    """Their positions, each after those that it needs, and otherwise as written."""
    sorter = TopologicalSorter({position: part.after for position, part in enumerate(parts, 1)})
    try:
        sorter.prepare()
    except CycleError as error:
        raise BrokenPlan("its parts form a cycle: " + " → ".join(map(str, error.args[1]))) from None
    order, ready = list[int](), list[int]()
    while ready := sorted([*ready, *sorter.get_ready()]):
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return order


def _fit_for(item: IssueRecord, parts: tuple[Part, ...], has_an_edit: bool) -> tuple[Part, ...]:
    """To split a fix into chores would shed the proof that the owner's label asks for."""
    kind = item.labelled_kind
    if kind in NEEDS_PROOF and not has_an_edit and all(part.kind not in (None, *NEEDS_PROOF) for part in parts):
        raise BrokenPlan(f"the issue's kind is {kind}, so at least one part must be a {kind}")
    return parts
