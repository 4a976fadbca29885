"""Real changes that nobody wrote for this benchmark: the steps between consecutive releases of public packages.

The code and the tests are the work of each package's authors and contributors, with our thanks. None of it is kept in
this repository: the published archives are downloaded on first use, and stay under their own licences.

The packages are small and pure, publish their tests in the archive, and have a suite that needs no network and takes a
few seconds at most under pytest, unittest or node:test. The versions are a recent run of releases on each of which
that suite passed, with Python 3.11 and Node 20. Nothing was chosen or dropped for what a change contains.
"""

import html
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import urljoin
from urllib.request import urlopen

from benchmarks.evidence.example import git
from tests.support.tools import TOOLS

HOME = TOOLS / "releases"
ENVIRONMENT = HOME / "venv"


@dataclass(frozen=True)
class Package:
    name: str
    versions: str  # consecutive releases, oldest first, with spaces between them
    command: str  # runs its tests
    needs: str = ""  # what else the tests import, pinned, with spaces between them


@dataclass(frozen=True)
class Change:
    name: str  # such as "humanize 4.12.0..4.12.1"
    package: str
    folder: Path  # a git repository with one commit for each version
    base: str  # the commit of the older version
    head: str  # the commit of the newer one
    command: str  # runs the tests from the root of any copy of the tree; an npm copy needs folder/node_modules linked
    path: Path  # goes first on PATH


PYTEST_PIN = "pytest==8.4.2"
PYTEST = "python -m pytest -q"
PYTEST_IN_SRC = f"PYTHONPATH=src {PYTEST}"
NODE_TEST = "node --test"

PYTHON_PACKAGES = (
    Package("cachetools", "7.3.5 7.3.6 8.0.0 8.0.1 8.0.2 8.0.3 8.0.4 8.0.5", f"{PYTEST_IN_SRC} tests"),
    Package("cssselect", "1.2.0 1.3.0 1.4.0 1.5.0 1.6.0", f"{PYTEST} tests", "lxml==6.0.2"),
    Package("h11", "0.13.0 0.14.0 0.15.0 0.16.0", f"{PYTEST} h11 --ignore h11/tests/test_against_stdlib_http.py"),
    Package(
        "humanize",
        "4.12.0 4.12.1 4.12.2 4.12.3 4.13.0 4.14.0 4.15.0",
        f"{PYTEST_IN_SRC} tests",
        "coverage==7.10.7 freezegun==1.5.5",
    ),
    Package("isodate", "0.7.0 0.7.2", f"{PYTEST_IN_SRC} tests"),
    Package("itsdangerous", "2.0.0 2.0.1 2.1.0 2.1.1 2.1.2 2.2.0", f"{PYTEST_IN_SRC} tests", "freezegun==1.5.5"),
    Package("mistune", "3.1.4 3.2.0 3.2.1 3.3.0 3.3.1 3.3.2 3.3.3 3.3.4", f"{PYTEST_IN_SRC} tests"),
    Package("parse", "1.20.1 1.20.2 1.21.0 1.21.1 1.22.0 1.22.1 1.22.2 1.22.3 1.22.4", f"{PYTEST} -o addopts= tests"),
    Package(
        "pathspec",
        "0.12.0 0.12.1 1.0.0 1.0.1 1.0.2 1.0.3 1.0.4 1.1.0 1.1.1",
        "python -m unittest discover -t . -s tests",
    ),
    Package(
        "prettytable",
        "3.14.0 3.15.0 3.15.1 3.16.0 3.17.0",
        f"{PYTEST_IN_SRC} tests",
        "coverage==7.10.7 pytest-lazy-fixtures==1.4.0 wcwidth==0.2.14",
    ),
    Package("python-slugify", "9.0.0 9.1.0 9.1.1 9.1.2 9.1.3 9.2.0 9.2.1", PYTEST, "text-unidecode==1.3"),
    Package("schema", "0.7.4 0.7.5 0.7.6 0.7.7 0.7.8", f"{PYTEST} test_schema.py", "contextlib2==21.6.0 mock==5.2.0"),
    Package("semver", "3.0.4 3.1.0 3.1.1 3.1.2 3.1.3 3.2.0 3.2.1 3.2.2", f"{PYTEST_IN_SRC} -o addopts= tests"),
    Package("sqlparse", "0.5.2 0.5.3 0.5.4 0.5.5", f"{PYTEST} tests"),
    Package("tabulate", "0.8.9 0.8.10 0.9.0 0.10.0", f"{PYTEST} test", "wcwidth==0.2.14"),
    Package("voluptuous", "0.14.0 0.14.1 0.14.2 0.15.0 0.15.1 0.15.2 0.16.0", f"{PYTEST} voluptuous/tests/tests.py"),
)

NPM_PACKAGES = (
    Package("@fastify/accept-negotiator", "2.1.2 2.1.3", NODE_TEST, "@matteo.collina/tspl@0.1.1"),
    Package("@fastify/csrf", "8.0.0 8.0.1 8.1.0 8.1.1", NODE_TEST),
    Package("@fastify/error", "4.1.0 4.2.0 4.2.1 4.3.0 5.0.0", NODE_TEST),
    Package("@fastify/forwarded", "3.1.2 4.0.0", NODE_TEST),
    Package(
        "@fastify/merge-json-schemas",
        "0.1.0 0.1.1 0.2.0 0.2.1 0.2.2 1.0.0",
        NODE_TEST,
        "dequal@2.0.3 fast-deep-equal@3.1.3",
    ),
    Package(
        "@fastify/proxy-addr", "5.1.0 5.1.1 5.1.2 5.1.3 6.0.0", NODE_TEST, "@fastify/forwarded@3.0.1 ipaddr.js@2.2.0"
    ),
    Package("@pinojs/redact", "0.3.2 0.4.0", NODE_TEST, "fast-redact@3.5.0"),
    Package("fast-content-type-parse", "3.0.0 4.0.0 4.0.1", NODE_TEST),
    Package("fastify-plugin", "5.0.1 5.1.0 6.0.0 6.0.1", NODE_TEST, "fastify@5.6.1 proxyquire@2.1.3"),
    Package(
        "json-schema-ref-resolver", "1.0.1 2.0.1 3.0.0 3.0.1 4.0.0", NODE_TEST, "dequal@2.0.3 fast-deep-equal@3.1.3"
    ),
    Package("process-warning", "5.0.0 5.1.0 5.1.1 6.0.0", NODE_TEST),
    Package("safe-regex2", "5.1.0 5.1.1 5.1.2", NODE_TEST, "ret@0.5.0"),
)


def releases():
    """Every change between two consecutive versions. Whatever is not yet set up is downloaded on the way."""
    set_up_once(ENVIRONMENT, make_environment, python_needs())
    for package in PYTHON_PACKAGES:
        folder = set_up_once(HOME / "python" / package.name, make_python_repository, package)
        yield from changes(package, folder, ENVIRONMENT / "bin")
    for package in NPM_PACKAGES:
        folder = set_up_once(HOME / "npm" / package.name, make_npm_repository, package)
        yield from changes(package, folder, folder / "node_modules/.bin")


def changes(package, folder, path):
    commits = git(folder, "rev-list", "--reverse", "main").split()
    for (older, base), (newer, head) in pairwise(zip(package.versions.split(), commits, strict=True)):
        yield Change(f"{package.name} {older}..{newer}", package.name, folder, base, head, package.command, path)


def set_up_once(folder, make, recipe):
    """Call `make(folder, recipe)` in an empty folder, unless an earlier call with the same recipe ran to its end."""
    record = folder.with_name(f"{folder.name}.made")
    if not (folder.exists() and record.exists() and record.read_text() == repr(recipe)):
        record.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder, recipe)
        record.write_text(repr(recipe))
    return folder


def python_needs():
    return sorted({PYTEST_PIN, *(need for package in PYTHON_PACKAGES for need in package.needs.split())})


def make_environment(folder, needs):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/python", "-m", "pip", "install", *needs)


def make_python_repository(folder, package):
    """Reads the index itself, because `pip download` would run each archive's build to learn its metadata."""
    address = f"{pip_index()}/{package.name}/"
    links = [html.unescape(link) for link in re.findall(r'href="([^"]+)"', download(address).decode())]
    start_repository(folder)
    for version in package.versions.split():
        link = next((link for link in links if f"-{version}.tar.gz" in link), None)
        assert link, f"the index has no source archive of {package.name} {version}"
        commit_archive(folder, download(urljoin(address, link)), version)


def pip_index():
    """The index that pip would use. Its help shows that, whether it comes from a file, a variable or the default."""
    text = run(sys.executable, "-m", "pip", "download", "--help", env={**os.environ, "COLUMNS": "1000"})
    return re.search(r"--index-url .*\(default (\S+)\)", text)[1].rstrip("/")


def make_npm_repository(folder, package):
    start_repository(folder)
    with TemporaryDirectory() as scratch:
        for version in package.versions.split():
            archive = run("npm", "pack", "--silent", "--ignore-scripts", f"{package.name}@{version}", cwd=scratch)
            commit_archive(folder, Path(scratch, archive).read_bytes(), version)
    install_node_modules(folder, package.needs.split())


def install_node_modules(folder, needs):
    """Installs away from the package's own package.json, which would bring in all its development tools."""
    with TemporaryDirectory() as scratch:
        if needs:
            run("npm", "install", "--prefix", scratch, "--ignore-scripts", "--no-audit", "--no-fund", *needs)
        Path(scratch, "node_modules/.bin").mkdir(parents=True, exist_ok=True)
        shutil.move(Path(scratch, "node_modules"), folder)


def start_repository(folder):
    git(folder, "init", "--quiet", "--initial-branch=main")
    (folder / ".git/info").mkdir(exist_ok=True)
    (folder / ".git/info/exclude").write_text("node_modules\n__pycache__\n.pytest_cache\n")


def commit_archive(folder, archive, version):
    """Replace the repository's files with the archive's, even those that the archive's own .gitignore names."""
    git(folder, "rm", "-r", "--quiet", "--force", "--ignore-unmatch", ".")
    unpack(archive, folder)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", f"Release {version}")


def unpack(archive, folder):
    """Unpack without the archive's one top folder, and without generated packaging metadata."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            parts = PurePosixPath(member.name).parts[1:]
            if parts and not any(part == "PKG-INFO" or part.endswith(".egg-info") for part in parts):
                member.name = "/".join(parts)
                tar.extract(member, folder, filter="data")


def download(address):
    with urlopen(address, timeout=60) as response:
        return response.read()


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stderr}"
    return result.stdout.strip()
