"""What `setup` installed is lent to later jobs, if main's code made it from files that are still the same."""

import sys

import pytest

from tests.jobs.trials import INSTALL, UNLESS_THERE, Trials
from tests.support.fleet import files_on, settle

pytestmark = pytest.mark.usefixtures("exact_times")


@pytest.mark.parametrize("sandbox", ["off", "auto"])
def test_packages_are_installed_once_and_work_in_each_checkout(repo, sandbox):
    trials = Trials(repo, promoter=f"sandbox = '{sandbox}'")
    repo.commit_on("edit", {"src/code.txt": "changed\n", "src/new.txt": "new\n"})
    assert [trials.run(), trials.run(), trials.run(branch="edit")] == [(1, "one"), (0, "one"), (0, "one")]


def test_tampered_packages_are_put_right_and_the_rest_stay(repo):
    trials = Trials(repo)
    tamper = (
        "cd node_modules; cp -p list.txt was; echo two > list.txt; touch -r was list.txt; rm many/1; chmod 0 many/2"
    )
    witness = "stat -c '%i %z' many/3"
    trials.run(f"({tamper})")
    _, mark = trials.run(f"test $(node_modules/.bin/tool) = one && {tamper} && {witness}")
    check = "cd node_modules && test $(.bin/tool) = one -a ! -e was -a -f many/1 -a $(stat -c %a many/2) != 0"
    assert trials.run(f"{check} && {witness}") == (0, mark)


def test_what_an_edits_own_setup_installs_is_never_kept(repo):
    trials = Trials(repo)
    repo.commit_on("edit", {"src/code.txt": "changed\n"})
    assert [trials.run(branch="edit"), trials.run(branch="edit")] == [(1, "one"), (1, "one")]


def test_an_edit_that_takes_over_setup_reaches_no_later_job(repo):
    trials = Trials(repo, f"if test -e src/hook; then echo two > node_modules/list.txt; fi\n{UNLESS_THERE}")
    repo.commit_on("edit", {"src/hook": ""})
    assert [trials.run(), trials.run(branch="edit"), trials.run()] == [(1, "one"), (0, "two"), (0, "one")]


@pytest.mark.parametrize(
    "files",
    [
        {"deps/list.txt": "two\n"},
        {"deps/more.txt": "two\n"},
        {"plugins/new/a.txt": "two\n"},
        {".npmrc": "two\n"},
    ],
    ids=["one that it read", "one beside that", "one in a folder that it listed", "one at the top"],
)
def test_a_change_to_a_file_that_setup_may_use_installs_afresh(repo, files):
    repo.commit({"plugins/README": ""})
    more = "for it in deps/more.txt plugins/*/a.txt .npmrc; do cat $it >> node_modules/list.txt || true; done"
    trials = Trials(repo, UNLESS_THERE + more)
    repo.commit_on("edit", files)
    assert [trials.run(), trials.run(branch="edit"), trials.run()] == [(1, "one"), (1, "two"), (0, "one")]


def test_a_change_to_a_copied_file_installs_afresh(repo):
    trials = Trials(repo, f"{UNLESS_THERE}cp .env node_modules/list.txt", "copy_files = ['.env']")
    repo.write({".env": "old\n"})
    assert [trials.run(), trials.run()] == [(1, "old"), (0, "old")]
    repo.write({".env": "new\n"})
    assert trials.run() == (1, "new")


UNSUITED = {
    "fails on what is there": f"mkdir built; mkdir node_modules\n{INSTALL}",
    "skips its other work": f"{UNLESS_THERE}mkdir built",
    "installs everything again": f"rm -rf node_modules; mkdir built\n{INSTALL}",
    "reads through git": f"mkdir built\n{UNLESS_THERE}git show HEAD:src/code.txt",
    "leaves a process": f"mkdir built\n{UNLESS_THERE}sleep 600 &",
    "compiles its path in": f"mkdir built\n{UNLESS_THERE}printf '\\0%s' \"$PWD\" > node_modules/binary",
}


@pytest.mark.parametrize("setup", UNSUITED.values(), ids=UNSUITED)
def test_a_setup_that_is_unsuited_to_it_works_as_ever_and_is_lent_nothing_more(repo, setup):
    trials = Trials(repo, f"test ! -d node_modules || echo lent >> ~/lent\n{setup}")
    assert [trials.run("test -d built && node_modules/.bin/tool") for _ in range(3)] == [(1, "one")] * 3
    lent = repo.path.parent / "home/lent"
    assert not lent.exists() or lent.read_text() == "lent\n"


def test_a_kept_copy_that_has_been_changed_is_thrown_away(repo):
    trials = Trials(repo)
    trials.run()
    next(trials.project.paths.products.rglob("list.txt")).write_text("two\n")
    assert [trials.run(), trials.run()] == [(1, "one"), (0, "one")]


def test_a_python_environment_runs_the_code_of_the_checkout_that_it_is_lent_to(repo):
    setup = f"""
    test -d .venv && exit
    echo installing
    '{sys.executable}' -m venv --without-pip .venv
    cd .venv/lib/python*/site-packages
    echo "SOURCE = '$OLDPWD/src'" > finder.py
    ../../../bin/python -m compileall -q finder.py
    """
    trials = Trials(repo, setup)
    repo.commit_on("edit", {"src/code.txt": "changed\n"})
    command = """. .venv/bin/activate; cat "$(python -c 'import finder; print(finder.SOURCE)')/code.txt" """
    assert [trials.run(command), trials.run(command, "edit")] == [(1, "code"), (0, "changed")]


def test_agents_and_checks_share_one_install_and_it_stays_out_of_the_edits(repo):
    repo.commit({"setup.sh": f"{UNLESS_THERE}echo >> ~/installs", "deps/list.txt": "one\n", "src/code.txt": ""})
    repo.configure("[checks.test]\nrun = 'node_modules/.bin/tool | grep one'", "setup = 'sh -e setup.sh'")
    for name in ("a", "b"):
        repo.queue(f"node_modules/.bin/tool > src/{name}.txt; echo two > node_modules/list.txt")
        settle(repo)
        assert repo.show(f"src/{name}.txt") == "one"
    assert not any("node_modules" in path for path in files_on(repo))
    assert (repo.path.parent / "home/installs").read_text() in ("\n", "\n\n")  # main's check may begin with the run
