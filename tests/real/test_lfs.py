from tests.support.tools import put_on_path, tool


def test_large_files_are_real_in_the_worktree_and_pointers_in_the_commit(repo, monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "lfs-bin", git_lfs=tool("bubblewrap/env/bin/git-lfs"))
    repo.git("lfs", "install", "--local")
    repo.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "large\n"})
    repo.configure("[checks.test]\nrun = '! grep -l git-lfs *.bin'")
    repo.queue("cat old.bin old.bin > new.bin")

    repo.up()

    assert (repo.path / "new.bin").read_text() == "large\nlarge\n"
    assert repo.show("new.bin").startswith("version https://git-lfs")
