"""The real agent programs, in our own pinned copies, with an empty home, a dummy key and no network."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import model_stand_in
from tests.support.repository import Repository
from tests.support.tools import put_on_path, tool

PROGRAMS = {
    "claude": "agents/node_modules/@anthropic-ai/claude-code-linux-*/claude",
    "codex": "agents/node_modules/.bin/codex",
    "gemini": "agents/node_modules/.bin/gemini",
}
VARIABLES = {
    "ANTHROPIC_BASE_URL": model_stand_in.URL,
    "CLAUDE_CODE_OAUTH_TOKEN": "dummy",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CODEX_STAND_IN_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": model_stand_in.URL,
    "GEMINI_API_KEY": "dummy",
    "GH_TOKEN": "must-not-reach-the-agent",
}
CODEX_SETTINGS = f"""
model_provider = "stand_in"
check_for_update_on_startup = false
[analytics]
enabled = false
[model_providers.stand_in]
name = "stand-in"
base_url = "{model_stand_in.URL}/v1"
env_key = "CODEX_STAND_IN_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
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
    settings = {".codex/config.toml": CODEX_SETTINGS, ".gemini/settings.json": json.dumps(GEMINI_SETTINGS)}
    Repository(Path.home()).write(settings)


@pytest.fixture
def sandbox(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "sandbox-bin", bwrap=tool("bubblewrap/env/bin/bwrap"))


def offline(repo, tmp_path, script, *arguments):
    """Runs squid-bot beside the stand-in. Returns its output, and the requests that the stand-in got."""
    (tmp_path / "model.json").write_text(json.dumps(script))
    namespace = ["--net"] if os.geteuid() == 0 else ["--net", "--map-root-user"]
    beside = [sys.executable, model_stand_in.__file__, tmp_path / "model.json"]
    result = repo.run(*namespace, *beside, "squid-bot", *arguments, program="unshare")
    assert result.returncode == 0, result.stdout + result.stderr
    log = tmp_path / "model.log"
    return result.stdout, [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def configure(repo, agent, sandbox="required"):
    model = 'model = "gemini-2.5-pro"' if agent == "gemini" else ""  # without one, it first asks a model to choose
    agents = f'[agents.{agent}]\nprogram = "{tool(PROGRAMS[agent])}"\n{model}'
    repo.configure(promoter=f'agent = "{agent}"\nsandbox = "{sandbox}"', agents=agents)
    repo.squid("issue", "add", "Greet")


@pytest.mark.usefixtures("sandbox")
@pytest.mark.parametrize(
    ("agent", "confinement"), [("claude", "required"), ("codex", "required"), ("gemini", "required"), ("codex", "off")]
)
def test_takes_an_issue_through_its_own_review_to_a_merged_commit(repo, tmp_path, agent, confinement):
    configure(repo, agent, confinement)

    output, _ = offline(repo, tmp_path, {"command": GOOD_CITIZEN}, "up", "--until-idle")

    assert repo.subjects()[0] == "Add the greeting (#2)", output + repo.squid("logs", 1)
    assert repo.git("show", "--format=", "--name-only") == "new.txt"
    assert repo.show("new.txt") == "edited"
    edit, review = repo.project().store.runs.all()
    assert (edit.handoff.level, edit.handoff.by_agent, review.task.kind) == ("targeted", True, "review")
    assert (edit.usd > 0, edit.estimated, bool(edit.session)) == (True, agent != "claude", True)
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
    command = 'python tools/fix_rule.py < "$SQUID_BOT_BRIEF"'

    output, _ = offline(
        Repository(tmp_path), tmp_path, {"command": command}, "demo", "--agent", "claude", "--dir", "demo"
    )

    assert len(Repository(tmp_path / "demo").subjects()) == 6, output


def test_doctor_finds_that_claude_is_logged_out(repo, tmp_path, monkeypatch):
    configure(repo, "claude", sandbox="auto")
    assert "has a login" in offline(repo, tmp_path, {}, "doctor")[0]
    monkeypatch.delenv("CLAUDE_CODE_OAUTH_TOKEN")
    with pytest.raises(AssertionError, match="agent claude: it is not logged in"):
        offline(repo, tmp_path, {}, "doctor")
