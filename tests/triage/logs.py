"""Logs for the tests, framed as GitHub Actions frames them, and their digests."""

from textwrap import dedent

from squid_bot.config.schema import Config
from squid_bot.triage.classify import failure_in
from squid_bot.triage.findings import read_log
from squid_bot.triage.model import Digest, render

CHECKOUT = "/home/runner/work/shop/shop"


def step(script, output="", exit_code=1):
    echo = "".join(f"\x1b[36;1m{line}\x1b[0m\n" for line in script.splitlines())
    ending = f"##[error]Process completed with exit code {exit_code}.\n" if exit_code else ""
    header = f"##[group]Run {script.splitlines()[0]}\n{echo}shell: /usr/bin/bash -e {{0}}\n##[endgroup]\n"
    return header + dedent(output).strip("\n") + "\n" + ending


def job(*steps):
    text = f"Current runner version: '2.335.1'\n{''.join(steps)}Post job cleanup.\nCleaning up orphan processes"
    return "".join(f"2026-01-02T03:04:05.6789012Z {line}\n" for line in text.split("\n"))


def pytest_log(*tests, error="assert 28 == 29"):
    summary = "\n".join(f"FAILED {test} - {error}" for test in tests)
    return job(step("pytest", f"=== short test summary info ===\n{summary}\n=== {len(tests)} failed in 0.31s ==="))


def findings(log):
    return read_log([log if isinstance(log, bytes) else log.encode()])


def failure(log, check="test", config=None):
    return failure_in(findings(log), check, config or Config(), None)


def failure_of(script, output):
    return failure(job(step(script, output)))


def text_of(found):
    return render(Digest(None, None, (found,)))
