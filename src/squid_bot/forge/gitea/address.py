"""Which repository on which server, and the token that opens it."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from squid_bot.config.source import from_environment
from squid_bot.errors import UsageError
from squid_bot.forge.login import Token, git_login
from squid_bot.forge.protocol import Denied
from squid_bot.git.clone import Remote

TOKEN_VARIABLES = ("GITEA_TOKEN", "FORGEJO_TOKEN")
SCOPES = ("write:repository", "write:issue", "read:user", "read:organization")  # the last only in an organisation
_HOST = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])"
_SERVER = rf"{_HOST}(?::\d{{1,5}})?(?:/[\w.~-]+)*"
_SLUG = r"(?P<slug>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
_URL = re.compile(rf"https?://{_SERVER}")
_OVER_HTTP = re.compile(rf"(?P<scheme>https?)://(?:[^/]*@)?(?P<server>{_SERVER})/{_SLUG}")
_OVER_SSH = re.compile(rf"(?:ssh://)?(?:[^@/]+@)?(?P<server>{_HOST})(?::\d+/|:/?|/){_SLUG}")


class NoGitea(Denied):
    """Something else answers at the address."""


@dataclass(frozen=True)
class Address:
    url: str  # of the server, with its sub-path if it has one
    slug: str
    ca_file: str | None = None  # of a private authority

    @classmethod
    def find(cls, url: str | None, slug: str | None, origin: str | None) -> "Address | None":
        """What the config leaves out comes from the origin remote."""
        if url and not _URL.fullmatch(url := url.rstrip("/")):  # not quoted, as it may hold a password
            raise UsageError("[repository] url must be the server's address alone, such as https://git.example.org")
        if remote := _OVER_HTTP.fullmatch(origin or "") or _OVER_SSH.fullmatch(origin or ""):
            url = url or f"{remote.groupdict().get('scheme', 'https')}://{remote['server']}"
            slug = slug or remote["slug"]
        return cls(url, slug) if url and slug else None

    @property
    def home(self) -> str:
        return f"{self.url.partition('://')[2]}/{self.slug}"

    @property
    def is_in_the_clear(self) -> bool:
        """Whether the token would cross a network unencrypted."""
        parts = urlsplit(self.url)
        return parts.scheme == "http" and parts.hostname not in ("localhost", "127.0.0.1", "::1")

    def token(self) -> Token:
        if not (found := from_environment(*TOKEN_VARIABLES)):
            raise Denied(
                f"no token for {self.url}; make one at {self.url}/user/settings/applications, and set GITEA_TOKEN"
            )
        source, secret = found
        return Token(secret, source)

    def remote(self) -> Remote:
        return Remote(f"{self.url}/{self.slug}.git", self._git_login)

    def _git_login(self) -> dict[str, str]:
        settings = {"http.followRedirects": "false"}  # git would send the header on, to any host
        settings |= {f"http.{self.url}/.sslCAInfo": self.ca_file} if self.ca_file else {}
        return git_login(self.url, f"token {self.token().secret}", settings)
