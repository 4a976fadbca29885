"""What the owner's assistant may do: queue work and steer it, but never so as to decide in the owner's place."""

from collections.abc import Iterator, Sequence

from squid_bot.api.operator import Operator
from squid_bot.api.views import LabelChoices
from squid_bot.errors import Refused, UsageError
from squid_bot.fleet.repository import Repository
from squid_bot.forge import labels
from squid_bot.forge.remarks import MARKER

_THE_FLEETS_LABELS = (labels.PREFIX, "squid:")


class Assistant:
    """Its queries are the operator's."""

    def __init__(self, repository: Repository) -> None:
        self.operator = Operator(repository)
        self._store = repository.store

    def add_issue(self, title: str, body: str, names: Sequence[str]) -> tuple[int, str]:
        """Its number, and what will come of it."""
        _require_no_marker(f"{title}\n{body}")
        for name in names:
            _require_no_authority(name, self.operator.issues.choices())
        promise = self._what_comes_of_an_issue()  # first: a fault after the write would invite a second try
        return self.operator.issues.add(title, body, names), promise

    def steer(self, number: int, note: str) -> str:
        """Returns what will come of it."""
        _require_no_marker(note)  # a late note becomes an issue's body
        # In the note's own transaction, so that no question is asked in between.
        return self.operator.steering.steer(number, note, lambda _: self._require_no_decision(number))

    def _what_comes_of_an_issue(self) -> str:
        overview = self.operator.status.overview()
        if not overview.is_launching:
            return "It is queued, but the fleet is not running. Nothing happens until the owner runs `squid-bot up`."
        if overview.gate.paused:
            return f"It is queued, but launches wait: {overview.gate.reason}."
        return "It is queued, and an agent starts on it when its turn comes."

    def _require_no_decision(self, number: int) -> None:
        """A note takes the place of an answer, and on an undo it could keep what the owner wants gone."""
        item = self._store.item_for(number)
        issue = item.issue if item else number
        if self._store.undos.get(issue):
            raise Refused(f"#{issue} is an undo, which only the owner steers: `squid-bot steer {issue} TEXT`")
        reached = set(self._reached_by_a_note(issue))
        if question := next((it for it in self._store.questions.open() if it.number in reached), None):
            raise Refused(
                f"#{question.number} waits for the answer to question {question.id}, and a note could take its place. "
                f"Only the owner answers: `squid-bot answer {question.id} CHOICE --note TEXT`"
            )

    def _reached_by_a_note(self, issue: int) -> Iterator[int]:
        """The issue, its pull request, and the same of each of its parts."""
        yield issue
        if item := self._store.items.get(issue):
            yield from filter(None, [item.pr])
            for part in item.parts:
                yield from self._reached_by_a_note(part)


def _require_no_marker(text: str) -> None:
    if MARKER in text:
        raise UsageError(f"`{MARKER}` marks what the fleet itself has written; take it out")


def _require_no_authority(label: str, choices: LabelChoices) -> None:
    """Some of the fleet's labels give leave, such as to merge onto a red main. Those of the repository give none."""
    is_the_fleets = any(prefix in label.casefold() for prefix in _THE_FLEETS_LABELS)
    allowed = (*choices.tiers, choices.plan, *choices.agents.values())
    if is_the_fleets and label not in allowed:
        raise Refused(f"an assistant cannot set the label {label}; of the fleet's, it may set {', '.join(allowed)}")
