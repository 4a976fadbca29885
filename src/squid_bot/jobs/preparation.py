"""What every fresh checkout gets before an agent or a check uses it: `copy_files`, `setup`, and later `teardown`."""

import shutil
from pathlib import Path

from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, Command, PromoterSettings
from squid_bot.errors import UsageError
from squid_bot.jobs.commands import argv_of
from squid_bot.jobs.job import Step

SETUP, SETUP_LOG = "setup", "setup.log"


def setup_steps(settings: PromoterSettings) -> list[Step]:
    return [Step(SETUP, argv, SETUP_LOG, CHECK_TIMEOUT_SECONDS, role="prepare") for argv in _argvs(settings.setup)]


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
            found += sorted(path.relative_to(owner_root) for path in owner_root.glob(pattern))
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
