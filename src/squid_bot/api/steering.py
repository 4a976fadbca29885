"""Steering an issue: a note for its agent, a look at the edit so far, and taking the work over."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from squid_bot.api.views import Workplace
from squid_bot.clock import MINUTE
from squid_bot.errors import NotFound, Refused, TimedOut, UsageError
from squid_bot.fleet.loop_locks import PROMOTER, holding, running_loops
from squid_bot.fleet.repository import Repository
from squid_bot.forge import labels
from squid_bot.forge.model import Comment, Reading
from squid_bot.forge.remarks import command_in, note_in
from squid_bot.git.checkout import Checkout
from squid_bot.git.objects import Size
from squid_bot.store.states import IssueState
from squid_bot.store.table import Table
from squid_bot.store.work import Handed, IssueRecord
from squid_bot.text import listing

TAKE_SECONDS = 3 * MINUTE  # for a run to end, and its work to be saved
_WHAT_A_NOTE_DOES = {
    IssueState.QUEUED: "The note joins its brief.",
    IssueState.RUNNING: "Its agent is stopped, and goes on with the note.",
    IssueState.IN_PR: "Its pull request waits for a run with the note.",
    IssueState.ASKING: "The note takes the place of an answer, and goes to its next run.",
    IssueState.SPLIT: "The note goes to each of its parts that has not merged.",
    IssueState.TAKEN: "The note goes to the agent when you give the work back.",
}


def _what_a_note_does(item: IssueRecord | None) -> str:
    """A question about a dependency, or about a lost part, still needs its answer."""
    if item is None or (item.state == IssueState.ASKING and not item.is_begun):
        return _WHAT_A_NOTE_DOES[IssueState.QUEUED]
    return _WHAT_A_NOTE_DOES[IssueState.SPLIT if item.parts else item.state]


class SteeringActions:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def steer(self, number: int, note: str, record: Callable[[str], object] = str) -> str:
        """Returns what will come of it. `record` is told the same, in the transaction that stores the note."""
        issue, item = self._in_hand(number)
        promise = _what_a_note_does(item)
        promise = promise if self._is_up else f"{promise} That happens when `squid-bot up` runs."
        with self._repository.store.transaction():
            self._repository.store.requests.add(issue, "steer", note)
            record(promise)
        self._repository.store.database.after_commit(self._repository.bell.ring)
        return promise

    def fate_of_a_comment(self, number: int, text: str) -> str:
        """What will come of one that the owner has just written."""
        comment, item = Comment(0, text, "", True, True), self._repository.store.item_for(number)
        if note_in(comment) is None:
            return "It asks for nothing, so no agent is told."
        if item and item.live and number in (item.issue, item.pr):
            return _what_a_note_does(item).replace("note", "comment")
        state = self._repository.forge.state_of(number)
        if state == "merged" or (item and item.state == IssueState.MERGED and state != "open"):
            follow_up = "it becomes a follow-up issue" if command_in(comment) else "only `/squid fix TEXT` is acted on"
            return f"That has merged, so {follow_up}."
        return "No agent works on it." if self._is_a_pull_request(number) else "It joins the brief of any later run."

    def diff(self, number: int) -> bytes:
        """In git's own bytes."""
        repository, store = self._repository, self._repository.store
        if (item := store.item_for(number)) is None:
            repository.forge.state_of(number)  # an unknown number ends here
            return os.fsencode(repository.forge.diff(number) if self._is_a_pull_request(number) else "")
        run = store.runs.get(item.run or 0)
        is_unfinished = item.state == IssueState.RUNNING or (item.live and item.task.continues)
        is_pushed = item.pr is not None and (item.state == IssueState.IN_PR or not is_unfinished)
        if run is None or run.task.is_read_only or is_pushed:
            return os.fsencode(repository.forge.diff(item.pr) if item.pr else "")
        now = repository.runner.checkpoint(run) if run.ended_at is None and not run.host else None
        tree = now.tree if now else run.tree or run.watch.tree or run.task.tree or run.start.tree
        return os.fsencode(repository.clone.diff_between(run.start.base, tree))

    def size_of_diff(self, number: int) -> Size:
        return self._repository.clone.size_of_patch(os.fsdecode(self.diff(number)))

    def take(self, number: int, folder: Path | None = None) -> Workplace:
        """Waits until any run has ended. Taking it again says where it is."""
        checkout, (issue, item) = self._checkout, self._in_hand(number)
        known = self._workplaces.get(issue) if item and item.state == IssueState.TAKEN else None
        if known and (there := checkout.folder_on(known.branch)):
            return replace(known, folder=str(there))
        if known and known.branch in checkout.branches():
            raise Refused(f"your work on #{issue} is on the branch {known.branch}; check that out, or give it back")
        if item and item.is_split:
            raise Refused(f"#{issue} is split; take one of its parts, which `squid-bot issue show {issue}` lists")
        branch, folder = self._unused_place(issue, folder)
        handed = self._handed_over(issue)
        place = self._workplaces.put(Workplace(issue, branch, str(folder), handed.uncommitted is not None))
        checkout.add_worktree(folder, branch, handed.commit, self._repository.clone.path, handed.uncommitted)
        return place

    def give(self, number: int) -> Workplace | None:
        """The worktree stays, as it may hold ignored files of the owner's."""
        repository, checkout, item = self._repository, self._checkout, self._repository.store.item_for(number)
        is_on_its_way = any(it.kind == "give" for it in repository.store.requests.of(item.issue)) if item else False
        if item is None or item.state != IssueState.TAKEN or item.handed is None or is_on_its_way:
            raise Refused(f"you do not have #{number}, so there is nothing to give back")
        place = self._workplaces.get(item.issue)
        folder = checkout.folder_on(place.branch) if place else None
        if folder and (changed := checkout.uncommitted(folder)):
            raise Refused(f"{folder} has uncommitted work in {listing(changed)}; commit it, or discard it")
        commit = (place and checkout.branches().get(place.branch)) or item.handed.commit
        if commit != item.handed.commit:
            repository.clone.fetch_from(
                checkout.root, commit, f"refs/squid/work/issue-{item.issue}/given-{commit[:12]}"
            )
        with repository.store.transaction():
            repository.store.requests.add(item.issue, "give", commit)
            self._workplaces.delete(item.issue)
        repository.bell.ring()
        return place

    def _in_hand(self, number: int) -> tuple[int, IssueRecord | None]:
        """The issue's number, and its record unless the fleet has yet to read it."""
        repository, item = self._repository, self._repository.store.item_for(number)
        if item and item.live:
            if not self._is_up and item.pr and repository.forge.state_of(item.pr) == "merged":
                raise Refused(f"PR #{item.pr} has merged; queue what remains with `squid-bot issue add`")
            return item.issue, item
        if item is None and self._is_a_pull_request(number):
            raise Refused(f"PR #{number} is not the fleet's, so no agent works on it")
        issue = repository.forge.issue(item.issue if item else number)
        if issue.state == "open" and issue.labels.keys() & repository.config.promoter.tiers and not issue.assignees:
            return issue.number, None
        if item and item.state == IssueState.MERGED:
            raise Refused(f"#{issue.number} has merged; queue what remains with `squid-bot issue add`")
        raise Refused(f"#{issue.number} is not queued; `squid-bot issue retry {issue.number}` queues it")

    def _is_a_pull_request(self, number: int) -> bool:
        with suppress(NotFound):
            return bool(self._repository.forge.pull_request(number))
        return False

    def _unused_place(self, issue: int, chosen: Path | None) -> tuple[str, Path]:
        root, branches = self._checkout.root, self._checkout.branches()
        if chosen and chosen.exists() and not (chosen.is_dir() and not any(chosen.iterdir())):
            raise UsageError(f"{chosen} already exists; name a new folder, or an empty one")
        suffixes = (f"{issue}" if attempt == 1 else f"{issue}-{attempt}" for attempt in count(1))
        places = ((f"{labels.FLEET_BRANCH_PREFIX}taken-{it}", root.with_name(f"{root.name}-{it}")) for it in suffixes)
        branch, usual = next(it for it in places if it[0] not in branches and (chosen or not it[1].exists()))
        return branch, (chosen or usual).absolute()

    def _handed_over(self, issue: int) -> Handed:
        repository, store = self._repository, self._repository.store
        request, deadline = store.requests.add(issue, "take"), repository.clock.awake() + TAKE_SECONDS
        repository.bell.ring()
        while request in store.requests.of(issue):
            if repository.clock.awake() > deadline:
                raise TimedOut(f"#{issue} has not been handed over yet; see `squid-bot why {issue}`, then try again")
            if not self._is_up:
                self._take_its_turn(issue)
            repository.clock.sleep(0.1)
        item = store.items.get(issue)
        if item is None or item.state != IssueState.TAKEN or item.handed is None:
            raise Refused(f"#{issue} has moved on meanwhile; see `squid-bot why {issue}`")
        return item.handed

    def _take_its_turn(self, issue: int) -> None:
        """With no daemon, this process is the issue's one writer for a moment."""
        repository, forge = self._repository, self._repository.forge
        with holding(repository.paths, [PROMOTER]):
            queued = {it.number: it for it in forge.issues(repository.config.promoter.tiers)}
            repository.promoter.follow(issue, Reading(0, queued, forge.snapshot()))
            if (item := repository.store.items.get(issue)) and not item.live:
                repository.store.requests.settle(
                    *(it for it in repository.store.requests.of(issue) if it.kind == "take")
                )

    @property
    def _is_up(self) -> bool:
        return PROMOTER in running_loops(self._repository.paths)

    @property
    def _checkout(self) -> Checkout:
        if self._repository.checkout is None:
            raise UsageError("that needs a checkout of the repository; run it in one")
        return self._repository.checkout

    @property
    def _workplaces(self) -> Table[Workplace]:
        return Table(self._repository.store.database, "workplace", Workplace, key=lambda place: place.issue)
