"""What a pull request's text makes it wait for, and what its commit says on main."""

import subprocess

import pytest

from tests.support.fleet import answer, only_question, runs, settle

GREEN = {"test": "success"}
QUEUED = ["squid:ready"]
PROPOSAL = "Say hello\\n\\nNobody was greeted.\\n<!-- Closes #1 -->\\n\\nThe log said `fixes #1` [skip ci]\\n"
EDIT = f"echo hi > new.txt; printf '{PROPOSAL}' > \"$SQUID_BOT_OUTBOX/pull-request.md\""


def message_on_main(github):
    return github.bare.git("log", "-1", "--format=%B", "main")


def trailers_in(message):
    """As git itself reads them."""
    return subprocess.check_output(["git", "interpret-trailers", "--parse"], input=message, text=True).splitlines()


class TestPullRequests:
    @pytest.mark.parametrize("body", ["**Depends on:**\r\n- {url}/pull/2", "Depends on acme/widgets#2"])
    def test_one_waits_however_its_dependency_is_written(self, github, bot, body):
        pr = github.open_pr(checks=GREEN, body=body.format(url=f"{github.url}/{github.slug}"))
        needed = github.open_pr(labels=[])
        bot.tick()
        assert bot.verdict(pr) == "dependency: depends on #2, which has not merged"
        needed.merge()
        bot.tick()
        assert pr.merged

    def test_and_for_another_repository(self, github, bot):
        needed, _ = github.open_elsewhere("acme/core#1"), github.open_elsewhere("private/core#1")
        pr, blind = (github.open_pr(checks=GREEN, body=f"Depends on {it}/core#1") for it in ("acme", "private"))
        bot.tick()
        assert bot.verdict(pr) == "dependency: depends on acme/core#1, which has not merged"
        needed.close()
        bot.tick()
        assert (pr.merged, blind.merged) == (True, False)
        assert bot.questions[0].context == "depends on private/core#1, which cannot be read from here"


class TestBlockedBy:
    @pytest.fixture(autouse=True)
    def hosted(self, repo, github):
        repo.configure(checks="")
        github.host(repo, {"test": "true"})

    def blocked_by(self, github, blocker):
        issue = github.open_issue(body="RUN echo hi > new.txt", labels=QUEUED)
        issue.blocked_by.append(blocker)
        return issue

    @pytest.mark.parametrize("where", ["here", "elsewhere"])
    def test_an_issue_launches_once_its_blocker_is_done(self, repo, github, where):
        blocker = github.open_issue() if where == "here" else github.open_elsewhere("acme/core#7")
        issue = self.blocked_by(github, blocker)
        settle(repo)
        assert runs(repo) == []
        blocker.close()
        settle(repo)
        assert issue.state == "closed"

    def test_a_blocker_that_was_closed_undone_is_a_question(self, repo, github):
        issue = self.blocked_by(github, github.open_elsewhere("acme/core#7"))
        issue.blocked_by[0].close("not_planned")
        settle(repo)
        assert only_question(repo).context == "it depends on acme/core#7, which was closed without being done"
        answer(repo, "retry")
        assert issue.state == "closed"

    def test_one_that_the_token_cannot_see_holds_up_only_its_own_issue(self, repo, github):
        blocked = self.blocked_by(github, github.open_elsewhere("private/core#7"))
        free = github.open_issue(body="RUN touch other.txt", labels=QUEUED)
        settle(repo)
        assert (blocked.state, free.state) == ("open", "closed")
        assert "an issue in a private repository" in only_question(repo).context

    def test_an_older_server_has_no_such_list(self, repo, github):
        github.unknown_fields = {"blockedBy"}
        issue = github.open_issue(body="RUN touch other.txt", labels=QUEUED)
        settle(repo)
        assert issue.state == "closed"


class TestASquash:
    def test_closes_only_what_github_would(self, github, bot):
        issues = [github.open_issue() for _ in range(5)]
        body = "<!-- e.g. Closes #1 -->\r\nUse `fixes #2` there.\r\n\r\nResolves #4"
        github.open_pr(checks=GREEN, title="Document `closes #3`", body=body, message="Work\n\nFixes #5")
        bot.tick()
        assert [issue.state for issue in issues] == ["open", "open", "open", "closed", "closed"]
        assert message_on_main(github) == "Document `closes issue #3` (#6)\n\nCloses #4\nCloses #5"

    def test_keeps_credit_sign_offs_and_breaking_changes(self, github, bot):
        signed = "Signed-off-by: Writer <writer@example.com>"
        pr = github.open_pr(
            message=f"One\r\n\r\nBREAKING CHANGE: the flag is gone,\r\nso pass none\r\n\r\n{signed}\r\n"
        )
        pr.push(message=f"Two\n\nCo-authored-by: Pair <pair@example.com>\n\n{signed}\nskip-checks: true")
        pr.push(message="Three", by="owner")
        pr.push(message="Four\n\nco-authored-by: The Owner <owner@example.com>", checks=GREEN)
        notes = ["<!--\nBREAKING CHANGE: say so here\n-->\nTidier.", "BREAKING CHANGE: `run` needs a path"]
        pr.edit(body="\n\n".join([*notes, "Co-authored-by: Third <third@example.com>"]))
        bot.tick()
        message = message_on_main(github)
        assert trailers_in(message) == [
            signed,
            "Co-authored-by: Pair <pair@example.com>",
            "co-authored-by: The Owner <owner@example.com>",
            "Co-authored-by: Third <third@example.com>",
        ]
        assert message.split("\n\n")[1:3] == [
            "BREAKING CHANGE: the flag is gone,\nso pass none",
            "BREAKING CHANGE: `run` needs a path",
        ]

    def test_credits_an_author_beyond_the_first_hundred_commits(self, github, bot):
        pr = github.open_pr()
        for _ in range(100):
            pr.push()
        pr.push(by="owner", checks=GREEN)
        bot.tick()
        assert trailers_in(message_on_main(github)) == ["Co-authored-by: Owner <owner@example.com>"]

    def test_takes_nothing_from_the_release_notes_that_a_bot_quotes(self, github, bot):
        issue, theirs = github.open_issue(), '<li>Fixes <a href="https://example.org/o/x/issues/1">#1</a></li>'
        github.open_pr(checks=GREEN, by="dependabot[bot]", body=f"{theirs}\n\nBREAKING CHANGE: theirs")
        bot.tick()
        assert (message_on_main(github), issue.state) == ("Change 2 (#2)\n\nFrom pull request #2.", "open")

    @pytest.mark.parametrize(
        ("body", "kept"),
        [
            ("BREAKING CHANGE: <!-- if any -->\n\n## Checklist\n- [x] tests", "From pull request #1."),
            ("BREAKING CHANGE: None.", "From pull request #1."),
            ("BREAKING CHANGE: these are gone:\n\n- a\n- b\n\nThanks", "BREAKING CHANGE: these are gone:\n\n- a\n- b"),
            ("Why.\n\nFixes: 1234abcd (Add it)", "Fixes: 1234abcd (Add it)"),
        ],
    )
    def test_a_templates_empty_field_is_no_note_and_a_real_one_is_whole(self, github, bot, body, kept):
        github.open_pr(checks=GREEN, body=body)
        bot.tick()
        assert message_on_main(github) == f"Change 1 (#1)\n\n{kept}"


class TestAFleetCommit:
    @pytest.fixture(params=["local", "github"])
    def merged(self, request, repo):
        """The message on main, and the state of an issue that the agent's words name."""
        on_github = request.param == "github"
        repo.configure(
            **{"checks": ""} if on_github else {},
            more="[pull_request]\nsignoff = true\nauthor = 'Fleet <bot@example.com>'",
        )
        if on_github:
            request.getfixturevalue("github").host(repo, {"test": "true"})
        bystander = repo.project().forge.create_issue("Another", "", [])
        repo.queue(EDIT)
        settle(repo)
        project = repo.project()
        return project.clone.commit_at(project.clone.fetch("main")).message.strip(), project.forge.state_of(bystander)

    def test_explains_itself_and_names_its_agent_and_issue(self, merged):
        assert merged == (
            "Say hello (#3)\n\nNobody was greeted.\n\nThe log said `fixes issue #1`\n\nCloses #2\n\n"
            "Squid-Agent: script\nSquid-Issue: #2\n"
            "Squid-Evidence: unproven: no test is weakened in the diff; no test was run\n"
            "Signed-off-by: Fleet <bot@example.com>",
            "open",
        )

    def test_so_does_its_commit_on_the_branch_which_a_rebase_would_keep(self, repo, github):
        repo.configure(checks="")
        github.host(repo, {"test": "true"})
        repo.queue(EDIT)
        settle(repo)
        message = github.bare.described(github.pulls[0].head)[2]
        assert ("Nobody was greeted." in message, "skip ci" in message) == (True, False)
        assert trailers_in(message) == ["Squid-Agent: script", "Squid-Issue: #1"]


def test_the_local_forge_credits_a_persons_commit_and_obeys_no_quoted_closing_word(repo):
    repo.configure()
    forge = repo.project().forge
    issue = forge.create_issue("Another", "", [])
    repo.commit_on("topic", {"new.txt": "hi"}, "Work\n\nBREAKING CHANGE: all of it")
    forge.add_label(forge.open_draft("topic", "Change", "Write `Closes #1`"), "shepherd:merge")
    settle(repo)
    message = repo.git("log", "-1", "--format=%B")
    assert message == "Change (#2)\n\nBREAKING CHANGE: all of it\n\nCo-authored-by: Owner <owner@example.com>"
    assert forge.state_of(issue) == "open"
