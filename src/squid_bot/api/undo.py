"""Taking a merge back: what that would touch, and asking for it."""

from contextlib import suppress

from msgspec.structs import replace

from squid_bot.api.views import UndoPlan
from squid_bot.errors import NotFound, Refused
from squid_bot.fleet.repository import Repository
from squid_bot.forge.references import dependencies_in
from squid_bot.store.merges import Merge
from squid_bot.store.states import IssueState
from squid_bot.store.work import IssueRecord
from squid_bot.text import first_lines, listing, one_line

MOST_LATER_COMMITS = 500


def in_words(number: int, plan: UndoPlan, most_of_each: int | None = None) -> str:
    """What the owner reads before they decide."""
    if plan.was_done:
        return f"#{number} was already undone {plan.was_done}."
    lines = []
    for heading, entries in (("Later changes that build on it", plan.built_on), ("To be taken back", plan.merges)):
        if entries:
            lines += [heading, *(f"  {entry}" for entry in first_lines(entries, most_of_each or len(entries)))]
    if plan.conflicts:
        lines.append(f"The revert conflicts in {listing(plan.conflicts)}, so an agent will finish it.")
    return "\n".join(lines)


def promise(number: int, before: UndoPlan, asked: UndoPlan) -> str:
    """What to tell the owner who has just asked for it."""
    if asked.was_done:
        return in_words(number, asked)
    queued = "Queued" if before.issue is None else "It is already queued"
    reopening = f" Then #{asked.reopens} reopens, without being launched." if asked.reopens else ""
    return f"{queued} as #{asked.issue}, which merges once it has been checked.{reopening}"


class UndoActions:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def plan(self, number: int) -> UndoPlan:
        """It changes nothing."""
        return self._plan(number)[0]

    def ask_for(self, number: int, reason: str = "") -> UndoPlan:
        """Asking again changes nothing."""
        plan, merges, title = self._plan(number)
        if plan.was_done:
            return plan
        issue = self._repository.promoter.undoing.begin(merges, title, plan.reopens, reason)
        self._repository.bell.ring()
        return replace(plan, issue=issue)

    def _plan(self, number: int) -> tuple[UndoPlan, list[Merge], str]:
        """Also the merges that still stand, the newest first, and what they are called together."""
        store, promoter = self._repository.store, self._repository.promoter
        item, main = store.item_for(number), promoter.history.main()
        found, reopens = self._merges_of(number, item), item.issue if item else None
        merges = [it for it in found if not (it.undone_at or promoter.history.is_undone(it, main))]
        title = item.title if item and len(found) > 1 else found[0].title
        if not merges:
            return UndoPlan([], [], [], reopens, was_done=found[0].undone_how or "by hand"), [], title
        prs = tuple(merge.pr for merge in merges)
        overlapping = (undo for undo in store.undos.all() if set(undo.prs) & set(prs) and promoter.undoing.stands(undo))
        if (begun := next(overlapping, None)) and begun.prs != prs:
            raise Refused(f"#{begun.issue} is taking some of that back; wait for it, or close it")
        lines = [f"PR #{it.pr} “{one_line(it.title, 80)}”, merged as {it.commit[:8]}" for it in merges]
        conflicts = list(promoter.history.without(merges, main).conflicts)
        plan = UndoPlan(lines, self._built_on(merges, main), conflicts, reopens, begun.issue if begun else None)
        return plan, merges, title

    def _merges_of(self, number: int, item: IssueRecord | None) -> list[Merge]:
        """An issue's are its own and its parts'. A pull request's number means that one alone."""
        store = self._repository.store
        if item and item.role == "undo":
            raise Refused(f"#{number} is itself an undo; to have the change again, retry the issue that it reopened")
        if item and item.issue == number and item.live and item.is_split:
            raise Refused(f"#{number} still has parts in hand; `squid-bot issue close {number}` stops those first")
        if item and item.issue == number:
            merges = [merge for issue in self._with_its_parts(number) for merge in store.merges.on(str(issue))]
        else:
            merges = list(filter(None, [store.merges.get(number)]))
        pr = item.pr if item and item.issue == number else number
        if pr and all(merge.pr != pr for merge in merges):
            merges += self._unrecorded(pr, item)
        if not merges:
            self._repository.forge.state_of(number)  # an unknown number ends here
            raise Refused(f"nothing has merged for #{number}, so there is nothing to undo")
        return sorted(merges, key=lambda merge: (-merge.at, -merge.pr))

    def _with_its_parts(self, issue: int) -> list[int]:
        links = self._repository.store.parentage.on(str(issue))
        return [issue, *(number for link in links for number in self._with_its_parts(link.issue))]

    def _unrecorded(self, number: int, item: IssueRecord | None) -> list[Merge]:
        """A person's, or one that its issue's turn has yet to see."""
        with suppress(NotFound):
            pr = self._repository.forge.pull_request(number)
            if pr.state == "merged" and pr.merge_commit and pr.base == self._repository.forge.base_branch:
                issue, title = (item.issue, item.title) if item else (None, pr.title)
                return [Merge(number, issue, title, pr.merge_commit, pr.merged_at or 0, pr.head, pr.merged_onto)]
        return []

    def _built_on(self, merges: list[Merge], main: str) -> list[str]:
        """Later commits to the same files, and merged issues that said they depend on these."""
        repository, clone = self._repository, self._repository.clone
        own = {merge.commit for merge in merges}
        files = {path for merge in merges for path in repository.promoter.history.files_of(merge)}
        line = clone.history(main, MOST_LATER_COMMITS)
        later = line[: line.index(merges[-1].commit)] if merges[-1].commit in line else line[:-1]
        dependants = self._dependants({number for merge in merges for number in (merge.issue, merge.pr) if number})
        found = []
        for commit in (it for it in reversed(later) if it not in own):
            if shared := sorted(files.intersection(clone.changed_paths(f"{commit}^", commit))):
                found.append(f"{clone.describe(commit)} also changes {one_line(listing(shared, 3), 200)}")
            elif commit in dependants:
                found.append(f"{clone.describe(commit)} depends on it")
        return found

    def _dependants(self, numbers: set[int]) -> set[str]:
        """Their commits on main."""
        store, home = self._repository.store, self._repository.forge.home
        merged = (item for item in store.items.all() if item.state == IssueState.MERGED)
        issues = [item.issue for item in merged if numbers.intersection(dependencies_in(item.body, home))]
        return {merge.commit for issue in issues for merge in store.merges.on(str(issue))}
