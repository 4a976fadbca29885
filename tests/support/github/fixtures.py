import pytest

from tests.support.github.server import GitHub


@pytest.fixture
def github(request, tmp_path, monkeypatch, isolated):
    """An empty repository that this test's commands take as their forge. It keeps the test's `clock`, if it has one."""
    clock = request.getfixturevalue("clock") if "clock" in request.fixturenames else None
    github = GitHub(tmp_path / "github", clock)
    for name, value in github.environment.items():
        monkeypatch.setenv(name, value)
    yield github
    github.close()
