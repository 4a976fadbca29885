"""Makes the digest of a pull request, on either forge."""

from squid_bot.config.schema import Config
from squid_bot.errors import NotFound
from squid_bot.forge.model import Base, Check, PullRequest
from squid_bot.forge.protocol import Forge
from squid_bot.store.store import Store
from squid_bot.triage.findings import Findings, read_log
from squid_bot.triage.model import MERGE_CHECK, Digest, Failure, TriageClass


class Digests:
    def __init__(self, forge: Forge, store: Store, config: Config) -> None:
        self._forge = forge

    def of(self, pr: PullRequest, base: Base) -> Digest:
        """The first causes of all that failed on the pull request's head."""
        if pr.mergeable is False:
            conflict = Failure(MERGE_CHECK, "conflict", "dirty", f"conflicts with {base.name}")
            return Digest(pr.number, pr.head, (conflict,))
        return Digest(
            pr.number, pr.head, tuple(self._failure(check, base) for check in pr.checks.checks if check.failed)
        )

    def _failure(self, check: Check, base: Base) -> Failure:
        found = self._findings(check)
        triage, reason = self._classify(check, found, base)
        ids = (check.url, check.run_id, check.job_id)
        return Failure(check.name, check.conclusion, triage, reason, *ids, found.tests, found.errors, found.repro)

    def _classify(self, check: Check, found: Findings, base: Base) -> tuple[TriageClass, str]:
        if found.infra:
            return "infra", found.infra
        finished = (c for commit in base.commits for c in commit.named(check.name) if c.state in ("success", "failure"))
        on_base = next(finished, None)
        if on_base and on_base.failed and found.tests and set(found.tests) <= set(self._findings(on_base).tests):
            return "main", f"the same tests fail on {base.name}"
        return "real", "code failure"

    def _findings(self, check: Check) -> Findings:
        try:
            return read_log(self._forge.job_log(check.job_id)) if check.job_id else Findings()
        except NotFound as error:
            return Findings(errors=(str(error),))
