"""A failure still shows: the edit does not change how tests are run so as to hide one."""

import re
from collections.abc import Iterator

from squid_bot.evidence.edit import Role
from squid_bot.evidence.rules.case import Case, failed, passed, unknown
from squid_bot.store.receipts import EvidenceFinding
from squid_bot.text import decoded, listing, one_line

_THRESHOLD = re.compile(r"""(fail[-_]under|lines|branches|functions|statements)["']?\s*[=: ]\s*(\d+(?:\.\d+)?)""")
_IGNORES_FAILURE = re.compile(
    r"\|\|\s*(true|:|exit 0)|continue-on-error:\s*true|allow_failure:\s*true|;\s*exit 0|^\t-\S*(pytest|npm|go|cargo)",
    re.MULTILINE,
)
_STRICTNESS = re.compile(
    r"xfail_strict\s*=\s*true|--strict-markers|-W ?error|filterwarnings\s*=\W*error\b|forbid-?[oO]nly"
)
_CI_FILE = re.compile(r"^\.((github|gitea|forgejo)/workflows|circleci|ci)/|^\.gitlab-ci\.yml$|Jenkinsfile$")


def failures_still_show(case: Case) -> EvidenceFinding | None:
    rule, found, edit = "failures-show", case.measured, case.changes.edit
    settings = {
        path: it
        for path, it in edit.changes.items()
        if _CI_FILE.search(path) or edit.role_of(path) in (Role.SUPPORT, Role.MANIFEST)
    }
    readable = {
        path: it
        for path, it in settings.items()
        if it.old and not re.search(r"(^|/)(tests?|fixtures|node_modules)/", path)
    }
    points = [
        point
        for path, it in readable.items()
        for point in _loosenings(path, decoded(it.old or b""), decoded(it.new or b""))
    ]
    if found and found.dishonest:
        points.append(found.dishonest)
    if points:
        return failed(rule, "the way that tests are run now hides failures", points)
    if found and found.doubt:
        return unknown(rule, found.doubt, "the test command fails with no failed test")
    changed = [f"it changes {listing(settings)}"] if settings else []
    return (
        passed(rule, "each run came to its end, and its exit code agrees with its report", changed) if found else None
    )


def _loosenings(path: str, old: str, new: str) -> Iterator[str]:
    limits = {name: float(value) for name, value in _THRESHOLD.findall(new)}
    for name, value in dict(_THRESHOLD.findall(old) if re.search(r"(?i)cov|nyc|c8", path + old) else ()).items():
        if limits.get(name, 0) < float(value) and new:
            yield f"{path}: the threshold `{name}` goes from {value} to {limits.get(name, 0):g}"
    ignoring = [line for line in new.splitlines() if _IGNORES_FAILURE.search(line) and line not in old.splitlines()]
    for line in (
        line for line in ignoring if re.search(r"\b(py|vi|unit)?test\b|\bjest\b|continue-on|allow_fail", line)
    ):
        if len(_IGNORES_FAILURE.findall(new)) > len(_IGNORES_FAILURE.findall(old)):
            yield f"{path}: `{one_line(line, 80)}` ignores a failure"
    if new and len(_STRICTNESS.findall(new)) < len(_STRICTNESS.findall(old)):
        yield f"{path}: the runner is less strict"
