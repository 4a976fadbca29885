"""How often the suite runs, and what a failure costs. A real fleet on the local forge, whose suite keeps a tally."""

import sys

import pytest

from squid_bot.clock import HOUR
from squid_bot.store.subjects import Kind, Subject
from tests.support.fleet import daemon_of, files_on, only_question, runs, settle, tick
from tests.support.waiting import eventually

# It fails if its number is among the flakes, or a file says BAD. While the gate is shut, it waits.
SUITE = """
number=$(flock {tally}/trees sh -c 'git rev-parse HEAD^{{tree}} >> {tally}/trees; wc -l < {tally}/trees')
while [ -e {tally}/shut ]; do sleep 0.05; done
if grep -qx $number {tally}/flakes; then echo 'FAILED test_old.py::test_timing - assert 1 == 2'; exit 1; fi
if grep -rqs SILENT --include=*.txt .; then exit 1; fi
if grep -rs BAD --include=*.txt . | sed 's/^/error: /' | grep .; then exit 1; fi
"""


class Suite:
    def __init__(self, repo, tally):
        self.repo, self.tally = repo, tally
        tally.mkdir()
        repo.commit({"suite.sh": SUITE.format(tally=tally)})

    def configure(self, slots=1, flakes=(), shepherd="", **more):
        (self.tally / "flakes").write_text("".join(f"{number}\n" for number in flakes))
        sections = f"[supervisor]\nheavy_slots = {slots}\n[shepherd]\n{shepherd}"
        self.repo.configure(checks="[checks.test]\nrun = 'sh suite.sh'", more=sections, **more)

    @property
    def trees(self):
        return (self.tally / "trees").read_text().split()


@pytest.fixture
def suite(repo, tmp_path):
    return Suite(repo, tmp_path / "tally")


def approved(repo, name, files):
    """A person's pull request, ready to merge."""
    repo.commit_on(name, files)
    forge = repo.project().forge
    number = forge.open_draft(name, name, "")
    forge.set_draft(number, False)
    forge.add_label(number, "shepherd:merge")
    return number


def events(repo, kind):
    return [event.message for event in repo.project().store.ledger.of_kind(kind)]


def test_a_tree_that_passed_as_a_pull_request_is_not_tested_again_as_main(repo, suite):
    suite.configure()
    before = repo.git("rev-parse", "HEAD")
    repo.queue("echo new > new.txt")
    settle(repo)
    assert suite.trees == [repo.git("rev-parse", f"{commit}^{{tree}}") for commit in (before, "HEAD")]
    assert [check.state for check in repo.project().forge.snapshot().base.commits[0].checks] == ["success"]
    assert before[:8] in repo.json("receipt", 1)["covered_by"]


def test_the_moment_between_a_release_and_its_run_is_not_told_as_a_missing_result(repo, suite):
    suite.configure()
    repo.queue("echo new > new.txt")
    project = repo.project()
    eventually(lambda: (tick(project), project.store.ledger.of_kind("released"))[1])
    daemon_of(project).turns.take_turn(Subject(Kind.READING))  # before the checks have had their turn
    daemon_of(project).turns.take_turn(Subject(Kind.PR, 2))

    assert "outside the draft" in project.store.pulls.get(2).reason
    assert "outside the draft" not in "".join(events(repo, "checking"))


def test_another_command_is_no_pass(repo, suite):
    suite.configure()
    settle(repo)
    config = repo.path / "squid-bot.toml"
    config.write_text(config.read_text().replace("sh suite.sh", "sh suite.sh --strict"))  # main's tree stays as it is
    settle(repo)
    assert suite.trees == [repo.git("rev-parse", "HEAD^{tree}")] * 2


@pytest.mark.parametrize("slots", [1, 3])
def test_pull_requests_that_wait_for_a_slot_share_one_run_which_also_covers_main(repo, suite, slots):
    suite.configure(slots)
    settle(repo)
    (suite.tally / "shut").touch()
    project = repo.project()
    for number in range(7):
        approved(repo, f"part-{number}", {f"{number}.txt": "fine"})
    eventually(lambda: (tick(project), len(project.integrase.screener.places()) == 7)[1])
    (suite.tally / "shut").unlink()
    settle(repo)
    assert files_on(repo) >= {f"{number}.txt" for number in range(7)}
    assert len(suite.trees[1:]) <= slots + 1
    assert suite.trees[-1] == repo.git("rev-parse", "HEAD^{tree}")


@pytest.mark.parametrize(("seconds", "is_left_to_the_batch"), [(5, True), (HOUR, False)], ids=["slow", "hung"])
def test_a_batch_keeps_its_members_unless_screening_hangs(repo, suite, seconds, is_left_to_the_batch):
    suite.configure()
    settle(repo)
    (suite.tally / "shut").touch()
    project = repo.project()
    *_, number = (approved(repo, f"part-{part}", {f"{part}.txt": "fine"}) for part in range(2))
    eventually(lambda: (tick(project), number in project.integrase.screener.places())[1])

    daemon_of(project).turns.setbacks.note_slow(Subject(Kind.SCREENING), seconds)
    will_test = project.integrase.batching.will_test(number, repo.git("rev-parse", "part-1"), could_run_alone=False)

    (suite.tally / "shut").unlink()
    assert will_test == is_left_to_the_batch


def test_a_batch_that_fails_is_split_and_only_the_culprit_stays_out(repo, suite):
    suite.configure()
    settle(repo)
    numbers = [approved(repo, f"part-{n}", {f"{n}.txt": "BAD" if n == 2 else "fine"}) for n in range(5)]
    settle(repo)
    states = [repo.project().store.pulls.get(number).state for number in numbers]
    assert states == ["merged", "merged", "needs-fix", "merged", "merged"]
    assert "2.txt:BAD" in repo.project().forge.comments(numbers[2])[0].body
    assert repo.git("rev-parse", "HEAD^{tree}") in suite.trees


def test_a_receipt_names_the_batch_whose_pass_covers_it(repo, suite):
    suite.configure(promoter="max_workers = 3")
    (suite.tally / "shut").touch()  # so main's own run holds the slot
    for number in range(3):
        repo.queue(f"echo fine > {number}.txt")
    project = repo.project()
    eventually(lambda: (tick(project), len(project.store.pulls.all()) == 3)[1])
    (suite.tally / "shut").unlink()
    settle(repo)
    covers = [repo.json("receipt", issue)["covered_by"] for issue in (1, 2, 3)]
    trees = [cover.removeprefix("a pass on tree ")[:8] for cover in covers if cover.startswith("a pass on tree")]
    assert trees
    assert set(trees) <= {tree[:8] for tree in suite.trees}


@pytest.mark.parametrize("flake", [1, 2], ids=["on main", "on the pull request"])
def test_one_flake_costs_no_agent_run_and_raises_no_alarm(repo, suite, flake):
    suite.configure(flakes=[flake])
    repo.queue("echo new > new.txt")
    settle(repo)
    assert "new.txt" in files_on(repo)
    assert (len(runs(repo)), len(suite.trees)) == (1, 3)
    assert (events(repo, "main-red"), repo.project().store.questions.open()) == ([], [])
    assert "test_old.py::test_timing" in repo.squid("flake-history")


def test_a_failure_that_comes_back_goes_to_the_agent(repo, suite):
    suite.configure()
    repo.queue('if [ "$SQUID_BOT_TASK" = fix ]; then echo fine; else echo BAD; fi > new.txt')
    settle(repo)
    assert ([run.task.kind for run in runs(repo)], repo.show("new.txt")) == (["edit", "fix"], "fine")
    assert suite.trees[1] == suite.trees[2]


def test_a_flaky_test_that_the_edit_brings_is_the_edits_fault(repo, tmp_path):
    test = f"import os\n\ndef test_new():\n    assert os.system('mkdir {tmp_path}/once') != 0\n"
    repo.commit({"test_old.py": "def test_old():\n    assert True\n"})
    repo.configure(checks=f"[checks.test]\nrun = '{sys.executable} -m pytest -q'")
    number = approved(repo, "flaky", {"test_new.py": test})
    settle(repo)
    assert repo.project().store.pulls.get(number).state == "needs-fix"


def test_a_silent_failure_waits_while_main_fails_too_and_is_then_tested_again(repo, suite):
    suite.configure(shepherd="on_red_main = 'wait'")
    repo.commit({"broken.txt": "SILENT"})
    repo.queue("echo new > new.txt")
    settle(repo)
    assert (len(runs(repo)), repo.project().store.pulls.get(2).state) == (1, "waiting-on-main")

    repo.commit({"broken.txt": "mended"})
    settle(repo)
    assert (len(runs(repo)), "new.txt" in files_on(repo)) == (1, True)


def test_a_stuck_pull_request_is_looked_at_again_when_main_recovers(repo, suite):
    needs = "test -e needed.txt || test ! -e new.txt || { echo 'error: no needed.txt'; exit 1; }"
    repo.commit({"suite.sh": f"{repo.show('suite.sh')}\n{needs}\n"})
    suite.configure(shepherd="on_red_main = 'wait'")
    repo.queue("echo new > new.txt")
    settle(repo)
    assert "stuck" in only_question(repo).question
    runs_so_far = len(runs(repo))

    repo.commit({"broken.txt": "BAD"})
    settle(repo)
    repo.commit({"broken.txt": "mended", "needed.txt": ""})
    settle(repo)
    assert ("new.txt" in files_on(repo), len(runs(repo))) == (True, runs_so_far)
    assert repo.project().store.questions.open() == []
