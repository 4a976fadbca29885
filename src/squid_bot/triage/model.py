"""A digest: what failed on one head, why, and how to see it fail again."""

from typing import Literal

from msgspec import Struct

TriageClass = Literal["real", "infra", "flake", "main", "dirty"]
MERGE_CHECK = "merge"  # stands for a conflict


class Failure(Struct, frozen=True):
    check: str
    conclusion: str | None
    triage: TriageClass
    reason: str
    url: str | None = None
    run_id: int | None = None
    job_id: int | None = None
    tests: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    repro: str | None = None
    needs_owner: bool = False  # infra that no rerun can cure: a billing block, or a run that awaits approval
    more_tests: int = 0  # failed tests beyond those in `tests`
    repro_omits: int = 0  # failed tests that `repro` has no room for
    step: str | None = None  # the name of the step that failed, when the forge knows it


class Digest(Struct, frozen=True):
    number: int | None
    head_sha: str | None
    failed: tuple[Failure, ...]
