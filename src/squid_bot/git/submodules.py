"""Fills a worktree's submodule folders with plain files, to build and test against.

Addresses come from the owner's checkout, never from the worktree, so an edit cannot aim the owner's credentials
at another repository. Edits inside a submodule are not committed.
"""

import hashlib
import posixpath
import tempfile
from dataclasses import replace
from pathlib import Path

from squid_bot.git.clone import Clone, Remote
from squid_bot.git.command import Git
from squid_bot.git.worktree import Worktree, gitlinks


def fill_submodules(worktree: Worktree, owner_root: Path | None) -> None:
    if owner_root and (owner_root / ".gitmodules").exists():
        owner = Git(owner_root)
        origin = owner.maybe("config", "--get", "remote.origin.url") or str(owner_root)
        addresses = _addresses(owner, ("--file", ".gitmodules"), origin)
        _fill(worktree.clone, worktree.submodules(), addresses, worktree.path, owner_root)


def _fill(clone: Clone, commits: dict[str, str], addresses: dict[str, str], folder: Path, owners: Path) -> None:
    for path in commits.keys() & addresses.keys():
        commit, mirror = commits[path], _mirror_with(commits[path], addresses[path], owners / path, clone)
        (folder / path).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            exporter = replace(mirror.git, options=(*mirror.git.options, f"--work-tree={folder / path}"))
            exporter("read-tree", "--reset", "-u", commit, env={"GIT_INDEX_FILE": f"{scratch}/index"})
        nested = gitlinks(mirror.git.entries("ls-tree", "-r", "-z", commit))
        nested_addresses = _addresses(mirror.git, ("--blob", f"{commit}:.gitmodules"), addresses[path])
        _fill(clone, nested, nested_addresses, folder / path, owners / path)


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
