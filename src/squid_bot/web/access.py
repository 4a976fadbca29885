"""Who may use the page. Loopback is no fence: agents, and any site open in the owner's browser, reach it too."""

import ipaddress
import re
import secrets
from dataclasses import dataclass
from urllib.parse import urlsplit

from squid_bot.config.paths import FleetPaths
from squid_bot.files import locked, read_if_there, write_atomically
from squid_bot.redaction import conceal
from squid_bot.text import decoded

LOOPBACK = ("127.0.0.1", "localhost", "::1")
EVERY_ADDRESS = ("0.0.0.0", "::")
_USUAL_PORTS = {"http": 80, "https": 443}

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_token(lasting: bool) -> str:
    """New with each start, as an open tab would hand it to whatever takes the port next.

    One that must last, for a phone, is kept with the state, which the sandbox closes.
    """
    token, path = secrets.token_urlsafe(32), FleetPaths().web_token
    if lasting:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path.with_suffix(".lock")):
            kept = decoded(read_if_there(path)).strip()
            token = kept if re.fullmatch(r"[\w-]{32,}", kept, re.ASCII) else token
            write_atomically(path, token.encode())
    conceal([token])
    return token


@dataclass(frozen=True)
class Access:
    token: str
    host: str  # as it listens
    port: int
    web_url: str | None  # as a proxy or a VPN shows it

    @property
    def prefix(self) -> str:
        return urlsplit(self.web_url or "").path.rstrip("/")

    @property
    def address(self) -> str:
        """To open. A browser sends no fragment, so the token reaches no log."""
        host = LOOPBACK[0] if self.host in EVERY_ADDRESS else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}{self.prefix}/#token={self.token}"

    @property
    def public_address(self) -> str | None:
        return self.web_url and f"{self.web_url.rstrip('/')}/#token={self.token}"

    def has_the_token(self, authorization: str) -> bool:
        return secrets.compare_digest(authorization.encode(errors="replace"), f"Bearer {self.token}".encode())

    def knows_host(self, header: str) -> bool:
        """Any other name may be a stranger's that has been pointed at this box."""
        public = _origin_of(self.web_url or "")
        if public and _origin_of(f"{public[0]}://{header}") == public:
            return True
        _, name, port = _origin_of(f"http://{header}") or ("", "", 0)
        is_ours = name in (*LOOPBACK, self.host.lower()) or (self.host in EVERY_ADDRESS and _is_numeric(name))
        return is_ours and port == self.port

    def knows_origin(self, origin: str, host_header: str) -> bool:
        found = _origin_of(origin)
        return found is not None and found in (_origin_of(f"http://{host_header}"), _origin_of(self.web_url or ""))


def _origin_of(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or _USUAL_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname and parts.username is None else None


def _is_numeric(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
