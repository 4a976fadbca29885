"""Forge values for the tests of pure policies."""

from itertools import count

from squid_bot.config.schema import Shepherd
from squid_bot.forge.model import Base, Check, CommitChecks, Label, PullRequest, WorkflowRun
from squid_bot.integrase.facts import Facts
from squid_bot.store.pulls import PullRecord
from squid_bot.triage.model import Digest, Failure

NOW = 1_800_000_000.0
HEAD = "a" * 40
BY_WRITER = Label("owner", by_writer=True, at=NOW - 100)
_job_ids = count(1)


def checks(states, sha=HEAD, run_id=1, **run):
    """One workflow run, with a job for each name."""
    jobs = tuple(Check(name, state, state, run_id, next(_job_ids)) for name, state in states.items())
    run = {"finished": "pending" not in states.values(), **run}
    runs = (WorkflowRun(run_id, "CI", sha, NOW - 1000, **run),) if states else ()
    return CommitChecks(sha, jobs, runs, first_seen_at=NOW - 1000)


def pull_request(results=None, number=1, labels=("shepherd:merge",), **fields):
    results = {"test": "success"} if results is None else results
    return PullRequest(
        **{"number": number, "title": "Change", "base": "main", "branch": "topic", "head": HEAD, **fields},
        checks=results if isinstance(results, CommitChecks) else checks(results),
        labels=labels if isinstance(labels, dict) else dict.fromkeys(labels, BY_WRITER),
    )


def main_with(*results):
    """The base, tip first."""
    return Base("main", tuple(checks(states, sha=f"{age}" * 40) for age, states in enumerate(results)))


def record(number=1, **fields):
    return PullRecord(**{"number": number, "title": "Change", "head": HEAD, "head_seen_at": NOW - 1000, **fields})


def facts(base=None, known=None, settings=None, **fields):
    settings = Shepherd(**{"required_checks": ("test",), **(settings or {})})
    known = known or record()
    return Facts(NOW, settings, base or main_with({"test": "success"}), {known.number: known}, **fields)


def triaged(pr, triage, **fields):
    """Digests in which each of the pull request's failed checks has this class."""
    failed = [check for check in pr.checks.checks if check.failed]
    failures = (Failure(c.name, c.conclusion, triage, "evidence", None, c.run_id, c.job_id, **fields) for c in failed)
    return {pr.number: Digest(pr.number, pr.head, tuple(failures))}
