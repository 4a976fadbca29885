"""A confined agent's own folders. They are new ones, so that nothing it writes reaches the owner's own sessions."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from squid_bot.agents.agent import Agent
from squid_bot.files import write_atomically
from squid_bot.jobs.sandbox.home import JobHome, owners
from squid_bot.jobs.sandbox.policy import Access
from squid_bot.text import parsed_json

LARGEST_SETTINGS = 1 << 20
CLAUDES_STATE = ".claude.json"  # beside its folder, unless a variable has moved that
_NOT_THIS_RUNS_BUSINESS = ("projects", "mcpServers", "githubRepoPaths")


def folder_in(home: JobHome, place: str) -> Path:
    return home.agents_own / place.replace("/", "-")


def access_of(agent: Agent, home: JobHome) -> Access:
    folders = {place: folder_in(home, place) for place in agent.own_folders}
    state = {CLAUDES_STATE: folders[".claude"] / CLAUDES_STATE} if ".claude" in folders else {}
    originals = (path for place in folders for path in _settings(agent, place))  # settings name scripts by these paths
    credentials, listed = agent.credentials(), map(Path, agent.settings.sandbox_readable)
    readable = (*originals, *credentials.readable, *listed)
    return Access(readable, (*folders.values(), *credentials.writable), folders | state)


def fill(agent: Agent, home: JobHome) -> None:
    """With the owner's settings. An earlier run may have had the folders, so nothing in them is followed."""
    for place in agent.own_folders:
        folder = folder_in(home, place)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in _settings(agent, place):
            with suppress(FileExistsError, IsADirectoryError):
                if path.is_dir():
                    (folder / path.name).symlink_to(path)
                elif path.is_file() and path.stat().st_size <= LARGEST_SETTINGS:
                    write_atomically(folder / path.name, path.read_bytes(), mode=path.stat().st_mode & 0o700)
    if ".claude" in agent.own_folders:
        _copy_claudes_state(folder_in(home, ".claude"))


def _settings(agent: Agent, place: str) -> Iterator[Path]:
    found = (path for pattern in agent.settings_files for path in owners(place).glob(pattern))
    return (path for path in found if path.name not in (*agent.login_files, CLAUDES_STATE))


def _copy_claudes_state(folder: Path) -> None:
    """It says who is logged in. It also holds other projects' history and MCP servers' tokens, which stay behind."""
    is_moved = owners(".claude") != Path.home() / ".claude" or (owners(".claude") / CLAUDES_STATE).exists()
    with suppress(OSError, ValueError, AttributeError):
        state = parsed_json(((owners(".claude") if is_moved else Path.home()) / CLAUDES_STATE).read_bytes())
        kept = {name: value for name, value in state.items() if name not in _NOT_THIS_RUNS_BUSINESS}
        write_atomically(folder / CLAUDES_STATE, json.dumps(kept).encode())
