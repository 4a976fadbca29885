"""A few lines in each tool's format. The tools that can be run for real are in test_python_projects and tests/real."""

from typing import NamedTuple

import pytest

from tests.triage.logs import CHECKOUT, failure_of


class Sample(NamedTuple):
    output: str
    tests: tuple[str, ...]
    error: str  # how the first error starts
    repro: str = "./ci.sh"


SAMPLES = {
    "jest": Sample(
        """
        FAIL unit src/cart.test.ts (5.1 s)
          ● Console

            console.log
          ● cart › adds

            expect(received).toBe(expected)

            > 4 |   expect(28).toBe(29);

              at Object.toBe (src/cart.test.ts:4:14)
        Test Suites: 1 failed, 1 total
        """,  # noqa: RUF001
        ("src/cart.test.ts › cart › adds",),  # noqa: RUF001
        "src/cart.test.ts:4: expect(received).toBe(expected)",
        "npx jest --runTestsByPath src/cart.test.ts -t '^(cart adds)$'",
    ),
    "dart on GitHub": Sample(
        f"""
        ✅ {CHECKOUT}/test/cart_test.dart: cart is empty
        ##[group]❌ {CHECKOUT}/test/cart_test.dart: cart adds (failed)
        Expected: <29>
          Actual: <28>
        ##[endgroup]
        """,
        ("test/cart_test.dart: cart adds",),
        "Expected: <29>",
        "dart test test/cart_test.dart --name '^(cart adds)$'",
    ),
    "dart elsewhere": Sample(
        """
        00:01 +1 -1: test/cart_test.dart: cart adds [E]
          Expected: <29>
        00:01 +1 -1: Some tests failed.
        """,
        ("test/cart_test.dart: cart adds",),
        "Expected: <29>",
        "dart test test/cart_test.dart --name '^(cart adds)$'",
    ),
    "vitest in a folder": Sample(
        f"""
         RUN  v3.0.1 {CHECKOUT}/web
         FAIL  a.test.ts > adds
         FAIL  b.test.ts [ b.test.ts ]
        Error: no such module
        ⎯⎯⎯⎯[1/1]⎯
        """,
        ("a.test.ts > adds", "b.test.ts"),
        "Error: no such module (2 times)",
        "cd web && (s=0; npx vitest run a.test.ts -t '^ ?(adds)$' || s=1; npx vitest run b.test.ts || s=1; exit $s)",
    ),
    "a mocha hook": Sample(
        """
        > mocha
          0 passing (2s)
          1 failing

          1) cart
               "before all" hook for "adds":
             Error: no database
              at Context.<anonymous> (test/cart.js:3:9)
        """,
        ('cart › "before all" hook for "adds"',),  # noqa: RUF001
        "test/cart.js:3: Error: no database",
        "npx mocha test/cart.js --grep '^(cart )'",
    ),
    "playwright": Sample(
        """
        Running 9 tests using 2 workers
          1) [chromium] › e2e/cart.spec.ts:3:5 › cart › adds ──────

            Error: expect(locator).toBeVisible() failed

              at e2e/cart.spec.ts:5:9
          1 failed
            [chromium] › e2e/cart.spec.ts:3:5 › cart › adds ──────
          1 flaky
            [chromium] › e2e/cart.spec.ts:9:5 › cart › drifts ────
        """,  # noqa: RUF001
        ("e2e/cart.spec.ts › cart › adds",),  # noqa: RUF001
        "e2e/cart.spec.ts:5: Error: expect(locator)",
        "npx playwright test e2e/cart.spec.ts:3",
    ),
    "bun": Sample(
        f"""
        src/cart.test.ts:
        (pass) cart > empties [0.10ms]
        error: expect(received).toBe(expected)
              at <anonymous> ({CHECKOUT}/src/cart.test.ts:9:20)
        (fail) cart > adds [0.31ms]
        """,
        ("cart > adds",),
        "src/cart.test.ts:9: error: expect(received)",
        "bun test ./src/cart.test.ts -t '^ ?(cart adds)$'",
    ),
    "testify": Sample(
        """
        --- FAIL: TestCart (0.00s)
            --- FAIL: TestCart/adds (0.00s)
                cart_test.go:12:
                    Error Trace:\tcart_test.go:12
                    Error:      \tNot equal:
        FAIL\tshop/cart\t0.01s
        """,
        ("TestCart/adds",),
        "cart_test.go:12: Error: Not equal:",
        "go test shop/cart -run '^TestCart$/^adds$'",
    ),
    "a go timeout": Sample(
        "panic: test timed out after 10m0s\n\trunning tests:\n\t\tTestCart (10m0s)\nFAIL\tshop\t600.01s",
        ("TestCart",),
        "panic: test timed out",
        "go test shop -run '^TestCart$'",
    ),
    "ginkgo": Sample(
        """
        Running Suite: Shop
          [FAILED] Expected 28 to equal 29
          In [It] at: cart_test.go:20
        Summarizing 1 Failure:
          [FAIL] Cart [It] adds
          cart_test.go:20
        --- FAIL: TestShop (0.01s)
        FAIL\tshop\t0.02s
        """,
        ("Cart adds",),
        "cart_test.go:20: Expected 28 to equal 29",
        "go test shop -run '^TestShop$' '-ginkgo.focus=Cart adds'",
    ),
    "nextest": Sample(
        """
          TRY 1 FAIL [   0.004s] shop cart::drifts
                FAIL [   0.004s] shop cart::adds
        thread 'cart::adds' panicked at 'wrong total', src/cart.rs:9:5
           FLAKY 2/3 [   0.004s] shop cart::drifts
        """,
        ("cart::adds",),
        "src/cart.rs:9:5: wrong total",
        "cargo nextest run --workspace --no-fail-fast -E '(binary_id(=shop) & test(=cart::adds))'",
    ),
    "maven": Sample(
        """
        [ERROR] Tests run: 3, Failures: 2, Errors: 0, Skipped: 0, Time elapsed: 0.1 s <<< FAILURE! -- in shop.CartTest
        [ERROR] shop.CartTest.adds(int)[1] -- Time elapsed: 0.01 s <<< FAILURE!
        java.lang.AssertionError: expected 29
        \tat shop.CartTest.adds(CartTest.java:14)
        [ERROR] drifts(shop.CartTest)  Time elapsed: 0.01 s  <<< FAILURE!
        [WARNING] Flakes:
        [WARNING] shop.CartTest.drifts
        [ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0, Flakes: 1
        """,
        ("shop.CartTest.adds(int)[1]",),
        "CartTest.java:14: java.lang.AssertionError: expected 29",
        "mvn test '-Dtest=shop.CartTest#adds' -Dsurefire.failIfNoSpecifiedTests=false",
    ),
    "gradle": Sample(
        """
        CartTest > adds two() FAILED
            java.lang.AssertionError at CartTest.java:14
        > Task :app:test FAILED
        """,
        ("CartTest > adds two()",),
        "java.lang.AssertionError at CartTest.java:14",
        "./gradlew :app:test --tests 'CartTest.adds two'",
    ),
    "rspec": Sample(
        """
        Failures:
          1) Cart adds
             Failure/Error: expect(28).to eq 29
             # ./spec/cart_spec.rb:5:in `block'
        rspec './spec/cart_spec.rb[1:2]' # Cart adds
        """,
        ("Cart adds",),
        "./spec/cart_spec.rb:5: Failure/Error",
        "bundle exec rspec './spec/cart_spec.rb[1:2]'",
    ),
    "minitest": Sample(
        "  1) Failure:\nCartTest#test_adds [test/cart_test.rb:5]:\nExpected: 29\n",
        ("CartTest#test_adds",),
        "test/cart_test.rb:5: Expected: 29",
        """bundle exec rake test 'TESTOPTS='"'"'--name=/^(CartTest#test_adds)$/'"'"''""",
    ),
    "phpunit": Sample(
        f"There was 1 failure:\n\n1) CartTest::testAdds\nFailed asserting that 28 is 29.\n\n{CHECKOUT}/CartTest.php:9",
        ("CartTest::testAdds",),
        "CartTest.php:9: Failed asserting",
        r"vendor/bin/phpunit --filter '/^(CartTest::testAdds)\b/'",
    ),
    "dotnet": Sample(
        r"""
          Failed Shop.CartTests.Adds(n: 1) [< 1 ms]
          Error Message:
           Assert.Equal() Failure
          Stack Trace:
             at Shop.CartTests.Adds(Int32 n) in D:\a\shop\shop\CartTests.cs:line 14
        """,
        ("Shop.CartTests.Adds(n: 1)",),
        "CartTests.cs:14: Assert.Equal() Failure",
        "dotnet test --filter FullyQualifiedName=Shop.CartTests.Adds",
    ),
    "ctest": Sample(
        f"""
        Test project {CHECKOUT}/build
        1/2 Test #1: Cart.Adds ......***Failed    0.01 sec
        cart_test.cc:9: Failure
            Start 2: till
        The following tests FAILED:
        \t  1 - Cart.Adds (Failed)
        """,
        ("Cart.Adds",),
        "cart_test.cc:9: Failure",
        r"ctest --test-dir build --output-on-failure -R '^(Cart\.Adds)$'",
    ),
    "gcc": Sample("a.c:1:2: warning: unused\na.c:3:5: error: 'n' undeclared", (), "a.c:3:5: error: 'n' undeclared"),
    "ld": Sample("/usr/bin/ld: a.c:(.text+0x9): undefined reference to `f'", (), "a.c:(.text+0x9): undefined ref"),
    "javac": Sample(
        f"[ERROR] {CHECKOUT}/A.java:[3,9] cannot find symbol\n[ERROR]   symbol:   class B",
        (),
        "A.java:[3,9]: cannot find symbol\nsymbol: class B",
    ),
    "kotlin": Sample(f"e: file://{CHECKOUT}/A.kt:3:9 Unresolved reference: b", (), "A.kt:3:9: Unresolved reference"),
    "c#": Sample("A.cs(4,2): error CS1002: ; expected [A.csproj]", (), "A.cs(4,2): error CS1002: ; expected"),
    "go build": Sample("# shop\n./a.go:3:9: undefined: os", (), "./a.go:3:9: undefined: os"),
    "mypy": Sample("a.py:3: error: Missing return  [return]", (), "a.py:3: error: Missing return"),
    "pyright": Sample(f'  {CHECKOUT}/a.py:3:9 - error: "b" is not defined', (), 'a.py:3:9: error: "b" is not'),
    "pre-commit": Sample(
        "yaml.....Passed\nend of files.....Failed\n- hook id: end-of-file-fixer\n- exit code: 1\n\nFixing a.txt",
        (),
        "hook end-of-file-fixer failed\nFixing a.txt",
    ),
}


@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_tools_failures_are_found(sample):
    found = failure_of("./ci.sh", sample.output)
    assert (found.triage, found.tests, found.repro) == ("real", sample.tests, sample.repro)
    assert found.errors[0].startswith(sample.error)


@pytest.mark.parametrize("prefix", ["#19 11.02 ", "web_1  | ", "@shop/web:test: ", "packages/web test: "])
def test_a_tool_is_understood_through_the_program_that_relays_it(prefix):
    output = "\n".join(prefix + line[8:] for line in SAMPLES["jest"].output.splitlines())
    assert failure_of("./ci.sh", output) == failure_of("./ci.sh", SAMPLES["jest"].output)


def test_errors_that_did_not_stop_the_tests_are_left_out():
    found = failure_of("./ci.sh", "        old.ts(1,1): error TS2307: no module" + SAMPLES["jest"].output)
    assert len(found.errors) == 1
    assert "TS2307" not in found.errors[0]


def test_one_error_in_many_places_is_folded():
    found = failure_of("mypy", "\n".join(f"a.py:{line}: error: Missing return" for line in range(1, 51)))
    assert found.errors == ("a.py:1: error: Missing return (50 times; also a.py:2, a.py:3)",)


def test_an_unknown_tools_error_is_found_among_its_chatter():
    chatter = [f"rendering page {number} of the {word}" for word in ("guide", "index") for number in range(300)]
    output = [*chatter[:300], "FATAL: broken links:", "  intro.md -> gone.md", *chatter[300:], "giving up"]
    errors = failure_of("make docs", "\n".join(output)).errors
    assert errors[:2] == ("FATAL: broken links:", "intro.md -> gone.md")
    assert errors[-1] == "giving up"


@pytest.mark.parametrize("label", ["", "[web]: ", "web:lint: ", "web_1  | "])
@pytest.mark.parametrize("severity", ["info", "warning", "hint"])
def test_an_unknown_tools_remarks_do_not_crowd_out_its_error(label, severity):
    words = "an error here would fail quietly, " * 6
    remarks = [f"{label}  {severity} - {letter * 5}.x:1:1 - {words}" for letter in "abcdefghijklmnopqrst"]
    output = "\n".join([*remarks[:10], f"{label}  error - cart.x:8:9 - no Discount", *remarks[10:]])
    assert any("no Discount" in error for error in failure_of("./ci.sh", output).errors)


def test_a_traceback_names_the_test_that_it_passed_through():
    frames = '  File "a.py", line 2, in test_sum\n    add()\n  File "b.py", line 9, in add\n    raise KeyError(1)\n'
    found = failure_of("./ci.sh", f"Traceback (most recent call last):\n{frames}KeyError: 1")
    assert "b.py:9, from test_sum: KeyError: 1" in found.errors


def test_an_uncaught_exception_is_placed_in_the_projects_code():
    output = f"""
        Traceback (most recent call last):
          File "{CHECKOUT}/tool.py", line 7, in <module>
            failures = load()
          File "/usr/lib/python3.12/json/__init__.py", line 9, in load
            raise ValueError("no data")
        ValueError: no data
    """
    assert failure_of("python tool.py", output).errors == ("tool.py:7: ValueError: no data",)


def test_a_build_tools_last_word_comes_with_the_errors_that_led_to_it():
    output = ["[ERROR] Rule 0 failed: Java 21 is required", *["[INFO] module skipped"] * 80]
    output.append("[ERROR] Failed to execute goal org.shop:enforcer:3.1:enforce (rules): rules failed -> [Help 1]")
    assert failure_of("mvn verify", "\n".join(output)).errors == (
        "Failed to execute goal enforcer:enforce (rules): rules failed",
        "[ERROR] Rule 0 failed: Java 21 is required",
    )
