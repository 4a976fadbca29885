"""The words of an issue's questions. They come from fixed templates, so asking spends no tokens.

Each carries what is needed to answer it from a phone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from squid_bot.evidence.wording import objections_of
from squid_bot.git.objects import Size
from squid_bot.promoter.decisions import Ask
from squid_bot.promoter.policy import CLOSE, GO_AHEAD, SENT_BACK
from squid_bot.redaction import redact
from squid_bot.store.questions import APPROVAL, DROP, DROP_UNPUSHED, GO_ON, OPTION, Choice
from squid_bot.store.receipts import Receipt
from squid_bot.store.work import IssueRecord
from squid_bot.text import counted, listing, one_line, within

RETRY = Choice("retry", "Try again", "give the agent another run, with a fresh budget")
PAUSE = Choice("pause", "Pause", "stop launching anything, and ask this again")
APPROVE = Choice(APPROVAL, "Approve", "let the PR merge once its checks pass")
WAIVE = Choice("waive", "Merge anyway", "overrule these objections, and say so in the receipt")
SEND_BACK = Choice("retry", "Send back", "give the agent another run, with your note if you add one")
APPROVE_PLAN = Choice(APPROVAL, "Approve", "queue these parts as issues")
RETRY_PARTS = Choice("retry", "Try again", "queue those parts again")
SKIP_PARTS = Choice("skip", "Go on without", "count those parts as done")
DROP_PARTS = Choice(DROP.key, DROP.label, "unqueue the issue, and close the parts that have not merged")


class Wording(NamedTuple):
    question: str
    context: str
    choices: tuple[Choice, ...]


@dataclass(frozen=True)
class Background:
    """What the owner would otherwise have to look up."""

    last_words: str = ""  # of the agent
    receipt: Receipt | None = None
    size: Size | None = None  # of the pull request
    originals: Sequence[IssueRecord] = ()  # that the issue may repeat


def topic_of(issue: int) -> str:
    return f"promoter:{issue}"


def question_for(item: IssueRecord, ask: Ask, background: Background) -> Wording:
    title, drop = f"“{one_line(item.title, 80)}”", DROP if item.pr else DROP_UNPUSHED
    if ask.agents_own:
        own = ask.agents_own
        labels = [one_line(redact(option), 80) for option in own.options[:3]]
        options = [Choice(f"{OPTION}{n}", label, f"tell the agent: {label}") for n, label in enumerate(labels, 1)]
        context = f"From the agent on issue #{item.issue} {title}.\n{within(own.context, 1500)}"
        return Wording(one_line(redact(own.question), 300), redact(context).strip(), (*(options or [GO_ON]), drop))
    if item.is_split:
        return _about_parts(item, title, ask)
    if item.undone:
        question = f"Issue #{item.issue} {title} has lost a dependency. Go ahead, or drop it?"
        return Wording(question, ask.reason, (GO_AHEAD, drop))
    if ask.may_approve or (ask.may_waive and background.receipt):
        return _about_merging(item, title, ask, background)
    context = _lines(ask.reason, background.last_words, _details(ask))
    if ask.may_close:
        question = f"Nothing was changed for issue #{item.issue} {title}. Try again, or close it?"
        context = _lines(context, *map(_as_an_original, background.originals[-3:]))
        return Wording(question, context, (RETRY, drop, PAUSE, CLOSE))
    return Wording(f"Issue #{item.issue} {title} is stuck. Try again, or drop it?", context, (RETRY, drop, PAUSE))


def _as_an_original(item: IssueRecord) -> str:
    fate = "is still open" if item.live else "has merged"
    return f"It looks like #{item.issue} “{one_line(item.title, 80)}”, which {fate}."


def _about_parts(item: IssueRecord, title: str, ask: Ask) -> Wording:
    if item.parts:
        question = f"Issue #{item.issue} {title} has lost a part. Try again, or go on without it?"
        return Wording(question, ask.reason, (RETRY_PARTS, SKIP_PARTS, DROP_PARTS))
    parts = (
        f"{position}. {one_line(redact(part.title), 100)}"
        + (f" ({part.kind})" if part.kind else "")
        + (f", after {listing(map(str, part.after))}" if part.after else "")
        for position, part in enumerate(item.plan, 1)
    )
    question = f"May issue #{item.issue} {title} be split into {counted(len(item.plan), 'part')}?"
    return Wording(question, _lines(ask.reason, *parts), (APPROVE_PLAN, SEND_BACK, DROP_UNPUSHED))


def _about_merging(item: IssueRecord, title: str, ask: Ask, background: Background) -> Wording:
    receipt, size = background.receipt, background.size
    change = f"It changes {size}: {one_line(listing(size.paths, 6), 300)}" if size else ""
    if ask.may_waive and receipt:
        claim = f"The agent claims: {one_line(receipt.claim, 600)}" if receipt.claim else ""
        more = f"`squid-bot receipt {item.pr}` has all of the evidence."
        context = _lines(change, within(objections_of(receipt), 2500), claim, more)
        question = f"The evidence objects to PR #{item.pr} {title}. Merge it anyway?"
        return Wording(question, context, (WAIVE, RETRY, DROP))
    evidence = f"Evidence, {receipt.summary}" if receipt else ""
    objections = within(objections_of(receipt), 1500) if receipt and receipt.verdict == "objected" else ""
    more = f"`squid-bot pr diff {item.pr}` shows the change."
    context = _lines(ask.reason, change, evidence, objections, background.last_words, _details(ask), more)
    return Wording(f"May PR #{item.pr} {title} merge?", context, (APPROVE, SEND_BACK, DROP))


def _details(ask: Ask) -> str:
    return within(ask.task.report or ask.task.feedback.removeprefix(SENT_BACK), 3000)


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
