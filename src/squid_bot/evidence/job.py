"""The program that makes an edit's trials, in a checkout of its head. It measures, and judges nothing."""

import os
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from squid_bot.evidence.containment import own_program
from squid_bot.evidence.edit import Edit, FileChange
from squid_bot.evidence.measuring.experiment import Experiment
from squid_bot.evidence.measuring.measurements import Measurements
from squid_bot.evidence.measuring.new_tests import try_the_new_tests
from squid_bot.evidence.measuring.old_tests import try_the_old_tests
from squid_bot.evidence.measuring.proof import try_mutants, try_the_old_code
from squid_bot.evidence.reading.changes import Changes
from squid_bot.evidence.workbench import Recipe, Trial, Workbench

PROGRAM = own_program(__name__)
RESULT_MARK = b"\nsquid-bot measured: "


class Order(Struct, frozen=True):
    changes: list[tuple[bytes, FileChange]]  # a file's name need not be text
    paths: list[bytes]
    recipe: Recipe
    wants_proof: bool
    cache: str

    @classmethod
    def of(cls, edit: Edit, recipe: Recipe, wants_proof: bool, cache: Path) -> "Order":
        changes = [(os.fsencode(path), change) for path, change in edit.changes.items()]
        return cls(changes, list(map(os.fsencode, edit.paths)), recipe, wants_proof, str(cache))


class Result(Struct, frozen=True):
    measurements: Measurements
    trials: dict[str, Trial]  # for the cache, which the tests themselves must not be able to write


def carry_out(order: Order, root: Path, env: dict[str, str]) -> Result:
    paths = set(map(os.fsdecode, order.paths))
    originals: dict[str, bytes | None] = {}

    def read(path: str) -> bytes | None:
        if path not in originals:
            originals[path] = (root / path).read_bytes() if path in paths and (root / path).is_file() else None
        return originals[path]

    edit = Edit({os.fsdecode(path): change for path, change in order.changes}, paths, read, order.recipe.command)
    bench = Workbench(root, edit, order.recipe, env, Path(order.cache))
    experiment = Experiment(Changes(edit), bench, order.wants_proof)
    suite = try_the_old_tests(experiment)
    if not experiment.found.trouble:
        own, only = try_the_new_tests(experiment, suite)
        if order.wants_proof:
            try_the_old_code(experiment, suite, own, only)
            try_mutants(experiment, suite, own, only)
    experiment.found.seconds = bench.seconds
    return Result(experiment.found, bench.worth_keeping)


def main() -> None:
    order = msgspec.msgpack.decode(Path(sys.argv[1]).read_bytes(), type=Order)
    sys.stdout.buffer.write(RESULT_MARK + msgspec.json.encode(carry_out(order, Path.cwd(), dict(os.environ))) + b"\n")


def result_in(log: bytes) -> Result | None:
    _, found, rest = log.rpartition(RESULT_MARK)
    try:
        return msgspec.json.decode(rest.partition(b"\n")[0], type=Result) if found else None
    except msgspec.DecodeError:
        return None
