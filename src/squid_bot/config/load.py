"""The config in force: the file, with the environment laid over it."""

import os
import re
from pathlib import Path
from string import Template
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from squid_bot.config.schema import Config, RepositorySettings, Shepherd
from squid_bot.config.source import from_environment, resolve_path, whole_number
from squid_bot.config.typed_toml import Section, read_typed
from squid_bot.errors import UsageError

S = TypeVar("S", bound=Section)
_SANDBOX_PATHS = ("sandbox_readable", "sandbox_writable", "sandbox_hidden", "setup_readable")


def load_config(path: Path | None) -> Config:
    """Reads the file at `path`; with none, the defaults."""
    config = read_typed(path, Config, aliases={"integrase": "shepherd"}) if path else Config()
    _check_repro_rules(config, path)
    if unknown := set(re.findall(r"\{(\w*)\}", config.pull_request.title)) - {"title", "issue_title", "issue"}:
        raise UsageError(
            f"{path}: pull_request.title: no {{{min(unknown)}}}; use {{title}}, {{issue_title}} or {{issue}}"
        )
    return replace(
        config,
        repository=_repository(config.repository),
        shepherd=_shepherd(config.shepherd, path),
        promoter=_with_patterns(_with_paths(config.promoter, path, "brief_template"), path),
        agents={name: _with_patterns(agent, path) for name, agent in config.agents.items()},
        temporal=_with_paths(config.temporal, path, "ca_file", "cert_file", "key_file", "api_key_file"),
    )


def _with_paths(section: S, config_path: Path | None, *keys: str) -> S:
    given = {key: value for key in keys if (value := getattr(section, key))}
    return replace(section, **{key: resolve_path(value, str(config_path)) for key, value in given.items()})


def _with_patterns(section: S, config_path: Path | None) -> S:
    """Makes each path for the sandbox absolute, as a shell beside the config file would."""

    def absolute(key: str, pattern: str) -> str:
        try:
            expanded = Template(pattern.strip()).substitute(os.environ)
        except KeyError as unset:
            raise UsageError(f"{config_path}: {key}: {pattern!r} uses ${unset.args[0]}, which is not set") from None
        except ValueError:
            raise UsageError(f"{config_path}: {key}: {pattern!r} has a stray $; write $$ for a dollar") from None
        return resolve_path(expanded, str(config_path))

    keys = (key for key in _SANDBOX_PATHS if hasattr(section, key))
    return replace(section, **{key: tuple(absolute(key, it) for it in getattr(section, key)) for key in keys})


def _check_repro_rules(config: Config, path: Path | None) -> None:
    for pattern in config.repro.rules:
        try:
            re.compile(pattern)
        except re.error as error:
            raise UsageError(f"{path}: repro.rules: {pattern!r} is not a regular expression: {error}") from None


def _repository(repository: RepositorySettings) -> RepositorySettings:
    if not (found := from_environment("SQUID_BOT_REPO")):
        return repository
    try:
        return replace(repository, slug=msgspec.convert({"slug": found[1]}, RepositorySettings).slug)
    except msgspec.ValidationError:
        raise UsageError(f"SQUID_BOT_REPO must look like owner/repo, not {found[1]!r}") from None


def _shepherd(shepherd: Shepherd, path: Path | None) -> Shepherd:
    changes: dict[str, Any] = {}
    if found := from_environment("SQUID_BOT_STATE"):
        changes["state_path"] = resolve_path(found[1], None)
    elif shepherd.state_path:
        changes["state_path"] = resolve_path(shepherd.state_path, str(path))
    if found := from_environment("FLAKY"):
        changes["flaky"] = (*shepherd.flaky, *filter(None, map(str.strip, found[1].split(","))))
    if found := from_environment("INTEGRASE_FIXER"):
        changes["fixer"] = found[1]
    for key, least in (("max_fixers", 0), ("max_in_flight", 1)):
        if found := from_environment(f"INTEGRASE_{key.upper()}"):
            changes[key] = whole_number(*found, least)
    return replace(shepherd, **changes)
