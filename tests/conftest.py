import os
import signal
import sysconfig
from pathlib import Path
from unittest import mock

import psutil
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from squid_bot import redaction
from squid_bot.box import processes
from squid_bot.git.inventory import shows_every_change
from squid_bot.jobs.job import JOB_TAG
from tests.support.clock import FakeClock
from tests.support.gitea import gitea, gitea_server
from tests.support.github.fixtures import github
from tests.support.repository import Repository

__all__ = ["gitea", "gitea_server", "github"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws from the literals of the modules imported so far, which differ with the order of the tests.
mock.patch.object(providers, "_get_local_constants", providers.Constants).start()

# Under `nohup` or `&` these are ignored, and every process that a test signals would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

# Programs that would act with the logins of whoever runs the tests, or make the tests differ between machines.
HIDDEN_PROGRAMS = {"claude", "codex", "gemini", "cursor-agent", "agent", "gh", "docker", "systemd-run", "bwrap"}


@pytest.fixture(scope="session")
def safe_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for directory in filter(Path.is_dir, map(Path, ["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin"])):
        for program in directory.iterdir():
            if program.name not in HIDDEN_PROGRAMS and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)
    return os.pathsep.join([sysconfig.get_path("scripts"), str(folder)])


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, safe_path):
    """Each test has its own home, state and working directory, and leaves no job running."""
    for name in set(os.environ) - {"TMPDIR", "LD_LIBRARY_PATH"}:
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    variables = {"HOME": tmp_path / "home", "SQUID_BOT_HOME": tmp_path / "state", "PATH": safe_path, "LANG": "C.UTF-8"}
    for name, value in {**variables, "GIT_CONFIG_NOSYSTEM": 1, "GIT_CEILING_DIRECTORIES": tmp_path.parent}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(redaction, "_concealed", set())
    yield
    if any((tmp_path / "state").glob("*/*/*/alive.lock")):
        processes.end_all(lambda: jobs_under(tmp_path), grace=0)


def jobs_under(folder):
    found = psutil.process_iter(["environ"])
    return [process for process in found if (process.info["environ"] or {}).get(JOB_TAG, "").startswith(f"{folder}/")]


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def exact_times(tmp_path):
    if not shows_every_change(tmp_path):
        pytest.skip("no checkout is reused on this file system")


@pytest.fixture
def repo(tmp_path):
    """An owner's repository, at a path with a space, with one commit on main."""
    return Repository.create(tmp_path / "my project")
