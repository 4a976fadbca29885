"""The fleet's clone, against a remote that does not always do as it is asked."""

import pytest


@pytest.mark.parametrize(("refusals", "is_deleted"), [(1, True), (100, False)], ids=["a moment's lock", "a rule"])
def test_a_merged_branch_is_deleted_unless_the_remote_keeps_refusing(repo, github, tmp_path, refusals, is_deleted):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    clone = repo.project().clone
    tip = clone.fetch("main")
    clone.push(tip, "merged")
    hook = github.bare.path / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\necho >> {tmp_path}/tries\ntest $(wc -l < {tmp_path}/tries) -gt {refusals}\n")
    hook.chmod(0o755)

    clone.delete_remote_branch("merged", tip)

    assert (clone.remote_tip("merged") is None) == is_deleted
