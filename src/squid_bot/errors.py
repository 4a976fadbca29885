"""Errors that a user can act on. Each carries the exit code that its kind promises."""

import os


class SquidError(Exception):
    """A fault whose message says what is wrong, where, and what to do."""

    exit_code = 1


class Refused(SquidError):
    """A well-formed request whose answer is no."""

    exit_code = 1


class UsageError(SquidError):
    """Bad usage, config or input."""

    exit_code = 2


class NotFound(UsageError):
    """No such issue, pull request, question or log."""


class TimedOut(SquidError):
    """The wait for a slot or a lock ran out. The exit code is that of timeout(1)."""

    exit_code = 124


class CommandNotExecutable(SquidError):
    """A wrapper's command exists but cannot be run. The exit code is a shell's."""

    exit_code = 126


class CommandNotFound(SquidError):
    """A wrapper's command does not exist. The exit code is a shell's."""

    exit_code = 127


class ServiceError(SquidError):
    """An outside service could not be reached, or refused us. No single issue or PR is to blame."""

    exit_code = 3

    def __init__(self, message: str, *, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.retry_at = retry_at


class NoRoom(ServiceError):
    """The disk is full. Like an outage, that is the fault of no issue or pull request, and it passes."""

    def __init__(self, path: object = None) -> None:
        super().__init__(f"the disk is full{f' at {path}' if path else ''}; free some space")


def refuse_an_agent() -> None:
    if "SQUID_BOT_OUTBOX" in os.environ:
        raise Refused("an agent cannot operate the fleet from inside its run; `comms-bot ask` reaches the owner")
