import os
import signal
import subprocess
from collections import Counter

import psutil
import pytest

from tests.conftest import jobs_under
from tests.support.cluster import Cluster, free_port
from tests.support.repository import Repository
from tests.support.several import registered
from tests.support.waiting import eventually


@pytest.fixture
def cluster(tmp_path, repo):
    cluster = Cluster(tmp_path, repo)
    yield cluster
    cluster.close()
    for name in cluster.processes:
        print(f"--- {name}\n{cluster.log(name)[-6000:]}")


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.timeout(900)
def test_twelve_issues_merge_once_each_whatever_happens_to_the_boxes(cluster, repo, tmp_path):
    cluster.share()
    work = 'echo $BOX >> "$SQUID_BOT_ISSUE.txt"; squid-bot handoff write --next "go on from $BOX"'
    wait = f"echo $$ $SQUID_BOT_ISSUE >> {tmp_path}/$BOX.agents; until [ -f {tmp_path}/go ]; do sleep 0.2; done"
    told = 'grep -o "[g]o on from [a-z]*$" "$SQUID_BOT_BRIEF" >> "$SQUID_BOT_ISSUE.txt"'
    issues = [repo.queue(f"{told}; {work}; {wait}", f"Task {n}") for n in range(12)]
    shared = ("--git-dir", str(tmp_path / "shared.git"))

    def agents_on(box):
        path = tmp_path / f"{box}.agents"
        return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []

    def is_checkpointed(box):
        return f"go on from {box}" in repo.git(*shared, "for-each-ref", "--format=%(subject)", "refs/squid")

    cluster.start_server()
    for box in ("killed", "frozen", "red"):
        cluster.start_worker(box)
    cluster.start_coordinator()
    eventually(lambda: all(agents_on(box) and is_checkpointed(box) for box in ("killed", "frozen", "red")))
    eventually(lambda: [host["name"] for host in repo.json("status")["hosts"]] == ["frozen", "killed", "red"])

    config = cluster.box("red").path / "squid-bot.toml"
    config.write_text(config.read_text().replace("memory_available_red = 0", "memory_available_red = 101"))
    cluster.kill("killed")
    cluster.processes["frozen"].send_signal(signal.SIGSTOP)
    eventually(lambda: not is_running(agents_on("killed")[0][0]))
    eventually(lambda: "no worker can take a run: red is RED" in cluster.log("up"))
    eventually(lambda: cluster.has_given_up_on(agents_on("frozen")[0][1]))
    cluster.processes["frozen"].send_signal(signal.SIGCONT)
    eventually(lambda: not is_running(agents_on("frozen")[0][0]))
    runs_on_red = len(agents_on("red"))

    for name, start in (("server", cluster.start_server), ("up", cluster.start_coordinator)):
        cluster.kill(name)
        start()
    cluster.start_worker("killed")
    (tmp_path / "go").touch()
    assert cluster.processes["up"].wait() == 0

    assert Counter(subject.partition(" (")[0] for subject in repo.subjects()[:-2]) == {
        f"Task {n}": 1 for n in range(12)
    }
    assert len(repo.project().store.runs.all()) == len(issues)
    for box in ("killed", "frozen"):
        assert repo.show(f"{agents_on(box)[0][1]}.txt").splitlines()[:2] == [box, f"go on from {box}"]
    assert len(agents_on("red")) == runs_on_red
    assert {"killed", "frozen"} & set(repo.json("promoter-bot", "scorecard")["hosts"])
    eventually(lambda: not jobs_under(tmp_path))


def test_a_run_that_goes_on_elsewhere_gets_only_what_is_left_of_its_budget(cluster, repo, tmp_path):
    cluster.share(promoter="max_run_usd = 5")
    spend = """echo '{"usd": 3}' > "$SQUID_BOT_OUTBOX/cost.json\""""
    repo.queue(f"echo $BOX $SQUID_BOT_BUDGET_USD >> budgets.txt; test $BOX = second || {{ {spend}; sleep 600; }}")
    checkpoints = ("--git-dir", str(tmp_path / "shared.git"), "for-each-ref", "--format=%(subject)", "refs/squid")
    cluster.start_server()
    cluster.start_worker("first")
    up = cluster.start_coordinator()
    eventually(lambda: '"usd":3' in repo.git(*checkpoints))
    cluster.kill("first")
    cluster.start_worker("second")

    assert up.wait() == 0
    assert repo.show("budgets.txt").splitlines() == ["first 5", "second 2"]
    assert "cost unknown, counted as $5.00" in cluster.log("up")


def test_a_worker_of_another_version_or_without_the_agent_gets_no_work_and_both_sides_say_so(cluster, repo):
    cluster.share()
    repo.queue("echo hi > new.txt")
    cluster.box("other", agents="[agents.another]\ncommand = 'true'")
    cluster.start_server()
    cluster.start_worker("old", version="0.0.1")
    cluster.start_worker("other")
    cluster.start_coordinator()

    eventually(lambda: "the coordinator runs squid-bot" in cluster.log("old"))
    expected = ("old runs squid-bot 0.0.1", "other has no agent script")
    eventually(lambda: all(words in str(repo.json("status")["paused"]) for words in expected))

    cluster.start_worker("good")
    assert cluster.processes["up"].wait() == 0
    assert repo.show("new.txt") == "hi"


def test_closing_an_issue_ends_its_agent_on_the_other_box_and_keeps_its_work(cluster, repo, tmp_path):
    cluster.share()
    repo.queue(f"echo half > new.txt; touch {tmp_path}/started; sleep 600")
    cluster.start_server()
    cluster.start_worker("box")
    cluster.start_coordinator()
    eventually((tmp_path / "started").exists)
    repo.squid("issue", "close", 1)
    assert cluster.processes["up"].wait() == 0
    assert repo.project().clone.read("refs/squid/work/issue-1/run-1", "new.txt") == "half"
    eventually(lambda: not jobs_under(tmp_path))


def test_a_broken_box_does_not_spend_all_of_a_runs_attempts(cluster, repo):
    cluster.share()
    repo.queue("echo $BOX > new.txt")
    cluster.start_server()
    cluster.start_worker("broken")
    (state,) = eventually(lambda: list((cluster.folder / "broken/state").glob("worker-*")))
    (state / "worktrees").write_text("a file, where the folder should be")
    up = cluster.start_coordinator()
    eventually(lambda: cluster.log("broken").count("#1 ") >= 6)
    cluster.start_worker("sound")
    assert (up.wait(), repo.show("new.txt"), cluster.log("broken").count("failed here: ")) == (0, "sound", 1)


def test_one_worker_serves_two_repositories_with_one_capacity_and_names_a_third(cluster, tmp_path):
    box = {"SQUID_BOT_HOME": str(tmp_path / "box-state")}

    def on_the_box(*arguments):
        result = Repository(tmp_path).run(*arguments, env=os.environ | box)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def shared(name, section):
        repo = registered(tmp_path, name, more=section)
        repo.git("clone", "--quiet", "--bare", ".", f"{tmp_path}/{name}.git")
        repo.git("remote", "add", "origin", f"{tmp_path}/{name}.git")
        on_the_box("repo", "add", repo.path)
        return repo

    cluster.start_server()
    served = {name: shared(name, cluster.section) for name in ("api", "web")}
    shared("lost", cluster.section.replace(str(cluster.port), str(free_port()))).squid("repo", "remove", "lost")
    shared("plain", "")
    assert on_the_box("--repo", "web", "worker", "--dry-run").count("would take") == 1
    spans = tmp_path / "spans"
    for repo in served.values():
        wait = f"until [ -f {tmp_path}/go ]; do sleep 0.2; done"
        repo.queue(f"echo start >> {spans}; {wait}; cp name.txt new.txt; echo end >> {spans}")

    worker = cluster.start_worker_for_all("box", box)
    eventually(lambda: cluster.log("box").count("works for") == 2)
    up = cluster.start_coordinator("--all")

    def is_one_kept_waiting():
        capacities = [host["capacity"] for repo in served.values() for host in repo.json("status")["hosts"]]
        return 0 in capacities

    eventually(lambda: spans.exists() and (is_one_kept_waiting() or spans.read_text().count("start") > 1))
    (tmp_path / "go").touch()
    assert up.wait() == 0
    assert spans.read_text().split() == ["start", "end", "start", "end"]
    assert [repo.show("new.txt") for repo in served.values()] == ["api", "web"]
    eventually(lambda: "lost: is left out: cannot use the Temporal server" in cluster.log("box"))
    worker.terminate()
    assert (worker.wait(), "plain" in cluster.log("box")) == (0, False)


def test_with_no_server_the_work_waits(cluster, repo):
    cluster.share()
    repo.queue("echo hi > new.txt")
    assert cluster.start_worker("box").wait() == 3
    assert "cannot use the Temporal server" in cluster.log("box")
    assert "cannot use the Temporal server" in repo.json("status")["queue"][0]["reason"]


def test_with_no_shared_remote_up_says_so(cluster, repo):
    repo.configure(more=cluster.section)
    result = repo.run("up")
    assert (result.returncode, "need a git remote" in result.stderr) == (2, True)


def test_mutual_tls(cluster, repo, tmp_path):
    """The development server has no TLS of its own, so a proxy in front of it checks the client's certificate."""
    subject = ["-subj", "/CN=fleet", "-addext", "subjectAltName=DNS:fleet", "-addext", "basicConstraints=CA:FALSE"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run([*request, *subject], check=True, capture_output=True)
    cluster.start_server()
    port = cluster.start_tls_proxy(tmp_path / "cert.pem", tmp_path / "key.pem")
    cluster.section = cluster.section.replace(str(cluster.port), str(port))
    cluster.section += f"server_name = 'fleet'\nca_file = '{tmp_path}/cert.pem'\n"
    cluster.share()
    assert cluster.start_worker("anonymous").wait() == 3

    cluster.section += f"cert_file = '{tmp_path}/cert.pem'\nkey_file = '{tmp_path}/key.pem'\n"
    cluster.start_worker("known")
    eventually(lambda: "works for" in cluster.log("known"))
