"""Any agent that speaks the Agent Client Protocol. `acp_bridge` drives it, and prints the events that are read here."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import PurePath
from typing import NamedTuple

from squid_bot.agents.agent import Capping, Invocation
from squid_bot.agents.outcome import Cost, OutcomeKind
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line
from squid_bot.config.schema import AgentSettings, Command
from squid_bot.errors import UsageError
from squid_bot.jobs.commands import argv_of, shell_line


class KnownAgent(NamedTuple):
    command: tuple[str, ...]
    rules_files: tuple[str, ...] = ("AGENTS.md",)
    folders: tuple[str, ...] = ()  # if they are not named after its program
    counts_from_load: bool = False  # its cost starts again when a session is loaded
    to_make_it_ask: tuple[tuple[str, str], ...] = ()  # variables, for one that would otherwise write without asking


KNOWN_ACP = {
    "opencode": KnownAgent(
        ("opencode", "acp"), to_make_it_ask=(("OPENCODE_PERMISSION", '{"edit":"ask","bash":"ask"}'),)
    ),
    "goose": KnownAgent(("goose", "acp"), ("AGENTS.md", ".goosehints"), to_make_it_ask=(("GOOSE_MODE", "approve"),)),
    "qwen": KnownAgent(("qwen", "--acp"), ("QWEN.md", "AGENTS.md")),
    "vibe": KnownAgent(("vibe-acp",), folders=(".vibe",)),
    "auggie": KnownAgent(("auggie", "--acp"), ("AGENTS.md", ".augment/rules/*.md"), (".augment",)),
    "cline": KnownAgent(("cline", "--acp"), ("AGENTS.md", ".clinerules", ".clinerules/*.md")),
    "claude-agent-acp": KnownAgent(("claude-agent-acp",), ("CLAUDE.md",), (".claude",), counts_from_load=True),
    "codex-acp": KnownAgent(("codex-acp",), folders=(".codex",)),
}
_ENDINGS: dict[object, OutcomeKind] = {
    "max_tokens": "failed",
    "max_turn_requests": "over_budget",
    "refusal": "refused",
    "cancelled": "killed",
}
_LOGIN_NEEDED, _TOO_MANY_REQUESTS = -32000, 429


class Acp(StreamAgent):
    variables = (
        *("ANTHROPIC_*", "OPENAI_*", "GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY", "OPENROUTER_*"),
        *("MISTRAL_*", "GROQ_*", "DEEPSEEK_*", "DASHSCOPE_*", "XAI_*", "OLLAMA_*"),
    )
    settings_files = (
        *("*.json", "*.jsonc", "*.yaml", "*.toml", "*.md", ".env", ".goosehints", "agent", "agents", "command"),
        *("commands", "plugin", "plugins", "skills", "rules", "node_modules", "custom_providers"),
    )
    login_files = ("auth.json", "oauth_creds.json", ".credentials.json")
    seconds_to_cancel = 5

    def __init__(self, name: str, settings: AgentSettings) -> None:
        super().__init__(name, settings)
        words = [PurePath(word).name for word in shlex.split(shell_line(settings.command or name))]
        by_program = (it for it in KNOWN_ACP.values() if it.command[0] in words)
        self._known = next(by_program, KNOWN_ACP.get(name, KnownAgent((words[0],))))
        self.default_program = program = self._known.command[0]
        self.rules_files = self._known.rules_files
        is_named = bool(self._known.folders) or name in KNOWN_ACP or program in KNOWN_ACP
        self._names = [program] if is_named else list(dict.fromkeys([name, program]))
        usual = (f"{place}{it}" for it in self._names for place in (".", ".config/", ".local/share/"))
        self.own_folders = self._known.folders or tuple(it for it in usual if not _is_a_tools_folder(it))

    @property
    def capping(self) -> Capping:
        return "where it reports its cost"

    def passed_variables(self) -> tuple[str, ...]:
        own = (it.split("-")[0].upper() + "_*" for it in self._names if not _is_a_tools_folder(f".{it}"))
        return (*super().passed_variables(), *own)

    def fixed_variables(self, invocation: Invocation) -> Mapping[str, str]:
        return dict(self._known.to_make_it_ask) if invocation.read_only else {}

    def own_command(self) -> Command:
        if find_spec("acp") is None:
            raise UsageError(f"agent {self.name} speaks ACP; install squid-bot with its `acp` extra")
        return (*argv_of(self.settings.command or (self.program, *self._known.command[1:])), *self.settings.args)

    def command(self, invocation: Invocation) -> Command:
        return (sys.executable, "-m", "squid_bot.agents.acp_process", *self.arguments(invocation, []))

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        return [
            *(["--read-only"] if invocation.read_only else []),
            *(["--confined"] if invocation.confined else []),
            *([f"--resume={invocation.session}"] if invocation.session else []),
            *([f"--model={self.settings.model}"] if self.settings.model else []),
            *("--", *self.own_command()),
        ]

    def _shows_its_replies(self, seen: StreamState) -> bool:
        return True  # the bridge prints them, whatever the command

    def take(self, event: Event, seen: StreamState) -> None:
        seen.has_replied |= event["type"] in ("text", "tool")
        match event:
            case {"type": "session", "id": session}:
                seen.session = session
            case {"type": "text", "text": text}:
                seen.message = text
            case {"type": "cost", "usd": usd} if usd > 0:  # many report 0 for a model whose price they lack
                seen.cost = Cost(usd, cumulative=not self._known.counts_from_load)
            case {"type": "tokens", "input": fresh, "cached": cached, "output": output}:
                seen.replies[str(len(seen.replies))] = self.priced(fresh, cached, output)
            case {"type": "cancelled_in_first_reply"}:  # agents count a reply only once its tools have ended
                seen.cost = seen.spent or Cost(0, estimated=True)
            case {"type": "result", "stop_reason": reason}:
                seen.finished = True
                if reason in _ENDINGS:
                    seen.error, seen.error_kind = f"it stopped: {reason.replace('_', ' ')}", _ENDINGS[reason]
            case {"type": "error", "code": code, "message": message}:
                seen.finished, seen.error = True, f"{code} {message}" if code == _TOO_MANY_REQUESTS else message
                seen.error_kind = "logged_out" if code == _LOGIN_NEEDED else None

    def describe(self, event: Event) -> Iterator[str]:
        match event:
            case {"type": "text", "text": text} | {"type": "error", "message": text}:
                yield text
            case {"type": "tool", "title": title, "input": arguments}:
                yield tool_line(title, arguments)
            case {"type": "refused", "title": title}:
                yield f"refused: {title}"


def _is_a_tools_folder(place: str) -> bool:
    """A command may start with an interpreter or a launcher, whose folder is not the agent's."""
    name = os.path.basename(place).lstrip(".")
    return name.startswith(("python", "node", "npx", "npm", "uv", "bun", "sh", "bash", "env", "docker", "git", "gh"))
