import subprocess
import sys

from tests.support.repository import Repository


def test_the_demo_merges_five_edits_and_stops_the_one_that_breaks_a_test(tmp_path):
    output = Repository(tmp_path).squid("demo", "--dir", "sample")

    sample = Repository(tmp_path / "sample")
    (question,) = sample.json("inbox")
    assert len(sample.subjects()) == 6
    assert "F401" in question["question"]
    assert "tests/test_pantry.py::test_export_as_csv" in question["context"]
    assert "made afresh" in output
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=sample.path, capture_output=True).returncode == 0
