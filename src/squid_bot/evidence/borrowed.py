"""Lends a scratch copy what a checkout has installed, in such a way that no test command can change the original."""

import os
import shutil
from pathlib import Path

from squid_bot.git.command import Git
from squid_bot.git.objects import GITLINK

LARGEST_COPY = 50 << 20


def lend_untracked(git: Git, copy: Path) -> dict[str, str]:
    """Its packages, submodules and generated files, but not its build folders. Returns variables for the command."""
    variables = {}
    ignored = git.entries("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    submodules = [
        entry.partition("\t")[2] for entry in git.entries("ls-files", "-z", "--stage") if entry.startswith(GITLINK)
    ]
    for name in dict.fromkeys(map(os.path.normpath, (*ignored, "node_modules"))):
        source, target = git.cwd / name, copy / name
        if os.path.lexists(target) or not target.parent.is_dir():
            continue
        if source.name == "node_modules" and source.is_dir():
            _link_packages(source, target)
        elif (source / "pyvenv.cfg").is_file():
            _overlay_environment(source, target)
            variables["UV_NO_SYNC"] = "1"
        elif source.suffix == ".egg-info" and source.is_dir():
            shutil.copytree(source, target)
        elif source.is_file() and source.stat().st_size <= LARGEST_COPY and source.suffix != ".pyc":
            shutil.copy2(source, target)
    for name in (name for name in submodules if (copy / name).is_dir() and (git.cwd / name).is_dir()):
        shutil.copytree(
            git.cwd / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns(".git"), dirs_exist_ok=True
        )
    return variables


def _link_packages(source: Path, target: Path) -> None:
    """Runners keep caches in this folder. A workspace's own packages are relative links, which lead into the copy."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_symlink():
            (target / entry.name).symlink_to(os.readlink(entry))
        elif entry.name.startswith("@") or entry.name == ".bin":
            _link_packages(entry, target / entry.name)
        elif not entry.name.startswith((".cache", ".vite")):
            (target / entry.name).symlink_to(entry)


def _overlay_environment(source: Path, target: Path) -> None:
    """A virtual environment that sees the original's packages. What `make` or pip installs goes into this one."""
    for entry in (*source.glob("*"), *source.glob("bin/*")):
        place = target / entry.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        if entry.is_symlink():
            place.symlink_to(os.readlink(entry))
        elif entry.is_file():
            content = entry.read_bytes()
            place.write_bytes(content if b"\0" in content else content.replace(bytes(source), bytes(target)))
            shutil.copymode(entry, place)
    for packages in source.glob("lib/*/site-packages"):
        place = target / packages.relative_to(source)
        place.mkdir(parents=True)
        (place / "borrowed.pth").write_text(f"import site; site.addsitedir({str(packages)!r})\n", encoding="utf-8")
