"""What the last release left, mid-flight, carries on under this one."""

import json
import os

import pytest

from tests.support.fleet import files_on
from tests.support.tools import tool

ANSWERED = 'grep -q "owner [a]nswered" "$SQUID_BOT_BRIEF"'


@pytest.fixture
def old(repo):
    program = tool("release/env/bin/squid-bot")

    def run(*arguments):
        result = repo.run(
            *arguments, program=program, env={**os.environ, "PATH": f"{program.parent}:{os.environ['PATH']}"}
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def keys_of(value, place=""):
    if isinstance(value, dict):
        return {it for key, inner in value.items() for it in (f"{place}.{key}", *keys_of(inner, f"{place}.{key}"))}
    return {it for inner in value for it in keys_of(inner, place)} if isinstance(value, list) else set()


def test_a_fleet_in_mid_flight_carries_on_and_its_json_keeps_its_keys(repo, old, tmp_path):
    repo.configure(promoter="max_workers = 4")
    hook = repo.path / ".git/hooks/pre-receive"
    repo.write({"held.txt": "in the way of the merge", hook: "#!/bin/sh\n! grep -q issue-4\n"})
    hook.chmod(0o755)
    for script in (
        "echo done > merged.txt",
        "echo approved > held.txt",
        f"if {ANSWERED}; then echo second >> parked.txt; else echo first > parked.txt; comms-bot ask Which?; fi",
        "echo interrupted > refused.txt",
    ):
        old("issue", "add", "Edit", "--body", f"RUN {script}")
    old("up", "--until-idle")
    old(
        "issue", "add", "Edit", "--body", f"RUN until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo late > flying.txt"
    )
    old("promoter-bot", "tick")
    pr = str(json.loads(old("issue", "show", "2", "--json"))["pr"])
    queries = [
        *(
            ["status"],
            ["inbox"],
            ["why", "2"],
            ["issue", "list"],
            ["issue", "show", "2"],
            ["pr", "list"],
            ["logs", "1"],
        ),
        *(["pr", "show", pr], ["pr", "diff", pr], ["handoff", "show", "1"], ["doctor", "--quick"], ["lesson", "list"]),
        *(["promoter-bot", "queue"], ["promoter-bot", "scorecard"], ["integrase-bot", "status"], ["ci-digest", pr]),
        *(["comms-bot", "digest"], ["flake-history"], ["box-status"]),
    ]
    before = [
        keys_of(json.loads(repo.run(*query, "--json", program=tool("release/env/bin/squid-bot")).stdout))
        for query in queries
    ]

    after = [keys_of(json.loads(repo.run(*query, "--json").stdout)) for query in queries]
    assert [sorted(old_keys - new_keys) for old_keys, new_keys in zip(before, after, strict=True)] == [[]] * len(
        queries
    )
    questions = repo.json("inbox")
    assert sorted(question["number"] for question in questions) == [3, 4]

    hook.unlink()
    (repo.path / "held.txt").unlink()
    (tmp_path / "go").touch()
    for question in questions:
        repo.squid("answer", question["id"], "retry")
    repo.up()

    assert {"merged.txt", "held.txt", "refused.txt", "flying.txt"} <= files_on(repo)
    store = repo.project().store
    assert (repo.show("parked.txt"), len(store.runs.all()), store.questions.live()) == ("first\nsecond", 6, {})
