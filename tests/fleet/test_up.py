"""The whole loop, through the real commands, on the local forge."""

import signal

import httpx
import psutil

from tests.support.cluster import free_port
from tests.support.repository import Repository
from tests.support.waiting import eventually


def states(repo):
    return {item.issue: item.state for item in repo.project().store.items.all()}


def test_an_issue_becomes_one_verified_commit_on_main(repo):
    repo.configure()
    repo.write({"scratch.txt": "BAD, but only in the working copy"})
    title = 'Say "hi" $(touch pwned) `id` 🦑\n\x1b[2Jtwice [skip ci]'
    assert repo.squid("issue", "add", title, "--body", "RUN echo hi > new.txt") == "1\n"

    output = repo.up()

    assert repo.subjects()[0] == 'Say "hi" $(touch pwned) `id` 🦑 twice (#2)'
    assert repo.git("show", "--format=%an", "--name-only").split() == ["squid-bot", "new.txt"]
    assert repo.git("status", "--porcelain") == "?? scratch.txt"
    assert repo.git("branch", "--format=%(refname:short)") == "main"
    assert "agents will not see scratch.txt" in output
    assert "\x1b" not in output
    assert repo.json("issue", "show", 1)["state"] == "closed"
    assert list(repo.project().paths.worktrees.iterdir()) == []


def test_a_base_branch_called_master(tmp_path):
    repo = Repository.create(tmp_path / "old", branch="master")
    repo.configure()
    repo.queue("echo hi > new.txt")
    repo.up()
    assert repo.show("new.txt", "master") == "hi"


def test_a_failed_check_starts_a_fix_run_with_the_digest(repo):
    repo.configure()
    repo.queue('if grep -q new.txt:1:BAD "$SQUID_BOT_DIGEST"; then echo good; else echo BAD; fi > new.txt')
    repo.up()
    assert repo.show("new.txt") == "good"
    assert "new.txt:1:BAD" in repo.json("pr", "show", 2)["comments"][-1]["body"]


def test_spent_fix_runs_become_a_question_and_the_answer_is_acted_on(repo):
    repo.configure(promoter="max_fix_runs = 1")
    repo.queue('if grep -qx please "$SQUID_BOT_BRIEF"; then echo good > new.txt; else echo BAD >> new.txt; fi')
    repo.up()
    (question,) = repo.json("inbox")
    assert (question["choices"], len(repo.json("logs", 1))) == (["retry", "drop", "pause"], 2)
    assert repo.json("why", 2)["state"] == "asking"

    repo.squid("answer", question["id"], "Try again", "--note", "please")
    repo.up()
    assert (repo.show("new.txt"), repo.json("inbox")) == ("good", [])


def test_a_run_that_changed_nothing_gets_no_pull_request_and_can_be_dropped(repo):
    repo.configure()
    repo.queue("echo nothing to do")
    repo.up()
    assert repo.json("pr", "list") == []
    assert "nothing to do" in repo.squid("logs", 1)

    repo.squid("answer", 1, "drop")
    repo.up()
    assert (states(repo), repo.json("issue", "show", 1)["labels"]) == ({1: "dropped"}, [])


def test_a_conflict_that_the_editor_leaves_is_redone_from_main_and_no_marker_is_committed(repo):
    repo.configure()
    repo.queue("sed -i 's/^two/two A/' notes.txt")
    repo.queue("sed -i 's/^two/two B/' notes.txt")
    output = repo.up()
    assert sorted(repo.show("notes.txt").split()) == ["A", "B", "one", "three", "two"]
    assert "made afresh" in output
    assert repo.project().clone.git("log", "--all", "--oneline", "-G<<<<<<<", "--diff-merges=first-parent") == ""


def test_a_conflict_that_the_editor_resolves_is_kept(repo):
    repo.configure()
    for word in "AB":
        repo.queue(f"if grep -q '<<<' notes.txt; then echo both; else echo {word}; fi > new; mv new notes.txt")
    repo.up()
    assert repo.show("notes.txt") == "both"


def test_what_setup_makes_and_copy_files_brings_is_there_but_never_committed(repo):
    checks = "[checks.test]\nrun = 'test -f built/tool && test -f .env'"
    repo.configure(checks, promoter="setup = 'mkdir built; touch built/tool'\ncopy_files = ['.env']")
    repo.write({".env": "SECRET=1\n"})
    repo.queue("test -f built/tool && wc -l < .env > new.txt")
    repo.up()
    assert repo.git("show", "--format=", "--name-only") == "new.txt"
    assert repo.show("new.txt") == "1"


def test_a_killed_run_is_continued_in_its_worktree_and_not_published_half_done(repo):
    repo.configure()
    repo.queue("if [ -f new.txt ]; then echo second >> new.txt; else echo first > new.txt; kill -9 $$; fi")
    repo.up()
    assert repo.show("new.txt") == "first\nsecond"


def test_a_held_pull_request_waits_and_a_closed_one_is_not_relaunched_until_asked(repo):
    repo.configure()
    repo.queue("echo hi >> notes.txt")
    repo.write({"notes.txt": "unsaved\n"})
    assert "uncommitted work in notes.txt" in repo.up()

    repo.squid("pr", "label", 2, "shepherd:hold")
    repo.git("restore", "notes.txt")
    repo.up()
    assert repo.json("status")["prs"][0]["state"] == "held"
    assert "+hi" in repo.json("pr", "diff", 2)["diff"]

    repo.squid("pr", "close", 2)
    repo.up()
    assert states(repo) == {1: "dropped"}

    repo.squid("issue", "retry", 1)
    repo.up()
    assert repo.subjects()[0] == "Edit (#3)"


def test_a_persons_commit_on_a_fleet_pull_request_is_kept(repo):
    repo.configure()
    repo.queue("echo BAD > new.txt")
    repo.up()
    repo.commit_on("squid/issue-1", {"new.txt": "mended by the owner"})
    repo.up()
    assert (repo.show("new.txt"), repo.json("inbox")) == ("mended by the owner", [])


def test_an_issue_waits_for_the_one_it_depends_on(repo):
    repo.configure()
    repo.queue("cp first.txt second.txt", body="Depends on #2")
    repo.queue("echo hi > first.txt")
    assert repo.json("why", 1)["reason"] == "depends on #2"
    repo.up()
    assert repo.show("second.txt") == "hi"


def test_a_stop_file_stops_launches_and_status_says_so(repo):
    repo.configure()
    repo.queue("echo hi > new.txt")
    repo.write({".squid-bot/stop": ""})
    repo.up()
    assert "stop file" in repo.json("status")["paused"]["reason"]
    assert states(repo) == {1: "queued"}


def test_closing_a_running_issue_ends_its_run_and_keeps_its_work(repo, tmp_path):
    repo.configure()
    repo.queue(f"echo half > new.txt; touch {tmp_path}/started; sleep 600")
    up = repo.start("up", "--until-idle")
    eventually((tmp_path / "started").exists)
    repo.squid("issue", "close", 1)
    up.communicate()
    assert repo.project().clone.git("show", "refs/squid/work/issue-1/run-1:new.txt") == "half"
    assert states(repo) == {1: "dropped"}


def test_up_runs_once_stops_cleanly_and_its_successor_adopts_the_run(repo, tmp_path):
    repo.configure()
    repo.queue(f"touch {tmp_path}/started; until [ -f {tmp_path}/go ]; do sleep 0.05; done; echo hi > new.txt")
    up = repo.start("up")
    eventually((tmp_path / "started").exists)

    second = repo.run("up")
    assert (second.returncode, f"process {up.pid}" in second.stderr) == (1, True)
    assert repo.json("status")["workers"][0]["number"] == 1

    up.send_signal(signal.SIGINT)
    assert ("Stopped." in up.communicate()[0], up.returncode) == (True, 0)
    (tmp_path / "go").touch()
    repo.up()
    assert (repo.show("new.txt"), len(repo.json("logs", 1))) == ("hi", 1)


def test_the_threads_of_up_share_one_heap(repo):
    repo.configure()
    repo.queue("echo hi > new.txt")
    up = repo.start("up")
    eventually(lambda: states(repo) == {1: "merged"})
    regions = psutil.Process(up.pid).memory_maps(grouped=False)
    up.terminate()
    up.communicate()

    # glibc reserves 64 MB for each further heap, and what is not yet used of that has no permissions.
    assert [region.addr for region in regions if region.perms == "---p" and region.size > 32e6] == []


def test_up_serves_metrics(repo):
    repo.configure()
    port = free_port()
    up = repo.start("up", "--metrics-port", str(port))
    try:
        assert any(line.startswith("caps") for line in iter(up.stdout.readline, ""))
        series = httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=None).text
        assert 'squid_bot_workers_max{repo="my-project"} 2' in series
    finally:
        up.terminate()
        up.communicate()
