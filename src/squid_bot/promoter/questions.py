"""The words of the promoter's questions. They come from fixed templates, so asking spends no tokens."""

from squid_bot.promoter.decisions import Ask
from squid_bot.promoter.policy import GO_AHEAD, SENT_BACK
from squid_bot.redaction import redact
from squid_bot.store.questions import APPROVAL, DROP, GO_ON, OPTION, Choice
from squid_bot.store.work import IssueRecord
from squid_bot.text import one_line, within

RETRY = Choice("retry", "Try again", "give the agent another run, with a fresh budget")
PAUSE = Choice("pause", "Pause", "stop launching anything, and ask this again")
APPROVE = Choice(APPROVAL, "Approve", "let the PR merge once its checks pass")
SEND_BACK = Choice("retry", "Send back", "give the agent another run, with your note if you add one")


def topic_of(issue: int) -> str:
    return f"promoter:{issue}"


def wording(item: IssueRecord, ask: Ask, last_words: str) -> tuple[str, str, tuple[Choice, ...]]:
    """The question, its context and its choices."""
    title = f"“{one_line(item.title, 80)}”"
    if own := ask.agents_own:
        labels = [one_line(redact(option), 80) for option in own.options[:3]]
        options = [Choice(f"{OPTION}{n}", label, f"tell the agent: {label}") for n, label in enumerate(labels, 1)]
        context = f"From the agent on issue #{item.issue} {title}.\n{within(own.context, 1500)}"
        return one_line(redact(own.question), 300), redact(context).strip(), (*(options or [GO_ON]), DROP)
    if item.undone:
        return f"Issue #{item.issue} {title} has lost a dependency. Go ahead, or drop it?", ask.reason, (GO_AHEAD, DROP)
    details = ask.task.report or ask.task.feedback.removeprefix(SENT_BACK)
    context = "\n".join(filter(None, [ask.reason, within(details, 3000), last_words]))
    if ask.may_approve:
        context += f"\n`squid-bot pr diff {item.pr}` shows the change."
        return f"May PR #{item.pr} {title} merge?", context, (APPROVE, SEND_BACK, DROP)
    return f"Issue #{item.issue} {title} is stuck. Try again, or drop it?", context, (RETRY, DROP, PAUSE)
