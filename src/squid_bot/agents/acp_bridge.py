"""Drives one run of an ACP agent, from inside the run's job: the brief comes on stdin, and events go to stdout."""

import argparse
import asyncio
import json
import os
from asyncio.subprocess import Process
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema

from squid_bot import __version__

PROTOCOL_VERSION = 1
GO_ON = "This task may only read and search, so that was refused. Go on without it, and end with your verdict or plan."
MOST_NUDGES = 3
_ONLY_READS = ("read", "search", "think")
_UNFENCED_MODES = ("agent-full-access", "full-access")  # an agent's own sandbox cannot start inside ours


def emit(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, **fields}), flush=True)


class Listener:
    """The client's side. It offers no files and no terminal, so agents use their own tools."""

    def __init__(self, read_only: bool) -> None:
        self._read_only = read_only
        self._text = ""
        self._kinds: dict[str, str | None] = {}  # of each tool call
        self.is_prompted = False  # before that, updates only replay a loaded session
        self.is_cancelled = False
        self.was_just_refused = False  # and has said nothing since
        self.has_told_tokens = False
        self._has_ended_a_tool = False

    @property
    def is_in_first_reply(self) -> bool:
        return len(self._kinds) <= 1 and not self._has_ended_a_tool

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        match update if self.is_prompted else None:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._text += text
                self.was_just_refused &= not text.strip()
            case schema.ToolCallStart() as call:
                self.end_message()
                self._kinds[call.tool_call_id] = call.kind
                self._tell_of(call.title, call.raw_input)
            case schema.ToolCallProgress(status="completed" | "failed") as call:
                self._has_ended_a_tool = True
                self._tell_of(call.title, call.raw_input, as_ended=call.status == "failed" and call.content)
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")):
                emit("cost", usd=amount)
            case schema.SessionUpdateTokenUsage(usage=usage):
                self.has_told_tokens = True
                tell_tokens(usage.model_dump())

    def _tell_of(self, title: str | None, arguments: object, as_ended: Any = None) -> None:
        if title:
            emit("tool", title=title, input=arguments if isinstance(arguments, dict) else {})
        if as_ended:
            emit("failure", content=[part.model_dump(exclude_none=True) for part in as_ended])

    def end_message(self) -> None:
        if self._text.strip():
            emit("text", text=self._text)
        self._text = ""

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        """Never "always" if there is a choice, as an agent would store that in its settings."""
        kind = tool_call.kind or self._kinds.get(tool_call.tool_call_id)
        is_allowed = not self._read_only or kind in _ONLY_READS
        if not is_allowed:
            self.was_just_refused = True
            emit("refused", title=tool_call.title or kind or "a tool")
        wanted = ("allow_once", "allow_always") if is_allowed else ("reject_once", "reject_always")
        chosen = next((option for kind in wanted for option in options if option.kind == kind), None)
        if chosen is None or self.is_cancelled:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        )


def tell_tokens(usage: dict[str, Any]) -> None:
    count = {name: usage.get(f"{name}_tokens") or 0 for name in ("input", "output", "thought", "cached_read")}
    if any(count.values()):
        emit("tokens", input=count["input"], cached=count["cached_read"], output=count["output"] + count["thought"])


async def open_session(agent: acp.Agent, options: argparse.Namespace) -> str:
    client = schema.Implementation(name="squid-bot", version=__version__)
    can = (await agent.initialize(protocol_version=PROTOCOL_VERSION, client_info=client)).agent_capabilities
    session: str | None = None
    opened: schema.NewSessionResponse | schema.LoadSessionResponse | None = None
    if options.resume and can and can.load_session:
        with suppress(acp.RequestError):  # the brief holds the handoff, so a new session will do
            opened = await agent.load_session(cwd=os.getcwd(), session_id=options.resume, mcp_servers=[])
            session = options.resume
    if session is None:
        opened = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
        session = opened.session_id
    emit("session", id=session)
    offered = [mode.id for mode in opened.modes.available_modes] if opened and opened.modes else []
    wanted = _UNFENCED_MODES if options.confined else (("read-only",) if options.read_only else ())
    if mode := next((it for it in wanted if it in offered), None):
        await agent.set_session_mode(session_id=session, mode_id=mode)
    if options.model:
        settings = opened.config_options or [] if opened else []
        setting = next((it.id for it in settings if it.category == "model"), "model")
        await agent.set_config_option(config_id=setting, session_id=session, value=options.model)
    return session


async def until_asked_to_cancel() -> None:
    sign = Path(os.environ["SQUID_BOT_BRIEF"]).with_name("cancel")
    while not sign.exists():
        await asyncio.sleep(0.05)


async def cancel_when_asked(agent: acp.Agent, session: str, listener: Listener) -> None:
    await until_asked_to_cancel()
    listener.is_cancelled = True
    if listener.is_in_first_reply:
        emit("cancelled_in_first_reply")
    await agent.cancel(session_id=session)


async def prompt(agent: acp.Agent, session: str, listener: Listener, text: str) -> str:
    """Returns why the agent's turn ended."""
    listener.was_just_refused = False
    try:
        reply = await agent.prompt(session_id=session, prompt=[schema.TextContentBlock(type="text", text=text)])
    finally:
        await asyncio.sleep(0.1)  # for updates that came just before the reply
        listener.end_message()
    with suppress(KeyError, TypeError):
        if not listener.has_told_tokens:
            tell_tokens((reply.field_meta or {})["quota"]["token_count"])
    return reply.stop_reason


async def converse(agent: acp.Agent, listener: Listener, options: argparse.Namespace, brief: str) -> None:
    opening, asked = asyncio.create_task(open_session(agent, options)), asyncio.create_task(until_asked_to_cancel())
    await asyncio.wait((opening, asked), return_when=asyncio.FIRST_COMPLETED)
    if asked.done():  # there is no turn to cancel yet
        opening.cancel()
        listener.is_cancelled = True
        emit("result", stop_reason="cancelled")
        return
    asked.cancel()
    session = opening.result()
    canceller = asyncio.create_task(cancel_when_asked(agent, session, listener))
    await asyncio.sleep(0.1)  # for the last of a replay
    listener.is_prompted = True
    try:
        for text in (brief, *[GO_ON] * MOST_NUDGES):  # some agents end their turn at a refusal
            stop_reason = await prompt(agent, session, listener, text)
            if listener.is_cancelled or not listener.was_just_refused:
                break
    finally:
        canceller.cancel()
    emit("result", stop_reason=stop_reason)


async def drive(process: Process, options: argparse.Namespace, brief: str) -> int:
    """Returns the run's exit code."""
    listener = Listener(options.read_only)
    agent = acp.connect_to_agent(cast(acp.Client, listener), process.stdin, process.stdout)
    try:
        await converse(cast(acp.Agent, agent), listener, options, brief)
    except acp.RequestError as error:
        message = f"{error} {json.dumps(error.data or '', ensure_ascii=False)}".rstrip('" ')
        emit("error", code=error.code, message=message)
        return 1
    except ConnectionError:  # it has exited, and its stderr says why
        return await process.wait() or 1
    finally:
        await agent.close()
    if listener.is_cancelled:
        with suppress(ProcessLookupError):
            process.terminate()  # the owner may be waiting for the next run
    return 0
