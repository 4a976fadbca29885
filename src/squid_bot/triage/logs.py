"""From the bytes of a log to the text of the steps that failed, by the way that each CI service frames its logs.

It works a block at a time, since a loop over lines is too slow.
"""

import codecs
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from squid_bot.redaction import start_of

BLOCK_BYTES = 1 << 18
LINE_LIMIT = 1000  # characters. It also bounds what any pattern can spend on one line
_RAW_LINE_LIMIT = 16 * LINE_LIMIT  # before colours and prefixes are taken off

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,64}[@-~]|[\]_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([A-Z])")
_SPELLED_COLOUR = re.compile(r"\^\[\[[0-9;]{0,32}[mKG]")
_INVISIBLE = bytes([*range(0x09), 0x0B, 0x0C, *range(0x0E, 0x1B), *range(0x1C, 0x20), 0x7F]).replace(b"\x07", b"")
_FOLD_MARK = re.compile(r"(?:travis_(?:fold|time):(?:start|end)|section_(?:start|end)):[^\r\n]{0,300}\r?")
_DATE = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?Z"
# GitHub and Azure; GitLab, which adds a stream's number; Jenkins and TeamCity.
_TIMESTAMP = re.compile(rf"\n(?:{_DATE}(?: \d\d[OE][ +]| )?|\[{_DATE}\] ?|\[\d\d:\d\d:\d\d\] |\d\d:\d\d:\d\d  ?)")
_GH_LINE = re.compile(rf"\n[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t{_DATE}")
_GH_PREFIX = re.compile(r"\n[^\t\n]{1,200}\t[^\t\n]{1,200}\t")

# What a program puts before each line of another program that it runs.
_RELAY_PREFIX = re.compile(
    r"""\n(?:
        \#\d{1,4}[ ]\d{1,5}\.\d{1,3}(?:[ ]|(?=\n))                       # buildx
      | \d{1,5}\.\d{2,3}[ ](?!m?s\b)                                     # buildx, repeating a failed stage
      | [\w.-]{1,60}[-_]\d{1,2}[ ]{1,40}\|[ ]?                           # compose
      | [\w@./-]{1,80}[ :](?:test|build|lint|type-?check)(?::[\w-]{1,30})?:(?:[ ]|(?=\n))  # pnpm, turbo
      | @[\w.-]{1,40}/[\w.-]{1,60}:(?:[ ]|(?=\n))                        # lerna
      | [ ]{1,8}\[(?:junit|javac|java|exec|testng)\][ ]                  # ant
    )""",
    re.VERBOSE,
)

HEAD_CHARS = 1 << 16
TAIL_CHARS = 1 << 21
MIDDLE_CHARS = 1 << 20
GAP = "\n[…]"

# Of a huge step's middle, only what surrounds these is kept. The surer signs have their own allowance, so that
# a program that logs errors as it runs cannot crowd out a failed test.
_SURE_SIGNS = ("FAIL", "panic", "●", "✖", "not ok", "(fail)", " failing\n", "  Failed ", "\nE  ", "\nERROR: ", "___\n")
_LIKELY_SIGNS = ("error:", "error[", ": error ", "Error:", "[ERROR]", "##[error]", "No space left")
_BEFORE, _AFTER = 400, 2000

MAX_FAILED_STEPS = 4
Verdict = Literal["failed", "passed", "unknown", "cut short"]

_BOUNDARY = re.compile(
    r"""\n(?:
        \#\#\[group\]Run[ ](.*)(?=\Z|\n\s{0,80}\1|\n(?:with:|env:|shell:|\#\#\[endgroup))  # GitHub
      | Post[ ]job[ ]cleanup\. | Cleaning[ ]up[ ]orphan[ ]processes
      | \#\#\[section\]Starting:                                                         # Azure
      | \#!/bin/(?:ba)?sh[ ](?:--login[ ])?-eo[ ]pipefail                                 # CircleCI
      | (?P<closes>The[ ]command[ ]".*"[ ](?:failed[ ]and[ ])?exited[ ]with[ ]\d.*)       # Travis
    )""",
    re.VERBOSE,
)
_FAILED = re.compile(
    r"""\n(?:
        \#\#\[error\](?:Process[ ]completed[ ]with[ ]exit[ ]code|The[ ]operation[ ]was[ ]canceled|The[ ]runner[ ]has
                      |The[ ](?:action|step|job)[ ].*(?:timed[ ]out|exceeded)|Executing[ ]the[ ]custom[ ]container)
      | The[ ]command[ ]".*"[ ](?:failed[ ]and[ ])?exited[ ]with[ ][1-9]
      | Error:[ ]Process[ ]completed[ ]with[ ]exit[ ]code                                 # copied from its web page
      | No[ ]output[ ]has[ ]been[ ]received | The[ ](?:job|log)[ ].{0,20}exceeded[ ]the
      | ERROR:[ ]Job[ ]failed                                                             # GitLab
      | Exited[ ]with[ ]code[ ](?:exit[ ]status[ ])?[1-9] | Too[ ]long[ ]with[ ]no[ ]output
      | ERROR:[ ]script[ ]returned[ ]exit[ ]code | Build[ ]step[ ].*[ ]marked[ ]build[ ]as[ ]failure  # Jenkins
      | Finished:[ ](?:FAILURE|UNSTABLE|ABORTED)
      | .{0,3}Error:[ ]The[ ]command[ ]exited[ ]with[ ]status                             # Buildkite
      | Command[ ]exited[ ]with[ ]code[ ]-?[1-9]                                          # AppVeyor
    )""",
    re.VERBOSE,
)
_PASSED = re.compile(
    r"\n(?:Cleaning up orphan processes|Post job cleanup\.|Done\. Your build exited with 0|Job succeeded"
    r"|Finished: SUCCESS|##\[section\]Finishing: Finalize Job|CircleCI received exit code 0|Build success\b)"
)
_JOB_BEGAN = re.compile(r"\n(?:Current runner version: |Running with gitlab-runner |Worker information|Started by )")
_EPILOGUE = re.compile(
    r"\n(?:Running after[_ ]script|Uploading artifacts for failed job|Cleaning up (?:project directory|file based)"
    r"|\[Pipeline\] \{ \(Declarative: Post Actions\))"
)
_GITHUB_HEADER = re.compile(r"\n##\[group\]Run (.*)((?:\n(?!##\[).*){0,1000})\n##\[endgroup\]")
_SCRIPT_ELSEWHERE = re.compile(r"\n(?:Script contents:|#!/bin/(?:ba)?sh .{0,9}-eo pipefail)\n(.+)")
_TRAVIS_ENDING = re.compile(r'\nThe command "(.*)" (?:failed and )?exited with')
_JENKINS_PROMPT = re.compile(r"\n\+ (.+)")
_PROMPTS = (  # what marks the service, and how it echoes a command
    (re.compile(r"\n(?:ERROR: Job failed|.{0,3}Error: The command exited|No output has)"), re.compile(r"\n\$ (.+)")),
    (re.compile(r"\n(?:\[Pipeline\] |Build step ')"), _JENKINS_PROMPT),
)
_COMPLAINT = re.compile(r"FAIL|ERROR|[Ee]rror[:\[]|\d fail|fatal:|not found")


def clean_blocks(chunks: Iterable[bytes]) -> Iterator[str]:
    """Whole lines, each with its newline in front: a pattern that starts with a literal is searched far faster."""
    decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
    unfinished = ""
    for block in _blocks(chunks):
        text = unfinished + decode(block.translate(None, _INVISIBLE))
        cut = text.rfind("\n")
        if cut < 0:  # a progress bar, or a log whose lines end in a bare CR
            cut = text.rfind("\r", 0, -1)
        unfinished = text[cut + 1 : cut + 1 + _RAW_LINE_LIMIT]
        if cut >= 0:
            yield _clean(text[:cut])
    yield _clean(unfinished + decode(b"", True))


def without_relay_prefixes(text: str) -> str:
    return _RELAY_PREFIX.sub("\n", text)


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Of one size, so that the result does not depend on how the bytes arrived."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= BLOCK_BYTES:
            yield bytes(pending[:BLOCK_BYTES])
            del pending[:BLOCK_BYTES]
    yield bytes(pending)


def _clean(lines: str) -> str:
    text = _SPELLED_COLOUR.sub("", _ESCAPES.sub("", f"\n{lines}".replace("\ufeff", "")))
    if "travis_" in text or "section_" in text:
        text = _FOLD_MARK.sub("", text)
    if _GH_LINE.search(text, 0, 4 * LINE_LIMIT):
        text = _GH_PREFIX.sub("\n", text)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").rstrip("\r").replace("\r", "\n")
    each = _TIMESTAMP.sub("\n", text).split("\n")
    return "\n".join([(line if len(line) <= LINE_LIMIT else start_of(line, LINE_LIMIT)).rstrip() for line in each])


class Excerpt:
    """All of a step of ordinary size. Of a huge one: its start, its end, and the signs of failure between."""

    def __init__(self) -> None:
        self._kept: list[str] = []
        self._tail: deque[str] = deque()
        self._tail_size = 0
        self._room = {_SURE_SIGNS: MIDDLE_CHARS // 2, _LIKELY_SIGNS: MIDDLE_CHARS // 2}

    def add(self, lines: str) -> None:
        self._tail.append(lines)
        self._tail_size += len(lines)
        while self._tail_size - len(self._tail[0]) >= TAIL_CHARS:
            oldest = self._tail.popleft()
            self._tail_size -= len(oldest)
            self._kept.append(self._sifted(oldest))

    def text(self) -> str:
        return "".join([*self._kept, *self._tail])

    def _sifted(self, block: str) -> str:
        spans = [] if self._kept else [(0, _line_end(block, HEAD_CHARS))]
        for signs in self._room:
            for sign in signs:
                end = 0
                while self._room[signs] > 0 and (found := block.find(sign, end)) >= 0:
                    start, end = block.rfind("\n", 0, max(1, found - _BEFORE)), _line_end(block, found + _AFTER)
                    spans.append((start, end))
                    self._room[signs] -= end - start
        return _joined(block, sorted(spans))


def _line_end(block: str, position: int) -> int:
    end = block.find("\n", position)
    return len(block) if end < 0 else end


def _joined(block: str, spans: list[tuple[int, int]]) -> str:
    pieces, reached = [], 0
    for start, end in spans:
        pieces += [GAP if start > reached else "", block[max(start, reached) : end]]
        reached = max(reached, end)
    return "".join(pieces)


class LoggedStep(NamedTuple):
    output: str
    script: str | None = None
    action: str | None = None  # what a GitHub step `uses`, in place of a script


class LoggedJob(NamedTuple):
    verdict: Verdict  # the service's own
    steps: list[LoggedStep]  # those that failed; when the log shows none, the last one


def read_job(blocks: Iterable[str]) -> LoggedJob:
    failed: list[str] = []
    last, began, passed = "", False, False
    for text in _split(blocks):
        if _has_failed(text):
            failed[MAX_FAILED_STEPS - 1 :] = [text]  # the first few, and the last
        began = began or bool(_JOB_BEGAN.search(text, 0, 4000))
        if _PASSED.search(text):
            passed = True
        elif text.strip() and not passed:
            last = text
        last = last or text
    if failed:
        return LoggedJob("failed", [_unframed(text) for text in failed])
    if "\nDone. Your build exited with 1" in last:  # Travis, in an excerpt or after a command of several lines
        return LoggedJob("failed", [_unframed(last)])
    return LoggedJob("passed" if passed else "cut short" if began else "unknown", [_unframed(last)])


def _split(blocks: Iterable[str]) -> Iterator[str]:
    step = Excerpt()
    for block in blocks:
        reached = 0
        for boundary in _BOUNDARY.finditer(block):
            cut = boundary.end() if boundary["closes"] else boundary.start()
            step.add(block[reached:cut])
            yield step.text()
            step, reached = Excerpt(), cut
        step.add(block[reached:])
    yield step.text()


def _has_failed(text: str) -> bool:
    if _FAILED.search(text):
        return True
    # A script that passed may still have had lines marked by a problem matcher. An action has no exit code to show.
    return "\n##[error]" in text and not ((header := _GITHUB_HEADER.match(text)) and "\nshell: " in header[2])


def _unframed(text: str) -> LoggedStep:
    """Parts a step's script from its output, where the script's own words would pass for errors."""
    if header := _GITHUB_HEADER.match(text):
        script, is_script, _ = header[2].rpartition("\nshell: ")
        output = text[header.end() :]
        if not is_script and re.fullmatch(r"[\w./-]+@\S+|\./\S*|docker://\S+", header[1]):
            return LoggedStep(output, action=header[1])
        return LoggedStep(output, script.strip() or header[1])
    if echoed := _SCRIPT_ELSEWHERE.search(text, 0, 4000):
        return LoggedStep(text[echoed.end() :], echoed[1])
    if ending := _TRAVIS_ENDING.search(text):
        prompt = text.rfind(f"\n$ {ending[1]}\n")
        return LoggedStep(text if prompt < 0 else text[text.index("\n", prompt + 1) :], ending[1])
    return _after_last_prompt(_without_epilogue(text))


def _without_epilogue(text: str) -> str:
    epilogue = _EPILOGUE.search(text)
    verdict = epilogue and _FAILED.search(text, epilogue.start())
    return text[: epilogue.start()] + text[verdict.start() :] if epilogue and verdict else text


def _after_last_prompt(text: str) -> LoggedStep:
    """For services that only echo each command. What follows the verdict is their clean-up."""
    prompt = next((prompt for service, prompt in _PROMPTS if service.search(text)), None)
    verdict = _FAILED.search(text)
    if not prompt or not verdict or "\nFinished: UNSTABLE" in text:
        return LoggedStep(text)
    text = text[: f"{text}\n".index("\n", verdict.end())]
    echoes = [echo for echo in prompt.finditer(text) if not _is_yarns_echo(text, echo.start())][-50:]
    if not echoes:
        return LoggedStep(text)
    chosen = echoes[-1]
    # `exit 1` and its like only pass on an earlier command's failure, and Jenkins echoes its clean-up too.
    if prompt is _JENKINS_PROMPT or re.match(r"(?:exit|test|\[|if)(?: |$)", chosen[1]):
        ends = [*(echo.start() for echo in echoes[1:]), verdict.start()]
        complained = [echo for echo, end in zip(echoes, ends, strict=True) if _COMPLAINT.search(text, echo.end(), end)]
        chosen = (complained or echoes)[-1]
    is_whole = not chosen[1].endswith("# collapsed multi-line command")
    return LoggedStep(text[chosen.end() :], chosen[1] if is_whole else None)


def _is_yarns_echo(text: str, position: int) -> bool:
    return text.startswith("\nyarn run v", text.rfind("\n", 0, position))
