"""What it means to run as a heavy job: a slot, a share of the cores, and low priority."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from squid_bot.config.supervisor import HostSettings
from squid_bot.host.slots import Pool, cores

HOLDER = "SQUID_BOT_HEAVY_JOB"


@contextmanager
def heavy_slot(settings: HostSettings, label: str) -> Iterator[dict[str, str]]:
    """Holds a slot for this process and its children, and yields the variables to give them."""
    if HOLDER in os.environ:  # a nested call already has its slot
        yield {}
        return
    pool = Pool(settings)
    slot = pool.acquire()
    try:
        os.nice(10)
        share = str(max(1, cores() // max(1, pool.held())))
        yield {HOLDER: label, "SQUID_BOT_CORES": share, "GG_JOB_CORES": share, **pool.as_environment()}
    finally:
        os.close(slot)
