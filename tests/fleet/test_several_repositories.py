"""One fleet for all of a box's repositories: their names, their shared caps, and a fault in one of them."""

import shutil
from pathlib import Path

import pytest

from squid_bot.clock import HOUR
from squid_bot.store.launching import AgentStanding
from tests.support.fleet import files_on, runs, settle, tick
from tests.support.repository import Repository
from tests.support.several import anywhere, json_from_anywhere, registered, running, write_fleet_file
from tests.support.waiting import eventually

# It notes that it has begun, and fails the test if another is at work.
ALONE = 'mkdir "$HOME/busy" || touch "$HOME/overlap"; cat name.txt >> "$HOME/order"; echo >> "$HOME/order"'
ALONE += '; sleep 0.3; touch $SQUID_BOT_ISSUE.txt; rmdir "$HOME/busy"'
SPENDS = 'echo "{\\"usd\\": $SQUID_BOT_BUDGET_USD}" > "$SQUID_BOT_OUTBOX/cost.json"; touch $SQUID_BOT_ISSUE.txt'


@pytest.fixture
def pair(tmp_path):
    return [registered(tmp_path, name) for name in ("api", "web")]


def up_all():
    result = anywhere("up", "--all", "--until-idle")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def by_name():
    return {it["name"]: it for it in json_from_anywhere("status", "--all")["repositories"]}


def has_merged(repo, number):
    return (item := repo.project().store.items.get(number)) is not None and item.state == "merged"


def test_any_command_reaches_any_repository_from_any_folder(pair, tmp_path):
    api, web = pair
    (Path.home() / "body.md").write_text("RUN echo web > new.txt")
    assert anywhere("--repo", "WEB", "issue", "add", "Edit", "--body-file", "body.md").stdout == "1\n"
    api.queue("echo api > new.txt")
    assert "In this order" in anywhere("up", "--all", "--dry-run").stdout

    output = up_all()

    assert (api.show("new.txt"), web.show("new.txt")) == ("api", "web")
    assert ("api: #1 queued: Edit" in output, "web: #1 queued: Edit" in output) == (True, True)
    assert anywhere("recap", "--all").stdout.startswith("Merged 2.")
    assert [len(it["merged"]) for it in json_from_anywhere("recap", "--all")["repositories"]] == [1, 1]
    assert api.json("why", "web/1")["state"] == "merged"
    assert json_from_anywhere("--repo", "api", "box-status")["verdict"] == "GREEN"


def test_an_answer_reaches_one_question_or_asks_which(pair):
    api, web = pair
    for repo in pair:
        repo.queue("true")
    up_all()
    assert [(it["repo"], it["id"]) for it in json_from_anywhere("inbox", "--all")] == [("api", 1), ("web", 1)]
    assert "squid-bot answer web/1 drop" in anywhere("inbox", "--all").stdout

    refusal = anywhere("answer", 1, "drop")
    assert (refusal.returncode, "api/1, web/1" in refusal.stderr) == (2, True)
    api.squid("answer", "web/1", "drop")
    assert (len(api.json("inbox")), web.json("inbox")) == (1, [])
    assert anywhere("answer", 1, "drop").returncode == 0
    assert api.json("inbox") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("repo", "add", "nowhere"), "there is no folder"),
        (("repo", "add", "."), "not in a git repository"),
        (("repo", "add", "../api"), "already in the fleet, as api"),
        (("repo", "add", "../other/web"), "choose a --name other than api, web"),
        (("repo", "add", "../other/web", "--name", "12"), "no name for a repository"),
        (("repo", "remove", "cli"), "choose from api, web"),
        (("--repo", "cli", "status"), "choose from api, web"),
        (("--repo", "api", "why", "web/1"), "both api and web"),
        (("--repo", "api", "status", "--all"), "not both"),
        (("status",), "NAME is one of api, web"),
    ],
)
def test_a_mistake_names_its_cause_and_the_choices(pair, tmp_path, arguments, cause):
    (tmp_path / "other").mkdir()
    Repository.create(tmp_path / "other/web")
    result = anywhere(*arguments)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_init_registers_its_repository_under_a_name_that_is_free(pair, tmp_path):
    (tmp_path / "other").mkdir()
    Repository.create(tmp_path / "other/web").squid("init")
    assert [it["name"] for it in json_from_anywhere("repo", "list")] == ["api", "web", "web-2"]


def test_repositories_take_turns_at_the_fleets_workers_and_urgent_work_goes_first(pair, tmp_path):
    write_fleet_file("\ufeff[promoter]\r\nMax_Workers = 1\r\n")
    api, web, cli = (*pair, registered(tmp_path, "cli"))
    for repo in (api, api, api, api, web, web):
        repo.queue(ALONE)
    cli.squid("issue", "add", "Now", "--body", f"RUN {ALONE}", "--label", "squid:urgent")
    for repo in (api, web, cli):  # so that the order does not depend on who reads first
        repo.squid("pause")
        settle(repo)
        repo.squid("resume")

    up_all()

    order = (Path.home() / "order").read_text().split()
    assert (len(order), (Path.home() / "overlap").exists()) == (7, False)
    assert (order[0], sorted(order[1:3]), sorted(order[3:5])) == ("cli", ["api", "web"], ["api", "web"]), order


def test_separate_daemons_obey_the_fleets_workers(pair):
    write_fleet_file("[promoter]\nmax_workers = 1")
    for repo in pair * 3:
        repo.queue(ALONE)
    ups = [repo.start("up", "--until-idle") for repo in pair]
    outputs = [up.communicate()[0] for up in ups]
    assert [len(repo.json("recap")["merged"]) for repo in pair] == [3, 3], outputs
    assert not (Path.home() / "overlap").exists()


def test_a_run_whose_daemon_is_gone_holds_its_worker_only_while_it_lasts(pair):
    write_fleet_file("[promoter]\nmax_workers = 1")
    api, web = pair
    api.queue('until [ -e "$HOME/go" ]; do sleep 0.05; done')
    web.queue("touch new.txt")
    api.squid("promoter-bot", "tick")
    project = web.project()
    tick(project)
    assert (runs(web), project.store.gate.get().cause) == ([], "fleet-full")
    (Path.home() / "go").touch()
    eventually(lambda: (tick(project), runs(web))[1])


def test_no_day_passes_the_fleets_cap_and_each_status_shows_the_whole(tmp_path):
    write_fleet_file("[promoter]\nmax_day_usd = 5")
    pair = [registered(tmp_path, name, promoter="max_day_usd = 5\nmax_run_usd = 1") for name in ("api", "web")]
    for repo in pair * 5:
        repo.queue(SPENDS)
    for up in [repo.start("up", "--until-idle") for repo in pair]:
        up.communicate()
    spent = [sum(run.usd for run in runs(repo)) for repo in pair]
    assert 4 < sum(spent) <= 5.0001
    for repo in pair:
        status = repo.json("status")
        assert status["fleet"]["spent_today"] == pytest.approx(sum(spent), abs=0.001)
        assert status["paused"] is None or "the fleet's $5 for the day" in status["paused"]["reason"]
    assert any(repo.json("status")["paused"] for repo in pair)


def test_a_limit_that_one_repository_meets_binds_all_on_that_login(tmp_path, monkeypatch):
    model = "[agents.{}]\nkind = 'claude'\ncommand = 'false'\n"
    api = registered(tmp_path, "api", agents=model.format("claude"))
    web = registered(tmp_path, "web", agents=model.format("ours"))
    monkeypatch.setenv("OTHER_KEY", "dummy")
    cli = registered(tmp_path, "cli", agents=model.format("claude") + "pass_env = ['OTHER_KEY']")
    project, now = api.project(), api.project().clock.now()
    project.store.agents.put(AgentStanding("claude", "usage_limit", "it is at its usage limit", now + HOUR, as_of=now))
    tick(project)
    for repo in (web, cli):
        repo.queue("")
        tick(repo.project())
    assert (runs(web), "usage limit" in web.json("status")["paused"]["reason"], len(runs(cli))) == ([], True, 1)

    web.squid("resume", "--despite-limits")
    tick(web.project())
    assert api.json("status")["paused"] is None


def test_a_repository_that_cannot_be_served_is_named_and_delays_no_other(pair, tmp_path, monkeypatch):
    api, missing = pair
    broken, damaged, offline = (registered(tmp_path, name) for name in ("broken", "damaged", "offline"))
    anywhere("repo", "remove", "offline")
    offline.configure(checks="", more="[repository]\nslug = 'acme/offline'")
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("GH_TOKEN", "dummy")
    offline.squid("repo", "add")
    shutil.rmtree(missing.path)
    broken.write({"squid-bot.toml": "[promoter"})
    damaged.squid("issue", "add", "Edit")  # a connection of this process would mend the file when it closes
    damaged.project().database_path.with_suffix(".db-wal").unlink(missing_ok=True)
    damaged.project().database_path.write_bytes(b"rubbish" * 1000)
    api.queue("touch new.txt")

    with running(Repository(Path.home()), "up", "--all"):
        eventually(lambda: has_merged(api, 1))
        eventually(lambda: by_name()["offline"].get("setbacks"))
        errors = {name: it["error"] for name, it in by_name().items()}
        assert [cause in (errors[name] or "") for name, cause in CAUSES.items()] == [True] * 3, errors
        assert (errors["api"], "is missing" in anywhere("status", "--all").stdout) == (None, True)

        broken.git("restore", "squid-bot.toml")
        broken.queue("touch new.txt")
        eventually(lambda: has_merged(broken, 1))


CAUSES = {"web": "is missing", "broken": "not valid TOML", "damaged": "squid-bot recover"}


def test_adding_and_removing_need_no_restart(pair, tmp_path):
    api, web = pair
    with running(Repository(Path.home()), "up", "--all") as output:
        eventually(lambda: "web: working on" in output())
        assert anywhere("up", "--all").returncode == api.run("up").returncode == 1
        late = registered(tmp_path, "late")
        late.queue("touch new.txt")
        eventually(lambda: has_merged(late, 1))

        anywhere("repo", "remove", "web")
        eventually(lambda: web.json("status")["running"] == [])
        assert sorted(by_name()) == ["api", "late"]


@pytest.mark.parametrize("arguments", [("up",), ("up", "--all")], ids=" ".join)
def test_a_changed_config_takes_effect_and_a_broken_one_does_not(tmp_path, arguments):
    def says(word):
        return f"[agents.script]\ncommand = 'echo {word} > $SQUID_BOT_ISSUE.txt'"

    def edit_by_the_fleet():
        number = int(repo.project().forge.create_issue("Edit", "", ["squid:ready"]))
        repo.project().bell.ring()
        eventually(lambda: has_merged(repo, number))
        return repo.show(f"{number}.txt", "main")

    repo = registered(tmp_path, "api", agents=says("old"))
    with running(repo, *arguments) as output:
        assert edit_by_the_fleet() == "old"
        repo.configure(agents=says("new"))
        eventually(lambda: "the changed config is in force" in output())
        assert edit_by_the_fleet() == "new"

        project, config = repo.project(), (repo.path / "squid-bot.toml").read_text()
        repo.write({"squid-bot.toml": config + "[oops"})
        eventually(lambda: "the old config stays in force" in output())
        assert by_name()["api"]["error"].startswith("the old config stays in force: ")
        number = project.forge.create_issue("Edit", "", ["squid:ready"])
        project.bell.ring()
        eventually(lambda: f"{number}.txt" in files_on(repo))
        repo.git("restore", "squid-bot.toml")

        repo.git("switch", "--quiet", "--create", "a-strangers-branch")
        repo.configure(agents=says("planted"))
        eventually(lambda: "is not main's" in (repo.json("status")["complaint"] or ""))
        assert edit_by_the_fleet() == "new"


@pytest.mark.parametrize("was_registered", [True, False])
def test_a_moved_repository_keeps_its_queue_and_history(repo, tmp_path, was_registered):
    repo.configure()
    if was_registered:
        repo.squid("repo", "add", "--name", "shop")
    repo.queue("touch first.txt")
    settle(repo)
    repo.queue("touch second.txt")
    moved = Repository(repo.path.rename(tmp_path / "elsewhere now"))
    moved.squid("status")

    assert "with the state that it had" in moved.squid("repo", "add")
    up_all()
    assert [it["issue"] for it in moved.json("recap")["merged"]] == [1, 3]
    assert list(by_name()) == ["shop" if was_registered else "elsewhere-now"]

    newcomer = Repository.create(repo.path)
    newcomer.commit({"other.txt": "another project"})
    assert newcomer.json("issue", "list", "--all") == []


def test_another_repository_does_not_get_the_state_of_one_that_is_missing(pair, tmp_path):
    pair[0].queue("true")
    settle(pair[0])
    shutil.rmtree(pair[0].path)
    assert registered(tmp_path, "fresh").json("issue", "list") == []


def test_init_takes_no_state_by_itself_and_an_unused_repository_keeps_its_name_when_moved(repo, tmp_path):
    repo.squid("repo", "add", "--name", "shop")
    moved = Repository(repo.path.rename(tmp_path / "moved"))
    assert "`squid-bot repo add` gives it" in moved.squid("init")
    moved.squid("repo", "add")
    assert [(it["name"], it["missing"]) for it in json_from_anywhere("repo", "list")] == [("shop", False)]


def test_without_shared_caps_a_neighbours_launch_delays_nobody(pair):
    api, web = pair
    web.write({"squid-bot.toml": web.show("squid-bot.toml").replace("ramp_seconds = 0", "ramp_seconds = 3600")})
    for repo in pair:
        repo.queue("true")
        tick(repo.project())
    assert (len(runs(api)), len(runs(web))) == (1, 1)
