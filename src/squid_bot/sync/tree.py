"""One side's files. Every path passes through `locate`, so nothing outside the root is read or written."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from squid_bot.errors import UsageError
from squid_bot.git.command import Git
from squid_bot.sync.model import Version

MAX_MIB = 32
DRAFT = ".squid-sync-draft"  # one fixed name, so the next write clears what a kill left
_NEVER_LISTED = {".git", "__pycache__", DRAFT}


@dataclass(frozen=True)
class Tree:
    root: Path

    @property
    def git(self) -> Git:
        return Git(self.root, options=("--literal-pathspecs",))

    def locate(self, path: str) -> Path:
        """Where it really is. A symlink at the very end is the file itself, and is not followed."""
        self._require_inside(self.root / path, path)
        place = self.root / path
        return self._require_inside(place.parent, path) / place.name if path else self.root

    def check_link(self, path: str, version: Version | None) -> None:
        if version and version.kind == "symlink":
            target = os.fsdecode(version.content)
            self._require_inside(self.locate(path).parent / target, f"{path}, a symlink to {target},")

    def files_under(self, folder: str) -> list[str]:
        """Without those that git ignores."""
        self.locate(folder)
        place = self.root / folder
        if not place.is_dir():
            return []
        # Exit 1 means inside a repository, and not itself ignored.
        if Git(place).attempt("check-ignore", "--quiet", "./").returncode == 1:
            names = Git(place).entries("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        else:
            names = [str(found.relative_to(place)) for found in place.rglob("*")]
        return [folder + name for name in names if _NEVER_LISTED.isdisjoint(name.split("/")) and _is_file(place / name)]

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those that git would not track here, whether or not they exist. A plain folder ignores nothing."""
        by_repository: dict[Path, dict[str, str]] = {}
        for path in paths:
            place = Path(os.path.realpath((self.root / path).parent), Path(path).name)
            top = next((it for it in place.parents if it == self.root or (it / ".git").exists()), None)
            if top and place.is_relative_to(self.root):
                by_repository.setdefault(top, {})[str(place.relative_to(top))] = path
        return {names[name] for top, names in by_repository.items() for name in _ignored_in(top, names)}

    def read(self, path: str) -> Version | None:
        place = self.locate(path)
        if place.is_symlink():
            return Version(os.fsencode(os.readlink(place)), "symlink")
        if not place.is_file():
            return None
        facts = place.stat()
        if facts.st_size > MAX_MIB << 20:
            raise UsageError(f"{place} is larger than {MAX_MIB} MiB; leave it out with `exclude`")
        return Version(place.read_bytes(), "executable" if facts.st_mode & stat.S_IXUSR else "file")

    def obstacles(self, path: str) -> set[Path]:
        """The files that stand where this one needs a folder, or fill a folder of its name."""
        place = self.locate(path)
        inside = [] if place.is_symlink() else place.rglob("*")
        return set(filter(_is_file, [*place.parents, *inside]))

    def write(self, path: str, version: Version) -> None:
        """Content and mode arrive together, or not at all."""
        place = self.locate(path)
        place.parent.mkdir(parents=True, exist_ok=True)
        draft = place.with_name(DRAFT)
        draft.unlink(missing_ok=True)
        if version.kind == "symlink":
            draft.symlink_to(os.fsdecode(version.content))
        else:
            with draft.open("xb") as file:
                draft.chmod(_permissions(place if place.is_file() else draft, version))
                file.write(version.content)
                file.flush()
                os.fsync(file.fileno())
        if not place.is_symlink():
            _remove_empty_folders(place)
        draft.replace(place)

    def delete(self, path: str, within: str) -> None:
        """Folders that this empties go too, up to the mapped folder."""
        self.locate(path).unlink()
        with suppress(OSError):
            for folder in Path(path.removeprefix(within)).parents[:-1]:
                (self.root / within / folder).rmdir()

    def _require_inside(self, place: Path, name: str) -> Path:
        real = Path(os.path.realpath(place))
        if not real.is_relative_to(self.root):
            raise UsageError(f"{name} leaves {self.root}: it leads to {real}; remove the link, or `exclude` it")
        if ".git" in real.relative_to(self.root).parts:
            raise UsageError(f"{name} in {self.root} leads into git's own folder, which is never synced")
        return real


def _ignored_in(folder: Path, names: Iterable[str]) -> set[str]:
    git = Git(folder)
    if not (folder / ".git").exists() and git.attempt("check-ignore", "--quiet", "./").returncode != 1:
        return set()  # it is in no repository, or the one around it has nothing to do with it
    request = "".join(f"./{name}\0" for name in names)
    result = git.attempt("check-ignore", "--no-index", "-z", "--stdin", stdin=request)
    if result.returncode > 1:
        raise git.failure("check-ignore", result)
    matched = {name.removeprefix("./") for name in result.stdout.split("\0") if name}
    return matched - set(git.entries("ls-files", "-z")) if matched else matched


def _is_file(place: Path) -> bool:
    return place.is_symlink() or place.is_file()


def _remove_empty_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        os.rmdir(folder)


def _permissions(model: Path, version: Version) -> int:
    """The model's, with the right to execute given to its readers, or taken from all."""
    mode = stat.S_IMODE(model.stat().st_mode)
    if bool(mode & stat.S_IXUSR) == (version.kind == "executable"):
        return mode
    return mode | (mode & 0o444) >> 2 if version.kind == "executable" else mode & ~0o111
