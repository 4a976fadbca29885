"""Codex."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from squid_bot.agents.agent import Invocation
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line


class Codex(StreamAgent):
    default_program = "codex"
    variables = ("OPENAI_*", "CODEX_*")
    fixed_variables: ClassVar[Mapping[str, str]] = {"TZ": "UTC"}  # it gives a limit's end in local time, with no zone
    own_folders = ("~/.codex", "$CODEX_HOME")
    settings_files = ("~/.codex/config.toml", "~/.codex/AGENTS.md", "~/.codex/hooks.json", "~/.codex/rules")

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        return [
            *("exec", "--json", "--skip-git-repo-check", "-c", "approval_policy=never"),
            *("--disable", "unbounded_connection_retries"),  # or it waits for a dead network without end
            *_own_sandbox(invocation),
            *extra,
            *(("resume", invocation.session) if invocation.session else ()),
            "-",
        ]

    def login_check(self) -> tuple[str, ...]:
        return (self.program, "login", "status")

    def take(self, event: Event, seen: StreamState) -> None:
        match event:
            case {"type": "thread.started", "thread_id": session}:
                seen.session = session
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                seen.message = text
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                seen.finished, seen.error = True, message
            case {"type": "turn.completed", "usage": usage}:
                seen.finished, cached = True, usage.get("cached_input_tokens", 0)
                seen.cost = self.priced(usage["input_tokens"] - cached, cached, usage["output_tokens"], cumulative=True)

    def describe(self, event: Event) -> Iterator[str]:
        match event:
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                yield text
            case {"type": "item.started", "item": {"type": "command_execution"} as item}:
                yield tool_line("run", item)
            case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
                yield from (tool_line(change["kind"], change) for change in changes)
            case {"type": "error", "message": message}:
                yield message


def _own_sandbox(invocation: Invocation) -> list[str]:
    """Its own is bubblewrap too, which cannot always start inside ours. Then every tool fails, and it exits 0."""
    if invocation.confined:
        return ["--sandbox", "danger-full-access"]
    if invocation.read_only:
        return ["--sandbox", "read-only"]
    folders = [word for folder in invocation.shared_folders for word in ("--add-dir", folder)]
    return ["--sandbox", "workspace-write", "-c", "sandbox_workspace_write.network_access=true", *folders]
