"""Edits, pulls and pushes in any order, on two real repositories. Each edit writes a word that is used only once."""

import os
import re
import tempfile
from itertools import count
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.sync.sides import HOST_LOCKS, OUR_LOCKS, Sides, commit_all

examples = settings(max_examples=int(os.environ.get("SQUID_BOT_TEST_EXAMPLES", 6)))
pieces = st.sampled_from([HOST_LOCKS.encode(), OUR_LOCKS.encode(), b"\n", b"\r\n", b"\r", b"\0", b"\xff", b"word"])
contents = st.lists(pieces, max_size=10).map(b"".join)
names = st.sampled_from(["a", "b", "sub/c d"])
trees = st.dictionaries(names, st.tuples(contents, st.sampled_from([0o644, 0o755])), min_size=1)
edits = st.tuples(
    st.sampled_from(["insert", "replace", "replace", "remove", "unlink", "commit"]),
    st.sampled_from(["up", "here"]),
    st.sampled_from(["a", "a", "b"]),
    st.integers(0, 11),
)
transfers = st.tuples(st.sampled_from(["pull", "push"]), st.booleans())
MARKERS = re.compile(rb"^(<{7} |={7}|>{7} ).*\n", re.MULTILINE)


@examples
@given(rounds=st.lists(trees, min_size=1, max_size=3))
def test_pull_then_push_changes_nothing(rounds):
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        sides = Sides(folder)
        for tree in rounds:
            for name, (content, mode) in tree.items():
                (sides.up / name).parent.mkdir(exist_ok=True)
                (sides.up / name).write_bytes(content)
                (sides.up / name).chmod(mode)
            sides.sync("pull")
            for name, (content, mode) in tree.items():
                expected = content if b"\0" in content else content.replace(HOST_LOCKS.encode(), OUR_LOCKS.encode())
                assert ((sides.here / name).read_bytes(), (sides.here / name).stat().st_mode & 0o777) == (
                    expected,
                    mode,
                )
            sides.refuses("push", code=0)
            sides.refuses("pull", code=0)


class People:
    """They edit both sides, and know which words they wrote and have not since removed."""

    def __init__(self, sides, ending):
        self.sides, self.ending, self.numbers = sides, ending, count()
        self.alive, self.had_conflict = set(), False
        lines = [self.new_line("up") for _ in range(12)]
        (sides.up / "a").write_bytes(b"".join([b"slots = 4" + ending, b"--" + ending, *lines]))
        local = (sides.up / "a").read_bytes().replace(HOST_LOCKS.encode(), OUR_LOCKS.encode())
        (sides.here / "a").write_bytes(local.replace(b"slots = 4", b"slots = general"))
        sides.sync("pull", "--prefer", "local")

    def new_line(self, side):
        word = f"w{next(self.numbers)}"
        self.alive.add(word)
        return f"{word} {HOST_LOCKS if side == 'up' else OUR_LOCKS}".encode() + self.ending

    def edit(self, kind, side, name, place):
        if kind == "commit":
            commit_all(self.sides.host if side == "up" else self.sides.package)
            return
        path = getattr(self.sides, side) / name
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        start = min(place + 2, len(lines))
        span = slice(0, None) if kind == "unlink" else slice(start, start + (kind != "insert"))
        self.alive -= words(b"".join(lines[span]))
        lines[span] = [self.new_line(side)] if kind in ("insert", "replace") else []
        path.write_bytes(b"".join(lines)) if lines else path.unlink(missing_ok=True)

    def transfer(self, direction, markers):
        before = self.sides.snapshot()
        if self.sides.run(direction).code == 0:
            return
        assert self.sides.snapshot() == before
        self.had_conflict = True
        if markers and self.sides.run(direction, "--markers").code == 0:
            for path in (self.sides.here if direction == "pull" else self.sides.up).iterdir():
                path.write_bytes(MARKERS.sub(b"", path.read_bytes()))

    def text(self, side):
        return b"".join(path.read_bytes() for path in getattr(self.sides, side).iterdir())


def words(content):
    return set(re.findall(r"\bw\d+", content.decode()))


@examples
@example([([("replace", "up", "a", 3), ("replace", "here", "a", 3)], ("pull", False))], False)  # a sure conflict
@given(st.lists(st.tuples(st.lists(edits, max_size=3), transfers), min_size=3, max_size=8), st.booleans())
def test_no_sequence_loses_an_edit(rounds, crlf):
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        people = People(Sides(folder), b"\r\n" if crlf else b"\n")
        for changes, transfer in [*rounds, ([], ("pull", True)), ([], ("push", True)), ([], ("pull", True))]:
            for change in changes:
                people.edit(*change)
            people.transfer(*transfer)
            up, here = people.text("up"), people.text("here")
            assert people.alive <= words(up) | words(here)
            assert OUR_LOCKS.encode() not in up
            assert HOST_LOCKS.encode() not in here
            assert people.had_conflict or b"general" not in up
        if not people.had_conflict:
            assert words(up) == words(here) == people.alive
        elif set(people.sides.states().values()) <= {"in sync"}:
            assert people.alive <= words(up) & words(here)
