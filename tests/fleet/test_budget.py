"""The day's money: the rules, and then the real loop with a command that reports what it costs."""

import pytest

from squid_bot.config.schema import PromoterSettings
from squid_bot.fleet.budget import Purse, for_a_review, for_an_edit
from tests.support.fleet import only_question, runs, settle

SETTINGS = PromoterSettings(max_day_usd=50, max_run_usd=10)
KNOWN = {"edits": [1, 2, 3], "reviews": [0.2, 0.4]}  # so $0.60 is kept for a review, and $1.50 to spare


@pytest.mark.parametrize(
    ("purse", "reviews", "keeps_a_fix", "expected"),
    [
        ({}, 1, False, 10),
        ({"spent": 42}, 0, False, 8),
        ({"spent": 30, "reserved": 12}, 0, False, 8),
        ({"spent": 48}, 0, False, None),
        ({"spent": 42, **KNOWN}, 1, False, 5.9),
        ({"spent": 42, **KNOWN}, 3, False, 4.7),
        ({"spent": 42, **KNOWN}, 3, True, 2.7),
        ({"spent": 46, **KNOWN}, 1, False, None),
        ({"spent": 51, **KNOWN}, 0, False, None),
    ],
)
def test_an_edit_gets_what_is_left_after_the_work_in_hand(purse, reviews, keeps_a_fix, expected):
    assert for_an_edit(Purse(SETTINGS, **purse), reviews, 1, keeps_a_fix) == expected


@pytest.mark.parametrize(
    ("purse", "expected"),
    [({}, 10), ({"spent": 49}, 0.6), ({"spent": 49.9}, None), ({"spent": 50.2, "overshoot": 0.8}, 0.6)],
)
def test_a_review_gets_what_was_kept_for_it(purse, expected):
    assert for_a_review(Purse(SETTINGS, **purse, **KNOWN), other_reviews=0) == expected


def paid(repo, edit, promoter):
    """`spend N` pays for N replies of 50 cents, and like Claude Code stops once its budget is gone."""
    script = f"""
        spend() {{
          for reply in $(seq $1); do
            echo "{{\\"usd\\": $((reply * 50))e-2}}" > "$SQUID_BOT_OUTBOX/cost.json"
            awk "BEGIN {{ exit $reply / 2 < $SQUID_BOT_BUDGET_USD }}" && sleep 600
          done
        }}
        if [ $SQUID_BOT_TASK = review ]; then
          echo '{{"usd": 0.2}}' > "$SQUID_BOT_OUTBOX/cost.json"; echo 'VERDICT: approve'
        else
          {edit}; echo done > $SQUID_BOT_ISSUE.txt
        fi
    """
    repo.commit({"agent.sh": script})
    repo.configure(promoter=promoter, agents="[agents.paid]\ncommand = 'sh agent.sh'")


@pytest.mark.parametrize("workers", [2, 4])
def test_runs_that_would_each_cost_more_than_the_day_stay_within_it(repo, workers):
    paid(repo, "spend 19", f"max_day_usd = 5\nmax_workers = {workers}")
    for _ in range(4):
        repo.queue("")
    output = settle(repo)
    spent = [run.usd for run in runs(repo)]
    assert 2.5 <= sum(spent) <= 5 + 0.5 * len(spent)
    assert all(run.usd < run.budget_usd + 0.5 for run in runs(repo))
    assert (output.count("of the day's $5 is spent"), repo.project().store.questions.open()) == (1, [])


def test_what_was_paid_for_is_reviewed_and_merged_before_the_money_runs_out(repo):
    paid(repo, "spend 3", "max_day_usd = 8\nmax_workers = 2\nreview = 'agent'")
    for _ in range(6):
        repo.queue("")
    output = settle(repo)
    finished = [run for run in runs(repo) if run.task.kind == "edit" and run.outcome == "done"]
    assert 3 <= len(finished) == len(repo.subjects()) - 3 < 6, output
    assert sum(run.usd for run in runs(repo)) <= 8


def test_a_run_past_max_run_usd_is_stopped_and_asked_about(repo):
    paid(repo, "spend 19", "max_run_usd = 1")
    repo.queue("")
    settle(repo)
    assert [(run.outcome, run.usd) for run in runs(repo)] == [("over_budget", 1)]
    assert "stopped at its budget" in only_question(repo).context


def test_a_run_of_unknown_cost_counts_as_its_budget(repo):
    repo.configure(
        promoter="max_day_usd = 5\nreview = 'checks'", agents="[agents.codex]\ncommand = 'echo lost; exit 9'"
    )
    repo.queue("")
    output = settle(repo)
    assert [(run.usd, run.budget_usd) for run in runs(repo)] == [(None, 5)]
    assert "$5.00 of the day's $5 is spent" in output


@pytest.mark.parametrize(
    ("agent", "promise"),
    [
        ("claude", "$10 a run, $50 a day"),
        ("codex", "$10 a run (estimated for codex), $50 a day"),
        ("cursor", "no cap on what one run of cursor spends"),
    ],
)
def test_up_promises_only_the_caps_that_it_enforces(repo, agent, promise):
    repo.configure(agents=f"[agents.{agent}]\nprogram = 'true'")
    assert promise in " ".join(repo.up().split())


def test_a_command_that_was_free_so_far_gets_no_more_than_the_day_has(repo):
    paid(repo, "[ $SQUID_BOT_ISSUE = 1 ] || spend 19", "max_day_usd = 5\nmax_workers = 4")
    repo.queue("")
    settle(repo)
    for _ in range(4):
        repo.queue("")
    settle(repo)
    assert 5 <= sum(run.usd for run in runs(repo)) <= 5 + 4 * 0.5


def test_a_cost_that_cannot_be_read_is_unknown(repo):
    repo.configure()
    repo.queue("""echo '{"usd": .95}' > $SQUID_BOT_OUTBOX/cost.json; echo hi > new.txt""")
    assert "cost unknown, counted as $10.00" in settle(repo)
