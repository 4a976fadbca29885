"""systemd user units, under which neither a restart nor an OOM-killed job takes the agents down."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from squid_bot.agents.catalog import agents_in
from squid_bot.config.source import APP_ID, APP_KEY_FILE, app_key_file, home, spellings
from squid_bot.errors import UsageError
from squid_bot.files import write_atomically
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import Repository
from squid_bot.jobs.sandbox.home import owners
from squid_bot.programs import run_program
from squid_bot.text import decoded, printable

# The role, and the squid-bot command that it runs.
ROLES = {"fleet": "up", "merger": "run", "worker": "worker", "phone": "comms-bot run", "web": "web"}
# The same, for the roles in which one unit serves all of the box's repositories.
ROLES_FOR_ALL = {"fleet": "up --all", "worker": "worker", "phone": "comms-bot run --all", "web": "web --all"}
# So that the service finds the same programs, server, state and slots as the shell that installed it.
RECORDED = (
    *("PATH", "VIRTUAL_ENV", "XDG_CONFIG_HOME", "GH_HOST", "GITHUB_API_URL", "GITHUB_GRAPHQL_URL", "SQUID_BOT_REPO"),
    *spellings("SQUID_BOT_STATE", "SQUID_BOT_LOCK_DIR", "SQUID_BOT_HEAVY_SLOTS"),
)
_OF_THIS_SESSION = ("HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "XDG_RUNTIME_DIR", "CLAUDE_CODE_ENTRYPOINT")
UNIT = """\
# Written by `squid-bot service install`, which replaces it. Put your changes in a drop-in: systemctl --user edit {name}
[Unit]
Description=squid-bot {role} for {identity}
StartLimitIntervalSec=0

[Service]
WorkingDirectory={folder}
ExecStart={python} -m squid_bot {command}
Environment={variables}
# What jobs get of the shell that installed this. Then your own tokens and keys, as NAME=VALUE lines.
EnvironmentFile=-{recorded_file}
EnvironmentFile=-{environment_file}
Restart=on-failure
RestartSec=30
# A broken config does not mend itself.
RestartPreventExitStatus=2
# Runs and checks outlive the daemon, and the next one adopts them.
KillMode=process
TimeoutStopSec=120
# One job that the kernel kills for memory must not end the unit, nor should systemd-oomd take it whole.
OOMPolicy=continue
ManagedOOMPreference=avoid

[Install]
WantedBy=default.target
"""


def unit_for(repository: Repository | None, role: str) -> tuple[Path, str]:
    """Where it goes, and its text. Without a repository it is for all of them."""
    if repository:
        name, identity, command = _own_name(role, repository.paths.root.name), repository.identity, ROLES[role]
        folder = repository.config_path.parent if repository.config_path else repository.folder
    else:
        name, identity, command = f"squid-bot-{role}.service", "all registered repositories", ROLES_FOR_ALL[role]
        folder = Path("/")  # the home folder may itself be a repository
    variables = {"SQUID_BOT_HOME": home(), **{key: os.environ[key] for key in RECORDED if key in os.environ}}
    if (key_file := app_key_file()) and os.path.isfile(key_file):
        variables |= {APP_ID: os.environ.get(APP_ID, ""), APP_KEY_FILE: key_file}
    text = UNIT.format(
        name=name,
        role=role,
        identity=_literal(identity),
        folder=_literal(str(folder)),
        python=_quoted(sys.executable),
        command=command,
        variables=" ".join(_quoted(f"{key}={value}") for key, value in variables.items()),
        recorded_file=_literal(str(_recorded_file(repository))),
        environment_file=_literal(str(environment_file())),
    )
    return _units_folder() / name, text


def rivals_of(role: str) -> list[str]:
    """Registered repositories' own units, which would fight over the locks with this role's unit for all."""
    roles = (role, "merger") if role == "fleet" else (role,)
    names = (_own_name(it, entry.state) for entry in Registry().all() for it in roles)
    return [name for name in names if (_units_folder() / name).exists()]


def _own_name(role: str, state: str) -> str:
    return f"squid-bot-{role}-{state}.service"


def _units_folder() -> Path:
    return owners(".config/systemd/user")


def environment_file() -> Path:
    return owners(".config/squid-bot/environment")


def _recorded_file(repository: Repository | None) -> Path:
    return environment_file().with_name(f"{repository.paths.root.name if repository else 'fleet'}.environment")


def needed_by_jobs(repository: Repository) -> set[str]:
    """The names of this shell's variables that its jobs get."""
    config = repository.config
    patterns = (*config.promoter.setup_env, *(it for agent in agents_in(config) for it in agent.passed_variables()))
    return repository.environment.inherited(patterns).keys() & os.environ.keys()


def record_for_jobs(repository: Repository | None, needed: Iterable[str]) -> tuple[Path, list[str]]:
    """Proxies, `pass_env` and agents' variables may hold secrets, so they go in a private file and not in the unit."""
    names = sorted({*needed} - {*RECORDED, *_OF_THIS_SESSION, "SQUID_BOT_HOME"})
    escaped = {name: re.sub(r'["\\$`]', r"\\\g<0>", os.environ[name]) for name in names}
    path = _recorded_file(repository)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, os.fsencode("".join(f'{name}="{value}"\n' for name, value in escaped.items())))
    return path, names


def install(path: Path, text: str) -> bool:
    """Whether `systemd-analyze` was there to check it first."""
    if checker := shutil.which("systemd-analyze"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, path.name).write_text(text, encoding="utf-8")
            result = run_program([checker, "verify", "--man=no", f"{folder}/{path.name}"])
        if result.code:
            raise UsageError(f"systemd rejects the unit, so it was not installed: {decoded(result.err).strip()}")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.encode())
    return checker is not None


def _literal(text: str) -> str:
    if "\n" in text or printable(text) != text or text.endswith("\\"):
        raise UsageError(f"a systemd unit cannot hold {text!r}; move the repository to a plainer path")
    return text.replace("%", "%%")


def _quoted(text: str) -> str:
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
