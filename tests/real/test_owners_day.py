"""An owner's evening and morning, through the real commands, with `up` left alone or killed at random."""

import os
import random
import signal
import threading
from contextlib import contextmanager

import pytest

from tests.promoter.test_plans import leaves, part
from tests.support.fleet import brief_of, runs
from tests.support.waiting import eventually

NOTES = ("Paint it in blue", "Make it round", "Sign it")
# It adds each note that it hears to its file, and is done once it has them all.
PAINTER = (
    'echo begun > wall.txt; touch "$HOME/painting"; '
    'grep -ohE "Paint it in [b]lue|Make it [r]ound|Sign [i]t" "$SQUID_BOT_BRIEF" | sort -u >> wall.txt; '
    "test $(wc -l < wall.txt) = 4 || sleep 600"
)
PLAN = leaves(part("a"), part("b"), part("c", [1, 2], "cat a.txt b.txt > c.txt"), part("d", [3], "cp c.txt d.txt"))


@contextmanager
def running(repo, chance):
    """`up` runs all the while. Given a chance, it is killed and started again every second or two."""
    is_over, kills = threading.Event(), []

    def keep_up():
        with (repo.path.parent / "up.log").open("a") as log:
            while not is_over.is_set():
                up = repo.start("up", stdout=log)
                is_over.wait(chance.uniform(0.5, 2.5) * (1 + len(kills) / 20) if chance else None)
                os.kill(up.pid, signal.SIGKILL if chance else signal.SIGTERM)
                kills.append(up.wait())

    keeper = threading.Thread(target=keep_up)
    keeper.start()
    try:
        yield kills
    finally:
        is_over.set()
        keeper.join()


@pytest.mark.parametrize("seed", [None, 1], ids=["left alone", "killed at random"])
@pytest.mark.parametrize("forge", ["local", "github"])
def test_queue_preview_steer_split_recap_and_undo(repo, request, tmp_path, forge, seed):
    github = request.getfixturevalue("github") if forge == "github" else None
    repo.configure(**({"checks": ""} if github else {}))
    if github:
        github.host(repo, {"test": "! grep -r BAD --include=*.txt ."})
    git = github.bare.git if github else repo.git
    items = repo.project().store.items

    def has_reached(number, state):
        return (item := items.get(number)) is not None and item.state == state

    for title, script in (("Paint the wall", PAINTER), ("Build the house", PLAN)):
        repo.run("issue", "add", title, "--body-file", "-", input=f"RUN {script}").check_returncode()
    preview = repo.squid("up", "--dry-run")
    assert preview.index("#1  Paint the wall") < preview.index("#2  Build the house") < preview.index("Likely cost")

    with running(repo, seed and random.Random(seed)) as kills:
        eventually((tmp_path / "home/painting").exists)
        assert "+begun" in repo.squid("diff", 1)
        repo.squid("steer", 1, NOTES[0])
        repo.squid("issue", "comment", 1, NOTES[1])
        repo.squid("steer", 1, NOTES[2])
        eventually(lambda: has_reached(1, "merged") and has_reached(2, "merged"))

        assert set(git("show", "main:wall.txt").splitlines()) == {"begun", *NOTES}
        assert git("show", "main:d.txt").split() == ["a", "b"]
        recap = repo.json("recap")
        assert sorted(it["title"] for it in recap["merged"]) == ["Add a", "Add b", "Add c", "Add d", "Paint the wall"]
        assert repo.squid("recap").startswith("Merged 5. Look at 5.\n")

        runs_so_far = len(runs(repo))
        repo.squid("undo", 2, "--reason", "We rent instead")
        eventually(lambda: has_reached(2, "undone"))

    repo.up()
    assert len(kills) > 5 if seed else kills == [0]
    assert git("ls-tree", "--name-only", "main").split() == ["notes.txt", "squid-bot.toml", "wall.txt"]
    issues = {it["title"]: (it["state"], it["progress"]) for it in repo.json("issue", "list", "--all")}
    assert len(repo.json("issue", "list", "--all")) == len(issues) == 7
    assert [title for title, (state, _) in issues.items() if state == "open"] == ["Build the house"]
    assert (len(repo.json("recap")["undone"]), len(runs(repo)), repo.json("inbox")) == (4, runs_so_far, [])
    assert len(repo.json("pr", "list", "--merged")) == 6
    painted = [run for run in runs(repo) if run.issue == 1]
    assert {run.outcome for run in painted[:-1]} == {"interrupted"}
    assert "Your files are as you left them" in brief_of(repo, painted[-1])
