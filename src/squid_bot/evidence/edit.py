"""One edit as plain data: the files that differ, and what part each plays in the project."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import PurePosixPath

from msgspec import Struct

from squid_bot.git.objects import Blob, Objects
from squid_bot.text import decoded


class Role(Enum):
    SOURCE = "source"
    DOCS = "docs"
    TEST = "test"
    SUPPORT = "support"  # what tests lean on: helpers, fixtures, data, plugins, scripts and the runner's settings
    MANIFEST = "manifest"  # the product's, with a section of the runner's settings


_TEST_FOLDER = r"(^|/)(tests?|specs?|__tests__|e2e|(unit|integration)[-_]?tests?)/"
_TEST = re.compile(
    r"(^|/)(test_[^/]*|[^/]*_tests?|tests?)\.py$|_test\.go$|_(spec|test)\.(rb|exs|dart|cc?|cpp|sh)$|\.bats$"
    r"|(^|/|[._-])(test|spec)\.[cm]?[jt]sx?$|(^|/)test-[^/]*\.[cm]?[jt]s$|(Tests?|IT|Spec)\.(java|kt|scala|cs|php|swift)$"
    rf"|{_TEST_FOLDER}(.*/)?[^/]*\.([cm]?[jt]sx?|rs)$|{_TEST_FOLDER}(.*/)?test[^/]*\.py$"
)
_FOR_TESTS = re.compile(
    r"(^|/)(__mocks__|__snapshots__|__fixtures__|fixtures?|test[-_]?data|snapshots|golden|node_modules|cassettes)/"
    r"|\.(snap|snapshot|golden|ambr)$|(^|/|[._-])(expected|golden)[._/-](?!.*\.(py|[jt]s)$)"
)
_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|noxfile\.py|\.coveragerc|(site|user)customize\.py|[^/]*\.pth"
    r"|(jest|vitest|vite|playwright|karma)\.(config|setup|workspace)[\w.]*|setupTests\.\w+|\.mocharc\S*|\.nycrc\S*|\.c8rc\S*|\.npmrc"
    r"|(GNUm|M|m)akefile|[Jj]ustfile|\.rspec|phpunit\.xml\S*|nextest\.toml|\.cargo/config(\.toml)?|run_?tests?\.\w+)$"
    r"|\.(dist|egg)-info/|^(src/)?(pytest|_pytest|unittest|doctest|pluggy)(\.py$|/)"  # which could replace the runner
)
_MAYBE_A_HELPER = re.compile(
    r"(^|/)_?(testing|test[-_]?(utils?|helpers?|lib|support|setup|kit))(\.\w+$|/)", re.IGNORECASE
)
_DOCS = re.compile(
    r"(?i)\.(md|mdx|rst|adoc)$|^(docs?|examples?)/|(^|/)(readme|license|licence|copying|notice|authors|changes|changelog|news|history)(\.txt)?$"
)
_NAMED_BY_SETTINGS = re.compile(
    r"(?:pytest_plugins|setupFiles\w*|globalSetup|testEnvironment|testRunner|snapshotSerializers|testResultsProcessor)"
    r"""["']?\s*[=:]\s*(\[[^\]]*\]|\([^)]*\)|\S+)"""
    r"""|(?:(?<![\w-])-p|--require|--import|--config|--test-reporter)["', =]+([\w./@-]+)"""
)
MANIFESTS = ("pyproject.toml", "package.json")
_USUAL_SETTINGS = (*MANIFESTS, "conftest.py", "tests/conftest.py", "pytest.ini", "tox.ini", "setup.cfg")


class Version(Struct, frozen=True):
    content: bytes
    mode: str = "100644"


class FileChange(Struct, frozen=True):
    before: Version | None
    after: Version | None

    @property
    def old(self) -> bytes | None:
        return self.before.content if self.before else None

    @property
    def new(self) -> bytes | None:
        return self.after.content if self.after else None


@dataclass(frozen=True)
class Edit:
    changes: Mapping[str, FileChange]
    paths: Collection[str]  # all that the head has
    read_unchanged: Callable[[str], bytes | None]
    command: str = ""  # the test command, which may name scripts of the repository

    @classmethod
    def between(cls, objects: Objects, base: str, head: str, command: str = "") -> "Edit":
        def version(blob: Blob | None) -> Version | None:
            return Version(objects.contents(blob.id) or b"", blob.mode) if blob and not blob.is_gitlink else None

        def read(path: str) -> bytes | None:
            found = version(files.get(path))
            return found.content if found else None

        files = objects.files(head)
        changes = {it.path: FileChange(version(it.before), version(it.after)) for it in objects.changes(base, head)}
        return cls({path: it for path, it in changes.items() if it.before or it.after}, files.keys(), read, command)

    def old(self, path: str) -> bytes | None:
        return self.changes[path].old if path in self.changes else self.read_unchanged(path)

    def new(self, path: str) -> bytes | None:
        return self.changes[path].new if path in self.changes else self.read_unchanged(path)

    def changed(self, *roles: Role) -> dict[str, FileChange]:
        return {path: change for path, change in self.changes.items() if self.role_of(path) in roles}

    def role_of(self, path: str) -> Role:
        role = _role_by_name(path)
        if role != Role.SOURCE and role != Role.DOCS:
            return role
        # A project may be a library for testing. Then such a file is all that its edit changes.
        is_a_helper = _MAYBE_A_HELPER.search(path) and self._changes_other_source
        has_examples = role == Role.DOCS and b">>> " in (self.old(path) or b"") and not path.endswith(".py")
        return Role.SUPPORT if is_a_helper or has_examples or self._is_named_by_the_runner(path) else role

    @cached_property
    def _changes_other_source(self) -> bool:
        return any(_role_by_name(path) == Role.SOURCE and not _MAYBE_A_HELPER.search(path) for path in self.changes)

    def _is_named_by_the_runner(self, path: str) -> bool:
        stem = re.sub(r"(/__init__)?\.\w+$", "", path)
        return not self._named_by_the_runner.isdisjoint((path, stem, stem.removeprefix("src/").replace("/", ".")))

    @cached_property
    def _named_by_the_runner(self) -> set[str]:
        """Its plugins and set-up files, on either side, and the scripts through which the command starts it."""
        settings = [
            path
            for path in {*self.paths, *self.changes}
            if path in _USUAL_SETTINGS or ("/" not in path and ".config." in path)
        ]
        settings += [path for path in self.changes if _SETTINGS.search(path)]
        texts = [self.command, *(decoded(read(path) or b"") for path in settings for read in (self.old, self.new))]
        values = (" ".join(found) for text in texts for found in _NAMED_BY_SETTINGS.findall(text))
        named = [word for value in values for word in re.findall(r"[\w./-]+", value.replace("<rootDir>/", ""))]
        return {word.removeprefix("./") for word in (*named, *scripts_in(self.command, self.old))}


def _role_by_name(path: str) -> Role:
    if _FOR_TESTS.search(path) or _SETTINGS.search(path):
        return Role.SUPPORT
    if _TEST.search(path):
        is_a_helper = re.search(r"(?i)(^|/)_?(helpers?|utils?|support|common|setup)(\.\w+$|/)", path.partition("/")[2])
        return Role.SUPPORT if is_a_helper and not re.search(r"[._](test|spec)\.|(^|/)test_", path) else Role.TEST
    if re.search(_TEST_FOLDER, path):
        return Role.SUPPORT
    if PurePosixPath(path).name in MANIFESTS:
        return Role.MANIFEST
    return Role.DOCS if _DOCS.search(path) else Role.SOURCE


def scripts_in(command: str, read: Callable[[str], bytes | None]) -> Iterator[str]:
    """The repository's own programs that a command line starts. Their arguments are what is tested."""
    started = r"(?:^|&&|\|\||[;|\n])\s*(?:\w+=\S*\s+)*(?:(?:exec|(?:ba|da|z)?sh|\S*python[\d.]*|node)\s+)?([\w.+/-]+)"
    return (word for word in re.findall(started, command) if not word.startswith("/") and read(word.removeprefix("./")))
