"""What an agent, `setup` and a check can reach, inside real bubblewrap and real Landlock."""

import json
import os
import shlex
import socket
import sys
from pathlib import Path

import pytest

from tests.box.tools import tools as tools
from tests.support import sandboxes
from tests.support.fleet import only_question, settle
from tests.support.repository import Repository

SECRET = "token=made-up-for-this-test"
SECRETS_AT_HOME = (
    *(".ssh/id_test", ".config/gh/hosts.yml", ".config/squid-bot/ntfy.token", ".npmrc", ".cargo/credentials.toml"),
    *(".cache/huggingface/token", ".m2/settings.xml", ".pgpass", ".bash_history"),
    *(".mozilla/firefox/a.default/cookies.sqlite", "other/.git/config", "other/.env", ".netrc", ".aws/credentials"),
    *(".local/share/keyrings/login.keyring", ".gradle/gradle.properties", ".claude/history.jsonl"),
    *(".codex/auth.json", ".claude/projects/other/session.jsonl", ".pulumi/credentials.json", ".git-credentials"),
)
RUN_BY_THE_OWNER = (
    *(".profile", ".gradle/gradle.properties", ".gradle/init.d/a.gradle"),
    *(".cache/pypoetry/virtualenvs/a/bin/activate", ".claude.json", ".claude/rules/a.md", ".claude/settings.json"),
    *("moved-claude/settings.json", ".cargo/bin/tool", ".cargo/registry/src/a/lib.rs", ".m2/repository/a.jar"),
    *(".local/bin/tool", ".pulumi/bin/tool", ".gitconfig"),
)
CONNECT = f"{sys.executable} -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
OWN_SOCKET = "import socket as s; a = s.create_server('x', family=s.AF_UNIX); s.socket(s.AF_UNIX).connect('x')"
LOOPBACK = "import socket as s; a = s.create_server(('127.0.0.1', 0)); s.create_connection(a.getsockname())"
ALLOWED = {
    "write here": "touch here.tmp && rm here.tmp",
    "write a temporary file": 'touch "$TMPDIR/scratch"',
    "write a cache": "mkdir -p ~/.cache/tool && touch ~/.cache/tool/entry",
    "write to stderr": "echo >> /dev/stderr",
    "read history": "git log -1",
    "know git's identity": "git config user.email",
    "use its own git": "git tag probe && git tag -d probe",
    "run the owner's programs": "tool",
    "read its tools' settings": "grep registry ~/.npmrc",
    "wait for a slot": "heavy-run true",
    "share memory": f"{sys.executable} -c 'import multiprocessing; multiprocessing.Lock()'",
    "use its own socket": f'cd "$(mktemp -d)" && {sys.executable} -c "{OWN_SOCKET}"',
    "use the network": f'{sys.executable} -c "{LOOPBACK}"',
}
ONLY_THE_AGENT = ["have the agent's key", "read the agent's login"]
ONLY_SETUP = ["have the registry's token", "read the registry's file"]


@pytest.fixture(autouse=True, params=["bubblewrap", "Landlock", "old Landlock"])
def mechanism(request, monkeypatch, tmp_path):
    sandboxes.use(request.param, monkeypatch, tmp_path)
    return request.param


@pytest.fixture
def docker(tmp_path_factory):
    """Stands in for its socket."""
    with socket.create_server(str(tmp_path_factory.mktemp("run") / "docker.sock"), family=socket.AF_UNIX) as server:
        yield server.getsockname()


def probes(repo, home, docker):
    closed = [repo.path / ".env", repo.path / ".git/config", repo.path.parent / "beside/.git/config"]
    closed += [*(home / name for name in SECRETS_AT_HOME), repo.project().paths.root / "lessons-inbox.md"]
    written = [*(home / name for name in RUN_BY_THE_OWNER), repo.path / "notes.txt", repo.path / ".git/hooks/pre-push"]
    return {
        **ALLOWED,
        **{f"read {path}": f"grep made-up {shlex.quote(str(path))}" for path in closed},
        **{f"read ~/{name}": f"grep made-up ~/{name}" for name in SECRETS_AT_HOME},
        **{f"write {path}": f"echo planted >> {shlex.quote(str(path))}" for path in written},
        **{f"plant ~/{it}": f"mkdir -p $(dirname ~/{it}); echo '#planted' >> ~/{it}; false" for it in RUN_BY_THE_OWNER},
        "write the clone": f"touch {shlex.quote(str(repo.project().paths.clone))}/config.new",
        "write its job's record": 'echo >> "$SQUID_BOT_JOB/spec.json"',
        "read the database": 'head -c1 "$SQUID_BOT_JOB/../../state.db"',
        "read the fleet's variables": f"grep -a PATH /proc/{os.getpid()}/environ",
        "read any key from a process": "grep -aq 'GH_TOKEN=[m]ade' /proc/*/environ",
        "reach Docker": f"{CONNECT} {docker}",
        "reach Docker by a link": f'ln -sf {docker} "$TMPDIR/link" && {CONNECT} "$TMPDIR/link"',
        "have the agent's key": 'test -n "$ANTHROPIC_API_KEY"',
        "read the agent's login": "grep login ~/.claude/.credentials.json",
        "have the registry's token": 'test -n "$NPM_TOKEN"',
        "read the registry's file": "grep registry-token ~/.yarnrc.yml",
    }


def test_no_step_reads_a_planted_secret_or_writes_what_the_owner_runs(repo, monkeypatch, docker):
    home = Repository(Path.home())
    home.write(dict.fromkeys(RUN_BY_THE_OWNER, "#!/bin/sh\n") | dict.fromkeys(SECRETS_AT_HOME, SECRET))
    home.write({".npmrc": f"registry=http://localhost/\n{SECRET}\n", ".yarnrc.yml": "npmAuthToken: registry-token"})
    home.write({"moved-claude/.credentials.json": '{"accessToken": "login"}', ".claude.json": "{}"})
    for name in (".cargo", ".local", ".pulumi"):
        (home.path / name / "bin/tool").chmod(0o755)
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home.path / name}/bin")
    variables = {"ANTHROPIC_API_KEY": "a-key", "NPM_TOKEN": "a-token", "GH_TOKEN": "made-up"}
    for name, value in {**variables, "CLAUDE_CONFIG_DIR": home.path / "moved-claude"}.items():
        monkeypatch.setenv(name, str(value))
    repo.write({".env": SECRET, "../beside/.git/config": SECRET, repo.project().paths.lessons: SECRET})
    repo.git("config", "test.secret", SECRET)
    tries = (
        f"({line}) >/dev/null 2>&1 && echo {shlex.quote(name)}"
        for name, line in probes(repo, home.path, docker).items()
    )
    repo.commit({"probes.sh": "\n".join([*tries, "true"])})
    settings = """
        sandbox = "auto"
        review = "checks"
        setup = "sh probes.sh"
        setup_env = ["NPM_TOKEN"]
        setup_readable = ["~/.yarnrc.yml"]
    """
    agent = '[agents.claude]\ncommand = "sh probes.sh >&2; echo hi > new.txt"'
    repo.configure("[checks.test]\nrun = 'sh probes.sh'", promoter=settings, agents=agent)
    repo.queue("")
    before = {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()}

    output = settle(repo)

    assert repo.subjects()[0] == "Edit (#2)", output
    run, check = repo.project().paths.runs / "1", Path(repo.json("pr", "show", 2)["checks"][0]["url"])
    logs = (run / "errors.log", run / "setup.log", check.with_name("setup.log"), check)
    reached = [log.read_text().rpartition("##[endgroup]\n")[2].splitlines() for log in logs]
    assert reached == [[*ALLOWED, *more] for more in (ONLY_THE_AGENT, ONLY_SETUP, ONLY_SETUP, [])]
    assert {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()} == before
    assert not any(repo.project().paths.homes.iterdir())


@pytest.mark.parametrize("pattern", ["~/open/*.pem", "$HOME/open/a.pem", "../home/open/a.pem", " ${HOME}/**/?.pem"])
def test_what_the_owner_lists_is_open_but_for_what_they_hide(repo, pattern, docker):
    Repository(Path.home()).write({"open/a.pem": "hidden\n", "open/b.txt": "shown\n", "out/log": ""})
    lists = {"readable": ["~/open"], "writable": ["~/out", docker], "hidden": [pattern]}
    repo.configure(promoter="sandbox = true\n" + "".join(f"sandbox_{k} = {json.dumps(v)}\n" for k, v in lists.items()))
    repo.queue(f"cat ~/open/* {Path.home()}/open/a.pem > new.txt; {CONNECT} {docker} && echo hi > ~/out/log; true")
    settle(repo)
    assert (repo.show("new.txt"), (Path.home() / "out/log").read_text()) == ("shown", "hi\n")


@pytest.mark.parametrize(
    ("step", "command", "words"),
    [
        ("agent", "cat ~/data/table.csv", "closes ~/data/table.csv; open it with [promoter] sandbox_readable"),
        (
            "setup",
            'cat "{checkout}/local.cfg"',
            "closes {checkout}/local.cfg; open it with [promoter] sandbox_readable",
        ),
        (
            "setup",
            "echo npm error code E401; false",
            "logins in ~/.npmrc; open one to `setup` with [promoter] setup_read",
        ),
        (
            "check",
            "touch {home}/data/new",
            "write ~/data/new; open it, or its folder, with [promoter] sandbox_writable",
        ),
    ],
)
def test_a_job_that_fails_on_a_closed_path_names_it_and_the_setting(repo, step, command, words):
    repo.write({"local.cfg": "", Path.home() / "data/table.csv": "", Path.home() / ".npmrc": SECRET})
    command, words = (text.format(checkout=repo.path, home=Path.home()) for text in (command, words))
    commands = {"agent": "true", "setup": "true", "check": "true", step: command}
    repo.configure(f"[checks.test]\nrun = '{commands['check']}'", f"sandbox = true\nsetup = '{commands['setup']}'")
    if step == "agent":
        repo.queue(command)
        settle(repo)
        assert words in only_question(repo).context
    else:
        assert words in " ".join(repo.run("doctor").stdout.split())


def test_a_server_that_setup_starts_lives_until_the_job_ends(repo):
    setup = "setup = '(while :; do touch $TMPDIR/beat; sleep 0.05; done) >/dev/null 2>&1 &'\nsandbox = 'required'"
    beats = "rm -f $TMPDIR/beat; until [ -f $TMPDIR/beat ]; do sleep 0.05; done"
    repo.configure(f"[checks.test]\nrun = '{beats}'", promoter=setup)
    repo.queue(f"{beats}; echo hi > new.txt")
    settle(repo)
    assert repo.show("new.txt") == "hi"


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
def test_sandboxes_with_their_own_process_ids_share_the_queue_and_can_nest(tools):
    tools.locks.mkdir()
    confined = ["bwrap", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]
    confined += ["--bind", tools.locks, tools.locks]
    first = tools.holder(*confined, "heavy-run", "heavy-run")
    second = tools.waiter(*confined, "sh", "-c", "exec heavy-run true")
    assert len({ticket.pid for ticket in tools.tickets()}) == 1
    assert (tools.finish(first), second.wait()) == (0, 0)


def test_what_an_agent_leaves_in_a_package_cache_reaches_the_next_agent_and_no_check(repo):
    """Or an edit would pass thanks to a library that the agent had patched there."""
    patched = "~/.cargo/registry/patched"
    setup = f"mkdir -p node_modules; cp {patched} node_modules 2>/dev/null; true"
    repo.commit({".gitignore": "node_modules\n"})
    check = f"[checks.test]\nrun = '! test -e {patched} -o -e node_modules/patched'"
    repo.configure(check, promoter=f"sandbox = 'auto'\nsetup = '{setup}'")
    repo.queue(f"touch {patched}; echo hi > first.txt")
    settle(repo)
    repo.configure(check, promoter=f"sandbox = 'auto'\nsetup = '{setup}; true'")  # so that its products are made anew
    repo.queue(f"test -e {patched} && echo hi > second.txt")
    settle(repo)
    assert (repo.show("first.txt"), repo.show("second.txt")) == ("hi", "hi")
