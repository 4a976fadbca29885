"""A repository's own rules: branches that must be up to date, merge methods, refusals, approvals and bots."""

import pytest

from squid_bot.clock import HOUR, MINUTE
from squid_bot.errors import ServiceError
from tests.support.fleet import runs, settle
from tests.support.github.ci import Workflow

GREEN = {"test": "success"}
MERGE = "shepherd:merge"


class TestUpToDate:
    @pytest.fixture(autouse=True)
    def strict(self, github, bot):
        github.protection.up_to_date, github.protection.checks = True, ("test",)
        github.use(Workflow({"test": "! (test -e a.txt && test -e b.txt)"}, slow=True))

    def green(self, github, *files):
        prs = [github.open_pr(it) for it in files]
        github.finish_runs()
        return prs

    def further_runs(self, github, prs):
        return sum(run.event == "pull_request" for run in github.runs.values()) - len(prs)

    def work(self, github, bot, rounds):
        for _ in range(rounds):
            bot.tick(3, after=10)
            assert sum(pr.run.conclusion is None for pr in github.open_pulls) <= 1
            github.finish_runs()

    @pytest.mark.parametrize("lag", [0, 2])
    def test_ten_green_ones_merge_in_order_for_one_run_each(self, github, bot, lag):
        prs = self.green(github, *[None] * 10)
        github.mergeability_lag = lag
        github.push_main()
        self.work(github, bot, 14)
        assert github.subjects()[9::-1] == [f"Change {n} (#{n})" for n in range(1, 11)]
        assert (self.further_runs(github, prs), bot.questions, bot.events("fault")) == (10, [], [])

    def test_one_that_fails_with_main_loses_its_place(self, github, bot):
        prs = self.green(github, {"a.txt": ""}, {"b.txt": ""}, None)
        self.work(github, bot, 4)
        assert [bot.state(pr) for pr in prs] == ["merged", "needs-fix", "merged"]

    def test_a_newcomer_does_not_put_the_first_in_line_behind_again(self, github, bot):
        (first,) = self.green(github, None)
        github.push_main()
        bot.tick(2)
        newcomer = github.open_pr()
        newcomer.run.finish()
        bot.restart()
        bot.tick(2)
        assert bot.verdict(newcomer) == "behind: main takes only branches that are up to date, and #1 goes first"
        self.work(github, bot, 3)
        assert (first.merged, newcomer.merged, self.further_runs(github, [first, newcomer])) == (True, True, 2)

    def test_one_whose_checks_hang_holds_up_the_rest_only_until_it_is_a_question(self, github, bot):
        _, second = self.green(github, None, None)
        github.push_main()
        github.finish_runs()
        bot.tick(2)
        bot.tick(2, after=4 * HOUR)
        second.run.finish()
        bot.tick()
        assert (second.merged, [it.context for it in bot.questions]) == (True, ["waiting for test"])

    def test_one_that_cannot_be_updated_is_a_question_and_the_next_goes_on(self, github, bot):
        _, second = self.green(github, None, None)
        github.push_main()
        github.fail("pulls/1/update-branch", 403, "user doesn't have permission to update head repository", times=9)
        self.work(github, bot, 2)
        assert (second.merged, github.count("1/update-branch"), len(bot.questions)) == (True, 1, 1)

    def test_a_forks_approval_is_carried_over_our_update_which_needs_no_screening(self, github, bot, clock):
        bot.configure("verify = 'false'")
        pr = github.open_pr(fork=True, by="stranger", labels=[])
        clock.sleep(5)
        pr.label(MERGE)
        github.push_main()
        self.work(github, bot, 3)
        assert pr.merged

    def test_none_is_updated_that_something_else_keeps_from_merging(self, github, bot):
        (pr,) = self.green(github, None)
        pr.review("CHANGES_REQUESTED")
        github.push_main()
        self.work(github, bot, 1)
        assert github.count("update-branch") == 0

    def test_a_dry_run_updates_only_one(self, github, bot):
        self.green(github, None, None)
        github.push_main()
        assert [record.state for record in bot.integrase.plan()] == ["updating", "behind"]


class TestMergeMethods:
    @pytest.mark.parametrize(
        ("rules", "method"),
        [
            ({}, "squash"),
            ({"methods": ("merge", "rebase")}, "merge"),
            ({"ruleset_methods": ("rebase",)}, "rebase"),
            ({"methods": ("merge", "rebase"), "linear_history": "classic"}, "rebase"),
            ({"methods": ("merge", "rebase"), "linear_history": "ruleset"}, "rebase"),
        ],
    )
    def test_by_default_the_first_that_is_allowed_is_used(self, github, bot, rules, method):
        vars(github.protection).update(rules)
        pr = github.open_pr(checks=GREEN)
        bot.tick()
        assert (pr.merged, pr.merged_by_method) == (True, method)

    @pytest.mark.parametrize("mend", ["the config", "the repository"])
    def test_a_chosen_one_that_is_off_is_one_question_until_either_is_mended(self, github, bot, mend):
        bot.configure("merge_method = 'squash'")
        github.protection.methods = ("merge",)
        prs = [github.open_pr(checks=GREEN) for _ in range(2)]
        bot.tick(2)
        assert [it.context for it in bot.questions] == ["merge_method is squash, and main allows merge; change either"]
        if mend == "the config":
            bot.configure("merge_method = 'merge'")
        else:
            github.protection.methods = ("merge", "squash")
        bot.tick()
        assert ([pr.merged for pr in prs], github.count("/merge"), bot.questions) == ([True, True], 2, [])

    def test_an_older_server_does_not_say_what_a_ruleset_allows_and_a_mended_config_ends_its_refusal(self, github, bot):
        github.unknown_fields, github.protection.ruleset_methods = {"allowedMergeMethods"}, ("rebase",)
        pr = github.open_pr(checks=GREEN)
        bot.tick(3)
        assert (github.count("/merge"), "not allowed" in bot.questions[0].context) == (1, True)
        bot.configure("merge_method = 'rebase'")
        bot.tick()
        assert pr.merged


class TestACheckThatRestartsAsItMerges:
    @pytest.mark.parametrize("kind", ["checks", "ruleset_checks"])
    def test_it_merges_once_that_passes_and_nobody_is_asked(self, github, bot, kind):
        setattr(github.protection, kind, ("test",))
        pr = github.open_pr(checks=GREEN)
        github.before("PUT .*/merge", lambda: pr.run_checks({"test": "pending"}))
        bot.tick()
        assert (pr.merged, bot.questions) == (False, [])
        pr.run.report(GREEN)
        bot.tick()
        assert pr.merged

    def test_one_that_github_expects_for_ever_becomes_a_question(self, github, bot):
        github.open_pr(checks=GREEN)
        github.fail("PUT .*/merge", 405, 'Required status check "test" is expected.', times=99)
        bot.tick(20, after=MINUTE)
        assert (github.count("/merge"), bot.questions) == (10, [])
        bot.tick(3, after=5 * MINUTE)
        assert "is expected" in bot.questions[0].context


class TestBots:
    @pytest.mark.parametrize("spelling", ["dependabot", "Dependabot[bot]", "app/dependabot"])
    def test_only_a_listed_bots_label_counts(self, github, bot, spelling):
        bot.configure(f"trusted_bots = ['{spelling}']")
        github.people["renovate[bot]"] = "write"  # whatever GitHub may say of it
        setters = ("dependabot[bot]", "renovate[bot]", "dependabot")
        prs = [github.open_pr(checks=GREEN, labels=[]) for _ in setters]
        for pr, login in zip(prs, setters, strict=True):
            pr.label(MERGE, by=login)
        bot.tick()
        assert [pr.merged for pr in prs] == [True, False, False]
        assert bot.verdict(prs[1]).endswith("renovate[bot], a bot that trusted_bots does not list")

    def test_its_comments_ask_for_nothing(self, github, bot):
        bot.configure("trusted_bots = ['dependabot']")
        github.open_pr().comment("/squid fix everything", by="dependabot[bot]")
        assert [comment.by_writer for comment in bot.forge.comments(1)] == [False]


def test_a_wait_for_approval_says_who_cannot_give_it(github, bot):
    github.protection.approvals = 1
    pr = github.open_pr(checks=GREEN, by="bot")
    bot.tick()
    assert bot.verdict(pr).endswith("from someone other than bot")


class TestCostlyQueries:
    @pytest.mark.parametrize("most_nodes", [6000, 1600, 1200])
    def test_pull_requests_are_read_in_smaller_pages_or_without_their_checks(self, github, bot, most_nodes):
        github.most_nodes = most_nodes
        prs = [github.open_pr(checks={"test": result}) for result in ("failure", *["success"] * 6)]
        bot.tick()
        assert [bot.state(pr) for pr in prs] == ["needs-fix", *["merged"] * 6]

    def test_the_size_that_failed_is_not_asked_for_again_for_an_hour(self, github, bot, clock):
        github.most_nodes = 7000
        counts = []
        for pause in (0, 0, HOUR):
            clock.sleep(pause)
            github.requests.clear()
            bot.forge.snapshot()
            counts.append(github.count("Pass"))
        assert counts == [2, 1, 2]

    def test_so_are_issues(self, github, bot):
        github.most_nodes = 1000
        numbers = [github.open_issue().number for _ in range(3)]
        assert [issue.number for issue in bot.forge.issues()] == numbers

    def test_it_is_not_called_a_rate_limit(self, github, bot):
        bot.forge.snapshot()
        github.most_nodes = 1
        with pytest.raises(ServiceError, match="too costly") as raised:
            bot.forge.snapshot()
        assert raised.value.retry_at is None


def test_the_fleets_own_are_updated_in_turn_and_keep_their_approval(repo, github):
    repo.configure(checks="", promoter="max_workers = 3")
    github.host(repo, {"test": "true"})
    github.protection.up_to_date, github.protection.approvals = True, 1
    for name in "abc":
        github.open_issue(body=f"RUN touch {name}.txt", labels=["squid:ready"])
    settle(repo)
    for pr in github.pulls:
        pr.review("APPROVED")
    settle(repo)
    assert ([pr.merged for pr in github.pulls], github.count("update-branch"), len(runs(repo))) == ([True] * 3, 2, 3)
    assert "localhost" not in github.bare.git("log", "--format=%B", "main")
