"""Gemini CLI."""

from collections.abc import Iterator

from squid_bot.agents.agent import Invocation
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line


class Gemini(StreamAgent):
    default_program = "gemini"
    variables = ("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*")
    own_folders = ("~/.gemini",)
    settings_files = ("~/.gemini/settings.json", "~/.gemini/GEMINI.md", "~/.gemini/extensions", "~/.gemini/commands")

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        return [
            *("--output-format", "stream-json", "--skip-trust"),
            *(() if invocation.read_only else ("--approval-mode", "yolo")),  # without it, there is no tool that writes
            *(word for folder in invocation.shared_folders for word in ("--include-directories", folder)),
            *(("--resume", invocation.session) if invocation.session else ()),
            *extra,
        ]

    def take(self, event: Event, seen: StreamState) -> None:
        match event:
            case {"type": "init", "session_id": session}:
                seen.session = session
            case {"type": "tool_use"}:
                seen.message = ""
            case {"type": "message", "role": "assistant", "content": str(text)}:
                seen.message += text
            case {"type": "result", "status": status}:
                seen.finished = True
                seen.error = None if status == "success" else str(event.get("error", {}).get("message", status))
                stats = event["stats"]
                seen.cost = self.priced(
                    stats["input_tokens"] - stats["cached"], stats["cached"], stats["output_tokens"]
                )

    def describe(self, event: Event) -> Iterator[str]:
        match event:
            case {"type": "message", "role": "assistant", "content": text} | {"error": {"message": text}}:
                yield text
            case {"type": "tool_use", "tool_name": name, "parameters": parameters}:
                yield tool_line(name, parameters)
