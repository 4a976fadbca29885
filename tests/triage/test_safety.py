"""Text from a log is data."""

import subprocess
from pathlib import Path

import msgspec
import pytest

from squid_bot.redaction import conceal, redact
from squid_bot.text import fenced
from squid_bot.triage.findings import command_by_rule
from squid_bot.triage.logs import LINE_LIMIT
from tests.triage.logs import failure, failure_of, pytest_log, text_of

SECRET = "Zq7" * 12
LEAKS = [
    f"ghp_{SECRET}",
    f"'ok\\nghp_{SECRET}'",
    f"next=%3Dsk-ant-api03-{SECRET}",
    f"curl -s -u user:{SECRET} https://packages.example",
    f"github_pat_{SECRET}",
    f"glpat-{SECRET}",
    f"sk-ant-api03-{SECRET}",
    f"xoxb-{SECRET}",
    f"npm_{SECRET}",
    f"eyJhbGciOiJI.eyJzdWIi.{SECRET}",
    f"https://user:{SECRET}@packages.example/a",
    f"https://packages.example/a?sig={SECRET}&b=1",
    f"Authorization: Basic {SECRET}",
    f"AWS_SECRET_ACCESS_KEY={SECRET}",
    f'{{"api_key": "{SECRET}"}}',
    f"--password {SECRET}",
    f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n{SECRET}\n-----END RSA PRIVATE KEY-----",
    f"-----BEGIN PRIVATE KEY-----\n{SECRET}",
]
AWKWARD_IDS = ["a.py::test[$(touch pwned)]", 'a.py::test[it\'s "so" `touch pwned`]']


@pytest.mark.parametrize("leak", LEAKS, ids=range(len(LEAKS)))
def test_a_secret_reaches_no_digest(leak):
    assert "Zq7" not in redact(f"before {leak}")
    found = failure_of(f"deploy {leak}", f"Error: refused {leak}")
    assert "Zq7" not in text_of(found) + msgspec.json.encode(found).decode()
    assert redact(redact(leak)) == redact(leak)


@pytest.mark.parametrize("secret", [f"ghp_{SECRET}", "Zq7 is, of course, my password"])
def test_no_half_of_a_secret_is_left_where_a_long_line_is_cut(secret):
    conceal(["Zq7 is, of course, my password"])
    lines = (f"Error: {'.' * before} {secret}" for before in range(LINE_LIMIT - 60, LINE_LIMIT))
    assert [line for line in lines if "Zq7" in text_of(failure_of("deploy", line))] == []


def test_a_secret_is_found_in_a_tests_id_and_across_a_colour():
    found = failure(pytest_log(f"a.py::test[ghp_\x1b[1m{SECRET}]"))
    assert found.tests == ("a.py::test[[redacted]]",)
    assert "Zq7" not in found.repro


@pytest.mark.parametrize(
    "text",
    [
        "token = lexer.next_token2()",
        "SyntaxError: Unexpected token: punctuation",
        "tests/test_token.py::test_secret_v2",
        "GITHUB_TOKEN=$TOKEN",
        "task-runner-with-a-very-long-name at 91c0de4a91c0de4a91c0de4a91c0de4a91c0de4a",
        "git@github.com:owner/repo.git",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


def test_mentions_fences_and_escapes_stay_inert_in_a_comment():
    comment = fenced(text_of(failure_of("make", "error: @everyone\n```\x1b]0;title\x07\x1b[2J\x9b error: ```")))
    fence = comment.splitlines()[-1]
    assert comment.count(fence) == 2
    assert comment.startswith(fence)
    assert "@everyone" in comment
    assert not {"\x1b", "\x07", "\x9b"} & set(comment)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("printf '%s\\n' {tests}", AWKWARD_IDS),
        ("printf '%s\\n' --only={tests}", [f"--only={' '.join(AWKWARD_IDS)}"]),
        ("printf '%s\\n' \"run {tests}\"", [f"run {' '.join(AWKWARD_IDS)}"]),
        ("printf '%s\\n' 'run {tests}'", [f"run {' '.join(AWKWARD_IDS)}"]),
        ("sh -c 'printf \"%s\\n\" {tests}'", AWKWARD_IDS),
        ("bash -ec \"printf '%s\\n' 'run {tests}'\"", [f"run {' '.join(AWKWARD_IDS)}"]),
        ("make -s itest TESTS={tests}", AWKWARD_IDS),
    ],
)
def test_a_test_id_stays_text_in_a_repro_rule(template, words):
    Path("Makefile").write_text("itest:\n\tprintf '%s\\n' $(TESTS)\n")
    command = command_by_rule({"^unit": "false", "^integration": template}, "integration (3.12)", AWKWARD_IDS)
    assert subprocess.run(["sh", "-c", command], capture_output=True, text=True).stdout.splitlines() == words
    assert not Path("pwned").exists()
