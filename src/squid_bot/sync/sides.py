"""The bridge's two sides: a version of a file, each side's files, and what the upstream has committed."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from squid_bot.errors import UsageError
from squid_bot.git.command import Git

T = TypeVar("T")
Side = Literal["upstream", "local"]
Kind = Literal["file", "executable", "symlink"]

SIDES: tuple[Side, Side] = ("upstream", "local")
OTHER: dict[Side, Side] = {"upstream": "local", "local": "upstream"}
WHERE: dict[Side, str] = {"upstream": "upstream", "local": "here"}
GIT_MODES: dict[Kind, str] = {"file": "100644", "executable": "100755", "symlink": "120000"}

MAX_MIB = 32
DRAFT = ".squid-sync-draft"  # one fixed name, so the next write clears what a kill left
_NEVER_LISTED = {".git", "__pycache__", DRAFT}

MOST_STRAYS = 10


@dataclass(frozen=True, order=True)
class Both(Generic[T]):
    """One value for each side. Pull and push are the same code, with the sides swapped."""

    upstream: T
    local: T

    def __getitem__(self, side: Side) -> T:
        return self.upstream if side == "upstream" else self.local

    @classmethod
    def of(cls, side: Side, value: T, other: T) -> "Both[T]":
        return cls(value, other) if side == "upstream" else cls(other, value)


class Version(Struct, frozen=True):
    """A file's content, or a symlink's target. A file that is not there is None."""

    content: bytes
    kind: Kind = "file"

    @property
    def is_text(self) -> bool:
        return self.kind != "symlink" and b"\0" not in self.content


def fingerprint(version: Version | None) -> str:
    return hashlib.sha256(version.content).hexdigest()[:16] if version else "absent"


def lines_of(version: Version | None) -> dict[str, bytes]:
    """The lines of a text that are not blank, each by a short fingerprint."""
    lines = map(bytes.strip, version.content.splitlines()) if version and version.is_text else ()
    return {hashlib.sha256(line).hexdigest()[:8]: line for line in lines if line}


@dataclass(frozen=True)
class Tree:
    """One side's files. Every path passes through `locate`, so nothing outside the root is read or written."""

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


_KINDS = {mode: kind for kind, mode in GIT_MODES.items()}


class UpstreamHistory:
    """What the upstream has committed. A plain folder has committed nothing."""

    def __init__(self, tree: Tree) -> None:
        self.git = tree.git

    @cached_property
    def date(self) -> int:
        """Of the commit that is checked out. Unlike ancestry, dates still compare after a squash or a rebase."""
        return int(self.git.maybe("log", "-1", "--no-show-signature", "--format=%ct") or 0)

    @cached_property
    def prefix(self) -> str:
        """The upstream root's path within its repository."""
        return self.git.maybe("rev-parse", "--show-prefix") or ""

    def has_held(self, path: str, version: Version, since: int) -> bool:
        text = version.content.decode(errors="surrogateescape")
        blob = self.git("hash-object", "--stdin", f"--path={path}", stdin=text)
        return bool(self.git.maybe("log", "-1", f"--max-age={since}", f"--find-object={blob}", "--", path))

    def has_had_line(self, path: str, line: bytes, anywhere: bool = False) -> bool:
        """On the branch that is checked out, or with `anywhere` in any commit that git still knows."""
        commits = ("--all", "--reflog") if anywhere else ("HEAD",)
        return bool(self.git.maybe("log", "-1", "--format=%H", f"-S{os.fsdecode(line[:1000])}", *commits, "--", path))

    def changes_elsewhere(self, path: str) -> Iterator[tuple[Version, Version]]:
        """The file before and after each branch that changed it and is not part of the checked-out one."""
        commits = self.git.maybe("rev-list", f"--max-count={MOST_STRAYS}", "--all", "--reflog", "^HEAD", "--", path)
        for commit in (commits or "").split():
            fork = self.git.maybe("merge-base", "HEAD", commit)
            before, after = fork and self.committed(path, fork), self.committed(path, commit)
            if before and after and before != after:
                yield before, after

    def is_clean(self, path: str) -> bool:
        return not self.git("--no-optional-locks", "status", "--porcelain", "--", path)

    def committed(self, path: str, commit: str = "HEAD") -> Version | None:
        """The file as a fresh worktree would have it."""
        entry = self.git.maybe("ls-tree", "-z", commit, "--", path) or ""
        if not (kind := _KINDS.get(entry.partition(" ")[0])):
            return None
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
            self.git("read-tree", commit, env=index)
            self.git("checkout-index", f"--prefix={folder}/files/", "--", path, env=index)
            place = Path(folder, "files", self.prefix, path)
            return Version(os.fsencode(os.readlink(place)) if kind == "symlink" else place.read_bytes(), kind)
