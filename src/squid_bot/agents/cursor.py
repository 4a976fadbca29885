"""Cursor's agent. Written from its documentation: it has not been run against the real program."""

from collections.abc import Iterator

from squid_bot.agents.agent import Capping, Invocation
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line


class Cursor(StreamAgent):
    default_program = "cursor-agent"
    variables = ("CURSOR_*",)
    rules_files = (".cursorrules", ".cursor/rules/*.mdc")
    own_folders = (".cursor", ".config/cursor")
    settings_files = ("cli-config.json", "hooks.json", "hooks", "rules", "commands")
    login_files = ("auth.json",)

    @property
    def capping(self) -> Capping:
        return "never"  # it shows its usage only at the end

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        return [
            *("-p", "--trust", "--output-format", "stream-json"),
            *(("--mode", "ask") if invocation.read_only else ("--force",)),
            *(("--resume", invocation.session) if invocation.session else ()),
            *extra,
        ]

    def take(self, event: Event, seen: StreamState) -> None:
        """A failure has no final event, only words on stderr."""
        seen.session = event.get("session_id") or seen.session
        seen.has_replied |= event.get("type") in ("assistant", "tool_call")
        if event.get("type") == "result":
            seen.finished, seen.message = True, str(event.get("result", ""))
            seen.error = seen.message if event.get("is_error") else None
            usage = event["usage"]
            fresh = usage["inputTokens"] + usage.get("cacheWriteTokens", 0)
            seen.cost = self.priced(fresh, usage.get("cacheReadTokens", 0), usage["outputTokens"])

    def describe(self, event: Event) -> Iterator[str]:
        match event:
            case {"type": "assistant", "message": {"content": parts}}:
                yield from (part.get("text", "") for part in parts)
            case {"type": "tool_call", "subtype": "started", "tool_call": calls}:
                yield from (
                    tool_line(name.removesuffix("ToolCall"), call.get("args", {})) for name, call in calls.items()
                )
