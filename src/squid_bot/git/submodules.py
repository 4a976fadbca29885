"""Fills a worktree's submodule folders with plain files, to build and test against.

Addresses come from the owner's checkout, never from the worktree, so an edit cannot aim the owner's credentials
at another repository. Edits inside a submodule cannot be committed.
"""

import hashlib
import os
import posixpath
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote

from squid_bot.git.clone import Clone, Remote
from squid_bot.git.command import Git
from squid_bot.git.worktree import Worktree, gitlinks


def fill_submodules(worktree: Worktree, owner_root: Path | None) -> None:
    if owner_root and (owner_root / ".gitmodules").exists():
        owner = Git(owner_root)
        origin = owner.maybe("config", "--get", "remote.origin.url") or str(owner_root)
        addresses = _addresses(owner, ("--file", ".gitmodules"), origin)
        _fill(worktree, worktree.submodules(), addresses, worktree.path, owner_root)


def edited_in_submodules(worktree: Worktree) -> list[str]:
    """Of their own files. New ones are taken for what a build leaves."""
    edited = []
    for index in sorted(_indexes(worktree).glob("*")):
        folder = Path(unquote(index.name, errors="surrogateescape"))
        place, git = worktree.path / folder, worktree.clone.git
        reader = replace(git, options=(*git.options, f"--work-tree={place}"), env={"GIT_INDEX_FILE": str(index)})
        names = reader.entries("ls-files", "-z", "--modified") if place.is_dir() else ["."]
        # Nested submodules have their own turn, and git cannot compare a link without the submodule's objects.
        edited += [str(folder / name) for name in names if not ((place / name).is_dir() or (place / name).is_symlink())]
    return edited


def _indexes(worktree: Worktree) -> Path:
    """One for each submodule, named for its folder, which remembers its files as they were filled in."""
    return worktree.git_dir / "submodule-indexes"


def _fill(worktree: Worktree, commits: dict[str, str], addresses: dict[str, str], folder: Path, owners: Path) -> None:
    for path in commits.keys() & addresses.keys():
        commit, mirror = commits[path], _mirror_with(commits[path], addresses[path], owners / path, worktree.clone)
        index = _indexes(worktree) / quote(os.fsencode((folder / path).relative_to(worktree.path)), safe="")
        for made in (folder / path, index.parent):
            made.mkdir(parents=True, exist_ok=True)
        exporter = replace(mirror.git, options=(*mirror.git.options, f"--work-tree={folder / path}"))
        exporter("read-tree", "--reset", "-u", commit, env={"GIT_INDEX_FILE": str(index)})
        nested = gitlinks(mirror.git.entries("ls-tree", "-r", "-z", commit))
        nested_addresses = _addresses(mirror.git, ("--blob", f"{commit}:.gitmodules"), addresses[path])
        _fill(worktree, nested, nested_addresses, folder / path, owners / path)


def _mirror_with(commit: str, address: str, owners_copy: Path, clone: Clone) -> Clone:
    """A bare copy of the submodule that holds this commit: from the owner's own copy if that has it."""
    at_hand = (owners_copy / ".git").exists() and Git(owners_copy).maybe("cat-file", "-e", commit) is not None
    remote = replace(clone.remote, url=str(owners_copy)) if at_hand else Remote(address, clone.remote.env)
    name = hashlib.sha256(address.encode()).hexdigest()[:16]
    mirror = Clone(clone.path / "mirrors" / f"{name}.git", remote, clone.identity)
    if not mirror.has(commit):
        mirror.fetch_ref(commit, f"refs/kept/{commit}")
    return mirror


def _addresses(git: Git, source: tuple[str, str], parent_address: str) -> dict[str, str]:
    """By path."""
    listed = git.maybe("config", *source, "--null", "--get-regexp", r"^submodule\..*\.(path|url)$") or ""
    values = dict(entry.split("\n", 1) for entry in listed.split("\0") if "\n" in entry)
    names = [key.removesuffix(".url") for key in values if key.endswith(".url")]
    return {values.get(f"{name}.path", ""): _absolute(values[f"{name}.url"], parent_address) for name in names}


def _absolute(address: str, parent: str) -> str:
    if not address.startswith(("./", "../")):
        return address
    scheme, separator, rest = parent.rpartition("://" if "://" in parent else ":")
    return scheme + separator + posixpath.normpath(f"{rest}/{address}")
