"""What a workflow file says: which events start it, and what a draft or a label changes in it."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

from msgspec import Struct

READY, LABELLED, UNLABELLED, PUSHED = "ready_for_review", "labeled", "unlabeled", "synchronize"
_USUAL_TYPES = ("opened", PUSHED, "reopened")
_FILTERS = {"paths", "paths-ignore", "branches", "branches-ignore"}
_READS_DRAFT = re.compile(r"\.draft\b|\[.draft.\]|isDraft")
_READS_THE_EVENT = re.compile(r"github\.event\.(action|label|pull_request\.labels)")
_PICKS_A_LABEL = re.compile(r"label\.name\s*==|(?<!!)(contains|startsWith)\(.*\.label\.name|!=\s*'(un)?labeled'")
_PICKS_A_BRANCH_OR_EVENT = re.compile(r"github\.(ref|event_name)")


class Workflow(Struct, frozen=True):
    """The defaults are those of a file that cannot be read."""

    types: frozenset[str] | None = None  # what must happen to a pull request to start it
    may_not_start: bool = True  # even then, as with a filter on paths
    runs_on_every_head: bool = False
    names_draft: bool = False  # it surely reads whether the pull request is one
    skips_on_drafts: bool = True  # a job that it skips on a draft may have been skipped for that
    varies_with_draft: bool = False  # a job that it runs on a draft may do less there, and still pass
    varies_with_event: bool = True  # likewise in a run that a label or an edit started
    runs_jobs_on_labels: bool = False  # whichever label it is
    jobs_for_some_events: tuple[str, ...] = ()  # by name
    calls: tuple[str, ...] = ()  # other workflows

    def lists(self, activity: str) -> bool:
        return activity in (self.types or ())

    def may_start_on(self, activity: str) -> bool:
        return self.types is None or activity in self.types


UNREADABLE = Workflow()


def parse(text: bytes) -> Workflow:
    """A file that is no workflow counts as unreadable. Anyone who opens a pull request can write one."""
    import yaml  # slow to load, and most commands never need it

    with suppress(yaml.YAMLError, RecursionError):
        document = _table(yaml.load(text, yaml.BaseLoader))  # to other loaders, `on` is a boolean
        # Read from the tokens, since aliases can make the document itself endless.
        scalars = [token.value for token in yaml.scan(text, yaml.BaseLoader) if isinstance(token, yaml.ScalarToken)]
        if "on" in document:
            return _workflow_of(document, scalars)
    return UNREADABLE


def _workflow_of(document: dict[str, Any], scalars: list[str]) -> Workflow:
    events = _table(document["on"]) or {name: {} for name in _words(document["on"])}
    triggers = [_table(events[name]) for name in ("pull_request", "pull_request_target") if name in events]
    types = frozenset(word for trigger in triggers for word in _words(trigger.get("types")) or _USUAL_TYPES)
    jobs = {key: _table(job) for key, job in _table(document.get("jobs")).items()}
    conditions = {key: " ".join(_words(job.get("if"))) for key, job in jobs.items()}
    # A job's condition shows as a skip, and `concurrency` changes no result. Any other use of `draft` leaves no trace.
    groups = (part.get("concurrency") for part in (document, *jobs.values()))
    of_concurrency = [word for group in groups for word in _words([*_table(group).values()] or group)]
    meaningful = Counter(scalars) - Counter(of_concurrency)
    untraceable = meaningful - Counter(conditions.values())
    names_draft = any(map(_READS_DRAFT.search, meaningful))
    # The repository's own actions are not read. One is likely to look at drafts if a release starts it anew.
    steps = (_table(step) for job in jobs.values() if isinstance(job.get("steps"), list) for step in job["steps"])
    has_own_action = any(used.startswith("./") for step in steps for used in _words(step.get("uses")))
    is_on_all_pulls = PUSHED in types and not any(it.keys() & {"paths", "paths-ignore"} for it in triggers)
    is_on_all_pushes = "push" in events and not _table(events["push"]).keys() & {*_FILTERS, "tags"}
    unconditional = (job for key, job in jobs.items() if not _PICKS_A_LABEL.search(conditions[key]))
    return Workflow(
        types=types,
        may_not_start=any(trigger.keys() & _FILTERS for trigger in triggers),
        runs_on_every_head=is_on_all_pulls or is_on_all_pushes,
        names_draft=names_draft,
        skips_on_drafts=names_draft or any(re.search(f"(?i)draft|{READY}", it) for it in conditions.values()),
        varies_with_draft=any(map(_READS_DRAFT.search, untraceable)) or (has_own_action and READY in types),
        varies_with_event=has_own_action or any(map(_READS_THE_EVENT.search, untraceable)),
        runs_jobs_on_labels=bool(types & {LABELLED, UNLABELLED}) and any("needs" not in job for job in unconditional),
        jobs_for_some_events=tuple(
            (_words(job.get("name")) or [key])[0]
            for key, job in jobs.items()
            if _PICKS_A_BRANCH_OR_EVENT.search(conditions[key])
        ),
        calls=tuple(called for job in jobs.values() for called in _words(job.get("uses"))),
    )


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _words(value: object) -> list[str]:
    """Where a workflow takes a list, it takes a single word too."""
    return [word for word in (value if isinstance(value, list) else [value]) if word and isinstance(word, str)]
