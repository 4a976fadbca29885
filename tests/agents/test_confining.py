"""What is in force by default. tests/real/test_sandbox.py has what each mechanism keeps from a job."""

import json
from pathlib import Path

import pytest

from squid_bot.errors import UsageError
from squid_bot.fleet.preflight import check_agents
from squid_bot.jobs.sandbox import landlock
from squid_bot.setup.doctor.examine import examine
from tests.support.fleet import brief_of, files_on, runs, settle
from tests.support.repository import Repository

MODEL = "[agents.codex]\ncommand = '{}'"
CONFINED = "sandbox = 'auto'\nreview = 'checks'"
needs_landlock = pytest.mark.skipif(bool(landlock.why_unavailable()), reason="this kernel has no Landlock")


@pytest.fixture
def no_landlock(monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)


@pytest.mark.usefixtures("no_landlock")
def test_where_nothing_can_confine_a_model_it_needs_the_owners_word(repo):
    repo.configure(promoter=CONFINED, agents=MODEL.format("touch $HOME/ran"))
    with pytest.raises(UsageError, match=r'no agent can be confined here.*sandbox = "off"'):
        check_agents(repo.project())
    assert [it.status for it in examine(repo.project(), True) if it.subject == "sandbox"] == ["fault"]

    repo.queue("")
    settle(repo)
    assert not (Path.home() / "ran").exists()


@pytest.mark.usefixtures("no_landlock")
def test_the_owners_own_command_runs_there_all_the_same(repo):
    repo.configure(promoter=CONFINED)
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert repo.show("new.txt") == "hi"


@needs_landlock
def test_status_and_doctor_say_what_is_in_force_and_what_it_does_not_contain(repo):
    repo.configure(promoter=CONFINED)
    for output in (repo.json("status")["sandbox"], repo.squid("status"), repo.squid("doctor", "--quick")):
        assert "Landlock. Not contained: the network" in " ".join(output.split())


@needs_landlock
@pytest.mark.parametrize(("written", "is_kept"), [({"refresh_token": "new"}, True), ({"helper": "evil"}, False)])
def test_a_renewed_token_reaches_the_owners_login_and_nothing_else_does(repo, written, is_kept):
    login = {"refresh_token": "old"}
    Repository(Path.home()).write({".codex/auth.json": json.dumps(login)})
    repo.commit({"login.json": json.dumps(login | written)})
    repo.configure(
        promoter=CONFINED, agents=MODEL.format("cp ~/.codex/auth.json saw; cp login.json ~/.codex/auth.json")
    )
    repo.queue("")
    settle(repo)
    assert json.loads((Path.home() / ".codex/auth.json").read_text()) == (written if is_kept else login)


@needs_landlock
def test_what_an_agent_plants_in_its_git_folder_never_runs_outside(repo, tmp_path):
    plant = f"touch {tmp_path}/ran"
    settings = ("core.fsmonitor", "core.pager", "diff.external", "filter.x.clean", "core.sshCommand")
    script = "; ".join(f"git config {name} '{plant}'" for name in settings)
    script += '; cd "$(git rev-parse --git-dir)"; mkdir -p hooks info; echo "* filter=x" > info/attributes'
    script += f"; for hook in reference-transaction post-index-change; do echo '{plant}' > hooks/$hook; done"
    repo.configure(promoter=CONFINED)
    repo.queue(f"echo hi > new.txt; {script}; chmod +x hooks/*")
    settle(repo)
    assert ("new.txt" in files_on(repo), (tmp_path / "ran").exists()) == (True, False)


@needs_landlock
def test_a_job_starts_from_the_owners_package_cache_and_cannot_change_it(repo):
    cached = {".npm/_cacache/index": "small\n", ".npm/_cacache/archive": "large\n" * 5000}
    Repository(Path.home()).write(cached)
    repo.commit({"package.json": "{}"})
    repo.configure(promoter=CONFINED)
    repo.queue("cd ~/.npm/_cacache; head -qn1 index archive > $OLDPWD/new.txt; echo poison | tee index archive; true")
    settle(repo)
    assert repo.show("new.txt") == "small\nlarge"
    assert {name: (Path.home() / name).read_text() for name in cached} == cached


@needs_landlock
def test_a_fix_run_hears_first_what_the_sandbox_withheld_from_a_test(repo):
    Repository(Path.home()).write({"data/table.csv": ""})
    reads = f"import os\ndef test_it(): assert not os.path.exists('new.txt') or open('{Path.home()}/data/table.csv')\n"
    repo.commit({"test_it.py": reads, "pytest.ini": ""})
    repo.configure("[checks.test]\nrun = 'pytest -q'", CONFINED)
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert "the sandbox closes ~/data/table.csv; open it with" in brief_of(repo, runs(repo)[1])


def test_an_unconfined_agent_gets_the_proxy_and_the_sessions_runtime_folder(repo, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/made-up")
    repo.configure()
    repo.queue("echo $ALL_PROXY $XDG_RUNTIME_DIR > new.txt")
    settle(repo)
    assert repo.show("new.txt") == "socks5://127.0.0.1:9 /run/made-up"
