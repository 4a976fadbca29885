"""The ntfy server: its tokens, its HTTP interface, and whether it is private. No message ever quotes a token."""

import re
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import httpx
import msgspec

from squid_bot.config.comms import Comms, SecretPaths
from squid_bot.config.source import from_environment, read_text
from squid_bot.errors import Refused, ServiceError, UsageError
from squid_bot.phone.letters import Button, Letter
from squid_bot.text import one_line, within

Account = Literal["anonymous", "box", "button"]
Right = Literal["read", "write"]

MESSAGE_BYTES = 4095
REQUEST_BYTES = 8000  # the server takes twice the message limit, and JSON's escapes count
TIMEOUT = httpx.Timeout(10, connect=5)
STREAM_TIMEOUT = httpx.Timeout(100, connect=5)  # two of the server's keepalives
INVALID_PRIORITY = 40007

# The box comes first, so that a wrong token of its own costs one request.
ACCOUNTS: tuple[Account, ...] = ("box", "anonymous", "button")
RIGHTS: tuple[Right, ...] = ("read", "write")
_NAMES = {"anonymous": "anyone", "box": "the box", "button": "a button"}


@dataclass(frozen=True, repr=False)
class Tokens:
    box: str
    button: str

    @classmethod
    def read(cls, paths: SecretPaths) -> "Tokens":
        return cls(
            _token("SQUID_BOT_NTFY_TOKEN", paths.token), _token("SQUID_BOT_NTFY_BUTTON_TOKEN", paths.button_token)
        )


def _token(variable: str, path: Path) -> str:
    found = from_environment(variable)
    if not found and not path.exists():
        raise UsageError(f"no ntfy token in {path} or {variable}; `comms-bot setup` makes one")
    origin, token = found or (str(path), read_text(str(path)).strip())
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{origin} must hold one ntfy token and nothing else")
    return token


class RateLimited(ServiceError):
    pass


class WrongToken(ServiceError):
    """Not to be retried soon: thirty failed logins lock the address out, good tokens included."""

    def __init__(self, server: str, account: Account) -> None:
        super().__init__(f"{server} does not know the {account}'s token; correct it, or run `comms-bot setup --force`")
        self.account = account


class Message(msgspec.Struct, frozen=True):
    id: str
    time: int
    event: str = "message"
    message: str = ""


class _Problem(msgspec.Struct):
    code: int = 0
    error: str = ""


class Ntfy:
    """Safe to share between threads."""

    def __init__(self, settings: Comms, tokens: Tokens) -> None:
        assert settings.server
        self.settings = settings
        self.tokens = tokens
        self.url = settings.server.rstrip("/")
        # Without the environment, no proxy sees a token and no .netrc logs the anonymous probe in.
        self._http = httpx.Client(timeout=TIMEOUT, trust_env=False, verify=ssl.create_default_context())

    def publish(self, letter: Letter, page: str | None = None) -> None:
        """Raises Refused if the fault is this letter's."""
        with self._request("box", "POST", "", content=self._encoded(letter, page)) as response:
            if response.status_code in (400, 413):
                raise Refused(f"{self.url} refused a message: {_described(response)}")
            self._require_success(response)

    def messages(self, topic: str, since: int, follow: bool) -> Iterator[Message]:
        """Those from that second on. With `follow`, new ones too, until the connection fails; some come again."""
        path = f"{topic}/json?since={since}" + ("" if follow else "&poll=1")
        with self._request("box", "GET", path, timeout=STREAM_TIMEOUT if follow else TIMEOUT) as response:
            self._require_success(response)
            for line in _lines(response.iter_bytes()):
                message = msgspec.json.decode(line, type=Message)
                if message.event == "message":
                    yield message
                elif message.event == "keepalive":
                    # ntfy sends a message on before it stores it, so a stream that opens in between gets neither copy.
                    yield from self.messages(topic, since, follow=False)
        if follow:
            raise ServiceError(f"{self.url} closed the connection")

    def allows(self, account: Account, right: Right, topic: str) -> bool | None:
        """None if the answer is not one of ntfy's. A write is tried with a bad priority, so nothing is delivered."""
        method, path = ("GET", f"{topic}/auth") if right == "read" else ("POST", f"{topic}?priority=probe")
        with self._request(account, method, path) as response:
            granted = response.status_code == 200 if right == "read" else _problem(response).code == INVALID_PRIORITY
            response.read()  # so that the connection is used again
            return True if granted else False if response.status_code == 403 else None

    def time(self) -> int:
        """By the clock that stamps the messages."""
        with self._request("anonymous", "GET", "v1/health") as response:
            return int(parsedate_to_datetime(response.headers["Date"]).timestamp())

    @contextmanager
    def _request(
        self, account: Account, method: str, path: str, content: bytes | None = None, timeout: httpx.Timeout = TIMEOUT
    ) -> Iterator[httpx.Response]:
        url, headers = f"{self.url}/{path}", self._login(account)
        try:
            with self._http.stream(method, url, headers=headers, content=content, timeout=timeout) as response:
                if response.status_code == 401 and account != "anonymous":
                    raise WrongToken(self.url, account)
                if response.status_code == 429:
                    raise RateLimited(f"{self.url} is rate-limiting this machine: {_described(response)}")
                if response.is_server_error:
                    self._require_success(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, msgspec.DecodeError) as error:
            raise ServiceError(f"cannot reach ntfy at {self.url}: {error}. Is `ntfy serve` running?") from error

    def _login(self, account: Account) -> dict[str, str]:
        token = {"box": self.tokens.box, "button": self.tokens.button}.get(account)
        return {"Authorization": f"Bearer {token}"} if token else {}

    def _require_success(self, response: httpx.Response) -> None:
        if not response.is_success:
            raise ServiceError(f"{self.url} answered {_described(response)}")

    def _encoded(self, letter: Letter, page: str | None) -> bytes:
        """As JSON, where a title may hold what a header cannot."""
        envelope = {
            "topic": self.settings.alerts_topic,
            "title": one_line(letter.title, 200),
            "priority": letter.priority,
            "sequence_id": letter.thread,
            "actions": [self._action(button) for button in letter.buttons],
            **({"click": page} if page else {}),
        }
        limits = range(MESSAGE_BYTES, 100, -200)
        drafts = (msgspec.json.encode({**envelope, "message": within(letter.message, limit)}) for limit in limits)
        return next(draft for draft in drafts if len(draft) <= REQUEST_BYTES)

    def _action(self, button: Button) -> dict[str, object]:
        """A tap does not use the phone's login, so the button carries a token that can do nothing else."""
        url = f"{(self.settings.phone_url or self.url).rstrip('/')}/{self.settings.answers_topic}"
        request = {"url": url, "method": "POST", "headers": self._login("button"), "body": button.body}
        return {"action": "http", "label": button.label, "clear": True, **request}


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Unlike httpx's own, this does not also split at the Unicode line breaks that a message may hold."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)


def _problem(response: httpx.Response) -> _Problem:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(response.read(), type=_Problem)
    return _Problem()


def _described(response: httpx.Response) -> str:
    return f"{response.status_code} {one_line(_problem(response).error, 120) or response.reason_phrase}"


class Rights(NamedTuple):
    account: Account
    right: Right
    topic: str


def granted(settings: Comms) -> tuple[Rights, ...]:
    """All that anyone but the owner may do."""
    return (
        Rights("box", "write", settings.alerts_topic),
        Rights("box", "read", settings.commands_topic),
        Rights("box", "read", settings.answers_topic),
        Rights("button", "write", settings.answers_topic),
    )


def faults_of(server: Ntfy) -> list[str]:
    """Each right that is not as it should be. Messages name no sender, so rights are the only proof of one."""
    settings = server.settings
    topics = (settings.commands_topic, settings.alerts_topic, settings.answers_topic)
    harmless = ("box", "read", settings.alerts_topic)
    return _faults(server, (Rights(*access) for access in product(ACCOUNTS, RIGHTS, topics) if access != harmless))


def faults_bearing_on(server: Ntfy, topic: str) -> list[str]:
    """Only those that would let someone forge a message there. Cheap enough to ask before obeying each."""
    accesses = [Rights(account, "write", topic) for account in ACCOUNTS]
    if topic == server.settings.answers_topic:  # whoever can read a question has its buttons
        accesses += [Rights(account, "read", server.settings.alerts_topic) for account in ACCOUNTS if account != "box"]
    return _faults(server, accesses)


def _faults(server: Ntfy, accesses: Iterable[Rights]) -> list[str]:
    wanted, faults = granted(server.settings), []
    for access in accesses:
        allowed = server.allows(*access)
        if allowed != (access in wanted):  # a server whose accounts have no tier now and then mixes two logins up
            allowed = server.allows(*access)
        if allowed is None:
            return [f"it does not answer as ntfy does when {_NAMES[access.account]} tries to {access.right}"]
        if allowed != (access in wanted):
            faults.append(f"{_NAMES[access.account]} {'can' if allowed else 'cannot'} {access.right} {access.topic}")
    return faults
