"""Fills a worktree's submodule folders with plain files, to build and test against.

Addresses come from the owner's checkout, never from the worktree, so an edit cannot aim the owner's credentials
at another repository. Edits inside a submodule cannot be committed.
"""

import hashlib
import os
import posixpath
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from squid_bot.git.clone import Clone, Remote, Unreachable
from squid_bot.git.command import Git, GitError
from squid_bot.git.worktree import Worktree


@dataclass(frozen=True)
class _Submodule:
    key: str  # of its settings: "submodule.NAME"
    address: str
    updated: bool  # False with `update = none`
    initialized: bool  # in the owner's checkout


def fill_submodules(worktree: Worktree, owner_root: Path | None) -> None:
    if owner_root and (owner_root / ".gitmodules").exists():
        owner = Git(owner_root)
        origin = owner.maybe("config", "--get", "remote.origin.url") or str(owner_root)
        declared = _declared(owner, ("--file", ".gitmodules"), origin, owner_root)
        _fill(worktree, worktree.submodules(), declared, worktree.path, owner_root)
        # So that a `git submodule update --init` in a script finds nothing left to do.
        worktree.private.add_settings({f"{it.key}.update": "none" for it in declared.values()})


def edited_in_submodules(worktree: Worktree) -> list[str]:
    """Of their own files. New ones are taken for what a build leaves."""
    edited = []
    for index in sorted(_indexes(worktree).glob("*")):
        folder = Path(unquote(index.name, errors="surrogateescape"))
        place = worktree.path / folder
        reader = worktree.clone.git.in_folder(place, index)
        names = reader.entries("ls-files", "-z", "--modified") if place.is_dir() else ["."]
        # Nested submodules have their own turn, and git cannot compare a link without the submodule's objects.
        edited += [str(folder / name) for name in names if not ((place / name).is_dir() or (place / name).is_symlink())]
    return edited


def _indexes(worktree: Worktree) -> Path:
    """One for each submodule, named for its folder, which remembers its files as they were filled in."""
    return worktree.git_dir / "submodule-indexes"


def _fill(
    worktree: Worktree, commits: dict[str, str], declared: dict[str, _Submodule], folder: Path, owners: Path
) -> None:
    for path in commits.keys() & declared.keys():
        commit, submodule = commits[path], declared[path]
        mirror = _mirror_with(commit, submodule, owners / path, worktree.clone)
        if mirror is None:
            continue
        index = _indexes(worktree) / quote(os.fsencode((folder / path).relative_to(worktree.path)), safe="")
        for made in (folder / path, index.parent):
            made.mkdir(parents=True, exist_ok=True)
        mirror.git.in_folder(folder / path, index)("read-tree", "--reset", "-u", commit)
        gitlinks = {path: blob.id for path, blob in mirror.files(commit).items() if blob.is_gitlink}
        nested = _declared(mirror.git, ("--blob", f"{commit}:.gitmodules"), submodule.address, owners / path)
        _fill(worktree, gitlinks, nested, folder / path, owners / path)


def _mirror_with(commit: str, submodule: _Submodule, owners_copy: Path, clone: Clone) -> Clone | None:
    """A bare copy that holds this commit. None leaves the folder empty, as it is in the owner's checkout."""
    at_hand = (owners_copy / ".git").exists() and Git(owners_copy).maybe("cat-file", "-e", commit) is not None
    if not at_hand and not submodule.updated:
        return None
    remote = (
        replace(clone.remote, url=str(owners_copy), tips=None)
        if at_hand
        else Remote(submodule.address, clone.remote.env)
    )
    name = hashlib.sha256(submodule.address.encode()).hexdigest()[:16]
    mirror = Clone(clone.path / "mirrors" / f"{name}.git", remote, clone.identity)
    try:
        if not mirror.has(commit):
            mirror.fetch_ref(commit, f"refs/kept/{commit}")
    except (GitError, Unreachable):
        if submodule.initialized:
            raise
        return None
    return mirror


def _declared(git: Git, source: tuple[str, str], parent_address: str, owners: Path) -> dict[str, _Submodule]:
    """By path. The config of the owner's own copy overrides .gitmodules, as it does for git."""
    in_file = _submodule_settings(git, *source)
    in_config = _submodule_settings(Git(owners)) if (owners / ".git").exists() else {}
    settings = {**in_file, **in_config}
    names = [key.removesuffix(".url") for key in in_file if key.endswith(".url")]
    return {
        in_file.get(f"{name}.path", ""): _Submodule(
            key=name,
            address=_absolute(settings[f"{name}.url"], parent_address),
            updated=settings.get(f"{name}.update") != "none" and settings.get(f"{name}.active") != "false",
            initialized=f"{name}.url" in in_config,
        )
        for name in names
    }


def _submodule_settings(git: Git, *source: str) -> dict[str, str]:
    listed = git.maybe("config", *source, "--null", "--get-regexp", r"^submodule\.") or ""
    return dict(entry.split("\n", 1) for entry in listed.split("\0") if "\n" in entry)


def _absolute(address: str, parent: str) -> str:
    if not address.startswith(("./", "../")):
        return address
    scheme, separator, rest = parent.rpartition("://" if "://" in parent else ":")
    return scheme + separator + posixpath.normpath(f"{rest}/{address}")
