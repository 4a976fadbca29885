"""Say whether this machine can take more work. The answer is GREEN, YELLOW or RED."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator

from squid_bot.box.sensors import GB, Memory
from squid_bot.box.slots import Holder
from squid_bot.box.status import BoxStatus, read_box
from squid_bot.box.tickets import Ticket
from squid_bot.cli.host_tool import Parser, seconds, settings_here, show_notice
from squid_bot.text import one_line, printable

ACCEPTED = {None: ("GREEN", "YELLOW", "RED"), "yellow": ("GREEN", "YELLOW"), "green": ("GREEN",)}


def main(arguments: list[str] | None = None) -> None:
    parser = Parser("box-status", __doc__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--sample", type=seconds, default=1.0, metavar="SECONDS", help="for the busiest list; 0 skips it (default: 1)"
    )
    parser.add_argument("--require", type=str.lower, choices=("green", "yellow"), help="exit 1 if the box is worse")
    parser.run(_report, arguments)


def _report(options: Namespace) -> int:
    show_notice()
    box = read_box(settings_here(), sample_seconds=options.sample)
    print(json.dumps(box.as_dict()) if options.json else render(box, bool(options.sample)), flush=True)
    return 0 if box.verdict in ACCEPTED[options.require] else 1


def render(box: BoxStatus, sampled: bool) -> str:
    now = box.readings
    load = " / ".join(f"{value:.1f}" for value in now.load) if now.load else "unknown"
    lines = [
        one_line(": ".join(filter(None, [box.verdict, "; ".join(box.reasons)]))),
        f"cores {now.cores:.4g}  load {load}  "
        f"cpu-pressure {_percent(now.cpu_pressure)}  mem-pressure {_percent(now.memory_pressure)}",
        _memory(now.memory),
        f"heavy slots {box.slots_held}/{box.slots} held  free for new heavy work: {box.free_slots}",
        *_claims(box),
        *(_busiest(box) if sampled else ()),
        f"disk: io-pressure {_percent(now.io_pressure)} (full {_percent(now.io_full_pressure)})  "
        f"tasks blocked on disk {'unknown' if now.blocked is None else now.blocked}",
        *(f"  {disk.free / GB:.1f} / {disk.total / GB:.1f} GB free at {one_line(disk.folder)}" for disk in now.disks),
    ]
    if box.unknown:
        lines.append(f"unknown here: {', '.join(box.unknown)}; judged by the rest")
    return printable("\n".join(lines))


def _percent(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.2f}%"


def _memory(memory: Memory | None) -> str:
    if memory is None:
        return "memory available unknown"
    available, total, swap = (size / GB for size in (memory.available, memory.total, memory.swap_used))
    return f"memory available {available:.1f} / {total:.1f} GB  swap used {swap:.1f} GB"


def _claims(box: BoxStatus) -> Iterator[str]:
    for holder in box.holders:
        yield f"  slot {holder.slot}: {_job(holder)}"
    for ticket in box.waiting:
        yield f"  {'suspended' if ticket.suspended else 'waiting'}: {_job(ticket)}"
    for ticket in box.locks:
        yield f"{one_line(ticket.resource)} {'held' if ticket.holds else 'awaited'} by: {_job(ticket)}"


def _job(job: Holder | Ticket) -> str:
    if job.since is None:
        return job.label
    minutes, rest = divmod(max(0, int(time.time() - job.since)), 60)
    return f"{one_line(job.label, 60)}  ({minutes}m{rest:02d}s, in {one_line(job.cwd or '?')})"


def _busiest(box: BoxStatus) -> Iterator[str]:
    yield "busiest (cores in use, by worktree or command):"
    for usage in box.top:
        yield f"{usage.cores:7.2f}  {one_line(usage.who)}{'  (waiting for a disk)' if usage.blocked else ''}"
    if not box.top:
        yield "   nothing"
