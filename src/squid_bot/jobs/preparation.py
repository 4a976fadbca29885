"""What every fresh checkout gets before an agent or a check uses it: `copy_files`, `setup`, and later `teardown`."""

import re
import shutil
from pathlib import Path

from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, Command, PromoterSettings
from squid_bot.config.source import app_key_file
from squid_bot.errors import UsageError
from squid_bot.files import tail
from squid_bot.jobs.commands import argv_of
from squid_bot.jobs.job import Step, StepResult
from squid_bot.jobs.sandbox.home import owners
from squid_bot.jobs.sandbox.tool_settings import TOOL_SETTINGS, without_secrets
from squid_bot.text import listing

SETUP, SETUP_LOG = "setup", "setup.log"
REGISTRY_LOGINS = (*TOOL_SETTINGS, ".netrc", ".cargo/credentials.toml", ".bundle/config", ".config/pypoetry/auth.toml")
_REFUSED_BY_A_REGISTRY = re.compile(
    r"\bE?40[134]\b|unauthori[sz]ed|authenticat|no matching distribution|no token", re.I
)


def setup_steps(settings: PromoterSettings) -> list[Step]:
    return [Step(SETUP, argv, SETUP_LOG, CHECK_TIMEOUT_SECONDS, role="prepare") for argv in _argvs(settings.setup)]


def why_setup_failed(result: StepResult, log: Path, settings: PromoterSettings) -> str:
    """What the sandbox may have to do with it. Empty if nothing suggests that."""
    if result.hint or not _REFUSED_BY_A_REGISTRY.search(tail(log)) or settings.sandbox in ("off", False):
        return result.hint
    withheld = (
        name for name in REGISTRY_LOGINS if owners(name).is_file() and without_secrets(owners(name)) is not None
    )
    names = [f"~/{name}" for name in withheld if str(owners(name)) not in settings.setup_readable]
    advice = f"the sandbox withholds the logins in {listing(names)}; open one to `setup` with [promoter] setup_readable"
    return advice if names else ""


def teardown_steps(settings: PromoterSettings) -> list[Step]:
    return [Step("teardown", argv, "teardown.log", 600, role="clean_up") for argv in _argvs(settings.teardown)]


def _argvs(command: Command | None) -> list[tuple[str, ...]]:
    return [argv_of(command)] if command else []


def files_to_copy(settings: PromoterSettings, owner_root: Path | None) -> list[Path]:
    """What the `copy_files` patterns match, relative to the owner's checkout."""
    found: list[Path] = []
    for pattern in settings.copy_files:
        if Path(pattern).is_absolute() or ".." in Path(pattern).parts or not Path(pattern).parts:
            raise UsageError(f"[promoter] copy_files: {pattern!r} must be a path inside the repository")
        if owner_root:
            matches = sorted(owner_root.glob(pattern))
            if (key := app_key_file()) and any(Path(key).resolve().is_relative_to(it.resolve()) for it in matches):
                raise UsageError(
                    f"[promoter] copy_files: {pattern!r} would hand agents the App's key; move that elsewhere"
                )
            found += [path.relative_to(owner_root) for path in matches]
    return found


def copy_files(settings: PromoterSettings, owner_root: Path | None, checkout: Path) -> None:
    """Copies what the checkout lacks. A tracked file is never replaced, and no link is followed out of it."""
    for relative in files_to_copy(settings, owner_root):
        source, target = Path(owner_root or "", relative), checkout / relative
        if target.exists() or target.is_symlink() or not target.resolve().is_relative_to(checkout.resolve()):
            continue
        if any(folder.is_file() for folder in target.parents):  # the edit has put a file where its folder was
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)
