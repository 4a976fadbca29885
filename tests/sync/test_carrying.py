import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from squid_bot.sync.bridge import State
from tests.support.repository import Repository
from tests.sync.sides import HOST_LOCKS, OUR_LOCKS, commit_all, edit

ROOT = Path(__file__).parents[2]


def test_status_names_each_state_and_a_dry_run_changes_nothing(sides):
    for name in "abcdef":
        (sides.up / name).write_text("one\ntwo\nthree\n")
    sides.sync("pull")
    for path in (sides.up / "b", sides.up / "d"):
        edit(path, "one", "1")
    for path in (sides.here / "c", sides.here / "d"):
        edit(path, "three", "3")
    for path in (sides.up / "e", sides.here / "f"):
        path.unlink()
    for path in (sides.up / "g", sides.here / "h"):
        path.write_text("new\n")
    assert list(sides.states().values()) == [
        *("in sync", "changed upstream", "changed here", "changed on both"),
        *("deleted upstream", "deleted here", "new upstream", "new here"),
    ]
    assert "delete  src/e" in sides.refuses("pull", "--dry-run", code=0)
    assert "create  tools/h" in sides.refuses("push", "--dry-run", code=0)

    sides.sync("pull")
    sides.sync("push")
    assert sides.states() == dict.fromkeys("abcdgh", "in sync")
    assert (sides.up / "d").read_text() == (sides.here / "d").read_text() == "1\ntwo\n3\n"


def test_a_generalisation_stays_here_while_edits_flow_both_ways(sides):
    (sides.up / "a").write_text("one\ntwo\nslots = 4\nfour\nfive\n")
    (sides.here / "a").write_text("one\ntwo\nslots = config()\nfour\nfive\n")
    assert "never synced" in sides.refuses("pull")
    assert "never synced" in sides.refuses("push")
    sides.sync("pull", "--prefer", "local")

    edit(sides.up / "a", "one", "1")
    edit(sides.here / "a", "five", OUR_LOCKS)
    sides.sync("pull")
    sides.sync("push")
    assert (sides.up / "a").read_text() == f"1\ntwo\nslots = 4\nfour\n{HOST_LOCKS}\n"
    assert sides.sync("diff").out.endswith(f" 1\n two\n-slots = 4\n+slots = config()\n four\n {OUR_LOCKS}\n")

    edit(sides.up / "a", "slots = 4", "slots = 5")
    sides.sync("pull", "--prefer", "local")
    assert "Nothing to carry" in sides.refuses("push", code=0)


@pytest.mark.parametrize("direction", ["pull", "push"])
@pytest.mark.parametrize(("winner", "word"), [("upstream", "theirs"), ("local", "ours")])
def test_a_conflict_stops_everything_until_a_side_wins_just_those_lines(synced, direction, winner, word):
    edit(synced.up / "a.py", "five", "theirs")
    edit(synced.up / "a.py", "one", "1")
    edit(synced.here / "a.py", "five", "ours")
    edit(synced.here / "a.py", "seven", "7")
    (synced.up / "new").write_text("new\n")
    assert "same or neighbouring lines" in synced.refuses(direction)

    synced.sync(direction, "--prefer", winner)
    synced.sync("push" if direction == "pull" else "pull")
    assert (synced.up / "a.py").read_text() == f"1\ntwo\nlocks = {HOST_LOCKS}\nfour\n{word}\nsix\n7\n"
    assert synced.states()["a.py"] == "in sync"


def test_what_is_replaced_is_kept(sides):
    (sides.up / "a").write_text("theirs\n")
    (sides.here / "a").write_text("never committed\n")
    backup = json.loads(sides.sync("pull", "--prefer", "upstream", "--json").out)["backup"]
    assert ((sides.here / "a").read_text(), Path(backup, "src/a").read_text()) == ("theirs\n", "never committed\n")


def test_markers_are_never_carried_but_their_resolution_is(synced):
    edit(synced.up / "a.py", "six", "theirs")
    edit(synced.here / "a.py", "six", "ours")
    synced.sync("pull", "--markers")
    assert "markers are still" in synced.refuses("push", "--prefer", "local")
    edit(synced.here / "a.py", "<<<<<<< sync: local\nours\n=======\ntheirs\n>>>>>>> sync: upstream", "both")
    synced.sync("push")
    assert "five\nboth\nseven" in (synced.up / "a.py").read_text()


def test_a_deletion_does_not_take_an_edit_with_it(synced):
    (synced.up / "a.py").unlink()
    edit(synced.here / "a.py", "six", "6")
    assert "deleted upstream" in synced.refuses("pull", "--markers")
    synced.sync("pull", "--prefer", "local")
    synced.sync("push")
    assert "\n6\n" in (synced.up / "a.py").read_text()


def test_modes_binaries_links_and_line_endings_survive(sides):
    binary = b"\0\xff\r\n" + HOST_LOCKS.encode()
    (sides.up / "blob").write_bytes(binary)
    (sides.up / "run").write_bytes(b"\xef\xbb\xbfone\r\ntw\xe9\r\nthree")
    (sides.up / "caf\udce9").write_bytes(b"one\r\ntwo\nthree\r\n")
    (sides.up / "link").symlink_to("run")
    sides.sync("pull")
    for name in ("run", "caf\udce9"):
        edit(sides.up / name, "one", "1")
        edit(sides.here / name, "three", "3")
    for path in (sides.up / "run", sides.here / "blob"):
        path.chmod(0o755)
    (sides.up / "blob").write_bytes(binary * 2)
    sides.sync("push")
    sides.sync("pull")
    for folder in (sides.up, sides.here):
        assert (folder / "run").read_bytes() == b"\xef\xbb\xbf1\r\ntw\xe9\r\n3"
        assert (folder / "caf\udce9").read_bytes() == b"1\r\ntwo\n3\r\n"
        assert (folder / "blob").read_bytes() == binary * 2
        assert {(folder / name).stat().st_mode & 0o777 for name in ("run", "blob")} == {0o755}
        assert (folder / "link").readlink() == Path("run")
    assert set(sides.states().values()) == {"in sync"}


def test_each_side_keeps_its_own_line_endings(sides):
    (sides.up / "a").write_bytes(b"one\r\ntwo\r\n")
    (sides.here / "a").write_bytes(b"one\ntwo\n")
    sides.sync("pull")
    edit(sides.here / "a", "two", "2")
    sides.sync("push")
    assert (sides.up / "a").read_bytes() == b"one\r\n2\r\n"


def test_a_file_becomes_a_folder_and_back(synced):
    (synced.up / "a.py").unlink()
    synced.host.write({"tools/a.py/b": "b\n"})
    synced.sync("pull")
    shutil.rmtree(synced.here / "a.py")
    (synced.here / "a.py").write_text("a file again\n")
    synced.sync("push")
    assert (synced.up / "a.py").read_text() == "a file again\n"


def test_rewrites_take_one_pass_and_keep_to_their_files(sides):
    pairs = [("cat", "dog"), ("dog", "cat"), ("cat.* ", "pets ")]
    sides.configure("".join(f'[[rewrites]]\nupstream = "{a}"\nlocal = "{b}"\nfiles = ["*.py"]\n' for a, b in pairs))
    sides.host.write({"tools/a.py": "cat dog cat.* \n", "tools/a.md": "cat\n"})
    warnings = sides.sync("pull").err
    assert [(sides.here / name).read_text() for name in ("a.py", "a.md")] == ["dog cat pets \n", "cat\n"]
    assert warnings == f"warning: the rewrite '{HOST_LOCKS}' = '{OUR_LOCKS}' matches nothing upstream\n"


def test_a_line_that_would_not_reverse_is_reported_and_left_alone(sides):
    (sides.up / "a").write_text(f"{HOST_LOCKS}\nnot {OUR_LOCKS}\nthree\n")
    assert "would not reverse in tools/a upstream, line 2" in sides.sync("pull").err
    edit(sides.here / "a", "three", "3")
    sides.sync("push")
    assert (sides.up / "a").read_text() == f"{HOST_LOCKS}\nnot {OUR_LOCKS}\n3\n"


def test_an_edited_rewrite_arrives_with_the_next_pull_and_leaks_nothing_meanwhile(synced):
    edit(synced.config, OUR_LOCKS, "/run/locks")
    edit(synced.here / "a.py", "locks =", "dir =")
    synced.sync("push")
    assert f"dir = {HOST_LOCKS}" in (synced.up / "a.py").read_text()
    synced.sync("pull")
    assert "dir = /run/locks" in (synced.here / "a.py").read_text()
    assert "Nothing to carry" in synced.refuses("push", code=0)


def test_a_patch_applies_in_a_fresh_worktree_whatever_is_uncommitted_upstream(synced, tmp_path):
    synced.host.commit({"tools/gone": "x\n", "tools/dos": "one\r\ntwo\r\n"})
    synced.sync("pull")
    edit(synced.up / "a.py", "five", "uncommitted")
    edit(synced.here / "a.py", "seven", OUR_LOCKS)
    edit(synced.here / "dos", "two", "2")
    (synced.here / "a.py").chmod(0o755)
    (synced.here / "gone").unlink()
    (synced.here / "a blob").write_bytes(b"\0\xff\r\n")
    before = synced.snapshot()
    (tmp_path / "patch").write_bytes(synced.sync("push", "--patch").raw)
    assert synced.snapshot() == before

    synced.host.git("worktree", "add", "--quiet", "../fresh")
    Repository(tmp_path / "fresh").git("apply", "../patch")
    assert (tmp_path / "fresh/tools/a.py").read_text().endswith(f"five\nsix\n{HOST_LOCKS}\n")
    result = json.loads(synced.sync("status", "--json", "--upstream", tmp_path / "fresh").out)
    assert (result["in_sync"], {file["note"] for file in result["files"]}) == (True, {None})


def test_a_fresh_clone_knows_what_was_synced(synced, tmp_path):
    edit(synced.here / "a.py", "one", "1")
    commit_all(synced.package)
    synced.package.git("clone", "--quiet", "--config=core.autocrlf=true", ".", "../clone")
    shutil.rmtree(tmp_path / "state")
    synced.config = tmp_path / "clone/sync.toml"
    edit(synced.up / "a.py", "seven", "7")
    synced.sync("pull")
    assert (tmp_path / "clone/src/a.py").read_text() == f"1\ntwo\nlocks = {OUR_LOCKS}\nfour\nfive\nsix\n7\n"


@pytest.mark.parametrize("direction", ["pull", "push"])
def test_an_interruption_between_a_file_and_its_record_loses_nothing(synced, monkeypatch, direction):
    def interrupt(*_):
        raise InterruptedError

    edit(synced.up / "a.py", "one", "1")
    edit(synced.here / "a.py", "seven", "7")
    with monkeypatch.context() as patched:
        patched.setattr(State, "save", interrupt)
        with pytest.raises(InterruptedError):
            synced.run(direction)
    synced.sync("push")
    synced.sync("pull")
    assert (synced.up / "a.py").read_text() == f"1\ntwo\nlocks = {HOST_LOCKS}\nfour\nfive\nsix\n7\n"
    assert synced.sync("diff").out == ""


def test_a_push_that_was_discarded_does_not_undo_the_edit_here(synced):
    edit(synced.here / "a.py", "one", "1")
    synced.sync("push")
    synced.host.git("restore", ".")
    assert "what was pushed is gone" in synced.refuses("pull")
    synced.sync("pull", "--prefer", "local")
    synced.sync("push")
    assert (synced.up / "a.py").read_text().startswith("1\n")

    commit_all(synced.host)
    synced.host.git("revert", "--no-edit", "HEAD")
    synced.sync("pull")
    assert (synced.here / "a.py").read_text().startswith("one\n")


def test_an_older_checkout_or_a_missing_folder_is_not_taken_for_an_edit(synced, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    edit(synced.up / "a.py", "one", "1")
    commit_all(synced.host)
    synced.sync("pull")
    synced.host.git("checkout", "--quiet", "HEAD~")
    assert "older than the one last synced" in synced.refuses("pull")
    shutil.rmtree(synced.here)
    assert "whole folder src/ is missing" in synced.refuses("push")


def test_ignored_and_excluded_files_stay_on_their_side(sides):
    edit(sides.config, 'local = "src/"', 'local = "src/"\nexclude = ["data/"]')
    sides.host.write({".gitignore": ".env\n", "tools/.env": "", "tools/data/x": "", "tools/__pycache__/a": ""})
    (sides.up / "a").write_text("")
    assert sides.states() == {"a": "new upstream"}


def test_the_example_works_through_the_shim(sides, monkeypatch):
    shutil.copy(ROOT / "examples/sync.toml", sides.config)
    sides.host.write(
        {
            "tests/tools/ci_digest.py": "from tests.tools.box import slots\nSLUG = 'owner/gitgalaxy'\n",
            "tests/tools/test_ci_digest.py": "from tests.tools import ci_digest  # tests/tools/ci_digest.py\n",
            "tests/tools/box/slots.py": "# See tests/tools/box/heavy-run.sh\n",
            "tests/tools/box/heavy-run.sh": f"dir=${{GG_LOCK_DIR:-{HOST_LOCKS}}}\n",
        }
    )
    monkeypatch.setenv("GITGALAXY_ROOT", str(sides.host.path))

    def shim(*arguments):
        command = [sys.executable, ROOT / "scripts/sync.py", *arguments]
        result = subprocess.run(command, cwd=sides.here, capture_output=True, text=True)
        return result.returncode, result.stderr

    assert shim("status", "--check") == (1, "")
    sides.sync("pull")
    assert shim("status", "--check") == (0, "")
    assert (sides.package.path / "scripts/heavy-run.sh").read_text() == f"dir=${{SQUID_BOT_LOCK_DIR:-{OUR_LOCKS}}}\n"
    assert (sides.package.path / "tests/test_ci_digest.py").read_text().startswith("from squid_bot import ci_digest")
    assert (sides.here / "squid_bot/box/slots.py").read_text() == "# See scripts/heavy-run.sh\n"


def test_a_pull_that_was_discarded_does_not_undo_the_edit_upstream(synced):
    commit_all(synced.package)
    edit(synced.up / "a.py", "one", "1")
    synced.sync("pull")
    synced.package.git("restore", "src")
    assert "what was pulled is gone" in synced.refuses("push")
    synced.sync("push", "--prefer", "upstream")
    synced.sync("pull")
    assert (synced.here / "a.py").read_text().startswith("1\n")


def test_a_folder_that_moved_but_for_its_caches_is_not_a_deletion(sides):
    sides.host.commit({"tools/a.py": "a\n", "tools/b.py": "b\n"})
    sides.sync("pull")
    sides.host.write({"tools/__pycache__/a.pyc": ""})
    sides.host.git("mv", "tools/a.py", "tools/b.py", ".")
    assert "the whole folder" in sides.refuses("pull")


def test_the_wrong_upstream_deletes_nothing(sides):
    sides.host.commit({"a": "a\n", "b": "b\n"})
    mappings = "".join(f"[[files]]\nupstream = '{name}'\nlocal = '{name}'\n" for name in "ab")
    sides.config.write_text(f"upstream = '../the host'\n{mappings}")
    sides.sync("pull")
    assert "every mapped file is missing" in sides.refuses("pull", "--upstream", sides.up)


def test_a_file_that_is_ignored_here_is_not_deleted_upstream_by_a_fresh_clone(sides):
    sides.package.commit({".gitignore": "*.local\n"})
    sides.host.commit({"tools/a.py": "a\n", "tools/conf.local": "theirs\n"})
    sides.sync("pull")
    sides.package.git("clean", "-fX")
    assert "git ignores them on one side: src/conf.local" in sides.sync("push").err
    assert (sides.up / "conf.local").read_text() == "theirs\n"
