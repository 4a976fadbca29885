"""Runs a command beside a stand-in for the Anthropic, OpenAI and Gemini services, with no network but loopback.

Usage, inside a new network namespace: python model_stand_in.py SCRIPT.json COMMAND...

The "model" runs the script's shell `command` once for each brief, and approves each review. The script may also hold:

    times          how often it runs the command
    calls          tool calls to make in place of the command: a name, arguments and, for Codex, any namespace
    review_calls   the same, before it approves
    limit_seconds  the first tool result is met with a usage limit that lasts that long
    awaits         it never answers a request that lacks these words
    plan           its reply when it is asked for a plan, after the `plan_calls`
    status         the answer to every request but the first `answered`, with the `error` as its body
"""

import base64
import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
import time
import uuid
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
URL = f"http://127.0.0.1:{PORT}"
TOOL_RESULTS = ('"tool_result"', '"function_call_output"', '"functionResponse"')
BRIEF, REVIEW, PLAN = "## How to work here", "# Review of the edit", "# Plan for issue"
SHELLS = {
    "Bash": lambda line: {"command": line},
    "bash": lambda line: {"command": line, "description": "Edit"},
    "exec_command": lambda line: {"cmd": line, "login": False, "yield_time_ms": 120_000},
    "run_shell_command": lambda line: {"command": line},
}


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, "{}", {"content-type": "application/json"})

    def do_POST(self):
        body, script = self.rfile.read(int(self.headers["content-length"])), self.server.script
        request = json.loads(body)
        conversation = json.dumps(request.get("messages") or request.get("input") or request.get("contents"))
        reviewing = REVIEW in conversation
        made = sum(conversation.rpartition(BRIEF)[2].count(mark) for mark in TOOL_RESULTS)
        limited = self.is_limited(made > 0)
        told = {"limited": limited, "conversation": conversation, "login": self.headers["authorization"]}
        with self.server.log.open("ab", buffering=0) as log:  # in one write, as several agents ask at once
            log.write(json.dumps({"at": time.time(), **told}).encode() + b"\n")
        text = "It does what the issue asks.\n\nVERDICT: approve" if reviewing else "Done."
        call = self.next_call(request, reviewing, made) if request.get("tools") or "input" in request else None
        if PLAN in conversation:
            text, call = script["plan"], next(iter(script.get("plan_calls", [])[made:]), None)
        if script.get("awaits", "") not in conversation:
            self.rfile.read()  # until the agent hangs up
        elif limited:
            self.refuse_for_usage()
        elif "status" in script and len(self.server.log.read_text().splitlines()) > script.get("answered", 0):
            self.reply(script["status"], json.dumps({"error": script["error"]}), {"content-type": "application/json"})
        elif "/invoke" in self.path:
            frames = b"".join(map(bedrock_frame, anthropic_events("claude-sonnet-4-5", call, text)))
            self.reply(200, frames, {"content-type": "application/vnd.amazon.eventstream"})
        elif "/messages" in self.path or "RawPredict" in self.path:
            self.stream(anthropic_events(request.get("model", "claude-sonnet-4-5"), call, text))
        elif "/responses" in self.path:
            self.stream(openai_events(call, text))
        else:
            self.stream(gemini_events(call, text))

    def next_call(self, request, reviewing, made):
        script, offered = self.server.script, json.dumps(request.get("tools"))
        if reviewing or "calls" in script:
            calls = script.get("review_calls" if reviewing else "calls", [])
        else:
            name = next((name for name in SHELLS if f'"name": "{name}"' in offered), "exec_command")
            calls = [(name, SHELLS[name](script["command"]))] * script.get("times", 1)
        return calls[made] if made < len(calls) else None

    def is_limited(self, has_worked):
        if has_worked and self.server.resets_at is None and "limit_seconds" in self.server.script:
            self.server.resets_at = int(time.time()) + self.server.script["limit_seconds"]
        return time.time() < (self.server.resets_at or 0)

    def refuse_for_usage(self):
        limit = {"status": "rejected", "reset": self.server.resets_at, "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
        error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Over the limit."}}
        self.reply(429, json.dumps(error), {"content-type": "application/json", **headers})

    def stream(self, events):
        frames = ((f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events)
        self.reply(200, "".join(frames), {"content-type": "text/event-stream"})

    def reply(self, status, body, headers):
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def anthropic_events(model, call, text):
    usage = {"input_tokens": 10_000, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 100}}
    yield {"type": "message_stop"}


def bedrock_frame(event):
    names = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in names.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def openai_events(call, text):
    if call:
        item = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": call[0], "arguments": json.dumps(call[1])}
        item |= {"namespace": call[2]} if call[2:] else {}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 10_000, "output_tokens": 100, "total_tokens": 10_100}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "response", "usage": usage}}


def gemini_events(call, text):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": text}
    usage = {"promptTokenCount": 10_000, "candidatesTokenCount": 100, "totalTokenCount": 10_100}
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must run in a new network namespace"
    set_interface_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_interface_flags, struct.pack("16sH14x", b"lo", up))


def main(script, *command):
    bring_up_loopback()
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.script, server.resets_at = json.loads(Path(script).read_text()), None
    server.log = Path(script).with_suffix(".log")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
