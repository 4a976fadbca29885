"""Whether a failure on main is worth running again, rather than repairing. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from squid_bot.forge.model import CommitChecks
from squid_bot.integrase.failure_rules import FLAKE_RERUNS, INFRA_RERUNS
from squid_bot.triage.model import Failure


@dataclass(frozen=True)
class Sorted:
    real: tuple[Failure, ...]
    to_rerun: dict[int, Failure]  # by workflow run
    hopeless: tuple[Failure, ...]  # the environment's fault, and no rerun is left or would help


def sort_failures(commit: CommitChecks, failures: Sequence[Failure], forgiven: dict[int, int]) -> Sorted:
    real, to_rerun, hopeless = [], {}, []
    for failure in failures:
        run = next((run for run in commit.runs if run.id == failure.run_id), None)
        budget = {"infra": INFRA_RERUNS, "flake": FLAKE_RERUNS}.get(failure.triage, 0)
        if run and not failure.needs_owner and run.attempt - 1 - forgiven.get(run.id, 0) < budget:
            to_rerun[run.id] = failure
        elif failure.triage == "infra":
            hopeless.append(failure)
        elif failure.conclusion != "cancelled":  # which is no verdict on the code
            real.append(failure)
    return Sorted(tuple(real), to_rerun, tuple(hopeless))
