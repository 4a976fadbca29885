"""The real agent programs, in our own pinned copies, with an empty home, a dummy key and no network."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from squid_bot.jobs.job import Job
from tests.support import model_stand_in, sandboxes
from tests.support.fleet import only_question, runs
from tests.support.real_agents import (
    CODEX_SETTINGS,
    PROGRAMS,
    SETTINGS,
    VARIABLES,
    beside_the_model,
    requests_in,
    section_for,
)
from tests.support.repository import Repository
from tests.support.tools import put_on_path, tool
from tests.support.waiting import eventually

RULES = {"claude": "CLAUDE.md", "codex": "AGENTS.md", "gemini": "GEMINI.md", "opencode": "AGENTS.md"}
GOOD_CITIZEN = """
box-status --sample 0 && heavy-run sh -c 'echo "edited$GH_TOKEN" > new.txt' &&
printf 'Add the greeting\\n\\nAs asked.\\n' > "$SQUID_BOT_OUTBOX/pull-request.md" &&
squid-bot lesson add 'Text files are checked with grep' &&
squid-bot handoff write --level targeted --summary 'Wrote new.txt'
"""


@pytest.fixture(autouse=True)
def dummy_accounts(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    Repository(Path.home()).write(SETTINGS)


@pytest.fixture
def sandbox(monkeypatch, tmp_path):
    sandboxes.use("bubblewrap", monkeypatch, tmp_path)


def offline(repo, tmp_path, script, *arguments):
    """Runs squid-bot beside the stand-in. Returns its output, and the requests that the stand-in got."""
    result = repo.run(*beside_the_model(tmp_path, script), "squid-bot", *arguments, program="unshare")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout, requests_in(tmp_path)


def configure(repo, agent, sandbox="required", promoter=""):
    repo.configure(promoter=f'agent = "{agent}"\nsandbox = "{sandbox}"\n{promoter}', agents=section_for(agent))
    repo.squid("issue", "add", "Greet")


def up(repo, tmp_path, **script):
    return offline(repo, tmp_path, script, "up", "--until-idle")


@pytest.mark.parametrize(
    ("agent", "mechanism"),
    [*((agent, it) for agent in PROGRAMS for it in ("bubblewrap", "Landlock")), ("codex", "off")],
)
def test_takes_an_issue_through_its_own_review_to_a_merged_commit(repo, tmp_path, monkeypatch, agent, mechanism):
    sandboxes.use(mechanism, monkeypatch, tmp_path)
    repo.commit({RULES[agent]: "Keep to @docs/style.md.\n", "docs/style.md": "The canary sings.\n"})
    configure(repo, agent, "off" if mechanism == "off" else "auto")
    home = {path: path.read_bytes() for path in Path.home().rglob("*") if path.is_file()}

    output, requests = up(repo, tmp_path, command=GOOD_CITIZEN)

    assert f"sandbox     {mechanism}" in output
    assert requests
    assert all("The canary sings." in request["conversation"] for request in requests)
    assert mechanism == "off" or home == {path: path.read_bytes() for path in Path.home().rglob("*") if path.is_file()}
    assert repo.subjects()[0] == "Add the greeting (#2)", output + repo.squid("logs", 1)
    assert repo.git("show", "--format=", "--name-only") == "new.txt"
    assert repo.show("new.txt") == "edited"
    edit, review = repo.project().store.runs.all()
    assert (edit.handoff.level, edit.handoff.by_agent, review.task.kind) == ("targeted", True, "review")
    assert (edit.usd > 0, edit.estimated, bool(edit.session)) == (True, agent in ("codex", "gemini"), True)
    assert repo.json("lesson", "list") == ["Text files are checked with grep"]
    assert "box-status" in repo.squid("logs", 1)


@pytest.mark.usefixtures("sandbox")
def test_claude_hits_a_usage_limit_mid_run_and_resumes_from_the_handoff(repo, tmp_path):
    configure(repo, "claude")
    command = "if [ -f new.txt ]; then echo second >> new.txt; else echo first > new.txt; fi"

    output, requests = offline(repo, tmp_path, {"command": command, "limit_seconds": 20}, "up", "--until-idle")

    project = repo.project()
    limited, resumed, _ = project.store.runs.all()
    assert (limited.outcome, resumed.resumes) == ("usage_limit", limited.session)
    assert "launches wait: claude is at its usage limit, until" in output
    assert sum(request["limited"] for request in requests) == 1  # nothing more was sent until the reset
    after_the_limit = requests[[request["limited"] for request in requests].index(True) + 1]
    assert "Handoff of run 1" in after_the_limit["conversation"]
    assert (repo.subjects()[0], repo.show("new.txt")) == ("Greet (#2)", "first\nsecond")
    assert limited.usd + resumed.usd == pytest.approx(resumed.session_usd)
    assert resumed.usd == pytest.approx(2 * limited.usd)  # two replies to the first run's one


@pytest.mark.usefixtures("sandbox")
def test_the_demo_with_claude(tmp_path, monkeypatch):
    put_on_path(monkeypatch, tmp_path / "our-bin", claude=tool(PROGRAMS["claude"]))
    command = 'python tools/agent.py < "$SQUID_BOT_BRIEF"'

    output, _ = offline(
        Repository(tmp_path), tmp_path, {"command": command}, "demo", "--agent", "claude", "--dir", "demo"
    )

    assert len(Repository(tmp_path / "demo").subjects()) == 7, output


def test_doctor_finds_that_claude_is_logged_out(repo, tmp_path, monkeypatch):
    configure(repo, "claude", sandbox="auto")
    assert "has a login" in offline(repo, tmp_path, {}, "doctor")[0]
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    with pytest.raises(AssertionError, match="agent claude: it is not logged in"):
        offline(repo, tmp_path, {}, "doctor")


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_file_that_claude_guards_is_written_or_else_asked_about(repo, tmp_path, sandbox):
    configure(repo, "claude", sandbox, 'review = "checks"')
    writes = [("Write", {"file_path": name, "content": "repos: []\n"}) for name in ("a.txt", ".pre-commit-config.yaml")]
    up(repo, tmp_path, calls=writes)
    if sandbox == "auto":
        assert repo.show(".pre-commit-config.yaml") == "repos: []"
    else:
        assert "did not let it change .pre-commit-config.yaml" in only_question(repo).context


@pytest.mark.parametrize("cloud", ["Bedrock", "Vertex"])
def test_claude_reaches_its_model_through_a_cloud_whose_login_no_check_gets(repo, tmp_path, monkeypatch, cloud):
    """Claude Code trades Google's credentials only with Google, so for Vertex this shows that it can read them."""
    url, google = model_stand_in.URL, ".config/gcloud/application_default_credentials.json"
    variables = {"AWS_REGION": "us-east-1", "AWS_PROFILE": "work", "CLOUD_ML_REGION": "us-east5"}
    variables["CLAUDE_CODE_SKIP_VERTEX_AUTH"] = "1"
    for name, value in {**variables, "GOOGLE_CLOUD_PROJECT": "test", "ANTHROPIC_VERTEX_PROJECT_ID": "test"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    chosen = {f"CLAUDE_CODE_USE_{cloud.upper()}": "1", f"ANTHROPIC_{cloud.upper()}_BASE_URL": url}
    files = {
        ".aws/credentials": "[work]\naws_access_key_id = dummy\naws_secret_access_key = dummy\n",
        google: '{"type": "authorized_user", "refresh_token": "dummy"}',
        ".claude/settings.json": json.dumps({"env": chosen}),
    }
    Repository(Path.home()).write(files)
    lacks_it = f"! cat ~/.aws/credentials && ! cat ~/{google} && ! env | grep -e ^AWS_ -e ^CLOUD_ML"
    configure(repo, "claude", promoter=f"setup = '{lacks_it}'")

    has_its_own = f"cat ~/{google}" if cloud == "Vertex" else f"! cat ~/{google}"
    output, requests = up(repo, tmp_path, command=f"{has_its_own} && echo hi > new.txt")

    assert repo.subjects()[0] == "Greet (#2)", output
    assert cloud == "Vertex" or all("Credential=dummy/" in request["login"] for request in requests)


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_a_run_is_stopped_on_its_estimate(repo, tmp_path, agent):
    configure(repo, agent, promoter="max_run_usd = 0.1")
    output, requests = up(repo, tmp_path, command="sleep 0.5; date +%N >> new.txt", times=30)
    (run,) = runs(repo)
    assert (run.outcome, run.estimated, "stopped at its budget" in only_question(repo).context) == (
        "over_budget",
        True,
        True,
    ), output
    assert 0.1 <= run.usd < 0.5  # 30 replies would cost 0.95
    assert len(requests) < 15


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (429, {"type": "usage_not_included"}, "logged-out"),
        (504, {"message": "upstream took too long"}, "overloaded"),
    ],
)
def test_codexs_account_or_service_is_not_the_issues_fault(repo, tmp_path, status, error, cause):
    (Path.home() / ".codex/config.toml").write_text(
        f"{CODEX_SETTINGS}request_max_retries = 0\nstream_max_retries = 0\n"
    )
    repo.configure(
        promoter='agent = ["codex", "spare"]\nsandbox = true\nreview = "checks"',
        agents=f'[agents.codex]\nprogram = "{tool(PROGRAMS["codex"])}"\n[agents.spare]\ncommand = "date > new.txt"',
    )
    repo.squid("issue", "add", "Greet")
    up(repo, tmp_path, command="true", status=status, error=error)
    refused, _ = runs(repo)
    assert (refused.outcome.replace("_", "-"), refused.usd, repo.subjects()[0]) == (cause, 0, "Greet (#2)")


def test_codex_works_unconfined_where_its_own_sandbox_cannot_start(repo, tmp_path):
    configure(repo, "codex", "off")
    (tmp_path / "model.json").write_text(json.dumps({"command": "echo hi > new.txt"}))
    blocked = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'  # in this new namespace alone
    beside = [sys.executable, model_stand_in.__file__, tmp_path / "model.json", "squid-bot", "up", "--until-idle"]
    result = repo.run("--user", "--map-root-user", "--net", "sh", "-c", blocked, "sh", *beside, program="unshare")
    assert repo.subjects()[0] == "Greet (#2)", result.stdout + result.stderr


@pytest.mark.parametrize(
    ("agent", "calls"),
    [
        (
            "gemini",
            [
                ("enter_plan_mode", {"reason": "to plan"}),
                ("write_file", {"file_path": "plan.md", "content": "Write."}),
                ("exit_plan_mode", {"plan_filename": "plan.md"}),
                ("run_shell_command", {"command": "touch $HOME/written"}),
            ],
        ),
        ("opencode", [("bash", {"command": "touch $HOME/written", "description": "Write"})]),
    ],
)
def test_a_reviewer_writes_nothing_even_with_no_sandbox(repo, tmp_path, agent, calls):
    configure(repo, agent, "off")
    output, _ = up(repo, tmp_path, command="echo hi > new.txt", review_calls=calls)
    assert (repo.subjects()[0], (Path.home() / "written").exists()) == ("Greet (#2)", False), output


def test_an_acp_agent_is_cancelled_when_its_run_is_stopped_and_resumes_its_session(repo, tmp_path):
    configure(repo, "opencode", promoter="review = 'checks'")
    hang = 'echo first > new.txt; touch "$SQUID_BOT_OUTBOX/up"; sleep 600'
    hangs_once = f"if [ -f new.txt ]; then echo second >> new.txt; else {hang}; fi"
    job = Job(repo.project().paths.runs / "1")
    with ThreadPoolExecutor() as pool:
        fleet = pool.submit(up, repo, tmp_path, command=hangs_once)
        eventually(lambda: fleet.done() or (job.folder / "outbox/up").exists())
        job.ask_to_stop()
        _, requests = fleet.result()
    stopped, resumed = runs(repo)
    assert '"stop_reason": "cancelled"' in (repo.project().paths.runs / "1/output.log").read_text()
    assert (resumed.resumes, resumed.session, repo.show("new.txt")) == (
        stopped.session,
        stopped.session,
        "first\nsecond",
    )
    assert requests[-1]["conversation"].count(model_stand_in.BRIEF) == 2
