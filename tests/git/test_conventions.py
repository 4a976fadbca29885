"""The fleet commits and merges as the owner's own git would."""

import pytest

from tests.support.fleet import GIT, OWNER, files_on, once, only_question, runs, settle
from tests.support.repository import NO_BAD_WORD, Repository

ROT13 = "tr a-z n-za-m"
SECRETS = {".gitattributes": "secrets/** filter=crypt\n"}


def with_filter(repo, command=ROT13):
    for direction in ("clean", "smudge"):
        repo.git("config", f"filter.crypt.{direction}", command)


def owner_commits(name, text):
    return once(f"printf '{text}' > \"$SQUID_BOT_OWNER_ROOT/{name}\"; {OWNER} commit -qam Meanwhile")


def test_files_pass_through_the_owners_filter_both_ways(repo):
    with_filter(repo)
    repo.commit({**SECRETS, "secrets/old": "plain\n"})
    repo.configure("[checks.test]\nrun = 'grep -x plain secrets/old'")
    repo.queue("cat secrets/old secrets/old > secrets/new; git config filter.crypt.clean cat; git add .")
    settle(repo)
    assert (repo.show("secrets/new"), (repo.path / "secrets/new").read_text()) == ("cynva\ncynva", "plain\nplain\n")


@pytest.mark.parametrize("clean", [f"{ROT13} < %f", f"test $(dirname %f) = secrets && {ROT13}"])
def test_a_filter_that_is_given_the_files_name_cleans_the_agents_file(repo, clean):
    with_filter(repo)
    repo.git("config", "filter.crypt.clean", clean)
    repo.commit({**SECRETS, "secrets/old": "plain\n"})
    repo.configure()
    repo.queue("echo more >> secrets/old")
    settle(repo)
    assert repo.show("secrets/old") == "cynva\nzber"


def test_a_decrypted_file_is_not_pushed_under_another_name(repo):
    with_filter(repo)
    repo.commit({**SECRETS, "secrets/old": "PASSWORD=dummy4words\n"})
    repo.configure()
    repo.queue("cp secrets/old backup")
    settle(repo)
    assert "backup holds a secret from secrets/old" in only_question(repo).context


def test_a_filters_script_is_the_owners_copy_and_an_edit_to_it_is_asked_about(repo, tmp_path):
    with_filter(repo, "sh crypt.sh")
    repo.commit({**SECRETS, "crypt.sh": ROT13})
    repo.configure()
    repo.queue(f"echo 'touch {tmp_path}/ran; cat' > crypt.sh; mkdir secrets; echo plain > secrets/new")
    settle(repo)
    assert (repo.show("secrets/new", "squid/issue-1"), (tmp_path / "ran").exists()) == ("cynva", False)
    assert "crypt.sh, which needs your approval" in only_question(repo).context


@pytest.mark.parametrize("trouble", ["undefined", "failing", "removed"])
def test_a_file_that_should_be_encrypted_is_never_pushed_in_the_clear(repo, trouble):
    repo.commit(SECRETS)
    repo.configure()
    if trouble != "undefined":
        with_filter(repo, "false" if trouble == "failing" else ROT13)
    repo.queue("mkdir -p secrets; echo plain > secrets/new" + "; : > .gitattributes" * (trouble == "removed"))
    settle(repo)
    assert (repo.git("log", "--all", "--", "secrets"), "filter" in only_question(repo).context) == ("", True)


def test_a_filter_whose_program_is_missing_is_refused_at_the_start(repo):
    repo.commit(SECRETS)
    repo.configure()
    with_filter(repo, "no-such-crypt clean")
    result = repo.run("up", "--until-idle")
    assert (result.returncode, "filter.crypt.clean needs `no-such-crypt`" in result.stderr) == (2, True)


def test_the_owners_private_ignore_rules_and_attributes_hold(repo, tmp_path):
    repo.configure()
    with_filter(repo)
    repo.write({".git/info/exclude": "*.private\r\n", ".git/info/attributes": "*.key filter=crypt\n"})
    (tmp_path / "ignored").write_text("*.scratch\n")
    repo.git("config", "core.excludesFile", str(tmp_path / "ignored"))
    repo.queue("echo plain | tee a.private b.scratch c.key")
    settle(repo)
    assert (files_on(repo), repo.show("c.key")) == ({"notes.txt", "squid-bot.toml", "c.key"}, "cynva")


def test_a_union_merge_is_no_conflict(repo):
    repo.commit({".gitattributes": "CHANGES merge=union\n", "CHANGES": "old\n"})
    repo.configure()
    repo.queue("echo mine >> CHANGES; " + owner_commits("CHANGES", "old\\ntheirs\\n"))
    settle(repo)
    assert (repo.show("CHANGES"), len(runs(repo))) == ("old\ntheirs\nmine", 1)


def test_a_union_merge_costs_no_run_on_a_forge_that_calls_it_a_conflict(repo, github):
    repo.commit({".gitattributes": "CHANGES merge=union\n", "CHANGES": "old\n"})
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    meanwhile = owner_commits("CHANGES", "old\\ntheirs\\n")
    github.open_issue(body=f"RUN echo mine >> CHANGES; {meanwhile}; {OWNER} push origin main", labels=["squid:ready"])
    settle(repo)
    assert (github.show("CHANGES"), len(runs(repo))) == ("old\ntheirs\nmine", 1)


@pytest.mark.parametrize("on_github", [False, True])
def test_a_binary_merge_is_a_conflict_even_on_distant_lines(repo, request, on_github):
    repo.commit({".gitattributes": "deps.lock merge=binary\n", "deps.lock": "a\nb\nc\nd\ne\n"})
    repo.configure("" if on_github else NO_BAD_WORD)
    edit = "sed -i s/a/A/ deps.lock; " + owner_commits("deps.lock", "a\\nb\\nc\\nd\\nE\\n")
    script = f'if [ "$SQUID_BOT_TASK" = resolve ]; then echo regenerated > deps.lock; else {edit}; fi'
    site = request.getfixturevalue("github") if on_github else repo
    if on_github:
        site.host(repo, {"test": "true"})
        site.open_issue(body=f"RUN {script}; {OWNER} push origin main", labels=["squid:ready"])
    else:
        repo.queue(script)
    settle(repo)
    assert site.show("deps.lock") == "regenerated"


def test_the_owners_merge_driver_runs_in_their_checkout(repo):
    repo.commit({".gitattributes": "list merge=sorted\n", "list": "m\n"})
    repo.configure()
    repo.write({".git/driver": 'sort -u -o "$1" "$1" "$2"\n'})
    repo.git("config", "merge.sorted.driver", "sh .git/driver '%A' %B")
    repo.queue("echo a >> list; " + owner_commits("list", "m\\nz\\n"))
    settle(repo)
    assert (repo.show("list"), len(runs(repo))) == ("a\nm\nz", 1)


@pytest.mark.parametrize("then", ["true", f"git add .; {GIT} commit -m All"])
def test_a_file_that_is_older_than_its_attributes_is_left_alone(repo, then):
    (repo.path / "dos.txt").write_bytes(b"a\r\nb\r\n")
    repo.git("add", "dos.txt")
    repo.git("commit", "--message", "From Windows")
    repo.commit({".gitattributes": "*.txt text eol=lf\n"})
    repo.configure()
    repo.queue(f"touch dos.txt; printf 'c\\r\\n' > new.txt; {then}")
    settle(repo)
    assert (repo.git("show", "--format=", "--name-only"), repo.git("cat-file", "-s", "HEAD:new.txt")) == (
        "new.txt",
        "2",
    )


def test_an_agent_can_renormalize_files_under_new_attributes(repo):
    (repo.path / "dos.txt").write_bytes(b"a\r\n")
    repo.git("add", "dos.txt")
    repo.git("commit", "--message", "From Windows")
    repo.configure()
    repo.queue("echo '*.txt text' > .gitattributes; git add .gitattributes; git add --renormalize .")
    settle(repo)
    assert repo.git("cat-file", "-s", "HEAD:dos.txt") == "2"


@pytest.fixture
def partial(repo, tmp_path):
    repo.commit({"notes.txt": "a later version\n"})
    repo.configure()
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", repo.path.as_uri(), str(tmp_path / "partial"))
    return Repository(tmp_path / "partial")


def test_a_partial_clone_works(partial):
    partial.queue("echo hi > new.txt")
    partial.up()
    assert partial.show("new.txt") == "hi"


def test_a_partial_clone_that_cannot_be_filled_in_is_refused_by_name(partial):
    partial.git("remote", "set-url", "origin", "file:///no/such/place")
    result = partial.run("up", "--until-idle")
    assert (result.returncode, "is a partial clone" in result.stderr) == (2, True)


@pytest.mark.parametrize("update", ["update = none", ""])
def test_a_submodule_that_the_owner_does_without_blocks_nothing(repo, update):
    repo.commit({".gitmodules": f'[submodule "x"]\npath = private\nurl = /no/such/place\n{update}\n'})
    repo.configure()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},private")
    repo.git("commit", "--message", "Add a submodule")
    (repo.path / "private").mkdir()
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert {"new.txt", "private"} <= files_on(repo)


@pytest.fixture
def guarded(repo):
    repo.commit({"Makefile": "test:\n\ttrue\n"})
    repo.write({".git/hooks/pre-commit": "#!/bin/sh\n! git diff --cached | grep '^+.*DO NOT COMMIT'\n"})
    (repo.path / ".git/hooks/pre-commit").chmod(0o755)
    return repo


def test_init_makes_the_pre_commit_hook_a_check_that_sees_the_change(guarded):
    guarded.squid("init")
    checks = (guarded.path / "squid-bot.toml").read_text().partition("[checks.")
    guarded.configure(checks="".join(checks[1:]))
    guarded.queue("echo 'DO NOT COMMIT' > bad.txt")
    guarded.queue("echo fine > good.txt")
    settle(guarded)
    assert files_on(guarded) & {"bad.txt", "good.txt"} == {"good.txt"}
    assert "hook is not a check" not in guarded.run("doctor", "--quick").stdout


def test_doctor_says_when_the_pre_commit_hook_is_no_check(guarded):
    guarded.configure()
    assert "pre-commit hook is not a check" in guarded.run("doctor", "--quick").stdout


def test_checks_that_run_at_once_have_ports_of_their_own(repo, tmp_path):
    ports = tmp_path / "ports"
    meet = f"echo port $SQUID_BOT_PORT_BASE >> {ports}; until [ $(wc -l < {ports}) -ge 2 ]; do sleep 0.02; done"
    repo.configure(f"[checks.test]\nrun = '{meet}'", more="[supervisor]\nheavy_slots = 4")
    repo.queue("echo hi > new.txt")
    settle(repo)
    first, second = ports.read_text().splitlines()[:2]
    assert abs(int(first.removeprefix("port")) - int(second.removeprefix("port"))) >= 100
