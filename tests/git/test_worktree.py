import pytest

from squid_bot.git.worktree import Worktree


@pytest.fixture
def worktree(repo, tmp_path):
    clone = repo.project().clone
    worktree = Worktree(clone, tmp_path / "work")
    worktree.create(clone.fetch("main"))
    return worktree


def files_in(worktree, tree):
    return worktree.clone.git("ls-tree", "-r", "--name-only", tree).splitlines()


def test_a_snapshot_holds_additions_and_deletions_but_not_what_is_left_out(worktree):
    (worktree.path / "notes.txt").unlink()
    for name in ("new [1].txt", ".env", "old.pyc"):
        (worktree.path / name).write_text("x")
    assert files_in(worktree, worktree.snapshot(leave_out=[".env"])) == ["new [1].txt"]


def test_a_replaced_git_file_is_not_followed(worktree, repo):
    (worktree.path / ".git").write_text(f"gitdir: {repo.path / '.git'}\n")
    (worktree.path / "new.txt").write_text("x")
    assert files_in(worktree, worktree.snapshot()) == ["new.txt", "notes.txt"]
    assert repo.git("status", "--porcelain") == ""


def test_only_new_conflict_markers_count(worktree):
    markers = "<<<<<<< ours\r\na\r\n=======\r\nb\r\n>>>>>>> theirs\r\n"
    (worktree.path / "manual.md").write_text(markers)
    before = worktree.snapshot()
    (worktree.path / "manual.md").write_text(f"{markers}more\n")
    (worktree.path / "title.rst").write_text("Heading\n=======\n")
    (worktree.path / "notes.txt").write_text(markers)
    assert worktree.clone.new_conflict_markers(worktree.snapshot(), [before]) == ["notes.txt"]


def test_a_carriage_return_in_a_name_survives(worktree):
    (worktree.path / "Icon\r").write_text("as macOS leaves it")
    assert worktree.clone.paths(worktree.snapshot()) == ["Icon\r", "notes.txt"]
