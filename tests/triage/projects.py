"""Really runs a failing project, digests its output, and runs the repro command."""

import json
import subprocess
from pathlib import Path
from textwrap import dedent

from tests.triage.logs import job, step

# Each test of a sample project adds its name to this file, so that what ran is known without parsing anything.
RAN = "ran.txt"
AWKWARD_NAMES = ["two words", 'it\'s "quoted"', "a[0] (b)", "1+1 .* ^x$|y?", "$(touch pwned) `touch pwned`"]
LOOKALIKES = ["two words more", "a0 b", "11 anything y"]  # they pass, and a careless pattern would select them


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text).lstrip("\n").replace("RAN_FILE", str(Path(RAN).absolute())))


def shell(command):
    Path(RAN).write_text("")
    result = subprocess.run(["sh", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode != 0, result.stdout
    return result.stdout


def digest_of(command):
    Path(".git").mkdir(exist_ok=True)
    log = job(step(command, shell(command)))
    result = subprocess.run(["ci-digest", "--log", "-", "--json"], input=log, capture_output=True, text=True)
    assert result.returncode == 1, result.stderr
    (failure,) = json.loads(result.stdout)["failed"]
    assert failure["triage"] == "real"
    return failure


def run_by(repro):
    """The names of the tests that a repro command runs. It must fail."""
    output = shell(repro)
    assert not list(Path().rglob("pwned"))
    return sorted(Path(RAN).read_text().splitlines()) or output
