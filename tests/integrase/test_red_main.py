from squid_bot.clock import MINUTE
from squid_bot.forge import labels
from tests.support.fleet import brief_of, finish_checks, runs, settle
from tests.support.github.ci import INFRA, failing

GREEN = {"test": "success"}
# It breaks main the first time, in a way that its own checks miss, and behaves once it has been told.
SNEAKY = 'if grep -q "was [r]everted" "$SQUID_BOT_BRIEF"; then echo fine; else echo BAD; fi > new.txt'


def issues(github):
    return [item for item in github.items.values() if item not in github.pulls]


def test_noise_on_main_is_rerun_and_stops_nothing_for_long(github, bot):
    run, pr = github.push_main(checks={"test": INFRA}), github.open_pr(checks=GREEN)
    bot.tick()
    assert run.attempt == 2
    run.report(GREEN)
    bot.tick()
    assert (pr.merged, issues(github), bot.events("main-red")) == (True, [], [])


def test_when_mains_reruns_are_spent_the_owner_is_asked_and_no_agent_is(github, bot):
    run = github.push_main(checks={"test": INFRA})
    for _ in range(5):
        bot.tick(after=15 * MINUTE)
        run.report({"test": INFRA})
    assert (run.attempt, issues(github), len(bot.questions)) == (4, [], 1)
    bot.answer("retry")
    bot.tick(2)
    assert run.attempt == 5


def test_a_real_failure_gets_one_repair_issue_and_is_told_once_each_way(github, bot):
    bot.tick()
    github.push_main(checks={"test": failing("tests/test_a.py::test_b")})
    culprit, pr = github.main, github.open_pr(checks=GREEN)
    bot.tick(2)
    bot.restart()
    github.push_main(checks={"test": failing("tests/test_a.py::test_b")})
    bot.tick(2)
    (issue,) = issues(github)
    assert issue.labels == ["shepherd:fixes-main", "squid:urgent"]
    assert ("tests/test_a.py::test_b" in issue.body, culprit[:8] in issue.body) == (True, True)
    assert "shepherd:waiting-on-main" in pr.labels

    github.push_main(checks=GREEN)
    bot.tick(2, after=10 * MINUTE)
    assert (issue.state, pr.merged, len(bot.events("main-red"))) == ("closed", True, 1)
    (recovery,) = bot.store.ledger.of_kind("main-green")
    assert recovery.data["seconds"] > 10 * MINUTE


def test_the_fleet_restores_a_main_that_a_direct_push_broke_and_drains_its_queue(repo):
    editor = """
        [agents.script]
        command = 'if grep -q "Repair main"; then rm broken.txt; else touch "$SQUID_BOT_ISSUE.txt"; fi'
    """
    repo.configure(agents=editor, promoter="max_open_prs = 2")
    settle(repo)
    repo.commit({"a.txt": "fine"}, "Harmless")
    culprit = repo.commit({"broken.txt": "BAD"}, "Break it")
    repo.commit({"b.txt": "fine"}, "Harmless too")
    for _ in range(3):
        repo.queue("")

    output = settle(repo)

    project = repo.project()
    assert [item.state for item in project.store.items.all()] == ["merged"] * 4, output
    assert repo.subjects()[3].startswith("Repair main: test failed")
    (repair,) = [item for item in project.store.items.all() if item.role == "repair"]
    assert f"This commit broke it:\n\n```text\n{culprit[:8]}" in repair.body
    assert (project.store.main.get().health, project.store.questions.open()) == ("green", [])


def test_a_repair_is_checked_before_pull_requests_that_were_opened_earlier(repo):
    repo.configure(checks="[checks.test]\nrun = 'true'\ndraft = true\n", more="[supervisor]\nheavy_slots = 1")
    forge, numbers = repo.project().forge, []
    for name in ("one", "two", "repair"):
        repo.commit_on(name, {f"{name}.txt": name})
        numbers.append(forge.open_draft(name, name, ""))
    forge.add_label(numbers[-1], labels.FIXES_MAIN)

    finish_checks(forge)

    checked = [event.number for event in repo.project().store.ledger.of_kind("checked")]
    assert checked == [None, numbers[2], numbers[0], numbers[1]]


def test_revert_undoes_the_merge_and_requeues_its_issue_with_the_reason(repo, github):
    repo.configure(checks="", more="[shepherd]\non_red_main = 'revert'")
    github.host(repo, {"test": "true"})
    passing = github.workflow.results

    def stricter_on_main(bare, tree, draft, only=None):
        broken = tree == bare.tip("main") and bare.run("grep", "^BAD$", tree).returncode == 0
        return {"test": failing("tests/test_a.py::test_b")} if broken else passing(bare, tree, draft, only)

    github.workflow.results = stricter_on_main
    issue = github.open_issue(body=f"RUN {SNEAKY}", labels=["squid:ready"])

    output = settle(repo)

    assert (github.show("new.txt"), issue.state) == ("fine", "closed"), output
    assert github.subjects()[1].startswith("Revert ")
    assert "tests/test_a.py::test_b" in brief_of(repo, runs(repo)[-1])
    (reverted,) = repo.project().store.ledger.of_kind("reverted")
    assert (reverted.data["issue"], reverted.data["culprit_pr"]) == (1, 2)


def test_a_change_to_a_protected_path_is_repaired_and_never_reverted_unasked(repo):
    repo.configure(more="[shepherd]\non_red_main = 'revert'")
    settle(repo)
    repo.commit({"bad.txt": "BAD\n", ".github/workflows/scan.yml": "on: push\n"})
    assert "opened to repair main" in settle(repo)
    assert repo.show(".github/workflows/scan.yml") == "on: push"
