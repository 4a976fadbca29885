"""Runs a command beside a stand-in for the Anthropic, OpenAI and Gemini services, with no network but loopback.

Usage, inside a new network namespace: python model_stand_in.py SCRIPT.json COMMAND...

The "model" runs the script's shell command once for each brief, and approves each review. With `limit_seconds`, the
first tool result is met with a usage limit that lasts that long.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
URL = f"http://127.0.0.1:{PORT}"
TOOL_RESULTS = ('"tool_result"', '"function_call_output"', '"functionResponse"')
BRIEF = "## How to work here"


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        conversation = json.dumps(request.get("messages") or request.get("input") or request.get("contents"))
        reviewing = "# Review of the edit" in conversation
        has_worked = any(mark in conversation.rpartition(BRIEF)[2] for mark in TOOL_RESULTS)
        limited = self.is_limited(has_worked)
        with self.server.log.open("a") as log:
            print(json.dumps({"at": time.time(), "limited": limited, "conversation": conversation}), file=log)
        text = "It does what the issue asks.\n\nVERDICT: approve" if reviewing else "Done."
        command = None if reviewing or has_worked or BRIEF not in conversation else self.server.script["command"]
        if limited:
            self.refuse_for_usage()
        elif "/messages" in self.path:
            self.stream(anthropic_events(request["model"], command, text))
        elif "/responses" in self.path:
            self.stream(openai_events(command, text))
        else:
            self.stream(gemini_events(command, text))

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
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body.encode())}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def anthropic_events(model, command, text):
    usage = {"input_tokens": 10_000, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    ending = {"stop_reason": "tool_use" if command else "end_turn"}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 100}}
    yield {"type": "message_stop"}


def openai_events(command, text):
    if command:
        arguments = json.dumps({"cmd": command, "login": False, "yield_time_ms": 120_000})
        item = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": "exec_command", "arguments": arguments}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 10_000, "output_tokens": 100, "total_tokens": 10_100}
    yield {"type": "response.created", "response": {"id": "response"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "response", "usage": usage}}


def gemini_events(command, text):
    part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}} if command else {"text": text}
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
