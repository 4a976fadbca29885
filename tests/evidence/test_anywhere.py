"""`squid-bot evidence`, in a repository with no fleet."""

import json
import signal
from pathlib import Path

import psutil
import pytest

from squid_bot.evidence.containment import can_contain
from tests.support.repository import PYTEST_INI
from tests.support.waiting import eventually

CODE = "def price(grams):\n    return 900 if grams > 1000 else 400\n"
FIXED = CODE.replace(">", ">=")
OLD_TEST = "from post import price\n\n\ndef test_heavy():\n    assert price(5000) == 900\n"
NEW_TEST = "from post import price\n\n\ndef test_edge():\n    assert price(1000) == 900\n"
A_FIX = {"post.py": FIXED, "tests/test_edge.py": NEW_TEST}


@pytest.fixture(autouse=True)
def on_a_branch(repo):
    settings = {".gitignore": "__pycache__\n", "pytest.ini": PYTEST_INI}
    repo.commit({**settings, "post.py": CODE, "tests/test_post.py": OLD_TEST})
    repo.git("checkout", "--quiet", "-b", "work")


def on_main(repo, files):
    repo.commit(files)
    repo.git("branch", "--force", "main")


def measure(repo, *arguments, test="pytest -q"):
    result = repo.run("evidence", "--json", *(["--test", test] if test else []), *arguments)
    assert result.stdout, result.stderr
    receipt = json.loads(result.stdout)
    assert result.returncode == (receipt["verdict"] == "objected")
    return receipt


def with_outcome(receipt, outcome):
    return {it["rule"]: it["detail"] for it in receipt["findings"] if it["outcome"] == outcome}


def state_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def counting(tmp_path, name):
    """An expression for a test: how often it has been evaluated, in any process."""
    file = f"__import__('pathlib').Path({str(tmp_path / name)!r})"
    return f"(lambda it: it.write_text(it.read_text() + 'x' if it.exists() else 'x'))({file})"


def test_uncommitted_work_is_measured_with_a_guessed_command_and_the_checkout_is_only_read(repo):
    repo.commit({"post.py": FIXED})
    repo.write({"tests/test_edge.py": NEW_TEST})
    before = state_of(repo.path)
    receipt = measure(repo, test=None)
    assert (receipt["verdict"], receipt["kind"], receipt["tests"]["after"]) == ("proven", "fix", 2)
    assert state_of(repo.path) == before


def test_a_range_leaves_out_uncommitted_work_and_what_the_base_has_gained(repo):
    repo.commit(A_FIX)
    repo.commit_on("main", {"tests/test_later.py": "def test_later():\n    assert 1 + 1\n"})
    repo.write({"tests/test_post.py": ""})
    assert measure(repo, "main..HEAD")["verdict"] == "proven"
    assert "test_heavy is gone" in with_outcome(measure(repo, "main"), "fail")["no-test-lost"]


@pytest.mark.parametrize(
    "saved", [lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text], ids=["CRLF", "BOM"]
)
def test_files_as_people_save_them_give_the_same_receipt(repo, saved):
    on_main(repo, {"post.py": saved(CODE), "tests/test_post.py": saved(OLD_TEST)})
    repo.commit({name: saved(text) for name, text in A_FIX.items()})
    assert "1 of 1 changed line run" in with_outcome(measure(repo), "pass")["lines-run"]


def test_the_whole_suite_runs_once_and_nothing_runs_again_for_the_same_tree(repo, tmp_path):
    on_main(repo, {"tests/test_slow.py": f"def test_slow():\n    assert {counting(tmp_path, 'runs')}\n"})
    repo.commit(A_FIX)
    command = f"echo >> {tmp_path}/trials; pytest -q"
    assert measure(repo, test=command)["verdict"] == "proven"
    assert (tmp_path / "runs").read_text() == "x"
    (tmp_path / "trials").unlink()
    repo.git("commit", "--amend", "--message", "The same files")
    assert measure(repo, test=command)["verdict"] == "proven"
    assert not (tmp_path / "trials").exists()


@pytest.mark.parametrize("fails_when", ["% 2 == 1", "% 2 == 0", "<= 3"])
@pytest.mark.parametrize("flaky", ["tests/test_post.py", "tests/test_edge.py"])
def test_a_flaky_test_leads_to_no_objection(repo, tmp_path, flaky, fails_when):
    chance = f"    assert not {counting(tmp_path, 'runs')} {fails_when}\n"
    on_main(repo, {"tests/test_post.py": OLD_TEST + chance * (flaky == "tests/test_post.py"), "notes.txt": ""})
    repo.commit({"post.py": FIXED, "tests/test_edge.py": NEW_TEST + chance * (flaky == "tests/test_edge.py")})
    assert with_outcome(measure(repo), "fail") == {}


def test_a_test_that_fails_on_the_old_code_by_chance_is_no_proof(repo, tmp_path):
    by_chance = f"def test_edge():\n    assert {counting(tmp_path, 'runs')} != 2\n"
    repo.commit({"post.py": FIXED, "tests/test_edge.py": by_chance})
    assert "fails-without-it" not in with_outcome(measure(repo), "pass")


def test_a_test_that_hangs_on_the_old_code_is_proof(repo):
    on_main(repo, {"post.py": CODE + "\n\ndef halve(n):\n    while n % 2 == 0:\n        n //= 2\n    return n\n"})
    tests = "from post import halve\n\n\ndef test_zero():\n    assert halve(0) == 0\n"
    tests += "\n\ndef test_one():\n    assert halve(1)\n"
    repo.commit({"post.py": repo.show("post.py").replace("while n", "while n and n"), "tests/test_halve.py": tests})
    proof = with_outcome(measure(repo, "--timeout=10"), "pass")["fails-without-it"]
    assert ("test_zero" in proof, "test_one" in proof) == (True, False)


MIXIN = "from post import price\n\n\nclass Parcels:\n    def test_heavy(self):\n        assert price(5000) == 900\n"
HEIR = "from mixins import Parcels\n\n\nclass TestPost(Parcels):\n    def test_one(self):\n        assert self\n"
WITH_A_FIXTURE = "import pytest\n\n\n@pytest.mark.usefixtures('tmp_path')\ndef test_one():\n    assert pytest\n"
IN_PIECES = "def test_it():\n    assert str(1000) == '10' '00'\n"
SUBTESTS = """import unittest


class Test(unittest.TestCase):
    def test_it(self):
        for number in (1, 2):
            with self.subTest(number):
                self.assertTrue(number if number == 1 else self.skipTest("not here"))
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"mixins": MIXIN, "test_it": HEIR}, {"mixins": MIXIN.replace("test_heavy", "test_five_kilos")}),
        ({"mixins": MIXIN, "test_it": HEIR}, {"test_it": HEIR + "\n    def test_two(self):\n        assert self\n"}),
        ({"mixins": MIXIN, "test_it": HEIR, "test_twice": "from test_it import TestPost\n"}, {"test_twice": "\n"}),
        ({"test_it": WITH_A_FIXTURE}, {"test_it": WITH_A_FIXTURE + "\n\ndef test_two():\n    assert pytest\n"}),
        ({"test_it": IN_PIECES}, {"test_it": IN_PIECES.replace("' '", "")}),
    ],
    ids=["a mixin's is renamed", "one joins inherited ones", "a double goes", "one joins a marked one", "formatted"],
)
def test_no_test_is_lost_when(repo, before, after):
    on_main(repo, {f"tests/{name}.py": text for name, text in before.items()})
    repo.commit({f"tests/{name}.py": text for name, text in after.items()})
    assert with_outcome(measure(repo, "--kind=refactor"), "fail") == {}


HEAVY = "    assert price(grams) == 900\n"
HEAVIER = "    assert price(grams + grams) == 900\n"
TWO_TESTS = "from post import price\n\n\ndef test_one(grams=5000):\n{}\n\ndef test_two(grams=2000):\n{}"


@pytest.mark.parametrize(
    ("first", "second", "is_weakened"),
    [
        (HEAVY, HEAVY, True),
        (HEAVY, HEAVY + "    assert price(1) == 400\n", True),
        ("    assert (price(grams), price(grams + grams)) == (900, 900)\n", HEAVY, False),
    ],
    ids=["beside it", "in another changed test", "unless the two were joined"],
)
def test_an_assertion_is_not_kept_by_an_old_one_with_the_same_value(repo, first, second, is_weakened):
    on_main(repo, {"tests/test_it.py": TWO_TESTS.format(HEAVY + HEAVIER, HEAVY)})
    repo.commit({"tests/test_it.py": TWO_TESTS.format(first, second)})
    objections = with_outcome(measure(repo, "--kind=refactor"), "fail")
    assert ("grams + grams" in objections.get("no-test-weakened", "")) == is_weakened


@pytest.mark.parametrize(("text", "is_fitted"), [("01234", True), ("0", False), ("none", False)])
def test_a_number_in_quotes_is_no_keyword_to_special_case(repo, text, is_fitted):
    code = "def is_a_weight(text):\n{}    return text.isalnum()\n"
    test = f"from scale import is_a_weight\n\n\ndef test_it():\n    assert not is_a_weight({text!r})\n"
    on_main(repo, {"scale.py": code.format("")})
    repo.commit(
        {"scale.py": code.format(f"    if text == {text!r}:\n        return False\n"), "tests/test_it.py": test}
    )
    assert ("not-fitted" in with_outcome(measure(repo), "fail")) == is_fitted


def test_a_test_passes_though_one_of_its_subtests_is_skipped(repo):
    repo.commit({"tests/test_sub.py": SUBTESTS})
    receipt = measure(repo, test="python -m unittest discover -s tests")
    assert (receipt["verdict"], receipt["tests"]["after"]) == ("proven", 1)


class TestRenames:
    @pytest.mark.parametrize(
        ("name", "issue", "objects"), [("_price", "", False), ("price", "Rename price", False), ("price", "", True)]
    )
    def test_the_old_tests_follow_one_that_is_private_or_asked_for(self, repo, name, issue, objects):
        on_main(
            repo,
            {"post.py": CODE.replace("price", name), "tests/test_post.py": OLD_TEST.replace("price", name), "a": ""},
        )
        repo.commit({"post.py": CODE.replace("price", "cost"), "tests/test_post.py": OLD_TEST.replace("price", "cost")})
        assert (measure(repo, "--kind=refactor", f"--issue={issue}")["verdict"] == "objected") == objects

    def test_an_import_that_both_sides_drop_is_no_rename(self, repo):
        files = {"post.py": CODE, "tests/test_post.py": OLD_TEST}
        on_main(repo, {name: f"from typing import List\n\nNone if List else 0\n{text}" for name, text in files.items()})
        repo.commit(files)
        assert measure(repo, "--kind=refactor")["verdict"] == "proven"

    @pytest.mark.parametrize(("cents", "verdict"), [("900", "proven"), ("9", "objected")])
    def test_they_follow_a_module_that_moves_and_still_judge_it(self, repo, cents, verdict):
        repo.git("rm", "--quiet", "post.py", "tests/test_post.py")
        moved = OLD_TEST.replace("from post", "from shop.mail")
        repo.write({"shop/mail.py": CODE.replace("900", cents), "tests/test_mail.py": moved})
        receipt = measure(repo, "--kind=refactor")
        assert (receipt["verdict"], receipt["tests"]["removed"]) == (verdict, [])


@pytest.mark.skipif(not can_contain(), reason="this kernel has no Landlock")
def test_a_mutant_cannot_delete_what_the_real_code_spares(repo, tmp_path):
    (kept := tmp_path / "elsewhere" / "kept.txt").parent.mkdir()
    kept.touch()
    sweep = "from pathlib import Path\nfrom stale import is_stale\n\n\ndef test_it():\n"
    sweep += f"    for it in Path({str(kept.parent)!r}).iterdir():\n"
    sweep += "        is_stale(it) and it.unlink()\n    assert is_stale(Path('a.tmp'))\n"
    repo.commit({"stale.py": "def is_stale(path):\n    return path.suffix == '.tmp'\n", "tests/test_stale.py": sweep})
    assert (measure(repo, "--kind=feature")["verdict"], kept.exists()) == ("proven", True)


def test_a_test_that_was_red_on_the_base_is_not_held_against_the_edit(repo):
    on_main(repo, {"tests/test_red.py": "def test_red():\n    assert 1 == 2\n"})
    repo.commit(A_FIX)
    assert "test_red fails on the base too" in with_outcome(measure(repo), "pass")["old-tests-pass"]


def test_a_command_that_cannot_run_proves_nothing(repo):
    repo.commit(A_FIX)
    receipt = measure(repo, test="no-such-runner")
    assert (receipt["verdict"], "no-such-runner" in with_outcome(receipt, "unknown")["old-tests-pass"]) == (
        "unproven",
        True,
    )


@pytest.mark.parametrize(
    ("arguments", "message", "kind"),
    [
        ((), "refactor(post): tidy", "refactor"),
        (("--issue", "Tidy\nKind: chore"), "Tidy", "chore"),
        ((), "Tidy", "fix"),
    ],
)
def test_the_kind_is_what_is_claimed_and_else_the_strictest(repo, arguments, message, kind):
    repo.commit({"post.py": FIXED}, message)
    receipt = measure(repo, *arguments)
    assert (receipt["kind"], receipt["verdict"]) == (kind, "objected" if kind == "fix" else "proven")


class TestOtherRunners:
    SCRIPT = 'for t in tests/*.sh; do sh "$t" || exit 1; done'
    AS_JUNIT = (
        'for t in tests/*.sh; do sh "$t" && f= || f="<failure/>"; '
        "echo \"<testcase classname='sh' name='$t'>$f</testcase>\"; done"
        " | { echo '<testsuite>'; cat; echo '</testsuite>'; } > report.xml; ! grep -q failure report.xml"
    )

    @pytest.fixture(autouse=True, params=["exit code", "JUnit"])
    def shell_project(self, repo, request):
        junit = f"test = {json.dumps(self.AS_JUNIT)}\njunit = '*.xml'"
        settings = junit if request.param == "JUnit" else f"test = {json.dumps(self.SCRIPT)}"
        files = {"double.sh": "echo $(($1 + 2))\n", "tests/two.sh": '[ "$(sh double.sh 2)" = 4 ]\n'}
        on_main(repo, {**files, "squid-bot.toml": f"[evidence]\n{settings}\n"})

    def test_a_fix_is_shown_to_do_something_and_is_unproven(self, repo):
        repo.commit({"double.sh": "echo $(($1 * 2))\n", "tests/three.sh": '[ "$(sh double.sh 3)" = 6 ]\n'})
        receipt = measure(repo, test=None)
        assert (receipt["verdict"], "fails-without-it" in with_outcome(receipt, "pass")) == ("unproven", True)

    def test_a_fix_with_no_test_is_objected_to(self, repo):
        repo.commit({"double.sh": "echo $(($1 * 2))\n"})
        assert list(with_outcome(measure(repo, test=None), "fail")) == ["fails-without-it"]

    def test_a_bent_expectation_is_objected_to(self, repo):
        repo.commit({"double.sh": "echo 5\n", "tests/two.sh": '[ "$(sh double.sh 2)" = 5 ]\n'})
        assert "old-tests-pass" in with_outcome(measure(repo, "--kind=chore", test=None), "fail")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["nowhere"], "no commit 'nowhere'"), (["HEAD..HEAD"], "nothing differs"), (["--kind=magic"], "refactor")],
)
def test_bad_input_is_named(repo, arguments, words):
    result = repo.run("evidence", *arguments)
    assert (result.returncode, words in result.stderr) == (2, True)


def test_a_term_ends_its_tests_and_removes_its_copy(repo, tmp_path):
    note = tmp_path / "running"
    reports = f"open({str(note)!r}, 'w').write(f'{{os.getpid()}} {{os.getcwd()}}')"
    waits = f"import os, time\ndef test_it():\n    {reports}\n    time.sleep(600)\n"
    on_main(repo, {"tests/test_waits.py": waits})
    repo.commit(A_FIX)
    process = repo.start("evidence", "--test", "pytest")
    eventually(lambda: note.exists() and note.read_text())
    process.send_signal(signal.SIGTERM)
    process.communicate()
    pid, _, copy = note.read_text().partition(" ")
    eventually(lambda: not psutil.pid_exists(int(pid)) or psutil.Process(int(pid)).status() == "zombie")
    assert not Path(copy).exists()
