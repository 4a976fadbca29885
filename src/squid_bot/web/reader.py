"""What the page reads of one repository, and how long each part stays good."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from squid_bot.api.board import Board, Card
from squid_bot.api.operator import Operator
from squid_bot.api.stories import Story, Texts
from squid_bot.api.views import Explanation, Run, UndoPlan
from squid_bot.clock import MINUTE
from squid_bot.errors import ServiceError
from squid_bot.web import charts, transcripts
from squid_bot.web.diffs import Diff
from squid_bot.web.memory import Memory

FORGE_SECONDS = 2 * MINUTE  # between readings that cost requests, while the fleet has no news of the subject
LOCAL_SECONDS = 5
EDITING_SECONDS = 0.5  # a look at a run's files takes a few git commands
CHART_SECONDS = 15 * MINUTE
OUTPUT_LINES = 500  # on a page


@dataclass(frozen=True)
class Subject:
    why: Explanation
    story: Story
    texts: Texts | None
    outage: str  # why there are no texts


class Reader:
    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.memory = Memory()
        self._charts = Memory()  # an action empties the other, but is not worth a redrawing's requests

    def board(self, seconds_back: float) -> Board:
        def read() -> Board:
            return self.operator.board.now(self.operator.clock.now() - seconds_back)

        if self.operator.status.running():
            return read()
        return self.memory.recall(("board", seconds_back), self.operator.past.mark(), LOCAL_SECONDS, read)

    def search(self, text: str) -> list[Card]:
        mark = self.operator.past.mark()
        return self.memory.recall(("search", text), mark, LOCAL_SECONDS, lambda: self.operator.board.search(text))

    def subject(self, number: int) -> Subject:
        """By the number of an issue or of its pull request."""
        stories, status = self.operator.stories, self.operator.status
        number, pr = stories.numbers(number)
        is_remote = self.operator.pulls.others_read_along
        version = pr, stories.last_event(number, pr) if is_remote else self.operator.past.mark()
        seconds = FORGE_SECONDS if is_remote else LOCAL_SECONDS
        try:
            texts = self.memory.recall(("texts", number), version, seconds, lambda: stories.texts(number, pr))
        except ServiceError as error:
            if not status.is_all_stored:
                raise
            why = self.operator.why(number)
            return Subject(why, stories.story(why, None), None, str(error))
        why = self._why(number, version, seconds)
        why = replace(why, title=(texts.issue or texts.pull or why).title)
        return Subject(why, stories.story(why, texts), texts, "")

    def _why(self, number: int, version: object, seconds: float) -> Explanation:
        if self.operator.status.is_all_stored:
            return self.operator.why(number)
        why = self.memory.recall(("why", number), version, seconds, lambda: self.operator.why(number))
        still_open = {question.id for question in self.operator.inbox.open()}
        return replace(why, questions=[it for it in why.questions if it.id in still_open])

    def diff(self, subject: Subject) -> Diff:
        story, pull = subject.story, subject.texts.pull if subject.texts else None
        is_free = story.stage == "editing" or story.is_receipt_current or not self.operator.pulls.others_read_along
        seconds = EDITING_SECONDS if story.stage == "editing" else LOCAL_SECONDS if is_free else FORGE_SECONDS
        version = story.stage, story.events[-1:]
        key = "change", story.number, pull and pull.head  # Approve sends this head, so no older diff may show beside it
        change = self.memory.recall(key, version, seconds, lambda: self.operator.stories.change(story.number))
        return self.memory.recall(("diff", story.number), change, CHART_SECONDS, lambda: Diff(change))

    def output(self, run: Run, before: int | None) -> list[tuple[int, str]]:
        """The last lines, or those before a line. Each has its number."""

        def read() -> list[tuple[int, str]]:
            transcript = transcripts.without_keys(self.operator.runs.transcript(run))
            lines = enumerate(islice(transcript, before and before - 1), 1)
            return [(number, transcripts.shortened(line)) for number, line in deque(lines, OUTPUT_LINES)]

        version = self.operator.runs.written(run), run.outcome
        return self.memory.recall(("output", run.id, before), version, CHART_SECONDS, read)

    def usd_so_far(self, run: Run) -> float | None:
        cost = self.memory.recall(("cost", run.id), None, LOCAL_SECONDS, lambda: self.operator.runs.cost_so_far(run.id))
        return cost.usd if cost else None

    def undo_plan(self, story: Story) -> UndoPlan:
        number, version = story.number, story.events[-1:]
        return self.memory.recall(("undo", number), version, FORGE_SECONDS, lambda: self.operator.undo.plan(number))

    def charts(self, days: int) -> charts.Charts:
        seconds = CHART_SECONDS if self.operator.pulls.others_read_along else MINUTE
        return self._charts.recall(days, None, seconds, lambda: charts.draw(self.operator, days))
