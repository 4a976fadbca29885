import subprocess

import pytest

from tests.support.tools import put_on_path, tool


@pytest.mark.parametrize("sandbox", ["off", "required"])
def test_secrets_are_plain_in_the_worktree_and_encrypted_in_every_commit(repo, monkeypatch, tmp_path, sandbox):
    programs = {"git_crypt": tool("git-crypt/usr/bin/git-crypt"), "bwrap": tool("bubblewrap/env/bin/bwrap")}
    put_on_path(monkeypatch, tmp_path / "crypt-bin", **programs)
    repo.git("crypt", "init")
    repo.commit({".gitattributes": "secrets/** filter=git-crypt diff=git-crypt\n"})
    repo.commit({"secrets/old": "dummy\n", "secrets/untouched": "other\n"})
    repo.configure("[checks.test]\nrun = 'grep -x dummy secrets/old'", promoter=f'sandbox = "{sandbox}"')
    repo.queue("git status && cat secrets/old secrets/old > secrets/new && echo more >> secrets/old")

    repo.up()

    assert repo.git("show", "--format=", "--name-only").split() == ["secrets/new", "secrets/old"]
    assert (repo.path / "secrets/new").read_text() == "dummy\ndummy\n"
    for name in ("new", "old"):
        stored = subprocess.check_output(["git", "cat-file", "blob", f"HEAD:secrets/{name}"], cwd=repo.path)
        assert (stored.startswith(b"\0GITCRYPT"), b"dummy" in stored) == (True, False)
