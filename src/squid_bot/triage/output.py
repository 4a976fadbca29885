"""One step's output as the parsers see it, with a runner's paths made relative to the repository's root."""

import re
from collections.abc import Iterator
from itertools import islice

from squid_bot.redaction import without_private_keys
from squid_bot.triage.logs import LoggedStep, without_relay_prefixes

MAX_MATCHES = 5000  # of one pattern
MAX_LINES = 100_000
_FLAG = "##[error]"
_STEP_END = r'Process completed with exit code|The command ".*exited with|ERROR: Job failed'
_PNPM_FOLDER = r"\n([\w./-]{1,200}):\n\W{0,3}ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL"

# How the checkout's path ends on each service.
_CHECKOUT = re.compile(
    r"""[/\\](?:
        (?:_?work|__w|a)[/\\]([\w.-]{1,100})[/\\]\1     # GitHub
      | (?:_?work|__w|a)[/\\]\d{1,3}[/\\]s              # Azure
      | github/workspace
      | travis/build/[\w.-]{1,100}/[\w.-]{1,100}
      | (?:circleci|root)/(?:project|repo)
      | buildkite(?:-agent)?/builds(?:/[\w.-]{1,100}){3}
      | (?<![\w.-]/)builds/[\w.-]{1,100}/[\w.-]{1,100}  # GitLab
      | (?:jenkins|jenkins_home|jenkins/agent)/workspace/[\w.@-]{1,100}
      | worktrees/(?:checks|verify)-[\w.-]{1,100}       # the local forge
    )(?![\w.-])""",
    re.VERBOSE,
)
_PATH_START = re.compile(r"(?:[A-Za-z]:)?(?:[/\\][\w.@+-]{1,100}){0,20}$")
_NOT_OURS = re.compile(
    r"site-packages|dist-packages|node_modules|[/\\]lib[/\\]python\d|pkg/mod/|\.cargo/|/rustc/|/gems/|hostedtoolcache"
    r"|^(?:node:|internal/.*\.js$|<|/usr/|/opt/)"
)


class Output:
    def __init__(self, step: LoggedStep, root: str | None = None) -> None:
        self.script = relative_to_checkout(step.script, root) if step.script else None
        self.text = relative_to_checkout(without_relay_prefixes(without_private_keys(step.output)), root)
        marked = self.text.split("\n")
        marked[MAX_LINES // 2 : -MAX_LINES // 2] = []
        self.flagged = {number for number, line in enumerate(marked) if line.startswith(_FLAG)}
        self.lines = [line.removeprefix(_FLAG) for line in marked]
        self._pnpm_folders = re.findall(_PNPM_FOLDER, self.text)

    def grep(self, needle: str, pattern: str, limit: int | None = MAX_MATCHES) -> Iterator[tuple[int, re.Match[str]]]:
        """Each line that holds `needle` and starts with `pattern`, with its number. The needle makes it fast."""
        if needle not in self.text:
            return iter(())
        match = re.compile(pattern).match
        found = ((number, match(line)) for number, line in enumerate(self.lines) if needle in line)
        return islice(((number, matched) for number, matched in found if matched), limit)

    def below(self, number: int, until: str, limit: int = 200) -> list[str]:
        """The lines after this one, up to the first that starts with `until`."""
        stops = re.compile(f"{until}|{_STEP_END}").match
        lines = self.lines[number + 1 : number + 1 + limit]
        return lines[: next((offset for offset, line in enumerate(lines) if stops(line)), limit)]

    def above(self, number: int, until: str, limit: int = 200) -> list[str]:
        """The lines before this one, back to the nearest that starts with `until`."""
        stops = re.compile(until).match
        lines = self.lines[max(0, number - limit) : number]
        return lines[next((offset for offset in range(len(lines), 0, -1) if stops(lines[offset - 1])), 0) :]

    def option(self, pattern: str) -> str | None:
        """A part of the step's script, such as a flag that the repro needs too."""
        found = re.search(pattern, self.script or "")
        return found[0] if found else None

    def folder(self, hint: str | None = None) -> str | None:
        """Where the tool ran, if not at the root: by the tool's own word, its launcher's, or the script's `cd`."""
        launched = [found[1] for _, found in self.grep("@", r"> \S+@\S* [\w:-]+ (\S+)$")]
        moves = re.findall(r"(?:^|[;&(] ?)(?:cd|pushd) +(\"[^\"$\n]+\"|'[^'\n]+'|[\w./-]+)", self.script or "", re.M)
        moved = "/".join(move.strip("\"'") for move in moves)
        candidates = [hint, *self._pnpm_folders[:1], *launched[-1:], moved]
        chosen = next((folder for folder in candidates if folder and is_inside(folder)), ".")
        return None if chosen == "." else chosen.replace("\\", "/")


def relative_to_checkout(text: str, root: str | None = None) -> str:
    """`root` is where the checkout was, for a log that was not made on a service."""
    for folder in filter(None, [_checkout_in(text), root]):
        text = re.sub(rf"{re.escape(folder)}(?:([/\\])|(?![\w.-]))", lambda found: "" if found[1] else ".", text)
    return re.sub(r"file://(?=[\w.])", "", text)


def is_ours(path: str) -> bool:
    """Whether a file in a stack trace is the project's, and not a library's."""
    return not _NOT_OURS.search(path)


def is_inside(path: str) -> bool:
    return not re.match(r"[/\\~$-]|[A-Za-z]:|\.\.", path)


def _checkout_in(text: str) -> str | None:
    if not (end := _CHECKOUT.search(text)):
        return None
    start = _PATH_START.search(text[max(0, end.start() - 300) : end.start()])
    return (start[0] if start else "") + end[0]
