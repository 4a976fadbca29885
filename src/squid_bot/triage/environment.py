"""Whether a step failed because of its environment.

Calling a real failure infra is the worse mistake, so a word such as "timeout" somewhere in a log proves nothing. The
evidence must be in the error itself, and nothing else may have gone wrong.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from squid_bot.triage.key_lines import is_boilerplate, weight
from squid_bot.triage.output import Output
from squid_bot.triage.parsers.report import Problem

LOOK_BACK = 150  # lines from the end of a step
MOST_ECHOES = 8  # lines in which the programs around a fetch pass its failure on


class Symptom(NamedTuple):
    cause: str
    line: str


STALLED = "a download stalled"
RUNNER_FAILED = "the runner failed"
_RUNNER = (
    r"(?i)The runner has received a shutdown signal|runner.{0,200} lost communication with the server"
    r"|We stopped hearing from agent|The (?:hosted )?runner encountered an error|was not acquired by Runner"
    r"|ERROR: Job failed \(system failure\)(?!.*(?:manifest unknown|not found))|pod failed to come online"
    r"|hudson\.remoting\.(?:ChannelClosed|RequestAborted)Exception|Agent went offline during|AgentOfflineException"
    r"|Exited with status -1 \(agent lost\)|An error occurred while generating the build script"
    r"|GitHub Actions has encountered an internal error"
)
_DISK = r"(?i)No space left on device|ENOSPC(?!.*watchers)|not enough space on the disk|running out of disk space"
_PUBLIC_SERVICE = r"(?i:github|gitlab|pypi|pythonhosted|npmjs|yarnpkg|maven|gradle|crates|docker|huggingface|conda)"
_SERVES_FILES = r"repo|registry|mirror|download|cdn|packages|archive|proxy|releases|artifact|static"
# A name with a dot, or an address outside the private ranges. Any other host is the job's own service.
_ELSEWHERE = r"(?:\b[a-z][\w-]*\.[a-z]{2,}(?:[:/]\S|'| port )|(?<![\d.])(?!10\.|172\.|192\.168\.)\d+(?:\.\d+){3}:\d)"
_NO_SUCH_NAME = r"UnknownHost|ENOTFOUND|no such host|Name or service not known|nodename nor servname|nxdomain"
_NETWORK = (
    # Names
    r"(?i)Temporary failure (?:in name resolution|resolving)|Could ?n.t resolve host:? '?[\w-]+\.|dns error|EAI_AGAIN"
    r"|failed to lookup address|Gem::RemoteFetcher::UnknownHostError|server misbehaving"
    # Any other name may be a typing mistake.
    rf"|^(?=.*(?:{_NO_SUCH_NAME})).*(?:{_PUBLIC_SERVICE}|{_SERVES_FILES})[\w-]{{0,30}}\.[a-z]"
    # Connections
    rf"|^(?=.*(?:refused|No route to host|EHOSTUNREACH|deadline exceeded|connection (?:closed|aborted))).*{_ELSEWHERE}"
    r"|connection (?:reset|timed out|was reset|closed by remote)|ECONNRESET|ETIMEDOUT|ESOCKETTIMEDOUT|socket hang up"
    r"|TLS handshake timeout|i/o timeout|(?:Read|connect|The operation(?: has)?) timed out|Network is unreachable"
    r"|Client\.Timeout exceeded|HttpClient\.Timeout|(?:Failed to|Could not|Unable to) connect to [\w-]+\.[a-z]"
    r"|Remote host (?:closed connection|terminated the handshake)|SSL_ERROR_SYSCALL|trouble with your network"
    r"|ConnectTimeout|ReadTimeout|SocketTimeout|Timed out (?:connecting|while (?:connecting|downloading))"
    # TLS. A certificate that is not trusted is a matter of settings, which no rerun mends.
    r"|(?:SSL|TLS).{0,60}(?:unexpected.eof|EOF occurred|bad.record.mac|non-properly terminated|handshake.{0,9}timed)"
    r"|gnutls_handshake\(\) failed|before secure TLS connection was established"
    # Transfers
    r"|remote end hung up unexpectedly|RPC failed; curl|early EOF|IncompleteRead|stream error: stream ID"
    r"|curl: \((?:18|28|35|52|56)\)|Hash Sum mismatch|Mirror sync in progress|keyserver receive failed"
    r"|Could not get lock /var/lib/(?:dpkg|apt)|Timeout was reached|Connection failed \[IP: "
    # Servers
    r"|Bad Gateway|Service (?:Temporarily )?Unavailable|Gateway Time-?out|Too Many Requests|toomanyrequests"
    r"|(?:HTTP(?:/[\d.]+)?|status(?: code)?|response(?: code)?|HTTP error|return code is)\W{1,3}(?:429|5[02]\d)\b"
    r"|(?:returned error: |HTTP status: |code E|too many )(?:429|50\d)\b|CondaHTTPError: HTTP (?:000|5)"
    r"|API rate limit exceeded|Failed to (?:fetch|download) .* 500 +Internal Server Error"
)
_OWN_SERVICE = (
    r"(?i)localhost|127\.0\.0\.1|0\.0\.0\.0|::1\b|example\.(?:com|org)|\.(?:test|invalid|local)\b[:/'\"]|mock"
)
_RETRYING = (
    r"(?i)retrying(?! \(Retry\(total=0)|will retry|trying again|^\W{0,9}(?:warn(?!ing: Retrying)|w: |info\b|debug\b)"
)
_COMPARISON = r"(?i)\bassert|\bexpect|\bshould\b|\bwant\b| != | == "
_FETCHING = (
    r"(?i)download|fetch|install|resolv|\bpull|clon(?:e|ing)|transfer|retriev|registry|repositor|mirror|upload"
    r"|unable to access|curl|wget|\bgit\b|\bnpm\b|\bpip\b|\bapt\b|docker|https?://|https?connection"
)
# What a tool goes on to say once a download has failed.
_CONSEQUENCE = (
    rf"{_FETCHING}|connect|request|network|socket|\bexit|attempt|retr[yi]|failed to (?:solve|build|get|load)"
    r"|timed? ?out"
    r"|caused by|No matching distribution|Could not find a version|returned a non-zero|job failed|index-pack|sideband"
    r"|^\W*(?:gzip|tar):|subprocess|CalledProcess|command failed|error:$"
)
# What the programs around it say, in whose name it was fetching.
_GIVING_UP = r"(?i)\bfailed\b|abort|\b(?:could not|unable to|cannot) \w+"
_REFUSED = r"\b40[134]\b|(?i:not found|unauthorized|denied|conflict|ERESOLVE|no such file)"
_TESTS_FAILED = r"\b[1-9]\d* (?:failing|failed|failures?|tests? failed)\b|^\W*(?:FAIL|not ok)\b"
_ABOUT_FAULTS = r"(?i)retr(?:y|ies)|time_?out|429|50[0234]|rate_?.?limit|disk|space|offline|unreachable|error|fail"
_OUT_OF_TIME = (
    r"The (?:action|step) .* has timed out|.{0,200}exceeded the maximum (?:execution time|time limit)"
    r"|No output has been received|Too long with no output|ERROR: Job failed: execution took longer"
    r"|Process completed with exit code 124\.|.{0,200}ran longer than the maximum time|Timeout has been exceeded"
)
_DOWNLOADING = r"\s*(?:(?:Get|Ign|Hit|Err):\d+ https?:|Downloading |Receiving objects|\w+: (?:Pulling fs|Downloading))"


def environmental_cause(output: Output, problems: Sequence[Problem]) -> Symptom | None:
    if specific := [problem for problem in problems if not problem.is_summary]:
        explained = list(map(_excuse, specific))
        return explained[0] if all(explained) else None
    ending = [line for line in output.lines[-LOOK_BACK:] if line]
    return runner_fault(ending) or _full_disk(output) or _failed_download(ending) or _stalled_download(ending)


def runner_fault(lines: Iterable[str]) -> Symptom | None:
    line = _find(_RUNNER, lines)
    return Symptom(RUNNER_FAILED, line) if line else None


def ran_out_of_time(lines: Iterable[str]) -> bool:
    return any(map(re.compile(_OUT_OF_TIME).match, lines))


def _excuse(problem: Problem) -> Symptom | None:
    if problem.test and re.search(_ABOUT_FAULTS, problem.test):
        return None
    said = [line for line in problem.message.splitlines() if not re.search(_COMPARISON, line)]
    if line := _find(_DISK, said):
        return Symptom("the disk is full", line)
    if problem.test:
        # A test may reach its own servers and doubles, so the service must be a public one.
        # A program that the test ran, such as an installer, reports in the captured output.
        ran = [line for line in problem.context if re.match(r"(?:E +)?(?:ERROR|error|fatal|npm ERR!):? ", line)]
        compared = re.search(r"(?i)\bassert |\bexpect| != | == ", problem.message)
        said = [] if compared else [line for line in [*said, *ran] if re.search(_PUBLIC_SERVICE, line)]
    line = next((line for line in said if _is_network_fault(line) and re.search(_FETCHING, line)), None)
    return Symptom("a download failed", line) if line else None


def _full_disk(output: Output) -> Symptom | None:
    mentions = (found.string for needle in ("space", "ENOSPC") for _, found in output.grep(needle, ""))
    line = _find(_DISK, (line for line in mentions if not re.search(rf"{_COMPARISON}|✓|\bok\b|passed|test_", line)))
    return Symptom("the disk is full", line) if line else None


def _failed_download(ending: list[str]) -> Symptom | None:
    """A network fault while fetching, after which the step only reports that it could not go on."""
    if _find(_TESTS_FAILED, ending):  # a runner that no parser knows, whose tests cannot be judged one by one
        return None
    if line := _fault_that_ended_it([line for line in ending if not is_boilerplate(line)][-MOST_ECHOES:]):
        return Symptom("a download failed", line)
    for position in reversed(range(len(ending))):
        line = ending[position]
        if _is_network_fault(line):
            nearby = ending[max(0, position - 8) : position + 8]
            later = [line for line in ending[position + 1 :] if not is_boilerplate(line)]
            gave_up = len(later) <= 3 or (len(later) <= 40 and any(map(weight, later)))
            if gave_up and _find(_FETCHING, nearby) and not _find(r"localhost|127\.0\.0\.1", nearby):
                return Symptom("a download failed", line)
        elif _is_another_error(line):
            return None
    return None


def _fault_that_ended_it(last_words: list[str]) -> str | None:
    """An error of the network, after which each line says no more than that something gave up."""
    for line in reversed(last_words):
        if _is_network_fault(line) and weight(line) == 2 and re.search(_FETCHING, line):
            return line
        has_its_own_cause = any(re.search(it, line) for it in (_REFUSED, _OWN_SERVICE, r"(?i)\b(?:test|spec)s?\b"))
        if has_its_own_cause or not (re.search(_GIVING_UP, line) or re.search(_CONSEQUENCE, line)):
            break
    return None


def _is_another_error(line: str) -> bool:
    return weight(line) == 2 and bool(re.search(_REFUSED, line) or not re.search(_CONSEQUENCE, line))


def _stalled_download(ending: list[str]) -> Symptom | None:
    if not ran_out_of_time(ending):
        return None
    said = [line for line in ending if not (is_boilerplate(line) or ran_out_of_time([line]))]
    last = [line for line in said if not re.search(r"(?i)attempt|##\[warning|budget|deadline|terminated", line)][-1:]
    return Symptom(STALLED, last[0]) if last and re.match(_DOWNLOADING, last[0]) else None


def _is_network_fault(line: str) -> bool:
    return bool(re.search(_NETWORK, line)) and not any(
        re.search(pattern, line) for pattern in (_OWN_SERVICE, _RETRYING, _COMPARISON)
    )


def _find(pattern: str, lines: Iterable[str]) -> str | None:
    return next(filter(re.compile(pattern).search, lines), None)
