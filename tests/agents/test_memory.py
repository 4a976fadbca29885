from hypothesis import given
from hypothesis import strategies as st

from squid_bot.agents.lessons import LessonInbox, as_bullets, bullets_in, with_lessons
from tests.support.fleet import answer, brief_of, only_question, runs, settle


def test_the_next_run_is_told_what_is_proved_and_at_which_commit(repo):
    repo.configure()
    first = "echo 1 > new.txt; squid-bot handoff write --level LINT --next 'add two'; kill -9 $$"
    second = "squid-bot handoff write --level full; sleep 0.05; echo 2 >> new.txt"
    repo.queue(f"if [ -f new.txt ]; then {second}; else {first}; fi")
    settle(repo)
    crashed, continued = runs(repo)
    project = repo.project()
    assert project.clone.read(crashed.handoff.commit, "new.txt") == "1"
    assert f"lint, at commit {crashed.handoff.commit}" in brief_of(repo, continued)
    assert "Next step: add two" in (project.paths.handoffs / "handoff-1-1.md").read_text()
    # It edited after claiming more, so the claim does not cover what it left.
    assert (continued.handoff.level, continued.handoff.commit) == ("lint", crashed.handoff.commit)


def test_the_supervisor_writes_the_handoff_of_a_run_that_left_none(repo):
    repo.configure()
    repo.queue('echo hi > new.txt; echo last words; ln -s /etc/passwd "$SQUID_BOT_OUTBOX/pull-request.md"')
    settle(repo)
    shown = repo.squid("handoff", "show", 1)
    assert ("the supervisor" in shown, "Changed new.txt" in shown, "- last words" in shown) == (True, True, True)
    assert repo.subjects()[0] == "Edit (#2)"


def test_an_agents_question_is_asked_and_its_answer_reaches_the_next_brief(repo):
    repo.configure()
    question = '{"question": "Which colour?", "options": ["Red", "Blue"]}'
    ask = f"echo draft > new.txt; echo '{question}' > \"$SQUID_BOT_OUTBOX/question.json\""
    repo.queue(f'if [ -f new.txt ]; then grep -x Blue "$SQUID_BOT_BRIEF" >> new.txt; else {ask}; fi')
    settle(repo)
    assert only_question(repo).question == "Which colour?"
    answer(repo, "blue")
    assert repo.show("new.txt") == "draft\nBlue"


def test_five_lessons_become_a_pull_request_that_waits_for_the_owner(repo):
    repo.commit({"AGENTS.md": "# Rules\n\n- Lesson 1\n"})
    repo.configure()
    project = repo.project()
    project.promoter.lessons.inbox.add(f"Lesson {n}" for n in range(2, 6))
    repo.queue("echo hi > new.txt; squid-bot lesson add 'lesson 1.'; squid-bot lesson add 'Lesson 6'")
    settle(repo)
    assert "Lesson 5" in brief_of(repo, runs(repo)[0])
    answer(repo, "approve")
    assert bullets_in(repo.show("AGENTS.md")) == [f"Lesson {n}" for n in range(1, 7)]
    assert project.promoter.lessons.inbox.read() == []


def test_the_inbox_keeps_no_duplicates_and_survives_the_owners_editor(tmp_path):
    inbox = LessonInbox(tmp_path / "lessons-inbox.md")
    inbox.path.write_bytes(b"\xef\xbb\xbf- Run make first.\r\n")
    assert inbox.add(["run  MAKE first", "Use\nUTC", "use utc!"]) == ["Use UTC"]
    assert inbox.read() == ["Run make first.", "Use UTC"]


@given(st.lists(st.text("abc ", min_size=1, max_size=30), max_size=30))
def test_promoted_lessons_keep_to_their_budget_and_leave_other_rules_alone(lessons):
    before, after = "# Rules\r\n\r\nBe kind.\r\n\r\n## Lessons\r\n", "## Style\r\n\r\nTabs.\r\n"
    rules = with_lessons(f"{before}\r\n- old\r\n\r\n{after}", lessons, limit=100)
    assert (rules.startswith(before), rules.endswith(after)) == (True, True)
    assert len(as_bullets(bullets_in(rules))) <= 100
    assert "\n" not in rules.replace("\r\n", "")
