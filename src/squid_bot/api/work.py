"""Issues, pull requests, lessons and proposals, on any forge."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from squid_bot.agents.catalog import flaw_in_name
from squid_bot.api.views import (
    CheckView,
    CommentView,
    IssueView,
    LabelChoices,
    MergedPullView,
    Proposal,
    PullView,
    Receipt,
    state_in_words,
)
from squid_bot.errors import NotFound, Refused, ServiceError, UsageError
from squid_bot.fleet.repository import Repository
from squid_bot.forge import labels
from squid_bot.forge.model import Issue, PullRequest
from squid_bot.forge.protocol import Denied, last_merged
from squid_bot.forge.remarks import is_the_bots, without_markers
from squid_bot.store.pulls import Dependencies, Withheld
from squid_bot.store.states import IssueState
from squid_bot.store.subjects import Kind, Subject

if TYPE_CHECKING:
    from squid_bot.triage.flakes import Learned
    from squid_bot.triage.model import Digest


class Issues:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._tiers = repository.config.promoter.tiers

    def listed(self, closed_too: bool = False) -> list[IssueView]:
        return list(map(self._view, self._repository.forge.issues(closed_too=closed_too)))

    def get(self, number: int) -> IssueView:
        return self._view(self._repository.forge.issue(number))

    def add(self, title: str, body: str, names: Sequence[str]) -> int:
        for name in names:
            self._check(name)
        has_a_tier = set(names) & set(self._tiers)
        names = names if has_a_tier else (*names, self._tiers[-1])
        try:
            number = self._repository.forge.create_issue(title, body, names)
        except Denied:
            raise
        except ServiceError as fault:  # only the reply may have been lost
            raise ServiceError(f"{fault}. It may have been queued all the same, so look before you try again") from None
        self._repository.bell.ring()
        return number

    def choices(self) -> LabelChoices:
        config = self._repository.config
        by_kind = asdict(config.evidence.labels)
        agents = dict.fromkeys((*config.agent_names, *config.agents))
        return LabelChoices(
            tiers=self._tiers,
            kinds={kind: names[0] for kind, names in by_kind.items() if names},
            agents={name: f"{labels.AGENT}{name}" for name in agents},
            plan=labels.PLAN,
        )

    def _check(self, label: str) -> None:
        labels.check_spelling(label, self._tiers)
        if label.casefold().startswith(labels.AGENT) and (
            flaw := flaw_in_name(labels.agent_in(label), self._repository.config)
        ):
            raise UsageError(flaw)

    def edit(self, number: int, title: str | None, body: str | None) -> None:
        if title is None and body is None:
            raise UsageError("there is nothing to change; give a title or a body")
        self._repository.forge.edit_issue(number, title, body)
        self._repository.bell.ring()

    def comment(self, number: int, text: str) -> None:
        self._repository.forge.issue(number)
        self._repository.forge.add_comment(number, text)
        self._repository.bell.ring()

    def comments(self, number: int) -> list[CommentView]:
        return _comments_on(self._repository, number)

    def label(self, number: int, name: str, remove: bool) -> None:
        forge, item = self._repository.forge, self._repository.store.items.get(number)
        forge.issue(number)
        if not remove:
            self._check(name)
        if name == labels.PLAN and not remove and item and item.live and item.is_begun:
            raise Refused(f"work on #{number} has begun; ask for a plan with `squid-bot steer {number} TEXT`")
        (forge.remove_label if remove else forge.add_label)(number, name)
        self._repository.bell.ring()

    def reopen(self, number: int) -> bool:
        """False if it was open already. It is queued only if it still has a tier's label."""
        if was_closed := self._repository.forge.issue(number).state != "open":
            self._repository.forge.reopen_issue(number)
            self._repository.bell.ring()
        return was_closed

    def close(self, number: int) -> bool:
        """False if it was closed already."""
        if was_open := self._repository.forge.issue(number).state == "open":
            self._repository.forge.close_issue(number)
            self._repository.bell.ring()
        return was_open

    def retry(self, number: int) -> None:
        from squid_bot.promoter.questions import RETRY, topic_of  # slow to import

        forge, store = self._repository.forge, self._repository.store
        live, item = store.questions.live(), store.items.get(number)
        if forge.issue(number).state != "open":
            if item and (item.live or item.state == IssueState.MERGED):
                raise Refused(f"#{number} is closed; `squid-bot issue reopen {number}` opens it again")
            forge.reopen_issue(number)
        if question := live.get(Subject(Kind.ISSUE, number).topic) or live.get(topic_of(number)):
            store.questions.answer(question.id, RETRY.key)
        elif item and item.live and item.unlabelled_at is None:
            raise Refused(f"#{number} is already {state_in_words(item.state, item.pr)}; see `squid-bot why {number}`")
        else:
            forge.remove_label(number, self._tiers[-1])
            forge.add_label(number, self._tiers[-1])
        self._repository.bell.ring()

    def _view(self, issue: Issue) -> IssueView:
        item = self._repository.store.items.get(issue.number)
        labelled = issue.state == "open" and issue.labels.keys() & self._tiers
        progress = item.state if item and (item.live or not labelled) else "queued" if labelled else "unqueued"
        own = (issue.number, issue.title, without_markers(issue.body), issue.state, issue.author, issue.url)
        parentage = self._repository.store.parentage.get(issue.number)
        parent, parts = parentage.parent if parentage else None, list(item.parts) if item else []
        pr = item.pr if item and progress == item.state else None  # one that is queued afresh has none yet
        return IssueView(*own, list(issue.labels), progress, pr, parent, parts)


def _comments_on(repository: Repository, number: int) -> list[CommentView]:
    comments = repository.forge.comments(number)
    return [CommentView(it.author, it.body, it.ours and is_the_bots(it)) for it in comments]


class Pulls:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def open(self) -> list[PullView]:
        return list(map(_view, self._repository.forge.snapshot().pull_requests))

    def get(self, number: int) -> PullView:
        return _view(self._repository.forge.pull_request(number))

    def comments(self, number: int) -> list[CommentView]:
        return _comments_on(self._repository, number)

    def merged(self, count: int) -> list[MergedPullView]:
        """The newest first."""
        undone = {merge.pr for merge in self._repository.store.merges.all() if merge.undone_at}
        return [
            MergedPullView(it.number, it.title, it.branch, it.head, it.merged_at, it.number in undone)
            for it in last_merged(self._repository.history(), count)
        ]

    def review(self, number: int) -> str:
        """What its reviewing agent said last."""
        item = self._repository.store.item_for(number)
        runs = self._repository.store.runs.on(str(item.issue)) if item else []
        reviews = [run for run in runs if run.task.kind == "review" and run.outcome == "done"]
        return f"{reviews[-1].agent}, of {reviews[-1].start.head[:8]}:\n{reviews[-1].message}" if reviews else ""

    def diff(self, number: int) -> bytes:
        return os.fsencode(self._repository.forge.diff(number))

    def digest(self, number: int) -> tuple["Digest", str | None]:
        """What failed on it, and why there may be more to come."""
        from squid_bot.triage.digests import Digests  # slow to import

        repository, forge = self._repository, self._repository.forge
        pr, digests = forge.pull_request(number), Digests(forge, repository.store, repository.config, repository.clock)
        caveat = pr.checks.unreadable or ("checks are still running" if pr.checks.running else None)
        return digests.of(pr, forge.snapshot(number).base), caveat

    def report(self, number: int) -> str:
        """The digest of a pull request, or of an issue's, for reading."""
        from squid_bot.triage.model import render

        number = self.number_for(number)
        record = self._repository.store.pulls.get(number)
        return record.report if record and record.report else render(self.digest(number)[0])

    def number_for(self, number: int) -> int:
        """Of the pull request, given its own or its issue's."""
        item = self._repository.store.item_for(number)
        if item and item.pr is None:
            raise Refused(f"#{number} has no pull request yet; `squid-bot why {number}` says where it stands")
        return item.pr if item and item.pr else number

    def flakes(self) -> "Learned":
        return self._repository.flake_history.refresh()

    def file_flakes(self, learned: "Learned") -> list[tuple[int, str]]:
        from squid_bot.triage.flakes import file_issues

        return list(file_issues(learned, self._repository.forge, self._repository.store))

    def close(self, number: int) -> None:
        self._repository.forge.close_pull_request(number)
        self._repository.bell.ring()

    def label(self, number: int, name: str, remove: bool) -> None:
        forge = self._repository.forge
        if not remove:
            labels.check_spelling(name, self._repository.config.promoter.tiers)
        forge.pull_request(number)
        (forge.remove_label if remove else forge.add_label)(number, name)
        self._repository.bell.ring()

    def hold(self, number: int, release: bool = False) -> None:
        self.label(number, labels.HOLD, remove=release)

    def approve(self, number: int, head: str) -> None:
        """A person's pull request, as it was when the owner looked at it. The fleet's own are approved by an answer."""
        if self._repository.store.item_for(number):
            raise Refused(f"PR #{number} is the fleet's; it asks you when it needs an approval")
        if self._repository.forge.pull_request(number).head != head:
            raise Refused(f"PR #{number} has a new commit since you looked; read its changes again")
        self.add_to_queue([number], after=())

    def comment(self, number: int, text: str) -> None:
        self._repository.forge.pull_request(number)
        self._repository.forge.add_comment(number, text)
        self._repository.bell.ring()

    @property
    def others_read_along(self) -> bool:
        return self._repository.is_hosted

    def keep_note(self, number: int, marker: str, words: str) -> None:
        """One comment of ours on an issue or a pull request, which is edited. It reads first, so it may be repeated."""
        forge, body = self._repository.forge, f"{marker}\n{words}"
        ours = next((it for it in forge.comments(number) if it.ours and it.body.startswith(marker)), None)
        if ours is None:
            forge.add_comment(number, body)
        elif ours.body != body:
            forge.edit_comment(ours.id, body)

    def add_to_queue(self, numbers: Sequence[int], after: Sequence[int]) -> None:
        """Nothing changes unless every number is right."""
        forge, store = self._repository.forge, self._repository.store
        if both := set(numbers) & set(after):
            raise UsageError(f"#{min(both)} cannot merge after itself")
        prs = [forge.pull_request(number) for number in numbers]
        if ended := [pr for pr in prs if pr.state != "open"]:
            raise Refused(f"#{ended[0].number} is already {ended[0].state}")
        if abandoned := [number for number in after if forge.pull_request(number).state == "closed"]:
            raise Refused(f"#{abandoned[0]} was closed without merging, so nothing could merge after it")
        forge.prepare()
        for pr in prs:
            if after:  # before the label, or a running bot could merge it in between
                earlier = known.after if (known := store.dependencies.get(pr.number)) else ()
                store.dependencies.put(Dependencies(pr.number, tuple(dict.fromkeys([*earlier, *after]))))
            label = pr.labels.get(labels.MERGE)
            if label and (pr.fork or not label.by_writer):  # only a label set afresh approves it
                forge.remove_label(pr.number, labels.MERGE)
            forge.add_label(pr.number, labels.MERGE)
            if pr.converted:  # which is a hold
                forge.set_draft(pr.number, False)
            store.withheld.delete(pr.number)
        self._repository.bell.ring()

    def take_from_queue(self, numbers: Sequence[int]) -> None:
        forge, store = self._repository.forge, self._repository.store
        prs = [forge.pull_request(number) for number in numbers]
        if merged := [pr for pr in prs if pr.state == "merged"]:
            raise Refused(f"#{merged[0].number} is already merged")
        for pr in prs:
            store.withheld.put(Withheld(pr.number))
            forge.remove_label(pr.number, labels.MERGE)
            if pr.enqueued:
                forge.dequeue(pr.number)
            store.dependencies.delete(pr.number)
        self._repository.bell.ring()


def _view(pr: PullRequest) -> PullView:
    own = {name: getattr(pr, name) for name in PullView.__struct_fields__ if name not in ("labels", "checks")}
    checks = [CheckView(check.name, check.state, check.url) for check in pr.checks.checks]
    return PullView(**own, labels=list(pr.labels), checks=checks)


class ReceiptQueries:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def of(self, number: int) -> Receipt:
        """By the number of an issue or of its pull request."""
        if receipt := self.find(number):
            return receipt
        if self._repository.store.item_for(number):
            raise Refused(f"#{number} has not been measured; `squid-bot why {number}` says where it stands")
        raise NotFound(
            f"#{number} is no issue or pull request of the fleet's; `squid-bot evidence` measures any branch"
        )

    def find(self, number: int) -> Receipt | None:
        from squid_bot.promoter.receipts import brought_up_to_date  # slow to import

        store = self._repository.store
        receipt = store.receipts.get(number) or next(reversed(store.receipts.on(str(number))), None)
        item = store.items.get(receipt.issue or 0) if receipt else None
        if receipt is None or receipt.commit or item is None or item.pr is None or item.pr != receipt.pr:
            return receipt
        if item.run is None and not item.live:  # its runs have been pruned
            return receipt
        return brought_up_to_date(receipt, item, store, self._repository.forge.pull_request(item.pr))


class LessonActions:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def waiting(self) -> list[str]:
        return self._repository.promoter.lessons.inbox.read()

    def add(self, text: str) -> bool:
        """False if it is known already."""
        repository = self._repository
        learned = repository.promoter.lessons.learn([text], repository.clone.fetch(repository.forge.base_branch))
        repository.bell.ring()
        return bool(learned)

    def promote(self) -> int:
        number = self._repository.promoter.lessons.propose()
        self._repository.bell.ring()
        return number


class Proposals:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def open(self) -> list[Proposal]:
        return self._repository.store.proposals.on("open")

    def accept(self, proposal_id: int) -> int:
        """The number of its issue."""
        from squid_bot.promoter import proposals  # slow to import

        repository, tier = self._repository, self._repository.config.promoter.tiers[-1]
        number = proposals.accept(repository.store, repository.promoter.own_issues, proposal_id, tier)
        repository.bell.ring()
        return number

    def decline(self, proposal_id: int) -> None:
        from squid_bot.promoter import proposals

        proposals.decline(self._repository.store, proposal_id)
