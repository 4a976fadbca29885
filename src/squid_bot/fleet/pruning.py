"""Forgets old runs, and the refs that hold nothing but what is on main or can be made again."""

from squid_bot.agents.runner import saved_ref
from squid_bot.errors import NotFound
from squid_bot.fleet.repository import Repository
from squid_bot.promoter.receipts import brought_up_to_date
from squid_bot.store import retention

_TEST_MERGES = "refs/squid/tested/"  # by pull request, where checks run on this box
_FROM_OTHER_BOXES = "refs/squid/shared/issue-"  # by issue; each run's files have a ref of their own as well


def prune_runs(repository: Repository) -> int:
    """The refs go first: after a kill, the records still say which those are."""
    store, now = repository.store, repository.clock.now()
    items = retention.long_ended(store, now)
    refs = [saved_ref(run) for item in items for run in retention.merged_runs(store, item)]
    refs += [f"{_FROM_OTHER_BOXES}{item.issue}" for item in items]
    refs += [f"{_FROM_OTHER_BOXES}{item.issue}-attempt" for item in items if retention.merged_runs(store, item)]
    _delete(repository, refs)
    for item in items:  # a receipt that did not merge is totalled from the runs until now
        if receipt := store.receipts.get(item.pr or 0):
            store.receipts.put(brought_up_to_date(receipt, item, store))
    return sum(retention.forget_runs(store, item) for item in items)


def prune_test_merges(repository: Repository) -> int:
    if not repository.local_checks or not repository.paths.checks.exists():
        return 0
    refs = repository.clone.git("for-each-ref", "--format=%(refname)", _TEST_MERGES).split()
    ended = [ref for ref in refs if _has_merged(repository, int(ref.removeprefix(_TEST_MERGES)))]
    _delete(repository, ended)
    return len(ended)


def _has_merged(repository: Repository, number: int) -> bool:
    """A closed one may be reopened, and its checks run again on the same commit."""
    try:
        return repository.forge.state_of(number) == "merged"
    except NotFound:
        return True


def _delete(repository: Repository, refs: list[str]) -> None:
    if refs:
        repository.clone.git("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs))
