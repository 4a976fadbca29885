"""Reads GitHub's replies: its timestamps, and what each kind of error means."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import httpx

from squid_bot.errors import NotFound, Refused, ServiceError, SquidError
from squid_bot.forge.http import Unavailable
from squid_bot.forge.protocol import Denied
from squid_bot.text import one_line, parsed_json

Json = dict[str, Any]
_NO_PERMISSION = "Resource not accessible"
_PERMISSIONS_HELP = "docs/github.md lists what the token needs"


class TooCostly(ServiceError):
    """GitHub gave up on a query, and would again. A smaller one works."""


@dataclass(frozen=True)
class Answer:
    """A GraphQL reply, in which some parts may have failed."""

    data: Json
    errors: list[Json]

    def errors_under(self, *path: str | int) -> list[Json]:
        return [error for error in self.errors if tuple(error.get("path") or ())[: len(path)] == path]

    def whole(self) -> Json:
        if self.errors:
            raise graphql_error(self.errors[0])
        return self.data


def instant(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def optional_instant(text: str | None) -> float | None:
    return instant(text) if text else None


def body_of(response: httpx.Response) -> Any:
    try:
        return parsed_json(response.content) if response.content else None
    except ValueError:
        raise Unavailable(f"{response.url.host} did not answer in JSON; is it GitHub's API?") from None


def message_of(response: httpx.Response) -> str:
    try:
        body = parsed_json(response.content)
        details = [error if isinstance(error, str) else error.get("message") for error in body.get("errors", ())]
        return one_line(": ".join(filter(None, [body["message"], *details])), 300)
    except (ValueError, KeyError, TypeError, AttributeError):  # a proxy's page, say
        return response.reason_phrase


def is_rate_limit(response: httpx.Response) -> bool:
    return response.status_code == 429 or (
        response.status_code == 403
        and ("retry-after" in response.headers or "rate limit" in message_of(response).lower())
    )


def is_graphql_rate_limit(error: Json) -> bool:
    return error.get("type") in ("RATE_LIMITED", "RATE_LIMIT") or "secondary rate" in error["message"]


def is_too_costly(error: Json) -> bool:
    return error.get("type") == "RESOURCE_LIMITS_EXCEEDED"


def is_forbidden(error: Json) -> bool:
    return error.get("type") in ("FORBIDDEN", "INSUFFICIENT_SCOPES") or _NO_PERMISSION in error["message"]


def http_error(response: httpx.Response) -> SquidError:
    status, message, request = response.status_code, message_of(response), response.request
    action = f"{request.method} {request.url.path}"
    if status in (404, 410):
        return NotFound(f"GitHub has no {request.url.path}")
    if status >= 500:
        return Unavailable(f"GitHub answered {status} {response.reason_phrase} to {action}")
    if status == 403 and (_NO_PERMISSION in message or request.method == "GET"):
        needed = response.headers.get("x-accepted-github-permissions")
        return Denied(
            f"the token may not {action} ({message}); {f'grant it {needed}' if needed else _PERMISSIONS_HELP}"
        )
    return Refused(f"GitHub refused: {message}")


def graphql_error(error: Json) -> SquidError:
    message = one_line(error["message"], 300)
    if is_forbidden(error):
        field = next((part for part in reversed(error.get("path") or ()) if isinstance(part, str)), "this")
        return Denied(f"the token may not use {field} ({message}); {_PERMISSIONS_HELP}")
    if error.get("type") == "NOT_FOUND":
        return NotFound(message)
    if error.get("type") == "UNPROCESSABLE":
        return Refused(f"GitHub refused: {message}")
    return Unavailable(f"GitHub could not answer a query: {message}")
