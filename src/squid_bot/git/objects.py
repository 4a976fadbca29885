"""Reads a repository's commits, trees and files. They never change, so what follows from them is worked out once."""

import os
import subprocess
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from squid_bot.files import route
from squid_bot.git.command import Git, GitError
from squid_bot.programs import USUAL_SECONDS, time_limit
from squid_bot.text import clean, counted, decoded, one_line

NEARBY_COMMITS = 40  # how far back to look before asking git
GITLINK, SYMLINK = "160000", "120000"


class Commit(NamedTuple):
    tree: str
    parents: tuple[str, ...]
    subject: str
    message: str
    author: str  # `Name <email>`


class Blob(NamedTuple):
    mode: str
    id: str

    @property
    def is_gitlink(self) -> bool:
        return self.mode == GITLINK


class Size(NamedTuple):
    """Of a change."""

    paths: tuple[str, ...]
    added: int  # lines
    removed: int

    @classmethod
    def of(cls, numstat: list[str]) -> "Size":
        rows = [line.split("\t", 2) for line in numstat]
        added, removed = (sum(int(row[column]) for row in rows if row[column] != "-") for column in (0, 1))
        return cls(tuple(clean(row[2]) for row in rows), added, removed)

    def __str__(self) -> str:
        return f"{counted(len(self.paths), 'file')}, +{self.added} -{self.removed}"


@dataclass(frozen=True)
class Change:
    path: str  # in git's own bytes
    before: Blob | None  # None for a new file
    after: Blob | None  # None for a deleted one


class Objects(ABC):
    """One `git cat-file` serves all the small questions, which would each cost a process."""

    def __init__(self) -> None:
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading = threading.Lock()
        self.commit_at = lru_cache(maxsize=4096)(self._commit_at)
        self.is_ancestor = lru_cache(maxsize=1024)(self._is_ancestor)
        self._tree_files = lru_cache(maxsize=4)(self._list_tree)
        self._tree_changes = lru_cache(maxsize=32)(self._compare_trees)

    @property
    @abstractmethod
    def git(self) -> Git:
        """Runs git in the repository that holds the objects."""

    def _ask(self, command: str, name: str) -> tuple[list[str], bytes] | None:
        """The object's id, type and size, and its contents if asked for. None if it is not here."""
        git = self.git
        with self._reading:
            if self._reader is None or self._reader.poll() is not None:
                argv, env, pipe = git.argv("cat-file", "--batch-command"), git.environment(), subprocess.PIPE
                self._reader = subprocess.Popen(argv, stdin=pipe, stdout=pipe, env=env, start_new_session=True)
                weakref.finalize(self, _let_go, self._reader)
            requests, replies = self._reader.stdin, self._reader.stdout
            assert requests
            assert replies
            with time_limit(self._reader, USUAL_SECONDS, "git cat-file"):
                os.write(requests.fileno(), os.fsencode(f"{command} {name.replace(chr(10), '?')}\n"))
                header = os.fsdecode(replies.readline()).split()
                if not header:
                    raise GitError(f"git cannot read {name} in {git.cwd}")
                if not header[-1].isdigit():
                    return None
                return header, replies.read(int(header[2]) + 1)[:-1] if command == "contents" else b""

    def contents(self, name: str) -> bytes | None:
        found = self._ask("contents", name)
        return found[1] if found else None

    def size_of(self, blob: Blob | None) -> int:
        found = self._ask("info", blob.id) if blob and not blob.is_gitlink else None
        return int(found[0][2]) if found else 0

    def has(self, commit: str) -> bool:
        return self._ask("info", f"{commit}^{{commit}}") is not None

    def tree_of(self, name: str) -> str:
        if found := self._ask("info", f"{name}^{{tree}}"):
            return found[0][0]
        raise GitError(f"the fleet's clone lacks {name}")

    def _commit_at(self, commit: str) -> Commit:
        if (raw := self.contents(f"{commit}^{{commit}}")) is None:
            raise GitError(f"the fleet's clone lacks the commit {commit}")
        header, _, message = decoded(raw).partition("\n\n")
        lines = header.split("\n")
        parents = tuple(line.removeprefix("parent ") for line in lines if line.startswith("parent "))
        author = next(
            (line.removeprefix("author ").rsplit(" ", 2)[0] for line in lines if line.startswith("author ")), ""
        )
        return Commit(lines[0].removeprefix("tree "), parents, one_line(message.partition("\n\n")[0]), message, author)

    def commits_beyond(self, base: str, head: str) -> list[Commit]:
        """Those that `head` adds, oldest first, apart from merges."""
        if self.commit_at(head).parents == (base,):
            return [self.commit_at(head)]
        return list(map(self.commit_at, self.git("rev-list", "--reverse", "--no-merges", head, f"^{base}").split()))

    def describe(self, commit: str) -> str:
        return one_line(f"{commit[:8]} “{self.commit_at(commit).subject}”", 200)

    def history(self, tip: str, count: int) -> list[str]:
        """By first parents, newest first. A shallow clone's ends early."""
        line = [tip]
        while len(line) < count and (parents := self.commit_at(line[-1]).parents) and self.has(parents[0]):
            line.append(parents[0])
        return line

    def _is_ancestor(self, older: str, newer: str) -> bool:
        if not (self.has(older) and self.has(newer)):
            return False
        if older in islice(self._ancestors(newer), NEARBY_COMMITS):
            return True
        if newer in islice(self._ancestors(older), NEARBY_COMMITS):
            return False
        return self.git.maybe("merge-base", "--is-ancestor", older, newer) is not None

    def _ancestors(self, commit: str) -> Iterator[str]:
        """Itself first, then the nearest."""
        found = [commit]
        for each in found:
            yield each
            found += [parent for parent in self.commit_at(each).parents if parent not in found and self.has(parent)]

    def files(self, commit: str) -> dict[str, Blob]:
        """By path, in git's own bytes."""
        return self._tree_files(self.tree_of(commit))

    def _list_tree(self, tree: str) -> dict[str, Blob]:
        entries = (entry.split("\t", 1) for entry in self.git.entries("ls-tree", "-r", "-z", tree))
        return {path: Blob(*fields.split()[::2]) for fields, path in entries}

    def paths(self, commit: str) -> list[str]:
        return list(map(clean, self.files(commit)))

    def changes(self, before: str, after: str) -> list[Change]:
        return self._tree_changes(self.tree_of(before), self.tree_of(after))

    def _compare_trees(self, before: str, after: str) -> list[Change]:
        options = ("-r", "-z", "--no-renames", "--ignore-submodules=none")
        entries = self.git.entries("diff-tree", *options, before, after) if before != after else []
        changes = []
        for fields, path in zip(entries[::2], entries[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _status = fields.removeprefix(":").split()
            old, new = Blob(old_mode, old_id), Blob(new_mode, new_id)
            changes.append(Change(path, old if int(old_mode) else None, new if int(new_mode) else None))
        return changes

    def changed_paths(self, before: str, after: str) -> list[str]:
        return [clean(change.path) for change in self.changes(before, after)]

    def size_of_change(self, before: str, after: str) -> Size:
        return Size.of(self.git.entries("diff-tree", "-r", "-z", "--numstat", "--no-renames", before, after))

    def size_of_patch(self, patch: str) -> Size:
        """It is only counted, never applied."""
        counts = self.git("apply", "--numstat", "-z", "--whitespace=nowarn", stdin=f"{patch}\n") if patch else ""
        return Size.of(list(filter(None, counts.split("\0"))))

    def read(self, commit: str, path: str) -> str | None:
        """The text of a file, through any symbolic links."""
        blob = self.files(commit).get(route(path, self.symlinks(commit))[-1])
        content = self.contents(blob.id) if blob else None
        return None if content is None else decoded(content).replace("\r\n", "\n").removesuffix("\n")

    def symlinks(self, commit: str) -> dict[str, str]:
        """Each link's target, by its path."""
        links = {path: blob for path, blob in self.files(commit).items() if blob.mode == SYMLINK}
        return {path: os.fsdecode(self.contents(blob.id) or b"") for path, blob in links.items()}

    def attribute_files(self, commit: str) -> dict[str, bytes]:
        named = {path: blob for path, blob in self.files(commit).items() if f"/{path}".endswith("/.gitattributes")}
        inside = (path for path in named if {"..", "/"}.isdisjoint(PurePath(path).parts))
        return {path: self.contents(named[path].id) or b"" for path in inside}


def _let_go(reader: "subprocess.Popen[bytes]") -> None:
    reader.kill()
    reader.wait()
