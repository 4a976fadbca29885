"""Say whether this machine can take more work: GREEN, YELLOW or RED."""

import argparse
import json
import sys

from squid_bot import __version__
from squid_bot.cli.exits import exit_code_of
from squid_bot.config.source import find_config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.host.box import read_box


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("box-status", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--version", action="version", version=f"squid-bot {__version__}")
    options = parser.parse_args(arguments)
    sys.exit(exit_code_of("box-status", lambda: _report(options.json)))


def _report(as_json: bool) -> None:
    box = read_box(load_host_settings(find_config(".")))
    if as_json:
        print(json.dumps(box.as_dict()))
    else:
        print(": ".join(filter(None, [box.verdict, "; ".join(box.reasons)])))
        print(f"heavy slots {box.slots_held}/{box.slots} held  free for new heavy work: {box.free_slots}")
