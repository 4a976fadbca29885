"""The digest of one saved log. It needs no forge, store or repository."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from squid_bot.config.schema import Config
from squid_bot.triage.classify import as_flaky_tests, as_infra, as_real, failure_of
from squid_bot.triage.findings import Findings, Unreadable, read_log
from squid_bot.triage.logs.cleaning import BLOCK_BYTES
from squid_bot.triage.model import Failure

MAX_BYTES = 1 << 30
_TOO_LARGE = "the log is larger than 1 GiB; digest its end, which `tail -c 100M` gives"


def digest_log(path: Path, check: str, config: Config, root: Path | None = None) -> Failure:
    """For a command that is known to have failed, whatever its log says. `root` is the checkout that it ran in."""
    try:
        with path.open("rb") as file:
            found = read_file(file, root)
    except (Unreadable, OSError) as error:
        found = Findings(errors=(str(error),))
    return failure_in(found, check, config, str(path))


def read_file(file: BinaryIO, root: Path | None = None) -> Findings:
    if os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise Unreadable(_TOO_LARGE)
    return read_log(within_limit(iter(partial(file.read, BLOCK_BYTES), b"")), str(root) if root else None)


def failure_in(found: Findings, check: str, config: Config, where: str | None) -> Failure:
    verdict = as_infra(found) or as_flaky_tests(found, config.shepherd.flaky) or as_real(found)
    return replace(failure_of(check, "failure", found, verdict, config), url=where)


def within_limit(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """For a stream, whose size is known only as it passes."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > MAX_BYTES:
            raise Unreadable(_TOO_LARGE)
        yield chunk
