"""Writes this version's database to `releases/`, for later versions to open: `python -m tests.store.keep_release`.

It holds what a real fleet stored, and a made-up record of each kind with every optional part filled in.
"""

import os
import sqlite3
import sys
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import inspect

from squid_bot import __version__
from squid_bot.store.table import Cell
from tests.store.kinds import declared_kinds
from tests.support.fleet import settle
from tests.support.repository import Repository

RELEASES = Path(__file__).with_name("releases")
PLAIN = {inspect.IntType: 9001, inspect.FloatType: 1.5, inspect.BoolType: True, inspect.NoneType: None}


def sample(shape, name="text"):
    match shape:
        case inspect.StructType():
            return {field.encode_name: sample(field.type, field.name) for field in shape.fields}
        case inspect.UnionType():
            return sample(next(it for it in shape.types if not isinstance(it, inspect.NoneType)), name)
        case inspect.LiteralType():
            return shape.values[-1]
        case inspect.EnumType():
            return list(shape.cls)[-1].value
        case inspect.NamedTupleType():
            return [sample(field.type, field.name) for field in shape.fields]
        case inspect.TupleType():
            return [sample(item, name) for item in shape.item_types]
        case inspect.CollectionType():
            return [sample(shape.item_type, name)]
        case inspect.DictType():
            return {sample(shape.key_type, "key"): sample(shape.value_type, name)}
        case inspect.StrType() | inspect.AnyType():
            return name
    return PLAIN[type(shape)]


def used_database(folder):
    repo = Repository.create(folder / "project")
    repo.configure(promoter='sandbox = "off"')
    repo.queue('if [ "$SQUID_BOT_TASK" = fix ]; then echo good; else echo BAD; fi > new.txt', "Needs a fix")
    repo.queue("true", "Changes nothing")
    settle(repo)
    database = repo.project().store.database
    for shape, declare in declared_kinds().values():
        place = declare(database)
        if not isinstance(place, Cell) or place.get() == shape():
            place.put(msgspec.convert(sample(inspect.type_info(shape)), shape))
    return database.path


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        return "\n".join([f"PRAGMA user_version = {version};", *connection.iterdump(), ""])


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        os.environ.update(HOME=name, SQUID_BOT_HOME=f"{folder}/state")
        os.environ.update(PATH=f"{sysconfig.get_path('scripts')}:{os.defpath}")
        text = dump(used_database(folder)).replace(str(folder), "/example")
    heading = f"-- The database of squid-bot {__version__}, made by tests/store/keep_release.py. Never edit it.\n"
    (RELEASES / f"{__version__}.sql").write_text(heading + text, encoding="utf-8")


if __name__ == "__main__":
    sys.exit(main())
