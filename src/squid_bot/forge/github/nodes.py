"""What GraphQL's nodes say about a pull request and about its base's rules. Everything here is pure."""

from typing import Literal

from msgspec.structs import replace

from squid_bot.forge.github.checks import Reports
from squid_bot.forge.github.drafts import DraftHistory
from squid_bot.forge.github.people import label_name, login_of
from squid_bot.forge.github.replies import Json, instant, optional_instant
from squid_bot.forge.model import CommitChecks, Label, PullRequest


def protection(ref: Json) -> tuple[frozenset[str], int]:
    """The checks and the number of approvals that classic protection and rulesets require."""
    classic = ref["refUpdateRule"] or {}
    rules = [rule["parameters"] or {} for rule in (ref["rules"] or {"nodes": []})["nodes"] if rule]
    names = [check["context"] for rule in rules for check in rule.get("requiredStatusChecks", ())]
    approvals = max(rule.get("requiredApprovingReviewCount") or 0 for rule in (classic, *rules))
    return frozenset([*names, *(classic.get("requiredStatusCheckContexts") or ())]), approvals


def outline(node: Json, results: CommitChecks) -> PullRequest:
    """From fields that an error may have taken."""
    return PullRequest(
        number=node["number"],
        title=node["title"],
        base=node["baseRefName"],
        branch=node["headRefName"],
        head=node["headRefOid"],
        checks=results,
        body=node.get("body", ""),
        author=login_of(node.get("author")),
        url=node.get("url"),
        state=node.get("state", "open").lower(),
        draft=node.get("isDraft", False),
        fork=node.get("isCrossRepository", True),
        mergeable=None,
        created_at=optional_instant(node.get("createdAt")) or 0,
        updated_at=optional_instant(node.get("updatedAt")) or 0,
        merged_at=optional_instant(node.get("mergedAt")),
        merge_commit=(node.get("mergeCommit") or {}).get("oid"),
    )


def unreadable(node: Json, why: str) -> PullRequest:
    names = [label_name(label["name"]) for label in (node.get("labels") or {}).get("nodes") or () if label]
    pr = outline(node, CommitChecks(node["headRefOid"], unreadable=why))
    return replace(pr, labels=dict.fromkeys(names, Label()))


def times_of(node: Json, kind: str) -> tuple[float, ...]:
    return tuple(instant(event["createdAt"]) for event in node["timelineItems"]["nodes"] if event["__typename"] == kind)


def draft_history(node: Json) -> DraftHistory:
    timeline = node["timelineItems"]
    # Where older events are cut off, it may have been marked ready as late as the first one shown.
    at_the_latest = instant(timeline["nodes"][0]["createdAt"]) if timeline["pageInfo"]["hasPreviousPage"] else None
    ready_at = max(times_of(node, "ReadyForReviewEvent"), default=at_the_latest)
    return DraftHistory(node["isDraft"], ready_at, times_of(node, "LabeledEvent"))


def obstacle(node: Json, reports: Reports, results: CommitChecks) -> str | None:
    """An administrator's token could override these, and does not."""
    match node["mergeStateStatus"]:
        case "BEHIND" if not node["isMergeQueueEnabled"]:
            return f"branch protection wants it up to date with {node['baseRefName']}; update it, or lift that rule"
        case "BLOCKED" if not node["isMergeQueueEnabled"]:
            return "a rule of the repository blocks it, such as one on unresolved threads; its page says which"
        case "UNSTABLE" if reports.partial_view and not (results.running or any(c.failed for c in results.checks)):
            return "a check that this fine-grained token cannot see has not passed; a classic token would name it"
    return None


def mergeable(node: Json) -> bool | None:
    if node["mergeable"] == "CONFLICTING" or node["mergeStateStatus"] == "DIRTY":
        return False
    return None if "UNKNOWN" in (node["mergeable"], node["mergeStateStatus"]) else True


def review(node: Json, approvals_needed: int) -> Literal["changes_requested", "required", "satisfied"]:
    """GitHub's own decision can be empty unless classic protection asks for reviews."""
    opinions = [review["state"] for review in (node["latestOpinionatedReviews"] or {"nodes": []})["nodes"]]
    if "CHANGES_REQUESTED" in (node["reviewDecision"], *opinions):
        return "changes_requested"
    too_few = opinions.count("APPROVED") < approvals_needed
    return "required" if too_few or node["reviewDecision"] == "REVIEW_REQUIRED" else "satisfied"
