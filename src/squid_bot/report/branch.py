"""The branch that holds the published report."""

import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from squid_bot.errors import Refused, ServiceError, UsageError
from squid_bot.git.clone import Clone
from squid_bot.git.command import GitError
from squid_bot.report import archive
from squid_bot.report.archive import FILES, METRICS
from squid_bot.report.model import Metrics

ATTEMPTS = 5
SUBJECT = "Update the dashboard [skip ci]"
SITE_BRANCHES = ("gh-pages", "pages")  # made to hold what is published
_PLAIN_NAME = re.compile(r"\w[\w-]*([./][\w-]+)*(?<!\.lock)", re.ASCII)  # needs no quoting in a URL


class DashboardBranch:
    def __init__(self, clone: Clone, name: str, repo: str) -> None:
        if not _PLAIN_NAME.fullmatch(name):
            raise UsageError(f"cannot publish to {name!r}; name a branch of letters, digits and - _ . /")
        self.name = name
        self._clone = clone
        self._repo = repo

    def read(self) -> Metrics | None:
        return self._metrics_at(self._tip())

    def publish(self, metrics: Metrics, render: Callable[[Metrics], Mapping[str, bytes]]) -> Mapping[str, bytes]:
        """Never forced: when another writer gets in first, its figures are taken in and the files are made again."""
        for _ in range(ATTEMPTS):
            tip = self._tip()
            theirs = self._metrics_at(tip)
            files = render(archive.joined(metrics, theirs) if theirs else metrics)
            try:
                self._clone.push(self._commit(files, tip), self.name)
                return files
            except GitError as error:
                if self._tip() == tip:
                    raise ServiceError(f"cannot publish to {self.name}: {error}. May the token push there?") from None
        raise ServiceError(f"{self.name} moved during each of {ATTEMPTS} attempts to publish; try again")

    def _tip(self) -> str | None:
        try:
            return self._clone.fetch(self.name) if self._clone.remote_tip(self.name) else None
        except GitError as error:
            raise ServiceError(f"cannot read the branch {self.name}: {error}") from None

    def _metrics_at(self, tip: str | None) -> Metrics | None:
        if tip is None:
            return None
        text = self._clone.read(tip, METRICS)
        metrics = None if text is None else archive.decode(text.encode(), f"{METRICS} on {self.name}", self._repo)
        if not self._is_for_reports(tip):
            raise Refused(f"the branch {self.name} holds someone's work, and was left as it is; name another branch")
        return metrics

    def _is_for_reports(self, tip: str) -> bool:
        """A report began it, or was the last to write to it, or it is a site with nothing in a report's place."""
        clone = self._clone
        subjects = clone.git("log", "--first-parent", "--format=%s", tip).split("\n")
        is_a_site = self.name in SITE_BRANCHES and (SUBJECT in subjects or not {*FILES} & {*clone.paths(tip)})
        first_commit = clone.git("rev-list", "--first-parent", "--max-parents=0", tip)
        return is_a_site or subjects[0] == SUBJECT or METRICS in clone.paths(first_commit)

    def _commit(self, files: Mapping[str, bytes], tip: str | None) -> str:
        """Other files on the branch stay."""
        git = self._clone.git
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            git("read-tree", tip or "--empty", env=index)
            for name, content in files.items():
                blob = git("hash-object", "-w", "--stdin", stdin=content.decode())
                git("update-index", "--add", "--cacheinfo", f"100644,{blob},{name}", env=index)
            tree = git("write-tree", env=index)
        return self._clone.commit(tree, [tip] if tip else [], SUBJECT)
