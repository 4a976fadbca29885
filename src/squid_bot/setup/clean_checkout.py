"""Runs commands on a clean checkout of the base branch, in the sandbox and after `setup`, just as the fleet will."""

import os
from collections.abc import Mapping

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.config.schema import CheckSettings, PromoterSettings
from squid_bot.files import remove_tree
from squid_bot.fleet.repository import Repository
from squid_bot.jobs.preparation import SETUP
from squid_bot.text import listing, one_line
from squid_bot.triage.classify import digest_log


def failures_of(
    commands: Mapping[str, CheckSettings], settings: PromoterSettings, repository: Repository
) -> dict[str, tuple[str, str]]:
    """For each that fails: why, and where its log is."""
    jobs, name = (
        CheckJobs(settings, repository.paths, repository.clone, repository.environment),
        f"doctor-{os.getpid()}",
    )
    repository.paths.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    remove_tree(jobs.job(name).folder)
    jobs.start(name, repository.clone.fetch(repository.forge.base_branch), commands, "doctor")
    try:
        jobs.job(name).wait()
    finally:  # after Ctrl-C, or it would keep its heavy slot
        jobs.job(name).ask_to_stop()
    failures = {}
    for check, (result, log) in jobs.finish(name, list(commands)).items():
        if not (result and result.ok):
            failed = SETUP if result and result.name == SETUP else check
            digest = digest_log(log, failed, repository.config)
            why = listing(digest.tests, 2) or " ".join(digest.errors)  # one message can take several lines
            failures[failed] = one_line(why, 340), str(log)
    return failures
