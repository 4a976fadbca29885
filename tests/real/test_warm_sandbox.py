"""Lent packages inside real bubblewrap and real Landlock."""

import pytest

from tests.jobs.trials import Trials
from tests.support import sandboxes


@pytest.mark.parametrize("sandbox", ["Landlock", "bubblewrap"])
def test_a_confined_job_can_write_neither_the_kept_packages_nor_its_inventory(
    repo, sandbox, monkeypatch, tmp_path, exact_times
):
    sandboxes.use(sandbox, monkeypatch, tmp_path)
    trials = Trials(repo, promoter="sandbox = 'auto'")
    assert trials.project.sandbox.mechanism == sandbox
    trials.run()
    kept = next(trials.project.paths.products.rglob("list.txt"))
    inventory = '"$(git rev-parse --absolute-git-dir)/../inventory"'
    assert trials.run(f"test -f {inventory} && ! tee {inventory} && ! tee '{kept}' && echo held") == (0, "held")
