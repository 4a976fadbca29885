"""Gemini CLI."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from squid_bot.agents.agent import Invocation
from squid_bot.agents.clouds import GOOGLE, Cloud
from squid_bot.agents.logins import KeychainEntry
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line
from squid_bot.files import read_if_there
from squid_bot.jobs.sandbox.home import owners
from squid_bot.text import parsed_json

READ_ONLY_POLICY = Path(__file__).with_name("gemini-read-only.toml")


class Gemini(StreamAgent):
    default_program = "gemini"
    variables = ("GEMINI_*", "GOOGLE_API_KEY", "GOOGLE_GEMINI_*", "GOOGLE_GENAI_*", "GOOGLE_CLOUD_*")
    rules_files = ("GEMINI.md",)
    own_folders = (".gemini",)
    settings_files = (
        *("settings.json", "*.md", ".env", "google_accounts.json", "gemini-credentials.json", "installation_id"),
        *("extensions", "commands", "policies", "skills", "agents"),
    )
    login_files = ("oauth_creds.json",)
    cloud_switches: ClassVar[Mapping[str, Cloud]] = {"GOOGLE_GENAI_USE_VERTEXAI": GOOGLE}

    def settled_variables(self) -> Mapping[str, str]:
        is_chosen = b'"vertex-ai"' in read_if_there(owners(".gemini") / "settings.json")
        is_set = b"GOOGLE_GENAI_USE_VERTEXAI" in read_if_there(owners(".gemini") / ".env")
        return {**os.environ, "GOOGLE_GENAI_USE_VERTEXAI": "true"} if is_chosen or is_set else os.environ

    def secret_variables(self) -> Mapping[str, str]:
        entry = KeychainEntry({"service": "gemini-cli-api-key", "account": "default-api-key"})
        with suppress(ValueError, KeyError, TypeError):
            return {
                "GEMINI_API_KEY": os.environ.get("GEMINI_API_KEY") or parsed_json(entry.read())["token"]["accessToken"]
            }
        return {}

    def usage_logs(self, find_own: Callable[[str], Path], session: str) -> Iterable[Path]:
        return find_own(".gemini").glob(f"tmp/*/chats/session-*{session[:8]}.jsonl")

    def take_logged(self, event: Event, logged: StreamState) -> None:
        used = event["tokens"]
        written = used["output"] + used.get("thoughts", 0)
        logged.replies[event["id"]] = self.priced(used["input"] - used["cached"], used["cached"], written)

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        return [
            *("--output-format", "stream-json", "--skip-trust"),
            *(("--policy", str(READ_ONLY_POLICY)) if invocation.read_only else ("--approval-mode", "yolo")),
            *(word for folder in invocation.shared_folders for word in ("--include-directories", folder)),
            *(("--resume", invocation.session) if invocation.session else ()),
            *extra,
        ]

    def take(self, event: Event, seen: StreamState) -> None:
        match event:
            case {"type": "init", "session_id": session}:
                seen.session = session
            case {"type": "tool_use"}:
                seen.message, seen.has_replied = "", True
            case {"type": "message", "role": "assistant", "content": str(text)}:
                seen.message, seen.has_replied = seen.message + text, True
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
