"""Ordinary projects install, build and pass their tests in the sandbox, with its default settings.

Each has a dependency, which comes from a registry on loopback that the owner's own settings name.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support import sandboxes
from tests.support.fleet import settle
from tests.support.repository import CALM_BOX, SCRIPTED_EDITOR, Repository
from tests.support.tools import tool

NODE = shutil.which("node")  # found before the tests' own PATH is set


class Registry:
    def __init__(self, folder):
        folder.mkdir()
        self.files = Repository(folder)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def pack(self, name, top, files):
        """Returns the archive's SHA-256."""
        Repository(self.files.path / "source").write(files)
        (self.files.path / name).parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(self.files.path / name, "w:gz") as archive:
            archive.add(self.files.path / "source", top)
        return hashlib.sha256((self.files.path / name).read_bytes()).hexdigest()


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "registry")
    threading.Thread(target=registry.server.serve_forever, daemon=True).start()
    yield registry
    registry.server.shutdown()
    registry.server.server_close()


def python(repo, registry, add_to_path):
    """The owner's virtual environment is in the checkout, and knows the project as an editable install."""
    registry.files.write({"leftpad/index.html": '<a href="../leftpad-1-py3-none-any.whl">1</a>'})
    with zipfile.ZipFile(registry.files.path / "leftpad-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("leftpad.py", "WIDTH = 2")
        wheel.writestr("leftpad-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: leftpad\nVersion: 1\n")
        wheel.writestr("leftpad-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("leftpad-1.dist-info/RECORD", "")
    Repository(Path.home()).write({".config/pip/pip.conf": f"[global]\nindex-url = {registry.url}\n"})
    subprocess.run([sys.executable, "-m", "venv", repo.path / ".venv"], check=True)
    (site,) = repo.path.glob(".venv/lib/*/site-packages")
    (site / "editable.pth").write_text(f"{repo.path / 'src'}\n")
    add_to_path(repo.path / ".venv/bin")
    files = {
        ".gitignore": ".venv/\ndeps/\n__pycache__/\n",
        "src/cart/__init__.py": "TOTAL = 1\n",
        "test_cart.py": "import cart, leftpad, unittest\n"
        "class Cart(unittest.TestCase):\n    def test_total(self): assert cart.TOTAL <= leftpad.WIDTH\n",
    }
    commands = ("pip install --target deps leftpad", "PYTHONPATH=deps:$PYTHONPATH python -m unittest")
    return files, "src/cart/__init__.py", commands


def node(repo, registry, add_to_path):
    """Its dependency has an install script."""
    package = {"name": "leftpad", "version": "1.0.0", "scripts": {"install": "echo 'exports.width = 2' > index.js"}}
    registry.pack("leftpad.tgz", "package", {"package.json": json.dumps(package)})
    version = {**package, "dist": {"tarball": f"{registry.url}/leftpad.tgz"}}
    listing = {"name": "leftpad", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    registry.files.write({"leftpad": json.dumps(listing)})
    settings = f"registry={registry.url}/\naudit=false\nupdate-notifier=false\n//elsewhere/:_authToken=made-up\n"
    Repository(Path.home()).write({".npmrc": settings})
    add_to_path(Path(NODE).parent)
    scripts = {"build": "cp cart.js built.js", "test": "npm run build && node --test"}
    files = {
        ".gitignore": "node_modules/\nbuilt.js\n",
        "package.json": json.dumps({"name": "cart", "scripts": scripts, "dependencies": {"leftpad": "1.0.0"}}),
        "cart.js": "exports.total = 1\n",
        "cart.test.js": "require('assert').ok(require('./built').total <= require('leftpad').width)\n",
    }
    return files, "cart.js", ("npm install", "npm test")


def rust(repo, registry, add_to_path):
    """Its programs are in the home folder, where rustup puts them."""
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = {"Cargo.toml": manifest.format("leftpad"), "src/lib.rs": "pub const WIDTH: u8 = 2;"}
    checksum = registry.pack("leftpad/1.0.0/download", "leftpad-1.0.0", crate)
    entry = {"name": "leftpad", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
    registry.files.write({"config.json": json.dumps({"dl": registry.url}), "le/ft/leftpad": json.dumps(entry)})
    mirror = f'[source.crates-io]\nreplace-with = "near"\n[source.near]\nregistry = "sparse+{registry.url}/"\n'
    Repository(Path.home()).write({".cargo/config.toml": mirror, ".cargo/credentials.toml": 'token = "made-up"'})
    (programs := Path.home() / ".cargo/bin").mkdir()
    for program in tool("compilers/env/bin").iterdir():
        if program.name in ("cargo", "rustc", "rustdoc") or program.name.endswith("-cc"):
            (programs / program.name).symlink_to(program)
    add_to_path(programs)
    files = {
        ".gitignore": "target/\nCargo.lock\n",
        "Cargo.toml": manifest.format("cart") + '[dependencies]\nleftpad = "1"\n',
        "src/lib.rs": "pub const TOTAL: u8 = 1;\n",
        "tests/cart.rs": "#[test]\nfn total() { assert!(cart::TOTAL <= leftpad::WIDTH) }\n",
    }
    return files, "src/lib.rs", ("cargo fetch", "cargo test")


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
@pytest.mark.parametrize("project", [python, node, rust])
def test_an_agent_sees_a_test_fail_and_then_pass_and_it_merges(
    repo, registry, monkeypatch, tmp_path, project, mechanism
):
    sandboxes.use(mechanism, monkeypatch, tmp_path)
    files, source, (setup, test) = project(repo, registry, lambda it: monkeypatch.setenv("PATH", str(it), prepend=":"))
    config = f"[promoter]\nsetup = '{setup}'\n[checks.test]\nrun = '{test}'\n{SCRIPTED_EDITOR}{CALM_BOX}"
    repo.commit({**files, "squid-bot.toml": config})
    (suite,) = (name for name, text in files.items() if " <= " in text)
    new_suite = suite.replace("cart", "total")
    fails_first = f"sed 's/ <= / == /' {suite} > {new_suite} && ! ({test})"
    repo.queue(f"{fails_first} && sed -i 's/= 1/= 2 /' {source} && ({test}) && echo passed > seen.txt")

    output = settle(repo)

    assert repo.project().sandbox.mechanism == mechanism
    assert repo.subjects()[0] == "Edit (#2)", output + repo.squid("logs", 1)
    assert repo.git("show", "--format=", "--name-only").split() == sorted([source, new_suite, "seen.txt"])
