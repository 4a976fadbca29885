"""Takes a finished edit to a draft pull request, and lessons to an issue. Each step can be repeated after a crash."""

import re
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from squid_bot.agents.lessons import LessonInbox, as_bullets, bullets_in, newest_within
from squid_bot.config.schema import PromoterSettings, PullRequestStyle
from squid_bot.errors import Refused, SquidError
from squid_bot.evidence.kinds import KIND_LINE
from squid_bot.forge import commit_messages, labels
from squid_bot.forge.model import Issue
from squid_bot.forge.protocol import Forge
from squid_bot.forge.references import CLOSING_WORD, OTHER_ORDER, closed_by, dependencies_in
from squid_bot.git.clone import Clone
from squid_bot.promoter.queue import LESSONS_LABEL
from squid_bot.redaction import for_strangers
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Run, Start
from squid_bot.text import UNSEEN, one_line, printable, within

_SUBJECTS = {"fix": "Fix the failed checks", "resolve": "Resolve conflicts", "redo": "Make the edit afresh"}

_MENTION = re.compile(r"(?<![\w`])@(?=\w)")
_ORDER_WORD = re.compile(r"(?<![a-z])(close[sd]?|fix(e[sd])?|resolve[sd]?|depends)(?![a-z])", re.IGNORECASE)

PROPOSE_AT = 5
MOST_FROM_ONE_RUN = 5


class Overtaken(SquidError):
    """Someone pushed to the branch during the run, and the two changes conflict."""


class Publisher:
    def __init__(self, style: PullRequestStyle, forge: Forge, store: Store, clone: Clone) -> None:
        self._style = style
        self._forge = forge
        self._store = store
        self._clone = clone

    def publish(self, item: IssueRecord, run: Run, tree: str) -> IssueRecord:
        """The item as it stands once its pull request holds the edit. The caller stores it."""
        title, body = describe(item, run.agent, self._style)
        text = (_SUBJECTS[run.task.kind], "") if run.task.kind in _SUBJECTS else (title, body)
        message = commit_messages.for_an_edit(*text, item.issue, run.agent, closes=not item.plan)
        commit = run.commit or self._clone.commit(tree, run.start.parents, message)
        self._store.runs.put(replace(run, commit=commit))
        return replace(self._in_a_pull_request(item, commit, run.start.replaces, title, body), author=run.agent)

    def publish_revert(self, item: IssueRecord, tree: str, main: str) -> IssueRecord:
        """After a crash, the commit that was pushed is kept."""
        body = f"Closes #{item.issue}\n\n{item.body}"
        message = commit_messages.for_an_edit(item.title, body, item.issue, None)
        pushed = self._clone.remote_tip(item.branch) if item.branch else None
        if pushed:
            self._clone.bring(pushed)
        is_ours = pushed is not None and self._clone.commit_at(pushed).message.strip().startswith(message)
        commit = pushed if pushed and is_ours else self._clone.commit(tree, (main,), message)
        return self._in_a_pull_request(item, commit, None, item.title, body)

    def _in_a_pull_request(
        self, item: IssueRecord, commit: str, replaces: str | None, title: str, body: str
    ) -> IssueRecord:
        is_first_try = item.branch is None
        branch = item.branch or self._unused_branch(item.issue)
        item = self._push_for(self._store.items.put(replace(item, branch=branch)), branch, commit, replaces)
        # An earlier try may have opened one and not lived to record it.
        unrecorded = None if item.pr or is_first_try else self._forge.find_pull_request(branch)
        number = item.pr or (unrecorded.number if unrecorded else self._forge.open_draft(branch, title, body))
        if item.role == "repair":
            self._forge.add_label(number, labels.FIXES_MAIN)
        return replace(item, pr=number)

    def publish_commit(self, item: IssueRecord, commit: str) -> IssueRecord:
        """The owner's own."""
        assert item.branch
        return self._push_for(item, item.branch, commit, None)

    def publish_start(self, item: IssueRecord, start: Start) -> IssueRecord:
        """For a pull request that needs nothing but main taken in."""
        assert item.branch
        return self._push_for(item, item.branch, start.head, start.replaces)

    def _push_for(self, item: IssueRecord, branch: str, commit: str, replaces: str | None) -> IssueRecord:
        if item.pr:
            item = self._without_its_label(item, item.pr)
        head = self._replace(item, commit, branch, replaces) if replaces else self._push(commit, branch)
        foreign = item.has_foreign_commits or head != commit
        return replace(item, seen_head=head, approved_head=None, has_foreign_commits=foreign)

    def _replace(self, item: IssueRecord, commit: str, branch: str, old_head: str) -> str:
        """The one forced push. Nothing else takes a commit that main has dropped out of the branch's history."""
        theirs = self._clone.fetch(branch)
        if self._clone.is_ancestor(commit, theirs):
            return theirs
        if theirs != old_head:
            raise Overtaken(f"someone pushed to {branch} while it was being moved onto the base branch")
        self._clone.keep(f"refs/squid/work/issue-{item.issue}/replaced-{old_head[:12]}", old_head)
        self._clone.push(commit, branch, replacing=old_head)
        return commit

    def _without_its_label(self, item: IssueRecord, number: int) -> IssueRecord:
        """First it notes whether a person took the label off during the run, which would no longer show."""
        if item.labelled:
            by_person = not self._forge.pull_request(number).has_from_a_writer(labels.MERGE)
            item = self._store.items.put(replace(item, labelled=False, unlabelled_by_person=by_person))
        self._forge.remove_label(number, labels.MERGE)
        return item

    def _unused_branch(self, issue: int) -> str:
        stem = f"{labels.FLEET_BRANCH_PREFIX}issue-{issue}"
        names = (stem if attempt == 1 else f"{stem}-{attempt}" for attempt in count(1))
        return next(
            name for name in names if not self._clone.remote_tip(name) and not self._forge.find_pull_request(name)
        )

    def _push(self, commit: str, branch: str) -> str:
        """The branch's confirmed tip, which holds the commit and whatever others pushed meanwhile."""
        clone = self._clone
        if theirs := clone.remote_tip(branch):
            clone.bring(theirs)
        if theirs and clone.is_ancestor(commit, theirs):
            return theirs
        if theirs and not clone.is_ancestor(theirs, commit):
            merged = clone.merge(commit, theirs)
            if merged.conflicts:
                raise Overtaken(f"someone pushed to {branch} during the run, and the changes conflict")
            commit = clone.commit(merged.tree, (commit, theirs), f"Merge {branch}")
        clone.push(commit, branch)
        if clone.remote_tip(branch) != commit:
            raise SquidError(f"{branch} does not stand at {commit[:8]} after the push")
        return commit


def inert(text: str) -> str:
    """An agent's words, which leak no secret, notify nobody, close no issue and wait for none."""
    text = _MENTION.sub(f"@{UNSEEN}", for_strangers(printable(text)))
    for order in (CLOSING_WORD, OTHER_ORDER):
        text = order.sub(lambda word: word[0] + UNSEEN, text)
    if closed_by(text) or dependencies_in(text, None):  # as in bold, or with a link
        text = _ORDER_WORD.sub(lambda word: word[0] + UNSEEN, text)
    return text


def describe(item: IssueRecord, agent: str, style: PullRequestStyle) -> tuple[str, str]:
    proposed_title, _, proposed_body = inert(KIND_LINE.sub("", item.proposal)).strip().partition("\n")
    values = {
        "title": proposed_title.lstrip("# ").strip() or item.title,
        "issue_title": item.title,
        "issue": item.issue,
    }
    title = re.sub(r"\{(\w+)\}", lambda field: str(values[field[1]]), style.title)
    explanation = within(proposed_body.strip(), commit_messages.LONGEST_EXPLANATION)
    opening = commit_messages.PART_OF.format(issue=item.issue) if item.plan else f"Closes #{item.issue}"
    parts = (opening, explanation, commit_messages.CREDIT.format(agent=agent))
    return one_line(title, 200), "\n\n".join(filter(None, parts))


class Lessons:
    """Gathers the agents' lessons, and proposes them for the repository's rules through an ordinary issue and PR."""

    def __init__(self, settings: PromoterSettings, forge: Forge, clone: Clone, inbox: LessonInbox) -> None:
        self._settings = settings
        self._forge = forge
        self._clone = clone
        self.inbox = inbox

    def learn(self, lessons: list[str], base: str) -> list[str]:
        """Returns those that neither the inbox nor the rules already had."""
        if not lessons:
            return []
        rules = self._clone.read(base, self._settings.rules_file) or ""
        return self.inbox.add(map(inert, lessons[:MOST_FROM_ONE_RUN]), rules)

    def propose_if_due(self, queued: Iterable[Issue], live: Iterable[IssueRecord]) -> bool:
        on_their_way = any(LESSONS_LABEL in it.labels for it in queued) or any(it.role == "lessons" for it in live)
        return not on_their_way and len(self.inbox.read()) >= PROPOSE_AT and bool(self._open_issue())

    def propose(self) -> int:
        """Returns the number of the issue that carries them."""
        if pending := [issue for issue in self._forge.issues(self._settings.tiers) if LESSONS_LABEL in issue.labels]:
            raise Refused(f"lessons are already on their way in issue #{pending[0].number}")
        if not self.inbox.read():
            raise Refused("there are no lessons to promote")
        return self._open_issue()

    def _open_issue(self) -> int:
        settings = self._settings
        body = as_bullets(newest_within(self.inbox.read(), settings.max_lessons_bytes))
        title = f"Add the agents' lessons to {settings.rules_file}"
        return self._forge.create_issue(title, body, (LESSONS_LABEL, settings.tiers[-1]))

    def settle(self, item: IssueRecord) -> None:
        """Merged or declined, they have had their hearing, and the issue keeps their text."""
        if item.role == "lessons":
            self.inbox.remove(bullets_in(item.body))
