import pytest

from tests.triage.projects import AWKWARD_NAMES, LOOKALIKES, digest_of, run_by, write

FAILING = [*AWKWARD_NAMES, "a - b", "x] - [y"]
PYTEST_FILE = f"""
    import pytest

    def ran(name):
        with open("RAN_FILE", "a") as file:
            print(name, file=file)

    @pytest.mark.parametrize("name", {[*FAILING, *LOOKALIKES]!r})
    def test_name(name):
        ran(name)
        assert name not in {FAILING!r}

    class TestDates:
        def test_leap_day(self):
            ran("leap day")
            print("connection refused")
            assert 28 == 29

        def test_leap_day_too(self):
            ran("passes")
"""
UNITTEST_FILE = """
    import unittest

    class Dates(unittest.TestCase):
        def setUp(self):
            with open("RAN_FILE", "a") as file:
                print(self._testMethodName, file=file)

        def test_leap_day(self):
            "A docstring, which is printed too."
            self.assertEqual(28, 29)

        def test_leap_day_too(self):
            pass

        def test_names(self):
            for name in ["a (b)", "it's [$(touch pwned)]"]:
                with self.subTest(name=name):
                    {}[name]
"""


@pytest.mark.parametrize("flags", ["-q", "-v -rN --color=yes", "-rN --tb=short", "--tb=native"])
def test_pytests_repro_runs_just_the_failed_tests(flags):
    write({"tests/test_dates.py": PYTEST_FILE})
    failure = digest_of(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest {flags}")

    assert len(failure["tests"]) == len(FAILING) + 1
    assert any(error.startswith("tests/test_dates.py:16: ") and "28 == 29" in error for error in failure["errors"])
    assert run_by(f"export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1; {failure['repro']}") == sorted([*FAILING, "leap day"])


def test_the_repro_enters_the_folder_that_pytest_ran_in():
    write({"my app/tests/test_dates.py": PYTEST_FILE, "my app/pytest.ini": ""})
    failure = digest_of("env -C 'my app' python -m pytest -k leap")
    assert run_by(failure["repro"]) == ["leap day"]


def test_a_module_that_pytest_cannot_import_is_the_failed_test():
    write({"tests/test_broken.py": "def test(:\n"})
    failure = digest_of("python -m pytest")
    assert failure["tests"] == ["tests/test_broken.py"]
    assert "SyntaxError" in failure["errors"][0].splitlines()[0]


@pytest.mark.parametrize("command", ["python -m unittest discover -s tests", "cd tests && python -m unittest -v"])
def test_unittests_repro_runs_just_the_failed_tests(command):
    write({"tests/test_dates.py": UNITTEST_FILE})
    failure = digest_of(command)

    assert "tests/test_dates.py:10: AssertionError: 28 != 29" in failure["errors"]
    assert run_by(failure["repro"]) == ["test_leap_day", "test_names"]


@pytest.mark.parametrize("command", ["ruff check .", "ruff check --output-format concise ."])
def test_a_linters_repro_is_its_own_command(command):
    write({"app.py": "import os\n"})
    failure = digest_of(command)
    assert failure["errors"][0].startswith("app.py:1:8: ")
    assert "`os` imported but unused" in failure["errors"][0]
    assert failure["repro"] == command
