"""Finds a project's test command, and what that comes down to behind make, npm or a script."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from squid_bot.config.schema import CHECK_TIMEOUT_SECONDS, CheckSettings, Config
from squid_bot.evidence.edit import scripts_in
from squid_bot.jobs.commands import shell_line
from squid_bot.text import decoded

Read = Callable[[str], bytes | None]
KNOWN_RUNNER = re.compile(
    r"\b(pytest(-3)?|py\.test|unittest|(jest|vitest)(\.[cm]?js)?|borp|(go|cargo|manage\.py) test)(?![\w/.-])"
    r"|\b(node|tsx)\b.* --test\b"
)
_LINTER = re.compile(r"(\S+ (run|-m) )?(\S*/)?(ruff|flake8|black|isort|pylint|mypy|pyright)\b[^;|&]*")


def command_for_tests(config: Config, read: Read) -> CheckSettings | None:
    """`[evidence] test`, else the first of the checks or `verify` that runs a runner we know."""
    limit = max((check.timeout_seconds for check in config.checks.values()), default=CHECK_TIMEOUT_SECONDS)
    if config.evidence.test:
        return CheckSettings(config.evidence.test, timeout_seconds=limit)
    verify = [CheckSettings(config.shepherd.verify, timeout_seconds=limit)] if config.shepherd.verify else []
    candidates = (*config.checks.values(), *verify)
    return next((it for it in candidates if KNOWN_RUNNER.search(spelled_out(shell_line(it.run), read))), None)


def without_linters(command: str) -> str:
    """They would stop at the marks, and they are the checks' business."""
    steps = command.split("&&")
    return "&&".join(step for step in steps if not _LINTER.fullmatch(step.strip())).strip() or command


def spelled_out(command: str, read: Read) -> str:
    """The command, and the text of each recipe and script that it leads to."""
    texts = [command]
    for text in texts:
        texts += [found for found in dict.fromkeys(_called_by(text, read)) if found not in texts]
    return "\n".join(texts)


def _called_by(text: str, read: Read) -> Iterator[str]:
    for name in re.findall(r"\b(?:npm|pnpm|yarn|bun)(?: -\S+)*(?: run(?:-script)?)?(?: -\S+)* ([\w:.-]+)", text):
        with suppress(ValueError, LookupError, TypeError):
            yield str(json.loads(decoded(read("package.json") or b""))["scripts"]["test" if name == "t" else name])
    for tool, targets in re.findall(r"(?:\b(make|just)|\$\(MAKE\))((?: +[\w=./-]+)+)", text):
        names = ("justfile", "Justfile") if tool == "just" else ("Makefile", "GNUmakefile")
        recipes = _with_variables_filled_in(decoded(b"\n".join(filter(None, map(read, names)))))
        for target in targets.split():
            rule = rf"^{re.escape(target)} *:(?!=)(.*)((?:\r?\n[ \t].*)*)"
            yield from (
                f"{tool or 'make'} {needs.strip()}{recipe}" for needs, recipe in re.findall(rule, recipes, re.M)
            )
    for path in scripts_in(text, read):
        yield decoded((read(path.removeprefix("./")) or b"")[:20_000])


def _with_variables_filled_in(makefile: str) -> str:
    variables = dict(re.findall(r"^(\w+) *[?:]?= *(.*)", makefile, re.MULTILINE))
    return re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], found[0]), makefile)
