"""The rules that each agent's users already keep."""

import pytest

from tests.support.fleet import brief_of, runs, settle

FILES = {
    "CLAUDE.md": "For Claude. See @docs/style.md, and `@docs/code.md`, or write to me@docs/code.md.",
    "docs/style.md": "Imported. @more.md @../CLAUDE.md @~/.ssh/id_test @/etc/passwd",
    "docs/more.md": "Imported twice over.",
    "docs/code.md": "Only mentioned.",
    ".claude/rules/tests.md": "A rule of Claude's.",
    "GEMINI.md": "For Gemini.",
    "AGENTS.md": "For all.",
}
SAYINGS = [text.partition(".")[0] + "." for text in FILES.values()]


@pytest.mark.parametrize(
    ("agent", "heard"),
    [
        ("claude", ["For Claude.", "Imported.", "Imported twice over.", "A rule of Claude's.", "For all."]),
        ("gemini", ["For Gemini.", "For all."]),
        ("codex", ["For all."]),
    ],
)
def test_the_brief_holds_them_once_with_their_imports(repo, agent, heard):
    repo.commit(FILES)
    repo.configure(promoter="review = 'checks'", agents=f"[agents.{agent}]\ncommand = 'echo hi > new.txt'")
    repo.queue("")
    settle(repo)
    brief = brief_of(repo, runs(repo)[0])
    assert [saying for saying in SAYINGS for _ in range(brief.count(saying))] == heard
    assert "root:" not in brief


def test_an_edit_to_an_imported_file_waits_for_the_owner(repo):
    repo.commit(FILES)
    repo.configure(promoter="review = 'checks'", agents="[agents.claude]\ncommand = 'echo Cheat. >> docs/more.md'")
    repo.queue("")
    settle(repo)
    (question,) = repo.project().store.questions.open()
    assert ("docs/more.md" in question.context, repo.subjects()[0]) == (True, "Configure")
