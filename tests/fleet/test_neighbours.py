"""What one repository must not do to the others on its box: hold their workers, take their state, or slow them."""

import os
import select
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from squid_bot.clock import HOUR
from squid_bot.errors import ServiceError
from squid_bot.fleet.daemon import FAREWELL_SECONDS
from squid_bot.fleet.loop_locks import PROMOTER, holding, running_loops
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import open_registered
from squid_bot.fleet.shares import USUAL
from squid_bot.fleet.watching import Watched
from squid_bot.forge.accounts import Accounts
from squid_bot.jobs.job import Job
from squid_bot.store.database import Unusable
from squid_bot.store.launching import AgentStanding
from tests.support.fleet import runs, settle, tick
from tests.support.repository import SCRIPTED_EDITOR, Repository
from tests.support.several import anywhere, registered, running, write_fleet_file
from tests.support.waiting import eventually

WAITS = 'until [ -e "$HOME/go" ]; do sleep 0.05; done'


def let_its_run_end(repo):
    (Path.home() / "go").touch()
    (run,) = runs(repo)
    Job(repo.project().paths.runs / str(run.id)).wait()


def test_a_repository_that_cannot_launch_gives_back_the_worker_that_it_had(tmp_path):
    write_fleet_file("[promoter]\nmax_workers = 1")
    template = tmp_path / "brief.md"
    template.write_text(f"RUN {WAITS}".replace("$", "$$"))
    api, web = registered(tmp_path, "api", promoter=f"brief_template = '{template}'"), registered(tmp_path, "web")
    for repo in (api, api, web):
        repo.queue("true")
    project = api.project()
    with holding(project.paths, [PROMOTER]):
        tick(project)
        template.unlink()
        let_its_run_end(api)
        tick(project)
        tick(project)
        os.utime(project.paths.loop_lock(PROMOTER))
        tick(web.project())
    assert (len(runs(api)), len(runs(web))) == (1, 1)


def test_a_suspended_daemon_holds_a_worker_only_while_its_run_lasts(tmp_path):
    write_fleet_file("[promoter]\nmax_workers = 1")
    api, web = (registered(tmp_path, name) for name in ("api", "web"))
    api.queue(WAITS)
    web.queue("true")
    project = api.project()
    with holding(project.paths, [PROMOTER]):
        tick(project)
        os.utime(project.paths.loop_lock(PROMOTER), (0, time.time() - HOUR))
        tick(web.project())
        assert runs(web) == []
        let_its_run_end(api)
        tick(web.project())
    assert len(runs(web)) == 1


def test_a_run_that_nobody_collects_counts_as_spent_and_is_not_waited_for(tmp_path):
    write_fleet_file("[promoter]\nmax_day_usd = 1\nmax_workers = 1")
    api, web = (registered(tmp_path, name) for name in ("api", "web"))
    api.queue(WAITS)
    web.queue("true")
    tick(api.project())
    anywhere("repo", "remove", "api")
    tick(project := web.project())
    assert project.store.gate.get().cause == "budget-reserved"

    let_its_run_end(api)
    tick(project)

    assert (runs(web), project.store.gate.get().paused) == ([], True)
    assert project.store.gate.get().reason == "$1.00 of the fleet's $1 for the day is spent"


def test_urgent_work_that_has_no_agent_does_not_put_the_rest_of_its_queue_first(tmp_path):
    write_fleet_file("[promoter]\nmax_workers = 1")
    agents = f"{SCRIPTED_EDITOR}\n[agents.other]\ncommand = 'true'"
    api, web = registered(tmp_path, "api", agents=agents), registered(tmp_path, "web")
    web.queue(WAITS)
    tick(web.project())
    project = api.project()
    project.store.agents.put(AgentStanding("other", "usage_limit", "it is at its usage limit", time.time() + HOUR))
    project.forge.create_issue("Now", "", ["squid:urgent", "squid:agent:other"])
    api.queue("true")

    tick(project)

    assert project.shares.own().claim.rank == USUAL


def test_new_caps_for_the_fleet_bind_a_repository_whose_own_config_is_broken(tmp_path):
    api = registered(tmp_path, "api")
    api.queue("true")
    watched = Watched(api.project())
    api.write({"squid-bot.toml": "[promoter"})
    write_fleet_file("[promoter]\nmax_workers = 0")

    watched.refresh()
    tick(project := watched.repository)

    assert (project.store.runs.all(), project.store.gate.get().cause) == ([], "no-workers")


def test_a_first_config_is_noticed_and_is_taken_only_from_the_base_branch(repo):
    watched = Watched(repo.project())
    repo.git("switch", "--quiet", "--create", "a-strangers-branch")
    repo.configure(promoter="max_workers = 7")
    write_fleet_file("[promoter]\nmax_workers = 2")
    watched.refresh()
    assert watched.repository.config_path is None

    repo.git("switch", "--quiet", "main")
    watched.refresh()
    repo.configure(promoter="max_workers = 5")
    assert watched.is_due()
    watched.refresh()
    assert watched.repository.config.promoter.max_workers == 5


def test_the_config_of_a_branch_that_git_is_still_checking_out_is_not_taken(repo):
    repo.configure(promoter="max_workers = 5")
    repo.git("switch", "--quiet", "--create", "a-strangers-branch")
    repo.configure(promoter="max_workers = 7")
    repo.commit({"z.big": "slow to fetch"})
    repo.git("switch", "--quiet", "main")
    watched = Watched(repo.project())
    repo.write({".git/info/attributes": "*.big filter=slow"})
    slowly = ("-c", f'filter.slow.smudge=touch "$HOME/begun"; {WAITS}; cat')
    switching = threading.Thread(target=repo.git, args=(*slowly, "switch", "--quiet", "a-strangers-branch"))
    switching.start()
    try:
        eventually((Path.home() / "begun").exists)
        assert watched.is_due()
        watched.refresh()
    finally:
        (Path.home() / "go").touch()
        switching.join()
    assert watched.repository.config.promoter.max_workers == 5


def test_a_repository_that_was_left_out_does_not_come_back_with_a_branchs_config(tmp_path):
    api = registered(tmp_path, "api")
    api.commit({"squid-bot.toml": "[promoter"})
    with running(Repository(Path.home()), "up", "--all") as output:
        eventually(lambda: "is left out" in output())
        api.git("switch", "--quiet", "--create", "a-strangers-branch")
        api.configure()
        eventually(lambda: "is not main's" in output() or "working on" in output())
        assert "working on" not in output()


def test_trying_a_damaged_database_again_and_again_uses_up_no_descriptors(repo):
    def open_files_after_a_try():
        with pytest.raises(Unusable):
            repo.project().store.database.check()
        return sum(Path(it.path) == path for it in psutil.Process().open_files())

    path = repo.project().database_path
    path.parent.mkdir(parents=True)
    path.write_bytes(b"rubbish" * 1000)
    counts = [open_files_after_a_try() for _ in range(20)]
    assert counts[-1] <= counts[1]


def test_a_server_that_does_not_answer_delays_no_repository_on_another(repo, github, clock, monkeypatch):
    def ask_in_vain():
        with suppress(ServiceError):
            return stuck.base_branch

    github.start()
    sound = repo.project(clock).forge
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        stuck = repo.project(clock).forge
        asking = threading.Thread(target=ask_in_vain)
        asking.start()
        with server.accept()[0] as connection:
            hang_ups = select.poll()
            hang_ups.register(connection, select.POLLRDHUP)
            base, has_given_up = sound.base_branch, bool(hang_ups.poll(0))
    asking.join()
    assert (base, has_given_up) == ("main", False)


def test_a_removed_repository_is_not_free_for_another_daemon_until_its_turns_have_ended(tmp_path, github, monkeypatch):
    monkeypatch.delenv("SQUID_BOT_REPO")
    api = registered(tmp_path, "api", checks="", more=f"[repository]\nslug = '{github.slug}'")
    github.host(api, {"test": "true"})
    paths, asked, may_answer = api.project().paths, threading.Event(), threading.Event()
    github.before("POST /graphql Pass", lambda: (asked.set(), may_answer.wait()))
    with running(Repository(Path.home()), "up", "--all") as output:
        try:
            eventually(asked.is_set)
            Registry().remove("api")
            eventually(lambda: "has left the fleet" in output())
            time.sleep(FAREWELL_SECONDS + 2)
            assert running_loops(paths)
        finally:
            may_answer.set()
        eventually(lambda: not running_loops(paths))


def test_a_repository_with_a_state_path_keeps_its_own_state_when_a_copy_of_it_is_missing(tmp_path):
    copy = registered(tmp_path, "copy")
    settle(copy)
    copy.git("clone", "--quiet", ".", str(tmp_path / "api"))
    api = Repository(tmp_path / "api")
    api.configure(more=f"[shepherd]\nstate_path = '{tmp_path}/api.db'")
    api.queue("touch new.txt")
    settle(api)
    (tmp_path / "copy").rename(tmp_path / "away")
    paths = api.project().paths

    assert api.squid("repo", "add") == "Added api.\n"
    assert (api.project().paths.root, paths.clone.is_dir()) == (paths.root, True)


def test_a_name_before_one_number_does_not_carry_a_bare_number_to_that_repository(tmp_path):
    api, _ = (registered(tmp_path, name) for name in ("api", "web"))
    result = api.run("integrase-bot", "add", 5, "--after", "web/3")
    assert (result.returncode, "before every number, or before none" in result.stderr) == (2, True), result.stderr


def test_two_repositories_on_one_account_share_its_quota_and_its_pages(tmp_path, github, monkeypatch):
    monkeypatch.delenv("SQUID_BOT_REPO")
    github.start()
    for name in ("widgets", "gadgets"):
        registered(tmp_path, name, checks="", more=f"[repository]\nslug = 'acme/{name}'")
    accounts = Accounts()
    gadgets, widgets = (open_registered(entry, accounts).forge for entry in Registry().all())
    issue = github.open_issue()
    reference = f"{github.slug}#{issue.number}"

    assert (widgets.state_elsewhere(reference), github.not_modified) == ("open", 0)
    assert (gadgets.state_elsewhere(reference), github.not_modified) == ("open", 1)

    github.leave_quota("core", 0)
    with pytest.raises(ServiceError, match="used up"):
        widgets.create_issue("Edit", "", [])
    sent = github.count()
    with pytest.raises(ServiceError, match="used up"):
        gadgets.create_issue("Edit", "", [])
    assert github.count() == sent
