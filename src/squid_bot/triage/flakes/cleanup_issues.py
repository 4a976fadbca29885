"""Opens one clean-up issue for each learned flake, once ever."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from squid_bot.files import locked
from squid_bot.forge.protocol import Forge
from squid_bot.store.store import Store
from squid_bot.store.table import Table
from squid_bot.text import fenced, one_line
from squid_bot.triage.flakes.records import JobHistory, Learned

LABEL = "flaky"


class Filing(Struct, frozen=True):
    marker: str
    issue: int


class _IssueDraft(NamedTuple):
    marker: str
    title: str
    body: str


def file_issues(learned: Learned, forge: Forge, store: Store) -> list[tuple[int, str]]:
    """The number and title of each issue that was opened now."""
    filings = Table(store.database, "flake_filing", Filing, key=lambda filing: filing.marker)
    opened = []
    with locked(store.database.path.with_suffix(".filing")):
        for draft in _drafts(learned):
            if filings.get(draft.marker):
                continue
            # An earlier try may have got through unheard, or another machine may have filed it.
            filed = forge.issues([LABEL], closed_too=True)
            number = next((issue.number for issue in filed if draft.marker in issue.body), None)
            if number is None:
                number = forge.create_issue(draft.title, f"{draft.body}\n\n{draft.marker}", [LABEL])
                opened.append((number, draft.title))
            filings.put(Filing(draft.marker, number))
    return opened


def _drafts(learned: Learned) -> Iterator[_IssueDraft]:
    for job in learned.jobs:
        flaky_tests = [test for test in job.tests if test.learned_flaky]
        for test in flaky_tests:
            yield _draft("test", test.test, test.passed_on_rerun, test.failed_again, job)
        # A job whose every failure was one of those tests needs no issue of its own.
        if job.learned_flaky and not set(job.causes) <= {test.test for test in flaky_tests}:
            yield _draft("check", f"{job.workflow} / {job.job}", job.passed_on_rerun, job.failed_again, job)


def _draft(kind: str, name: str, passed: int, failed: int, job: JobHistory) -> _IssueDraft:
    key = hashlib.sha256(f"{kind} {name}".encode()).hexdigest()[:16]
    details = [f"{kind}: {name}", *(f"{job.job} failed with: {cause}" for cause in job.causes)]
    body = (
        f"This {kind} failed and was run again on the same commit {passed + failed} times in the last 14 days, "
        f"and passed {passed} of those times. Find what makes it unreliable and fix that; do not add retries.\n\n"
        + fenced("\n".join([*details, *(f"log: {url}" for url in job.examples)]))
    )
    return _IssueDraft(f"<!-- squid-bot:flake {key} -->", one_line(f"Fix the flaky {kind} {name}", 200), body)
