"""Confines agents and checks with bubblewrap. docs/security.md says what that does and does not contain."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import UsageError
from squid_bot.files import remove_tree
from squid_bot.jobs.environment import JobEnvironment
from squid_bot.jobs.job import Step
from squid_bot.programs import run_program
from squid_bot.text import decoded

SECRETS = (
    *("~/.ssh", "~/.gnupg", "~/.netrc", "~/.git-credentials", "~/.aws", "~/.azure", "~/.kube", "~/.pypirc"),
    *("~/.docker/config.json", "~/.local/share/keyrings", "~/.cache/git/credential", "~/.git-credential-cache"),
    *("$CONFIG/gh", "$CONFIG/hub", "$CONFIG/git/credentials", "$CONFIG/gcloud", "$CONFIG/squid-bot"),
    *("~/.claude", "~/.claude.json", "~/.codex", "~/.gemini", "~/.cursor", "$CONFIG/cursor"),
)
SECRET_VARIABLES = ("GH_CONFIG_DIR", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK")  # each names a path
CACHES = (
    *("~/.cache", "~/.npm", "~/.local/share/pnpm/store", "~/.yarn/berry/cache", "~/.cargo/registry", "~/.cargo/git"),
    *("~/go/pkg", "~/.m2/repository", "~/.gradle", "~/.nuget/packages"),
)
_ISOLATION = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_PATH_IN_TMP = re.compile(r"/tmp/[^\s'\";|&<>()]+")


@dataclass(frozen=True)
class Access:
    """What one job gets, beyond a read-only view of the machine."""

    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()  # even inside a writable or hidden folder


@cache
def why_unavailable(program: str | None) -> str | None:
    if program is None:
        return "bubblewrap (bwrap) is not installed"
    trial = run_program([program, *_ISOLATION, *_SYSTEM, "true"])
    return f"bubblewrap cannot start here: {decoded(trial.err).strip()}" if trial.code else None


class Sandbox:
    def __init__(self, settings: PromoterSettings, paths: StatePaths, environment: JobEnvironment) -> None:
        self._settings = settings
        self._paths = paths
        self._environment = environment

    def why_off(self) -> str | None:
        """None when jobs are confined."""
        if self._settings.sandbox in ("off", False):
            return 'sandbox = "off"'
        reason = why_unavailable(shutil.which("bwrap"))
        if reason and self._settings.sandbox in ("required", True):
            raise UsageError(f'sandbox = "required", but {reason}')
        return reason

    def command(self, job_folder: Path, steps: Sequence[Step], access: Access) -> tuple[str, ...]:
        """What to put before each of the job's commands. Empty without a sandbox."""
        if self.why_off():
            return ()
        scratch, locks = job_folder / "tmp", Path(self._environment.pool.lock_dir)
        for folder in (scratch / "job", locks, expand("~/.cache")):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        granted = (*map(expand, (*CACHES, *self._settings.sandbox_writable)), locks, *access.writable)
        # A later entry replaces an earlier one for the same path, and a deeper path is mounted over its parents.
        mounts = {
            **_existing(self._needed_from_tmp(steps), "read"),
            **_existing(self._hidden(), "hide"),
            **_existing(granted, "write"),
            **_existing((self._paths.clone, job_folder, *access.readable), "read"),
        }
        ordered = sorted(mounts.items(), key=lambda mount: len(mount[0].parts))
        words = [word for path, mode in ordered for word in _mount(path, mode)]
        private_tmp = ("--bind", str(scratch), "/tmp", "--setenv", "TMPDIR", "/tmp/job")
        return (shutil.which("bwrap") or "bwrap", *_ISOLATION, *_SYSTEM, *private_tmp, *words, "--")

    def clear(self, job_folder: Path) -> None:
        remove_tree(job_folder / "tmp")

    def _hidden(self) -> Iterator[Path]:
        yield from map(expand, (*SECRETS, *self._settings.sandbox_hidden))
        yield from (Path(os.environ[name]) for name in SECRET_VARIABLES if os.environ.get(name))
        yield from (Path(f"/run/user/{os.getuid()}"), self._paths.root.parent, *self._environment.secrets)
        if self._environment.owner_root:
            yield self._environment.owner_root / ".git"  # a remote's address can hold a token

    def _needed_from_tmp(self, steps: Sequence[Step]) -> set[Path]:
        """The job's /tmp is its own, so the folders of the real one that hold its programs are brought along."""
        search_path = self._environment.inherited()["PATH"]
        words = [word for step in steps for word in step.argv]
        programs = [shutil.which(word.split()[0], path=search_path) for word in words if word.strip()]
        named = [path for word in words for path in _PATH_IN_TMP.findall(word)]
        ours = [Path.home(), sys.prefix, sys.executable, __file__, self._environment.owner_root]
        paths = [str(path) for path in (*ours, *search_path.split(os.pathsep), *programs, *named) if path]
        places = (Path(place).parts for path in paths for place in (path, os.path.realpath(path)))
        return {Path(*parts[:3]) for parts in places if parts[:2] == ("/", "tmp") and len(parts) > 2}


def expand(path: str) -> Path:
    return Path(path.replace("$CONFIG", os.environ.get("XDG_CONFIG_HOME") or "~/.config")).expanduser()


def _existing(paths: Iterable[Path], mode: str) -> dict[Path, str]:
    return {Path(os.path.realpath(path)): mode for path in paths if os.path.exists(path)}


def _mount(path: Path, mode: str) -> tuple[str, ...]:
    if mode == "hide":
        return ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
    return ("--bind-try" if mode == "write" else "--ro-bind-try", str(path), str(path))
