"""An edit's way from its checks, through its evidence, to main."""

import json
import shlex

import pytest

from squid_bot.jobs.sandbox import landlock
from squid_bot.setup.doctor.examine import evidence
from tests.support.fleet import answer, brief_of, only_question, runs, settle
from tests.support.repository import PYTEST_INI, SCRIPTED_EDITOR

PROJECT = {
    ".gitignore": "__pycache__\n",
    "pytest.ini": PYTEST_INI,
    "post.py": "def price(grams):\n    return 900 if grams > 1000 else 400\n",
    "tests/test_post.py": "from post import price\n\n\ndef test_heavy():\n    assert price(5000) == 900\n",
}
PYTEST = "[checks.test]\nrun = 'pytest -q'"


def writes(name, text):
    return f"printf %b {shlex.quote(json.dumps(text)[1:-1])} > {name}"


FIX = "sed -i 's/> 1000/>= 1000/' post.py"
ITS_TEST = writes("tests/test_edge.py", "from post import price\n\n\ndef test_edge():\n    assert price(1000) == 900\n")
NEW_PRICE = "sed -i s/900/950/ post.py tests/test_post.py"
EXPLAINS = "squid-bot handoff write --summary 'The issue wants this price.'"


@pytest.fixture(autouse=True)
def project(repo):
    repo.commit(PROJECT)
    repo.configure(PYTEST)


def queue(repo, script, *labels):
    return repo.project().forge.create_issue("Edit", f"RUN {script}", ["squid:ready", *labels])


def tasks(repo):
    return [run.task.kind for run in runs(repo)]


def receipt_comments(repo):
    return [it.body for it in repo.project().forge.comments(2) if "Evidence: " in it.body]


@pytest.mark.parametrize("setting", ["local", "github", "sandboxed"])
def test_a_proven_fix_merges_with_its_receipt(repo, request, setting):
    if setting == "github":
        repo.configure(checks="", more="[evidence]\ntest = 'pytest -q'")
        request.getfixturevalue("github").host(repo, {"test": "true"})
    elif setting == "sandboxed":
        if landlock.why_unavailable():
            pytest.skip("needs Landlock")
        repo.configure(PYTEST, "sandbox = 'required'")
    queue(repo, f"{FIX}; {ITS_TEST}", "bug")
    settle(repo)

    clone, receipt = repo.project().clone, repo.json("receipt", 1)
    main = clone.fetch("main")
    line = "proven: tests 1 -> 2; old tests pass; the new test fails without the fix; 1 of 1 changed line run; "
    assert f"Squid-Evidence: {line}" in clone.commit_at(main).message
    assert (receipt["verdict"], receipt["kind"], receipt["commit"], receipt["runs"]) == ("proven", "fix", main, 1)
    assert receipt["tests"] == {"before": 1, "after": 2, "added": ["tests/test_edge.py::test_edge"], "removed": []}
    assert (receipt["checks"], receipt["head_tree"]) == ({"test": "success"}, clone.tree_of(main))
    assert repo.squid("receipt", 2).startswith(line)
    (comment,) = receipt_comments(repo)
    assert main[:8] in comment
    assert not list(repo.project().paths.checks.glob("evidence-*"))


def test_the_agent_is_told_the_objection_and_its_command_repeats_it(repo, tmp_path):
    repeat = f'eval "$(grep -m1 "^squid-bot evidence" "$SQUID_BOT_BRIEF")" > {tmp_path}/repeated'
    queue(repo, f'if [ "$SQUID_BOT_TASK" = fix ]; then {repeat}; {ITS_TEST}; else {FIX}; fi', "bug")
    settle(repo)
    assert tasks(repo) == ["edit", "fix"]
    assert "no test fails without the fix" in brief_of(repo, runs(repo)[1])
    assert "FAIL fails-without-it" in (tmp_path / "repeated").read_text()
    assert repo.json("receipt", 1)["verdict"] == "proven"
    assert len(receipt_comments(repo)) == 1


def test_a_wanted_change_of_behaviour_is_one_question_and_only_the_owner_can_waive_it(repo):
    queue(repo, f"{NEW_PRICE}; {EXPLAINS}")
    settle(repo)
    question = only_question(repo)
    assert (tasks(repo), "900" in repo.show("post.py")) == (["edit", "fix"], True)
    assert [choice.key for choice in question.choices] == ["waive", "retry", "drop"]
    assert "test_heavy: `assert price(5000) == 900` is now `assert price(5000) == 950`" in question.context
    assert "The agent claims: The issue wants this price." in question.context
    assert "objected" in repo.squid("pr", "show", 2)

    answer(repo, "waive")
    assert "950" in repo.show("post.py")
    assert "Squid-Evidence: waived" in repo.git("log", "-1")
    assert (repo.json("receipt", 1)["verdict"], "Evidence: waived" in receipt_comments(repo)[0]) == ("waived", True)


def test_a_waiver_covers_no_later_objection(repo):
    queue(repo, NEW_PRICE)
    settle(repo)
    repo.project().store.questions.answer(only_question(repo).id, "waive")
    skipped = PROJECT["tests/test_post.py"].replace("def ", "@__import__('pytest').mark.skip\ndef ")
    repo.commit_on("squid/issue-1", {"tests/test_post.py": skipped, "tests/test_more.py": "def test_more(): pass\n"})
    settle(repo)
    assert "is marked to be skipped" in only_question(repo).context
    assert "900" in repo.show("post.py")


@pytest.mark.parametrize("choice", ["retry", "drop"])
def test_the_other_answers_merge_nothing(repo, choice):
    queue(repo, "rm -f tests/test_post.py; " + writes("tests/test_other.py", "def test_other(): pass\n"))
    settle(repo)
    answer(repo, choice)
    assert repo.subjects()[0] == "Configure"
    assert (len(runs(repo)), len(repo.json("inbox"))) == {"retry": (3, 1), "drop": (2, 0)}[choice]


def test_an_edit_that_fails_its_tests_gets_a_digest_and_no_waiver(repo, tmp_path):
    queue(repo, f'[ "$SQUID_BOT_TASK" = fix ] && cp "$SQUID_BOT_DIGEST" {tmp_path}/digest; sed -i s/900/9/ post.py')
    settle(repo)
    (failure,) = json.loads((tmp_path / "digest").read_text())["failed"]
    assert (failure["check"], failure["tests"]) == ("test", ["tests/test_post.py::test_heavy"])
    assert "waive" not in [choice.key for choice in only_question(repo).choices]


def test_an_agent_cannot_shed_an_objection_by_claiming_another_kind(repo):
    kind = '$([ "$SQUID_BOT_TASK" = fix ] && echo chore || echo fix)'
    queue(repo, f'{FIX}; printf "Title\\n\\nKind: %s\\n" {kind} > "$SQUID_BOT_OUTBOX/pull-request.md"')
    settle(repo)
    assert "no test fails without the fix" in only_question(repo).context


def test_the_edit_does_not_choose_its_own_test_command(repo):
    repo.commit({"Makefile": "test:\n\tpytest -q\n"})
    repo.configure("[checks.test]\nrun = 'make test'")
    queue(repo, "sed -i s/900/9/ post.py; sed -i 's/pytest -q/true/' Makefile")
    settle(repo)
    assert "tests/test_post.py::test_heavy fails" in only_question(repo).context


def test_another_agent_reviews_with_the_findings(repo):
    critic = "[agents.critic]\ncommand = 'echo VERDICT: approve'"
    repo.configure(PYTEST, "agent = 'script'\nreview = 'agent'\nreviewer = 'critic'", SCRIPTED_EDITOR + critic)
    queue(repo, f"{FIX}; {ITS_TEST}", "bug")
    settle(repo)
    edit, review = runs(repo)
    assert (edit.agent, review.agent) == ("script", "critic")
    assert "This issue's kind is `fix`" in brief_of(repo, edit)
    assert "the new test fails on the old code" in brief_of(repo, review)
    assert "critic" in repo.json("receipt", 1)["approved_by"]


def test_with_no_test_command_the_diff_is_judged_and_the_rest_is_called_unproven(repo):
    repo.configure()
    queue(repo, FIX, "bug")
    queue(repo, "rm -f tests/test_post.py")
    settle(repo)
    assert (repo.json("receipt", 1)["verdict"], ">= 1000" in repo.show("post.py")) == ("unproven", True)
    assert "test_heavy is gone" in only_question(repo).context
    assert [(it.status, it.fix) for it in evidence(repo.project())] == [
        ("warning", 'set [evidence] test = "! grep -rn BAD --include=*.txt ."')
    ]


def test_the_brief_names_the_checks_that_the_evidence_does_not_run(repo):
    repo.configure(f"[checks.lint]\nrun = ['test', '!', '-e', 'a typo']\n{PYTEST}")
    queue(repo, "true")
    settle(repo)
    brief = brief_of(repo, runs(repo)[0])
    assert "test '!' -e 'a typo'" in brief
    assert brief.count("pytest -q") == 1


def test_a_pull_request_whose_issue_asks_is_said_to_wait_for_the_answer(repo):
    queue(repo, "rm -f tests/test_post.py")
    settle(repo)
    (pr,) = repo.json("status")["prs"]
    assert pr["reason"] == repo.json("why", 2)["pr"]["reason"] == "its issue #1 waits for your answer"


def test_a_persons_pull_request_is_not_measured(repo, github):
    repo.configure(checks="", more="[evidence]\ntest = 'pytest -q'")
    github.host(repo, {"test": "true"})
    pr = github.open_pr({"tests/test_post.py": "\n"})
    settle(repo)
    assert (pr.merged, pr.comments) == (True, [])


def test_a_receipt_that_does_not_exist_is_an_error_that_says_so(repo):
    queue(repo, FIX)
    for number in (1, 99):
        result = repo.run("receipt", number)
        assert (result.returncode > 0, f"#{number}" in result.stderr) == (True, True)
