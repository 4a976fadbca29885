"""Trials on disk, each under the digest of its tree and recipe."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from squid_bot.clock import DAY
from squid_bot.evidence.workbench import Trial
from squid_bot.files import write_atomically

KEEP_SECONDS = DAY  # what is installed on the machine may change, and no digest shows that


def keep(trials: Mapping[str, Trial], folder: Path) -> None:
    for key, trial in trials.items():
        if re.fullmatch(r"[0-9a-f]{64}", key) and not (folder / key).exists():
            write_atomically(folder / key, msgspec.json.encode(trial))


def prepared(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in folder.iterdir():
        with suppress(FileNotFoundError):  # another process has just pruned it
            if file.stat().st_mtime < time.time() - KEEP_SECONDS:
                file.unlink()
    return folder
