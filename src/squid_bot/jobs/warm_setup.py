"""Runs `setup` in a job's own process: on products that it was lent, or so that its products can be kept."""

import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from squid_bot.box import processes
from squid_bot.git.inventory import Inventory, delete_new, fingerprint, walk
from squid_bot.jobs.job import KeepProducts, LentProducts, SetupPlan, StepResult
from squid_bot.jobs.products import Origin, Products, Shelf, is_a_product, place_of
from squid_bot.jobs.reads import Reads

SAMPLE_SIZE = 50
SETTLE_SECONDS = 1
Setup = Callable[[], StepResult]


def run_setup(plan: SetupPlan, root: Path, log: Path, setup: Setup) -> StepResult:
    if isinstance(plan, LentProducts):
        return _on_lent_products(plan, root, log, setup)
    return _keeping_products(plan, root, setup)


def _on_lent_products(plan: LentProducts, root: Path, log: Path, setup: Setup) -> StepResult:
    """A `setup` that fails on them, or leaves out part of its work, starts again without them."""
    products = Products.at(Path(plan.source))
    lent = set(plan.folders)
    before = {path for path, _ in walk(root, lambda folder: folder not in lent)} - lent
    sample = _sample_of(products, root) if products else {}
    logged = log.stat().st_size if log.exists() else 0
    result = setup()
    if result.status != "exited":
        return result
    if products and result.ok and all(os.path.lexists(bytes(root) + b"/" + it) for it in products.origin.also_made):
        if len(sample.items() & _sample_of(products, root).items()) < len(sample) / 2:
            products.decline()  # it installs everything again anyway, as `npm ci` does
        return result
    if products:
        products.decline()
    processes.end_all(processes.descendants)
    delete_new(root, before)
    os.truncate(log, logged)  # or the first try's errors would pass for the cause of a later failure
    return setup()


def _sample_of(products: Products, root: Path) -> Inventory:
    files = [path for path, known in products.about.inventory.items() if not stat.S_ISDIR(known[0])]
    chosen = (bytes(root) + b"/" + path for path in files[:: len(files) // SAMPLE_SIZE + 1])
    return {path: fingerprint(path) for path in chosen if os.path.lexists(path)}


def _keeping_products(plan: KeepProducts, root: Path, setup: Setup) -> StepResult:
    before = dict(walk(root, lambda _: True))
    folders = frozenset([b"", *(path for path, entry in before.items() if entry.is_dir(follow_symlinks=False))])
    reads = Reads(root, folders)
    result = setup()
    seen = reads.finish()
    # Through git it can read any file unseen. A process that it left may still be installing.
    if not result.ok or seen is None or b".git" in seen[0] or not _has_left_no_process():
        return result
    try:
        made = {
            path for path, it in walk(root, folders.__contains__) if path not in before and it.name != b"__pycache__"
        }
        if products := frozenset(path for path in made if is_a_product(bytes(root) + b"/" + path)):
            opened, listed = seen
            looked_in = frozenset([b"", *listed, *map(os.path.dirname, opened | made)])
            others = frozenset(made - products)
            origin = Origin(plan.tree, place_of(root), folders, frozenset(opened), looked_in, products, others)
            Shelf(Path(plan.shelf), Path(plan.scratch)).keep(plan.recipe, origin, root, place_of(Path(plan.home)))
    except OSError as error:
        print(f"what `setup` made could not be kept for later jobs: {error}", file=sys.stderr)
    return result


def _has_left_no_process() -> bool:
    """The sandbox's own may take a moment to go."""
    _, alive = psutil.wait_procs(processes.descendants(), SETTLE_SECONDS)
    return not alive
