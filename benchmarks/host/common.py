"""What the host's benchmarks share."""

import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(sysconfig.get_path("scripts"))
HEAVY_RUN = str(SCRIPTS / "heavy-run")
BOX_STATUS = str(SCRIPTS / "box-status")


@dataclass(frozen=True)
class Target:
    claim: str
    figure: str
    met: bool | None  # None: it could not be measured here

    def __str__(self) -> str:
        word = {True: "met", False: "MISSED", None: "skipped"}[self.met]
        return f"{word:8}{self.claim}: {self.figure}"


def at_most(claim: str, value: float, limit: float, unit: str = "x") -> Target:
    return Target(f"{claim}, at most {limit:g}{unit}", f"{value:.3f}{unit}", value <= limit)


def environment(folder: Path, slots: int | None = None) -> dict[str, str]:
    """A pool of its own, and none of the caller's settings. Bytecode is cached, as it is in an installed copy."""
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "SQUID_BOT_LOCK_DIR": str(folder / "locks"),
    }
    return variables | ({"SQUID_BOT_HEAVY_SLOTS": str(slots)} if slots else {})
