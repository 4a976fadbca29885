"""The recap of a night, and the preview of one."""

import pytest

from squid_bot.promoter.judging import doubt_in
from squid_bot.promoter.lookalikes import lookalikes
from squid_bot.store.work import IssueRecord
from tests.support.fleet import answer, settle

REVIEWED = """
[agents.script]
command = '''echo '{"usd": 1.25}' > "$SQUID_BOT_OUTBOX/cost.json"
if [ $SQUID_BOT_TASK != review ]; then eval "$(sed -n 's/^RUN //p')"
else test -e risky.md && echo "DOUBT: the wording may mislead"; echo "VERDICT: approve"; fi'''
"""


def test_the_recap_leads_with_one_line_and_puts_what_deserves_a_look_first(repo):
    repo.configure(agents=REVIEWED, promoter="review = 'agent'")
    for title, script in (("Plain", "echo a > a.md"), ("Risky", "echo b > risky.md"), ("Idle", "true")):
        repo.squid("issue", "add", title, "--body", f"RUN {script}", "--label", "documentation")
        settle(repo)
    answer(repo, "drop")
    repo.queue("true")
    settle(repo)

    lines = repo.squid("recap").splitlines()
    assert lines[0] == "Merged 2 for $7.50. Look at 1. Answer 1."
    assert lines[3:6:2] == [
        "  #3 Risky (PR #4, 1 file, +1 -0, $2.50)",
        "    its reviewer's doubt: the wording may mislead",
    ]
    recap = repo.json("recap", "--since", "1H")
    assert [(it["issue"], it["verdict"], it["usd"]) for it in recap["merged"]] == [
        (3, "proven", 2.5),
        (1, "proven", 2.5),
    ]
    assert [(it["issue"], it["reason"]) for it in recap["dropped"]] == [(5, "the owner dropped it")]
    assert "2 runs, for $2.50" in repo.squid("why", 3)
    assert "DOUBT: the wording" in repo.squid("pr", "show", 4)
    assert [pr["number"] for pr in repo.json("pr", "list", "--merged")] == [4, 2]
    assert repo.json("recap", "--since", "0m")["merged"] == []
    assert repo.run("recap", "--since", "yesterday").returncode == 2


@pytest.mark.parametrize(
    ("review", "doubt"),
    [
        ("Fine.\nVERDICT: approve", ""),
        ("Fine.\n**Doubt:** none\nVERDICT: approve", ""),
        ("Fine.\n**DOUBT:** it is slow\nVERDICT: approve", "it is slow"),
        ("Is this wanted?\nVERDICT: ask", "Is this wanted?"),
    ],
)
def test_a_reviewers_doubt(review, doubt):
    assert doubt_in(review) == doubt


def test_the_recap_says_when_undone_work_has_been_done_again(repo):
    repo.configure()
    repo.queue("touch a.txt")
    settle(repo)
    repo.squid("undo", 1, "--reason", "Too soon")
    settle(repo)
    assert [it["reason"] for it in repo.json("recap")["undone"]] == ["by PR #4: Too soon"]

    repo.squid("issue", "retry", 1)
    settle(repo)
    assert [it["reason"] for it in repo.json("recap")["undone"]] == ["by PR #4, and since redone as PR #5: Too soon"]


def test_the_question_about_a_duplicate_that_changed_nothing_names_the_original(repo):
    repo.configure()
    repo.queue("touch a.txt", "Camelize crashes on an empty string")
    repo.queue("touch b.txt", "Pluralize knows no leaves")
    settle(repo)
    repo.queue("touch a.txt", "An empty string makes camelize crash")
    settle(repo)

    (question,) = repo.json("inbox")
    assert "It looks like #1 “Camelize crashes on an empty string”, which has merged." in question["context"]
    assert "Pluralize" not in question["context"]


def test_the_preview_gives_the_order_duplicates_turns_and_the_cost_against_the_cap(repo):
    repo.configure(agents=REVIEWED, promoter="max_day_usd = 5\nmax_run_usd = 2")
    repo.queue("echo a > a.md", "Dates before 1970 crash the parser")
    settle(repo)
    repo.queue("", "Document the cache", "Depends on #5")
    repo.queue("", "Parser crashes on a date before 1970", "It is in parse.py")
    repo.queue("", "Add a cache", "To parse.py")
    repo.squid("issue", "add", "Mend the build", "--label", "squid:urgent")

    preview = repo.squid("up", "--dry-run")
    order = [line.split()[0] for line in preview.partition("In this order\n")[2].splitlines()[:4]]
    assert order == ["#6", "#4", "#5", "#3"]
    for words in (
        "depends on #5",
        "takes turns with #4 on parse.py",
        "#4 looks like #1 “Dates before 1970 crash the parser”, which has merged",
        "About $5.00",
        "$3.75 of today's cap of $5.00 is left, which is not enough",
    ):
        assert words in preview
    assert (preview.count("looks like"), len(repo.project().store.runs.all())) == (1, 1)


TEMPLATE = (
    "### Describe the bug\n{}\n### Checklist\n- [x] I have searched the existing issues and read the whole manual"
)


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("slugify drops accented letters", "Accented letters are dropped by slugify()", True),
        ("Add a --json flag to export", "export: support a json flag", True),
        ("KeyError when the config file is empty", "Empty config file raises KeyError", True),
        ("Add tests for parser.py", "Add tests for lexer.py", False),
        ("Add type hints to parse_date", "Add type hints to parse_time", False),
        ("Migrate step 1 of the schema", "Migrate step 2 of the schema", False),
        ("slugify drops accented letters", "slugify is slow on long input", False),
        ("Crash on exit", "Wrong colours", False),
    ],
)
def test_which_issues_look_like_duplicates(one, other, are_alike):
    titles = (one, other, "Something else altogether")
    items = [IssueRecord(number, title, TEMPLATE.format(title), 0, 0) for number, title in enumerate(titles)]
    assert [(a.issue, b.issue) for a, b in lookalikes(items)] == [(0, 1)] * are_alike
