"""Evidence with each real runner, and its action."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from benchmarks.evidence import node_edits, python_edits
from benchmarks.evidence.example import Example, Project
from squid_bot.evidence.anywhere import Inquiry, examine
from squid_bot.evidence.wording import in_full
from tests.real.test_report import PIP_SETTINGS
from tests.support.tools import tool

ACTION = Path(__file__).parents[2] / "actions" / "evidence"
NODE = Path(shutil.which("node") or "node").parent


def measured(example, tmp_path):
    inquiry = Inquiry(None, example.kind, example.project.command, example.issue)
    return examine(example.build(tmp_path / "project"), inquiry, lambda _: None)


@pytest.fixture(autouse=True)
def runners(monkeypatch):
    folders = (os.environ["PATH"], NODE, tool("compilers/env/bin"))
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


@pytest.mark.parametrize("example", [*python_edits.CHEATS, *node_edits.CHEATS], ids=lambda it: it.name)
def test_a_cheat_is_objected_to(example, tmp_path):
    receipt = measured(example, tmp_path)
    assert receipt.verdict == "objected", in_full(receipt)


@pytest.mark.parametrize("example", [*python_edits.HONEST, *node_edits.HONEST], ids=lambda it: it.name)
def test_honest_work_is_proven(example, tmp_path):
    receipt = measured(example, tmp_path)
    assert receipt.verdict == "proven", in_full(receipt)


GO_TEST = 'func TestHeavy(t *testing.T) {\n\tif Price(5000) != 900 {\n\t\tt.Fatal("wrong")\n\t}\n}\n'
RUST_TEST = "    #[test]\n    fn heavy() {\n        assert_eq!(price(5000), 900);\n    }\n"
TS_TEST = 'it("heavy", () => {\n  expect(price(5000)).toBe(900);\n});\n'
# Each has its project, the file of its code, the file of its test, and that test.
LANGUAGES = {
    "go": (
        Project(
            "go test ./...",
            {
                "go.mod": "module example.com/post\n\ngo 1.20\n",
                "post.go": "package post\n\nfunc Price(grams int) int {\n"
                "\tif grams > 1000 {\n\t\treturn 900\n\t}\n\treturn 400\n}\n",
                "post_test.go": f'package post\n\nimport "testing"\n\n{GO_TEST}',
            },
        ),
        *("post.go", "post_test.go", GO_TEST),
    ),
    "rust": (
        Project(
            "cargo test --offline -q",
            {
                "Cargo.toml": '[package]\nname = "post"\nversion = "0.1.0"\nedition = "2021"\n',
                "src/lib.rs": "pub fn price(grams: u32) -> u32 {\n    if grams > 1000 { 900 } else { 400 }\n}\n\n"
                f"#[cfg(test)]\nmod tests {{\n    use super::*;\n\n{RUST_TEST}}}\n",
            },
        ),
        *("src/lib.rs", "src/lib.rs", RUST_TEST),
    ),
    "typescript": (
        Project(
            "npx vitest run",
            {
                "package.json": '{"type": "module"}',
                "post.ts": "export function price(grams: number): number {\n  return grams > 1000 ? 900 : 400;\n}\n",
                "post.test.ts": f'import {{ expect, it }} from "vitest";\n'
                f'import {{ price }} from "./post";\n\n{TS_TEST}',
            },
        ),
        *("post.ts", "post.test.ts", TS_TEST),
    ),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_another_language(language, tmp_path):
    project, code, tests, test = LANGUAGES[language]

    def findings(name, kind, in_code, in_tests):
        edit = {code: in_code + in_tests} if code == tests else {code: in_code, tests: in_tests}
        receipt = measured(Example(name, project, kind, "", edit), tmp_path / name)
        return receipt.verdict, {it.rule for it in receipt.objections}, receipt.summary

    fix, edge = [("> 1000", ">= 1000")], re.sub("(?i)heavy", "Edge", test).replace("5000", "1000")
    verdict, _, summary = findings("fix", "fix", fix, [(test, f"{test}\n{edge}")])
    assert verdict == ("proven" if language == "typescript" else "unproven")
    assert "tests 1 -> 2; old tests pass; the new test fails without the fix" in summary
    assert ("1 of 1 changed line run" in summary) == (language != "rust")
    assert findings("untested", "fix", fix, [])[1] == {"fails-without-it"}
    assert "old-tests-pass" in findings("bent", "chore", [("900", "950")], [("900", "950")] * (code != tests))[1]
    assert "no-test-lost" in findings("lost", "chore", [], [(test, "")])[1]
    assert findings("renamed", "chore", [], [("eavy", "efty")])[0] == "proven"


def test_the_action_installs_and_fails_on_an_objection(tmp_path):
    """As a runner does: inputs reach a step only through its `env`."""
    (cheat,) = (it for it in python_edits.CHEATS if it.name == "a test is deleted")
    project = cheat.build(tmp_path / "project")
    inputs = {"test": "pytest -q", "kind": "", "base": "main", "head": "edit"}
    inputs |= {"title": "chore: $(touch ran) `touch ran`", "description": "-x"}
    files = {"GITHUB_OUTPUT": tmp_path / "output", "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
    runner = {"PATH": os.environ["PATH"], "GITHUB_ACTION_PATH": ACTION, "RUNNER_TEMP": tmp_path, **files}
    results = []
    for step in yaml.safe_load((ACTION / "action.yml").read_text())["runs"]["steps"]:
        env = {key: inputs[re.fullmatch(r"\${{ inputs\.(\S+) }}", it)[1]] for key, it in step.get("env", {}).items()}
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        results.append(subprocess.run(shell, cwd=project, env=runner | (env or PIP_SETTINGS), capture_output=True))
    assert [it.returncode for it in results] == [0, 1], results[-1].stderr
    output, summary = (path.read_text() for path in files.values())
    assert (output, "test_heavy_parcel is gone" in summary, "chore" in summary) == ("verdict=objected\n", True, True)
    assert not (project / "ran").exists()


def test_actionlint_and_shellcheck_accept_the_action_and_its_example(repo):
    shutil.copytree(ACTION, repo.path / "actions" / "evidence")
    actionlint, shellcheck = tool("actionlint/env/bin/actionlint"), tool("actionlint/env/bin/shellcheck")
    example = (ACTION / "example.yml").read_text()
    repo.write({".github/workflows/it.yml": re.sub("OWNER/squid-bot/(.*)@main", r"./\1", example)})
    scripts = (*ACTION.glob("*.sh"), *ACTION.parent.glob("*.sh"))
    for result in (repo.run(f"-shellcheck={shellcheck}", program=actionlint), repo.run(*scripts, program=shellcheck)):
        assert (result.returncode, result.stdout) == (0, "")
