"""Finds and parses squid-bot.toml. `heavy-run` comes through here, so it imports next to nothing."""

import os
import sys

from squid_bot.errors import UsageError

FILE_NAME = "squid-bot.toml"
MAX_BYTES = 1 << 20
APP_ID, APP_KEY_FILE = "SQUID_BOT_GITHUB_APP_ID", "SQUID_BOT_GITHUB_APP_KEY_FILE"
# The other documented spelling of a variable, which counts where the first is not set.
OTHER_SPELLINGS = {
    "SQUID_BOT_LOCK_DIR": "GG_LOCK_DIR",
    "SQUID_BOT_HEAVY_SLOTS": "GG_HEAVY_SLOTS",
    "SQUID_BOT_CORES": "GG_JOB_CORES",
    "SQUID_BOT_STATE": "CI_SHEPHERD_STATE",
    "INTEGRASE_FIXER": "CI_SHEPHERD_FIXER",
    "INTEGRASE_MAX_FIXERS": "CI_SHEPHERD_MAX_FIXERS",
    "INTEGRASE_MAX_IN_FLIGHT": "CI_SHEPHERD_MAX_IN_FLIGHT",
}


def find_config(start: str) -> str | None:
    """The nearest config file at or above `start`."""
    folder = os.path.abspath(start)
    while not os.path.isfile(path := os.path.join(folder, FILE_NAME)):
        folder, name = os.path.split(folder)
        if not name:
            return None
    return path


def read_text(path: str) -> str:
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise UsageError(f"{path}: larger than 1 MiB, so it is not a config file")
        with open(path, encoding="utf-8-sig") as file:
            return file.read().replace("\xa0", " ")  # as text copied from a web page has them
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def parse_toml(text: str, path: str) -> dict[str, object]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def spellings(*names: str) -> list[str]:
    return [spelling for name in names for spelling in (name, OTHER_SPELLINGS.get(name)) if spelling]


def from_environment(*names: str) -> tuple[str, str] | None:
    """The first of these variables that is set and not blank, with its value."""
    for name in spellings(*names):
        if value := os.environ.get(name, "").strip():
            return name, value
    return None


def whole_number(origin: str, value: object, least: int, most: int | None = None) -> int:
    text = str(value).strip()
    if not (text.isascii() and text.isdigit()) or int(text) < least:
        raise UsageError(f"{origin} must be a whole number of {least} or more, not {value!r}")
    if most is not None and int(text) > most:
        raise UsageError(f"{origin} must be at most {most}, not {value!r}")
    return int(text)


def resolve_path(path: str, beside: str | None) -> str:
    """A path from a config file is relative to that file; one from elsewhere, to the working directory."""
    return os.path.abspath(os.path.join(os.path.dirname(beside or ""), os.path.expanduser(path)))


def home() -> str:
    """The folder that holds all state, worktrees and logs."""
    if chosen := from_environment("SQUID_BOT_HOME"):
        return resolve_path(chosen[1], None)
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "squid-bot")


def app_key_file() -> str | None:
    """The private key with which the fleet logs in as a GitHub App."""
    found = from_environment(APP_KEY_FILE)
    return resolve_path(found[1], None) if found else None
