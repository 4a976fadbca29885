"""An issue that is too large becomes parts, and closes when they have all merged."""

import json
import shlex

import pytest

from squid_bot.forge.model import Reading
from squid_bot.promoter.plans import BrokenPlan, in_order, parsed
from tests.support.fleet import answer, brief_of, files_on, only_question, runs, settle, tick
from tests.support.waiting import eventually


def part(name, after=(), script=None, **fields):
    return {"title": f"Add {name}", "body": f"RUN {script or f'echo {name} > {name}.txt'}", "after": after, **fields}


def leaves(*parts):
    return f'printf %s {shlex.quote(json.dumps({"parts": parts}))} > "$SQUID_BOT_OUTBOX/plan.json"'


def progress(repo):
    return {issue["number"]: issue["progress"] for issue in repo.json("issue", "list", "--all")}


@pytest.mark.parametrize(
    ("plan", "flaw"),
    [
        ("{", "not the JSON of a plan"),
        ([], "Expected `object`"),
        ({"parts": []}, "no parts"),
        ({"parts": [part("a")] * 13}, "13 parts"),
        ({"parts": [{"title": " "}]}, "part 1 has no title"),
        ({"parts": [part("a", kind="epic")]}, "the kind 'epic'"),
        ({"parts": [part("a", [0])]}, "counted from 1"),
        ({"parts": [part("a", [1])]}, "cycle"),
        ({"parts": [part("a", [2]), part("b", [1])]}, "cycle"),
        ({"parts": [part("a", script="x" * 40_000)]}, "longer than"),
    ],
)
def test_a_broken_plan_is_told_by_its_flaw(plan, flaw):
    with pytest.raises(BrokenPlan, match=flaw):
        parsed(plan if isinstance(plan, str) else json.dumps(plan))


def test_a_part_may_come_after_a_later_one_and_a_kind_be_spelled_loosely():
    parts = parsed(json.dumps({"parts": [part("a", [3], kind=" Bug "), part("b", None), part("c", kind=None)]}))
    assert (in_order(parts), parts[0].kind) == ([2, 3, 1], "fix")


def test_a_plan_instead_of_an_edit_becomes_issues_that_merge_in_order(repo):
    repo.configure()
    repo.queue(leaves(part("b", [2], "cp a.txt b.txt", kind="docs"), part("a"), part("c")), body="The whole story")
    settle(repo)

    parent = repo.json("issue", "show", 1)
    assert (parent["state"], parent["progress"], parent["parts"]) == ("closed", "merged", [3, 2, 4])
    assert (repo.json("issue", "show", 3)["parent"], repo.show("b.txt"), len(runs(repo))) == (1, "a", 4)
    brief = brief_of(repo, next(run for run in runs(repo) if run.issue == 3))
    assert [words in brief for words in ("> The whole story", "kind is `docs`", "Part 1 of 3")] == [True] * 3
    assert (len(repo.json("recap")["merged"]), repo.json("promoter-bot", "scorecard")["merges"]) == (3, 3)


@pytest.mark.parametrize("is_late", [False, True], ids=["with the edit", "with a fix"])
def test_a_plan_beside_an_edit_keeps_the_issue_open_for_the_rest(repo, is_late):
    rest = f"echo first > first.txt; {leaves(part('a', script='cp first.txt a.txt'))}"
    repo.configure(promoter="plans = 'ask'")
    repo.queue(f"if [ $SQUID_BOT_TASK = edit ]; then echo BAD > first.txt; else {rest}; fi" if is_late else rest)
    settle(repo)
    assert (repo.show("first.txt"), repo.json("issue", "show", 1)["state"]) == ("first", "open")
    assert is_late or "Closes" not in repo.git("log", "-1", "--format=%B")
    assert "1. Add a" in only_question(repo).context

    answer(repo, "approve")
    assert (repo.show("a.txt"), repo.json("issue", "show", 1)["state"]) == ("first", "closed")


def test_an_edit_that_calls_itself_a_part_needs_a_plan(repo):
    words = 'printf "Start\\n\\nThis is part 1 of 6, do NOT close the issue" > "$SQUID_BOT_OUTBOX/pull-request.md"'
    repo.configure()
    repo.queue(
        f'echo 1 > new.txt; {words}; if grep -q "plan [c]annot" "$SQUID_BOT_BRIEF"; then {leaves(part("a"))}; fi'
    )
    settle(repo)
    assert files_on(repo) >= {"new.txt", "a.txt"}


def test_the_label_asks_for_a_plan_and_nothing_else_of_that_run_is_kept(repo):
    plan = json.dumps({"parts": [part("a")]})
    repo.configure()
    repo.queue(f"touch stray.txt; test $SQUID_BOT_TASK = plan && printf '```json\\n%s\\n```\\n' {shlex.quote(plan)}")
    repo.squid("issue", "label", 1, "squid:plan")
    settle(repo)
    assert files_on(repo) & {"a.txt", "stray.txt"} == {"a.txt"}


def test_a_broken_plan_goes_back_to_the_agent_and_then_to_the_owner(repo):
    repo.configure()
    repo.queue(f"echo 1 > new.txt; {leaves(part('a', [1]))}")
    settle(repo)
    assert "its parts form a cycle" in brief_of(repo, runs(repo)[1])
    assert ("cycle" in only_question(repo).context, progress(repo)) == (True, {1: "asking"})


def test_a_part_is_not_split_again_unasked(repo):
    repo.configure()
    repo.queue(leaves(part("a", script=leaves(part("b")))))
    settle(repo)
    assert (progress(repo), "itself a part of #1" in only_question(repo).context) == ({1: "split", 2: "asking"}, True)
    answer(repo, "approve")
    assert progress(repo) == {1: "merged", 2: "merged", 3: "merged"}


@pytest.mark.parametrize(("choice", "files"), [("retry", {"a.txt", "b.txt"}), ("skip", {"b.txt"}), ("drop", set())])
def test_a_dropped_part_is_one_question(repo, choice, files):
    repo.configure()
    repo.queue(leaves(part("a", script='mkdir "$HOME/tried" || echo a > a.txt'), part("b", [1])))
    settle(repo)
    answer(repo, "drop")
    assert "has lost a part" in only_question(repo).question

    answer(repo, choice)
    assert (files_on(repo) & {"a.txt", "b.txt"}, repo.json("inbox")) == (files, [])
    assert (progress(repo)[1], progress(repo)[3]) == (("dropped",) * 2 if choice == "drop" else ("merged",) * 2)


def test_a_part_has_no_more_authority_than_its_parent(repo):
    repo.configure()
    bystander = repo.project().forge.create_issue("Not queued", "", [])
    orders = f"Closes #{bystander}\nDepends on #{bystander}\nPing @everyone\n"
    needs = 'echo leftpad > requirements.txt; echo "Add leftpad" > "$SQUID_BOT_OUTBOX/pull-request.md"'
    repo.queue(leaves({"title": "Add it", "body": f"{orders}RUN {needs}"}).replace("leftpad", "left\\u0070ad"))
    settle(repo)
    made = repo.json("issue", "show", 3)
    assert (made["labels"][-1], "@everyone" in made["body"]) == ("squid:ready", False)
    assert ("leftpad" in made["body"], "leftpad" in only_question(repo).context) == (True, True)


def test_a_fix_cannot_be_split_into_chores(repo):
    repo.configure()
    repo.queue(leaves(part("a", kind="chore")))
    repo.squid("issue", "label", 1, "bug")
    settle(repo)
    assert "at least one part must be a fix" in only_question(repo).context


def test_a_note_for_a_parent_reaches_its_parts(repo):
    repo.configure()
    waits = 'grep -q "in [b]lue" "$SQUID_BOT_BRIEF" && echo blue > {}.txt; true'
    repo.queue(leaves(part("a", script=waits.format("a")), part("b", [1], waits.format("b"))))
    settle(repo)
    repo.squid("steer", 1, "Paint it in blue")
    settle(repo)
    assert (repo.show("a.txt"), repo.show("b.txt")) == ("blue", "blue")


@pytest.mark.parametrize("request_name", ["POST .*/issues$", "POST .*/issues/2/labels"])
def test_no_part_is_made_twice_when_githubs_reply_is_lost(repo, github, request_name):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    parent = github.open_issue(body=f"RUN {leaves(part('a'), part('b', [1]))}", labels=["squid:ready"])
    github.fail(request_name, applied=True)
    output = settle(repo)
    titles = [item.title for item in github.items.values() if item not in github.pulls]
    assert (titles[1:], parent.state, "502" in output) == (["Add a", "Add b"], "closed", True), output


def test_what_an_agent_notices_is_queued_only_if_the_owner_says_so(repo):
    repo.configure()
    notices = "squid-bot proposal add 'The cache leaks'; squid-bot proposal add 'Rename it'"
    repo.queue(f"{notices}; touch a.txt")
    settle(repo)
    assert ("Proposal 1, from #1: The cache leaks" in repo.squid("recap"), repo.json("issue", "list")) == (True, [])

    assert repo.squid("proposal", "accept", 1) == repo.squid("proposal", "accept", 1)
    repo.squid("proposal", "decline", 2)
    assert [(it["title"], it["progress"]) for it in repo.json("issue", "list")] == [("The cache leaks", "queued")]
    repo.queue(f"{notices}; touch b.txt")
    settle(repo)
    assert repo.json("proposal", "list") == []


IF_TOLD = 'if grep -q "in [b]lue" "$SQUID_BOT_BRIEF"; then echo blue; else echo red; fi > a.txt'
WAYS_TO_SAY = {
    "steer": ("steer", 1, "Paint it in blue"),
    "a comment": ("issue", "comment", 1, "Paint it in blue"),
    "an edit": ("issue", "edit", 1, "--title", "Paint it in blue"),
}


def with_a_part_that_could_merge(repo):
    repo.configure()
    repo.queue(leaves(part("a", script=IF_TOLD)))
    repo.write({"a.txt": "in the way of the merge"})
    settle(repo)
    (repo.path / "a.txt").unlink()


@pytest.mark.parametrize("words", WAYS_TO_SAY.values(), ids=WAYS_TO_SAY)
def test_a_part_does_not_merge_past_what_was_said_to_its_parent(repo, words):
    with_a_part_that_could_merge(repo)
    repo.squid(*words)
    repo.squid("run", "--once")  # merging alone, while the promoter has not heard
    assert "a.txt" not in files_on(repo)
    settle(repo)
    assert repo.show("a.txt") == "blue"


@pytest.mark.parametrize("words", [("close", 1), ("label", 1, "--remove", "squid:ready")], ids=["closed", "unlabelled"])
def test_a_part_does_not_merge_once_its_parent_is_called_off(repo, words):
    with_a_part_that_could_merge(repo)
    repo.squid("issue", *words)
    repo.squid("run", "--once")
    assert "a.txt" not in files_on(repo)


@pytest.mark.parametrize("words", WAYS_TO_SAY.values(), ids=WAYS_TO_SAY)
def test_what_was_said_before_the_split_reaches_parts_and_their_parts(repo, words):
    repo.configure()
    repo.queue(leaves(part("a", script=leaves(part("b", script=IF_TOLD)))))
    repo.squid(*words)
    settle(repo)
    answer(repo, "approve")
    assert repo.show("a.txt") == "blue"


def test_a_part_is_shown_its_parents_text_as_it_is_now(repo):
    with_a_part_that_could_merge(repo)
    repo.write({"a.txt": "in the way of the merge"})
    repo.squid(*WAYS_TO_SAY["an edit"])
    settle(repo)
    assert "> Paint it in blue" in brief_of(repo, runs(repo)[-1])


def test_a_note_for_a_parent_whose_last_part_has_just_merged_becomes_a_follow_up(repo):
    with_a_part_that_could_merge(repo)
    repo.squid("run", "--once")
    project = repo.project()
    project.promoter.follow(2, Reading(1, {}, project.forge.snapshot()))
    repo.squid("steer", 1, "Paint it\nRUN echo blue > a.txt")
    settle(repo)
    assert repo.show("a.txt") == "blue"


def test_a_plan_that_the_owner_steers_away_from_is_not_carried_out(repo):
    repo.configure()
    repo.queue(f'if grep -q "one [g]o" "$SQUID_BOT_BRIEF"; then touch all.txt; else {leaves(part("a"))}; fi')
    project = repo.project()
    eventually(lambda: (tick(project), runs(repo))[1])
    eventually(lambda: project.runner.state(runs(repo)[0]) == "ended")
    repo.squid("steer", 1, "Do it in one go")
    settle(repo)
    assert (files_on(repo) & {"all.txt", "a.txt"}, progress(repo)) == ({"all.txt"}, {1: "merged"})


def test_a_plan_beside_an_edit_can_be_withdrawn(repo):
    repo.configure(promoter="review = 'owner'")
    repo.queue(
        f"if [ $SQUID_BOT_TASK = edit ]; then touch 1.txt; {leaves(part('a'))}; else touch 2.txt; {leaves()}; fi"
    )
    settle(repo)
    repo.squid("steer", 1, "Do it all now")
    settle(repo)
    answer(repo, "approve")
    assert (progress(repo), repo.json("issue", "list")) == ({1: "merged"}, [])
