"""The fleet now. While its loops run this is what they stored; otherwise it is what they would find."""

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.agents.run_folder import RunFolder
from squid_bot.box.status import read_box
from squid_bot.clock import local_time
from squid_bot.fleet.logs import agent_of
from squid_bot.fleet.loop_locks import running_loops
from squid_bot.fleet.project import Project
from squid_bot.promoter.queue import in_order
from squid_bot.store.launching import Gate, Host
from squid_bot.store.questions import FOR_THE_RECORD, Question
from squid_bot.store.store import LIVE
from squid_bot.store.work import IssueRecord
from squid_bot.text import one_line


class Entry(Struct, frozen=True):
    number: int
    title: str
    state: str
    reason: str


class Worker(Struct, frozen=True):
    number: int
    title: str
    agent: str
    task: str
    run: int
    started_at: float
    activity: str  # its latest line
    host: str | None = None


class Paused(Struct, frozen=True):
    reason: str
    until: float | None

    def __str__(self) -> str:
        return f"paused: {self.reason}" + (f", until {local_time(self.until)}" if self.until else "")


class OpenQuestion(Struct, frozen=True):
    id: int
    question: str
    choices: list[str]
    effects: dict[str, str]
    context: str
    number: int | None

    @classmethod
    def of(cls, question: Question) -> "OpenQuestion":
        effects = {choice.key: choice.effect for choice in question.choices}
        return cls(question.id, question.question, list(effects), effects, question.context, question.number)


class Status(Struct, frozen=True):
    repository: str
    running: list[str]  # the loops that are up
    box: dict[str, object]
    paused: Paused | None
    workers: list[Worker]
    queue: list[Entry]
    prs: list[Entry]
    questions: list[OpenQuestion]
    hosts: tuple[Host, ...] = ()  # empty on one machine


def promise_of(answered: Question, project: Project) -> str:
    """What to tell the owner who has just answered."""
    if answered.topic.startswith(FOR_THE_RECORD):
        return "Recorded."
    who = "The fleet" if running_loops(project.paths) else "The next `squid-bot up`"
    return f"{who} will {answered.answer.effect if answered.answer else 'act on it'}."


def fleet_status(project: Project) -> Status:
    store, running = project.store, running_loops(project.paths)
    items = in_order(store.items.on(LIVE)) if "promoter" in running else unattended(project)
    gate = store.gate.get() if "promoter" in running else project.promoter.gate(items)
    prs = stored_prs(project) if "integrase" in running else planned_prs(project)
    return Status(
        repository=project.identity,
        running=running,
        box=read_box(project.host).as_dict(),
        paused=Paused(gate.reason, gate.until) if gate.paused else None,
        workers=[worker for item in items if (worker := _worker(item, project))],
        queue=[entry_of(item, gate, "promoter" in running, project.clock.now()) for item in items],
        prs=prs,
        questions=[OpenQuestion.of(question) for question in store.questions.open()],
        hosts=store.hosts.get().hosts if project.config.temporal.address else (),
    )


def unattended(project: Project) -> list[IssueRecord]:
    """The queue while no promoter runs, when nothing has noted that a run is over."""
    ended = "its run has ended, and the next `squid-bot up` collects it"
    return [replace(item, reason=ended) if _has_ended(item, project) else item for item in project.promoter.queue()]


def _has_ended(item: IssueRecord, project: Project) -> bool:
    return item.state == "running" and RunFolder(project.paths, item.run or 0).job.state() in ("finished", "lost")


def stored_prs(project: Project) -> list[Entry]:
    return [Entry(record.number, record.title, record.state, record.reason) for record in project.store.pulls.on(LIVE)]


def planned_prs(project: Project) -> list[Entry]:
    return [Entry(pr.number, pr.title, decision.state, decision.reason) for pr, decision in project.integrase.plan()]


def entry_of(item: IssueRecord, gate: Gate, fleet_is_up: bool, now: float) -> Entry:
    turn = (gate.described() or "it is next") if fleet_is_up or gate.paused else "it launches when the fleet runs"
    rest = f"it is tried again at {local_time(item.not_before)}" if item.not_before > now else ""
    return Entry(item.issue, item.title, item.state, item.reason or rest or turn)


def _worker(item: IssueRecord, project: Project) -> Worker | None:
    run = project.store.runs.get(item.run) if item.state == "running" and item.run else None
    if run is None or _has_ended(item, project):
        return None
    latest = RunFolder(project.paths, run.id).last_steps(agent_of(run, project), 1)
    return Worker(
        item.issue,
        item.title,
        run.agent,
        run.task.kind,
        run.id,
        run.started_at,
        one_line("".join(latest), 200),
        run.host,
    )
