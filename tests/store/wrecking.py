"""A used database, and ways to harm it."""

import subprocess
import sys

# Its last write is still in the write-ahead log, which the next connection to close would copy into the file.
KILLED_WRITER = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(sys.argv[2]); os._exit(0)"
A_WRITE = "INSERT INTO counters VALUES ('last', 1)"


def used_database(repo):
    repo.configure()
    project = repo.project()
    project.forge.create_issue("A findable title", "", ["squid:ready"])
    with project.store.transaction():
        for n in range(300):
            project.store.ledger.add("note", n, f"event {n} of a long history")
    project.store.database.close()
    return project.paths.database


def write_and_die(path, sql):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, path, sql], check=True)


def wreck_page_of(path, text):
    content = bytearray(path.read_bytes())
    start = content.rindex(text) // 4096 * 4096
    content[start : start + 4096] = b"\xff" * 4096
    path.write_bytes(content)


def garble(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def bytes_of(path):
    return path.read_bytes(), path.with_name(f"{path.name}-wal").read_bytes()


def move_away(path, folder):
    for file in (path, *path.parent.glob(f"{path.name}-*")):
        file.rename(folder / file.name)
