"""GitHub's merged pull requests and past runs, within a budget of requests."""

import math
from collections.abc import Iterator
from functools import cached_property

from squid_bot.clock import Clock
from squid_bot.forge.github import queries
from squid_bot.forge.github.actions import Actions
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.checks import conclusion_of
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.people import login_of
from squid_bot.forge.github.quota import Quota
from squid_bot.forge.github.replies import Json, instant
from squid_bot.forge.history import MergedPull, OverBudget, Overview, PastRun


class Budget(Quota):
    """GitHub's limits, and one of our own."""

    def __init__(self, clock: Clock, allowed: float) -> None:
        super().__init__(clock)
        self._allowed = allowed
        self.spent = 0

    def admit(self, pool: str, for_merging: bool, write: bool) -> None:
        if self.spent >= self._allowed:
            raise OverBudget(f"the budget of {self._allowed} requests is spent")
        super().admit(pool, for_merging, write)
        self.spent += 1


class GitHubHistory(Actions):
    def __init__(self, address: Address, clock: Clock, max_requests: float = math.inf) -> None:
        super().__init__(Client(address, clock))
        self._client.quota = self._budget = Budget(clock, max_requests)

    @property
    def requests(self) -> int:
        return self._budget.spent

    def overview(self) -> Overview:
        found = self._client.query(queries.OVERVIEW).whole()["repository"]
        return Overview((found["defaultBranchRef"] or {}).get("name"), found["pullRequests"]["totalCount"])

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        seen = set()
        for pull in self._updated_since(since):
            if pull.merged_at >= since and pull.number not in seen:
                seen.add(pull.number)
                yield pull

    def _updated_since(self, since: float) -> Iterator[MergedPull]:
        """GitHub cannot sort by the time of a merge, but a merge is an update."""
        pulls, cursor = self._page_of_merged(None)
        yield from pulls
        paged = False
        while cursor and pulls[-1].updated_at >= since:
            (pulls, cursor), paged = self._page_of_merged(cursor), True
            yield from pulls
        if paged:  # a comment made meanwhile moves a pull request to the page that was read first
            yield from self._page_of_merged(None)[0]

    def _page_of_merged(self, after: str | None) -> tuple[list[MergedPull], str | None]:
        page = self._client.query(queries.MERGED, after=after).whole()["repository"]["pullRequests"]
        following = page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None
        return [_merged_pull(node) for node in page["nodes"]], following

    def runs(self, since: float, until: float) -> list[PastRun]:
        found = self._runs_created(math.ceil(since), math.ceil(until) - 1)
        return [self._past_run(node) for node in {node["id"]: node for node in found}.values()]

    def _past_run(self, node: Json) -> PastRun:
        return PastRun(
            id=node["id"],
            workflow=self._workflow_of(node),
            attempt=node.get("run_attempt", 1),
            conclusion=conclusion_of(node),
            created_at=instant(node["created_at"]),
            started_at=instant(node.get("run_started_at") or node["created_at"]),
            ended_at=instant(node["updated_at"]),
        )

    def _workflow_of(self, node: Json) -> str:
        """Under `run-name`, a run's name can be its title, which may quote a pull request and must not be published."""
        if node["name"] and node["name"] != node.get("display_title"):
            return str(node["name"])
        return self._workflow_names.get(node["workflow_id"]) or str(node["path"].partition("@")[0].rpartition("/")[2])

    @cached_property
    def _workflow_names(self) -> dict[int, str]:
        return {node["id"]: node["name"] for node in self._client.get_all("actions/workflows", "workflows")}


def _merged_pull(node: Json) -> MergedPull:
    author, merged_at = login_of(node["author"]), instant(node["mergedAt"])
    return MergedPull(
        number=node["number"],
        title=node["title"],
        branch=node["headRefName"],
        head=node["headRefOid"],
        merged_at=merged_at,
        updated_at=max(merged_at, instant(node["updatedAt"])),
        author=author,
        by_bot=author.endswith("[bot]"),
        fork=node["isCrossRepository"],
    )
