"""Finds out whether the server is private. Messages name no sender, so a topic's rights are the only proof of one."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from squid_bot.config.comms import Comms
from squid_bot.phone.ntfy import Account, Ntfy, Right

# The box comes first, so that a wrong token of its own costs one request.
ACCOUNTS: tuple[Account, ...] = ("box", "anonymous", "button")
RIGHTS: tuple[Right, ...] = ("read", "write")
_NAMES = {"anonymous": "anyone", "box": "the box", "button": "a button"}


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
    """Each right that is not as it should be."""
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
