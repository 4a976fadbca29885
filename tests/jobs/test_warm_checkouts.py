"""A checkout that is made from an earlier one holds just what a fresh one would."""

import os
import shutil
import subprocess
import sys

import pytest

from squid_bot.clock import DAY
from squid_bot.fleet.chores import Chores
from squid_bot.git.spares import MOST_SPARES
from squid_bot.jobs.checkouts import FEWEST_FILES
from tests.jobs.yard import FILE, WITNESS, Yard, described, mark_of
from tests.jobs.yard import yard as yard
from tests.support.fleet import settle
from tests.support.repository import Repository

pytestmark = pytest.mark.usefixtures("exact_times")


MAPPED = f"import mmap; f = open('{FILE}', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1"
MESSES = {
    "nothing": "true",
    "new and ignored files": "mkdir src/new; touch top.txt src/new/a src/part0/b.log 'src/part0/\udcff'",
    "an edit with its time put back": f"cp -p {FILE} ~/was; echo FILE 0 > {FILE}; touch -r ~/was {FILE}",
    "a replacement with its time put back": f"echo FILE 0 > x; touch -r {FILE} x; mv x {FILE}",
    "a write through a mapping": f'"{sys.executable}" -c "{MAPPED}"',
    "modes": f"chmod 600 {FILE}; chmod 777 src/part1; chmod 0 src/part2; chmod g+s .",
    "a folder's attributes": f"'{sys.executable}' -c \"import os; os.setxattr('src/part1', 'user.note', b'hi')\"",
    "a hard link from outside": f"ln {FILE} ~/link",
    "deletions": f"rm -r {FILE} src/part1 deep",
    "a link for a folder": "mv src/part1 ~/away; ln -s ~/away src/part1",
    "a folder for a file, and a pipe": f"rm {FILE}; mkdir {FILE}; mkfifo src/pipe",
    "attributes of its own": f"echo '* eol=crlf' | tee .gitattributes > src/.gitattributes; rm {FILE}",
    "a repository inside": "git init -q src/part1",
}


@pytest.mark.parametrize("script", MESSES.values(), ids=MESSES)
def test_nothing_that_a_job_did_is_in_the_next_checkout(yard, script):
    mark = yard.after(script)
    warm = yard.make()
    assert mark_of(warm) == mark
    assert described(warm) == described(yard.fresh())
    assert warm.snapshot() == yard.project.clone.tree_of(yard.project.clone.fetch("main"))


def test_what_a_link_leads_to_is_not_deleted(yard, tmp_path):
    yard.after("mv src/part1 ~/away; ln -s ~/away src/part1")
    yard.make()
    assert len(os.listdir(tmp_path / "home/away")) == FEWEST_FILES // 10


def test_the_private_repository_starts_afresh(yard):
    mark = yard.after(f"git config a.b c; git branch mine; git update-index --skip-worktree {FILE}; rm {FILE}")
    warm = yard.make()
    git = Repository(warm.path).git
    assert mark_of(warm) == mark
    assert (git("for-each-ref", "refs/heads"), git("ls-files", "-t", FILE), git("status", "-s")) == (
        "",
        f"H {FILE}",
        "",
    )
    assert "a.b" not in git("config", "--list")


def test_it_is_brought_to_another_commit(yard, repo):
    mark = yard.after("echo more >> deep/er/only.txt")
    repo.git("rm", "-rq", "deep", "src/part1")
    (repo.path / "src/part1").symlink_to("part2")
    (repo.path / "src/part2/2.txt").chmod(0o755)
    repo.write({FILE: "file 1\n", "src/new/a.txt": "a"})
    repo.git("add", "--all")
    repo.git("commit", "-qm", "Rearrange")
    warm = yard.make()
    assert mark_of(warm) == mark
    assert described(warm) == described(yard.fresh())


@pytest.mark.parametrize(
    "change",
    [
        lambda repo: repo.commit({"src/.gitattributes": "* eol=crlf\n"}),
        lambda repo: repo.write({".git/info/attributes": "* eol=crlf\n"}),
        lambda repo: repo.git("config", "core.autocrlf", "true"),
    ],
    ids=["committed", "the owner's", "a setting"],
)
def test_new_line_endings_reach_files_that_did_not_change(yard, repo, change):
    yard.after("true")
    change(repo)
    assert (yard.make().path / WITNESS).read_bytes() == b"file 9\r\n"


def test_a_filter_runs_again(yard, repo):
    repo.commit({".gitattributes": "0.txt filter=keyed\n"})
    repo.git("config", "filter.keyed.smudge", "cat key -")
    repo.git("config", "filter.keyed.clean", "tail -n +2")
    repo.write({"key": "old\n"})
    mark = yard.after(f"grep old {FILE}")
    repo.write({"key": "new\n"})
    warm = yard.make()
    assert (mark_of(warm), (warm.path / FILE).read_text()) == (mark, "new\nfile 0\n")


def test_a_submodule_is_filled_again(yard, repo, tmp_path):
    library = Repository.create(tmp_path / "library")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.path), "src/library")
    repo.git("commit", "-qm", "Add a library")
    mark = yard.after("echo changed > src/library/notes.txt; touch src/library/more")
    warm = yard.make()
    assert mark_of(warm) == mark
    assert {it.name: it.read_text() for it in (warm.path / "src/library").iterdir()} == {
        "notes.txt": "one\ntwo\nthree\n"
    }


def test_a_spare_holds_no_copied_secret(yard, repo):
    repo.configure(promoter='copy_files = ["src/.env"]')
    repo.write({"src/.env": "TOKEN=dummy"})
    Yard(repo).after("test -f src/.env")
    assert any(yard.project.paths.spares.rglob("9.txt"))
    assert not any(yard.project.paths.root.rglob(".env"))


def test_a_spare_that_was_changed_while_it_waited_is_put_right(yard):
    yard.after("true")
    next(yard.project.paths.spares.rglob("0.txt")).write_text("FILE 0\n")
    assert described(yard.make()) == described(yard.fresh())


@pytest.mark.parametrize("part", ["index", "inventory"])
def test_a_damaged_spare_gives_a_fresh_checkout(yard, part):
    yard.after("true")
    next(yard.project.paths.spares.glob(f"*/{part}")).write_bytes(b"damaged" * 20)
    assert described(yard.make()) == described(yard.fresh())


def test_a_checkout_that_someone_is_still_in_is_not_reused(yard):
    worktree = yard.make()
    with subprocess.Popen(["sleep", "600"], cwd=worktree.path / "src") as shell:
        yard.checkouts.release(worktree)
        shell.kill()
    assert (worktree.path.exists(), list(yard.project.paths.spares.glob("*"))) == (False, [])


def test_only_a_few_are_kept_and_only_for_a_day(yard, repo, clock):
    repo.configure()
    for worktree in [yard.make() for _ in range(MOST_SPARES + 2)]:
        yard.checkouts.release(worktree)
    clock.instant = yard.project.clock.now()
    for waited, kept in ((DAY - 600, MOST_SPARES), (1200, 0)):
        clock.sleep(waited)
        Chores(repo.project(clock), of_runs=True, of_pulls=False).sweep()
        assert len(os.listdir(yard.project.paths.spares)) == kept


def test_spares_make_way_on_a_filling_disk(yard, repo):
    yard.after("true")
    repo.write({"squid-bot.toml": "[supervisor.thresholds]\ndisk_free_yellow = 100\ndisk_free_yellow_gb = 1e9"})
    Chores(repo.project(), of_runs=True, of_pulls=False).sweep()
    assert os.listdir(yard.project.paths.spares) == []


def test_it_can_be_switched_off(yard, repo):
    repo.configure(promoter="reuse_checkouts = false")
    assert Yard(repo).after("true") != Yard(repo).after("true")
    assert not yard.project.paths.spares.exists()


def test_one_agents_leavings_reach_neither_the_next_agent_nor_a_check(yard, repo):
    clean = f"! test -e src/left.log && stat -c '%i %z' {WITNESS} >> ~/witnesses"
    repo.configure(f'[checks.test]\nrun = "{clean} && touch src/left.log"', promoter="max_workers = 1")
    for name in ("a", "b"):
        repo.queue(f"{clean} && touch src/left.log && echo {name} > {name}.txt")
        settle(repo)
        assert repo.show(f"{name}.txt") == name
    witnesses = (repo.path.parent / "home/witnesses").read_text().splitlines()
    assert len(set(witnesses)) < len(witnesses) - 1
    shutil.rmtree(yard.project.paths.spares.parent)  # as the manual allows
    repo.queue("echo c > c.txt")
    settle(repo)
    assert repo.show("c.txt") == "c"
