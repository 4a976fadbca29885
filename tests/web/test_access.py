"""Who gets anything from the real `squid-bot web`."""

import re
import socket
import stat

import httpx
import pytest
from flask import Flask

from squid_bot.config.paths import FleetPaths
from squid_bot.promoter.questions import RETRY
from squid_bot.store.questions import DROP
from squid_bot.web.access import Access
from squid_bot.web.actions import actions
from squid_bot.web.pages import pages
from tests.support.page import served

PRIVATE = "Rotate the vault's key"
PUBLIC = '[comms]\nweb_url = "https://box.example.net/squid/"'
FORM = {"title": "New", "note": "Go on", "choice": "drop", "count": "1"}


def every_route():
    app = Flask(__name__, static_folder=None)
    for blueprint in (pages, actions):
        app.register_blueprint(blueprint)
    for rule in app.url_map.iter_rules():
        path = re.sub(r"<int.*?>", "1", rule.rule).replace("<repo>", "my-project")
        yield "POST" if "POST" in rule.methods else "GET", path


def test_without_the_token_or_from_another_host_or_origin_no_route_gives_or_changes_anything(repo):
    repo.configure()
    repo.queue("true", title=PRIVATE)
    store = repo.project().store
    store.questions.ask("promoter:1", f"{PRIVATE}?", (RETRY, DROP), number=1)
    before = repo.json("issue", "list"), store.ledger.last_id(), store.questions.open()
    with served(repo) as page, httpx.Client(base_url=page.url, trust_env=False) as client:
        token = {"Authorization": f"Bearer {page.token}"}
        strangers = [
            ({}, 401),
            ({"Authorization": f"Bearer {page.token[:-1]}"}, 401),
            ({"Authorization": "Bearer", "Accept": "text/html"}, 401),
            ({"Cookie": f"token={page.token}"}, 401),
            (token | {"Host": f"rebound.example:{page.port}"}, 403),
            (token | {"Origin": "https://elsewhere.example"}, 403),
            (token | {"Origin": f"http://127.0.0.1:{page.port + 1}"}, 403),
            (token | {"Origin": "null"}, 403),
        ]
        routes = list(every_route())
        for headers, status in strangers:
            replies = [client.request(*route, headers=headers, data=FORM) for route in routes]
            assert {(reply.status_code, "vault" in reply.text) for reply in replies} == {(status, False)}, headers
        shells = [client.get(path, headers={"Accept": "text/html"}) for _, path in routes]
        assert len({shell.text for shell in shells}) == 1
        assert not re.search("vault|my-project", shells[0].text)
        assert "default-src 'none'; script-src 'self';" in shells[0].headers["Content-Security-Policy"]
        assert (repo.json("issue", "list"), store.ledger.last_id(), store.questions.open()) == before

        assert "vault" in client.get("/", headers=token).text
        assert client.post("/r/my-project/issues", headers=token | {"Origin": page.url}, data=FORM).is_success


@pytest.mark.parametrize(
    ("listens_on", "web_url", "host", "is_known"),
    [
        ("127.0.0.1", None, "LOCALHOST:8377", True),
        ("127.0.0.1", None, "[::1]:8377", True),
        ("127.0.0.1", None, "localhost", False),
        ("127.0.0.1", None, "localhost.example:8377", False),
        ("127.0.0.1", None, "elsewhere.example@localhost:8377", False),
        ("127.0.0.1", None, "localhost:port", False),
        ("127.0.0.1", None, "", False),
        ("0.0.0.0", None, "192.0.2.7:8377", True),
        ("0.0.0.0", None, "rebound.example:8377", False),
        ("127.0.0.1", "https://box.example.net/squid", "box.example.net", True),
        ("127.0.0.1", "https://box.example.net/squid", "box.example.net:8377", False),
    ],
)
def test_it_answers_only_to_its_own_names(listens_on, web_url, host, is_known):
    assert Access("token", listens_on, 8377, web_url).knows_host(host) == is_known


def token_of_a_start(repo):
    with served(repo) as page:
        return page.token


def test_the_token_is_new_with_each_start_unless_a_phone_needs_it_to_last(repo):
    repo.configure()
    assert token_of_a_start(repo) != token_of_a_start(repo)
    assert not FleetPaths().web_token.exists()

    repo.configure(more=PUBLIC)
    assert token_of_a_start(repo) == token_of_a_start(repo)
    assert stat.S_IMODE(FleetPaths().web_token.stat().st_mode) == 0o600


def test_behind_a_proxy_every_link_keeps_the_path_of_web_url(repo):
    repo.configure(more=PUBLIC)
    proxied = {"Host": "box.example.net", "Origin": "https://box.example.net"}
    with served(repo) as page, page.client() as client:
        assert page.url.endswith("/squid")
        added = client.post("/r/my-project/issues", headers=proxied, data=FORM).json()
        links = re.findall(r'(?:href|action|src)="(/[^"]*)', client.get("/", headers=proxied).text)
    assert added["go"] == "/squid/r/my-project/issues/1"
    assert {link.split("/")[1] for link in links} == {"squid"}


def test_a_port_that_is_taken_is_named(repo):
    repo.configure()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = repo.run("web", "--port", port)
    assert (result.returncode, f"port {port}: Address already in use" in result.stderr) == (2, True)


def test_an_agent_cannot_start_a_page_of_its_own(repo):
    repo.configure()
    repo.queue('cd "$SQUID_BOT_OWNER_ROOT"; timeout 60 squid-bot web --port 0 > "$OLDPWD/said.txt" 2>&1; true')
    repo.up()
    assert ("#token" in repo.show("said.txt"), "agent" in repo.show("said.txt")) == (False, True)
