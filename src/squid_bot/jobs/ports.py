"""Lends each job a range of ports that no other of this user's jobs has, in any repository."""

import os
from pathlib import Path

from squid_bot.config.source import home
from squid_bot.errors import Refused
from squid_bot.files import locked
from squid_bot.jobs.job import Job

FIRST_PORTS = range(20000, 32000, 100)  # below the kernel's own range


def lease_ports(job: Job) -> int:
    """The first of the range. A lease is a link to the job's folder, and ends with the job."""
    folder = Path(home(), "ports")
    with locked(folder / "lock"):
        # The longest unused first, as a server that outlives its run may still hold a port.
        leases = sorted((folder / str(port) for port in FIRST_PORTS), key=_leased_at)
        from_an_earlier_try = [lease for lease in leases if lease.exists() and lease.samefile(job.folder)]
        for lease in from_an_earlier_try or leases:
            if from_an_earlier_try or not lease.exists() or Job(lease).state() in ("finished", "lost"):
                lease.unlink(missing_ok=True)
                os.symlink(job.folder, lease)
                return int(lease.name)
    raise Refused(f"all {len(FIRST_PORTS)} ranges of ports are lent to jobs; see {folder}")


def _leased_at(lease: Path) -> float:
    return lease.lstat().st_mtime if lease.is_symlink() else 0
