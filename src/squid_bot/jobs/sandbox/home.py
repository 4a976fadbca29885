"""A job's own home folder. It leads to what the job may have of the owner's, and takes whatever tools write there."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

# The variables that move a part of the owner's home folder. In a job they are all back in their usual places.
MOVED_BY = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".cargo": "CARGO_HOME",
    "go": "GOPATH",
    ".claude": "CLAUDE_CONFIG_DIR",
    ".codex": "CODEX_HOME",
}
# These last from job to job, in a folder of the repository's own.
CACHES = (
    *(".cache", ".npm", ".local/share/pnpm/store", ".yarn/berry", ".bun/install/cache", ".cargo/registry"),
    *(".cargo/git", "go/pkg", ".m2/repository", ".m2/wrapper", ".gradle/caches", ".gradle/wrapper", ".gradle/jdks"),
    *(".nuget/packages", ".ivy2"),
)
_LOCKS_OF_CACHES = (".cargo/.package-cache", ".cargo/.package-cache-mutate")
# A job installs tools here, so each is a folder of its own, with a link for each entry of the owner's.
FOR_PROGRAMS = (".local/bin", "go/bin", ".cargo/bin")
_INSTALLED_INTO = (*FOR_PROGRAMS, ".local/lib", ".local/lib/python*", ".local/lib/python*/site-packages")


def owners(relative: str) -> Path:
    """Where the owner has what a job finds at this place in its home."""
    for usual, variable in MOVED_BY.items():
        if Path(relative).is_relative_to(usual) and os.path.isabs(moved := os.environ.get(variable, "")):
            return Path(moved.split(os.pathsep)[0], Path(relative).relative_to(usual))
    return Path.home() / relative


def place_at_home(path: Path) -> Path | None:
    """The reverse, for a path in the owner's home folder."""
    for usual in (*MOVED_BY, "."):
        if path.is_relative_to(owners(usual)):
            return usual / path.relative_to(owners(usual))
    return None


@dataclass(frozen=True)
class JobHome:
    """It lives as long as its worktree, since `setup` installs things here too."""

    root: Path

    @property
    def path(self) -> Path:
        return self.root / "home"

    @property
    def agents_own(self) -> Path:
        """For the agent's login and sessions. No other step can read it."""
        return self.root / "agent"

    @property
    def lent(self) -> Path:
        """Holds the far ends of links that lead elsewhere in each step. No job can write it."""
        return self.root / "lent"

    def furnish(self, caches: Path, own: dict[str, Path], shared: Iterable[tuple[Path, bool]]) -> None:
        """`own` are links by their places. `shared` are the owner's paths, each with whether it may be written.

        Only a new home is furnished: in one that a job has had, any link could lead this process astray.
        """
        kept = {Path(name): caches / name.strip(".").replace("/", "-") for name in (*CACHES, *_LOCKS_OF_CACHES)}
        for folder in (self.agents_own, self.lent, *(kept[Path(name)] for name in CACHES)):
            if not folder.is_symlink():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.exists():
            return
        links = kept | {Path(name): target for name, target in own.items()}
        for path, is_writable in shared:
            if (place := place_at_home(path)) is not None and path.exists():
                links |= dict(_links_to(path, place, set() if is_writable and place.parts else set(links)))
        draft = self.root / f"draft-{os.urandom(4).hex()}"
        for place, target in sorted(links.items()):
            if not any(parent in links for parent in place.parents):
                (draft / place).parent.mkdir(parents=True, exist_ok=True)
                (draft / place).symlink_to(target)
        draft.rename(self.path)


def _links_to(path: Path, place: Path, taken: set[Path]) -> Iterator[tuple[Path, Path]]:
    """One link, unless that would cover a place that is taken."""
    is_installed_into = bool(taken) and any(place.match(it) for it in _INSTALLED_INTO)
    if (is_installed_into or any(place in other.parents for other in taken)) and path.is_dir():
        for entry in path.iterdir():
            yield from _links_to(entry, place / entry.name, taken)
    elif place not in taken:
        yield place, path
