"""Finds what a job must read in order to run the programs on PATH, and those that its commands name."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import squid_bot

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix", "/gnu", "/snap"),
    *("/var/cache", "/etc/resolv.conf", "/run/current-system", "/run/systemd/resolve", "/run/systemd/userdb"),
    *("/run/nscd", "/var/lib/sss/pipes", "/var/lib/sss/mc", "/home/linuxbrew"),
    *(f"/var/lib/{name}" for name in ("alternatives", "ca-certificates", "dpkg", "gems", "rpm", "snapd", "texmf")),
)
# Where version managers keep what their shims start.
MANAGED = (
    *(".pyenv", ".rustup", ".nvm", ".asdf", ".rbenv", ".rvm", ".volta", ".sdkman", ".nodenv", ".goenv", ".rye"),
    *(".local/pipx", ".bun/install/global", ".julia/juliaup", ".dotnet/sdk", ".dotnet/shared", ".dotnet/host"),
    *(f".local/share/{name}" for name in ("pipx", "uv/python", "uv/tools", "mise", "fnm", "gem/ruby", "pnpm/global")),
)
_NAMING_A_PLACE = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "NVM_DIR", "JAVA_HOME", "DOTNET_ROOT", "GOROOT", "RUSTUP_HOME"),
    *("GEM_HOME", "GEM_PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "PIP_CERT"),
)
_MARKS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "go.env", "lib/modules", "lib/rustlib")
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share")  # and not the rest, where tools keep their tokens
_SHELL_SCRIPTS = (".sh", ".bash")
_SCRIPTS = (*_SHELL_SCRIPTS, ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".jar")


def needed_for(env: Mapping[str, str], commands: Iterable[tuple[str, ...]]) -> set[Path]:
    folders = [Path(entry) for entry in env["PATH"].split(os.pathsep) if os.path.isabs(entry)]
    named = (env[name] for name in env if name in _NAMING_A_PLACE or name.endswith("_CA_BUNDLE"))
    needed = {Path(place) for value in named for place in value.split(os.pathsep) if os.path.isabs(place)}
    needed |= {Path.home() / name for name in MANAGED}
    needed |= {Path(squid_bot.__file__).parents[1], *_of_program(Path(sys.executable))}
    needed |= {Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))}
    for folder in filter(os.path.isdir, folders):
        needed |= _of_folder_on_path(folder, folder.stat().st_mtime_ns)
    for argv in commands:
        needed |= {place for program in _programs_named_in(argv, env["PATH"]) for place in _of_program(program)}
    return needed


def _is_of_the_system(path: Path) -> bool:
    return str(path).startswith(("/usr/", "/bin/", "/sbin/", "/nix/", "/snap/")) and Path.home() not in path.parents


@lru_cache(maxsize=64)
def _of_folder_on_path(folder: Path, _changed_at: int) -> frozenset[Path]:
    is_also_for_work = _is_in_a_checkout(folder) or Path.home().is_relative_to(folder)
    needed = {*_installation_of(folder), *([] if is_also_for_work else [folder])}
    with suppress(OSError):
        for entry in folder.iterdir():
            if _is_of_the_system(Path(os.path.realpath(entry))):
                needed |= {entry} if is_also_for_work else set()
            elif entry.is_file() and os.access(entry, os.X_OK):
                needed.update(_of_program(entry))
    return frozenset(needed)


def _is_in_a_checkout(folder: Path) -> bool:
    """Then its other files are someone's work, and may be ignored ones with secrets."""
    return any((it / ".git").exists() for it in (folder, *folder.parents) if not Path.home().is_relative_to(it))


def _installation_of(folder: Path) -> list[Path]:
    """Given the folder that a program is in."""
    if "node_modules" in folder.parts:
        return [Path(*folder.parts[: folder.parts.index("node_modules") + 1])]
    if folder.name not in ("bin", "sbin"):
        # An application's top folder there holds its data too, and so its login.
        is_a_release = Path.home() / ".local/share" in folder.parent.parents
        return [folder] if is_a_release or Path.home() / ".local/lib" in folder.parents else []
    prefix = folder.parent
    if Path.home().is_relative_to(prefix) or prefix == Path.home() / ".local":
        return [folder, prefix / "lib"]
    if any((prefix / mark).exists() for mark in _MARKS_OF_AN_INSTALLATION) and not (prefix / ".git").exists():
        return [prefix]
    return [*([] if _is_in_a_checkout(folder) else [folder]), *(prefix / name for name in _BESIDE_BIN)]


def _of_program(program: Path, depth: int = 0) -> Iterator[Path]:
    """It may be a link, or a script for an interpreter, in another installation."""
    yield from (program, *_installation_of(program.parent))
    with suppress(OSError):
        if program.is_symlink():
            further = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
        else:
            with program.open("rb") as file:
                interpreter = re.match(rb"#! ?(?:/bin/sh\n'''exec' [\"']?)?(/[^\s\"']+)", file.read(400))
            further = Path(os.fsdecode(interpreter[1])) if interpreter else program
        if further != program and depth < 8 and not _is_of_the_system(Path(os.path.realpath(further))):
            yield from _of_program(further, depth + 1)
        elif further != program:
            yield further


def _programs_named_in(argv: tuple[str, ...], search_path: str) -> Iterator[Path]:
    """Programs and scripts only. Any other file that a command names stays closed."""
    words = list(argv)
    for word in argv:
        with suppress(ValueError):
            words += shlex.shlex(word, posix=True, punctuation_chars=True)
    for word in (os.path.expanduser(os.path.expandvars(word)) for word in words):
        path = Path(word if os.path.isabs(word) else "")
        if os.path.isfile(path) and (shutil.which(word, path=search_path) or path.parent.name == "bin"):
            yield path
        if os.path.isfile(path) and path.suffix in _SCRIPTS:
            is_among_much_else = Path.home().is_relative_to(path.parent) or path.parent == Path("/tmp")
            stands_alone = is_among_much_else or path.suffix in _SHELL_SCRIPTS  # beside those lie files such as env.sh
            yield from [path] if stands_alone else path.parent.glob(f"*{path.suffix}")
