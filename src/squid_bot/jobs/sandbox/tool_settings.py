"""Package managers' settings, which name mirrors and versions and often hold a token too. Jobs get them without it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from squid_bot.files import read_if_there

TOOL_SETTINGS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc"),
    *(".cargo/config.toml", ".cargo/config", ".config/go/env", ".gradle/gradle.properties", ".m2/settings.xml"),
    *(".config/mise/config.toml", ".tool-versions", ".python-version", ".nvmrc", ".editorconfig", "package.json"),
)
_LISTS_OF_WORDS = (".tool-versions", ".python-version", ".nvmrc", ".yarnrc")
_SECRET = re.compile(
    r"token|secret|pass|pwd|\bpat\b|auth(?!or)|key|credential|<server"
    r"|(?=[\w-]{20})(?:[A-Za-z_-]*\d+[A-Za-z]){4}",  # a long word that looks random
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"""(\w+://)(?:[^\s"'/]*@)?([^\s"'/<]*)([^\s"'<]*)""")
_A_SETTING = re.compile(r"""[=:\[\]{}<>#;"']|^\s|^- |^$""")  # and not, say, a line of a certificate
# People keep passwords among Gradle's properties under any name, so only these are given.
_OF_GRADLE = re.compile(r"\s*($|#|(org\.gradle|kotlin|android)\.|systemProp\.\w+\.(proxyHost|proxyPort|nonProxyHosts))")


def without_secrets(settings: Path) -> bytes | None:
    """None if there are none to take out. A file that is not made of single lines is given whole or not at all."""
    text = os.fsdecode(read_if_there(settings))
    kept = "".join(_harmless_lines(_ADDRESS.sub(_without_login, text), settings.name))
    if kept == text:
        return None
    return b"" if settings.suffix in (".xml", ".json") else os.fsencode(kept)


def _without_login(address: re.Match[str]) -> str:
    """An address stays, since without one the tool would look for a private package in the public registry."""
    scheme, host, path = address.groups()
    return f"{scheme}{host}" + ("/withheld" if _SECRET.search(path) else path)


def _harmless_lines(text: str, name: str) -> Iterator[str]:
    is_in_env, dropped_depth = False, None
    for line in text.splitlines(keepends=True):
        depth = len(line) - len(line.lstrip())
        if dropped_depth is not None and depth > dropped_depth:  # it continues a line that was dropped
            continue
        if line.startswith("["):
            is_in_env = line.startswith(("[env]", "[env."))
        is_known = _OF_GRADLE.match(line) if name == "gradle.properties" else _A_SETTING.search(line)
        is_harmless = (is_known or name in _LISTS_OF_WORDS) and not _SECRET.search(_ADDRESS.sub("", line))
        dropped_depth = None if is_harmless and not is_in_env else depth
        if dropped_depth is None:
            yield line
