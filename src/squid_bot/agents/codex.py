"""Codex."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from squid_bot.agents.agent import Invocation
from squid_bot.agents.logins import KeychainEntry, Login
from squid_bot.agents.outcome import Cost
from squid_bot.agents.stream import Event, StreamAgent, StreamState, tool_line
from squid_bot.config.source import parse_toml, read_text
from squid_bot.errors import SquidError
from squid_bot.jobs.sandbox.home import owners
from squid_bot.programs import run_program


class Codex(StreamAgent):
    default_program = "codex"
    variables = ("OPENAI_*", "CODEX_*")
    rules_files = ("AGENTS.override.md", "AGENTS.md")
    own_folders = (".codex",)
    settings_files = ("*.toml", "*.md", ".env", "hooks.json", "rules", "prompts", "agents")
    login_files = ("auth.json",)

    def passed_variables(self) -> tuple[str, ...]:
        """A provider of the owner's own names the variables that hold its key."""
        providers = _owners_settings().get("model_providers", {}).values()
        named = (name for it in providers for name in (it.get("env_key"), *it.get("env_http_headers", {}).values()))
        return (*super().passed_variables(), *filter(None, named))

    def fixed_variables(self, invocation: Invocation) -> Mapping[str, str]:
        return {"TZ": "UTC"}  # it gives a limit's end in local time, with no zone

    def logins(self, folder: str) -> Mapping[str, Login]:
        account = "cli|" + hashlib.sha256(os.fsencode(owners(folder).resolve())).hexdigest()[:16]
        entry = KeychainEntry({"service": "Codex Auth", "username": account})
        is_in_use = _owners_settings().get("cli_auth_credentials_store") in ("keyring", "auto") and entry.read()
        return {"auth.json": entry} if is_in_use else super().logins(folder)

    def usage_logs(self, find_own: Callable[[str], Path], session: str) -> Iterable[Path]:
        return find_own(".codex").glob(f"sessions/*/*/*/rollout-*{session}.jsonl")

    def take_logged(self, event: Event, logged: StreamState) -> None:
        if event["payload"].get("type") == "token_count":
            logged.cost = self._priced(event["payload"]["info"]["total_token_usage"])
        elif event["type"] == "token_usage_record":  # which comes before the reply's tools have ended
            logged.cost = self._priced(event["payload"]["thread_token_usage"])

    def _priced(self, usage: Event) -> Cost:
        cached = usage.get("cached_input_tokens", 0)
        return self.priced(usage["input_tokens"] - cached, cached, usage["output_tokens"], cumulative=True)

    def arguments(self, invocation: Invocation, extra: list[str]) -> list[str]:
        return [
            *("exec", "--json", "--skip-git-repo-check", "-c", "approval_policy=never"),
            *("--disable", "unbounded_connection_retries"),  # or it waits for a dead network without end
            *(("-c", "cli_auth_credentials_store=file") if invocation.confined else ()),
            *_own_sandbox(invocation, self.program),
            *extra,
            *(("resume", invocation.session) if invocation.session else ()),
            "-",
        ]

    def login_check(self) -> tuple[str, ...]:
        return (self.program, "login", "status")

    def take(self, event: Event, seen: StreamState) -> None:
        seen.has_replied |= event.get("item", {"type": "error"})["type"] != "error"
        match event:
            case {"type": "thread.started", "thread_id": session}:
                seen.session = session
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                seen.message = text
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                seen.finished, seen.error = True, message
            case {"type": "turn.completed", "usage": usage}:
                seen.finished, seen.cost = True, self._priced(usage)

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


def _owners_settings() -> dict[str, Any]:
    path = str(owners(".codex") / "config.toml")
    with suppress(SquidError):  # it will complain of a broken file itself
        return parse_toml(read_text(path), path)
    return {}


@cache
def _can_start_its_sandbox(program: str) -> bool:
    with suppress(OSError, SquidError):
        return run_program([program, "sandbox", "--", "true"]).code == 0
    return False


def _own_sandbox(invocation: Invocation, program: str) -> list[str]:
    """Its own is bubblewrap, which cannot start inside ours, nor on many machines. Then every tool fails, unnoticed."""
    is_a_run = bool(invocation.shared_folders)
    if invocation.confined or (is_a_run and not _can_start_its_sandbox(program)):
        return ["--sandbox", "danger-full-access"]
    if invocation.read_only:
        return ["--sandbox", "read-only"]
    folders = [word for folder in invocation.shared_folders for word in ("--add-dir", folder)]
    return ["--sandbox", "workspace-write", "-c", "sandbox_workspace_write.network_access=true", *folders]
