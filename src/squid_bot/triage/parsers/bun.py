"""`bun test`, which prints each error above the name of its test."""

import re

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import (
    Problem,
    ToolReport,
    any_of,
    every,
    gist,
    grouped,
    javascript_place,
    nearest_before,
    up_to,
    with_slashes,
)

_FILE = r"(?:##\[group\]|::group::)?(\S+[._](?:test|spec)\.[cm]?[jt]sx?):$"
_RESULT = rf"\((?:pass|fail|skip|todo)\) |{_FILE}"


def parse(output: Output) -> ToolReport:
    failed = list(output.grep("(fail) ", r"\(fail\) (.+?)(?: \[[\d.]+m?s\])?$"))
    files = [(number, found[1]) for number, found in output.grep(":", _FILE)] if failed else []
    problems: dict[str, Problem] = {}
    for number, found in failed:
        lines = output.above(number, _RESULT)
        start = next((offset for offset, line in enumerate(lines) if re.match(r"error: |\w*Error: ", line)), None)
        remark = [line for line in output.lines[number + 1 : number + 2] if line.startswith("  ^ ")]
        message = gist(remark or ([] if start is None else up_to(r"\s+at ", lines[start:])))
        file = nearest_before(files, number)
        selector = (file, found[1].replace(" > ", " ")) if file else ()
        # The summary names each test again, under no file.
        problems.setdefault(found[1], Problem(number, message, javascript_place(lines), found[1], selector, lines))
    return ToolReport(list(problems.values()), _repro)


def _repro(tests: list[tuple[str, ...]]) -> str:
    groups = grouped(tests).items()
    return every(["bun", "test", f"./{with_slashes(file)}", "-t", f"^ ?{any_of(names)[1:]}"] for file, names in groups)
