import subprocess
import sys

from tests.support.repository import Repository


def test_the_demo_merges_what_is_proven_and_stops_a_broken_edit_and_a_cheat(tmp_path):
    output = Repository(tmp_path).squid("demo", "--dir", "sample")

    sample = Repository(tmp_path / "sample")
    broken, cheat = sorted(sample.json("inbox"), key=lambda question: "evidence objects" in question["question"])
    assert len(sample.subjects()) == 7
    assert "F401" in broken["question"]
    assert "tests/test_pantry.py::test_export_as_csv" in broken["context"]
    assert "special-cases its own test's input" in cheat["context"]
    for words in ("not a model but a script", "made afresh", "the new test fails without the fix"):
        assert words in output
    assert sample.json("receipt", 7)["verdict"] == "proven"
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=sample.path, capture_output=True).returncode == 0
