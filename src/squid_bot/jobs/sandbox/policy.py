"""Decides whether jobs are confined, and what each step of one gets. All that is not given here is closed."""

import glob
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from squid_bot.clock import MINUTE
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import PromoterSettings
from squid_bot.errors import UsageError
from squid_bot.files import discard, remove_tree, write_atomically
from squid_bot.git.worktree import TRASH, Worktree
from squid_bot.jobs.environment import JobEnvironment, JobKind
from squid_bot.jobs.job import JobSpec, Step
from squid_bot.jobs.preparation import SETUP
from squid_bot.jobs.sandbox import borrow, bubblewrap, installations, landlock, socket_guard
from squid_bot.jobs.sandbox.confinement import Confinement, Mechanism, Mode
from squid_bot.jobs.sandbox.home import FOR_PROGRAMS, MOVED_BY, JobHome, owners, place_at_home
from squid_bot.jobs.sandbox.tool_settings import TOOL_SETTINGS, without_secrets

OFF = 'sandbox = "off"'
_NEVER_CONTAINED = "the network, and what a job is given"


@dataclass(frozen=True)
class Access:
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    at_home: Mapping[str, Path] = field(default_factory=dict)  # links in the job's home, by their places


class Sandbox:
    def __init__(self, settings: PromoterSettings, paths: StatePaths, environment: JobEnvironment) -> None:
        self._settings = settings
        self._paths = paths
        self._environment = environment

    @property
    def mechanism(self) -> Mechanism | None:
        if self._settings.sandbox in ("off", False):
            return None
        if not bubblewrap.why_unavailable():
            return "bubblewrap"
        return None if landlock.why_unavailable() else "Landlock"

    def why_off(self) -> str | None:
        if self.mechanism:
            return None
        if self._settings.sandbox in ("off", False):
            return OFF
        return f"{bubblewrap.why_unavailable()}, and {landlock.why_unavailable()}"

    def require(self, for_a_model: bool = False) -> None:
        """Commands that the owner wrote may run unconfined where nothing else is possible. A model needs their word."""
        reason = self.why_off()
        if reason not in (None, OFF) and self._settings.sandbox in ("required", True):
            raise UsageError(f'sandbox = "required", but {reason}')
        if reason not in (None, OFF) and for_a_model:
            raise UsageError(
                f"no agent can be confined here: {reason}; install bubblewrap, or write {OFF} in [promoter]"
            )

    def described(self) -> str:
        """What is in force, and what it does not contain."""
        if self.mechanism is None:
            return f"off, so jobs can read and write all that you can: {self.why_off()}"
        gaps = [_NEVER_CONTAINED]
        if self.mechanism == "Landlock":
            gaps.append("your files' permissions and times, terminals, /dev/shm")
            if landlock.version() < landlock.GUARDS_SIGNALS:
                gaps.append("signals to your processes")
            if landlock.version() < landlock.GUARDS_SOCKETS and not socket_guard.is_available():
                gaps.append("local sockets such as Docker's")
        return f"{self.mechanism}. Not contained: {'; '.join(gaps)}"

    def home_of(self, worktree: Worktree) -> JobHome:
        return JobHome(self._paths.homes / worktree.path.name)

    def confine(
        self, kind: JobKind, spec: JobSpec, folder: Path, worktree: Worktree, access: Mapping[str | None, Access]
    ) -> JobSpec:
        """`access` is what each step gets besides, by its name. What is under None, all get."""
        self.require()
        if (mechanism := self.mechanism) is None:
            return spec
        settings, home, scratch = self._settings, self.home_of(worktree), self._make_scratch(folder, mechanism)
        access = {**access, SETUP: Access(readable=matching(settings.setup_readable))}
        lendable = _caches_to_borrow(worktree.path)
        steps = (*_borrowing(lendable, home), *spec.steps)
        tools = installations.needed_for(self._environment.inherited(), (step.argv for step in spec.steps))
        tools |= {*map(owners, lendable), *worktree.clone.conventions().files_in_use()}
        tools |= {owners(name) for name in TOOL_SETTINGS if without_secrets(owners(name)) is None}
        found = dict.fromkeys((it for it in tools if it.exists() and not self._is_hidden(it)), "read")
        listed = _modes(Access(matching(settings.sandbox_readable), matching(settings.sandbox_writable)))
        caches = self._paths.caches / kind
        lent = self._furnish(home, caches, worktree, found | listed, access)
        locks = Path(self._environment.pool.lock_dir)
        locks.mkdir(mode=0o700, parents=True, exist_ok=True)
        own = Access((self._paths.clone, folder, home.lent), (home.path, caches, scratch, locks))
        common = {**found, **self._closed(), **listed, **_modes(own), **_modes(access[None])}
        common = {**_folders_of_scripts(found), **dict.fromkeys(map(Path, installations.SYSTEM), "read"), **common}

        def confined(step: Step) -> Step:
            extra = _modes(access.get(step.name, Access()))
            modes = common | extra
            links = {**self._view_of_the_checkout(worktree, modes), **dict(_links_on_the_way(modes))}
            targets = {str(link): str(real if real in extra else fallback) for link, (real, fallback) in lent.items()}
            places = (str(home.path), str(Path.home()), str(scratch))
            confinement = Confinement(mechanism, _rules(modes), links, *places, targets, landlock.version())
            return replace(step, confinement=confinement)

        variables = _variables(home, Path("/tmp") if mechanism == "bubblewrap" else scratch)
        # These go last, or `setup` could put a program in place of the agent's.
        installed = (str(home.path / place) for place in FOR_PROGRAMS)
        variables["PATH"] = os.pathsep.join([spec.env.get("PATH") or self._environment.inherited()["PATH"], *installed])
        return replace(spec, steps=tuple(map(confined, steps)), env={**spec.env, **variables})

    def clear(self, folder: Path) -> None:
        """After a job."""
        scratch = folder / "tmp"
        remove_tree(scratch.resolve())
        scratch.unlink(missing_ok=True)

    def discard_home(self, worktree: Worktree) -> None:
        discard(self.home_of(worktree).root, self._paths.worktrees / TRASH)

    def _make_scratch(self, folder: Path, mechanism: Mechanism) -> Path:
        scratch = folder / "tmp"
        if mechanism == "Landlock" and not scratch.exists():  # a socket's path must be short, and this cannot be /tmp
            scratch.unlink(missing_ok=True)
            scratch.symlink_to(tempfile.mkdtemp(prefix="squid-"))
        (scratch / "job").mkdir(mode=0o700, parents=True, exist_ok=True)
        return scratch.resolve()

    def _furnish(
        self,
        home: JobHome,
        caches: Path,
        worktree: Worktree,
        shared: Mapping[Path, str],
        access: Mapping[str | None, Access],
    ) -> dict[Path, tuple[Path, Path]]:
        """Returns each lent link, with where it leads in the step that may have the original, and in the others."""
        texts = {name: without_secrets(owners(name)) for name in TOOL_SETTINGS if owners(name) not in shared}
        texts = {name: text for name, text in texts.items() if text and not self._is_hidden(owners(name))}
        texts[".gitconfig"] = worktree.clone.identity.as_config().encode()
        of_one_step = (path for name, it in access.items() if name for path in (*it.readable, *it.writable))
        originals = {str(place): path for path in of_one_step if (place := self._place_for(path))}
        originals = {name: owners(name) for name in texts} | originals
        originals = {name: path for name, path in originals.items() if path not in shared}
        ends = {name: home.lent / name.replace("/", "-") for name in originals}
        own = {name: target for it in access.values() for name, target in it.at_home.items()}
        opened = ((path, mode == "write") for path, mode in shared.items() if self._place_for(path) is not None)
        home.furnish(caches, ends | own, opened)
        for name in texts.keys() & ends.keys():
            write_atomically(Path(f"{ends[name]}.plain"), texts[name] or b"")
        return {end: (originals[name], Path(f"{end}.plain")) for name, end in ends.items()}

    def _place_for(self, path: Path) -> Path | None:
        return None if path.is_relative_to(self._paths.root) else place_at_home(path)

    def _closed(self) -> dict[Path, str]:
        """Named, because any of them may lie inside something that is open, such as /opt."""
        environment = self._environment
        private = (Path.home(), environment.owner_root, self._paths.root.parent, owners(".config/squid-bot"))
        of_git = environment.owner_root and environment.owner_root / ".git"  # a remote's address can hold a token
        of_npm = (it for it in owners(".nvm").glob("versions/*/*/etc/npmrc") if without_secrets(it) is not None)
        closed = (*private, of_git, *of_npm, *environment.secrets, *matching(self._settings.sandbox_hidden))
        return {path: "closed" for path in closed if path and path != Path("/") and path.exists()}

    def _is_hidden(self, path: Path) -> bool:
        hidden = (it for it in matching(self._settings.sandbox_hidden) if not Path.home().is_relative_to(it))
        return any(path.resolve().is_relative_to(it.resolve()) for it in hidden)

    def _view_of_the_checkout(self, worktree: Worktree, modes: Mapping[Path, str]) -> dict[str, str]:
        """An editable install looks for its package in the owner's checkout. It finds the worktree's there."""
        root = self._environment.owner_root
        if root is None or modes.get(root) != "closed":
            return {}
        taken = {path.relative_to(root).parts[0] for path in modes if root in path.parents}
        shown = (entry for entry in worktree.path.iterdir() if entry.name not in taken)
        return {str(root / it.name): str(it) for it in shown if it.is_dir() or it.suffix == ".py"}


def matching(patterns: Iterable[str]) -> tuple[Path, ...]:
    """A name with brackets in it may be meant as it stands. `*` finds names with a leading dot too."""
    found = []
    for pattern in patterns:
        found += [Path(pattern)] if os.path.lexists(pattern) else []
        found += Path("/").glob(pattern.lstrip("/")) if glob.has_magic(pattern) else []
    return tuple(found)


def _modes(access: Access) -> dict[Path, str]:
    return dict.fromkeys(access.readable, "read") | dict.fromkeys(access.writable, "write")


def _rules(modes: Mapping[Path, str]) -> dict[str, Mode]:
    """By real paths, and without those that say what a rule above them says already."""
    real = {Path(os.path.realpath(path)): mode for path, mode in modes.items() if os.path.exists(path)}

    def is_needed(path: Path) -> bool:
        above = next((real[it] for it in path.parents if real.get(it, "list") != "list"), None)
        return above != real[path] and not (above == "write" and real[path] == "list")

    return {str(path): mode for path, mode in real.items() if is_needed(path)}  # type: ignore[misc]


def _folders_of_scripts(found: Iterable[Path]) -> dict[Path, str]:
    """Python finds the modules beside a script by listing its folder."""
    folders = (path.parent for path in found if path.suffix == ".py")
    return {folder: "list" for folder in folders if not Path.home().is_relative_to(folder)}


def _links_on_the_way(modes: Mapping[Path, str]) -> Iterator[tuple[str, str]]:
    ahead, passed = [path for path, mode in modes.items() if mode != "closed"], set()
    while ahead:
        if (path := ahead.pop()) in passed:
            continue
        passed.add(path)
        ahead.append(path.parent)
        if os.path.islink(path):
            link = Path(os.path.realpath(path.parent), path.name)
            yield str(link), os.readlink(link)
            ahead.append(Path(os.path.normpath(link.parent / os.readlink(link))))


def _caches_to_borrow(checkout: Path) -> list[str]:
    caches = (borrow.FILE_BY_FILE | borrow.ENTRY_BY_ENTRY).items()
    there = ((name, marks) for name, marks in caches if os.path.isdir(owners(name)))
    return [name for name, marks in there if any(any(checkout.glob(f"{it}{m}")) for m in marks for it in ("", "*/"))]


def _borrowing(caches: list[str], home: JobHome) -> list[Step]:
    words = []
    for name in caches:
        words += ["entries" if name in borrow.ENTRY_BY_ENTRY else "files", str(owners(name)), str(home.path / name)]
    argv = (sys.executable, "-I", borrow.__file__, *words)
    return [Step("caches", argv, "caches.log", 10 * MINUTE)] if caches else []


def _variables(home: JobHome, tmp: Path) -> dict[str, str]:
    moved_back = {variable: str(home.path / usual) for usual, variable in MOVED_BY.items() if variable in os.environ}
    # Java asks neither HOME nor TMPDIR.
    for_java = f'"-Duser.home={home.path}" "-Djava.io.tmpdir={tmp / "job"}"'
    return {
        **moved_back,
        **dict.fromkeys(("TMPDIR", "XDG_RUNTIME_DIR"), str(tmp / "job")),
        "HOME": str(home.path),
        "JAVA_TOOL_OPTIONS": f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {for_java}".strip(),
    }
