"""The messages of the commits that reach main. They keep what people and tools rely on, and give no stray order."""

import re
from collections.abc import Container, Iterable, Iterator

from squid_bot.forge.labels import FLEET_BRANCH_PREFIX
from squid_bot.forge.model import PullRequest, Reference
from squid_bot.forge.references import CLOSING_WORD, OTHER_ORDER, closed_by, closed_by_message
from squid_bot.text import UNSEEN, one_line, printable, within

CREDIT = "Edited by {agent}, run by squid-bot."  # ends the body of a fleet's pull request
PART_OF = "Part of #{issue}."  # begins it, in place of "Closes", where a plan holds the rest
EVIDENCE = "Squid-Evidence:"
LONGEST_EXPLANATION = 20_000
_SKIP_CI = re.compile(r"\[(skip[ -]ci|ci[ -]skip|no ci|skip actions|actions skip)\]|^skip-checks: ?true", re.I | re.M)
_QUOTED = re.compile(
    r"<!--.*?(-->|\Z)|^(`{3,}|~{3,}).*?(^\2|\Z)", re.DOTALL | re.MULTILINE
)  # as a template's examples are
_TRAILER = re.compile(r"(?:[A-Za-z]+(?:-[A-Za-z]+)+|Refs?|Bug|Cc|Link|Fixes|Closes): +\S.*")
_BREAKING = re.compile(
    r"^BREAKING[ -]CHANGES?:[ \t]*\n?"
    r"(?!(?i:none|no|n/a)\W*$)[^\s#].*"  # a template's field may be left empty, or say that there is none
    r"(?:\n(?![\w-]+: |BREAKING)[ \t]*\S.*|(?<=:)\n\n[-*] .*)*",  # the rest of its paragraph, and a list that it opens
    re.MULTILINE,
)


def fleet_trailers(issue: int, agent: str | None) -> list[str]:
    return [*([f"Squid-Agent: {one_line(agent)}"] if agent else []), f"Squid-Issue: #{issue}"]


def for_an_edit(title: str, body: str, issue: int, agent: str | None, closes: bool = True) -> str:
    """For a commit on the fleet's branch. A rebase or a merge queue takes it to main as it is."""
    parts = (_harmless(title), _explanation(body, issue), f"Closes #{issue}" if body and closes else "")
    return _paragraphs(*parts, "\n".join(fleet_trailers(issue, agent)))


def for_a_merge(
    pr: PullRequest, home: str | None, issue: int | None, agent: str | None, evidence: str = ""
) -> tuple[str, str]:
    """The title and the rest. `issue`, `agent` and `evidence` are those of a fleet's pull request."""
    messages = [printable(commit.message) for commit in pr.commits]
    in_body = closed_by(pr.body, home) if pr.closes is None else pr.closes
    is_a_part = pr.body.startswith(PART_OF.format(issue=issue))
    named = [
        None if is_a_part else issue,
        *in_body,
        *(it for message in messages for it in closed_by_message(message, home)),
    ]
    closes = [number for number in dict.fromkeys(named) if isinstance(number, int)]
    is_a_persons = issue is None and not pr.branch.startswith(FLEET_BRANCH_PREFIX)
    means_its_title = is_a_persons and not pr.title.startswith("Revert")
    title = _harmless(one_line(pr.title), closed_by(pr.title, home) if means_its_title else (), home)

    explanation = _explanation(pr.body, issue) if issue else ""
    if is_a_persons and not pr.author.endswith("[bot]"):  # a bot's body quotes other projects' release notes
        messages.append(f"{title}\n\n{_QUOTED.sub('', printable(pr.body))}")
    breaking = (_harmless(note) for message in messages for note in _BREAKING.findall(message))
    authors = (one_line(commit.co_author or "") for commit in pr.commits)
    trailers = [
        *(fleet_trailers(issue, agent) if issue else ()),
        f"{EVIDENCE} {one_line(evidence)}" if evidence else "",
        *(trailer for message in messages for trailer in _trailers_of(message) if not trailer.startswith(EVIDENCE)),
        *(f"Co-authored-by: {author}" for author in authors if author and not author.endswith("@localhost>")),
    ]
    rest = _paragraphs(
        explanation,
        "\n".join(f"Closes #{number}" for number in closes),
        *(note for note in dict.fromkeys(breaking) if note not in explanation),
        "\n".join(_each_once(map(_harmless, trailers))),
    )
    # Left empty, the forge would fill it in from the branch, where a stray "[skip ci]" would leave main untested.
    return f"{one_line(title, 200)} (#{pr.number})", rest or f"From pull request #{pr.number}."


def _explanation(body: str, issue: int) -> str:
    """A fleet's pull request's body, without its first and last lines, which the message says in its own way."""
    credit = re.escape(CREDIT).replace(re.escape("{agent}"), ".*")
    text = re.sub(rf"\ACloses #{issue}$|^{credit}$", "", printable(body), flags=re.MULTILINE)
    text = re.sub(r"^[ \t]*<!--.*?-->[ \t]*$\n?", "", text, flags=re.MULTILINE | re.DOTALL)  # a template's hints
    return within(_harmless(re.sub(rf"(?<!@){UNSEEN}", "", text)), LONGEST_EXPLANATION)


def _harmless(text: str, may_close: Container[Reference] = (), home: str | None = None) -> str:
    """Text that skips no CI and closes no issue. A forge obeys `fixes #1` in backticks, but not `fixes issue #1`."""
    while _SKIP_CI.search(text):  # taking one out can close the gap in another
        text = _SKIP_CI.sub("", text)

    def defused(word: re.Match[str]) -> str:
        is_meant = all(it in may_close for it in closed_by_message(f"fixes {word[1]}", home))
        return word[0] if is_meant else f"{word[0]} issue"

    return CLOSING_WORD.sub(defused, OTHER_ORDER.sub(r"\g<0> issue", text)).strip()


def _trailers_of(message: str) -> Iterator[str]:
    """Those at its end, in their order."""
    found: list[str] = []
    for paragraph in reversed(re.split(r"\n\s*\n", message.strip())[1:]):
        lines = [line.strip() for line in paragraph.split("\n")]
        trailers = [line for line in lines if _TRAILER.fullmatch(line) and not _BREAKING.match(line)]
        found = [trailer for trailer in trailers if not CLOSING_WORD.match(trailer)] + found
        if len(trailers) < len(lines):
            break
    return iter(found)


def _each_once(trailers: Iterable[str]) -> list[str]:
    """One person may be spelled in two ways, so an address stands for them."""
    kept: dict[str, str] = {}
    for trailer in filter(None, trailers):
        kept.setdefault(re.sub(r":.*<", ":<", trailer).casefold(), trailer)
    return list(kept.values())


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
