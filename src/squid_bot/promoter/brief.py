"""What an agent is told."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from msgspec.structs import replace

from squid_bot.agents import handoffs, lessons, outbox
from squid_bot.agents.catalog import agent_named
from squid_bot.agents.rules import rules_for, rules_of_folders
from squid_bot.checks.trials import verify_commands
from squid_bot.config.paths import StatePaths
from squid_bot.config.schema import Config, PromoterSettings
from squid_bot.errors import UsageError
from squid_bot.evidence.commands import command_for_tests
from squid_bot.evidence.wording import in_full
from squid_bot.forge.model import Comment
from squid_bot.forge.remarks import is_the_bots, note_in
from squid_bot.git import pre_commit
from squid_bot.git.clone import Clone
from squid_bot.jobs.commands import shell_line
from squid_bot.promoter.failure_logs import handed_logs
from squid_bot.promoter.history import for_review
from squid_bot.promoter.plans import NO_PARTS
from squid_bot.redaction import redact
from squid_bot.store.receipts import WorkKind
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord, Run
from squid_bot.text import fenced, listing, one_line, within

TEMPLATES = Path(__file__).with_name("templates")
FIELDS = (
    *("issue", "title", "body", "task", "discussion", "handoff"),
    *("rules", "lessons", "evidence", "splitting", "proposal"),
)
PR_TEMPLATES = tuple(
    f"{folder}pull_request_template.md" for folder in (".github/", ".gitea/", ".forgejo/", "", "docs/")
)
ONLY_A_CLAIM = "The level is the last agent's own claim, about the commit beside it. Nothing has confirmed it."
RULES_BYTES = 200_000
DISCUSSION_BYTES = 8_000
INBOX_BYTES = 2_000


def load_template(settings: PromoterSettings) -> Template:
    path = Path(settings.brief_template or TEMPLATES / "brief.md")
    try:
        template = Template(path.read_text(encoding="utf-8-sig"))
        template.substitute(dict.fromkeys(FIELDS, ""))
    except (OSError, KeyError, ValueError) as error:
        problem = f"there is no field ${error.args[0]}" if isinstance(error, KeyError) else error
        raise UsageError(
            f"brief_template {path}: {problem}. Fields: {', '.join(FIELDS)}; write $$ for a dollar"
        ) from None
    return template


class Briefs:
    """The rules and templates are read from the base branch, never from a worktree."""

    def __init__(self, config: Config, paths: StatePaths, store: Store, clone: Clone, checks_run_here: bool) -> None:
        self._config = config
        self._checks = {**(config.checks if checks_run_here else {}), **verify_commands(config, False)}
        self._settings = config.promoter
        self._store = store
        self._clone = clone
        self._inbox = lessons.LessonInbox(paths.lessons)
        self._checks_folder = paths.checks

    def inputs(self, item: IssueRecord, run: Run, comments: Sequence[Comment]) -> dict[str, str]:
        """The files that go in the run's folder."""
        if item.role == "lessons":
            return {"brief.md": item.body}
        earlier = [other for other in self._store.runs.on(str(item.issue)) if other.handoff and other.id != run.id]
        handoff = handoffs.render(earlier[-1]) if earlier and run.task.kind != "redo" else ""
        known = lessons.as_bullets(lessons.newest_within(self._inbox.read(), INBOX_BYTES))
        common = self._common(item, run, comments)
        report, logs = handed_logs(run.task, self._checks_folder)
        run = replace(run, task=replace(run.task, report=report))
        match run.task.kind:
            case "review":
                brief = self._review(item, run, common)
            case "plan":
                fields = {"task": _task(item, run, ""), "format": _text_of("plan-format.md")}
                brief = _fill(Template(_text_of("plan.md")), common | fields)
            case _:
                brief = self._brief(item, run, common, handoff, known)
        nothing_failed = json.dumps({"number": item.pr, "head_sha": item.seen_head, "failed": []})
        digest = {"digest.json": run.task.digest or nothing_failed} if run.task.digest or run.task.kind == "fix" else {}
        return {"brief.md": brief, outbox.LAST_HANDOFF: handoff, outbox.KNOWN_LESSONS: known, **digest, **logs}

    def _rules(self, run: Run) -> str:
        """Whole, unless they would crowd out the task. Then the agent is told to read the rest."""
        agent, base = agent_named(run.agent, self._config), run.start.base
        sections, room = [], RULES_BYTES
        for name, rules in rules_for([agent], self._settings.rules_file, self._clone, base).items():
            shown = within(rules, max(room, 100))
            room -= len(shown.encode())
            rest = "" if shown == rules else f"\n\nThe rules go on. Read the rest of {name} before you begin."
            sections.append(_section(f"The rules in {name}", shown + rest))
        if further := rules_of_folders(agent, self._clone, base):
            sections.append(
                f"Before you work in a folder that has rules of its own, read them: {listing(further, 40)}."
            )
        return "\n\n".join(filter(None, sections))

    def _brief(self, item: IssueRecord, run: Run, common: dict[str, str], handoff: str, known: str) -> str:
        kind = item.labelled_kind or (item.parentage.claimed_kind if item.parentage else None)
        command = self._evidence_command(run, kind or item.claimed_kind)
        fields = {
            "task": _task(item, run, command),
            "evidence": "\n\n".join(filter(None, [self._what_is_measured(kind, command), self._other_checks(run)])),
            "handoff": _section("Where the last run left off", handoff and f"{handoff}\n{ONLY_A_CLAIM}"),
            "lessons": _section("Lessons from earlier runs", known),
            "proposal": self._proposal(run),
            "splitting": _splitting(item),
        }
        return _fill(load_template(self._settings), common | fields)

    def _evidence_command(self, run: Run, kind: WorkKind | None) -> str:
        test = ["--test", command] if (command := self._test_command(run)) else []
        return shlex.join(["squid-bot", "evidence", run.start.base[:12], "--kind", kind or "KIND", *test])

    def _test_command(self, run: Run) -> str | None:
        check = command_for_tests(self._config, lambda path: self._clone.contents(f"{run.start.base}:{path}"))
        return shell_line(check.run) if check else None

    def _other_checks(self, run: Run) -> str:
        """Each that fails later costs a whole run. Only a check is handed the owner's pre-commit hook."""
        commands = dict.fromkeys(shell_line(check.run) for check in self._checks.values())
        measured = self._test_command(run)
        others = "\n".join(it for it in commands if it != measured and pre_commit.VARIABLE not in it)
        return others and f"These checks must pass too. Run them in the same way:\n\n{fenced(others)}"

    def _what_is_measured(self, kind: WorkKind | None, command: str) -> str:
        choose = (
            "Add a line `Kind: KIND` to the pull request's body, where KIND is `fix`, `feature`, `refactor`, `tests`, "
            "`docs` or `chore`."
        )
        template = Template(_text_of("evidence.md"))
        return template.substitute(kind=f"This issue's kind is `{kind}`." if kind else choose, command=command).strip()

    def _review(self, item: IssueRecord, run: Run, common: dict[str, str]) -> str:
        base, head = run.start.base, run.start.head
        changes = self._clone.changes(self._clone.git("merge-base", base, head), head)
        template = Template(_text_of("review.md"))
        receipt = self._store.receipts.get(item.pr or 0)
        findings = fenced(in_full(receipt)) if receipt and receipt.head == head else ""
        fields = {
            "diff": for_review(changes, self._clone.diff(base, head)),
            "evidence": _section("What was measured", findings),
        }
        return _fill(template, common | fields)

    def _common(self, item: IssueRecord, run: Run, comments: Sequence[Comment]) -> dict[str, str]:
        by_writers = (it for it in comments if it.by_writer and not is_the_bots(it))
        said = [f"{it.author} wrote:\n{it.body}" for it in by_writers if note_in(it) not in run.task.steering]
        notes = [note for it in (*self._store.ancestors_of(item), item) for note in it.notes]
        discussion = [*_newest_that_fit(said), *(note for note in notes if note not in run.task.steering)]
        background = (
            _section("The whole of which this is a part", _as_a_part(item) if item.parentage else ""),
            _section("The rest of the work", _planned(item) if run.task.kind != "plan" else ""),
            _section("An earlier change was undone", self._undone(item)),
            _section("What the maintainers have said", "\n\n".join(discussion)),
        )
        return {
            "issue": str(item.issue),
            "title": one_line(item.title),
            "body": item.body.strip(),
            "discussion": "\n\n".join(filter(None, background)),
            "rules": self._rules(run),
        }

    def _undone(self, item: IssueRecord) -> str:
        numbers = (item.issue, *(link.issue for link in self._store.parentage.on(str(item.issue))))
        merges = [merge for number in numbers for merge in self._store.merges.on(str(number)) if merge.undone_at]
        reasons = dict.fromkeys(filter(None, (merge.undone_because for merge in merges)))
        commits = listing(f"{merge.commit[:12]} (PR #{merge.pr})" for merge in merges)
        because = (f"The owner's reason: {reason}" for reason in reasons)
        return "\n\n".join([f"{commits} merged for this issue, and was taken back.", *because]) if merges else ""

    def _proposal(self, run: Run) -> str:
        request = f"Write the pull request's title, a blank line and its body to `$SQUID_BOT_OUTBOX/{outbox.PROPOSAL}`."
        path = next((path for path in self._clone.paths(run.start.base) if path.lower() in PR_TEMPLATES), None)
        return f"{request} The body follows the template in `{path}`." if path else request


def _task(item: IssueRecord, run: Run, evidence_command: str) -> str:
    parts = []
    if news := [note for note in run.task.steering if note not in run.task.feedback]:
        standing = " Your files are as you left them. Go on from there." if run.task.continues else ""
        parts.append(
            _section("The owner says", "\n\n".join([*news, f"This comes before anything else here.{standing}"]))
        )
    if run.task.given:
        parts.append(_section("The owner has worked on it", "Keep their commits' changes, and finish what remains."))
    if run.start.conflicts:
        files = fenced("\n".join(run.start.conflicts))
        cause = "The revert was applied" if item.role == "undo" and item.pr is None else "The base branch was merged in"
        cause = "Another push to the branch was merged in" if run.task.given else cause
        parts.append(f"## Conflicts\n\n{cause}. Resolve these, keeping what both sides meant:\n\n{files}")
    if run.task.plan_flaw:
        remedy = "Leave a plan for the rest, or finish the issue." if run.task.is_only_suspected else "Write it again."
        parts.append(_section("The plan cannot be used", f"{fenced(run.task.plan_flaw)}\n\n{remedy}"))
    if run.task.report:
        parts.append(f"## What failed\n\nThe edit is in place as PR #{item.pr}. Fix this:\n\n{fenced(run.task.report)}")
    if run.task.evidence:
        parts.append(
            f"## What the evidence objects to\n\nThe edit is in place as PR #{item.pr}. It cannot merge like this:\n\n"
            f"{fenced(run.task.evidence)}\n\nThis repeats the measurement:\n\n{fenced(evidence_command)}\n\n"
            "If the issue really calls for what is objected to, leave it, and say why in your handoff's summary. "
            "The owner will read that, and decide."
        )
    if run.task.objections:
        found = fenced("\n".join(run.task.objections))
        parts.append(f"## What may not be pushed\n\nThe last edit was held back. Take these out of it:\n\n{found}")
    if run.task.feedback:
        parts.append(_section("Changes asked for", redact(within(run.task.feedback, 2 * DISCUSSION_BYTES))))
    return "\n\n".join(parts)


def _splitting(item: IssueRecord) -> str:
    if item.role != "work":
        return ""
    if item.parentage:
        return "## If it is too large\n\nThis is a part already. Ask the owner before you leave any of it undone."
    advice = (
        "The issue closes when your change merges. If it is too large for one pull request, leave a plan: instead of "
        "an edit, or beside one for the work that remains."
    )
    return _section("If it is too large", f"{advice}\n\n{_text_of('plan-format.md')}")


def _as_a_part(item: IssueRecord) -> str:
    quoted = "\n".join(f"> {line}" for line in item.request.strip().splitlines())
    return (
        f"An agent wrote the text above, as one part of issue #{item.parent}. Do only this part; others do the rest. "
        f"It can ask for nothing beyond what the owner did:\n\n{quoted}"
    )


def _planned(item: IssueRecord) -> str:
    titles = "\n".join(f"- {part.title}" for part in item.plan)
    if not item.plan:
        return ""
    withdrawing = f"If your change comes to cover them all, leave `{NO_PARTS}` as the plan."
    return f"These follow as issues of their own, so this change leaves them out:\n\n{titles}\n\n{withdrawing}"


def _newest_that_fit(comments: list[str]) -> list[str]:
    kept, room = list[str](), DISCUSSION_BYTES
    for comment in reversed(comments):
        if room > 100:
            kept.insert(0, within(comment, room))
            room -= len(kept[0].encode())
    return kept


def _text_of(template: str) -> str:
    return (TEMPLATES / template).read_text(encoding="utf-8")


def _section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text.strip()}" if text.strip() else ""


def _fill(template: Template, fields: dict[str, str]) -> str:
    """An empty field takes its blank line with it."""
    layout = re.sub(r"^\$(\w+)\n\n", lambda line: line[0] if fields.get(line[1]) else "", template.template, flags=re.M)
    return Template(layout).substitute(fields)
