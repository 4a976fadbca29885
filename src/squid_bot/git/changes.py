"""The files that differ between two trees, with their sizes and contents."""

from collections.abc import Iterable
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from squid_bot.git.clone import Clone

_GITLINK = "160000"


@dataclass(frozen=True)
class Blob:
    mode: str
    blob: str
    size: int

    @property
    def is_gitlink(self) -> bool:
        return self.mode == _GITLINK


@dataclass(frozen=True)
class Change:
    path: str
    before: Blob | None  # None for a new file
    after: Blob | None  # None for a deleted one


def changes_between(clone: Clone, before: str, after: str) -> list[Change]:
    entries = clone.git.entries("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", before, after)
    rows = {path: fields.removeprefix(":").split() for fields, path in zip(entries[::2], entries[1::2], strict=True)}
    sizes = _sizes(clone, (blob for row in rows.values() for blob in row[2:4]))

    def version(mode: str, blob: str) -> Blob | None:
        return Blob(mode, blob, sizes.get(blob, 0)) if int(mode) else None

    return [
        Change(path, version(old_mode, old_blob), version(new_mode, new_blob))
        for path, (old_mode, new_mode, old_blob, new_blob, _status) in rows.items()
    ]


def _sizes(clone: Clone, blobs: Iterable[str]) -> dict[str, int]:
    request = "".join(f"{blob}\n" for blob in blobs)
    lines = clone.git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=request) if request else ""
    return {blob: int(size) for blob, size in map(str.split, lines.splitlines()) if size != "missing"}


def contents_of(clone: Clone, blobs: Iterable[str]) -> dict[str, bytes]:
    request = "".join(f"{blob}\n" for blob in blobs)
    stream = clone.git("cat-file", "--batch", stdin=request).encode(errors="surrogateescape") if request else b""
    contents, position = {}, 0
    while position < len(stream):
        start = stream.index(b"\n", position) + 1
        blob, _type, size = stream[position:start].decode().split()
        contents[blob] = stream[start : start + int(size)]
        position = start + int(size) + 1
    return contents


def filters_in(clone: Clone, tree: str, paths: Iterable[str]) -> dict[str, str]:
    """The filter that the tree's attributes give to each of these paths that has one."""
    git = clone.git.with_settings(clone.conventions().settings())
    with TemporaryDirectory(dir=clone.path) as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git("read-tree", tree, env=index)
        request = "".join(f"{path}\0" for path in paths)
        fields = git("check-attr", "--cached", "-z", "--stdin", "filter", stdin=request, env=index).split("\0")
    named = zip(fields[::3], fields[2::3], strict=False)
    return {path: name for path, name in named if name not in ("unspecified", "unset", "set", "")}
