"""The secrets that the fleet itself gives to jobs: values in `copy_files`, in `pass_env`, and agents' keys."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import UsageError
from squid_bot.jobs.environment import NEVER
from squid_bot.jobs.preparation import files_to_copy
from squid_bot.redaction import conceal

LARGEST_FILE = 1 << 20  # a larger one is data, and no file of settings or keys
MOST_FILES_IN_A_FOLDER = 100  # a fuller one holds packages
_SECRET_NAME = re.compile(r"token|secret|pass|pwd|credential|auth(?!or)|key|salt|dsn|cookie|private", re.IGNORECASE)
_PASSWORD_NAME = re.compile(r"(token|secret|pass(word|wd|phrase)?|pwd|key)$", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"(^|[_.-])(host(name)?|port|env(ironment)?|region|level|dir|path|file|home|tz|(time)?zone|lang|locale|name|user"
    r"|username|db|database|email|model|version|mode|options|opts|flags|type|project|location)$",
    re.IGNORECASE,
)
_SETTING = re.compile(
    r"""([\w.-]{1,99})["']?[ \t]*[=:](?!//)[ \t]*(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|((?![{[](?:[\s"'{[]|$))\S.*))"""
)
_NETRC_PASSWORD = re.compile(r"\b(password)[ \t]+([^\s=:]\S*)")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_PLAIN_ADDRESS = re.compile(r"([\w+]+://[\w.:-]*|[.~]{0,2})(/[A-Za-z._-]{0,30}\d{0,3})*")


class HandedOver:
    def __init__(
        self, settings: PromoterSettings, owner_root: Path | None, agents_variables: Iterable[str] = ()
    ) -> None:
        self._settings = settings
        self._owner_root = owner_root
        self._variables = (*settings.pass_env, *settings.setup_env, *agents_variables, *NEVER)
        self._known: dict[str, str] = {}

    def secrets(self, more_files: Iterable[Path] = ()) -> dict[str, str]:
        """Where each came from, by its value. From now on `redact` hides them too.

        One that the owner has since changed stays known, as a running job still holds it.
        """
        for name, value in os.environ.items():
            if any(fnmatchcase(name, pattern) for pattern in self._variables):
                self._known.update(dict.fromkeys(secrets_in_setting(name, value), f"${name}"))
        for_setup = map(Path, self._settings.setup_readable)
        for path in (*self._copied_files(), *filter(_is_small_file, (*more_files, *for_setup))):
            with suppress(OSError):
                text = os.fsdecode(path.read_bytes()).removeprefix("\ufeff")
                is_in_checkout = self._owner_root and path.is_relative_to(self._owner_root)
                source = str(path.relative_to(self._owner_root or "")) if is_in_checkout else path.name
                self._known.update(dict.fromkeys(secrets_in_file(text), source))
        conceal(self._known)
        return dict(self._known)

    def _copied_files(self) -> Iterator[Path]:
        copied = []
        with suppress(UsageError):  # `up` and `doctor` report a bad pattern
            copied = files_to_copy(self._settings, self._owner_root)
        for path in (Path(self._owner_root or "", relative) for relative in copied):
            within = list(islice(path.rglob("*"), MOST_FILES_IN_A_FOLDER + 1)) if path.is_dir() else [path]
            if len(within) <= MOST_FILES_IN_A_FOLDER:
                yield from filter(_is_small_file, within)


def _is_small_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= LARGEST_FILE


def secrets_in_file(text: str) -> Iterator[str]:
    """Reads .env, JSON, YAML, TOML, INI and netrc alike, and files that hold nothing but a key."""
    if "\0" in text:
        yield from re.findall(r"[^\r\n]{32,}", text)[:3]  # enough to know a copy by
        return
    for line in map(str.strip, text.splitlines()):
        settings = [(name, a or b or _bare(c)) for name, a, b, c in _SETTING.findall(line)]
        for name, value in (*settings, *_NETRC_PASSWORD.findall(line)):
            yield from secrets_in_setting(name, value)
        if re.fullmatch(r"[\w+/.~!@$%^&*:-]{8,}=*", line) and not line.endswith(":") and not line.startswith("--"):
            yield from secrets_in_setting("", line)


def _bare(value: str) -> str:
    """Without the comment or the comma that may follow it."""
    return re.split(r"\s+#", value)[0].rstrip(", \t")


def secrets_in_setting(name: str, value: str) -> Iterator[str]:
    """`NODE_ENV=production` and `API=http://localhost:3000` hold none."""
    value = value.strip()
    if "\n" in value:
        yield from secrets_in_file(value)
        return
    yield from (password for password in _URL_PASSWORD.findall(value) if len(password) >= 6)
    is_mixed = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    looks_random = len(re.findall(r"\d[A-Za-z]", value)) >= 3 and not re.search(r"[/@]", value)
    is_secret = looks_random or (is_mixed and _SECRET_NAME.search(name))
    if _PLAIN_ADDRESS.fullmatch(value) or (_HARMLESS_NAME.search(name) and not is_secret):
        return
    shortest = 6 if _PASSWORD_NAME.search(name) else 8 if is_mixed else 12
    if len(value) >= shortest:
        yield value
