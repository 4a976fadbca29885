"""Claude Code."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import ClassVar

from squid_bot.agents.agent import Capping, Invocation
from squid_bot.agents.clouds import AWS, AZURE, GOOGLE, Cloud
from squid_bot.agents.outcome import Cost, OutcomeKind, Window
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line
from squid_bot.jobs.sandbox.home import owners
from squid_bot.text import parsed_json

_NAMED_ERRORS: dict[object, OutcomeKind] = {
    "usage_limit_reached": "usage_limit",
    "no_credential": "logged_out",
    "connection_failed": "offline",
    "error_max_budget_usd": "over_budget",
    "error_max_turns": "over_budget",
}
_READING_TOOLS = "Read,Grep,Glob"
_WORKING_TOOLS = f"{_READING_TOOLS},Edit,Write,NotebookEdit,Bash,WebFetch,WebSearch"


class Claude(StreamAgent):
    default_program = "claude"
    variables = ("ANTHROPIC_*", "CLAUDE_CODE_*", "CLAUDE_CONFIG_DIR", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
    rules_files = ("CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/*.md")
    own_folders = (".claude",)
    settings_files = (
        *("settings.json", "*.md", "*.sh", "*.py", "*.js", "hooks", "plugins", "skills", "agents", "commands"),
        *("rules", "output-styles", "scripts"),
    )
    login_files = (".credentials.json",)
    cloud_switches: ClassVar[Mapping[str, Cloud]] = {
        "CLAUDE_CODE_USE_BEDROCK": AWS,
        "CLAUDE_CODE_USE_VERTEX": GOOGLE,
        "CLAUDE_CODE_USE_FOUNDRY": AZURE,
    }

    @property
    def capping(self) -> Capping:
        return "on an estimate" if self.settings.command else "by itself"

    def settled_variables(self) -> Mapping[str, str]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return {**os.environ, **parsed_json((owners(".claude") / "settings.json").read_bytes())["env"]}
        return os.environ

    def fixed_variables(self, invocation: Invocation) -> Mapping[str, str]:
        # A wait for a heavy slot can take far longer than the two minutes that it gives a command.
        limits = dict.fromkeys(("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"), f"{invocation.seconds * 1000:.0f}")
        return {"DISABLE_AUTOUPDATER": "1", **limits, **({"IS_SANDBOX": "1"} if invocation.confined else {})}

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        # Short of bypassing its permissions, it refuses to write files such as .pre-commit-config.yaml.
        mode = "bypassPermissions" if invocation.confined and not invocation.read_only else "dontAsk"
        tools = _READING_TOOLS if invocation.read_only else _WORKING_TOOLS
        return [
            *("-p", "--output-format", "stream-json", "--verbose"),
            *("--setting-sources", "user", "--strict-mcp-config"),  # a branch's own settings stay out
            *("--permission-mode", mode, "--allowedTools", tools),
            *(("--tools", tools) if invocation.read_only else ()),
            *("--add-dir", *invocation.shared_folders),
            *("--max-budget-usd", f"{invocation.budget_usd:g}"),
            *(("--resume", invocation.session) if invocation.session else ()),
            *extra,
        ]

    def login_check(self) -> tuple[str, ...]:
        return (self.program, "auth", "status")

    def take(self, event: Event, seen: StreamState) -> None:
        seen.session = event.get("session_id") or seen.session
        match event:
            case {"type": "rate_limit_event", "rate_limit_info": info}:
                windows = info.get("unifiedWindows", {}).values()
                seen.windows = (
                    tuple(Window(float(w["utilization"]), float(w["resetsAt"])) for w in windows) or seen.windows
                )
                seen.resets_at = float(info["resetsAt"]) if info["status"] == "rejected" else None
            case {"type": "assistant", "message": {"id": reply, "usage": usage}}:
                seen.replies[reply] = self._priced(usage)
            case {"type": "result"}:
                self._take_result(event, seen)

    def _take_result(self, event: Event, seen: StreamState) -> None:
        seen.finished, seen.message = True, str(event.get("result") or "")
        if event.get("is_error"):  # an API failure still has the subtype "success"
            seen.error = seen.message or "; ".join(event.get("errors", ()))
            seen.error_kind = _NAMED_ERRORS.get(event.get("api_error")) or _NAMED_ERRORS.get(event.get("subtype"))
        refused = (
            denial["tool_input"] for denial in event.get("permission_denials", ()) if denial["tool_name"] != "Read"
        )
        seen.refused_writes = tuple(filter(None, (it.get("file_path") or it.get("notebook_path") for it in refused)))
        seen.cost = Cost(float(event["total_cost_usd"]), self._priced(event.get("usage", {})).tokens, cumulative=True)

    def _priced(self, usage: Event) -> Cost:
        fresh = usage.get("input_tokens", 0) + usage.get("cache_creation_input_tokens", 0)
        return self.priced(fresh, usage.get("cache_read_input_tokens", 0), usage.get("output_tokens", 0))

    def describe(self, event: Event) -> Iterator[str]:
        match event:
            case {"type": "assistant", "message": {"content": parts}}:
                for part in parts:
                    yield tool_line(part["name"], part["input"]) if part["type"] == "tool_use" else part.get("text", "")
            case {"type": "system", "subtype": "api_retry"}:
                yield f"retrying after {event.get('error')}"
            case {"type": "result", "errors": errors}:
                yield from errors
