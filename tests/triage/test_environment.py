import pytest

from tests.triage.logs import failure, failure_of, job, pytest_log, step

RESET = "curl: (56) Recv failure: Connection reset by peer"
SHUTDOWN = "##[error]The runner has received a shutdown signal."
INFRA = {
    "docker's rate limit": "Error response from daemon: toomanyrequests: You have reached your pull rate limit.",
    "a registry's 429": "ERROR: failed to solve: registry.invalid.net: unexpected status: 429 Too Many Requests",
    "git": "fatal: unable to access 'https://github.com/a/b/': Could not resolve host: github.com",
    "npm": "npm error code ECONNRESET\nnpm error network request to https://packages.example/a failed",
    "apt": "E: Failed to fetch http://packages.example/a.deb  503  Service Unavailable\nE: Unable to fetch some",
    "a module proxy": 'a.go:19:2: b@v1: Get "https://packages.example/b.zip": read: connection reset by peer',
    "maven": "[ERROR] Failed to execute goal on project a: Could not transfer artifact b: status code: 502",
    "a full disk": "write /var/lib/blob: no space left on device\nERROR: blob not found",
    "a public name": "Downloading\njava.net.UnknownHostException: github.com",
    "a lost runner": f"compiling\n{SHUTDOWN}",
    "a build tool that passes it on": "fatal: unable to access 'https://code.shop.io/a/': Connection timed out\n"
    "ERROR: 'prepare' failed in lib: abort\nMakefile:3: recipe for target 'all' failed",
    "a refusal": "[error] GET https://files.shop.io/a.jar: java.net.ConnectException: Connection refused",
    "a refusal from an address": "Fetching\nError: connect ECONNREFUSED 104.16.2.35:443",
    "a mirror's name": "Error: fetching a: dial tcp: lookup mirror.shop.io: no such host",
    "a handshake": "error: downloading a.tar: SSL routines::unexpected eof while reading",
    "any 5xx": "** (Mix) Request to https://hex.shop.io/a failed: HTTP status 522",
    "a deadline": "Error: pulling chart https://charts.shop.io/a: context deadline exceeded",
    "a stalled mirror": "Get:5 http://packages.example noble InRelease\n##[error]The action 'apt' has timed out",
}
REAL = {
    "a retry that worked": f"{RESET}\ndownloaded\nError: the schema is invalid",
    "a retry, then a quiet failure": f"{RESET}\n" + "".join(f"+ line {n} differs\nline {n}\n" for n in range(9)),
    "a missing version": "WARNING: Retrying (Retry(total=4)) after Read timed out\nERROR: No matching distribution",
    "a wrong address": f"{RESET}\ncurl: (22) The requested URL returned error: 404\nError: download failed: 404",
    "the job's own server": "curl: (56) Recv failure: Connection reset by peer\nError: http://localhost:80 is down",
    "a compile error beside a fault": f"{RESET}\na.c:3:5: error: 'n' undeclared",
    "a tag that does not exist": "Error response from daemon: manifest for python:9 not found",
    "a hang": "running test_queue\n##[error]The action 'Test' has timed out after 10 minutes.",
    "tests that failed before the runner was lost": f"FAILED a.py::test_sum - assert 1 == 2\n{SHUTDOWN}",
    "an unknown runner's test": "Error: GET https://shop.io gave 503 Service Unavailable\n3 specs, 1 failure",
    "a mistyped host": "Downloading\njava.net.UnknownHostException: shpo.io",
    "its own database": "Installing\nError: connect ECONNREFUSED 172.18.0.2:5432",
    "its own service by name": "docker compose up\nError: connect to db:5432: Connection refused",
    "a fault that was got over": f"{RESET}\nCompiled 12 files\nERROR: 'link' failed: abort",
    "a certificate": "curl: (60) SSL certificate problem: self-signed certificate\nError: download failed",
    "an unknown runner's last word": "Error: GET https://shop.io gave 503 Service Unavailable\nERROR: spec failed",
    "memory": "Killed",
}


@pytest.mark.parametrize("output", INFRA.values(), ids=INFRA)
def test_an_environmental_failure_is_infra_with_its_evidence(output):
    found = failure_of("./ci.sh", output)
    assert found.triage == "infra"
    assert found.reason.partition(": ")[2][:30] in found.errors[0]


@pytest.mark.parametrize("output", REAL.values(), ids=REAL)
def test_words_about_the_environment_do_not_excuse_a_failure(output):
    assert failure_of("./ci.sh", output).triage == "real"


@pytest.mark.parametrize(
    ("test", "error"),
    [
        ("test_client", "assert '429 Too Many Requests from https://github.com' == 'ok'"),
        ("test_retries_on_429", "HTTPError: 429 Too Many Requests for url: https://github.com/a"),
        ("test_client", "HTTPError: 429 Too Many Requests for url: http://127.0.0.1:8000/github"),
    ],
)
def test_a_test_about_http_429_that_fails_is_real(test, error):
    assert failure(pytest_log(f"a.py::{test}", error=error)).triage == "real"


def test_tests_are_excused_only_if_a_public_service_failed_them_all():
    outage = "FAILED a.py::test_clone - HTTPError: 502 Bad Gateway for url: https://github.com/a"
    assert failure_of("pytest", outage).triage == "infra"
    assert failure_of("pytest", f"{outage}\nFAILED a.py::test_sum - assert 1 == 2").triage == "real"


def test_a_fault_in_another_step_excuses_nothing():
    broken = step("make", "Error: the schema is invalid")
    assert failure(job(step("./optional.sh", RESET), broken)).triage == "real"
    assert failure(job(broken, step("./upload.sh", RESET))).triage == "real"


def test_steps_that_fail_after_the_runner_did_are_symptoms():
    assert failure(job(step("make", SHUTDOWN), step("./report.sh", "TypeError: no pod"))).triage == "infra"
