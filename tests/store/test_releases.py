"""The database of each release opens whole in this one."""

import json
import re
import sqlite3
from contextlib import closing

import msgspec
import pytest

from squid_bot import __version__
from squid_bot.store.store import Store
from tests.store.keep_release import RELEASES
from tests.store.kinds import declared_kinds


@pytest.fixture(scope="module")
def kinds():
    return declared_kinds()


def opened(dump, folder, clock):
    """The store, with the keys of its records and the number of its events before any migration."""
    with closing(sqlite3.connect(folder / "state.db")) as old:
        # The made-up records of 0.1.0 have placeholders where a real one has one of the fleet's own words.
        real_words = {'"state":"state"': '"state":"held"', '"cause":"cause"': '"cause":"full"'}
        old.executescript(re.sub("|".join(real_words), lambda it: real_words[it[0]], dump.read_text(encoding="utf-8")))
        (owner,) = old.execute("SELECT repository FROM owner").fetchone()
        keys, events = set(old.execute("SELECT kind, key FROM records")), old.execute("SELECT * FROM ledger").fetchall()
    return Store(folder / "state.db", owner, clock), (keys, len(events))


def lost(stored, read, place):
    """Where a stored value did not come through. A field that is new is no loss."""
    if isinstance(stored, dict) and isinstance(read, dict):
        return [it for key, value in stored.items() for it in lost(value, read.get(key, ...), f"{place}.{key}")]
    if isinstance(stored, list) and isinstance(read, list) and len(stored) == len(read):
        return [it for pair in zip(stored, read, strict=True) for it in lost(*pair, place)]
    return [] if stored == read else [place]


@pytest.mark.parametrize("dump", sorted(RELEASES.glob("*.sql")), ids=lambda path: path.stem)
def test_every_record_and_event_is_read_with_nothing_lost(dump, tmp_path, clock, kinds):
    store, (keys, events) = opened(dump, tmp_path, clock)
    store.database.check(thoroughly=True)

    rows = store.database.execute("SELECT kind, body FROM records")
    for kind, body in rows:
        record = msgspec.json.decode(body, type=kinds[kind][0])
        assert lost(json.loads(body), json.loads(msgspec.json.encode(record)), kind) == [], "this needs a migration"
    assert keys <= set(store.database.execute("SELECT kind, key FROM records"))
    assert len(store.ledger.after(0)) == events
    (merge,) = store.merges.on("1")
    assert (merge.pr, len(merge.commit), merge.onto is not None) == (store.items.get(1).pr, 40, True)
    assert (store.items.get(1).state, [question.number for question in store.questions.open()]) == ("merged", [2])


def test_this_versions_database_is_kept_with_every_kind_of_record(tmp_path, clock, kinds):
    advice = "raise the version if it is released, then run `python -m tests.store.keep_release`"
    assert (RELEASES / f"{__version__}.sql").exists(), advice
    store, _ = opened(RELEASES / f"{__version__}.sql", tmp_path, clock)
    assert {kind for (kind,) in store.database.execute("SELECT kind FROM records")} == set(kinds), advice
