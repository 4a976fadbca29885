"""Finds the steps that failed, by the way that each CI service frames its logs."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from squid_bot.triage.logs.excerpt import Excerpt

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
