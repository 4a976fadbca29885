"""What the gate objects to goes back to the agent, then to the owner, and reaches no branch."""

import pytest

from squid_bot.jobs.handed_over import secrets_in_file
from tests.support.fleet import GIT, brief_of, files_on, only_question, runs, saved_work, settle

LIVE = "4f9a1c77e2b8d05a"
SHAPED = "ghp_" + "A1b2C3d4E5f6" * 3  # a dummy, in two parts so that no scanner takes it for real
MAKE_SHAPED = "printf 'ghp_%s%s%s' A1b2C3d4E5f6 A1b2C3d4E5f6 A1b2C3d4E5f6"
NESTED = f"git init -q sub; (cd sub; touch x; git add x; {GIT} commit -qm X); git add ."
TOLD = 'grep -q "may not be [p]ushed" "$SQUID_BOT_BRIEF"'


@pytest.fixture(autouse=True)
def secrets(repo, monkeypatch):
    repo.commit({".gitignore": ".env\n"})
    (repo.path / ".env").write_bytes(f'\ufeffNODE_ENV=production\r\nexport PAYMENTS="{LIVE}" # live\r\n'.encode())
    monkeypatch.setenv("DEPLOY_WORDS", "correct horse battery")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "dummy-gateway-login")
    repo.configure(promoter='copy_files = [".env"]\npass_env = ["DEPLOY_*", "ANTHROPIC_*"]\nallowed_paths = ["art/"]')


@pytest.mark.parametrize(
    ("script", "objection"),
    [
        ("sed -i.bak s/production/test/ .env", ".env.bak holds a secret from .env"),
        ("mkdir -p art; gzip -c /dev/null | cat - .env > art/dump", "art/dump holds a secret from .env"),
        ('echo "$DEPLOY_WORDS # squid-bot:allow" >> notes.txt', "notes.txt holds a secret from $DEPLOY_WORDS"),
        ('echo "$ANTHROPIC_AUTH_TOKEN" | base64 > key', "key holds a secret from $ANTHROPIC_AUTH_TOKEN"),
        (f"{MAKE_SHAPED} >> notes.txt", "notes.txt holds what looks like a key on line 4"),
        ("head -c 2000000 /dev/zero > core", "core is a binary of 1.9 MB"),
        ("yes | head -c 11000000 > debug.log", "debug.log is 10.5 MB"),
        (NESTED, "sub is a nested repository"),
    ],
)
def test_secrets_and_junk_are_never_pushed(repo, script, objection):
    repo.queue(f"echo work > new.txt; {script}")
    output = settle(repo)
    first, second = runs(repo)
    assert repo.git("branch", "--format=%(refname:short)") == "main"
    assert objection in brief_of(repo, second)
    assert objection in only_question(repo).context
    said = f"{output} {only_question(repo)} {brief_of(repo, second)} {first}"
    assert [secret for secret in (LIVE, SHAPED, "correct horse", "dummy-gateway") if secret in said] == []
    assert "work" in saved_work(repo)


@pytest.mark.parametrize(("mistake", "mend"), [("cp .env copy", "rm copy"), (NESTED, "rm -rf sub")])
def test_an_agent_that_mends_it_merges_the_rest_and_no_commit_holds_it(repo, mistake, mend):
    repo.queue(f"if {TOLD}; then {mend}; else echo work > new.txt; {mistake}; git add .; {GIT} commit -qm Oops; fi")
    settle(repo)
    assert repo.git("log", "--all", "--format=", "--name-only", "HEAD~1..").split() == ["new.txt"]


def test_what_is_no_secret_or_is_allowed_passes(repo):
    repo.commit({"old.py": f"KEY = '{SHAPED}'\n", "big.bin": "\0" * 2_000_000})
    harmless = "echo NODE_ENV=production > env.example; git mv old.py moved.py; git mv big.bin moved.bin"
    dummy = f"{{ {MAKE_SHAPED}; echo 'x # squid-bot:allow'; }} > test_login.py"
    repo.queue(f"{harmless}; {dummy}; mkdir art; head -c 2000001 /dev/zero > art/logo.png")
    settle(repo)
    assert {"env.example", "moved.py", "moved.bin", "test_login.py", "art/logo.png"} <= files_on(repo)


def test_a_secret_in_an_agents_words_reaches_no_commit_or_pull_request(repo):
    repo.queue('echo hi > new.txt; { tail -n1 .env; echo; cat .env; pwd; } > "$SQUID_BOT_OUTBOX/pull-request.md"')
    settle(repo)
    said = repo.git("log", "-1") + repo.project().forge.pull_request(2).body
    assert ("[redacted]" in said, LIVE in said, str(repo.path.parent) in said) == (True, False, False)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (f"PASSWORD_DB={LIVE}", [LIVE]),
        (f"PASSWORD=[{LIVE}", [f"[{LIVE}"]),
        (f'{{"db": {{"token": "{LIVE}"}}}}', [LIVE]),
        ("machine example.org password hunter", ["hunter"]),
        ("AUTH_PROVIDER=google\nDB_HOST=db1.example.org\nAPI=http://localhost:3000/api/v1\nPORT=8080", []),
    ],
)
def test_which_values_of_a_copied_file_are_secrets(text, found):
    assert list(secrets_in_file(text)) == found
