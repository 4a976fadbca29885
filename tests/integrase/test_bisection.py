from hypothesis import given
from hypothesis import strategies as st

from squid_bot.checks.results import TrialResult
from squid_bot.integrase import bisection


def screen(prs, verdict_on):
    """Drives the pure policy to its end. A tree is the set of pull requests in it."""
    main, waiting, blamed, attempts, now = frozenset(), list(prs), [], {}, 0
    while waiting:
        trees = [main.union(waiting[:count]) for count in range(len(waiting) + 1)]
        match bisection.examine([attempts.setdefault(tree, []) for tree in trees]):
            case bisection.Test(position):
                now += 1
                attempts[trees[position]].append(TrialResult(verdict_on(trees[position], now), now))
            case bisection.Cleared(position):
                main, waiting = trees[position], waiting[position:]
            case bisection.FirstIsGuilty():
                blamed.append(waiting.pop(0))
            case bisection.MainIsBad():
                break
    return main, blamed, now


@given(st.sets(st.integers(0, 15)), st.sampled_from(["failed", "unknown"]))
def test_every_innocent_merges_and_every_culprit_is_blamed(culprits, way):
    main, blamed, trials = screen(range(16), lambda tree, _: way if tree & culprits else "passed")
    assert (main, blamed) == (set(range(16)) - culprits, sorted(culprits))
    assert trials <= 1 + 7 * len(culprits)


@given(st.integers(1, 8), st.integers(1, 4))
def test_one_flake_blames_nobody(count, flaky_trial):
    main, blamed, _ = screen(range(count), lambda _, now: "failed" if now == flaky_trial else "passed")
    assert (len(main), blamed) == (count, [])


@given(st.integers(1, 16), st.sampled_from(["failed", "unknown"]))
def test_a_main_that_does_not_pass_alone_blames_nobody(count, way):
    assert screen(range(count), lambda *_: way)[:2] == (set(), [])


def test_a_pass_of_main_from_before_an_outage_is_no_alibi():
    main, first = [TrialResult("passed", 1)], [TrialResult("unknown", 2), TrialResult("unknown", 3)]
    assert bisection.examine([main, first]) == bisection.Test(0)
