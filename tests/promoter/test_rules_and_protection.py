"""What the fleet runs or obeys reaches the brief whole, and changes only with the owner's approval."""

import pytest

from tests.support.fleet import brief_of, only_question, runs, settle
from tests.support.repository import NO_BAD_WORD

SCRIPT = {"tools/run.sh": "#!/bin/sh\n"}


def link(repo, name, target):
    (repo.path / name).symlink_to(target)
    repo.git("add", name)
    repo.git("commit", "--message", "Link")


def is_asked_about(repo, path):
    repo.queue(f"echo '# changed' >> {path}")
    settle(repo)
    return f"it changes {path}, which needs your approval" in only_question(repo).context


@pytest.mark.parametrize(
    "settings",
    [
        {"more": '[comms]\nhook = "./tools/run.sh"'},
        {"more": '[comms.counters]\nusers = ["sh", "tools/run.sh", "--count"]'},
        {"more": '[comms]\nhook = "cd tools && ./run.sh"'},
        {"more": "[comms]\nhook = '\"$TOP/tools/run.sh\"'"},
        {"promoter": 'setup = ". tools/run.sh"'},
        {"more": '[shepherd]\nfixer = "true && bash ./tools/run.sh"'},
        {"promoter": 'brief_template = "tools/run.sh"', "agents": "[agents.x]\ncommand = 'echo >> tools/run.sh'"},
        {"promoter": 'rules_file = "./tools/run.sh"'},
        {"checks": f'{NO_BAD_WORD}\n[checks.more]\nrun = "sh tools/run.sh"'},
    ],
)
def test_an_edit_to_what_the_fleet_runs_or_obeys_waits_for_the_owner(repo, settings):
    repo.commit(SCRIPT)
    repo.configure(**settings)
    assert is_asked_about(repo, "tools/run.sh")


def test_a_hook_is_protected_through_a_linked_folder(repo):
    repo.commit(SCRIPT)
    link(repo, "bin", "tools")
    repo.configure(more='[comms]\nhook = "bin/run.sh"')
    assert is_asked_about(repo, "tools/run.sh")


def test_linked_rules_reach_the_brief_and_their_target_is_protected(repo):
    repo.commit({"docs/guide.md": "Always say please.\n"})
    link(repo, "CLAUDE.md", "docs/guide.md")
    link(repo, "AGENTS.md", "./CLAUDE.md")
    repo.configure()
    assert is_asked_about(repo, "docs/guide.md")
    assert "Always say please." in brief_of(repo, runs(repo)[0])


@pytest.mark.parametrize("name", ["RULES.md", "./RULES.md"])
def test_long_rules_reach_the_brief_with_their_lessons(repo, name):
    repo.commit({"RULES.md": "A rule.\n" * 5000 + "## Lessons\n- The last lesson.\n"})
    repo.configure(promoter=f'rules_file = "{name}"')
    repo.queue("echo hi > new.txt")
    settle(repo)
    assert "The last lesson." in brief_of(repo, runs(repo)[0])


def test_up_says_when_the_rules_cannot_be_found(repo):
    repo.configure(promoter='rules_file = "RULES.md"')
    assert "agents get none, as main has no file RULES.md" in repo.up()


def test_the_reviewer_hears_of_every_file_however_long_another_is(repo):
    repo.commit({"shop/auth.py": "def login(): ...\n"})
    repo.configure(promoter='review = "agent"')
    edit = "seq -f 'a locked package with a long name and a longer hash, number %g' 3000 > package-lock.json"
    repo.queue(f'[ "$SQUID_BOT_TASK" = review ] && echo "VERDICT: ask" || {{ {edit}; rm shop/auth.py; }}')
    settle(repo)
    brief = brief_of(repo, runs(repo)[1])
    assert ("deleted: shop/auth.py" in brief, "-def login" in brief) == (True, True)
    assert len(brief) < 130_000
