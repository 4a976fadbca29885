"""The stand-in's HTTP side: tokens, quotas, ETags, git, and faults on demand."""

import base64
import hashlib
import json
import math
import re
import threading
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import msgspec

from squid_bot.clock import Clock
from tests.support.github.app import App
from tests.support.github.ci import Workflow
from tests.support.github.errors import ApiError
from tests.support.github.executor import Execution
from tests.support.github.graph import Graph
from tests.support.github.rest import Reply, Rest
from tests.support.github.world import DRAFT_AWARE, World

TOKEN = "ghp_0StandInToken0"


@dataclass
class Token:
    login: str = "bot"
    fine_grained: bool = False  # so it cannot read check runs
    lacks: set = field(default_factory=set)  # permissions, such as "contents=write"
    scopes: str | None = "repo, workflow"  # only a classic token has any
    expires_at: float = math.inf

    def refusal(self, permission):
        headers = {"X-Accepted-GitHub-Permissions": permission}
        return ApiError(403, "Resource not accessible by personal access token", headers)

    def require(self, permission):
        if permission in self.lacks or (self.fine_grained and permission == "checks=read"):
            raise self.refusal(permission)


class Request:
    def __init__(self, method, target, headers, body):
        url = urlsplit(target)  # absolute when the stand-in serves as gh's proxy
        self.method, self.headers, self.body, self.raw_query = method, headers, body, url.query
        self.path, self.query = url.path.removeprefix("/api/v3"), dict(parse_qsl(url.query))
        self.json = json.loads(body) if body and ".git/" not in self.path else {}
        self.graphql = Execution(self.json["query"], self.json.get("variables") or {}) if "query" in self.json else None
        # What faults and counts match: "PUT /repos/acme/widgets/pulls/1/merge", or "POST /graphql Pass".
        self.name = f"{method} {self.path} {self.graphql.name if self.graphql else ''}".strip()


@dataclass
class Trap:
    pattern: str
    times: float
    spring: object  # from the function that serves the request to a reply


class GitHub(World):
    schema = None  # GitHub's own, to execute queries on
    check_reply = None  # given each REST request, its route and the reply

    def __init__(self, folder, clock=None):
        super().__init__(folder, clock or Clock())
        self.token = Token()
        self.tokens = {TOKEN: self.token}
        self.app = None
        self.unknown_fields = set()  # as on an older Enterprise server
        self.most_nodes = math.inf  # that a query may ask for. GitHub does not publish its limit
        self.refused = []  # the requests that were answered 401
        self.hourly_quota = 5000
        self.spent, self._hour = Counter(), 0  # in this hour, for "core" and "graphql"
        self.charged = Counter()  # ever
        self.not_modified = 0  # how many requests were answered 304
        self.requests, self.bugs, self.stored_logs, self._traps = [], [], {}, []
        self._servers = [_serve(self._answer), _serve(self._answer_for_storage)]
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.environment = {"GITHUB_API_URL": self.url, "GH_TOKEN": TOKEN, "SQUID_BOT_REPO": self.slug}

    def close(self):
        for server in self._servers:
            server.stop()
        assert not self.bugs, self.bugs[0]

    def start(self, checks=None):
        """A first commit on main, for tests that report each check's result themselves."""
        self.push_main({"notes.txt": "one\n", ".github/workflows/ci.yml": DRAFT_AWARE}, checks)
        return self

    def host(self, repository, jobs, **workflow):
        """Takes a test's repository as main, and runs these jobs as its CI, all of them required."""
        self.workflow, self.protection.checks = Workflow(jobs, **workflow), tuple(jobs)
        repository.git("remote", "add", "origin", str(self.bare.path))
        repository.git("push", "--quiet", "origin", "HEAD:refs/heads/main")

    def fail(self, pattern, status=502, message=None, *, times=1, applied=False, headers=None):
        """The next requests whose name matches fail. `applied`: after taking effect. Status None drops the line."""

        def spring(serve):
            if applied:
                serve()
            return status and Reply(
                status, {"message": message} if message else b"<html>Unicorn!</html>", headers or {}
            )

        self.intercept(pattern, spring, times)

    def before(self, pattern, action):
        """Something happens just before the next such request is served."""
        self.intercept(pattern, lambda serve: (action(), serve())[1])

    def intercept(self, pattern, spring, times=1):
        self._traps.append(Trap(pattern, times, spring))

    def heal(self):
        self._traps.clear()

    def count(self, pattern=""):
        return sum(bool(re.search(pattern, name)) for name in self.requests)

    def requests_by_kind(self):
        """Of the API, so without those of git, and for stored logs."""
        names = (name for name in self.requests if ".git/" not in name and not name.startswith("GET /logs/"))
        return Counter(re.sub(r"/\d+", "/N", name.replace(f"/repos/{self.slug}", "")) for name in names)

    def leave_quota(self, pool, remaining):
        self._turn_hour()
        self.spent[pool] = self.hourly_quota - remaining

    def _answer(self, request):
        with self.lock:
            self.requests.append(request.name)
            trap = next((trap for trap in self._traps if trap.times and re.search(trap.pattern, request.name)), None)
            try:
                if trap is None:
                    return self._serve(request)
                trap.times -= 1
                return trap.spring(lambda: self._serve(request))
            except Exception:
                self.bugs.append(traceback.format_exc())
                return Reply(500)

    def _serve(self, request):
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if self.app and self.app.serves(request):
            return self._as_the_app(request, secret)
        token = self.tokens.get(base64.b64decode(secret).decode().partition(":")[2] if scheme == "Basic" else secret)
        if token is None or self.now() >= token.expires_at or "User-Agent" not in request.headers:
            self.refused.append(request.name)
            return Reply(401, {"message": "Bad credentials"})
        if ".git/" in request.path:
            return self._serve_git(request, token)
        if "/commits/" not in request.path:  # those say nothing about branches, and come by the thousand
            self.notice_pushes()
        self._turn_hour()
        pool = "graphql" if request.graphql else "core"
        reply, cost = (self._serve_graphql if request.graphql else self._serve_rest)(request, token)
        self.spent[pool] += cost
        self.charged[pool] += cost
        balance = {"limit": self.hourly_quota, "remaining": max(0, self.hourly_quota - self.spent[pool])}
        balance |= {"reset": (self._hour + 1) * 3600, "resource": pool}
        reply.headers |= {f"X-RateLimit-{name}": value for name, value in balance.items()}
        if token.scopes is not None and not token.fine_grained:
            reply.headers["X-OAuth-Scopes"] = token.scopes
        return reply

    def install_app(self, folder):
        """Gives the variables with which the fleet logs in as it."""
        self.app = App(self, folder / "app.pem", Token)
        return {"SQUID_BOT_GITHUB_APP_ID": self.app.id, "SQUID_BOT_GITHUB_APP_KEY_FILE": str(self.app.key_file)}

    def _as_the_app(self, request, signed):
        try:
            template, reply = self.app.answer(request, signed)
        except ApiError as error:
            self.refused += [request.name] * (error.status == 401)
            return Reply(error.status, {"message": str(error)})
        if self.check_reply:
            self.check_reply(request, template, reply)
        return reply

    def _turn_hour(self):
        if (hour := int(self.now() // 3600)) != self._hour:
            self.spent, self._hour = Counter(), hour

    def _serve_graphql(self, request, token):
        if self.spent["graphql"] >= self.hourly_quota:
            return Reply(200, {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}), 0
        if unknown := [name for name in self.unknown_fields if name in request.json["query"]]:
            return Reply(
                200, {"errors": [{"message": f"Field '{it}' doesn't exist on type 'Some'"} for it in unknown]}
            ), 0
        points = request.graphql.points()
        if request.graphql.nodes() > self.most_nodes:
            error = {"type": "RESOURCE_LIMITS_EXCEEDED", "message": "Resource limits for this query exceeded."}
            emptied = {
                "repository": {"pullRequests": {"nodes": [None]}, "issues": {"nodes": [None]}, "pullRequest": None}
            }
            return Reply(200, {"data": emptied, "errors": [{**error, "path": ["repository"]}]}), points
        return Reply(200, request.graphql.run(Graph(self, token).root(), self.schema)), points

    def _serve_rest(self, request, token):
        if self.spent["core"] >= self.hourly_quota:
            return Reply(403, {"message": "API rate limit exceeded for user ID 1."}), 0
        rest = Rest(self, token, request)
        try:
            reply = rest.answer()
        except ApiError as error:
            return Reply(error.status, {"message": str(error)}, dict(error.headers)), 1
        if self.check_reply:
            self.check_reply(request, rest.template, reply)
        if request.method == "GET" and reply.status == 200:
            etag = reply.headers["ETag"] = f'W/"{hashlib.sha1(_encoded(reply.body)).hexdigest()}"'
            if request.headers.get("If-None-Match") == etag:
                self.not_modified += 1
                return Reply(304, None, {"ETag": etag}), 0
        return reply, 1

    def _serve_git(self, request, token):
        if ("contents=write" if "receive-pack" in request.path + request.raw_query else "contents=read") in token.lacks:
            return Reply(403, b"Write access to repository not granted.")
        env = {
            "GIT_PROJECT_ROOT": str(self.bare.path.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.raw_query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        head, _, body = self.bare.run("http-backend", stdin=request.body, env=env).stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("Status", "200").split()[0]), body, headers)

    def _answer_for_storage(self, request):
        self.requests.append(request.name)
        if "Authorization" in request.headers:
            return Reply(403, b"<Error>AuthenticationFailed</Error>")
        return Reply(200, self.stored_logs[request.path].encode())


def _encoded(body):
    return body if isinstance(body, bytes) else b"" if body is None else msgspec.json.encode(body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        is_whole = len(body) == length  # or its client was killed while sending it
        reply = self.server.answer(Request(self.command, self.path, self.headers, body)) if is_whole else None
        if reply is None:
            self.close_connection = True
            return
        content = _encoded(reply.body)
        kind = "text/plain" if isinstance(reply.body, bytes) else "application/json"
        self.send_response(reply.status)
        for name, value in {"Content-Type": kind, **reply.headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def handle(self):
        with suppress(ConnectionError):  # a test killed the client
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def accept_until_stopped(self):
        with suppress(OSError):
            while True:
                self.process_request(*self.get_request())

    def stop(self):
        self.socket.shutdown(2)  # ends the wait in `accept` at once, where `serve_forever` would poll
        self.server_close()


def _serve(answer):
    server = _Server(("127.0.0.1", 0), _Handler)
    server.answer = answer
    threading.Thread(target=server.accept_until_stopped, daemon=True).start()
    return server
