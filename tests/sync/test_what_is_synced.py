"""Only what git would track is synced, and a checkout that moves does not undo a push."""

import pytest

from tests.sync.sides import commit_all, edit

LINES = "".join(f"line {number}\n" for number in range(12))


def records(sides):
    return sorted(path.name.partition("-")[0] for path in sides.package.path.glob(".sync-state/*"))


@pytest.mark.parametrize("ignored_by", ["package", "host"])
def test_a_file_that_either_side_ignores_stays_out_of_the_state(sides, ignored_by):
    getattr(sides, ignored_by).commit({".gitignore": ".env\n"})
    sides.host.write({"tools/a.py": "a\n"})
    (sides.up if ignored_by == "package" else sides.here).joinpath(".env").write_text("KEY=dummy\n")
    sides.sync("pull")
    sides.sync("push")
    assert records(sides) == ["a.py"]
    assert (sides.up / ".env").exists() != (sides.here / ".env").exists()


def test_the_record_of_an_ignored_file_is_dropped_and_the_user_is_told(sides):
    sides.host.write({"tools/a.py": "a\n", "tools/.env": "KEY=dummy\n"})
    sides.sync("pull")
    sides.package.commit({".gitignore": ".env\n"})
    result = sides.sync("pull")
    assert (records(sides), "git ignores src/.env here" in result.err) == (["a.py"], True)
    assert all((side / ".env").exists() for side in (sides.up, sides.here))


@pytest.mark.parametrize("pushed", ["line 1\nmy own line\n", "", "    line 1\n"])
@pytest.mark.parametrize("main_changes_it", [False, True])
@pytest.mark.parametrize("pulled_between", [False, True])
def test_a_pushed_line_survives_a_checkout_of_a_newer_main(sides, monkeypatch, pulled_between, main_changes_it, pushed):
    sides.host.commit({"tools/a.py": LINES})
    sides.sync("pull")
    edit(sides.here / "a.py", "line 1\n", pushed)
    sides.sync("push")
    sides.host.git("switch", "--create", "feature")
    commit_all(sides.host)
    if pulled_between:
        edit(sides.up / "a.py", "line 6", "edited there")
        sides.sync("pull")
        commit_all(sides.host)
    sides.host.git("switch", "main")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    sides.host.commit({"tools/a.py": LINES + "newer\n"} if main_changes_it else {"other.txt": "newer\n"})
    assert "what was pushed is gone" in sides.refuses("pull")


def test_a_pushed_line_that_the_upstream_commits_and_later_removes_is_removed_here(sides):
    sides.host.commit({"tools/a.py": LINES})
    sides.sync("pull")
    edit(sides.here / "a.py", "line 1\n", "line 1\nmy own line\n")
    sides.sync("push")
    commit_all(sides.host)
    sides.host.commit({"tools/a.py": LINES + "newer\n"})
    sides.sync("pull")
    assert (sides.here / "a.py").read_text() == LINES + "newer\n"


def test_an_exclusion_is_about_what_is_inside_the_mapped_folder(sides):
    mapping = '[[files]]\nupstream = "tests/tools/"\nlocal = "src/"\nexclude = ["tests"]\n'
    sides.config.write_text(f'upstream = "../the host"\n{mapping}')
    sides.host.commit({"tests/tools/a.py": "a\n", "tests/tools/tests/b.py": "b\n"})
    assert (sides.package.run("sync", "status", "--check").returncode, sides.states()) == (1, {"a.py": "new upstream"})


def test_a_check_of_no_file_does_not_pass(sides):
    result = sides.package.run("sync", "status", "--check")
    assert (result.returncode, "has no file to sync" in result.stderr) == (1, True)
