"""`init` and `doctor` on repositories as people set them up."""

import pytest

from squid_bot.config.load import load_config
from squid_bot.setup.doctor.examine import OF_THE_MACHINE, examine
from squid_bot.setup.onboarding.init import draft_config, write_config
from tests.support.github.ci import Workflow

GREEN = {"test": "success", "lint": "success"}
WRITES = "^(PUT|PATCH|DELETE|POST /repos|POST /graphql (Mark|Unlabel|Enqueue|Dequeue))|receive-pack"


def initialised(repo):
    project = repo.project()
    write_config(project, draft := draft_config(project, lambda command: None))
    return load_config(draft.path).shepherd, "\n".join(draft.advice)


def merge(github, *results):
    for checks in results:
        github.open_pr(checks=checks, labels=()).merge()


class TestInit:
    def test_a_red_merge_weakens_nothing(self, repo, github):
        github.start(GREEN)
        merge(github, GREEN, {**GREEN, "test": "failure"}, {**GREEN, "test": "pending"}, *[GREEN] * 7)
        settings, _ = initialised(repo)
        assert (sorted(settings.required_checks), settings.ignore_checks, settings.may_skip) == (
            ["lint", "test"],
            (),
            (),
        )

    def test_a_check_that_is_mostly_red_is_left_to_the_owner(self, repo, github):
        github.start(GREEN)
        merge(github, *[{**GREEN, "audit": "failure"}] * 3)
        settings, advice = initialised(repo)
        assert (sorted(settings.required_checks), settings.ignore_checks) == (["lint", "test"], ())
        assert "made with audit failing" in advice

    @pytest.mark.parametrize("seconds_later", [0, 30])
    def test_what_reported_after_the_merge_is_not_required(self, repo, github, clock, seconds_later):
        github.start().push_main({".github/workflows/tidy.yml": "on: {pull_request: {types: [closed]}}"})
        for _ in range(3):
            pr = github.open_pr(checks=GREEN, labels=())
            pr.run_checks({"Agent": "success"}, workflow="agents/copilot-pull-request-reviewer", event="dynamic")
            pr.merge()
            clock.sleep(seconds_later)
            pr.run_checks({"tidy": "success"}, workflow="tidy.yml")
            clock.sleep(1)
            pr.run_checks({"title": "success"}, workflow="edited.yml")
            pr.status("released", "success")
        assert sorted(initialised(repo)[0].required_checks) == ["lint", "test"]

    def test_with_no_pull_request_yet_only_what_one_would_get_is_taken_from_main(self, repo, github):
        files = {
            "ci.yml": "on: [push, pull_request]\njobs: {test: {}, ship: {name: Ship, if: github.ref_name == 'main'}}",
            "release.yml": "on: {push: {branches: [main]}}",
            "docs.yml": "on: {pull_request: {paths: [docs/**]}, push: {branches: [main]}}",
        }
        github.push_main({f".github/workflows/{name}": text for name, text in files.items()})
        github.run_on_main({"test": "success", "Ship": "success"})
        for name in ("release", "docs"):
            github.run_on_main({name: "success"}, workflow=f"{name}.yml")
        github.run_on_main({"build": "success", "deploy": "success"}, "pages/pages-build-deployment", "dynamic")
        github.status(github.main, "hosting", "success")
        assert initialised(repo)[0].required_checks == ("test",)

    def test_it_chooses_a_method_that_is_allowed(self, repo, github):
        github.start(GREEN).protection.methods = ("rebase",)
        assert initialised(repo)[0].merge_method == "rebase"

    @pytest.mark.parametrize(("command", "verify"), [("test -f notes.txt", "make test"), ("test -f untracked", None)])
    def test_verify_is_on_if_the_tests_pass_on_a_clean_checkout(self, repo, github, command, verify):
        repo.commit({"Makefile": f"test:\n\t{command}\n"})
        repo.write({"untracked": ""})
        github.host(repo, {"test": "true"})
        output = repo.squid("init")
        config = load_config(repo.path / "squid-bot.toml")
        assert (config.shepherd.verify, config.evidence.test) == (verify, verify)
        assert ("fails on a clean checkout" in output) == (verify is None)

    def test_a_dry_run_tries_nothing(self, repo, github):
        repo.commit({"Makefile": "test:\n\ttrue\n"})
        github.host(repo, {"test": "true"})
        assert "has not been tried" in repo.squid("init", "--dry-run")
        assert not repo.project().paths.checks.exists()


class TestDoctor:
    @pytest.fixture(autouse=True)
    def healthy(self, repo, github):
        repo.configure(checks="", more="[shepherd]\nrequired_checks = ['test']\nverify = 'pytest'")
        github.host(repo, {"test": "true"})
        github.use(Workflow({"test": "true"}))
        github.open_issue()
        github.open_pr(labels=()).merge()

    def troubles(self, repo):
        found = (it for it in examine(repo.project(), quick=True) if it.subject not in OF_THE_MACHINE)
        return [f"{it.status} {it.subject}: {it.detail}; {it.fix}" for it in found if it.status != "ok"]

    def test_it_makes_every_kind_of_read_and_writes_nothing(self, repo, github):
        assert self.troubles(repo) == []
        queries = ("Access", "Pass", "OnePull", "Issues", "OneIssue", "Reviews", "Merged")
        routes = (
            "issues$",
            "comments",
            "permission",
            "pulls$",
            r"pulls/\d+$",
            "git/ref",
            "contents",
            r"commits/\w+$",
            "compare",
        )
        routes += (
            "statuses",
            "check-runs$",
            "annotations",
            "actions/workflows$",
            "actions/runs$",
            "/jobs$",
            "^GET /logs",
        )
        assert [name for name in (*queries, *routes) if not github.count(name)] == []
        assert (github.count(WRITES), github.labels) == (0, {})

    @pytest.mark.parametrize(
        ("permission", "read"),
        [("actions=read", "logs"), ("statuses=read", "commit statuses"), ("issues=read", "comments")],
    )
    def test_a_read_that_is_denied_is_named_with_its_permission(self, repo, github, permission, read):
        github.token.lacks = {permission}
        assert [it for it in self.troubles(repo) if it.startswith(f"fault reads: {read}") and permission in it]

    def test_what_it_could_not_confirm_is_named(self, repo, github):
        github.token.scopes, github.unknown_fields = None, {"blockedBy"}
        for run in github.runs.values():
            run.job("test").log = None
        troubles = "\n".join(self.troubles(repo))
        for words in ("not confirmed: that the token may write", "want of a sample: logs", "“blocked by”"):
            assert words in troubles

    def test_each_permission_that_an_app_lacks_is_named(self, repo, github, monkeypatch, tmp_path):
        for name, value in github.install_app(tmp_path).items():
            monkeypatch.setenv(name, value)
        github.protection.approvals = 1
        assert [it for it in self.troubles(repo) if "replay" not in it] == []
        github.app.permissions |= {"issues": "read"}
        del github.app.permissions["workflows"]
        lacking = [it.split("“")[1].split("”")[0] for it in self.troubles(repo) if it.startswith("fault login")]
        assert lacking == ["Issues: write", "Workflows: write"]

    def test_the_owner_cannot_approve_what_their_own_token_opens(self, repo, github):
        github.token.login, github.protection.approvals = "owner", 1
        (trouble,) = (it for it in self.troubles(repo) if "approvals" in it)
        assert ("owner cannot approve" in trouble, "GitHub App" in trouble) == (True, True)

    def test_it_says_what_a_config_leaves_unguarded_or_cannot_do(self, repo, github):
        repo.configure(checks="", more="[shepherd]\nignore_checks = ['e2e*']\nmerge_method = 'merge'")
        github.protection.linear_history = "classic"
        github.use(Workflow({"test": "true", "e2e": "true"}, on_labels="run"))
        github.open_pr(labels=())
        assert [it.split(",")[0].split(";")[0] for it in self.troubles(repo)] == [
            "warning checks: a pull request merges even when e2e fails",
            "warning verify: verify is not set",
            "warning labels: any label starts .github/workflows/ci.yml",
            "fault merging: merge_method is merge",
            "warning evidence: no test command is known",
        ]

    def test_a_required_check_that_reports_only_after_a_merge_is_a_fault(self, repo, github):
        github.protection.checks = ("test", "tidy")
        github.pulls[0].run_checks({"tidy": "success"}, workflow="tidy.yml").created_at += 60
        assert self.troubles(repo)[0].startswith("fault checks: tidy has not reported")
