"""Our pinned copies of the agent programs, and the dummy accounts that point them at the stand-in model."""

import json
import os
import sys

from tests.support import model_stand_in
from tests.support.tools import tool

PROGRAMS = {
    "claude": "agents/node_modules/@anthropic-ai/claude-code-linux-*/claude",
    "codex": "agents/node_modules/.bin/codex",
    "gemini": "agents/node_modules/.bin/gemini",
    "opencode": "acp/node_modules/opencode-linux-*/bin/opencode",
}
VARIABLES = {
    "ANTHROPIC_BASE_URL": model_stand_in.URL,
    "CLAUDE_CODE_OAUTH_TOKEN": "dummy",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CODEX_STAND_IN_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": model_stand_in.URL,
    "GEMINI_API_KEY": "dummy",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_PURE": "1",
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
OPENCODE_SETTINGS = {
    "model": "anthropic/claude-sonnet-4-5",
    "autoupdate": False,
    "permission": {"edit": "ask"},  # commands it runs unasked, as it does by default
    "provider": {"anthropic": {"options": {"baseURL": f"{model_stand_in.URL}/v1"}}},
}
SETTINGS = {
    ".codex/config.toml": CODEX_SETTINGS,
    ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
    ".config/opencode/opencode.json": json.dumps(OPENCODE_SETTINGS),
    ".local/share/opencode/auth.json": '{"anthropic": {"type": "api", "key": "dummy"}}',
}


def section_for(agent):
    """Of squid-bot.toml."""
    if agent == "opencode":
        return f'[agents.opencode]\nkind = "acp"\ncommand = ["{tool(PROGRAMS[agent])}", "acp"]'
    model = 'model = "gemini-2.5-pro"' if agent == "gemini" else ""  # without one, it first asks a model to choose
    return f'[agents.{agent}]\nprogram = "{tool(PROGRAMS[agent])}"\n{model}'


def beside_the_model(folder, script):
    """The arguments with which `unshare` runs a command where only the stand-in can be reached."""
    (folder / "model.json").write_text(json.dumps(script))
    namespace = ["--net"] if os.geteuid() == 0 else ["--net", "--map-root-user"]
    return [*namespace, sys.executable, model_stand_in.__file__, folder / "model.json"]


def requests_in(folder):
    """Those that the stand-in has got so far."""
    log = folder / "model.log"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []  # the last may be half written
    return [json.loads(line) for line in lines]
