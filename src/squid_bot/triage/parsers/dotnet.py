"""`dotnet test`, for xUnit, NUnit and MSTest alike."""

import shlex

from squid_bot.triage.logs.output import Output
from squid_bot.triage.parsers.report import Problem, ToolReport, first_match, gist, up_to


def parse(output: Output) -> ToolReport:
    problems = []
    for number, found in output.grep("ailed ", r" *(?:Failed|failed) (.+) [\[(](?:< )?\d[\w .]*[\])]$"):
        lines = output.below(number, r" *(?:[Ff]ailed|[Pp]assed|[Ss]kipped)[ !]|Test Run ")
        if not first_match(r" *(?:Error Message:|at .+ in .+:(?:line )?\d+$)", lines):
            continue
        frame = first_match(r" *at .+ in (.+):(?:line )?(\d+)$", lines)
        message = gist(line for line in up_to(r" *(?:Stack Trace:|at )", lines) if line.strip() != "Error Message:")
        place = f"{frame[1]}:{frame[2]}" if frame else None
        problems.append(Problem(number, message, place, found[1], (found[1].partition("(")[0].strip(),), lines))
    return ToolReport(problems, _repro)


def _repro(tests: list[tuple[str, ...]]) -> str:
    """xUnit prints a test's full name; NUnit and MSTest print only the method's."""
    conditions = (f"FullyQualifiedName{'=' if '.' in name else '~.'}{name}" for (name,) in tests)
    return shlex.join(["dotnet", "test", "--filter", "|".join(conditions)])
