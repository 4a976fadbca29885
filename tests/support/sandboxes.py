"""Puts one way of confining jobs in force, for the tests that run squid-bot in their own process."""

from squid_bot.jobs.sandbox import landlock
from tests.support.tools import put_on_path, tool

UBUNTU_24_04 = 4  # its kernel's Landlock, which guards neither sockets nor signals


def use(mechanism, monkeypatch, tmp_path):
    if mechanism == "bubblewrap":
        put_on_path(monkeypatch, tmp_path / "sandbox-bin", bwrap=tool("bubblewrap/env/bin/bwrap"))
    elif mechanism == "old Landlock":
        monkeypatch.setattr(landlock, "version", lambda: UBUNTU_24_04)
