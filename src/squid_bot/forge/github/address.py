"""Which repository on which GitHub, and the token that opens it."""

import base64
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from squid_bot.clock import Clock
from squid_bot.config.source import APP_ID, APP_KEY_FILE, from_environment
from squid_bot.errors import UsageError
from squid_bot.forge.login import Token, git_login
from squid_bot.forge.protocol import Denied
from squid_bot.git.clone import Remote
from squid_bot.programs import TooSlow, run_program
from squid_bot.text import decoded

if TYPE_CHECKING:
    from squid_bot.forge.github.app import App

PUBLIC_HOST = "github.com"
# https://host/owner/repo.git, ssh://git@host:22/owner/repo and git@host:owner/repo.git
_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?:ssh\.|www\.)?(?P<host>[\w.-]+)(?::\d+/|:/?|/)(?P<slug>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Address:
    slug: str
    api: str
    graphql: str
    web: str
    app: "App | None" = field(default=None, compare=False)  # one for the API and git alike, so that they share a token

    @classmethod
    def find(cls, slug: str | None, origin: str | None, clock: Clock | None = None) -> "Address | None":
        """From the configured slug, else from an origin remote that is on a GitHub."""
        remote = _REMOTE.fullmatch(origin or "")
        home = remote["host"].lower() if remote else ""
        host = _setting("GH_HOST") or (home if _is_cloud(home) else PUBLIC_HOST)
        api = _url("GITHUB_API_URL") or (f"https://api.{host}" if _is_cloud(host) else f"https://{host}/api/v3")
        web = api.removesuffix("/api/v3") if api.endswith("/api/v3") else api.replace("://api.", "://", 1)
        if slug is None and remote and (_is_cloud(home) or home == urlsplit(web).hostname):
            slug = remote["slug"]
        if slug is None:
            return None
        address = cls(slug, api, _url("GITHUB_GRAPHQL_URL") or f"{api.removesuffix('/v3')}/graphql", web)
        if not from_environment(APP_ID, APP_KEY_FILE):
            return address
        from squid_bot.forge.github.app import App  # slow to load

        return replace(address, app=App(address, _setting(APP_ID), clock or Clock()))

    @property
    def host(self) -> str:
        return urlsplit(self.web).hostname or PUBLIC_HOST

    @property
    def is_local(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1")

    def token(self) -> Token:
        if self.app:
            return Token(self.app.token(), "the App")
        enterprise = () if _is_cloud(self.host) else ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
        source, secret = from_environment(*enterprise, "GH_TOKEN", "GITHUB_TOKEN") or ("gh's login", self._ask_gh())
        if not secret:
            raise Denied(f"no token for {self.host}; set GH_TOKEN, or log in with `gh auth login`")
        return Token(secret, source)

    def environment_for_others(self) -> dict[str, str]:
        """For a command of the owner's that needs to push. It gets an hour's token of its own, and not an App's key."""
        env = {name: value for name, value in os.environ.items() if name not in (APP_ID, APP_KEY_FILE)}
        name = "GH_TOKEN" if _is_cloud(self.host) else "GH_ENTERPRISE_TOKEN"
        return env | dict.fromkeys({name, "GH_TOKEN"}, self.app.new_grant().secret) if self.app else env

    def _ask_gh(self) -> str:
        with suppress(OSError, TooSlow):
            done = run_program(["gh", "auth", "token", "--hostname", self.host])
            return "" if done.code else decoded(done.out).strip()
        return ""

    def remote(self) -> Remote:
        return Remote(f"{self.web}/{self.slug}.git", self._git_login)

    def _git_login(self) -> dict[str, str]:
        """Found anew for each command, as the owner may log in again. It travels only to this host."""
        login = base64.b64encode(f"x-access-token:{self.token().secret}".encode()).decode()
        return git_login(self.web, f"Basic {login}")


def _is_cloud(host: str) -> bool:
    return host == PUBLIC_HOST or host.endswith(".ghe.com")


def _setting(name: str) -> str | None:
    found = from_environment(name)
    return found[1].rstrip("/") if found else None


def _url(name: str) -> str | None:
    url = _setting(name)
    if url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", url):
        raise UsageError(f"{name} must be a URL such as https://github.example.com/api/v3")
    return url
