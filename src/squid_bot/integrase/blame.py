"""Reads a failure against the edits that may have caused it."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from squid_bot.git.clone import Clone
from squid_bot.text import clean, listing, one_line
from squid_bot.triage.model import Failure

MOST_SUSPECTS = 40
_WORD = re.compile(r"\w[\w./-]{2,}\w|\w{3,}")


@lru_cache(maxsize=256)
def is_its_own(clone: Clone, tip: str, head: str, failure: Failure) -> bool:
    """Whether it names a test that this pull request adds or changes."""
    from squid_bot.evidence.own_tests import fails_its_own_test  # slow to import, and `status` seldom needs it

    clone.bring(tip)
    clone.bring(head)
    return fails_its_own_test(clone, clone.git.maybe("merge-base", tip, head) or tip, head, failure)


def collision(clone: Clone, tip: str, head: str, failures: Sequence[Failure]) -> str:
    """Among the commits that the pull request lacks, those whose changes the failure talks about."""
    suspects = clone.git("rev-list", "--first-parent", f"--max-count={MOST_SUSPECTS}", tip, f"^{head}").split()
    if len(suspects) <= 1:
        return f"it collides with {clone.describe(suspects[0])}" if suspects else "that alone passes"
    evidence = _words(" ".join(text for failure in failures for text in (*failure.tests, *failure.errors)))
    own = _changed_words(clean(clone.diff(tip, head)))
    shared = {commit: _changed_words(clean(clone.diff(f"{commit}^", commit))) & evidence for commit in suspects}
    # A word says more the fewer suspects touch it, and more again if this pull request touches it too.
    touching = Counter(word for words in shared.values() for word in words)
    scores = {
        commit: sum((1 + (word in own)) / touching[word] ** 2 for word in words) for commit, words in shared.items()
    }
    likeliest = [commit for commit in suspects if scores[commit] == max(scores.values())]
    names = listing(map(clone.describe, likeliest), 3)
    return one_line(
        f"it most likely collides with {names}" if len(likeliest) == 1 else f"it collides with one of {names}"
    )


def _changed_words(diff: str) -> set[str]:
    return _words(" ".join(line for line in diff.splitlines() if line.startswith(("+", "-"))))


def _words(text: str) -> set[str]:
    """Identifiers, and file names without their folders."""
    return {
        part for word in _WORD.findall(text[:1_000_000]) for part in (*word.split("/"), *re.findall(r"\w{3,}", word))
    }
