"""Claude Code."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from squid_bot.agents.agent import Invocation
from squid_bot.agents.outcome import Cost, OutcomeKind, Window
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line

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
    fixed_variables: ClassVar[Mapping[str, str]] = {"DISABLE_AUTOUPDATER": "1"}
    own_folders = ("~/.claude", "$CLAUDE_CONFIG_DIR")
    own_files = ("~/.claude.json",)
    settings_files = tuple(
        f"~/.claude/{name}"
        for name in ("settings.json", "CLAUDE.md", "hooks", "plugins", "skills", "agents", "commands")
    )

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        # An allow-list, because bypassing permissions is refused for root. A branch's own settings stay out.
        tools = _READING_TOOLS if invocation.read_only else _WORKING_TOOLS
        return [
            *("-p", "--output-format", "stream-json", "--verbose", "--setting-sources", "user", "--strict-mcp-config"),
            *("--permission-mode", "dontAsk", "--allowedTools", tools),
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
