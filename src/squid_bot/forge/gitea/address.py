"""Which repository on which server, and the token that opens it."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from squid_bot.config.paths import FleetPaths
from squid_bot.config.source import from_environment
from squid_bot.errors import UsageError
from squid_bot.files import read_if_there, write_atomically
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
        return self.url.startswith("http:") and self._host not in ("localhost", "127.0.0.1", "::1")

    @property
    def _host(self) -> str:
        return urlsplit(self.url).hostname or ""

    def token(self) -> Token:
        """The variable does not say whose token it holds, and the next repository may come from a stranger's server."""
        fix = f"make one at {self.url}/user/settings/applications, and set GITEA_TOKEN"
        if not (found := from_environment(*TOKEN_VARIABLES)):
            raise Denied(f"no token for {self.url}; {fix}")
        source, secret = found
        token = Token(secret, source)
        owner = read_if_there(_host_file(token)).decode()
        if owner and owner != self._host:
            raise Denied(f"the token in {source} belongs to {owner}, so {self._host} was not sent it; {fix}")
        return token

    def claim(self, token: Token) -> None:
        """This server has accepted the token, so no other gets it from now on."""
        path = _host_file(token)
        if not path.exists():
            with suppress(OSError):  # a report in CI may have no home to write to
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                write_atomically(path, self._host.encode())

    def remote(self) -> Remote:
        return Remote(f"{self.url}/{self.slug}.git", self._git_login)

    def _git_login(self) -> dict[str, str]:
        settings = {"http.followRedirects": "false"}  # git would send the header on, to any host
        settings |= {f"http.{self.url}/.sslCAInfo": self.ca_file} if self.ca_file else {}
        return git_login(self.url, f"token {self.token().secret}", settings)


def _host_file(token: Token) -> Path:
    return FleetPaths().token_hosts / hashlib.sha256(token.secret.encode()).hexdigest()
