"""What a repository shows of its habits: the checks on its recent merges, and its set-up, lint and test commands."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from squid_bot.fleet.repository import Repository
from squid_bot.forge.model import CommitChecks, PullRequest
from squid_bot.forge.protocol import last_merged
from squid_bot.git.checkout import Checkout
from squid_bot.text import decoded

RECENT = 20


def recently_merged(repository: Repository) -> list[PullRequest]:
    """Into the base branch, newest first, each with the checks of its last head."""
    prs = (repository.forge.pull_request(pull.number) for pull in last_merged(repository.history(), RECENT))
    return [pr for pr in prs if pr.base == repository.forge.base_branch]


@dataclass(frozen=True)
class Habits:
    required: tuple[str, ...] = ()  # ran every time, and passed at least half of the time
    often_red: tuple[str, ...] = ()  # failed on more than half of what was merged anyway


def habits_of(heads: Sequence[CommitChecks]) -> Habits:
    """`heads` are newest first. A check counts from when it first appeared, so a newly added one can be required.

    People merge over failures, and before a check has ended. That does not make the check any less needed.
    """
    checked = [head for head in heads if head.checks]
    names = dict.fromkeys(check.name for head in checked for check in head.checks)
    required, often_red = [], []
    for name in names:
        results = [{check.state for check in head.named(name)} for head in checked]
        since_added = results[: max(age for age, states in enumerate(results) if states) + 1]
        passes, failures = since_added.count({"success"}), sum("failure" in states for states in since_added)
        always_ran = all(states and "skipped" not in states for states in since_added)
        if failures > passes:
            often_red.append(name)
        elif passes and always_ran and len(since_added) >= min(3, len(checked)):
            required.append(name)
    return Habits(tuple(required), tuple(often_red))


@dataclass(frozen=True)
class Toolchain:
    setup: str | None = None
    lint: str | None = None
    test: str | None = None


def guess_toolchain(root: Path) -> Toolchain:
    """For each command, the first source that offers one. A Makefile's word comes before any guess."""
    sources: tuple[Callable[[Path], Toolchain], ...] = (_make, _python, _node, _by_marker)
    guesses = [source(root) for source in sources]
    return Toolchain(
        *(next(filter(None, (vars(it)[part] for it in guesses)), None) for part in ("setup", "lint", "test"))
    )


def _read(root: Path, *names: str) -> str:
    paths = (root / name for name in names)
    return "\n".join(decoded(path.read_bytes()) for path in paths if path.is_file())


def _make(root: Path) -> Toolchain:
    targets = set(re.findall(r"^(lint|test)\s*:(?!=)", _read(root, "Makefile", "GNUmakefile"), re.MULTILINE))
    return Toolchain(**{target: f"make {target}" for target in targets})


def _python(root: Path) -> Toolchain:
    settings = _read(root, "pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini")
    has_tests = any(any(root.glob(f"{folder}test_*.py")) for folder in ("", "*/", "*/*/"))
    setup, run = ("uv sync", "uv run ") if (root / "uv.lock").exists() else (None, "")
    uses_ruff = "[tool.ruff" in settings or any(root.glob("*ruff.toml"))
    lint = "ruff check ." if uses_ruff else "flake8" if "[flake8]" in settings or (root / ".flake8").exists() else None
    needs_path = not setup and "pythonpath" not in settings and any(root.glob("src/*/__init__.py"))
    test = f"{run}pytest -q" + (" -o pythonpath=src" if needs_path else "")
    return Toolchain(setup, lint and run + lint, test if has_tests or "pytest" in settings else None)


def _node(root: Path) -> Toolchain:
    try:
        scripts = dict(json.loads(_read(root, "package.json"))["scripts"])
    except (ValueError, LookupError, TypeError):
        return Toolchain()
    installs = {
        "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
        "yarn.lock": "yarn install --frozen-lockfile",
        "package-lock.json": "test -d node_modules || npm ci",  # which alone would delete the packages that are lent
    }
    lock = next((lock for lock in installs if (root / lock).exists()), "")
    tool = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}.get(lock, "npm")
    setup = installs[lock] if lock and _is_tracked(root, lock) else f"{tool} install"
    usable = [name for name in ("lint", "test") if name in scripts and "no test specified" not in str(scripts[name])]
    return Toolchain(setup, **{name: f"{tool} run {name}" for name in usable})


def _is_tracked(root: Path, name: str) -> bool:
    """Otherwise a clean checkout lacks it. Libraries often leave their lock file out."""
    checkout = Checkout.containing(root)
    return checkout is None or bool(checkout.git("ls-files", "--", str(root / name)))


def _by_marker(root: Path) -> Toolchain:
    markers = {
        "Cargo.toml": Toolchain(lint="cargo clippy", test="cargo test"),
        "go.mod": Toolchain(lint="go vet ./...", test="go test ./..."),
        "gradlew": Toolchain(test="./gradlew test"),
        "pom.xml": Toolchain(test="mvn -B test"),
        ".rspec": Toolchain(setup="bundle install", test="bundle exec rspec"),
    }
    return next((toolchain for marker, toolchain in markers.items() if (root / marker).exists()), Toolchain())
