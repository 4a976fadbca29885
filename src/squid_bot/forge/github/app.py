"""Logs in as a GitHub App: signs with its key, and keeps an installation token that is good for a while yet."""

import threading
from dataclasses import dataclass

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from squid_bot.clock import MINUTE, Clock
from squid_bot.config.source import APP_ID, APP_KEY_FILE, app_key_file
from squid_bot.errors import ServiceError
from squid_bot.forge.github import replies
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.client import http_client
from squid_bot.forge.github.replies import Json
from squid_bot.forge.http import RETRY_PAUSES, Unavailable, unreachable
from squid_bot.forge.protocol import Denied
from squid_bot.redaction import conceal
from squid_bot.text import decoded

USED_PART = 0.75  # of a token's life. The rest outlasts a slow push, a clock that is behind, and a short outage
LARGEST_KEY = 1 << 16


@dataclass(frozen=True, repr=False)
class Grant:
    secret: str
    renew_at: float
    expires_at: float


class App:
    """Safe to share between threads. The key is read anew for each token, so it can be replaced at any time."""

    def __init__(self, address: Address, app_id: str | None, clock: Clock) -> None:
        self._address = address
        self._id = app_id
        self._clock = clock
        self._http = http_client()
        self._renewing = threading.Lock()
        self._grant: Grant | None = None

    def token(self) -> str:
        with self._renewing:
            old, now = self._grant, self._clock.now()
            if old and now < old.renew_at:
                return old.secret
            try:
                self._grant = self.new_grant()
            except ServiceError:
                if old is None or now >= old.expires_at - MINUTE:
                    raise
                self._grant = Grant(old.secret, now + MINUTE, old.expires_at)
            return self._grant.secret

    def forget(self, secret: str) -> None:
        with self._renewing:
            if self._grant and self._grant.secret == secret:
                self._grant = None

    def installation(self) -> Json:
        return self._ask("GET", f"repos/{self._address.slug}/installation")

    def new_grant(self) -> Grant:
        """For this repository alone, however many the App may reach."""
        path, now = f"app/installations/{int(self.installation()['id'])}/access_tokens", self._clock.now()
        granted = self._ask("POST", path, {"repositories": [self._address.slug.partition("/")[2]]})
        conceal([granted["token"]])
        expires_at = replies.instant(granted["expires_at"])
        return Grant(granted["token"], now + USED_PART * (expires_at - now), expires_at)

    def _ask(self, method: str, path: str, body: Json | None = None) -> Json:
        """Even the POST may be repeated: a token whose reply was lost merely expires."""
        for pause in RETRY_PAUSES:
            try:
                return self._ask_once(method, path, body)
            except Unavailable:
                self._clock.sleep(pause)
        return self._ask_once(method, path, body)

    def _ask_once(self, method: str, path: str, body: Json | None) -> Json:
        api, headers = self._address.api, {"Authorization": f"Bearer {self._signed()}"}
        try:
            response = self._http.request(method, f"{api}/{path}", json=body, headers=headers)
        except httpx.RequestError as error:
            raise unreachable(api, error) from None
        if response.is_success:
            return dict(replies.body_of(response))
        said = replies.message_of(response)
        if response.is_server_error:
            raise replies.http_error(response)
        if replies.is_rate_limit(response):
            raise ServiceError(f"GitHub gives the App no token for now ({said})", retry_at=self._clock.now() + MINUTE)
        if response.status_code == 401:
            raise Denied(
                f"{self._address.host} rejects the App's signature ({said}); "
                f"check that {APP_ID} and the key are of the same App, and that this machine's clock is right"
            )
        if response.status_code == 404:
            raise Denied(f"the App is not installed on {self._address.slug}; install it there, from its settings page")
        raise Denied(f"GitHub gives the App no token ({said}); see its installation in the repository's settings")

    def _signed(self) -> str:
        key_file, now = app_key_file(), int(self._clock.now())
        if self._id is None or key_file is None:
            missing = APP_KEY_FILE if self._id else APP_ID
            raise Denied(f"logging in as an App needs {missing} too; set it, or unset the other")
        # GitHub allows ten minutes. Both ends leave a minute for a clock that is off.
        return jwt.encode({"iss": self._id, "iat": now - 60, "exp": now + 540}, _read_key(key_file), algorithm="RS256")


def _read_key(path: str) -> RSAPrivateKey:
    if "PRIVATE KEY" in path:  # which no message may repeat
        raise Denied(f"{APP_KEY_FILE} holds the key itself; save that in a file, and give the file's path")
    try:
        with open(path, "rb") as file:
            lines = decoded(file.read(LARGEST_KEY)).splitlines()
        key = load_pem_private_key("\n".join(map(str.strip, lines)).encode(), password=None)
    except OSError as error:
        raise Denied(f"cannot read the App's key {path}: {error.strerror}; correct {APP_KEY_FILE}") from None
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise Denied(
            f"{path} is not an App's private key; use the .pem file from its settings page, with no passphrase"
        )
    return key
