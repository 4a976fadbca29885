"""Framing, cleaning and size."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from squid_bot.triage import logs
from squid_bot.triage.findings import Unreadable, read_log
from tests.triage.logs import failure, findings, job, pytest_log, step, text_of
from tests.triage.test_parsers import SAMPLES

ERROR = "a.c:3:5: error: 'n' undeclared"
DECOY = "b.c:1:1: error: only a probe"
SERVICES = {
    "github": job(step("./configure", f"##[error]{DECOY}", 0), step("make all", ERROR), step("ls", DECOY, 0)),
    "travis": (
        f'$ ./configure\n{DECOY}\nThe command "./configure" exited with 0.\ntravis_time:start:0d3f\r\x1b[0K$ make all\n'
        f'{ERROR}\nThe command "make all" exited with 2.\n$ cat log\n{DECOY}\nDone. Your build exited with 1.\n'
    ),
    "gitlab": (
        f"section_start:1:step_script\r\x1b[0K$ ./configure\n{DECOY}\n\x1b[32;1m$ make all\x1b[0;m\n{ERROR}\n"
        f"Running after_script\n$ cat log\n{DECOY}\nERROR: Job failed: exit code 2\n"
    ),
    "circleci": (
        f"#!/bin/bash -eo pipefail\n./configure\n{DECOY}\n#!/bin/bash -eo pipefail\nmake all\n{ERROR}\n"
        "Exited with code exit status 2\n"
    ),
    "azure": (
        f"##[section]Starting: Probe\n{DECOY}\n##[section]Starting: Build\nScript contents:\nmake all\n{ERROR}\n"
        f"##[error]Bash exited with code '2'.\n##[section]Starting: Upload\n{DECOY}\n"
    ),
    "jenkins": "".join(
        f"[2026-01-02T03:04:05.678Z] {line}\n"
        for line in (
            *("[Pipeline] sh", "+ ./configure", DECOY, "+ make all", ERROR, "+ rm -r tmp"),
            *("ERROR: script returned exit code 2", "Finished: FAILURE"),
        )
    ),
    "buildkite": "".join(
        f"\x1b_bk;t=1745322210700\x07{line}\r\n"
        for line in ("$ git fetch", DECOY, "$ make all", ERROR, "🚨 Error: The command exited with status 2", DECOY)
    ),
}
CLEAN = pytest_log("tests/test_dates.py::test_leap_day")
SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.replace("2026", "\ufeff2026"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "nul": CLEAN.replace("FAILED", "FAI\0LED"),
    "colour": CLEAN.replace("test_leap", "\x1b[1mtest_\x1b[0mleap"),
    "spelled colour": CLEAN.replace("test_leap", "^[[1mtest_^[[0mleap"),
    "gh run view": "".join(f"test\tRun pytest\t{line}\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("log", SERVICES.values(), ids=SERVICES)
def test_only_the_failing_step_is_read(log):
    found = findings(log)
    assert (found.failed, found.errors, found.repro) == (True, (ERROR,), "make all")


@pytest.mark.parametrize("log", SAVED_AS.values(), ids=SAVED_AS)
def test_how_a_log_was_saved_changes_nothing(log):
    assert findings(log) == findings(CLEAN)


def test_how_the_bytes_arrive_changes_nothing():
    data = job(step("make", "✖ naïve error: no")).encode()
    assert read_log(data[at : at + 1] for at in range(len(data))) == findings(data)


def test_a_scripts_own_words_are_not_errors():
    script = "echo 'error: No space left on device' > decoy\nmake all"
    found = failure(job(step(script, "rule broken")))
    assert (found.triage, found.errors, found.repro) == ("real", ("rule broken",), script)


def test_a_group_that_a_script_opens_is_not_a_step():
    found = findings(job(step("./ci.sh", f"{ERROR}\n##[group]Run clean-up\nremoved 3 files\n##[endgroup]")))
    assert (found.errors[0], found.repro) == (ERROR, "./ci.sh")


@pytest.mark.parametrize(
    "log",
    [
        job(step("pytest", "Traceback (most recent call last):\nOSError: connection refused\n3 passed", 0)),
        job(step("./configure", f"##[error]{DECOY}", 0)),
        "ValueError: logged by a test\n===== 3 passed in 0.1s =====\n",
        f"$ make\n{DECOY}\nJob succeeded\n",
    ],
)
def test_a_passing_log_has_no_failure(log):
    assert not findings(log).failed


def test_a_truncated_log_says_so():
    found = failure(CLEAN[: CLEAN.index("##[error]")])
    assert found.tests == ("tests/test_dates.py::test_leap_day",)
    assert "ends early" in found.reason


@pytest.mark.parametrize("noise", ["compiling a module", "Error: logged by a test, and harmless"])
def test_a_failure_in_the_middle_of_a_huge_step_is_kept(monkeypatch, noise):
    for name in ("TAIL_CHARS", "MIDDLE_CHARS", "HEAD_CHARS"):
        monkeypatch.setattr(logs, name, 20_000)
    filler = f"{noise}\n" * (600_000 // len(noise))
    found = findings(step("./gradlew test", f"{filler}CartTest > adds() FAILED\n    wrong total\n{filler}"))
    assert (found.tests, found.errors) == (("CartTest > adds()",), ("wrong total",))


def test_one_endless_line_hides_nothing_after_it():
    found = read_log([*[b"x" * 1_000_000] * 50, f"\n{ERROR}\n".encode()])
    assert found.errors == (ERROR,)


def test_many_long_failures_fit_in_4000_bytes():
    tests = [f"tests/test_{n}.py::test_{'é' * 150}[{n}]" for n in range(250)]
    found = failure(pytest_log(*tests))
    text = text_of(found)
    assert len(text.encode()) <= 4000
    assert "and 240 more" in text
    assert "assert 28 == 29 (250 times)" in text
    assert found.repro.count("::") + found.repro_omits == 250
    assert f"leaves out {found.repro_omits} of the tests" in text


KNOWN_LINES = sorted({line.removeprefix(" " * 8) for sample in SAMPLES.values() for line in sample.output.split("\n")})
FRAMING_LINES = sorted({line for log in SERVICES.values() for line in log.split("\n")})
PIECES = [" ", "a", ".", "/", ":", "1", "(", "[", "_ ", " - ", " > ", "a.", "a/", ":1", "=", "\t", '"', "é", "\x1b["]


@st.composite
def damaged_lines(draw):
    """A line that starts as some tool's does, then repeats a piece: what makes a careless pattern backtrack."""
    line = draw(st.sampled_from(KNOWN_LINES + FRAMING_LINES))
    cut = draw(st.integers(0, len(line)))
    stuffing = draw(st.sampled_from(PIECES)) * draw(st.sampled_from([0, 0, 1, 400]))
    return line[:cut] + stuffing + draw(st.sampled_from([line[cut:], ""]))


@settings(max_examples=150)
@given(st.lists(damaged_lines() | st.text(max_size=30), max_size=40))
def test_any_text_gives_a_small_and_inert_digest(lines):
    try:
        text = text_of(failure("\n".join(lines)))
    except Unreadable:
        return
    assert len(text.encode()) <= 4000
    assert "\x1b" not in text
