"""The process of an ACP agent's run. It starts the agent first, so that the protocol's slow library loads meanwhile."""

import argparse
import asyncio
import gc
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

LONGEST_MESSAGE = 64 << 20
EXIT_SECONDS = 2


async def run(options: argparse.Namespace, brief: str) -> int:
    process = await asyncio.create_subprocess_exec(*options.command, stdin=PIPE, stdout=PIPE, limit=LONGEST_MESSAGE)
    try:
        gc.disable()  # the library makes a great many objects that all stay, and collecting slows that and the exit
        from squid_bot.agents.acp_bridge import drive

        gc.freeze()
        gc.enable()
        return await drive(process, options, brief)
    finally:
        await end(process)


async def end(process: Process) -> None:
    assert process.stdin
    for ask in (process.stdin.close, process.terminate, process.kill):
        with suppress(ProcessLookupError, asyncio.TimeoutError):
            ask()
            await asyncio.wait_for(process.wait(), EXIT_SECONDS)
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--read-only", "--confined"):
        parser.add_argument(flag, action="store_true")
    for option in ("--resume", "--model"):
        parser.add_argument(option)
    parser.add_argument("command", nargs="+")
    sys.exit(asyncio.run(run(parser.parse_args(), sys.stdin.buffer.read().decode())))


if __name__ == "__main__":
    main()
