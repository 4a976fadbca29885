"""Holds the client and the stand-in to GitHub's published schema and description, and to the real gh."""

import json
import subprocess
from functools import cache
from pathlib import Path

import graphql
import pytest
from openapi_schema_validator import OAS30Validator

from squid_bot.forge.github import queries
from squid_bot.setup.doctor.examine import examine
from tests.support.github.bot import Bot
from tests.support.github.ci import BILLING, INFRA, Workflow, failing
from tests.support.github.executor import Execution
from tests.support.github.fixtures import github
from tests.support.github.rest import ROUTES
from tests.support.github.server import TOKEN
from tests.support.history import history_on

__all__ = ["github"]

TOOLS = Path(__file__).parents[2] / ".tools" / "github"
DOCUMENTS = {name: text for name, text in vars(queries).items() if name[0].isupper() and isinstance(text, str)}
GREEN = {"test": "success"}


@cache
def schema():
    published = json.loads((TOOLS / "schema.json").read_text())
    built = graphql.build_client_schema(published.get("data", published), assume_valid=True)
    wide = graphql.GraphQLScalarType("Int64")  # GitHub declares these as Int, and sends more than 32 bits
    for name in ("CheckRun", "CheckSuite", "WorkflowRun"):
        built.type_map[name].fields["databaseId"].type = wide
    return built


@cache
def description():
    return json.loads((TOOLS / "api.github.com.json").read_text(), object_hook=with_null_allowed)


def with_null_allowed(part):
    """GitHub writes `nullable` beside `allOf` and `enum`, where strict OpenAPI 3.0 gives it no effect."""
    overruled = part.get("nullable") is True and part.keys() & {"allOf", "enum"}
    return {"anyOf": [{"enum": [None]}, part]} if overruled else part


def resolved(part):
    if "$ref" not in part:
        return part
    _, _, kind, name = part["$ref"].split("/")
    return description()["components"][kind][name]


def flaws(content, value):
    shape = content["content"]["application/json"]["schema"]
    shape = {key: part for key, part in shape.items() if key != "discriminator"}  # it cannot tell a list from a file
    errors = OAS30Validator({**shape, "components": description()["components"]}).iter_errors(value)
    return {f"{error.json_path}: {error.message[-150:]}" for error in errors}


@pytest.fixture
def checked(github):
    """Has the stand-in execute GitHub's schema and check each REST exchange. Gives the routes that were used."""
    used, found = set(), set()

    def check(request, template, reply):
        operation = description()["paths"][template][request.method.lower()]
        response = resolved(operation["responses"][str(reply.status)])
        assert request.query.keys() <= {resolved(parameter)["name"] for parameter in operation["parameters"]}
        if request.json:
            found.update((template, flaw) for flaw in flaws(operation["requestBody"], request.json))
        if isinstance(reply.body, dict | list):
            found.update((template, flaw) for flaw in flaws(response, reply.body))
        used.add((request.method, template.removeprefix("/repos/{owner}/{repo}/")))

    github.schema, github.check_reply = schema(), check
    yield used
    assert not found, "\n".join(map(str, sorted(found)))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_query_is_valid_and_uses_nothing_deprecated(name):
    rules = [*graphql.specified_rules, graphql.NoDeprecatedCustomRule]
    assert graphql.validate(schema(), graphql.parse(DOCUMENTS[name]), rules) == []


def test_the_schema_does_reject_a_wrong_field():
    assert graphql.validate(schema(), graphql.parse(queries.PASS.replace("isDraft", "isDaft")))


def test_every_route_and_query_is_exchanged_in_githubs_shape(github, checked, clock, tmp_path):
    github.start().push_main({".github/workflows/full.yml": ""}, {"test": failing("a.py::test_old")})
    github.protection.ruleset_checks = github.protection.checks = ("test",)
    bot = Bot(tmp_path, clock)
    bot.configure("matrix_workflow = 'full.yml'")
    forge = bot.forge
    forge.prepare()

    inherited, broken = (github.open_pr(checks={"test": failing(f"a.py::test_{age}")}) for age in ("old", "new"))
    matrix = github.open_pr(checks=GREEN, labels=["shepherd:merge", "shepherd:matrix"])
    github.open_pr(checks={"test": INFRA, "other": "success"})
    github.open_pr(checks={"test": BILLING})
    github.open_pr(draft=True, checks={"test": "skipped"})
    outside = github.open_pr(checks=GREEN)
    outside.status("coverage", "pending")
    outside.status("scanner", "pending", as_check_run=True)
    bot.tick()
    github.push_main(checks=GREEN)
    matrix.run.report({"windows": "success"})
    broken.push(checks={"test": "failure"})
    bot.tick(3, after=200)
    forge.poll()
    assert (matrix.merged, bot.store.pulls.get(inherited.number).inherits_approval) == (True, True)

    issue = forge.create_issue("Title", "Body", ["squid:ready"])
    github.items[issue].edit("Other", "Other", by="stranger")
    github.items[issue].blocked_by += [github.open_issue(), *map(github.open_elsewhere, ("a/b#1", "private/b#1"))]
    assert (len(forge.issue(issue).blocked_by), forge.state_elsewhere("a/b#1")) == (3, "open")
    broken.to_draft()
    assert forge.pull_request(broken.number).converted.by == "owner"
    broken.review("CHANGES_REQUESTED")
    broken.thread("Typo")
    assert (forge.issues(["squid:ready"]), len(forge.review_notes(broken.number))) == ([forge.issue(issue)], 2)
    forge.close_issue(issue)
    forge.remove_labels(forge.issue(issue), ["squid:ready"])
    assert (forge.issue(issue).labels, forge.issue(issue).closed_as_done) == ({}, True)
    forge.close_pull_request(broken.number)
    reopened = forge.open_draft(broken.branch, "Again", "")
    assert (forge.find_pull_request(broken.branch).number, "+new" in forge.diff(reopened)) == (reopened, True)
    github.items[issue].blocked_by.clear()
    own = github.open_pr(branch="squid/issue-1", body=f"Closes #{issue}")
    own.comment("Hello")
    seen = forge.pull_request(own.number)
    assert (list(seen.comments), seen.issue) == (forge.comments(own.number), forge.issue(issue))
    assert forge.snapshot(with_comments=True).pull_requests[-1].comments == seen.comments
    assert (own.number, seen.comments[0].id) in [(number, it.id) for number, it in forge.recent_comments(0)]
    assert len(forge.ci.workflow_runs(0, clock.now() + 1)) == len(github.runs)
    history = history_on(github)
    assert len(history.runs(0, clock.now() + 1)) == len(github.runs)
    assert history.overview().open_prs == len(github.open_pulls)
    assert matrix.number in [pull.number for pull in history.merged()]

    github.protection.merge_queue = True
    forge.merge(outside.number, outside.head, forge.snapshot().base.tip, "squash", "Title", "")
    forge.dequeue(outside.number)
    long = github.open_pr()
    for _ in range(100):
        long.push()
    assert len(forge.snapshot(long.number).pull_requests[0].commits) == 101
    forge._client.get(f"actions/runs/{outside.run.id}")  # otherwise only behind a hundred newer runs
    forge.statuses.post(long.head, "squid/test", "failure", "Failed: test_it")

    assert (checked ^ {route[:2] for route in ROUTES}, bot.events("fault")) == (set(), [])
    assert [name for name, text in DOCUMENTS.items() if not github.count(f" {Execution(text, {}).name}$")] == []


def test_an_apps_login_and_the_doctors_reads_are_in_githubs_shape(repo, github, checked, monkeypatch, tmp_path):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.use(Workflow({"test": "true"}))
    github.protection.linear_history = "ruleset"
    github.open_issue()
    github.open_pr(labels=()).merge()
    for name, value in github.install_app(tmp_path).items():
        monkeypatch.setenv(name, value)
    findings = [(it.subject, it.status) for it in examine(repo.project(), quick=True)]
    assert [it for it in findings if it[0] in ("login", "reads")] == [("login", "ok"), ("reads", "ok")]
    assert {("GET", "installation"), ("POST", "/app/installations/{installation_id}/access_tokens")} < checked


def test_the_real_gh_opens_readies_and_inspects_a_pull_request_that_then_merges(repo, github, checked):
    github.host(repo, {"lint": "true", "test": "test -f notes.txt"}, on_drafts=["lint"])
    repo.commit_on("topic", {"new.txt": "hello"})
    repo.git("push", "--quiet", "origin", "topic")

    def gh(*arguments):
        """github.localhost is gh's own name for a test server. The stand-in is its proxy, so no name is looked up."""
        quiet = {"GH_TELEMETRY": "false", "GH_NO_UPDATE_NOTIFIER": "1", "GH_NO_EXTENSION_UPDATE_NOTIFIER": "1"}
        aimed = {"GH_HOST": "github.localhost", "HTTP_PROXY": github.url, "HTTPS_PROXY": github.url, "GH_TOKEN": TOKEN}
        command = [TOOLS / "gh/bin/gh", *arguments, "--repo", f"github.localhost/{github.slug}"]
        env = {"HOME": str(repo.path.parent / "home"), "PATH": "/usr/bin:/bin", **quiet, **aimed}
        result = subprocess.run(command, cwd=repo.path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, (result.stderr, github.bugs)
        return result.stdout

    def view():
        pr = json.loads(gh("pr", "view", "1", "--json", "state,isDraft,labels,statusCheckRollup"))
        return pr["state"], pr["isDraft"], [(it["name"], it["conclusion"]) for it in pr["statusCheckRollup"]][-1]

    gh("pr", "create", "--draft", "--head", "topic", "--base", "main", "--title", "Say hello", "--body", "Why not")
    assert view() == ("OPEN", True, ("test", "SKIPPED"))
    gh("pr", "ready", "1")
    assert view() == ("OPEN", False, ("test", "SUCCESS"))

    repo.run("add", 1, program="integrase-bot", check=True)
    output = repo.run("run", "--once", program="integrase-bot", check=True).stdout
    assert (view()[0], github.subjects()[0]) == ("MERGED", "Say hello (#1)"), output
