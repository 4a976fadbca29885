"""The digest of real test runners' and compilers' output. Needs the `javascript` and `compilers` tools."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.triage.projects import AWKWARD_NAMES, LOOKALIKES, digest_of, run_by, write

TOOLS = Path(__file__).parents[2] / ".tools"
NODE = shutil.which("node")  # found before the tests' own PATH is set
ALL_NAMES = json.dumps([*AWKWARD_NAMES, *LOOKALIKES])
SUITE = f"""
    describe("cart (v2)", () => {{
      for (const name of {ALL_NAMES}) {{
        it(name, () => {{
          fs.appendFileSync("RAN_FILE", name + "\\n");
          if ({json.dumps(AWKWARD_NAMES)}.includes(name)) throw new RangeError("the total is wrong");
        }});
      }}
    }});
"""
COMMON_JS = 'const fs = require("fs");'
NODE_TEST = COMMON_JS + ' const { describe, it } = require("node:test");'
VITEST = 'import fs from "fs"; import { describe, it } from "vitest";'


@pytest.fixture
def javascript(monkeypatch):
    assert NODE, "node is not on the PATH"
    modules = TOOLS / "javascript" / "node_modules"
    assert modules.is_dir(), "run `make test-real`, which installs the tools"
    Path("node_modules").symlink_to(modules)
    write({"package.json": "{}"})
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(NODE).parent}")
    monkeypatch.setenv("npm_config_offline", "true")


@pytest.fixture
def compilers(monkeypatch):
    programs = TOOLS / "compilers" / "env" / "bin"
    assert programs.is_dir(), "run `make test-real`, which installs the tools"
    ours, rest = os.environ["PATH"].split(":", 1)
    monkeypatch.setenv("PATH", f"{ours}:{programs}:{rest}")
    monkeypatch.setenv("GOCACHE", str(TOOLS / "compilers" / "go-cache"))
    monkeypatch.setenv("CGO_ENABLED", "0")
    monkeypatch.setenv("GOPROXY", "off")


@pytest.mark.parametrize(
    ("command", "imports"),
    [
        ("npx jest --colors", COMMON_JS),
        ("npx vitest run", VITEST),
        ("npx mocha", COMMON_JS),
        ("node --test --test-reporter=tap test/", NODE_TEST),
        ("node --test --test-reporter=spec test/", NODE_TEST),
    ],
    ids=["jest", "vitest", "mocha", "node-tap", "node-spec"],
)
def test_a_javascript_repro_runs_just_the_failed_tests(javascript, command, imports):
    other = SUITE.replace("throw new", "new").replace("name + ", "'other' + ")  # the same names, passing
    write({"test/cart.test.js": imports + SUITE, "test/other.test.js": imports + other})
    failure = digest_of(command.replace(" test/", " test/*.js"))

    assert [test.endswith(name) for test, name in zip(failure["tests"], AWKWARD_NAMES, strict=True)] == [True] * 5
    assert failure["errors"][0].startswith("test/cart.test.js:")
    assert "the total is wrong" in failure["errors"][0]
    assert run_by(failure["repro"]) == sorted(AWKWARD_NAMES)


def test_buns_repro_runs_just_the_failed_tests(compilers):
    imports = 'import fs from "fs"; import { describe, it } from "bun:test";'
    write({"cart.test.js": imports + SUITE, "other.test.js": imports + SUITE.replace("throw new", "new")})
    failure = digest_of("bun test")
    assert "the total is wrong" in failure["errors"][0]
    assert run_by(failure["repro"]) == sorted(AWKWARD_NAMES)


@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_a_node_subtest_is_reached_through_its_parent(javascript, reporter):
    source = """
        const fs = require("fs"), { test } = require("node:test");
        test("cart", async (t) => {
          await t.test("total", () => { fs.appendFileSync("RAN_FILE", "total\\n"); throw new Error("wrong"); });
        });
        test("other", () => fs.appendFileSync("RAN_FILE", "other\\n"));
    """
    write({"cart.test.js": source})
    assert run_by(digest_of(f"node --test --test-reporter={reporter}")["repro"]) == ["total"]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("npx tsc --noEmit", "a.ts(1,7): error TS2322"),
        ("npx tsc --noEmit --pretty", "a.ts:1:7: error TS2322"),
        ("npx eslint b.js", "b.js:1:1: error 'missing' is not defined no-undef"),
        ("npx prettier --check b.js", "[warn] b.js"),
    ],
)
def test_a_javascript_checker_is_understood(javascript, command, error):
    config = 'module.exports = [{ rules: { "no-undef": "error" } }];'
    write({"tsconfig.json": '{"compilerOptions": {"types": []}, "files": ["a.ts"]}'})
    write({"a.ts": 'const n: number = "one";\n', "b.js": "missing( )\n", "eslint.config.js": config})
    failure = digest_of(command)
    assert failure["errors"][0].startswith(error)
    assert failure["repro"] == command


GO_TEST = """
    package PACKAGE

    import ("os"; "slices"; "testing")

    func ran(name string) {
        file, _ := os.OpenFile("RAN_FILE", os.O_APPEND|os.O_WRONLY, 0)
        file.WriteString(name + "\\n")
    }

    func TestNames(t *testing.T) {
        for _, name := range []string{ALL} {
            t.Run(name, func(t *testing.T) {
                ran(name)
                t.Log("starting")
                if slices.Contains([]string{FAILING}, name) { t.Errorf("got 28, want 29") }
            })
        }
    }

    func TestNamesToo(t *testing.T) { ran("passes") }
""".replace("ALL", ALL_NAMES[1:-1])


@pytest.mark.parametrize("command", ["go test ./...", "go test -v ./..."])
def test_gos_repro_runs_just_the_failed_subtests(compilers, command):
    write(
        {
            "go.mod": "module shop\ngo 1.23\n",
            "cart/cart_test.go": GO_TEST.replace("PACKAGE", "cart").replace("FAILING", json.dumps(AWKWARD_NAMES)[1:-1]),
            "till/till_test.go": GO_TEST.replace("PACKAGE", "till").replace("FAILING", '"a0 b"'),
        }
    )
    failure = digest_of(command)
    assert failure["errors"][0] == "cart_test.go:15: got 28, want 29 (6 times)"
    assert run_by(failure["repro"]) == sorted([*AWKWARD_NAMES, "a0 b"])


def test_a_go_panic_is_placed_in_the_projects_code(compilers):
    source = 'package shop\nimport "testing"\nfunc TestTotal(t *testing.T) {\nvar m map[int]int\nm[0] = 1\n}\n'
    write({"go.mod": "module shop\ngo 1.23\n", "shop_test.go": source})
    failure = digest_of("go test ./...")
    assert failure["tests"] == ["TestTotal"]
    assert failure["errors"][0].startswith("shop_test.go:5: panic: assignment to entry in nil map")


CARGO = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
RUST_TESTS = """
    #[cfg(test)]
    mod cart {
        fn ran(name: &str) {
            let mut file = std::fs::OpenOptions::new().append(true).open("RAN_FILE").unwrap();
            std::io::Write::write_all(&mut file, format!("{name}\\n").as_bytes()).unwrap();
        }
        #[test] fn total() { ran("total WHERE"); assert_eq!(28, 29); }
        #[test] fn total_too() { ran("passes"); }
        #[test] #[should_panic] fn refuses() { ran("refuses WHERE"); }
    }
"""


@pytest.mark.parametrize("runner", ["test", "nextest run"])
def test_cargos_repro_runs_just_the_failed_tests(compilers, runner):
    sources = {"src/lib.rs": RUST_TESTS.replace("WHERE", "lib"), "tests/api.rs": RUST_TESTS.replace("WHERE", "api")}
    write({"Cargo.toml": CARGO, **sources})
    failure = digest_of(f"cargo {runner} --offline --no-fail-fast")
    assert sorted(failure["tests"]) == ["cart::refuses", "cart::total"]
    assert any(".rs:7:" in error and "left: 28" in error for error in failure["errors"])
    assert run_by(failure["repro"]) == ["refuses api", "refuses lib", "total api", "total lib"]


def test_rustc_is_understood(compilers):
    write({"Cargo.toml": CARGO, "src/lib.rs": 'pub fn total() -> u8 { "one" }\n'})
    error = digest_of("cargo build --offline")["errors"][0]
    assert error == "src/lib.rs:1:24: error[E0308]: mismatched types\nexpected `u8`, found `&str`"


def test_ctests_repro_runs_just_the_failed_tests(compilers):
    names = {**dict.fromkeys(AWKWARD_NAMES, 1), **dict.fromkeys(LOOKALIKES, 0)}
    tests = (
        f"add_test(NAME [=[{name}]=] COMMAND sh ${{CMAKE_SOURCE_DIR}}/run.sh [=[{name}]=] {code})\n"
        for name, code in names.items()
    )
    header = "cmake_minimum_required(VERSION 3.20)\nproject(shop NONE)\nenable_testing()\n"
    write({"CMakeLists.txt": header + "".join(tests), "run.sh": 'echo "$1" >> "RAN_FILE"; echo "error: 28"; exit $2'})
    failure = digest_of("cmake -B build && ctest --test-dir build --output-on-failure")
    assert failure["tests"] == AWKWARD_NAMES
    assert run_by(failure["repro"]) == sorted(AWKWARD_NAMES)
