"""What a person asks for from the command line: to merge some pull requests, or not to after all."""

from collections.abc import Sequence

from squid_bot.errors import Refused, UsageError
from squid_bot.forge import labels
from squid_bot.forge.protocol import Forge
from squid_bot.store.pulls import Dependencies, Withheld
from squid_bot.store.store import Store


def add(forge: Forge, store: Store, numbers: Sequence[int], after: Sequence[int]) -> None:
    """Nothing changes unless every number is right."""
    if both := set(numbers) & set(after):
        raise UsageError(f"#{min(both)} cannot merge after itself")
    prs = [forge.pull_request(number) for number in numbers]
    if ended := [pr for pr in prs if pr.state != "open"]:
        raise Refused(f"#{ended[0].number} is already {ended[0].state}")
    if abandoned := [number for number in after if forge.pull_request(number).state == "closed"]:
        raise Refused(f"#{abandoned[0]} was closed without merging, so nothing could merge after it")
    forge.prepare()
    for pr in prs:
        if after:  # before the label, or a running bot could merge it in between
            known = store.dependencies.get(pr.number)
            store.dependencies.put(
                Dependencies(pr.number, tuple(dict.fromkeys([*(known.after if known else ()), *after])))
            )
        label = pr.labels.get(labels.MERGE)
        if label and (pr.fork or not label.by_writer):  # only a label set afresh approves it
            forge.remove_label(pr.number, labels.MERGE)
        forge.add_label(pr.number, labels.MERGE)
        store.withheld.delete(pr.number)


def drop(forge: Forge, store: Store, numbers: Sequence[int]) -> None:
    prs = [forge.pull_request(number) for number in numbers]
    if merged := [pr for pr in prs if pr.state == "merged"]:
        raise Refused(f"#{merged[0].number} is already merged")
    for pr in prs:
        store.withheld.put(Withheld(pr.number))
        forge.remove_label(pr.number, labels.MERGE)
        if pr.enqueued:
            forge.dequeue(pr.number)
        store.dependencies.delete(pr.number)
