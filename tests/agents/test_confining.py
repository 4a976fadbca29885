"""What is in force by default. tests/real/test_sandbox.py has what each mechanism keeps from a job."""

import json
import os
import shlex
from pathlib import Path

import pytest

from squid_bot.errors import UsageError
from squid_bot.fleet.preflight import check_agents
from squid_bot.jobs.sandbox import landlock
from squid_bot.jobs.sandbox.tool_settings import without_secrets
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
@pytest.mark.parametrize(
    ("written", "is_kept"),
    [({"refresh_token": "new"}, True), ({"refresh_token": "old", "helper": "evil"}, False), ({"token": 1}, False)],
)
def test_a_renewed_token_reaches_the_owners_login_and_nothing_else_does(repo, written, is_kept):
    login = {"refresh_token": "old"}
    Repository(Path.home()).write({".codex/auth.json": json.dumps(login)})
    repo.commit({"login.json": json.dumps(written)})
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


@needs_landlock
def test_a_program_is_open_and_what_lies_beside_it_is_not(repo, monkeypatch):
    home, program = Repository(Path.home()), "#!/bin/sh\necho ran\n"
    programs = [home.path / "scripts/check.sh", repo.path / "scripts/own", home.path / ".local/share/app/app"]
    beside = [it.with_name("env.sh") for it in programs] + [home.path / ".nvm/versions/node/v20/etc/npmrc"]
    home.write(dict.fromkeys(programs, program) | dict.fromkeys(beside, "token=made-up\n") | {"bin/.keep": ""})
    for path in programs:
        path.chmod(0o755)
    (home.path / "bin/app").symlink_to(programs[2])
    monkeypatch.setenv("PATH", f"{home.path}/bin:{repo.path}/scripts", prepend=":")
    repo.commit({"try.sh": f"own; app; cat {shlex.join(map(str, beside))}; true"})
    repo.configure(promoter=CONFINED, agents=MODEL.format(f"(sh {programs[0]}; sh try.sh) > new.txt"))
    repo.queue("")
    settle(repo)
    assert repo.show("new.txt") == "ran\nran\nran"


@needs_landlock
def test_setup_can_install_a_tool_beside_the_owners_and_it_stays_the_jobs(repo, monkeypatch):
    Repository(Path.home()).write({"go/bin/old": ""})
    monkeypatch.setenv("PATH", f"{Path.home()}/go/bin", prepend=":")
    repo.configure(promoter=f"{CONFINED}\nsetup = 'cp /bin/sh ~/go/bin/new'")
    repo.queue("new -c 'ls ~/go/bin' > new.txt")
    settle(repo)
    assert (repo.show("new.txt"), os.listdir(Path.home() / "go/bin")) == ("new\nold", ["old"])


@pytest.mark.parametrize(
    ("name", "text", "given"),
    [
        (".condarc", "channels:\n  - conda-forge\n- bioconda\n", None),
        ("pip.conf", "index-url = https://me:pw@auth.corp/simple\r\n", "index-url = https://auth.corp/simple\r\n"),
        ("uv.toml", '[[index]]\nurl = "https://a/token/x1"\n', '[[index]]\nurl = "https://a/withheld"\n'),
        ("pip.conf", "password =\n  hunter2\nlinks =\n  /wheels\n", "links =\n  /wheels\n"),
        ("config.toml", '[env]\nA = "b"\n[net]\nretry = 1\n', "[net]\nretry = 1\n"),
        ("gradle.properties", "nexus=hunter2\norg.gradle.parallel=true\n", "org.gradle.parallel=true\n"),
        (".npmrc", "registry=https://a/\n//a/:_authToken=x\n", "registry=https://a/\n"),
        ("settings.xml", "<settings>\n<password>\nx</password>", ""),
    ],
)
def test_a_tools_settings_lose_their_logins_and_keep_their_registries(tmp_path, name, text, given):
    (tmp_path / name).write_bytes(text.encode())
    assert without_secrets(tmp_path / name) == (given if given is None else given.encode())
