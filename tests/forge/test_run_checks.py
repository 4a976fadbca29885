"""`run_checks`: this box as the CI of a repository on the stand-in for GitHub."""

import json
import math
import os
import signal
from pathlib import Path

import pytest

from squid_bot.clock import Clock
from squid_bot.fleet.loop_locks import INTEGRASE
from squid_bot.jobs.job import Job
from tests.support.fleet import brief_of, runs, settle, tick
from tests.support.github.ci import Workflow
from tests.support.github.server import TOKEN
from tests.support.repository import NO_BAD_WORD
from tests.support.waiting import eventually

ON = "[repository]\nrun_checks = true\n"
POSTS = "POST .*/statuses/"


@pytest.fixture
def hosted(repo, github):
    """Gives a function that puts the repository on the stand-in, with no CI there."""

    def host(checks=NO_BAD_WORD, shepherd="", **more):
        repo.configure(checks, more=f"{ON}[shepherd]\n{shepherd}", **more)
        github.host(repo, {})
        github.workflow, github.protection.checks = None, ("squid/test",)
        return github

    return host


def posted(github, commit):
    return [(report.name, report.state) for report in github.reports_on[commit]]


def verdict(project, pr):
    record = project.store.pulls.get(pr.number)
    return f"{record.state}: {record.reason}" if record else ""


def tick_until(project, condition):
    eventually(lambda: (tick(project, INTEGRASE), condition())[1])


def test_an_issue_is_checked_fixed_and_merged_with_no_ci(repo, hosted):
    github = hosted()
    repo.queue('if grep -q new.txt:1:BAD "$SQUID_BOT_DIGEST"; then echo good; else echo BAD; fi > new.txt')

    repo.up()

    (pr,) = github.pulls
    assert github.show("new.txt") == "good"
    assert "squid/test" in brief_of(repo, runs(repo)[-1])
    assert posted(github, pr.head)[-1] == posted(github, github.main)[-1] == ("squid/test", "success")


def test_a_persons_failure_is_posted_without_secrets_and_another_status_does_not_clear_it(repo, hosted):
    secret = "ghp_" + "Dummy0" * 6
    github = hosted("[checks.test]\nrun = '! test -e bad.txt || { cat bad.txt; exit 1; }'")
    pr = github.open_pr({"bad.txt": f"error: 🦑 cannot log in with {secret} {'and so on ' * 30}\n"})
    project = repo.project()

    tick_until(project, lambda: verdict(project, pr).startswith("needs"))
    report = github.reports_on[pr.head][-1]
    pr.status("squid/test", "success")
    pr.status("Squid/Test", "success", as_check_run=True)
    pr.run_checks({"squid/test": "success"})
    tick(project, INTEGRASE)

    assert (report.state, "cannot log in with [redacted]" in report.description) == ("failure", True)
    assert (pr.state, "squid/test failed" in verdict(project, pr)) == ("open", True)
    assert "Dummy0" not in pr.comments[0].body
    digest = repo.run(pr.number, "--json", program="ci-digest")
    (failure,) = json.loads(digest.stdout)["failed"]
    assert (digest.returncode, failure["check"], "cannot log in" in failure["errors"][0]) == (1, "squid/test", True)


def test_a_head_that_has_not_been_checked_here_is_pending_whatever_the_forge_shows(repo, hosted):
    github = hosted()
    pr = github.open_pr(checks={"test": "success"})
    pr.status("squid/test", "success")

    said = repo.run("run", "--dry-run", program="integrase-bot").stdout

    assert "waiting for squid/test" in said
    assert github.count(POSTS) == 0


def test_the_forges_own_checks_still_count_and_their_logs_are_still_read(repo, hosted):
    github = hosted()
    github.use(Workflow({"test": "! grep -rn WRONG --include=*.txt ."}))
    good, wrong = github.open_pr(), github.open_pr({"wrong.txt": "WRONG\n"})

    settle(repo)

    assert (good.state, wrong.state) == ("merged", "open")
    assert posted(github, wrong.head)[-1] == ("squid/test", "success")
    assert "wrong.txt:1:WRONG" in repo.project().store.pulls.get(wrong.number).report


def test_no_merge_is_tried_until_the_forge_has_heard_and_nothing_is_posted_twice_after_that(repo, hosted):
    github = hosted()
    pr, unlabelled = github.open_pr(), github.open_pr(labels=())
    pr.label("shepherd:hold")
    github.fail(POSTS, times=1000)
    project = repo.project()
    tick_until(project, lambda: "passed" in str(project.store.ledger.of_kind("checked")).partition("PR #")[2])
    pr.unlabel("shepherd:hold")
    tick(project, INTEGRASE)
    assert (verdict(project, pr), github.count("/merge")) == ("checking: waiting for squid/test", 0)

    github.heal()
    project = repo.project()  # as after a kill
    tick_until(project, lambda: pr.state == "merged" and ("squid/test", "success") in posted(github, github.main))
    before = github.count(POSTS)
    tick(repo.project(), INTEGRASE)

    assert posted(github, pr.head) == [("squid/test", "success")]
    assert (github.count(POSTS), posted(github, unlabelled.head)) == (before, [])


def test_a_token_that_may_not_post_becomes_a_question(repo, hosted):
    github = hosted()
    github.tokens[TOKEN].lacks.add("statuses=write")
    pr, project = github.open_pr(), repo.project()

    tick_until(project, project.store.questions.open)

    (question,) = project.store.questions.open()
    assert ("statuses" in question.context, pr.state) == (True, "open")


def test_a_status_does_not_stay_pending_when_its_pull_request_goes(repo, hosted):
    github = hosted("[checks.test]\nrun = '! test -e slow.txt || sleep 600'")
    pr, project = github.open_pr({"slow.txt": ""}), repo.project()
    tick_until(project, lambda: posted(github, pr.head))

    pr.close()

    tick_until(project, lambda: posted(github, pr.head) == [("squid/test", "pending"), ("squid/test", "error")])


def approve(pr, by="owner"):
    """In a later second than anything that has happened to it."""
    eventually(lambda: pr.github.now() > pr.updated_at)
    if "shepherd:merge" in pr.labels:
        pr.unlabel("shepherd:merge")
    pr.label("shepherd:merge", by=by)


def heads_run(project):
    """Other than main's."""
    return [run.head for run in project.local_checks.workflow_runs(0, math.inf) if run.branch != "main"]


@pytest.mark.parametrize(("verify_forks", "labeller"), [("false", "owner"), ("true", "triager")])
def test_a_forks_code_does_not_run_unless_the_config_and_a_writer_say_so(repo, hosted, verify_forks, labeller):
    github = hosted(shepherd=f"verify_forks = {verify_forks}")
    pr = github.open_pr(fork=True, by="stranger", branch="squid/issue-9", labels=())
    project = repo.project()
    tick(project, INTEGRASE)
    approve(pr, labeller)

    tick(project, INTEGRASE)
    tick(project, INTEGRASE)

    assert heads_run(project) == []
    assert ("set verify_forks" if labeller == "owner" else "no write access") in verdict(project, pr)


@pytest.mark.parametrize("seconds_behind", [0, 3600])
def test_what_a_fork_pushes_after_its_label_does_not_run_whatever_this_boxs_clock_says(repo, hosted, seconds_behind):
    class Behind(Clock):
        def now(self):
            return super().now() - seconds_behind

    github = hosted(shepherd="verify_forks = true")
    pr, project = github.open_pr(fork=True, by="stranger", labels=()), repo.project(Behind())
    tick(project, INTEGRASE)
    approve(pr)
    pr.push()

    tick(project, INTEGRASE)
    tick(project, INTEGRASE)
    assert ("may be newer" in verdict(project, pr), heads_run(project)) == (True, [])

    approve(pr)
    tick_until(project, lambda: pr.state == "merged")
    assert heads_run(project) == [pr.head]


def test_a_forks_head_that_was_out_of_sight_while_it_was_labelled_does_not_run(repo, hosted):
    github = hosted(shepherd="verify_forks = true")
    pr, project = github.open_pr(fork=True, by="stranger", labels=()), repo.project()
    tick(project, INTEGRASE)
    pr.touch("HeadRefForcePushedEvent", "stranger")  # to its harmless parent, and a plain push brings it back later
    approve(pr)

    tick(project, INTEGRASE)
    tick(project, INTEGRASE)

    assert ("may be newer" in verdict(project, pr), heads_run(project)) == (True, [])


def test_a_forks_approval_lasts_through_the_bots_own_update_of_its_branch(repo, hosted):
    github = hosted(shepherd="verify_forks = true")
    github.protection.up_to_date = True
    pr, project = github.open_pr(fork=True, by="stranger", labels=()), repo.project()
    approved = pr.head
    github.push_main()
    tick(project, INTEGRASE)
    approve(pr)

    settle(repo)

    assert (pr.state, sorted(heads_run(project))) == ("merged", sorted([approved, pr.head]))


def test_a_pull_request_is_judged_by_the_owners_checks_and_not_by_its_own(repo, hosted):
    github = hosted()
    lenient = github.show("squid-bot.toml").replace("! grep", "true || grep")
    pr, project = github.open_pr({"squid-bot.toml": lenient, "new.txt": "BAD\n"}), repo.project()

    tick_until(project, lambda: verdict(project, pr).startswith(("needs", "merged")))

    assert (pr.state, posted(github, pr.head)[-1]) == ("open", ("squid/test", "failure"))


def test_anothers_failure_holds_a_merge_even_if_its_name_begins_like_ours(repo, hosted):
    github = hosted()
    pr, project = github.open_pr(), repo.project()
    pr.status("squid/scan", "failure")

    tick_until(project, lambda: verdict(project, pr).startswith(("needs", "merged")))

    assert (pr.state, "squid/scan" in verdict(project, pr)) == ("open", True)


def test_the_failure_of_a_check_that_has_left_the_config_holds_nothing(repo, hosted):
    github = hosted(f"{NO_BAD_WORD}[checks.old]\nrun = '! test -e new.txt'")
    pr, project = github.open_pr({"new.txt": ""}), repo.project()
    tick_until(project, lambda: ("squid/old", "failure") in posted(github, pr.head))

    repo.configure(more=ON)
    settle(repo)

    assert pr.state == "merged"


def test_a_check_is_confined_in_a_heavy_slot_and_what_it_is_handed_is_not_posted(repo, hosted, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "plum-orchard")
    (private := Path.home() / "private.txt").write_text("within reach")
    tells = f'echo "error: $SHOP_PASSWORD, login=[$GH_TOKEN], home=[$(cat {private} 2>/dev/null)]"'
    run = json.dumps(f"! test -e new.txt || {{ {tells}; box-status --sample 0; exit 1; }}")
    github = hosted(f"[checks.test]\nrun = {run}", promoter="sandbox = 'required'\npass_env = ['SHOP_PASSWORD']")
    pr, project = github.open_pr({"new.txt": ""}), repo.project()

    tick_until(project, lambda: pr.comments)

    (check,) = project.forge.pull_request(pr.number).checks.checks
    assert "squid-bot: checks on PR #1" in Path(check.url).read_text()
    for words in (github.reports_on[pr.head][-1].description, pr.comments[0].body):
        assert ("[redacted], login=[], home=[]" in words, "plum" in words) == (True, False)


def test_a_check_outlives_a_killed_bot_and_one_that_is_killed_is_run_again(repo, hosted):
    waits = 'echo $$ >> "$HOME/begun"; until test -e "$HOME/go"; do sleep 0.05; done'
    github = hosted(f"[checks.test]\nrun = '! test -e new.txt || {{ {waits}; }}'")
    pr, begun = github.open_pr({"new.txt": ""}), Path.home() / "begun"
    bot = repo.start("integrase-bot", "run")
    eventually(lambda: begun.exists() and begun.read_text() and posted(github, pr.head))
    bot.kill()
    bot.communicate()

    project = repo.project()
    tick(project, INTEGRASE)
    assert (len(begun.read_text().split()), posted(github, pr.head)[-1]) == (1, ("squid/test", "pending"))

    (job,) = (it for it in map(Job, project.paths.checks.iterdir()) if it.is_alive() and "PR #1" in it.spec().label)
    os.kill(job.progress().pid, signal.SIGKILL)
    tick_until(project, lambda: len(begun.read_text().split()) == 2)
    assert (pr.state, ("squid/test", "success") in posted(github, pr.head)) == ("open", False)

    github.fail(POSTS, None, applied=True)  # it takes a status, and the line drops
    (Path.home() / "go").touch()
    tick_until(project, lambda: pr.state == "merged")
    assert (len(begun.read_text().split()), github.count("/merge")) == (2, 1)


def test_a_chance_failure_is_run_again_and_learned(repo, hosted):
    github = hosted("""[checks.test]\nrun = '! test -e flaky.txt || ! mkdir "$HOME/failed" 2>/dev/null'""")
    pr = github.open_pr({"flaky.txt": ""})

    settle(repo)

    assert (pr.state, posted(github, pr.head)[-1]) == ("merged", ("squid/test", "success"))
    (rerun,) = [run for run in repo.project().forge.ci.workflow_runs(0, github.now() + 9) if run.attempt == 2]
    assert [job.state for job in repo.project().forge.ci.jobs(rerun.id)] == ["failure", "success"]


def test_two_that_pass_alone_and_fail_together_do_not_both_merge(repo, hosted):
    github = hosted("[checks.test]\nrun = '! test -e a.txt -a -e b.txt'")
    first, second = github.open_pr({"a.txt": ""}), github.open_pr({"b.txt": ""})

    settle(repo)

    assert sorted([first.state, second.state]) == ["merged", "open"]
    assert posted(github, github.main)[-1] == ("squid/test", "success")


def test_a_red_main_is_posted_and_holds_merges(repo, hosted):
    github = hosted(shepherd="on_red_main = 'wait'")
    github.push_main({"broken.txt": "BAD\n"})
    pr, project = github.open_pr(), repo.project()

    tick_until(project, lambda: project.store.main.get().health == "red" and "waiting-on" in str(pr.labels))

    assert (posted(github, github.main)[-1], pr.state) == (("squid/test", "failure"), "open")


def test_it_is_off_on_github_unless_asked_for(repo, github):
    repo.configure("[checks.test]\nrun = 'false'")
    github.host(repo, {"test": "true"})
    pr = github.open_pr()
    settle(repo)
    assert (pr.state, github.count(POSTS)) == ("merged", 0)


def test_asking_for_it_with_no_checks_is_an_error(repo, hosted):
    hosted(checks="")
    result = repo.run("run", "--once", program="integrase-bot")
    assert (result.returncode, "[checks.test]" in result.stderr) == (2, True)


def test_doctor_names_the_permission_that_an_app_lacks(repo, hosted, tmp_path, monkeypatch):
    for name, value in hosted().install_app(tmp_path).items():
        monkeypatch.setenv(name, value)
    said = repo.run("doctor", "--quick").stdout
    assert ("Commit statuses: write" in said, "required: squid/test" in said) == (True, True)
