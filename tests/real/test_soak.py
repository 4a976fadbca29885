"""The short soak. It needs `unshare` and user namespaces, for a small disk of its own to fill."""

import os
import subprocess
import sys

import pytest


@pytest.mark.timeout(1800)
def test_twelve_issues_merge_once_each_through_kills_failing_requests_and_a_full_disk(request, tmp_path):
    command = [sys.executable, "-m", "tests.soak", "--issues", "12", "--seed", "1"]
    environment = {**os.environ, "TMPDIR": str(tmp_path)}

    soak = subprocess.run(command, cwd=request.config.rootpath, env=environment, capture_output=True, text=True)

    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert "12 of 12 issues merged" in soak.stdout
