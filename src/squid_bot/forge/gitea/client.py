"""HTTP to one repository on a Gitea. Reads are repeated after a fault; writes never are."""

import math
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, Generic, TypeVar

import httpx
import msgspec

from squid_bot.clock import MINUTE, Clock
from squid_bot.errors import NotFound, Refused, SquidError, UsageError
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.address import Address, NoGitea
from squid_bot.forge.http import Unavailable, chunks_of, new_client, patiently, unreachable
from squid_bot.forge.protocol import Denied, OverBudget
from squid_bot.lazy import cached_property
from squid_bot.text import one_line

T = TypeVar("T")
Page = TypeVar("Page")
OLDEST_VERSION = (1, 22)
_MISSING_SCOPE = re.compile(r"required scope\(s\)[^\[]*\[([\w: ]+)\]")


class ServerFault(Unavailable):
    """Status 500, which Gitea also gives for some things that do not exist."""


class Remembered(Generic[T]):
    """Something that seldom changes, read again once it is older than `seconds`."""

    def __init__(self, read: Callable[[], T], seconds: float, clock: Clock) -> None:
        self._read = read
        self._seconds = seconds
        self._clock = clock
        self._known: tuple[T, float] | None = None

    def __call__(self) -> T:
        known, now = self._known, self._clock.now()
        if known is None or now >= known[1]:
            known = self._known = (self._read(), now + self._seconds)
        return known[0]

    def forget(self) -> None:
        self._known = None


class Client:
    """Safe to share between threads. Paths start at the repository, or with a slash at the API's root."""

    def __init__(self, address: Address, clock: Clock, max_requests: float = math.inf) -> None:
        self.address = address
        self.requests = 0
        self.server_time = 0.0  # in whole seconds, as of the last reply
        self.version = Remembered(self._read_version, math.inf, clock)
        self.repo = Remembered(self._read_repo, MINUTE, clock)
        self._page_size = Remembered(self._read_page_size, MINUTE, clock)
        self._clock = clock
        self._max_requests = max_requests

    def _read_version(self) -> str:
        """The first request. It goes without the token, which a mistyped address should not be given."""
        wrong = f"there is no Gitea or Forgejo at {self.address.url}; correct [repository] url"
        with self._reaching():
            response = self._http.get(self._url("/version"))
        if response.is_server_error:
            raise self._error(response)
        if response.is_redirect:
            raise NoGitea(str(self._moved(response)))
        try:
            if response.status_code == 403 and "signed in" in _message_of(response):
                response = self._exchange("GET", "/version")
            version = msgspec.json.decode(response.content, type=replies.Version).version
        except msgspec.DecodeError:
            raise NoGitea(wrong) from None
        # Forgejo names the Gitea whose API it has: 7.0.0+gitea-1.22.0
        numbers = re.match(r"(\d+)\.(\d+)", version.rpartition("gitea-")[2])
        if numbers and (int(numbers[1]), int(numbers[2])) < OLDEST_VERSION:
            oldest = "Gitea {}.{} or Forgejo 7".format(*OLDEST_VERSION)
            raise Denied(
                f"{self.address.url} runs version {one_line(version, 40)}, which is too old; upgrade it to {oldest}"
            )
        return one_line(version, 40)

    def get(self, path: str, shape: type[T], **parameters: str | int) -> T:
        return self._decoded(self._read(path, parameters), shape)

    def get_list(self, path: str, shape: type[T], **parameters: str | int) -> list[T]:
        """For a list that comes whole."""
        return self._listed(self._read(path, parameters), shape)

    def get_all(self, path: str, shape: type[T], **parameters: str | int) -> Iterator[T]:
        return self._paged(lambda page: self.get_list(path, shape, **parameters, **page))

    def get_all_in(
        self, path: str, shape: type[Page], listed: Callable[[Page], list[T] | None], **parameters: str | int
    ) -> Iterator[T]:
        """For a list that is wrapped in an object."""
        return self._paged(lambda page: listed(self.get(path, shape, **parameters, **page)) or [])

    def get_sifted(self, path: str, shape: type[T]) -> Iterator[T]:
        """For a list from whose pages the server takes what the token may not see, so that any may be short."""
        size = self._page_size()
        for page in count(1):
            response = self._read(path, {"page": page, "limit": size})
            items = self._listed(response, shape)
            yield from items
            total = response.headers.get("x-total-count", "")
            is_the_last = page * size >= int(total) if total.isdecimal() else not items
            if is_the_last:
                return

    def download(self, path: str) -> Iterator[bytes]:
        response = patiently(lambda: self._send("GET", path, stream=True), self._clock)
        with self._reaching():
            yield from chunks_of(response, path)

    def write(self, method: str, path: str, **body: object) -> None:
        self._send(method, path, body=body or None)

    def write_for(self, shape: type[T], method: str, path: str, **body: object) -> T:
        return self._decoded(self._send(method, path, body=body), shape)

    def _paged(self, read: Callable[[dict[str, int]], list[T]]) -> Iterator[T]:
        """The server caps a page without a word, and its totals cannot be trusted. So it is asked for its cap."""
        size = self._page_size()
        for page in count(1):
            items = read({"page": page, "limit": size})
            yield from items
            if len(items) != size:  # a longer one is a list that is not paged
                return

    def _read_page_size(self) -> int:
        return max(1, self.get("/settings/api", replies.ApiSettings).max_response_items)

    def _read_repo(self) -> replies.Repo:
        try:
            return self.get("", replies.Repo)
        except NotFound:
            raise Denied(
                f"{self.address.url} has no repository {self.address.slug} that this token can see; "
                "correct [repository] slug, or give its account access"
            ) from None

    def _read(self, path: str, parameters: Mapping[str, str | int]) -> httpx.Response:
        return patiently(lambda: self._send("GET", path, parameters), self._clock)

    def _listed(self, response: httpx.Response, shape: type[T]) -> list[T]:
        if response.content.strip() == b"null":
            return []
        return self._decoded(response, list[shape])  # type: ignore[valid-type]

    def _decoded(self, response: httpx.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Unavailable(f"the reply to {response.url.path} is not what Gitea sends: {error}") from None

    def _send(
        self,
        method: str,
        path: str,
        parameters: Mapping[str, str | int] | None = None,
        body: dict[str, Any] | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        self.address.token()  # its absence is the first thing to say
        self.version()
        return self._exchange(method, path, parameters, body, stream)

    def _exchange(
        self,
        method: str,
        path: str,
        parameters: Mapping[str, str | int] | None = None,
        body: dict[str, Any] | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        if self.requests >= self._max_requests:
            raise OverBudget(f"the budget of {self._max_requests} requests is spent")
        self.requests += 1
        token = self.address.token()
        headers = {"Authorization": f"token {token.secret}"}
        request = self._http.build_request(method, self._url(path), params=parameters, json=body, headers=headers)
        with self._reaching():
            response = self._http.send(request, stream=stream)
            if not response.is_success:
                response.read()
                raise self._moved(response) if response.is_redirect else self._error(response)
        self.address.claim(token)
        with suppress(ValueError):
            self.server_time = parsedate_to_datetime(response.headers.get("date", "")).timestamp()
        return response

    def _url(self, path: str) -> str:
        from_root = path if path.startswith("/") else f"/repos/{self.address.slug}/{path}".rstrip("/")
        return f"{self.address.url}/api/v1{from_root}"

    def _moved(self, response: httpx.Response) -> Denied:
        elsewhere = one_line(response.headers.get("location", "").partition("?")[0], 200)
        return Denied(f"{response.url.path} has moved to {elsewhere}; correct [repository] url or slug")

    def _error(self, response: httpx.Response) -> SquidError:
        status, message, request = response.status_code, _message_of(response), response.request
        action = f"{request.method} {request.url.path}"
        if status >= 500 or status == 429:
            kind = ServerFault if status == 500 else Unavailable
            return kind(f"{self.address.url} answered {status} {response.reason_phrase} to {action}")
        if status == 404:
            return NotFound(f"Gitea has no {request.url.path}")
        if status == 401:
            source = self.address.token().source
            return Denied(f"{self.address.url} rejects the token in {source} ({message}); set it to a valid one")
        if status == 403 and (scope := _MISSING_SCOPE.search(message)):
            return Denied(f"the token lacks the scope {scope[1]}; make one that has it, as docs/gitea.md says")
        if status == 403 and request.method == "GET":
            return Denied(f"the token may not {action} ({message}); docs/gitea.md says what its account needs")
        return Refused(f"Gitea refused: {message}")

    @cached_property
    def _http(self) -> httpx.Client:
        tls = httpx.create_ssl_context()
        tls.load_default_certs()  # a private authority is usually installed on the system, where git finds it too
        if ca_file := self.address.ca_file:
            try:
                tls.load_verify_locations(ca_file)
            except OSError as error:
                raise UsageError(f"cannot read certificates from {ca_file}: {error.strerror}") from None
        return new_client({"Accept": "application/json"}, tls, follow_redirects=False)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            self._page_size.forget()  # the server may come back with another
            if _is_about_a_certificate(error):
                raise Denied(
                    f"the certificate of {self.address.url} is not trusted ({error}); "
                    "for a private authority, set git's http.sslCAInfo to its file"
                ) from None
            raise unreachable(self.address.url, error) from None


def _is_about_a_certificate(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _message_of(response: httpx.Response) -> str:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a proxy's page, say
        if message := msgspec.json.decode(response.content, type=replies.Complaint).message:
            return one_line(message, 300)
    return response.reason_phrase
