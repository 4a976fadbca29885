import pytest

from tests.sync.sides import HOST_LOCKS, Sides


@pytest.fixture
def sides(tmp_path):
    return Sides(tmp_path)


@pytest.fixture
def synced(sides):
    """One file, committed upstream and pulled."""
    sides.host.commit({"tools/a.py": f"one\ntwo\nlocks = {HOST_LOCKS}\nfour\nfive\nsix\nseven\n"})
    sides.sync("pull")
    return sides
