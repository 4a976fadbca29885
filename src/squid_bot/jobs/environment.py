"""The environment of agents and checks: an allow-list, so that no forge or ntfy token reaches their code."""

import os
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from squid_bot.box.slots import Pool
from squid_bot.config.source import home
from squid_bot.jobs.job import Step

ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "TMPDIR", "LANG", "LANGUAGE", "LC_*", "XDG_*_HOME"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "JAVA_HOME", "DOTNET_ROOT"),
    *("GOPATH", "GOROOT", "CARGO_HOME", "RUSTUP_HOME", "GEM_HOME", "GEM_PATH", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR"),
)
NEVER = (
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
    "SQUID_BOT_GITHUB_APP_*",
    "SQUID_BOT_NTFY_*",
    "SQUID_BOT_TEMPORAL_*",
)
REDIRECT_IMPORTS = str(Path(__file__).with_name("redirect_imports"))
# Each kind has its own packages, or a library that an agent had patched in a cache would judge that agent's edit.
JobKind = Literal["runs", "checks"]


@dataclass(frozen=True)
class JobEnvironment:
    pool: Pool
    owner_root: Path | None  # the owner's own checkout
    pass_env: tuple[str, ...] = ()
    secrets: tuple[Path, ...] = ()  # files of ours that are kept outside the usual folders
    lifeline: Path | None = None  # a lock; jobs stop once it is no longer held

    def inherited(self, also: Iterable[str] = ()) -> dict[str, str]:
        """The part of this process's environment that a job may have. It can hold secrets."""
        patterns = (*ALLOWED, *self.pass_env, *also)
        env = {name: value for name, value in os.environ.items() if _fits(name, patterns) and not _fits(name, NEVER)}
        # `heavy-run` and its kin are found even when squid-bot was started by its full path.
        path = os.pathsep.join([env.get("PATH", os.defpath), sysconfig.get_path("scripts")])
        return {**env, **self.pool.as_environment(), "PATH": path, "SQUID_BOT_HOME": home()}

    def for_steps(
        self, steps: Iterable[Step], own: Mapping[str, dict[str, str]]
    ) -> tuple[tuple[Step, ...], dict[str, str]]:
        """The steps, and their job's environment. `own` has the variables of each step that gets more than the rest."""
        common = self.inherited()
        env = {name: value for variables in (common, *own.values()) for name, value in variables.items()}
        return tuple(replace(it, withheld=tuple(env.keys() - own.get(it.name, common).keys())) for it in steps), env

    def for_checkout(self, checkout: Path) -> dict[str, str]:
        """Variables that keep Python on this checkout's code, whatever the owner installed in editable mode."""
        if self.owner_root is None:
            return {}
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, [REDIRECT_IMPORTS, self.inherited().get("PYTHONPATH")])),
            "SQUID_BOT_OWNER_ROOT": str(self.owner_root),
            "SQUID_BOT_CHECKOUT": str(checkout),
        }


def without_our_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _fits(name, NEVER)}


def _fits(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
