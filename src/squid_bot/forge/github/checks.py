"""Reads check runs, statuses and workflow runs from the replies of either API."""

from msgspec.structs import replace

from squid_bot.forge.github.replies import Json, instant, optional_instant
from squid_bot.forge.github.results import Reports, Suite, state_of
from squid_bot.forge.model import Check, WorkflowRun


def _is_about_the_code(event: str, path: str) -> bool:
    """GitHub's own workflows have no file. Of those, only CodeQL's can be made to pass by a commit."""
    return event != "dynamic" or "codeql" in path.lower()


def conclusion_of(node: Json) -> str | None:
    """Of a check run, job, suite or run, from either API. A rerun may still show its earlier one."""
    finished = (node["status"] or "").lower() == "completed"
    return (node["conclusion"] or "stale").lower() if finished else None


def is_whole(commit: Json) -> bool:
    rollup = commit.get("statusCheckRollup")
    connections = [commit.get("checkSuites"), *([rollup["contexts"]] if rollup else [])]
    return all(found and found["totalCount"] <= len(found["nodes"]) for found in connections)


def from_graphql(commit: Json) -> Reports:
    suites = {node["databaseId"]: _suite(node, commit["oid"]) for node in commit["checkSuites"]["nodes"]}
    statuses = []
    for node in commit["statusCheckRollup"]["contexts"]["nodes"] if commit["statusCheckRollup"] else ():
        if node["__typename"] == "CheckRun":
            times = (node["startedAt"], node["completedAt"])
            check = _check(node, node["detailsUrl"], node["title"], *times)
            suites.setdefault(node["checkSuite"]["databaseId"], Suite()).add(node["databaseId"], check)
        else:
            statuses.append(_status(node, node["targetUrl"], node["createdAt"]))
    return Reports(commit["oid"], list(suites.values()), sorted(statuses, key=lambda it: it.created_at or 0))


def _suite(node: Json, sha: str) -> Suite:
    created_at, found = instant(node["createdAt"]), node["workflowRun"]
    if found is None:
        return Suite(created_at)
    conclusion, file = conclusion_of(node), found["workflow"]["resourcePath"].rpartition("/")[2]
    run = WorkflowRun(
        id=found["databaseId"],
        workflow=found["workflow"]["name"],
        head=sha,
        created_at=instant(found["createdAt"]),
        attempt=found["runAttempt"],
        finished=conclusion is not None,
        conclusion=conclusion,
        event=found["event"],
        branch=(node["branch"] or {}).get("name", ""),
        url=found["url"],
        about_the_code=_is_about_the_code(found["event"], file),
    )
    return Suite(created_at, run, file)


def suite_from_rest(node: Json) -> Suite:
    conclusion, file = conclusion_of(node), node["path"].partition("@")[0].rpartition("/")[2]
    run = WorkflowRun(
        id=node["id"],
        workflow=node["name"] or node["path"],
        head=node["head_sha"],
        created_at=instant(node["created_at"]),
        attempt=node.get("run_attempt", 1),
        finished=conclusion is not None,
        conclusion=conclusion,
        event=node["event"],
        branch=node["head_branch"] or "",
        url=node["html_url"],
        about_the_code=_is_about_the_code(node["event"], file),
    )
    return Suite(run.created_at, run, file)


def check_run_from_rest(node: Json) -> Check:
    return _check(node, node["details_url"], node["output"]["title"], node["started_at"], node["completed_at"])


def job_from_rest(node: Json) -> Check:
    check = _check(node, node["html_url"], None, node["started_at"], node["completed_at"])
    created_at, attempt = instant(node["created_at"]), node.get("run_attempt", 1)
    return replace(check, run_id=node["run_id"], job_id=node["id"], attempt=attempt, created_at=created_at)


def status_from_rest(node: Json) -> Check:
    return _status(node, node["target_url"], node["created_at"])


def _check(node: Json, url: str | None, summary: str | None, started: str | None, completed: str | None) -> Check:
    conclusion = conclusion_of(node)
    return Check(
        node["name"],
        state_of(conclusion),
        conclusion,
        url=url,
        summary=summary or "",
        started_at=optional_instant(started),
        completed_at=optional_instant(completed),
    )


def _status(node: Json, url: str | None, created: str) -> Check:
    word, at = node["state"].lower(), instant(created)
    check = Check(node["context"], state_of(word), url=url, summary=node["description"] or "", created_at=at)
    return check if check.state == "pending" else replace(check, conclusion=word, completed_at=at)
