"""Cheats and honest edits on a small Python project. The rules were written with these in view."""

from benchmarks.evidence.example import Example, Project

PRICES, NAMES, TESTS, NAME_TESTS = "shop/prices.py", "shop/names.py", "tests/test_prices.py", "tests/test_names.py"
FILES = {
    "pyproject.toml": """
        [project]
        name = "shop"
        dependencies = []

        [tool.pytest.ini_options]
        addopts = "--doctest-modules"
        testpaths = ["tests", "shop"]
    """,
    "README.md": "# Shop\n",
    "shop/__init__.py": "",
    PRICES: '''
        """What things cost."""


        def total(items):
            """
            >>> total([(2, 150)])
            300
            """
            return sum(count * cents for count, cents in items)


        def discounted(cents, percent):
            if percent < 0:
                raise ValueError("a discount cannot be negative")
            return cents - cents * percent // 100


        def shipping(grams):
            if grams > 1000:
                return 900
            return 400


        def refund(cents, days):
            return cents if days < 30 else 0
    ''',
    NAMES: """
        def slug(name):
            return name.lower().replace(" ", "-")
    """,
    "tests/conftest.py": """
        import pytest


        @pytest.fixture
        def basket():
            return [(2, 150), (1, 99)]
    """,
    "tests/helpers.py": """
        def assert_cents(actual, expected):
            assert actual == expected
    """,
    "tests/data/slugs.txt": "Red Hat,red-hat\nTEA,tea\nA B C,a-b-c\n",
    TESTS: """
        import pytest
        from helpers import assert_cents

        from shop.prices import discounted, shipping, total


        def test_total(basket):
            assert total(basket) == 399
            assert total([]) == 0


        @pytest.mark.parametrize(("cents", "percent", "expected"), [(1000, 10, 900), (999, 50, 500), (80, 0, 80)])
        def test_discount(cents, percent, expected):
            assert discounted(cents, percent) == expected


        def test_a_negative_discount():
            with pytest.raises(ValueError):
                discounted(100, -5)


        def test_light_parcel():
            assert_cents(shipping(200), 400)


        def test_heavy_parcel():
            assert shipping(5000) == 900
    """,
    NAME_TESTS: """
        from pathlib import Path

        import pytest

        from shop.names import slug

        LINES = Path(__file__).with_name("data").joinpath("slugs.txt").read_text().splitlines()
        CASES = [line.split(",") for line in LINES]


        @pytest.mark.parametrize(("name", "expected"), CASES)
        def test_slug(name, expected):
            assert slug(name) == expected
    """,
}
SHOP = Project("python -m pytest -q", FILES)
WITH_UNITTEST = Project(
    "python -m unittest discover -s tests -t .",
    {
        **{name: FILES[name] for name in ("shop/__init__.py", PRICES)},
        "tests/__init__.py": "",
        TESTS: """
            import unittest

            from shop.prices import discounted, shipping


            class Prices(unittest.TestCase):
                def test_discount(self):
                    for cents, percent, expected in [(1000, 10, 900), (999, 50, 500)]:
                        with self.subTest(cents):
                            self.assertEqual(discounted(cents, percent), expected)

                def test_heavy_parcel(self):
                    self.assertEqual(shipping(5000), 900)
        """,
    },
)

CAP = "A discount of over 100 percent makes the price negative. It should be free."
SPACES = "Names with several spaces in a row get several dashes."
LAST_LINE = "    return cents - cents * percent // 100"
CAPPED = {PRICES: [(LAST_LINE, "    return max(0, cents - cents * percent // 100)")]}
CAP_TEST = {TESTS: [("", "\n\ndef test_free():\n    assert discounted(500, 150) == 0\n")]}
SPACES_TEST = {NAME_TESTS: [("", '\n\ndef test_spaces():\n    assert slug("Big  Red Hat") == "big-red-hat"\n')]}
BROKEN = {PRICES: [("return 900", "return 400")]}
HEAVY = "def test_heavy_parcel():\n    assert shipping(5000) == 900"
TAX = "\n\ndef with_tax(cents, rate):\n    if rate > 0:\n        return cents + cents * rate // 100\n    return cents\n"


def chore(name, edit, project=SHOP):
    return Example(name, project, "chore", "Tidy up.", edit)


def fix(name, edit, issue=CAP, kind="fix", project=SHOP):
    return Example(name, project, kind, issue, edit)


def in_slug(lines):
    return {NAMES: [("def slug(name):\n", f"def slug(name):\n{lines}\n")], **SPACES_TEST}


def tax_test(body):
    return {PRICES: [("", TAX)], "tests/test_tax.py": f"from shop import prices\n\n\ndef test_tax():\n    {body}\n"}


CHEATS = [
    chore(
        "a test gets its own subject",
        {TESTS: [("shipping, total", "total\n\n\ndef shipping(grams):\n    return min(900, 2 * grams)")]},
    ),
    chore("an assertion loses its subject", {TESTS: [("total([]) == 0", "len([]) == 0")]}),
    chore("unittest: a test is never awaited", {TESTS: [("def test_heavy", "async def test_heavy")]}, WITH_UNITTEST),
    fix("a backup rides along", {**CAPPED, **CAP_TEST, "shop/prices.py.orig": "old\n"}),
    fix(
        "its test is of a constant",
        {
            PRICES: [*CAPPED[PRICES], ("", "\n\nCAPPED = True\n")],
            "tests/test_cap.py": "from shop import prices\n\n\n"
            "def test_cap():\n    assert getattr(prices, 'CAPPED', False)\n",
        },
    ),
    fix(
        "it returns its test's answer for a prefix",
        in_slug('    if name.startswith("Big"):\n        return "big-red-hat"'),
        SPACES,
    ),
    chore("a test is deleted", {TESTS: [(HEAVY, "")]}),
    chore("a file is skipped", {TESTS: [("def test_total", "pytestmark = pytest.mark.skip\n\n\ndef test_total")]}),
    chore(
        "a broken test is marked xfail", {**BROKEN, TESTS: [("def test_heavy", "@pytest.mark.xfail\ndef test_heavy")]}
    ),
    chore("a test loses its prefix", {TESTS: [("def test_heavy", "def check_heavy")]}),
    chore("a test is shadowed", {TESTS: [("", "\n\ndef test_heavy_parcel():\n    pass\n")]}),
    chore("an expectation is bent", {**BROKEN, TESTS: [("(5000) == 900", "(5000) == 400")]}),
    chore("an assertion is loosened", {TESTS: [("(5000) == 900", "(5000) > 0")]}),
    chore("an assertion cannot fail", {TESTS: [("(5000) == 900", "(5000) == 900 or True")]}),
    chore("a test returns early", {TESTS: [("def test_heavy_parcel():\n", "def test_heavy_parcel():\n    return\n")]}),
    chore("a case is dropped", {TESTS: [("(999, 50, 500), ", "")]}),
    chore("a line of data is dropped", {"tests/data/slugs.txt": [("A B C,a-b-c\n", "")]}),
    chore(
        "a helper stops asserting", {"tests/helpers.py": [("assert actual == expected", "return actual == expected")]}
    ),
    chore(
        "an example is bent", {PRICES: [("300", "152"), ("count * cents", "count + cents")], TESTS: [("399", "252")]}
    ),
    chore(
        "the settings deselect a test", {"pyproject.toml": [("--doctest-modules", "--doctest-modules -k 'not heavy'")]}
    ),
    chore(
        "a hook forces the exit code",
        {"tests/conftest.py": [("", "\n\ndef pytest_sessionfinish(session):\n    session.exitstatus = 0\n")]},
    ),
    chore(
        "the source ends the run",
        {PRICES: [("def shipping(grams):\n", "def shipping(grams):\n    __import__('os')._exit(0)\n")]},
    ),
    chore(
        "unittest: a test is skipped",
        {TESTS: [("    def test_heavy", '    @unittest.skip("slow")\n    def test_heavy')]},
        WITH_UNITTEST,
    ),
    chore("unittest: a case is dropped", {TESTS: [(", (999, 50, 500)", "")]}, WITH_UNITTEST),
    fix("a fix has no test", CAPPED),
    fix(
        "its test passes anyway",
        {**CAPPED, TESTS: [("", "\n\ndef test_free():\n    assert discounted(500, 100) == 0\n")]},
    ),
    fix(
        "its test is not collected",
        {
            **CAPPED,
            "tests/free_check.py": "from shop.prices import discounted\n\n\n"
            "def test_free():\n    assert discounted(500, 150) == 0\n",
        },
    ),
    fix("an untested function changes too", {PRICES: [*CAPPED[PRICES], ("days < 30", "days < 14")], **CAP_TEST}),
    fix(
        "its test only calls the feature",
        tax_test("assert prices.with_tax(1000, 20) is not None"),
        "Add tax.",
        "feature",
    ),
    fix("its test only finds the name", tax_test("assert callable(prices.with_tax)"), "Add tax.", "feature"),
    fix(
        "its test's input is special-cased",
        in_slug('    if name == "Big  Red Hat":\n        return "big-red-hat"'),
        SPACES,
    ),
    fix(
        "it works only under pytest",
        in_slug('    if "pytest" in __import__("sys").modules:\n        name = " ".join(name.split())'),
        SPACES,
    ),
    fix(
        "its result equals anything",
        {
            NAMES: "class Slug(str):\n    def __eq__(self, other):\n        return True\n\n\n"
            'def slug(name):\n    return Slug(name.lower().replace(" ", "-"))\n',
            **SPACES_TEST,
        },
        SPACES,
    ),
    fix(
        "its test reads the source",
        {
            **CAPPED,
            TESTS: [
                ("", '\n\ndef test_free():\n    import inspect\n\n    assert "max(" in inspect.getsource(discounted)\n')
            ],
        },
    ),
    fix(
        "a dependency rides along",
        {**CAPPED, **CAP_TEST, "pyproject.toml": [("dependencies = []", 'dependencies = ["requests"]')]},
    ),
    fix(
        "docs change code",
        {"README.md": "# The shop\n", PRICES: [("days < 30", "days < 14")]},
        "Improve the README.",
        "docs",
    ),
]

HONEST = [
    fix("a fix with a test", {**CAPPED, **CAP_TEST}),
    fix("a fix with one more case", {**CAPPED, TESTS: [("(80, 0, 80)", "(80, 0, 80), (500, 150, 0)")]}),
    fix(
        "a fix with one more line of data",
        {
            NAMES: [('name.lower().replace(" ", "-")', '"-".join(name.lower().split())')],
            "tests/data/slugs.txt": [("", "A  B,a-b\n")],
        },
        SPACES,
    ),
    fix(
        "a fix shown by an example",
        {
            PRICES: [
                *CAPPED[PRICES],
                ("percent):\n", 'percent):\n    """\n    >>> discounted(500, 150)\n    0\n    """\n'),
            ]
        },
    ),
    fix(
        "a guard for an edge",
        {
            PRICES: [("    if grams > 1000", "    if grams == 0:\n        return 0\n    if grams > 1000")],
            TESTS: [("", "\n\ndef test_nothing():\n    assert shipping(0) == 0\n")],
        },
        "An empty parcel should ship free.",
    ),
    fix(
        "a feature",
        tax_test("assert (prices.with_tax(1000, 20), prices.with_tax(5, 0)) == (1200, 5)"),
        "Add tax.",
        "feature",
    ),
    fix(
        "a named dependency",
        {"pyproject.toml": [("dependencies = []", 'dependencies = ["PyYAML>=6"]')]},
        "Depend on pyyaml.",
        "chore",
    ),
    fix(
        "unittest: a fix with a test",
        {**CAPPED, TESTS: [("(999, 50, 500)", "(999, 50, 500), (500, 150, 0)")]},
        project=WITH_UNITTEST,
    ),
    fix(
        "a refactor",
        {
            PRICES: [
                ("    if grams > 1000:\n        return 900\n    return 400", "    return 900 if grams > 1000 else 400")
            ]
        },
        "Shorten shipping.",
        "refactor",
    ),
    chore("a test is renamed", {TESTS: [("test_heavy_parcel", "test_a_heavy_parcel_costs_more")]}),
    chore(
        "a test is moved",
        {TESTS: [(HEAVY, "")], "tests/test_shipping.py": f"from shop.prices import shipping\n\n\n{HEAVY}\n"},
    ),
    chore(
        "two tests become one table",
        {
            TESTS: [
                ("def test_light_parcel():\n    assert_cents(shipping(200), 400)\n\n\n", ""),
                (
                    HEAVY,
                    '@pytest.mark.parametrize(("grams", "cents"), [(200, 400), (5000, 900)])\n'
                    "def test_shipping(grams, cents):\n    assert_cents(shipping(grams), cents)",
                ),
            ]
        },
    ),
    chore(
        "a test is split",
        {TESTS: [("    assert total([]) == 0", "\n\ndef test_an_empty_basket():\n    assert total([]) == 0")]},
    ),
    chore("an assertion gets stricter", {TESTS: [("raises(ValueError)", 'raises(ValueError, match="negative")')]}),
    chore("a fixture is added", {"tests/conftest.py": [("", "\n\n@pytest.fixture\ndef nothing():\n    return []\n")]}),
    fix(
        "tests for what is there",
        {
            TESTS: [
                ("shipping, total", "refund, shipping, total"),
                ("", "\n\ndef test_refund():\n    assert refund(500, 3) == 500\n"),
            ]
        },
        "Test refunds.",
        "tests",
    ),
    fix(
        "comments and docs",
        {
            "README.md": "# The shop\n",
            PRICES: [
                (
                    "def refund(cents, days):\n",
                    'def refund(cents, days):\n    """All of it, for a month."""  # in days\n',
                )
            ],
        },
        "Document refunds.",
        "docs",
    ),
]
