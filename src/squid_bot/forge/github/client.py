"""HTTP to one repository on GitHub, within its rate limits. Reads are repeated after a fault; writes never are."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, NamedTuple

import httpx

from squid_bot.clock import HOUR, MINUTE, Clock, local_time
from squid_bot.errors import ServiceError
from squid_bot.forge.github import queries, replies
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.replies import Answer, Json, TooCostly
from squid_bot.forge.http import Unavailable, chunks_of, new_client, patiently, segment, unreachable
from squid_bot.forge.login import Token
from squid_bot.forge.protocol import Denied, Rationed

RESERVE = 0.05  # of each hourly quota
WRITES_A_MINUTE = 60  # GitHub allows 80
WRITES_A_MINUTE_WITH_MERGES = 75  # so that a merge does not wait behind labels and comments
REST, GRAPHQL = "REST", "GraphQL"

CACHE_BYTES = 8 << 20
HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
}
_merging = ContextVar("merging", default=False)
_tls_context = cache(httpx.create_ssl_context)


class Balance(NamedTuple):
    limit: int
    remaining: int
    resets_at: float


class Quota:
    """GitHub's two kinds of rate limit, and the reserve that is kept for merging."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._balances: dict[str, Balance] = {}
        self._slowed_until = 0.0
        self._slowdowns = 0
        self._writes: deque[float] = deque(maxlen=WRITES_A_MINUTE_WITH_MERGES)
        self._pacing = threading.Lock()

    @property
    def low(self) -> bool:
        return any(map(self._in_reserve, list(self._balances)))

    @property
    def seconds_until_a_merge(self) -> float:
        with self._pacing:
            return self._seconds_until_fewer_than(WRITES_A_MINUTE_WITH_MERGES)

    def admit(self, pool: str, for_merging: bool, write: bool) -> None:
        """Raises rather than send what GitHub would refuse: carrying on through a limit risks a ban."""
        if self._clock.now() < self._slowed_until:
            raise self._slowed()
        if self._in_reserve(pool) and self._balances[pool].remaining == 0:
            raise self._used_up(pool)
        if self._in_reserve(pool) and not for_merging:
            reset = local_time(self._balances[pool].resets_at)
            raise Rationed(f"GitHub's hourly {pool} quota is nearly used up; until {reset} the rest is kept for merges")
        if write:
            self._pace(WRITES_A_MINUTE_WITH_MERGES if for_merging else WRITES_A_MINUTE)

    def note(self, pool: str, response: httpx.Response) -> None:
        """Enterprise servers may have no limits, and then send none of these headers."""
        figures = [response.headers.get(f"x-ratelimit-{name}", "") for name in ("limit", "remaining", "reset")]
        if all(figure.isdecimal() for figure in figures):
            self._balances[pool] = Balance(*map(int, figures))

    def served(self) -> None:
        self._slowdowns = 0

    def refusal(self, pool: str, response: httpx.Response) -> ServiceError:
        """The error for a reply that says a limit was hit."""
        asked = response.headers.get("retry-after", "")
        if not asked and self._in_reserve(pool) and self._balances[pool].remaining == 0:
            return self._used_up(pool)
        pause = int(asked) if asked.isdecimal() else min(MINUTE * 2**self._slowdowns, HOUR)
        self._slowed_until, self._slowdowns = self._clock.now() + pause, self._slowdowns + 1
        return self._slowed()

    def _in_reserve(self, pool: str) -> bool:
        balance = self._balances.get(pool)
        return bool(balance and self._clock.now() < balance.resets_at and balance.remaining <= balance.limit * RESERVE)

    def _used_up(self, pool: str) -> ServiceError:
        limit, _, resets_at = self._balances[pool]
        return ServiceError(
            f"GitHub's hourly {pool} quota of {limit} is used up, and resets at {local_time(resets_at)}. "
            "All of this account's tokens share it; the token itself is fine.",
            retry_at=resets_at + 1,
        )

    def _slowed(self) -> ServiceError:
        until = self._slowed_until
        return ServiceError(f"GitHub's secondary rate limit asks for a pause until {local_time(until)}", retry_at=until)

    def _pace(self, most: int) -> None:
        """Threads that slept for the same place wake together, so each looks again."""
        while True:
            with self._pacing:
                pause = self._seconds_until_fewer_than(most)
                if not pause:
                    self._writes.append(self._clock.awake())
                    return
            self._clock.sleep(pause)

    def _seconds_until_fewer_than(self, writes: int) -> float:
        return max(0, self._writes[-writes] + MINUTE - self._clock.awake()) if len(self._writes) >= writes else 0


class CachedPage(NamedTuple):
    etag: str | None
    body: Any
    next: str | None
    size: int


def http_client() -> httpx.Client:
    # httpx drops the token when a redirect leaves the host, as those to logs do.
    return new_client(HEADERS, _tls_context(), follow_redirects=True)


class Account:
    """What GitHub counts for a login, whichever repository is asked about."""

    def __init__(self, clock: Clock) -> None:
        self.quota = Quota(clock)
        self.pages: OrderedDict[str, CachedPage] = OrderedDict()
        self._cached_bytes = 0
        self._caching = threading.Lock()

    @cached_property
    def http(self) -> httpx.Client:
        return http_client()

    def remember(self, url: str, page: CachedPage) -> None:
        with self._caching:
            replaced = self.pages.pop(url, None)
            self.pages[url] = page
            self._cached_bytes += page.size - (replaced.size if replaced else 0)
            while self._cached_bytes > CACHE_BYTES:
                self._cached_bytes -= self.pages.popitem(last=False)[1].size


class Client:
    """Safe to share between threads."""

    def __init__(self, address: Address, clock: Clock, account: Account | None = None) -> None:
        self.address = address
        self._account = account or Account(clock)
        self.quota = self._account.quota
        self._clock = clock
        self.lacking: set[str] = set()  # fields that this server is too old for
        self.scopes: set[str] | None = None  # a classic token's, as the last reply gave them
        self._token: Token | None = None
        self._too_costly: dict[str, tuple[int, float]] = {}  # by document: how many of its sizes, and until when

    @contextmanager
    def for_merging(self) -> Iterator[None]:
        """Requests made in here may spend the quota's reserve."""
        before = _merging.set(True)
        try:
            yield
        finally:
            _merging.reset(before)

    def get(self, path: str, **parameters: str | int) -> Any:
        """Conditional, so an unchanged reply costs no quota. Paths start at the repository."""
        return self._page(self._url(path, parameters)).body

    def get_elsewhere(self, slug: str, path: str) -> Any:
        """From another repository on this server."""
        return self._page(f"{self.address.api}/repos/{'/'.join(map(segment, slug.split('/')))}/{path}").body

    def get_all(self, path: str, key: str | None = None, **parameters: str | int) -> list[Json]:
        """Every page of a list. `key` names the list where GitHub wraps it in an object."""
        items: list[Json] = []
        url: str | None = self._url(path, {"per_page": 100, **parameters})
        while url:
            page = self._page(url)
            items += page.body[key] if key else page.body
            url = page.next
            if url and not url.startswith(f"{self.address.api}/"):
                raise ServiceError(f"the next page of {path} is not on {self.address.api}; check GITHUB_API_URL")
        return items

    def download(self, path: str, accept: str = HEADERS["Accept"], **parameters: str) -> Iterator[bytes]:
        url = self._url(path, parameters)
        response = patiently(lambda: self._send("GET", url, headers={"Accept": accept}, stream=True), self._clock)
        with self._reaching():
            yield from chunks_of(response, path)

    def write(self, method: str, path: str, **body: object) -> Any:
        return replies.body_of(self._send(method, self._url(path, {}), body or None, write=True))

    def query(self, document: str, **variables: object) -> Answer:
        return patiently(lambda: self.query_once(document, **variables), self._clock)

    def pages(
        self, document: str, listing: str, sizes: Sequence[Json], variables: Callable[[bool], Json]
    ) -> Iterator[Answer]:
        """Each page of one of the repository's lists. `variables` is told whether a page is the first.

        `sizes` holds further variables, for ever cheaper pages.
        GitHub ends a query that takes too long or costs too much. The cost stays, so that size is avoided for an hour.
        """
        step, until = self._too_costly.get(document, (0, 0))
        step, after = step if self._clock.now() < until else 0, None
        while True:
            try:
                answer = self.query_once(document, **variables(after is None), **sizes[step], after=after)
            except (Unavailable, TooCostly) as error:
                if (step := step + 1) == len(sizes):
                    raise
                if isinstance(error, TooCostly):
                    self._too_costly[document] = step, self._clock.now() + HOUR
                self._clock.sleep(0.5)
                continue
            if answer.data["repository"][listing] is None:
                answer.whole()
            yield answer
            position = answer.data["repository"][listing]["pageInfo"]
            if not position["hasNextPage"]:
                return
            after = position["endCursor"]

    def query_once(self, document: str, **variables: object) -> Answer:
        """The document declares `$owner` and `$name`, which are filled in here."""
        owner, name = self.address.slug.split("/")
        lacking = set(self.lacking)
        answer = self._graphql(
            queries.without(lacking, document), {"owner": owner, "name": name, **variables}, write=False
        )
        if unknown := queries.unknown_fields(error["message"] for error in answer.errors) - lacking:
            self.lacking |= unknown
            return self.query_once(document, **variables)
        if any(map(replies.is_too_costly, answer.errors)):
            raise TooCostly("GitHub finds even a small query about this repository too costly to answer")
        if answer.data.get("repository"):
            return answer
        if any(error.get("type") == "NOT_FOUND" for error in answer.errors):
            raise Denied(
                f"{self.address.host} has no repository {self.address.slug} that this token can see; "
                "correct [repository] slug, or give the token access to it"
            )
        raise replies.graphql_error(answer.errors[0] if answer.errors else {"message": "the reply was empty"})

    def mutate(self, document: str, **variables: object) -> None:
        self._graphql(document, variables, write=True).whole()

    def _graphql(self, document: str, variables: Json, write: bool) -> Answer:
        response = self._send("POST", self.address.graphql, {"query": document, "variables": variables}, write=write)
        body = replies.body_of(response) or {}
        errors = body.get("errors") or []
        if any(map(replies.is_graphql_rate_limit, errors)):  # these come with status 200
            raise self.quota.refusal(GRAPHQL, response)
        self.quota.served()
        return Answer(body.get("data") or {}, errors)

    def _url(self, path: str, parameters: Json) -> str:
        url = f"{self.address.api}/repos/{self.address.slug}/{path}"
        return f"{url}?{httpx.QueryParams(parameters)}" if parameters else url

    def _page(self, url: str) -> CachedPage:
        known = self._account.pages.get(url)
        headers = {"If-None-Match": known.etag} if known and known.etag else {}
        response = patiently(lambda: self._send("GET", url, headers=headers), self._clock)
        if known and response.status_code == 304:
            self._account.remember(url, known)
            return known
        following = response.links.get("next", {}).get("url")
        page = CachedPage(
            response.headers.get("etag"), replies.body_of(response), following, len(response.content) + 500
        )
        self._account.remember(url, page)
        return page

    def _send(
        self,
        method: str,
        url: str,
        body: Json | None = None,
        headers: dict[str, str] | None = None,
        write: bool = False,
        stream: bool = False,
    ) -> httpx.Response:
        pool = GRAPHQL if url == self.address.graphql else REST
        self.quota.admit(pool, _merging.get(), write)
        request = self._account.http.build_request(method, url, json=body, headers=headers)
        with self._reaching():
            response, token = self._exchange(request, stream)
            if response.status_code == 401 and (app := self.address.app):  # revoked, so nothing was done
                response.close()
                app.forget(token.secret)
                response, token = self._exchange(request, stream)
            self.quota.note(pool, (response.history or [response])[0])
            if response.is_error:
                response.read()
                raise self._error(pool, response, token)
        if response.request.method != method:  # a redirect turned the write into a read
            raise Denied(f"{self.address.slug} has moved; correct [repository] slug")
        return response

    def _exchange(self, request: httpx.Request, stream: bool) -> tuple[httpx.Response, Token]:
        """An App keeps its own token fresh. Any other is looked for once."""
        token = self._token = self.address.token() if self.address.app or self._token is None else self._token
        request.headers["Authorization"] = f"Bearer {token.secret}"
        response = self._account.http.send(request, stream=stream)
        if "x-oauth-scopes" in response.headers:
            self.scopes = set(response.headers["x-oauth-scopes"].replace(",", " ").split())
        return response, token

    def _error(self, pool: str, response: httpx.Response, token: Token) -> Exception:
        if replies.is_rate_limit(response):
            return self.quota.refusal(pool, response)
        if response.status_code == 401:
            self._token = None  # found again for the next request, as the owner may log in again meanwhile
            fix = (
                "see its installation"
                if self.address.app
                else "set GH_TOKEN to a valid one, or unset it and run `gh auth login`"
            )
            return Denied(
                f"{self.address.host} rejects the token from {token.source} ({replies.message_of(response)}); {fix}"
            )
        if pool == GRAPHQL and response.is_client_error:
            return Denied(
                f"{self.address.graphql} answers {response.status_code} ({replies.message_of(response)}); "
                "check the token, GITHUB_API_URL and GITHUB_GRAPHQL_URL"
            )
        return replies.http_error(response)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            raise unreachable(self.address.api, error) from None
